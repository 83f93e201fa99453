#include "base/out.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

struct error *out_open(struct out *out, const char *path)
{
    *out = (struct out){.fd = STDOUT_FILENO};
    if (!path || equal(path, "-"))
        return NULL;
    out->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    out->created = out->fd >= 0;
    if (out->fd < 0 && errno == EEXIST)
        out->fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (out->fd < 0)
        return error_system(errno, "cannot write %s", path);
    struct stat status;
    out->stale = fstat(out->fd, &status) == 0 && S_ISREG(status.st_mode);
    out->path = duplicate(path);
    return NULL;
}

static void discard_old_content(struct out *out)
{
    if (out->stale && ftruncate(out->fd, 0) < 0)
        out->failure = errno;
    out->stale = false;
}

void out_flush(struct out *out)
{
    if (out->text.count)
        discard_old_content(out);
    for (size_t done = 0; done < out->text.count && !out->failure;) {
        ssize_t written = write(out->fd, out->text.items + done, out->text.count - done);
        if (written >= 0)
            done += written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = out->fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            out->failure = errno;
        if (done < out->text.count && out->on_blocked)
            out->on_blocked(out->context, written > 0);
    }
    out->text.count = 0;
}

struct error *out_close(struct out *out)
{
    discard_old_content(out);
    out_flush(out);
    if (out->path && close(out->fd) < 0 && !out->failure && errno != EINTR)
        out->failure = errno;
    vec_free(&out->text);
    AUTO_FREE char *path = TAKE(out->path);
    return out->failure ? error_system(out->failure, "cannot write %s", path ? path : "to standard output") : NULL;
}

void out_abandon(struct out *out)
{
    if (out->created && out->stale)
        unlink(out->path);
    out->stale = false;
    out->text.count = 0;
    error_free(out_close(out));
}
