#include "base/escape.h"
#include "report/lines.h"

struct lists {
    struct text functions, lines, edges;
    uint64_t calls;
};

static void open_item(struct text *list, const struct line_group *group, const char *key, const char *file)
{
    text_add_format(list, "%s\n  {\"%s\": ", list->count ? "," : "", key);
    escape_json(list, group->subject->name);
    text_add(list, ", \"file\": ");
    escape_json(list, file);
}

static void add_line(const struct lines_report *report, const struct line_group *group, uint32_t number,
                     struct lists *lists)
{
    const struct traced_line *all = report->catalog->lines.lines.items, *line = &all[number];
    const struct line_totals *totals = &report->table->lines.items[number];
    struct text *text = &lists->lines;
    open_item(text, group, "function", line->file);
    text_add_format(
        text, ", \"line\": %u, \"hits\": %lu, \"total_ns\": %lu, \"avg_ns\": %lu, \"p99_ns\": %lu, \"max_ns\": %lu",
        line->line, totals->hits, line_time_ns(totals), line_time_ns(totals) / MAX(totals->timed, 1),
        histogram_percentile(&totals->durations, 99), totals->durations.max);
    text_add_format(text, ", \"resolved\": %s, \"entries\": %lu, \"exits\": %lu, \"refused\": ",
                    line_is_resolved(report->table, totals) ? "true" : "false", totals->entries, totals->exits);
    escape_json(text, line->refusal);
    text_add_format(text, ", \"rough\": %s, \"cut\": %lu", line_is_rough(report->table, totals) ? "true" : "false",
                    totals->cut);
    if (line->refusal && line->charged_to != NO_LINE)
        text_add_format(text, ", \"charged_to\": %u", all[line->charged_to].line);
    text_add_char(text, '}');
    vec_each (edge, &totals->edges) {
        open_item(&lists->edges, group, "function", line->file);
        text_add_format(&lists->edges, ", \"from\": %u, \"to\": %u, \"count\": %lu, \"time_ns\": %lu", line->line,
                        all[edge->to].line, edge->count, edge->time_ns);
        if (!equal(line->file, all[edge->to].file)) {
            text_add(&lists->edges, ", \"to_file\": ");
            escape_json(&lists->edges, all[edge->to].file);
        }
        text_add_char(&lists->edges, '}');
    }
}

static void add_group(const struct lines_report *report, const struct line_group *group, void *context)
{
    struct lists *lists = context;
    const struct line_subject *subject = group->subject;
    lists->calls += group->totals->calls;
    open_item(&lists->functions, group, "name", subject->file);
    text_add(&lists->functions, ", \"module\": ");
    escape_json(&lists->functions, subject->module);
    text_add_format(&lists->functions, ", \"optimised\": %s", subject->optimised ? "true" : "false");
    text_add_format(&lists->functions,
                    ", \"line\": %u, \"calls\": %lu, \"calls_estimated\": %s, \"unwound\": %lu, \"open\": %lu, "
                    "\"compiled_copies\": %u, "
                    "\"inlined_copies\": %u}",
                    subject->line, group->totals->calls, subject->calls_estimated ? "true" : "false",
                    group->totals->unwound, group->totals->open, subject->compiled, subject->inlined);
    for (size_t i = 0; i < group->count; i++)
        add_line(report, group, group->lines[i], lists);
}

void lines_as_json(const struct lines_report *report)
{
    struct lists lists = {0};
    each_line_group(report, add_group, &lists);
    text_add_format(&report->out->text,
                    "{\"calls\": %lu, \"lost\": %lu, \"probe_cost_ns\": %.1f, \"functions\": [%s], \"lines\": [%s], "
                    "\"edges\": [%s]}\n",
                    lists.calls, report->lost, (double)report->table->probe_cost_ps / 1000,
                    text_string(&lists.functions), text_string(&lists.lines), text_string(&lists.edges));
    vec_free(&lists.functions);
    vec_free(&lists.lines);
    vec_free(&lists.edges);
}
