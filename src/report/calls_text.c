/* The call tree and the summary, for people. */
#include <stdio.h>

#include "base/escape.h"
#include "report/calls.h"
#include "report/values.h"

enum {
    TIME_WIDTH = 10,
    TID_WIDTH = 9,
    DEEPEST_INDENT = 100, /* deeper rows say their depth instead */
    BLOCK = 256 << 10,    /* one thread's rows are kept together up to so many bytes */
};

static void add_safely(struct text *text, const char *string)
{
    escape_terminal(text, string, strlen(string));
}

/* One thread's rows that are not yet written. A busy thread has millions a second, so what they share is kept. */
struct block {
    struct text text; /* first, so that the block can be freed as one */
    char tid[TID_WIDTH + 1];
};

static void add_margin(struct block *block, const struct tree_row *row)
{
    struct text *text = &block->text;
    if (row->kind == ROW_CLOSE || row->kind == ROW_LEAF)
        text_add_duration(text, row->duration_ns, TIME_WIDTH);
    else
        text_add_repeated(text, ' ', TIME_WIDTH);
    text_add_bytes(text, block->tid, TID_WIDTH);
    text_add_repeated(text, ' ', 2 + 2 * MIN(row->depth, DEEPEST_INDENT));
    if (row->depth > DEEPEST_INDENT)
        text_add_format(text, "[depth %zu] ", row->depth);
}

static void add_arguments(struct text *text, const struct call_format *call, const struct tree_row *row)
{
    text_add_char(text, '(');
    for (size_t i = 0; i < call->parameter_count; i++) {
        text_add(text, i ? ", " : "");
        if (call->parameters[i].name) {
            add_safely(text, call->parameters[i].name);
            text_add_char(text, '=');
        }
        add_value_text(text, (struct shown_value){&call->parameters[i], call->at_entry, row->arguments});
    }
    text_add(text, !call->variadic ? ")" : call->parameter_count ? ", ...)" : "...)");
}

static void add_result(const struct calls_report *report, struct text *text, const struct tree_row *row)
{
    const struct call_format *call = report->catalog->functions.items[row->function].format;
    if (row_has_result(call, row)) {
        text_add(text, " = ");
        add_value_text(text, (struct shown_value){&call->result, call->at_return, row->result});
    }
}

static void add_call(struct calls_report *report, struct text *text, const struct tree_row *row)
{
    const struct call_format *call = report->catalog->functions.items[row->function].format;
    if (row_has_arguments(call, row)) {
        add_safely(text, call->name);
        add_arguments(text, call, row);
        return;
    }
    const char *name = calls_report_name(report, row->function, add_safely);
    text_add(text, name);
    if (!strchr(name, '('))
        text_add(text, "()");
}

static void add_remarks(const struct calls_report *report, struct text *text, const struct tree_row *row)
{
    static const char *const endings[ENDINGS] = {
        [ENDED_BY_JUMP] = "  [until its tail jump]",
        [ENDED_BY_UNWINDING] = "  [unwound]",
        [ENDED_IN_LOSS] = "  [until events were lost]",
        [ENDED_OPEN] = "  [never returned while traced]",
    };
    bool begins = row->kind == ROW_OPEN || row->kind == ROW_LEAF;
    const char *source = begins ? report->catalog->functions.items[row->function].source : NULL;
    if (begins && row->inlined)
        text_add(text, "  [inlined]");
    if (endings[row->ending])
        text_add(text, endings[row->ending]);
    if (source) {
        text_add(text, "  at ");
        add_safely(text, source);
    }
    if (row->caller && row->kind != ROW_CLOSE) {
        text_add(text, row->kind == ROW_MESSAGE ? "  at " : "  from ");
        add_safely(text, row->caller);
    }
}

static void add_thread(struct text *text, const struct event_thread *thread)
{
    text_add(text, "[thread ");
    escape_quoted(text, thread->name, strlen(thread->name));
    text_add_format(text, " of process %d]", thread->pid);
}

static void add_content(struct calls_report *report, struct text *text, const struct tree_row *row)
{
    switch (row->kind) {
    case ROW_THREAD:
        add_thread(text, row->thread);
        break;
    case ROW_OPEN:
    case ROW_LEAF:
        add_call(report, text, row);
        add_result(report, text, row);
        if (row->kind == ROW_OPEN)
            text_add(text, " {");
        break;
    case ROW_CLOSE:
    case ROW_STRAY:
        text_add(text, "} ");
        text_add(text, calls_report_name(report, row->function, add_safely));
        add_result(report, text, row);
        if (row->kind == ROW_STRAY)
            text_add(text, "  [entry not seen]");
        break;
    case ROW_MESSAGE:
        text_add(text, row->number == 2 ? "! " : "> ");
        escape_terminal(text, row->bytes, row->size);
        break;
    case ROW_LOST:
        text_add_format(text, "[%lu event%s lost]", row->number, plural(row->number));
        break;
    case ROW_SWITCH:
        text_add(text, "[on another stack]");
        break;
    }
}

