/* What can be probed in a file, and why the rest cannot. */
#pragma once

#include "probe/pattern.h"
#include "probe/probes.h"

struct listed_probe {
    const char *kind; /* "entry", "return", "usdt" or "line" */
    const char *module, *name;
    uint64_t address; /* in the file: the function's start, or the first site */
    size_t sites;
    const char *refusal; /* or NULL */
    const char *file;    /* and `line`, of a line probe; else NULL */
    unsigned line;
};

enum probe_kind {
    LIST_ENTRY = 1,
    LIST_RETURN = 2,
    LIST_USDT = 4,
    LIST_LINE = 8,
};

/* 0 if there is no such kind. */
enum probe_kind probe_kind_named(const char *name);

struct listing {
    struct pattern *pattern; /* NULL for all */
    unsigned kinds;
    /* The probe is valid during the call. */
    void (*take)(void *context, const struct listed_probe *probe);
    void *context;
};

/* Plans all the probes that match together, as a trace would. `foreign` is the code that differs in a process. */
void list_probes(const struct listing *listing, struct elf_file *elf, const span_vec *foreign);

/* The error for a pattern that matched nothing in these files. */
struct error *listing_no_match(const struct pattern *pattern, struct elf_file *const *elves, size_t count);
