/* The reports of `sonde lines`, a file for each format. */
#pragma once

#include "analysis/lines.h"
#include "base/out.h"

struct lines_report {
    struct out *out;
    const struct catalog *catalog;
    const struct line_table *table; /* as long as the catalog */
    const string_vec *remaps;       /* of source paths: see source_text_load() */
    uint64_t lost;
    bool colour;
};

void lines_as_text(const struct lines_report *report);
void lines_as_json(const struct lines_report *report);
void lines_as_dot(const struct lines_report *report);
void lines_as_callgrind(const struct lines_report *report);

/* One subject's part of a report. */
struct line_group {
    const struct line_subject *subject;
    const struct subject_totals *totals;
    const uint32_t *lines; /* those of its own file first, then by file and line */
    size_t count;
    uint64_t hits, time_ns;
};

/* Calls `write` for each subject, most time first. */
void each_line_group(const struct lines_report *report,
                     void (*write)(const struct lines_report *report, const struct line_group *group, void *context),
                     void *context);