static void release_block(struct calls_report *report, struct text *block)
{
    text_add_bytes(&report->out->text, block->items, block->count);
    block->count = 0;
    out_drain(report->out);
}

static void take_row(void *context, const struct tree_row *row)
{
    struct calls_report *report = context;
    if (!report->rows++)
        text_add_format(&report->out->text, "%*s%*s  FUNCTION\n", TIME_WIDTH, "DURATION", TID_WIDTH, "TID");
    struct block *block = map_pointer(&report->pending, row->thread->tid);
    if (!block) {
        map_set_pointer(&report->pending, row->thread->tid, block = NEW(struct block));
        snprintf(block->tid, sizeof block->tid, "%*u", TID_WIDTH, (unsigned)row->thread->tid % 1000000000);
    }
    add_margin(block, row);
    add_content(report, &block->text, row);
    add_remarks(report, &block->text, row);
    text_add_char(&block->text, '\n');
    if (block->text.count * report->pending.count >= BLOCK && block->text.count >= 4096)
        release_block(report, &block->text);
}

static int compare_entries(const void *a, const void *b)
{
    return COMPARE(((const struct map_entry *)a)->key, ((const struct map_entry *)b)->key);
}

static void release_rows(struct calls_report *report)
{
    AUTO_VEC VEC(struct map_entry) blocks = {0};
    map_each (entry, &report->pending)
        vec_push(&blocks, *entry);
    map_deinit(&report->pending);
    vec_sort(&blocks, compare_entries);
    vec_each (block, &blocks) {
        release_block(report, block->pointer);
        vec_free((struct text *)block->pointer);
        free(block->pointer);
    }
}

static void add_endings(struct text *text, const struct function_totals *totals)
{
    static const char *const words[ENDINGS] = {[ENDED_BY_JUMP] = "until a tail jump",
                                               [ENDED_BY_UNWINDING] = "unwound",
                                               [ENDED_IN_LOSS] = "cut by lost events",
                                               [ENDED_OPEN] = "open"};
    const char *separator = "  [";
    for (int ending = ENDED_BY_JUMP; ending < ENDINGS; ending++) {
        if (totals->endings[ending]) {
            text_add_format(text, "%s%lu %s", separator, totals->endings[ending], words[ending]);
            separator = ", ";
        }
    }
    text_add(text, separator[0] == ',' ? "]" : "");
}

static void add_totals(struct calls_report *report, uint32_t function, const struct function_totals *totals)
{
    struct text *text = &report->out->text;
    const struct histogram *durations = &totals->durations;
    const uint64_t spread[] = {histogram_percentile(durations, 50), histogram_percentile(durations, 99),
                               durations->max};
    text_add_number(text, totals->calls, 12);
    text_add_duration(text, totals->total_ns, TIME_WIDTH);
    text_add_duration(text, totals->self_ns, TIME_WIDTH);
    for (size_t i = 0; i < COUNT_OF(spread); i++) {
        if (durations->count)
            text_add_duration(text, spread[i], TIME_WIDTH);
        else
            text_add_format(text, "%*s", TIME_WIDTH, "-");
    }
    text_add(text, "  ");
    text_add(text, calls_report_name(report, function, add_safely));
    add_endings(text, totals);
    if (report->catalog->functions.items[function].source) {
        text_add(text, "  at ");
        add_safely(text, report->catalog->functions.items[function].source);
    }
    text_add_char(text, '\n');
    out_drain(report->out);
}

static void conclude(struct calls_report *report, const struct calls_outcome *outcome)
{
    release_rows(report);
    if (outcome->with_tree)
        return;
    AUTO_VEC u32_vec functions = {0};
    summary_rank(outcome->summary, outcome->min_time_ns, &functions);
    text_add(&report->out->text, "       CALLS     TOTAL      SELF       P50       P99       MAX  FUNCTION\n");
    vec_each (function, &functions)
        add_totals(report, *function, &outcome->summary->items[*function]);
    if (outcome->lost)
        text_add_format(&report->out->text, "[%lu event%s lost: the counts and times above are too low]\n",
                        outcome->lost, plural(outcome->lost));
}

const struct calls_format calls_as_text = {take_row, release_rows, conclude};
