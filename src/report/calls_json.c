/* The call tree and the summary, for programs: as one JSON document, or as one object a line. */
#include "base/escape.h"
#include "report/calls.h"
#include "report/values.h"

static void add_number(struct text *text, const char *key, uint64_t number)
{
    text_add(text, key);
    text_add_number(text, number, 0);
}

static void add_string(struct text *text, const char *key, const char *string)
{
    if (string) {
        text_add(text, key);
        escape_json(text, string);
    }
}

static void add_values(struct text *text, const struct call_format *call, const struct tree_row *row)
{
    if (row_has_arguments(call, row)) {
        text_add(text, ", \"arguments\": [");
        for (size_t i = 0; i < call->parameter_count; i++) {
            text_add(text, i ? ", " : "");
            add_value_json(text, (struct shown_value){&call->parameters[i], call->at_entry, row->arguments});
        }
        text_add(text, call->variadic ? "], \"variadic\": true" : "]");
    }
    if (row_has_result(call, row)) {
        text_add(text, ", \"result\": ");
        add_value_json(text, (struct shown_value){&call->result, call->at_return, row->result});
    }
}

static void add_call(struct calls_report *report, const struct tree_row *row)
{
    static const char *const endings[ENDINGS] = {"returned", "tail_jump", "unwound", "lost", "open"};
    struct text *text = &report->out->text;
    text_add(text, ", \"name\": ");
    text_add(text, calls_report_name(report, row->function, escape_json));
    if (row->inlined)
        text_add(text, ", \"inlined\": true");
    add_string(text, ", \"source\": ", report->catalog->functions.items[row->function].source);
    add_string(text, ", \"caller\": ", row->caller);
    add_values(text, report->catalog->functions.items[row->function].format, row);
    if (row->kind == ROW_CLOSE || row->kind == ROW_LEAF) {
        add_number(text, ", \"duration_ns\": ", row->duration_ns);
        add_string(text, ", \"ending\": ", endings[row->ending]);
    }
}

static void add_row(struct calls_report *report, const struct tree_row *row)
{
    static const char *const kinds[] = {
        [ROW_THREAD] = "thread",    [ROW_OPEN] = "enter",      [ROW_CLOSE] = "exit", [ROW_LEAF] = "call",
        [ROW_STRAY] = "stray_exit", [ROW_MESSAGE] = "message", [ROW_LOST] = "lost",  [ROW_SWITCH] = "switch"};
    struct text *text = &report->out->text;
    add_string(text, "{\"event\": ", kinds[row->kind]);
    add_number(text, ", \"time_ns\": ", row->time_ns);
    add_number(text, ", \"pid\": ", row->thread->pid);
    add_number(text, ", \"tid\": ", row->thread->tid);
    add_number(text, ", \"depth\": ", row->depth);
    if (row->kind == ROW_THREAD) {
        add_string(text, ", \"thread\": ", row->thread->name);
    } else if (row->kind == ROW_MESSAGE) {
        add_number(text, ", \"fd\": ", row->number);
        text_add(text, ", \"text\": ");
        escape_json_bytes(text, row->bytes, row->size);
        text_add(text, row->partial ? ", \"partial\": true" : "");
        add_string(text, ", \"source\": ", row->caller);
    } else if (row->kind == ROW_LOST) {
        add_number(text, ", \"count\": ", row->number);
    } else if (row->kind != ROW_SWITCH) {
        add_call(report, row);
    }
    text_add_char(text, '}');
}

static void add_totals(struct calls_report *report, uint32_t function, const struct function_totals *totals)
{
    static const char *const endings[ENDINGS] = {
        NULL, ", \"tail_jumps\": ", ", \"unwound\": ", ", \"cut_by_loss\": ", ", \"open\": "};
    struct text *text = &report->out->text;
    const struct traced_function *entry = &report->catalog->functions.items[function];
    add_string(text, "{\"name\": ", entry->name);
    add_string(text, ", \"module\": ", entry->module);
    add_string(text, ", \"source\": ", entry->source);
    add_number(text, ", \"calls\": ", totals->calls);
    add_number(text, ", \"total_ns\": ", totals->total_ns);
    add_number(text, ", \"self_ns\": ", totals->self_ns);
    if (totals->durations.count) {
        add_number(text, ", \"p50_ns\": ", histogram_percentile(&totals->durations, 50));
        add_number(text, ", \"p99_ns\": ", histogram_percentile(&totals->durations, 99));
        add_number(text, ", \"max_ns\": ", totals->durations.max);
    } else {
        text_add(text, ", \"p50_ns\": null, \"p99_ns\": null, \"max_ns\": null");
    }
    for (int ending = ENDED_BY_JUMP; ending < ENDINGS; ending++)
        add_number(text, endings[ending], totals->endings[ending]);
    text_add_char(text, '}');
}

/* `gap` goes before each item of a list. */
static void add_outcome(struct calls_report *report, const struct calls_outcome *outcome, const char *gap)
{
    struct text *text = &report->out->text;
    AUTO_VEC u32_vec functions = {0};
    summary_rank(outcome->summary, outcome->with_tree ? 0 : outcome->min_time_ns, &functions);
    text_add(text, "\"functions\": [");
    vec_each (function, &functions) {
        text_add_format(text, "%s%s", function > functions.items ? "," : "", gap);
        add_totals(report, *function, &outcome->summary->items[*function]);
        out_drain(report->out);
    }
    add_number(text, "], \"lost\": ", outcome->lost);
    add_number(text, ", \"duration_ns\": ", outcome->duration_ns);
    text_add(text, ", \"refused\": [");
    vec_each (refusal, &report->catalog->refusals) {
        text_add_format(text, "%s%s", refusal > report->catalog->refusals.items ? "," : "", gap);
        add_string(text, "{\"name\": ", refusal->name);
        add_string(text, ", \"module\": ", refusal->module);
        add_string(text, ", \"reason\": ", refusal->reason);
        text_add(text, refusal->counted ? ", \"counted\": true}" : ", \"counted\": false}");
    }
    text_add(text, "]}\n");
}

static void take_row_of_document(void *context, const struct tree_row *row)
{
    struct calls_report *report = context;
    text_add(&report->out->text, report->rows++ ? ",\n  " : "{\"tree\": [\n  ");
    add_row(report, row);
    out_drain(report->out);
}

static void conclude_document(struct calls_report *report, const struct calls_outcome *outcome)
{
    text_add(&report->out->text, report->rows ? "], " : outcome->with_tree ? "{\"tree\": [], " : "{");
    add_outcome(report, outcome, "\n  ");
}

static void take_row_as_line(void *context, const struct tree_row *row)
{
    struct calls_report *report = context;
    add_row(report, row);
    text_add_char(&report->out->text, '\n');
    out_drain(report->out);
}

static void conclude_lines(struct calls_report *report, const struct calls_outcome *outcome)
{
    text_add(&report->out->text, "{\"event\": \"summary\", ");
    add_outcome(report, outcome, "");
}

const struct calls_format calls_as_json = {take_row_of_document, NULL, conclude_document};
const struct calls_format calls_as_jsonl = {take_row_as_line, NULL, conclude_lines};
