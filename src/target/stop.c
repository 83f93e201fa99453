/* Every thread is brought to a PTRACE_EVENT_STOP, from which detaching needs no signal and no memory of ours. A
 * signal that comes first is delivered at once, with a stop request pending, so the thread stops before its handler's
 * first instruction. Reports are read with WNOWAIT, which leaves a signal in place if the tracer dies before passing
 * it on. A thread in a group stop reports the same event, and goes back to that stop when it is detached. */
#include "target/stop.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/map.h"
#include "target/access.h"
#include "target/hold.h"
#include "target/status.h"

/* How long stopped threads wait for one that does not stop, counted from the last one that did. */
#define PATIENCE_NS (250 * MILLISECOND)
#define STARVED_NS (5 * SECOND)

static uint64_t longest_ns;

uint64_t stop_longest_ns(void)
{
    return longest_ns;
}

struct error *thread_seize(struct held_thread *thread, pid_t pid, long options)
{
    /* Seizing waits for an exec to finish, which waits for us to reap the threads that it kills. */
    hold_arm_watchdog(true);
    int code = ptrace(PTRACE_SEIZE, thread->tid, 0, PTRACE_O_TRACESYSGOOD | options) < 0 ? errno : 0;
    hold_arm_watchdog(false);
    thread->state = code ? THREAD_GONE : THREAD_RUNNING;
    struct task_status status;
    if (!code || code == ESRCH || failed(status_read_brief(pid, thread->tid, &status)) || status_is_dead(&status))
        return NULL;
    return access_explain(pid, code);
}

bool thread_await(struct held_thread *thread, uint64_t deadline_ns, int *report)
{
    siginfo_t info = {0};
    while (waitid(P_PID, thread->tid, &info, WSTOPPED | WEXITED | WNOWAIT | __WALL) < 0) {
        struct task_status status;
        /* The first thread's end is not reported while others live. */
        if (errno != EINTR || failed(status_read_brief(thread->tid, 0, &status)) || status_is_dead(&status)) {
            thread->state = THREAD_GONE;
            return false;
        }
        /* One that only waits for a processor may have been woken with EINTR, and must not be let go so. */
        if (now_ns() > deadline_ns + (status.state == 'D' ? 0 : STARVED_NS)) {
            thread->state = THREAD_RUNNING;
            return false;
        }
    }
    *report = info.si_status;
    thread->state = info.si_code == CLD_TRAPPED || info.si_code == CLD_STOPPED ? THREAD_STOPPED : THREAD_GONE;
    return thread->state == THREAD_STOPPED;
}

int report_signal(int report)
{
    return report >> 8 || report == REPORT_SYSCALL ? 0 : report;
}

bool thread_fetch_registers(struct held_thread *thread)
{
    struct iovec vector = {&thread->registers, sizeof thread->registers};
    return ptrace(PTRACE_GETREGSET, thread->tid, NT_PRSTATUS, &vector) == 0 &&
           arch_registers_are_native(&thread->registers, vector.iov_len);
}

bool thread_store_registers(const struct held_thread *thread, const struct registers *registers)
{
    struct iovec vector = {(void *)registers, sizeof *registers};
    return ptrace(PTRACE_SETREGSET, thread->tid, NT_PRSTATUS, &vector) == 0;
}

/* These give up with EINTR at any stop (the socket calls if they have a time-out), having done nothing. */
static bool fails_at_a_stop(long number)
{
    static const long numbers[] = {
        SYS_epoll_wait,     SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait, SYS_semop,
        SYS_semtimedop,     SYS_accept,      SYS_accept4,      SYS_connect,         SYS_recvfrom,
        SYS_recvmsg,        SYS_recvmmsg,    SYS_sendto,       SYS_sendmsg,         SYS_sendmmsg,
        SYS_read,           SYS_readv,       SYS_write,        SYS_writev,          SYS_io_getevents,
        SYS_io_uring_enter, SYS_sendfile,    SYS_splice,       SYS_preadv2,         SYS_pwritev2};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (numbers[i] == number)
            return true;
    return false;
}

/* The kernel then runs the call again, unless a signal handler runs first: that still gives EINTR, as it should. */
static void hide_interruption(struct held_thread *thread)
{
    enum {
        ERESTARTNOHAND = 514
    };
    if (arch_syscall_result(&thread->registers) == -EINTR && fails_at_a_stop(arch_syscall_number(&thread->registers))) {
        arch_set_syscall_result(&thread->registers, -ERESTARTNOHAND);
        thread_store_registers(thread, &thread->registers);
    }
}

void thread_await_stop(struct held_thread *thread, uint64_t deadline_ns)
{
    int report;
    while (thread_await(thread, deadline_ns, &report) && report_signal(report)) {
        ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0); /* any stop uses up the earlier request */
        ptrace(PTRACE_CONT, thread->tid, 0, report_signal(report));
    }
    if (thread->state == THREAD_STOPPED && thread_fetch_registers(thread))
        hide_interruption(thread);
    else if (thread->state == THREAD_STOPPED)
        thread->registers = (struct registers){0}; /* killed, or in 32-bit code: in no code of ours, and not for loan */
}

