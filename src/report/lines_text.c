/* The annotated source, and the flow between its lines. */
#include "base/escape.h"
#include "report/lines.h"
#include "report/source_text.h"

enum {
    TIME_WIDTH = 9,
    MARGIN = 10 + 4 * TIME_WIDTH + 6,
    LONGEST_GAP = 10, /* of lines with no probe, that is still shown */
    HOT_PERCENT = 20,
};

struct page {
    const struct lines_report *report;
    struct text *text;
    struct source_text source;
    size_t shown, idle;
    bool any_short, any_shared, any_rough, any_optimised;
    char *missing; /* a source file that was not found */
};

static void add_safely(struct text *text, const char *string)
{
    escape_terminal(text, string, strlen(string));
}

static void add_place(struct text *text, const struct traced_line *line, const char *own_file)
{
    if (!own_file || !equal(line->file, own_file)) {
        add_safely(text, path_name(line->file));
        text_add_char(text, ':');
    }
    text_add_number(text, line->line, 0);
}

static void add_heading(struct page *page, const struct line_group *group)
{
    struct text *text = page->text;
    const struct line_subject *subject = group->subject;
    text_add(text, page->shown++ ? "\n" : "");
    add_safely(text, subject->name);
    text_add(text, "  ");
    add_safely(text, subject->file);
    text_add_format(text, ":%u\n%s%lu call%s", subject->line, subject->calls_estimated ? "about " : "",
                    group->totals->calls, plural(group->totals->calls));
    if (group->totals->unwound)
        text_add_format(text, ", %lu unwound", group->totals->unwound);
    if (group->totals->open)
        text_add_format(text, ", %lu still running", group->totals->open);
    if (subject->inlined || subject->compiled > 1)
        text_add_format(text, "; merged from %u compiled and %u inlined cop%s", subject->compiled, subject->inlined,
                        subject->inlined == 1 ? "y" : "ies");
    text_add(text, subject->optimised ? "; optimised" : "");
    page->any_optimised |= subject->optimised;
    text_add(text, "\n\n      HITS    TOTAL SHARE  AVERAGE      P99      MAX    LINE\n");
}

static void add_figures(struct page *page, const struct traced_line *line, const struct line_totals *totals,
                        unsigned percent)
{
    struct text *text = page->text;
    size_t start = text->count;
    text_add_number(text, totals->hits, 10);
    if (totals->hits && line_is_resolved(page->report->table, totals)) {
        text_add_duration(text, line_time_ns(totals), TIME_WIDTH);
        bool rough = line_is_rough(page->report->table, totals);
        text_add_format(text, "%c%4u%%", rough ? '~' : ' ', percent);
        page->any_rough |= rough;
        text_add_duration(text, line_time_ns(totals) / totals->timed, TIME_WIDTH);
    } else if (totals->timed) {
        text_add_format(text, "%*s", 2 * TIME_WIDTH + 6, line->has_code ? "too short" : "merged");
        page->any_short |= line->has_code;
        page->any_shared |= !line->has_code;
    }
    if (totals->durations.count && line->has_code) {
        text_add_duration(text, histogram_percentile(&totals->durations, 99), TIME_WIDTH);
        text_add_duration(text, totals->durations.max, TIME_WIDTH);
    }
    text_add_repeated(text, ' ', MARGIN - MIN(MARGIN, text->count - start));
}

static void add_source(struct page *page, unsigned number, bool hot)
{
    text_add_format(page->text, " %s%5u  ", hot ? ">>" : "  ", number);
    source_text_add_line(&page->source, number, page->text);
}

static void add_refusal(struct page *page, const struct traced_line *line, const struct line_totals *totals)
{
    text_add_format(page->text, "%*s          [%s: %s. Its time went to ", MARGIN, "",
                    totals->hits ? "some hits are missing" : "not probed", line->refusal);
    if (line->charged_to == NO_LINE) {
        text_add(page->text, "no line]\n");
        return;
    }
    text_add(page->text, "line ");
    add_place(page->text, &page->report->catalog->lines.lines.items[line->charged_to], line->file);
    text_add(page->text, "]\n");
}

static void add_line(struct page *page, const struct line_group *group, uint32_t number)
{
    const struct traced_line *line = &page->report->catalog->lines.lines.items[number];
    const struct line_totals *totals = &page->report->table->lines.items[number];
    unsigned percent =
        group->time_ns ? (unsigned)(100.0 * (double)line_time_ns(totals) / (double)group->time_ns + 0.5) : 0;
    bool hot = percent >= HOT_PERCENT && line_is_resolved(page->report->table, totals);
    text_add(page->text, hot && page->report->colour ? "\033[1;31m" : "");
    add_figures(page, line, totals, percent);
    if (line->line <= page->source.starts.count) {
        add_source(page, line->line, hot);
    } else {
        text_add(page->text, hot ? " >> " : "    ");
        add_place(page->text, line, NULL);
    }
    text_add(page->text, hot && page->report->colour ? "\033[0m\n" : "\n");
    if (line->refusal)
        add_refusal(page, line, totals);
    if (totals->cut)
        text_add_format(
            page->text,
            "%*s          [time is missing: %lu hit%s left by a jump or a return that sonde cannot follow]\n", MARGIN,
            "", totals->cut, plural(totals->cut));
}

