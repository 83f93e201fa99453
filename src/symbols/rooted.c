/* Resolves a path a component at a time, as openat2() does with RESOLVE_IN_ROOT, which older kernels and many seccomp
 * filters lack. The kernel follows no link and sees no "..": going up means dropping a descriptor from a stack, so a
 * directory that is moved meanwhile opens no way out. */
#include "symbols/rooted.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

enum {
    DEEPEST = 128,
    MOST_LINKS = 40
};

struct walk {
    int fds[DEEPEST]; /* from the root down */
    size_t depth;
    unsigned links;
    char *path; /* what is left of it starts at `rest` */
    char *rest;
};

static void leave(struct walk *walk, size_t depth)
{
    while (walk->depth > depth)
        close(walk->fds[--walk->depth]);
}

/* Replaces the link on top of the stack with its text. */
static bool follow(struct walk *walk)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(walk->fds[walk->depth - 1], "", target, sizeof target);
    if (length <= 0 || length == sizeof target || ++walk->links > MOST_LINKS)
        return false;
    leave(walk, target[0] == '/' ? 1 : walk->depth - 1);
    AUTO_FREE char *old = walk->path;
    walk->path = walk->rest = format_string("%.*s/%s", (int)length, target, walk->rest ?: "");
    return true;
}

static bool step(struct walk *walk)
{
    const char *name = strsep(&walk->rest, "/");
    if (equal(name, ".."))
        leave(walk, MAX(walk->depth - 1, 1));
    if (!*name || equal(name, ".") || equal(name, ".."))
        return true;
    int fd = walk->depth < DEEPEST ? openat(walk->fds[walk->depth - 1], name, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    walk->fds[walk->depth++] = fd;
    struct stat status;
    return fstat(fd, &status) == 0 && (!S_ISLNK(status.st_mode) || follow(walk));
}

static int resolve(const char *root, const char *path)
{
    struct walk walk = {.fds = {open(root, O_PATH | O_DIRECTORY | O_CLOEXEC)}, .depth = 1};
    if (walk.fds[0] < 0)
        return -1;
    walk.path = walk.rest = duplicate(path);
    bool found = true;
    while (found && walk.rest)
        found = step(&walk);
    int fd = found ? walk.fds[--walk.depth] : -1;
    leave(&walk, 0);
    free(walk.path);
    return fd;
}

int open_in_root(const char *root, const char *path)
{
    if (strnlen(path, PATH_MAX) == PATH_MAX)
        return -1;
    AUTO_CLOSE int handle = *root ? resolve(root, path) : open(path, O_PATH | O_CLOEXEC);
    struct stat status;
    if (handle < 0 || fstat(handle, &status) != 0 || !S_ISREG(status.st_mode))
        return -1;
    AUTO_FREE char *same_file = format_string("/proc/self/fd/%d", handle);
    return open(same_file, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}
