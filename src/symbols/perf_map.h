/* The names that a JIT compiler gives its code in /tmp/perf-PID.map: lines of "START SIZE name", in hexadecimal. */
#pragma once

#include <sys/types.h>

#include "base/arena.h"
#include "base/map.h"
#include "base/text.h"

struct jit_symbol {
    uint64_t start, end;
    const char *name;
    uint32_t mark; /* for the caller; 0 at first */
};

/* All zeroes is an empty map. */
struct perf_map {
    struct arena arena;
    struct map pages; /* each page's symbols, newest first */
    size_t links;
    uint64_t offset; /* of the first line not read yet */
    bool opened;
    int fd;
};

/* `root` is the process's root directory and `pid` its id as it sees it. Anyone can write to /tmp, so the file counts
 * only if it belongs to `owner` or to root. */
void perf_map_open(struct perf_map *map, const char *root, pid_t pid, uid_t owner);
/* Reads the lines that were added since the last call. */
void perf_map_update(struct perf_map *map);
/* Takes in the whole lines of `bytes`, and returns their length. */
size_t perf_map_parse(struct perf_map *map, const char *bytes, size_t size);
/* The newest symbol that holds `address`, or NULL. It lives as long as the map. */
struct jit_symbol *perf_map_find(const struct perf_map *map, uint64_t address);
void perf_map_deinit(struct perf_map *map);