/* The source from `first` up to the next line with a probe. */
static void add_context(struct page *page, unsigned first, unsigned end)
{
    if (first >= end || end > page->source.starts.count)
        return;
    if (end - first > LONGEST_GAP) {
        text_add_format(page->text, "%*s     ...\n", MARGIN, "");
        return;
    }
    for (unsigned number = first; number < end; number++) {
        text_add_repeated(page->text, ' ', MARGIN);
        add_source(page, number, false);
        while (*vec_last(page->text) == ' ')
            page->text->count--;
        text_add_char(page->text, '\n');
    }
}

static void add_listing(struct page *page, const struct line_group *group)
{
    const struct traced_line *lines = page->report->catalog->lines.lines.items;
    const char *file = group->subject->file;
    unsigned next = group->subject->line;
    for (size_t i = 0; i < group->count; i++) {
        const struct traced_line *line = &lines[group->lines[i]];
        source_text_load(&page->source, line->file, page->report->remaps);
        if (!page->source.starts.count && !page->missing)
            page->missing = duplicate(line->file);
        if (!equal(line->file, file) && page->source.starts.count) {
            text_add_repeated(page->text, ' ', MARGIN + 4);
            add_safely(page->text, line->file);
            text_add_char(page->text, '\n');
        }
        add_context(page, equal(line->file, file) ? next : line->line, line->line);
        add_line(page, group, group->lines[i]);
        file = line->file;
        next = line->line + 1;
    }
}

static int compare_edges(const void *a, const void *b)
{
    const struct line_edge *one = a, *other = b;
    return one->count != other->count ? COMPARE(other->count, one->count) : COMPARE(one->to, other->to);
}

static void add_ways(struct page *page, const struct line_group *group, const struct line_totals *totals)
{
    AUTO_VEC VEC(struct line_edge) edges = {0};
    vec_append(&edges, totals->edges.items, totals->edges.count);
    vec_sort(&edges, compare_edges);
    const char *separator = " -> ";
    vec_each (edge, &edges) {
        text_add(page->text, separator);
        add_place(page->text, &page->report->catalog->lines.lines.items[edge->to], group->subject->file);
        text_add_format(page->text, " (%lu)", edge->count);
        separator = ", ";
    }
    if (totals->exits)
        text_add_format(page->text, "%sout (%lu)", separator, totals->exits);
    text_add_char(page->text, '\n');
}

static void add_flow(struct page *page, const struct line_group *group)
{
    text_add(page->text, "\nFlow: from a line to the next (times)\n");
    for (size_t i = 0; i < group->count; i++) {
        const struct line_totals *totals = &page->report->table->lines.items[group->lines[i]];
        if (!totals->edges.count && !totals->exits)
            continue;
        AUTO_TEXT struct text from = {0};
        add_place(&from, &page->report->catalog->lines.lines.items[group->lines[i]], group->subject->file);
        text_add_format(page->text, "%10s", text_string(&from));
        add_ways(page, group, totals);
    }
}

static void add_group(const struct lines_report *report, const struct line_group *group, void *context)
{
    struct page *page = context;
    if (!group->hits && !group->totals->calls && report->catalog->lines.subjects.count > 1) {
        page->idle++;
        return;
    }
    add_heading(page, group);
    add_listing(page, group);
    if (group->hits)
        add_flow(page, group);
}

void lines_as_text(const struct lines_report *report)
{
    struct page page = {.report = report, .text = &report->out->text};
    each_line_group(report, add_group, &page);
    struct text *text = page.text;
    text_add_format(text, "%sA probe costs %.1f ns, which has been taken out of these times.\n", page.shown ? "\n" : "",
                    (double)report->table->probe_cost_ps / 1000);
    if (page.any_short)
        text_add(text, "\"too short\": the line takes less than that on average, so its time cannot be resolved.\n");
    if (page.any_shared)
        text_add(text,
                 "\"merged\": the line starts at the same instruction as the next one, which has the time of both.\n");
    if (page.any_rough)
        text_add(
            text,
            "\"~\": rough, as the probes in what the line calls cost more than it does. Trace its function alone.\n");
    if (page.any_optimised)
        text_add(
            text,
            "\"optimised\": these are the counts of the compiled code. Where the compiler vectorised a loop, made a\n"
            "  loop of a recursion, or moved or dropped a statement, they differ from those of the source.\n");
    if (page.idle)
        text_add_format(text, "%zu function%s never ran.\n", page.idle, plural(page.idle));
    if (report->lost)
        text_add_format(text, "%lu event%s lost: the counts and totals are too low.\n", report->lost,
                        report->lost == 1 ? " was" : "s were");
    if (page.missing) {
        text_add(text, "There is no source at ");
        add_safely(text, page.missing);
        text_add(text, "; if it is elsewhere, give --source-map OLD=NEW.\n");
    }
    free(page.missing);
    source_text_deinit(&page.source);
}
