/* C++ and Rust names, as people write them. */
#pragma once

#include "base/arena.h"

enum demangle_detail {
    DEMANGLE_FULL,  /* ns::Type<int>::method(char const*) const */
    DEMANGLE_SHORT, /* ns::Type<int>::method */
};

/* The result lies in `arena`, or is `name` itself if that is not mangled, or is too long or too deep to demangle
 * quickly. Rust names lose their hash. A clone's suffix, such as ".isra.0", is kept at the end as it is. */
const char *demangle(struct arena *arena, const char *name, enum demangle_detail detail);

/* Where a compiler's suffix starts in a symbol's name (".cold", ".isra.0", ".part.1.cold", ".llvm.123"), or NULL. */
const char *clone_suffix(const char *name);
/* Whether the name is that of a function's cold part. */
bool is_cold_name(const char *name);
