/* How users name functions: NAME, MODULE:NAME or MODULE+0xSTART, where NAME and MODULE may be globs. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct pattern {
    const char *text;
    const char *module; /* or NULL */
    const char *name;   /* NULL if it gives an address */
    uint64_t address;
    const char *clue; /* letters that the mangled form of any match has too */
    bool glob;
    bool module_seen, matched;
};
typedef VEC(struct pattern) pattern_vec;

/* The parts are kept in `arena`. */
MUST_CHECK struct error *pattern_parse(struct pattern *pattern, const char *text, struct arena *arena);

/* With no module, a glob means the executable and an exact name any module. `soname` may be NULL. */
bool pattern_covers_module(const struct pattern *pattern, const char *path, const char *soname, bool program);

/* Whether the name matches as it is, demangled with or without its parameters, or without a clone's suffix. */
bool pattern_matches_name(const struct pattern *pattern, const char *name, const char *old_version);
