/* Stops the threads of a process, and lets them go again so that they cannot tell. Only for use in a hold_run() job. */
#pragma once

#include <signal.h>

#include "arch/arch.h"
#include "target/process.h"

enum thread_state {
    THREAD_RUNNING,
    THREAD_STOPPED,
    THREAD_GONE,
};

struct held_thread {
    pid_t tid;
    enum thread_state state;
    struct registers registers; /* once it is stopped */
};

struct stop {
    struct process *process;
    VEC(struct held_thread) threads; /* after a successful stop, all of them are stopped */
    uint64_t began_ns;
};

/* These start `stop`, which needs stop_release() even if they fail. They refresh the process's maps. The code of an
 * error is ESRCH if the process is gone or has run an exec, and EAGAIN if another try may succeed. */
MUST_CHECK struct error *stop_all(struct stop *stop, struct process *process);
MUST_CHECK struct error *stop_one(struct stop *stop, struct process *process, pid_t tid);
void stop_release(struct stop *stop);

/* The longest time for which any stop has held a process so far. */
uint64_t stop_longest_ns(void);

/* The rest is for the files of target/ that drive a single thread. */

/* Starts to trace a thread, without stopping it. `options` are added to the usual ones. */
MUST_CHECK struct error *thread_seize(struct held_thread *thread, pid_t pid, long options);
/* Waits for the thread's next report, and gives it as waitpid() would, shifted right by 8. False if the thread has
 * ended, or `deadline_ns` has passed: its state says which. */
bool thread_await(struct held_thread *thread, uint64_t deadline_ns, int *report);
/* After PTRACE_INTERRUPT: waits for the stop, passes on the signals that come first, fetches the registers, and sees to
 * it that an interrupted call is run again. The state says how it went. */
void thread_await_stop(struct held_thread *thread, uint64_t deadline_ns);
/* The signal that a report asks to deliver, or 0. */
int report_signal(int report);
bool thread_fetch_registers(struct held_thread *thread);
bool thread_store_registers(const struct held_thread *thread, const struct registers *registers);

enum {
    REPORT_SYSCALL = SIGTRAP | 0x80
};
