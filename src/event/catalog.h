/* What the numbers in events stand for. It only grows, and owns its strings. */
#pragma once

#include "base/arena.h"
#include "event/lines.h"
#include "event/values.h"

#define NO_FUNCTION UINT32_MAX

struct traced_function {
    const char *name;
    const char *module;
    const char *source; /* "file:line", if that was asked for and is known */
    /* It has several implementations, as an IFUNC has, and one may hand a call on to another. */
    bool has_variants;
    const struct call_format *format; /* in the catalog's arena, if values were asked for and its types are known */
};

struct refusal {
    const char *name, *module;
    const char *reason;
    bool counted; /* only some of its exits are refused: its calls are counted, and some cannot be timed */
};

struct catalog {
    VEC(struct traced_function) functions;
    VEC(struct refusal) refusals;
    struct line_catalog lines;
    struct arena arena;
};

/* A copy that belongs to the catalog, or NULL for NULL. */
const char *catalog_keep(struct catalog *catalog, const char *string);
/* These copy the strings. */
uint32_t catalog_add_function(struct catalog *catalog, struct traced_function function);
void catalog_add_refusal(struct catalog *catalog, struct refusal refusal);
void catalog_deinit(struct catalog *catalog);
