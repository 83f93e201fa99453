/* A buffered output stream. The first failure sticks, and later output is thrown away.
 *
 * Writers append to `text`, and call out_drain() now and then. */
#pragma once

#include "base/error.h"
#include "base/text.h"

struct out {
    struct text text;
    int fd;
    char *path;  /* NULL for standard output */
    int failure; /* an errno value */
    bool stale;  /* the file still holds what it held before it was opened */
    bool created;
    /* If set, called whenever a signal interrupts a write that is blocked. It must not write to the stream. */
    void (*on_blocked)(void *context, bool progress);
    void *context;
};

/* `path` NULL or "-" is standard output. An existing file keeps its content until there is something to write. */
MUST_CHECK struct error *out_open(struct out *out, const char *path);
void out_flush(struct out *out);
/* Flushes, and reports the first failure. */
MUST_CHECK struct error *out_close(struct out *out);
/* Closes a stream after an error. If nothing was written, the file is as it was before out_open(). */
void out_abandon(struct out *out);

/* Flushes if much is buffered. */
static inline void out_drain(struct out *out)
{
    if (out->text.count >= 64 << 10)
        out_flush(out);
}
