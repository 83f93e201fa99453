/* Turns what a user asks for into sites and plans, one file at a time, and the records of those sites into events.
 *
 * A file's sites are the same in every process that has it, and are only ever added to. */
#pragma once

#include "event/event.h"
#include "splice/plan.h"
#include "target/module.h"

struct probe_request {
    string_vec include, exclude; /* patterns. With nothing to include, all of the executable is meant */
    bool arguments;              /* of calls, and their results */
    bool messages;               /* what is written to standard output and error */
    bool lines;                  /* the source lines of the included functions, in place of their calls */
    bool sources;                /* file:line */
};

struct probe_set;

/* Traced functions and refusals are added to `catalog`. It and the request's strings must outlive the set. */
MUST_CHECK struct error *probe_set_create(const struct probe_request *request, struct catalog *catalog,
                                          struct probe_set **set);
void probe_set_destroy(struct probe_set *set);

/* Finds the sites in the modules of one process. That may add sites to files that were seen before. */
void probe_set_visit(struct probe_set *set, const module_vec *modules);

/* An error for the first pattern that has matched nothing, with the nearest names. One whose module has not been seen
 * waits for it, and so do all if `patient`: those get a note. */
MUST_CHECK struct error *probe_set_check(struct probe_set *set, bool patient);
/* An error if every function that the patterns choose has been refused or left out, and none waits. */
MUST_CHECK struct error *probe_set_check_planned(const struct probe_set *set);
/* Notes the patterns that never matched. */
void probe_set_note_unmatched(const struct probe_set *set);

/* Changes whenever the file's sites do. 0 if it has none. */
uint64_t probe_edition(const struct probe_set *set, const struct module_file *file);
/* The plan for the file in one process. It is valid until the next call for that file. */
const struct plan *probe_plan(struct probe_set *set, const struct module_file *file,
                              const struct hindrances *hindrances);
const struct plan *probe_last_plan(const struct probe_set *set, const struct module_file *file);
/* Call this between planning and patching: it decides how the tail jumps will be reported. */
void probe_set_settle(struct probe_set *set);

/* Whether every way to start a task in the file is probed, as the agent's fast path requires. */
bool probe_sees_spawns(const struct probe_set *set, const struct module_file *file);
/* Whether the hook of some loader has been refused. */
bool probe_set_misses_loader(const struct probe_set *set);
/* How many functions have a probe on their entry. */
size_t probe_set_traced(const struct probe_set *set);

/* What a site's records mean. */
struct site_meaning {
    uint32_t function;
    uint8_t kind; /* enum event_kind */
    bool plain;   /* a record with no operands is the whole event; any other goes through probe_refine() */
    bool silent;  /* its records are dropped */
};
typedef VEC(struct site_meaning) site_meaning_vec;
/* By site. The vector stays where it is. */
const site_meaning_vec *probe_meanings(const struct probe_set *set);

struct site_record {
    uint32_t site;
    const uint64_t *words; /* untrusted */
    size_t count;
    const module_vec *modules; /* of its process, as last seen; or NULL */
};
/* Completes `event` and `detail`, which start as the meaning gives them. False if there is no event after all. */
bool probe_refine(struct probe_set *set, const struct site_record *record, struct event *event,
                  struct event_detail *detail);
