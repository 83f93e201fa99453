/* What /proc says about a task, and which tasks there are. Nothing here stops a task or needs the right to trace it.
 * Every answer may be out of date by the time it is returned. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

typedef VEC(pid_t) pid_vec;

/* Indexes into `uids` and `gids`. */
enum {
    ID_REAL,
    ID_EFFECTIVE,
    ID_SAVED,
    ID_FILESYSTEM,
    ID_KINDS
};

/* Ids are as sonde's own namespaces see them. A field that the kernel does not give is 0. */
struct task_status {
    char name[64]; /* any bytes but NUL; the kernel cuts a program's name to 15 */
    char state;    /* R, S, D, T (stopped), t (stopped by a tracer), Z, X, I... */
    pid_t tid, tgid, ppid;
    pid_t inner_tid; /* what gettid() gives the task itself, in its own pid namespace */
    pid_t tracer;    /* the thread that traces it */
    uid_t uids[ID_KINDS];
    gid_t gids[ID_KINDS];
    unsigned threads;
    unsigned seccomp_mode;    /* SECCOMP_MODE_... */
    unsigned seccomp_filters; /* given since Linux 5.9 */
    bool no_new_privs, shadow_stack, kernel_thread;
    uint64_t effective_capabilities, permitted_capabilities; /* bit N is capability N */
    /* Bit N - 1 is signal N. */
    uint64_t pending_signals, shared_pending_signals, blocked_signals, ignored_signals, caught_signals;
    uint64_t start_time; /* in clock ticks since boot: with the id, it tells a task from a later namesake */
};

/* Reads `status` and `stat` of thread `tid` of process `pid`. With `tid` 0, reads those of `pid`, which may then be
 * any thread. The error's code is ESRCH if there is no such task. */
MUST_CHECK struct error *status_read(pid_t pid, pid_t tid, struct task_status *status);
/* The same from `status` alone, at half the cost: `start_time` is 0, and `kernel_thread` may be wrongly false. */
MUST_CHECK struct error *status_read_brief(pid_t pid, pid_t tid, struct task_status *status);

/* The parsers behind those. The first clears `status`, and the second adds to it. False if the text is malformed. */
bool status_parse(const char *text, struct task_status *status);
bool status_parse_stat(const char *text, struct task_status *status);

/* It has exited, and is only waiting to be reaped. A main thread can be so while other threads run on. */
static inline bool status_is_dead(const struct task_status *status)
{
    return status->state == 'Z' || status->state == 'X';
}

/* These replace the vector's content, in ascending order. The error's code is ESRCH if there is no such process. */
MUST_CHECK struct error *list_processes(pid_vec *pids);
MUST_CHECK struct error *list_threads(pid_t pid, pid_vec *tids);
/* The children of all its threads. */
MUST_CHECK struct error *list_children(pid_t pid, pid_vec *children);
/* What list_children() falls back to on a kernel without `children` files: it reads every process's parent. */
MUST_CHECK struct error *list_children_by_scan(pid_t pid, pid_vec *children);
