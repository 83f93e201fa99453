/* Reads a process's seccomp filters, and judges them against the system calls that sonde makes in a target. */
#pragma once

#include "target/seccomp.h"
#include "target/status.h"

/* The distinct filters of all threads. All zeroes is an empty set. */
typedef VEC(seccomp_filter) filter_set;
void filter_set_deinit(filter_set *filters);

/* The kernel shows filters only to a process that has CAP_SYS_ADMIN and no filter of its own. */
bool filters_are_readable(void);
/* Stops the process for a moment. The error's code is EOPNOTSUPP if it was stopped but the filters stayed unknown. */
MUST_CHECK struct error *filters_read(pid_t pid, filter_set *filters);

/* Says which call the filters may kill or spoil. With `only_certain`, it objects only where entering is sure to kill.
 */
MUST_CHECK struct error *filters_judge(const filter_set *filters, bool only_certain);
