/* Finds the process that a user means by -p. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* `text` is the id of a process or of one of its threads, or the name of exactly one live process other than sonde:
 * its name in /proc, or the file name or path of its program. The error's code is ESRCH if there is none. */
MUST_CHECK struct error *lookup_process(const char *text, pid_t *pid);
