/* Hits, times and flow of source lines. Its size follows the number of lines and edges, not of hits. */
#pragma once

#include "analysis/calls.h"

struct line_edge {
    uint32_t to;
    uint64_t count;
    uint64_t time_ns; /* spent on the first line before it went this way */
};

struct line_totals {
    uint64_t hits;
    uint64_t timed;  /* hits whose end was seen */
    int64_t time_ps; /* less the probes' cost, so noise can make it negative */
    uint64_t probes; /* that fired during those hits */
    uint64_t cut;    /* hits that left the function by a way that could not be followed to its return */
    struct histogram durations;
    uint64_t entries, exits; /* how often a call began, and ended, here */
    VEC(struct line_edge) edges;
};

struct subject_totals {
    uint64_t calls;
    uint64_t unwound, open;
};

enum {
    SHORTCUTS = 3,
    SHORTCUT_NS = 128
};

/* The usual ways to reach one stop: see step_quickly() in lines.c. */
struct stop_shortcuts {
    uint32_t container, subject, copy;
    uint32_t to;                 /* the line that it leaves the subject on */
    uint32_t from[SHORTCUTS];    /* a line plus one, or 0 */
    uint32_t visits;             /* the long way */
    uint64_t *counts[SHORTCUTS]; /* by the nanoseconds since the probe before, up to SHORTCUT_NS */
};

/* By the catalog's lines and subjects, as far as any has been hit. All zeroes is an empty table. */
struct line_table {
    uint64_t probe_cost_ps; /* given: it is taken out for each probe that fires during a line */
    VEC(struct line_totals) lines;
    VEC(struct subject_totals) subjects;
    VEC(struct stop_shortcuts) stops;
};

/* Makes the table as long as the catalog, and its totals up to date. Call it before reading them. */
void line_table_settle(struct line_table *table, const struct line_catalog *catalog);
void line_table_deinit(struct line_table *table);

static inline uint64_t line_time_ns(const struct line_totals *totals)
{
    return MAX(totals->time_ps, 0) / 1000;
}

/* Whether its hits take longer on average than a probe does. Shorter times are mostly the error of that correction. */
static inline bool line_is_resolved(const struct line_table *table, const struct line_totals *totals)
{
    return totals->timed && totals->time_ps > 0 && (uint64_t)totals->time_ps / totals->timed >= table->probe_cost_ps;
}

/* Whether more was taken out for the probes in what it calls than is left. */
static inline bool line_is_rough(const struct line_table *table, const struct line_totals *totals)
{
    return line_is_resolved(table, totals) && (uint64_t)totals->time_ps / MAX(totals->probes, 1) < table->probe_cost_ps;
}
