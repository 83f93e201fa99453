/* A process's memory mappings, as /proc lists them. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/text.h"

struct mapping {
    uint64_t start, end;
    uint64_t offset;
    uint64_t device, inode;
    const char *path; /* "" if there is none; without " (deleted)" */
    bool readable, writable, executable, shared, deleted;
};

/* By address. All zeroes is an empty list. */
struct maps {
    struct mapping *items;
    size_t count, capacity;
    struct text text; /* holds the paths */
};

/* Replaces `maps` with those of the process that thread `tid` is in. A thread that has ended has none. */
MUST_CHECK struct error *maps_read(struct maps *maps, pid_t tid);
/* The same through `*live_tid`, or else through any thread of `pid` that has some. Returns 0 or an errno value. */
int maps_read_live(struct maps *maps, pid_t pid, pid_t *live_tid);
void maps_deinit(struct maps *maps);

static inline const struct mapping *maps_find(const struct maps *maps, uint64_t address)
{
    return vec_find_range(maps, address);
}

const struct mapping *maps_find_named(const struct maps *maps, const char *path);

/* Where `size` bytes fit with all of them within `reach` of all of `near`, out of the way of the heap and the stack
 * as far as can be. 0 if there is no such place. */
uint64_t maps_find_room(const struct maps *maps, struct span near, uint64_t size, uint64_t reach);
