/* Callgrind's format, for KCachegrind and callgrind_annotate. The flow is given as jumps. */
#include "base/escape.h"
#include "report/lines.h"

/* Every name gets a number, so that one which starts with a parenthesis is not taken for a number. */
static void add_name(struct text *text, const char *key, const char *name, unsigned *count)
{
    text_add_format(text, "%s=(%u) ", key, ++*count);
    escape_terminal(text, name, strlen(name));
    text_add_char(text, '\n');
}

static void add_group(const struct lines_report *report, const struct line_group *group, void *names)
{
    struct text *text = &report->out->text;
    const struct traced_line *lines = report->catalog->lines.lines.items;
    const char *file = group->subject->file;
    if (!group->hits)
        return;
    text_add_char(text, '\n');
    add_name(text, "ob", group->subject->module, names);
    add_name(text, "fl", file, names);
    add_name(text, "fn", group->subject->name, names);
    for (size_t i = 0; i < group->count; i++) {
        const struct traced_line *line = &lines[group->lines[i]];
        const struct line_totals *totals = &report->table->lines.items[group->lines[i]];
        if (!totals->hits)
            continue;
        if (!equal(line->file, file))
            add_name(text, "fi", file = line->file, names);
        text_add_format(text, "%u %lu %lu\n", line->line, line_time_ns(totals), totals->hits);
        vec_each (edge, &totals->edges)
            if (equal(lines[edge->to].file, file) && (totals->edges.count > 1 || lines[edge->to].line < line->line))
                text_add_format(text, "jump=%lu %u\n%u\n", edge->count, lines[edge->to].line, line->line);
    }
}

void lines_as_callgrind(const struct lines_report *report)
{
    struct text *text = &report->out->text;
    uint64_t time_ns = 0, hits = 0;
    vec_each (totals, &report->table->lines) {
        time_ns += line_time_ns(totals);
        hits += totals->hits;
    }
    text_add_format(
        text,
        "# callgrind format\nversion: 1\ncreator: sonde\ndesc: Lost events: %lu\npositions: line\n"
        "event: ns : Wall-clock time in nanoseconds, with the calls made\nevents: ns Hits\nsummary: %lu %lu\n",
        report->lost, time_ns, hits);
    unsigned names = 0;
    each_line_group(report, add_group, &names);
}
