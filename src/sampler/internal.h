/* What the files of the sampler share.
 *
 * Both samplers keep the same books. The scheduler says exactly how long each thread has run, waited for a processor
 * and slept. That time is a debt, and samples pay it off in whole periods: they only say where it went. So a thread
 * that is hard to catch still gets its weight, and time that no sample can show is still known. */
#pragma once

#include "arch/thread.h"
#include "base/clock.h"
#include "sampler/sampler.h"
#include "sampler/trace.h"
#include "target/status.h"

struct subject {
    pid_t pid;
    struct space space;
    clockid_t clock;
    uint64_t cpu_ns;        /* of all its threads, dead ones too */
    uint64_t reaped_ns;     /* of the children that it has waited for */
    int64_t unexplained_ns; /* CPU time that none of the threads that were polled has used */
    bool sweep;             /* poll all its threads in this tick */
    bool stale;             /* its mappings have changed */
    uint64_t checked_ns, next_sweep_ns;
};

struct schedule {
    uint64_t run_ns, queued_ns, turns;
};

struct sampled_thread {
    struct subject *subject;
    pid_t tid;
    char name[16];
    int schedule_fd, call_fd;
    bool gone;
    struct schedule schedule;
    uint64_t found_ns, polled_ns, active_ns, named_ns;
    uint64_t unpolled_ns; /* the time between the last two polls */
    uint64_t awake_ns;    /* it was awake until then at least */
    unsigned doubts;      /* polls in a row after which that was too long ago, although it had run */
    bool polled;          /* in this tick */
    bool dormant;         /* it was seen asleep, and has not run since */
    bool zombie;          /* the first thread stays listed after its end, and must not count as asleep */

    int64_t cpu_debt, queue_debt, sleep_debt;
    struct stack last;   /* where it was last seen running user code */
    struct stack kernel; /* where it was last seen in the kernel */
    struct stack sleep;  /* where it was last seen asleep, with a label for how */

    unsigned kernel_misses; /* pauses in a row that have not explained its time in the kernel */

    /* With ptrace, and for a last part of a period. */
    int64_t kernel_debt; /* a part of `cpu_debt` */
    uint64_t kernel_ns, kernel_read_ns;

    /* With perf events. */
    pid_t event_owner; /* the thread whose events count for this one */
    uint64_t kernel_samples;
    uint64_t user_samples; /* since kernel time was last paid */
    uint64_t far_samples;  /* not passed on yet, because their stacks were longer than the copy */
    struct stack far;
    unsigned far_misses;
};

struct perf_rings;

struct sampler {
    struct sampler_plan plan;
    struct code code;
    struct trace trace;
    struct perf_rings *rings;       /* NULL when sampling with ptrace */
    VEC(struct subject *) subjects; /* the first is the plan's, and stays */
    VEC(struct sampled_thread *) threads;
    struct map subjects_by_pid, threads_by_tid;
    int last_pid_fd;
    uint64_t last_pid, next_census_ns;
    int64_t earlier_cpu_ns; /* what the first subjects had used before sampling began */
    uint64_t cpu_samples, dropped;
    int64_t leftover_ns, leftover_kernel_ns; /* fractions of a period, from threads whose books are closed */
    bool started, nameless_code;
    u32_vec frames;
    uint32_t kernel_label, cut_label;

    pid_t own_pid;
    uint64_t random;
    uint64_t ticked_ns, next_tick_ns, batch_end_ns, busy_until_ns;
    size_t turn;       /* the thread to look at first */
    bool hurried;      /* the next tick should come soon */
    bool in_keeper;    /* threads may be paused */
    bool wants_keeper; /* the next batch has to be able to */
    bool denied;       /* a keeper has been refused, and another kind of keeper may not be */
    bool may_retry;    /* this keeper is of the first kind */
    bool stuck;        /* a thread has not stopped, and only the keeper's end can let go of it */
};

/* census.c: which processes and threads there are, and what time they have used. */

