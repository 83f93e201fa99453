/* Why sonde may not enter a process, and what to do about it. Failing commands and `sonde doctor` both ask here. */
#pragma once

#include "target/status.h"

struct module_file;

/* Turns the errno value of a failed ptrace() or open() in /proc into its cause and remedy, with `code` as the error's
 * code. `pid` may be any thread. */
struct error *access_explain(pid_t pid, int code) __attribute__((returns_nonnull));

/* The error that attaching would give, found without attaching. */
MUST_CHECK struct error *access_check_attaching(pid_t pid);

/* Refuses a process that injected code could kill: one with a shadow stack, or with a seccomp filter that is not known
 * to be harmless. `force` lets a filter pass unless it is sure to kill. Call it before anything is injected, and not
 * from a hold_run() job: root stops the process for a moment to read its filters. */
MUST_CHECK struct error *access_check_probing(pid_t pid, bool force);
/* The part of that which one thread's status settles. */
MUST_CHECK struct error *access_check_thread(const struct task_status *thread);

/* Refuses a file whose code cannot be probed: one that cannot be read, 32-bit code, and Go. */
MUST_CHECK struct error *access_check_module(const struct module_file *file);
