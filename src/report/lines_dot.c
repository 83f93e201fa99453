/* The flow graph, for Graphviz. A line is the redder the more time it takes, and an edge the wider the more often it
 * is taken. */
#include "base/escape.h"
#include "report/lines.h"
#include "report/source_text.h"

enum {
    WIDEST_SOURCE = 60
};

/* `safe` has no control characters. In a label, a backslash starts an escape and an ampersand an entity. */
static void add_label_text(struct text *text, const char *safe)
{
    for (; *safe; safe++) {
        text_add(text, *safe == '"' || *safe == '\\' ? "\\" : "");
        text_add_char(text, *safe);
        text_add(text, *safe == '&' ? "amp;" : "");
    }
}

static void add_name(struct text *text, const char *name)
{
    AUTO_TEXT struct text safe = {0};
    escape_terminal(&safe, name, strlen(name));
    add_label_text(text, text_string(&safe));
}

static void add_source(struct text *text, const struct source_text *source, const struct traced_line *line)
{
    AUTO_TEXT struct text words = {0};
    if (!source_text_add_line(source, line->line, &words)) {
        add_name(text, path_name(line->file));
        text_add_format(text, ":%u", line->line);
        return;
    }
    size_t indent = strspn(text_string(&words), " "), end = MIN(words.count, indent + WIDEST_SOURCE);
    while (end > indent && (words.items[end] & 0xc0) == 0x80) /* not inside a character */
        end--;
    bool cut = end < words.count;
    words.count = end;
    text_add_format(text, "%u: ", line->line);
    add_label_text(text, text_string(&words) + indent);
    text_add(text, cut ? "..." : "");
}

static void add_node(const struct lines_report *report, const struct line_group *group, uint32_t number,
                     struct source_text *source)
{
    struct text *text = &report->out->text;
    const struct traced_line *line = &report->catalog->lines.lines.items[number];
    const struct line_totals *totals = &report->table->lines.items[number];
    bool resolved = line_is_resolved(report->table, totals);
    double share = resolved ? (double)line_time_ns(totals) / (double)MAX(group->time_ns, 1) : 0;
    source_text_load(source, line->file, report->remaps);
    text_add_format(text, "    line%u [fillcolor=\"0 %.2f 1\", label=\"", number, 0.8 * share);
    add_source(text, source, line);
    text_add_format(text, "\\l%lu hit%s, ", totals->hits, plural(totals->hits));
    if (resolved) {
        text_add(text, line_is_rough(report->table, totals) ? "roughly " : "");
        text_add_duration(text, line_time_ns(totals), 0);
        text_add_format(text, " (%.0f%%)", 100 * share);
    } else {
        text_add(text, "too short to time");
    }
    text_add(text, totals->cut ? "; not timed to its end" : "");
    text_add(text, line->refusal ? "; not probed everywhere\\l\"];\n" : "\\l\"];\n");
}

static void add_weight(struct text *text, uint64_t count, uint64_t most)
{
    double share = (double)count / (double)MAX(most, 1);
    text_add_format(text, " [label=\" %lu\", penwidth=%.1f, weight=%.0f];\n", count, 1 + 4 * share, 1 + 20 * share);
}

static void add_edges(const struct lines_report *report, size_t subject, uint32_t number, uint64_t most)
{
    struct text *text = &report->out->text;
    const struct line_totals *totals = &report->table->lines.items[number];
    if (totals->entries) {
        text_add_format(text, "    in%zu -> line%u", subject, number);
        add_weight(text, totals->entries, most);
    }
    vec_each (edge, &totals->edges) {
        text_add_format(text, "    line%u -> line%u", number, edge->to);
        add_weight(text, edge->count, most);
    }
    if (totals->exits) {
        text_add_format(text, "    line%u -> out%zu", number, subject);
        add_weight(text, totals->exits, most);
    }
}

static void add_group(const struct lines_report *report, const struct line_group *group, void *source)
{
    struct text *text = &report->out->text;
    size_t subject = group->subject - report->catalog->lines.subjects.items;
    uint64_t most = 0;
    for (size_t i = 0; i < group->count; i++)
        most = MAX(most, report->table->lines.items[group->lines[i]].hits);
    if (!most)
        return;
    text_add_format(text, "  subgraph cluster%zu {\n    label=\"", subject);
    add_name(text, group->subject->name);
    text_add(text, group->subject->optimised ? " (optimised)" : "");
    text_add_format(text,
                    "\";\n    in%zu [shape=oval, label=\"%s%lu call%s\"];\n    out%zu [shape=oval, label=\"out\"];\n",
                    subject, group->subject->calls_estimated ? "about " : "", group->totals->calls,
                    plural(group->totals->calls), subject);
    for (size_t i = 0; i < group->count; i++)
        if (report->table->lines.items[group->lines[i]].hits)
            add_node(report, group, group->lines[i], source);
    for (size_t i = 0; i < group->count; i++)
        add_edges(report, subject, group->lines[i], most);
    text_add(text, "  }\n");
}

void lines_as_dot(const struct lines_report *report)
{
    CLEANUP(source_text_deinit) struct source_text source = {0};
    struct text *text = &report->out->text;
    text_add(text, "digraph lines {\n  fontname=\"sans-serif\";\n  edge [fontname=\"sans-serif\", fontsize=10];\n"
                   "  node [shape=box, style=filled, fillcolor=white, fontname=\"monospace\", fontsize=10];\n");
    each_line_group(report, add_group, &source);
    if (report->lost)
        text_add_format(text, "  label=\"%lu events were lost: the counts are too low\";\n", report->lost);
    text_add(text, "}\n");
}