/* These find or add. A process that cannot be read is added as one that has ended. */
struct subject *census_subject(struct sampler *sampler, pid_t pid);
struct sampled_thread *census_thread(struct sampler *sampler, struct subject *subject, pid_t tid);
MUST_CHECK struct error *census_start(struct sampler *sampler);
/* Forgets the time that has been used so far. */
void census_restart(struct sampler *sampler);
/* Finds what is new, and adds to the debts of the threads that may have run, or of `all`. */
void census_poll(struct sampler *sampler, uint64_t now, bool all);
/* Closes the books of what has ended, or of `all`. */
void census_reap(struct sampler *sampler, bool all);
/* The CPU time of all subjects since the start. */
int64_t census_cpu_ns(struct sampler *sampler);
/* Appends the process's descendants. */
void census_descendants(pid_t pid, pid_vec *pids);

/* thread.c: what /proc says about one thread, with no stop. */

/* Whether enough descriptors are left if this one stays open. */
bool can_spare_descriptor(int fd);
bool thread_read_schedule(struct sampled_thread *thread, struct schedule *schedule);
bool thread_is_dead(const struct sampled_thread *thread);
void thread_read_name(struct sampled_thread *thread);
/* As the kernel estimates it from its own ticks, or 0. */
uint64_t thread_kernel_ns(const struct sampled_thread *thread);
/* Whether a thread has mostly been waiting for a processor, and for long each time. */
bool schedule_is_starved(const struct schedule *schedule);
/* The same of sonde's own. */
bool sonde_is_starved(void);
/* The CPU time of the children that a process has waited for, or 0. */
uint64_t process_reaped_ns(pid_t pid);

struct sighting {
    enum {
        SEEN_NOTHING,
        SEEN_DENIED,
        SEEN_RUNNING, /* or ready to */
        SEEN_ASLEEP,
    } how;
    long call; /* -1 outside a system call */
    uint64_t sp, pc;
};
struct sighting thread_look(struct sampled_thread *thread);

/* books.c: pays debts with samples. */

/* Passes a sample on. `thread` is NULL for time that belongs to no known thread. */
void books_emit(struct sampler *sampler, struct sampled_thread *thread, const struct stack *stack,
                enum sample_state state, uint64_t weight);
/* Does what is due for a thread that has just been polled. */
void books_visit(struct sampler *sampler, struct sampled_thread *thread);
/* Takes the sample of a perf event, which is in `sampler->trace`. */
void books_take_event(struct sampler *sampler, struct sampled_thread *thread, bool in_kernel);
/* Writes off the CPU time that threads owe for a while in which no samples were kept. Returns it, in periods. */
uint64_t books_write_off(struct sampler *sampler);
void books_close(struct sampler *sampler, struct sampled_thread *thread);

/* pause.c */

enum catch {
    CAUGHT_NOTHING,
    CAUGHT_WAKING, /* on its way out of a sleep, which says nothing about where it computes */
    CAUGHT_TIMING, /* in a call that reads its CPU time, where the scheduler likes to end its turn */
    CAUGHT_IN_KERNEL,
    CAUGHT_FAULTING, /* perhaps */
    CAUGHT_IN_USER_CODE,
};
/* Stops a thread if it is running, for as long as it takes to walk its stack into `sampler->trace`. */
enum catch pause_and_walk(struct sampler *sampler, struct sampled_thread *thread);

/* perf.c */

MUST_CHECK struct error *perf_open(struct sampler *sampler);
/* In a crowd of busy threads, many would not run for a whole period in a short profile. Each gets one early sample that
 * weighs nothing, and gives its part of a period a stack. */
void perf_prepare_glimpses(struct sampler *sampler);
void perf_enable(struct perf_rings *rings, bool enabled);
/* Whether the kernel lets its own time be sampled. */
bool perf_sees_kernel(const struct perf_rings *rings);
/* Sleeps until a ring is filling up, a signal comes, or `ns` have passed. */
void perf_wait(struct perf_rings *rings, uint64_t ns);
void perf_drain(struct sampler *sampler);
void perf_close(struct perf_rings *rings);
