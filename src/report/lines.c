/* The order in which every format gives subjects and lines. */
#include "report/lines.h"

static int compare_lines(const void *a, const void *b, void *context)
{
    const struct line_catalog *catalog = context;
    const struct traced_line *one = &catalog->lines.items[*(const uint32_t *)a],
                             *other = &catalog->lines.items[*(const uint32_t *)b];
    if (one->subject != other->subject)
        return COMPARE(one->subject, other->subject);
    const char *own = catalog->subjects.items[one->subject].file;
    int order = equal(other->file, own) - equal(one->file, own);
    order = order ? order : strcmp(one->file, other->file);
    return order ? order : COMPARE(one->line, other->line);
}

static int compare_groups(const void *a, const void *b)
{
    const struct line_group *one = a, *other = b;
    return one->time_ns != other->time_ns ? COMPARE(other->time_ns, one->time_ns)
                                          : COMPARE(one->subject, other->subject);
}

void each_line_group(const struct lines_report *report,
                     void (*write)(const struct lines_report *report, const struct line_group *group, void *context),
                     void *context)
{
    const struct line_catalog *catalog = &report->catalog->lines;
    AUTO_FREE uint32_t *order = NEW_ARRAY(uint32_t, catalog->lines.count);
    AUTO_FREE struct line_group *groups = NEW_ARRAY(struct line_group, catalog->subjects.count);
    for (uint32_t i = 0; i < catalog->lines.count; i++)
        order[i] = i;
    qsort_r(order, catalog->lines.count, sizeof *order, compare_lines, (void *)catalog);
    for (size_t subject = 0, next = 0; subject < catalog->subjects.count; subject++) {
        struct line_group *group = &groups[subject];
        *group = (struct line_group){
            &catalog->subjects.items[subject], &report->table->subjects.items[subject], order + next, 0, 0, 0};
        for (; next < catalog->lines.count && catalog->lines.items[order[next]].subject == subject;
             next++, group->count++) {
            group->hits += report->table->lines.items[order[next]].hits;
            group->time_ns += line_time_ns(&report->table->lines.items[order[next]]);
        }
    }
    qsort(groups, catalog->subjects.count, sizeof *groups, compare_groups);
    for (size_t i = 0; i < catalog->subjects.count; i++) {
        write(report, &groups[i], context);
        out_drain(report->out);
    }
}
