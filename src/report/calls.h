/* The reports of `sonde calls`. Each format is one of these tables. */
#pragma once

#include "analysis/calls.h"
#include "base/map.h"
#include "base/out.h"

/* One report, while it is being written. */
struct calls_report {
    struct out *out;
    const struct catalog *catalog;
    uint64_t rows;
    struct map pending; /* for the format: a `struct text` for each thread, by tid */
    VEC(char *) names;  /* for the format: each function's name as it is written, once needed */
};

struct calls_outcome {
    const call_summary *summary;
    uint64_t min_time_ns;
    uint64_t lost;
    uint64_t duration_ns;
    bool with_tree; /* the rows were asked for */
};

struct calls_format {
    /* A `take_row` of struct call_options, with the report as its context. */
    void (*take_row)(void *report, const struct tree_row *row);
    /* Moves the rows that are held back to the output. NULL if none ever are. */
    void (*release_rows)(struct calls_report *report);
    /* Writes what is known at the end. With no tree, it may also be called on the way. */
    void (*conclude)(struct calls_report *report, const struct calls_outcome *outcome);
};

extern const struct calls_format calls_as_text, calls_as_json, calls_as_jsonl;

/* `escape` is called once for each function. */
static inline const char *calls_report_name(struct calls_report *report, uint32_t function,
                                            void (*escape)(struct text *into, const char *name))
{
    while (report->names.count <= function)
        vec_push(&report->names, NULL);
    if (!report->names.items[function]) {
        struct text name = {0};
        escape(&name, report->catalog->functions.items[function].name);
        report->names.items[function] = text_take(&name);
    }
    return report->names.items[function];
}

static inline void calls_report_deinit(struct calls_report *report)
{
    vec_each (name, &report->names)
        free(*name);
    vec_free(&report->names);
    map_each (entry, &report->pending) {
        vec_free((struct text *)entry->pointer);
        free(entry->pointer);
    }
    map_deinit(&report->pending);
}
