/* Opens paths that a target chose, as that target would see them. */
#pragma once

/* A descriptor to read the regular file at `path`, or -1. Neither ".." nor a symbolic link leads out of `root`, unless
 * that is "", which is sonde's own. No FIFO or device is ever opened. */
int open_in_root(const char *root, const char *path);
