/* Debug files from the servers that DEBUGINFOD_URLS names. Without that variable, nothing is loaded or asked. */
#pragma once

#include "base/error.h"

bool debuginfod_wanted(void);
/* Gives a descriptor of the file in the client's cache, and its path there, which the caller frees. */
MUST_CHECK struct error *debuginfod_fetch(const char *build_id, int *fd, char **path);
