/* How users name functions: NAME, MODULE:NAME MODULE+0xSTART, or for lines FILE:LINE, where NAME and MODULE may be
 * globs. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct pattern {
    const char *text;
    const char *module; /* or NULL */
    const char *name;   /* NULL if it gives an address */
    uint64_t address;
    const char *file; /* and `line`, if it is FILE:LINE; else NULL */
    unsigned line;
    const char *clue; /* letters that the mangled form of any match has too */
    bool glob;
    bool module_seen, matched;
    struct error *problem; /* why it has not matched, if more is known than that; the pattern's owner frees it */
    bool settled;          /* no library can change what it means */
    uint64_t identity;     /* for lines: of the function that it has matched, or 0 */
};
typedef VEC(struct pattern) pattern_vec;

/* The parts are kept in `arena`. */
MUST_CHECK struct error *pattern_parse(struct pattern *pattern, const char *text, struct arena *arena);

/* With no module, a glob means the executable and an exact name any module. `soname` may be NULL. */
bool pattern_covers_module(const struct pattern *pattern, const char *path, const char *soname, bool program);

/* Whether the name matches as it is, demangled with or without its parameters, or without a clone's suffix. */
bool pattern_matches_name(const struct pattern *pattern, const char *name, const char *old_version);
/* For FILE:LINE: whether FILE is the path, or its last components. */
bool pattern_matches_file(const struct pattern *pattern, const char *path);
