/* A compiler reuses addresses and only ever appends to the file, so a later line hides an earlier one. */
#include "symbols/perf_map.h"

#include <sys/stat.h>

#include "base/file.h"
#include "symbols/rooted.h"

enum {
    PAGE_SHIFT = 12,
    LARGEST_SYMBOL = 16 << 20,
    LONGEST_LINE = 1024,
    MOST_LINKS = 1 << 21,
    LONGEST_CHAIN = 4096,
    CHUNK = 64 << 10,
    LARGEST_FILE = 256 << 20,
};

struct link {
    struct jit_symbol *symbol;
    const struct link *older;
};

void perf_map_open(struct perf_map *map, const char *root, pid_t pid, uid_t owner)
{
    AUTO_FREE char *path = format_string("/tmp/perf-%d.map", pid);
    struct stat status;
    map->fd = open_in_root(root, path);
    map->opened = map->fd >= 0 && fstat(map->fd, &status) == 0 && (status.st_uid == owner || status.st_uid == 0);
    if (!map->opened)
        close_pointee(&map->fd);
}

static void add_line(struct perf_map *map, const char *line)
{
    char *size_text, *name;
    uint64_t start = strtoull(line, &size_text, 16), size = strtoull(size_text, &name, 16);
    if (*name != ' ' || !name[1] || !size || size > LARGEST_SYMBOL || start + size < start || map->links > MOST_LINKS)
        return;
    struct jit_symbol *symbol = arena_allocate(&map->arena, sizeof *symbol);
    *symbol = (struct jit_symbol){start, start + size, arena_copy(&map->arena, name + 1, strlen(name + 1)), 0};
    for (uint64_t page = start >> PAGE_SHIFT; page <= (symbol->end - 1) >> PAGE_SHIFT; page++, map->links++) {
        struct link *link = arena_allocate(&map->arena, sizeof *link);
        *link = (struct link){symbol, map_pointer(&map->pages, page)};
        map_set_pointer(&map->pages, page, link);
    }
}

size_t perf_map_parse(struct perf_map *map, const char *bytes, size_t size)
{
    size_t done = 0;
    for (const char *end; done < size && (end = memchr(bytes + done, '\n', size - done)); done = end + 1 - bytes) {
        char line[LONGEST_LINE];
        size_t length = MIN((size_t)(end - bytes) - done, sizeof line - 1);
        memcpy(line, bytes + done, length);
        line[length] = '\0';
        add_line(map, line);
    }
    return done;
}

void perf_map_update(struct perf_map *map)
{
    struct stat status;
    if (!map->opened || fstat(map->fd, &status) < 0 || (uint64_t)status.st_size == map->offset)
        return;
    if ((uint64_t)status.st_size < map->offset) /* it was written anew */
        map->offset = 0;
    AUTO_FREE char *chunk = allocate(CHUNK, 1);
    for (size_t size = CHUNK; size == CHUNK && map->offset < LARGEST_FILE;) {
        size = read_at(map->fd, chunk, CHUNK, map->offset);
        size_t used = perf_map_parse(map, chunk, size);
        map->offset += used || size < CHUNK ? used : CHUNK;
    }
}

struct jit_symbol *perf_map_find(const struct perf_map *map, uint64_t address)
{
    const struct link *link = map_pointer(&map->pages, address >> PAGE_SHIFT);
    for (unsigned i = 0; link && i < LONGEST_CHAIN; i++, link = link->older)
        if (address >= link->symbol->start && address < link->symbol->end)
            return link->symbol;
    return NULL;
}

void perf_map_deinit(struct perf_map *map)
{
    if (map->opened)
        close_pointee(&map->fd);
    arena_deinit(&map->arena);
    map_deinit(&map->pages);
    *map = (struct perf_map){0};
}
