#include "analysis/summary.h"

void summary_grow(call_summary *summary, uint32_t function)
{
    while (summary->count <= function)
        vec_push(summary, (struct function_totals){0});
}

static int compare_totals(const void *a, const void *b, void *summary)
{
    uint32_t one = *(const uint32_t *)a, other = *(const uint32_t *)b;
    const struct function_totals *totals = ((const call_summary *)summary)->items;
    return totals[one].total_ns != totals[other].total_ns ? COMPARE(totals[other].total_ns, totals[one].total_ns)
                                                          : COMPARE(one, other);
}

void summary_rank(const call_summary *summary, uint64_t least_ns, u32_vec *functions)
{
    vec_each (totals, summary) {
        uint64_t longest = totals->durations.count == totals->calls ? totals->durations.max : totals->total_ns;
        if (totals->calls && longest >= least_ns)
            vec_push(functions, totals - summary->items);
    }
    if (functions->count)
        qsort_r(functions->items, functions->count, sizeof *functions->items, compare_totals, (void *)summary);
}

void summary_deinit(call_summary *summary)
{
    vec_each (totals, summary)
        histogram_deinit(&totals->durations);
    vec_free(summary);
}
