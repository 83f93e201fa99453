#include "target/maps.h"

#include <errno.h>
#include <sys/sysmacros.h>

#include "arch/arch.h"
#include "base/file.h"
#include "target/status.h"

/* start-end perms offset major:minor inode path */
static bool parse_line(char *line, struct mapping *mapping)
{
    static const char deleted[] = " (deleted)";
    char *at;
    mapping->start = strtoull(line, &at, 16);
    if (*at != '-')
        return false;
    mapping->end = strtoull(at + 1, &at, 16);
    if (strnlen(at, 6) < 6)
        return false;
    mapping->readable = at[1] == 'r';
    mapping->writable = at[2] == 'w';
    mapping->executable = at[3] == 'x';
    mapping->shared = at[4] == 's';
    mapping->offset = strtoull(at + 5, &at, 16);
    unsigned major = strtoul(at, &at, 16);
    if (*at != ':')
        return false;
    mapping->device = makedev(major, strtoul(at + 1, &at, 16));
    mapping->inode = strtoull(at, &at, 10);
    at += strspn(at, " ");
    mapping->deleted = ends_with(at, deleted);
    if (mapping->deleted)
        at[strlen(at) - strlen(deleted)] = '\0';
    mapping->path = at;
    return true;
}

struct error *maps_read(struct maps *maps, pid_t tid)
{
    maps->count = 0;
    TRY(read_file(&maps->text, "/proc/%d/maps", tid));
    char *rest = (char *)text_string(&maps->text);
    for (char *line; (line = strsep(&rest, "\n"));) {
        struct mapping mapping;
        /* A list that is read while it changes may repeat itself. */
        if (parse_line(line, &mapping) && (!maps->count || mapping.start >= vec_last(maps)->end))
            vec_push(maps, mapping);
    }
    return NULL;
}

int maps_read_live(struct maps *maps, pid_t pid, pid_t *live_tid)
{
    struct error *error = maps_read(maps, *live_tid);
    int code = error ? error->code : ESRCH;
    error_free(error);
    AUTO_VEC pid_vec tids = {0};
    if (maps->count || failed(list_threads(pid, &tids)))
        return maps->count ? 0 : ESRCH;
    vec_each (tid, &tids) {
        if (!failed(maps_read(maps, *tid)) && maps->count) {
            *live_tid = *tid;
            return 0;
        }
    }
    return code == ENOENT ? ESRCH : code;
}

void maps_deinit(struct maps *maps)
{
    vec_free(maps);
    vec_free(&maps->text);
}

const struct mapping *maps_find_named(const struct maps *maps, const char *path)
{
    vec_each (mapping, maps)
        if (equal(mapping->path, path))
            return mapping;
    return NULL;
}

/* The free addresses below item `index`, less the room that the stack needs to grow. */
static struct span gap_below(const struct maps *maps, size_t index)
{
    enum {
        LOWEST = 0x10000,
        STACK_ROOM = 1 << 30
    };
    struct span gap = {index ? maps->items[index - 1].end : LOWEST, ARCH_USER_LIMIT};
    if (index < maps->count)
        gap.end = MIN(gap.end, maps->items[index].start);
    if (index < maps->count && equal(maps->items[index].path, "[stack]"))
        gap.end -= MIN(gap.end, STACK_ROOM);
    return gap;
}

/* Room is always taken from the top of a gap, since the heap grows up from the bottom of one. The nearest gap below
 * is best. Above an executable lies its heap, so there the farthest gap is best. */
uint64_t maps_find_room(const struct maps *maps, struct span near, uint64_t size, uint64_t reach)
{
    struct span allowed = {near.end - MIN(near.end, reach), ROUND_DOWN(near.start + reach, ARCH_PAGE_SIZE)};
    uint64_t below = 0, above = 0;
    for (size_t i = 0; i <= maps->count; i++) {
        struct span gap = gap_below(maps, i);
        uint64_t low = MAX(gap.start, allowed.start), high = MIN(gap.end, allowed.end);
        if (high < low || high - low < size)
            continue;
        if (high <= near.start)
            below = high - size;
        else if (high - size >= near.end)
            above = high - size;
    }
    return below ? below : above;
}
