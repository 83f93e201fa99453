/* A thread is traced only from just before its stop until just after it, and only one at a time.
 *
 * A stop restarts the time-out of a few system calls. So a thread is stopped only if /proc has just said that it runs.
 * That is also said of one whose time-out has passed and that waits for a processor, and a Unix socket would start
 * its wait all over. Such a thread has not run for a while, or was seen asleep since it last did, and is left alone. */
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "arch/sampling.h"
#include "sampler/internal.h"
#include "target/stop.h"

enum {
    MOST_TRIES = 8,
    MOST_DOUBTS = 4,
};
#define FRESH_NS (50 * MICROSECOND)
#define RECENT_NS (16 * MILLISECOND)
#define AWAIT_NS (20 * MILLISECOND)
#define SLOW_STOP_NS (50 * MILLISECOND)
#define LONGEST_AWAIT_NS (10 * SECOND)

static bool only_waits(long call)
{
    static const long calls[] = {
        SYS_futex, SYS_nanosleep,     SYS_clock_nanosleep, SYS_epoll_wait,     SYS_epoll_pwait, SYS_epoll_pwait2,
        SYS_poll,  SYS_ppoll,         SYS_select,          SYS_pselect6,       SYS_wait4,       SYS_waitid,
        SYS_pause, SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_restart_syscall};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (calls[i] == call)
            return true;
    return false;
}

static void count_refusal(struct sampler *sampler, struct sampled_thread *thread)
{
    sampler->denied = true;
    if (sampler->may_retry || sampler->rings)
        return;
    int64_t due = thread->cpu_debt / (int64_t)sampler->plan.period_ns;
    sampler->dropped += due;
    thread->cpu_debt -= due * (int64_t)sampler->plan.period_ns;
}

/* A thread that is ready to run stops as soon as it gets a processor. One that has gone into a sleep which nothing
 * interrupts is given up. */
static bool stop_thread(struct sampler *sampler, struct sampled_thread *thread, struct held_thread *held)
{
    *held = (struct held_thread){.tid = thread->tid};
    if (failed(thread_seize(held, thread->subject->pid, 0)))
        count_refusal(sampler, thread);
    if (held->state != THREAD_RUNNING)
        return false;
    ptrace(PTRACE_INTERRUPT, held->tid, 0, 0);
    uint64_t limit_ns = now_ns() + LONGEST_AWAIT_NS;
    do
        thread_await_stop(held, now_ns() + AWAIT_NS);
    while (held->state == THREAD_RUNNING && now_ns() < limit_ns && thread_look(thread).how == SEEN_RUNNING);
    if (held->state == THREAD_RUNNING)
        thread_await_stop(held, now_ns() + AWAIT_NS);
    sampler->stuck |= held->state != THREAD_STOPPED; /* one that has ended waits for its tracer too */
    return held->state == THREAD_STOPPED;
}

/* If the last two polls were too far apart to tell, asks for another soon. On a machine so loaded that they always are,
 * having run between them has to do. */
static bool ran_recently(struct sampler *sampler, struct sampled_thread *thread)
{
    if (now_ns() >= thread->awake_ns + RECENT_NS) {
        bool ran = thread->active_ns == thread->polled_ns;
        sampler->hurried |= ran;
        return ran && ++thread->doubts > MOST_DOUBTS;
    }
    thread->doubts = 0;
    return true;
}

static enum catch catch_once(struct sampler *sampler, struct sampled_thread *thread)
{
    struct schedule before = thread->schedule, after;
    if (now_ns() > thread->polled_ns + FRESH_NS && !thread_read_schedule(thread, &before))
        return CAUGHT_NOTHING;
    struct sighting sighting = thread_look(thread);
    if (sighting.how == SEEN_DENIED)
        count_refusal(sampler, thread);
    thread->dormant = sighting.how == SEEN_ASLEEP && !sampler->plan.wall_clock;
    struct held_thread held;
    uint64_t asked_ns = now_ns();
    if (sighting.how != SEEN_RUNNING || !ran_recently(sampler, thread) || !stop_thread(sampler, thread, &held))
        return CAUGHT_NOTHING;
    struct walk start;
    arch_walk_from_registers(&held.registers, &start);
    if (now_ns() < asked_ns + SLOW_STOP_NS)
        trace_walk(&sampler->trace, &thread->subject->space, &start, NULL);
    else /* a second stop would take longer than reading a table does */
        trace_walk_patiently(&sampler->trace, &thread->subject->space, &start, NULL);
    long call = arch_syscall_number(&held.registers);
    bool woken = only_waits(call) && thread_read_schedule(thread, &after) && after.turns != before.turns;
    sampler->stuck |= ptrace(PTRACE_DETACH, held.tid, 0, 0) < 0;
    if (!arch_pc(&held.registers))
        return CAUGHT_NOTHING;
    if (woken)
        return CAUGHT_WAKING;
    if (call == SYS_clock_gettime || call == SYS_getrusage || call == SYS_times)
        return CAUGHT_TIMING;
    if (call >= 0)
        return CAUGHT_IN_KERNEL;
    return arch_may_have_faulted(&held.registers) ? CAUGHT_FAULTING : CAUGHT_IN_USER_CODE;
}

enum catch pause_and_walk(struct sampler *sampler, struct sampled_thread *thread)
{
    sampler->wants_keeper = true;
    for (unsigned i = 0; i < MOST_TRIES && sampler->in_keeper && !sampler->stuck && !thread->dormant; i++) {
        enum catch caught = catch_once(sampler, thread);
        if (caught == CAUGHT_NOTHING || !trace_catch_up(&sampler->trace))
            return caught;
    }
    return CAUGHT_NOTHING;
}