/* While a thread is traced, a signal for it that the process ignores is kept, and may wake another thread with EINTR.
 * So none is stopped until all are seized. The first thread gets most signals: it is seized last, and let go first. */
static struct error *interrupt_threads(struct stop *stop, const pid_vec *tids)
{
    struct error *error = NULL;
    size_t first = stop->threads.count;
    vec_each (tid, tids) {
        vec_push(&stop->threads, (struct held_thread){.tid = *tid, .state = THREAD_GONE});
        if (*tid == stop->process->pid) {
            vec_last(&stop->threads)->tid = stop->threads.items[first].tid;
            stop->threads.items[first].tid = *tid;
        }
    }
    for (size_t i = stop->threads.count; i-- > first && !error;)
        error = thread_seize(&stop->threads.items[i], stop->process->pid, 0);
    for (size_t i = first; i < stop->threads.count; i++)
        if (stop->threads.items[i].state == THREAD_RUNNING)
            ptrace(PTRACE_INTERRUPT, stop->threads.items[i].tid, 0, 0);
    return error;
}

/* Every thread that was asked to stop is waited for, also after an error, so that its interruption is hidden. */
static struct error *stop_threads(struct stop *stop, const pid_vec *tids)
{
    size_t first = stop->threads.count;
    struct error *error = interrupt_threads(stop, tids);
    uint64_t deadline_ns = now_ns() + PATIENCE_NS;
    for (struct held_thread *thread = stop->threads.items + first; first < stop->threads.count; first++, thread++) {
        if (thread->state == THREAD_RUNNING)
            thread_await_stop(thread, deadline_ns);
        if (thread->state != THREAD_RUNNING)
            deadline_ns = error ? deadline_ns : now_ns() + PATIENCE_NS;
        else if (!error)
            error = error_code(error_new("thread %d of %d (%s) does not stop: it waits in the kernel, for a disk or "
                                         "for a vfork child",
                                         thread->tid, stop->process->pid, stop->process->name),
                               EAGAIN);
    }
    return error;
}

static struct error *finish_stop(struct stop *stop)
{
    size_t kept = 0;
    vec_each (thread, &stop->threads)
        if (thread->state == THREAD_STOPPED)
            stop->threads.items[kept++] = *thread;
    stop->threads.count = kept;
    if (!kept || process_fate(stop->process) != PROCESS_LIVES)
        return error_code(error_new("process %d (%s) has ended", stop->process->pid, stop->process->name), ESRCH);
    stop->process->live_tid = stop->threads.items[0].tid;
    return process_refresh(stop->process);
}

/* Leaves in `tids` the threads that are not in `seen`, and adds them to it. */
static struct error *list_new_threads(pid_t pid, struct map *seen, pid_vec *tids)
{
    tids->count = 0;
    TRY(error_code(list_threads(pid, tids), ESRCH));
    size_t kept = 0;
    vec_each (tid, tids) {
        if (!map_number(seen, *tid))
            tids->items[kept++] = *tid;
        map_set_number(seen, *tid, 1);
    }
    tids->count = kept;
    return NULL;
}

/* Leaves in `children` those that run in the process's memory. */
static void keep_lodgers(const struct process *process, pid_vec *children)
{
    size_t kept = 0;
    vec_each (child, children)
        if (processes_share_memory(process->live_tid, *child))
            children->items[kept++] = *child;
    children->count = kept;
}

struct error *stop_all(struct stop *stop, struct process *process)
{
    *stop = (struct stop){.process = process};
    AUTO_VEC pid_vec lodgers = {0};
    error_free(list_children(process->pid, &lodgers));
    keep_lodgers(process, &lodgers);
    CLEANUP(map_deinit) struct map seen = {0};
    AUTO_VEC pid_vec tids = {0};
    /* Only a thread that runs can start another. A listing can skip a thread while others end, so the last one is
     * made when none is left running. */
    for (;;) {
        TRY(list_new_threads(process->pid, &seen, &tids));
        if (!tids.count)
            break;
        stop->began_ns = stop->began_ns ? stop->began_ns : now_ns();
        TRY(stop_threads(stop, &tids));
    }
    /* A thread stops only after its vfork child has left. Any other child in this memory is as good as a thread. */
    keep_lodgers(process, &lodgers);
    TRY(stop_threads(stop, &lodgers));
    return finish_stop(stop);
}

struct error *stop_one(struct stop *stop, struct process *process, pid_t tid)
{
    *stop = (struct stop){.process = process, .began_ns = now_ns()};
    TRY(stop_threads(stop, &(pid_vec){.items = &tid, .count = 1}));
    return finish_stop(stop);
}

void stop_release(struct stop *stop)
{
    /* Taken first: a thread that is let go may take the processor from us. */
    if (stop->began_ns)
        longest_ns = MAX(longest_ns, now_ns() - stop->began_ns);
    vec_each (thread, &stop->threads)
        if (thread->state == THREAD_STOPPED)
            ptrace(PTRACE_DETACH, thread->tid, 0, 0);
    vec_free(&stop->threads);
    stop->began_ns = 0;
}
