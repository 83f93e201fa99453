/* Whole reads and writes of descriptors and small files. They go on after a signal. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#define AUTO_CLOSE CLEANUP(close_pointee)

/* Closes `*fd` unless it is negative, and sets it to -1. Keeps errno. */
void close_pointee(int *fd);

/* False, with errno set, on failure. */
bool write_fully(int fd, const void *bytes, size_t size);
/* How many bytes were read before the end or an error. */
size_t read_at(int fd, void *bytes, size_t size, uint64_t offset);

/* Replaces `content` with that of a file of at most 256 MB, whose path is given as by printf(). */
MUST_CHECK struct error *read_file(struct text *content, const char *path_format, ...) PRINTF_LIKE(2, 3);
