/* Catches a process at the first instruction of a new program: one that sonde launches, or one that runs an exec. */
#pragma once

#include "target/stop.h"

/* For a hold_run() job. Traces thread `tid` of `pid`, calls `let_go` to send it towards an exec, and waits for that.
 * Then `process` is opened on the new program and `stop` holds its one thread. The caller releases and closes them.
 *
 * On failure neither needs it. The code is ENOEXEC if the exec failed or never came, ESRCH if the process ended, and
 * EACCES if the program is one that gains privileges, which it would not do while it is traced. */
MUST_CHECK struct error *stop_after_exec(struct stop *stop, struct process *process, pid_t pid, pid_t tid,
                                         void (*let_go)(void *context), void *context);

/* A child that waits to run a command. */
struct launch {
    pid_t pid;
    char *path;
    int channel; /* a byte lets it go; it answers with an errno value if the exec fails */
};

/* Looks the command up on PATH. The child gets the signal mask and actions that sonde has now. */
MUST_CHECK struct error *launch_prepare(struct launch *launch, char *const *argv);
/* A `let_go` for stop_after_exec(), with the launch as its context. */
void launch_let_go(void *launch);
/* After ENOEXEC: why the command did not start. */
MUST_CHECK struct error *launch_failure(struct launch *launch);
/* Waits for the command, and gives its exit status as a shell would. -1 if a signal came first. */
int launch_wait(struct launch *launch);
/* Kills the child unless launch_wait() has seen it end. */
void launch_deinit(struct launch *launch);
