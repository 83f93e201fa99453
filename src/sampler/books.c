/* Decides when a thread is looked at, and how much each stack weighs. internal.h explains the debts.
 *
 * A pause finds a thread in a system call too often: it takes effect a little late, and always at the call's end. So
 * the split between the kernel and user code is taken from the kernel's own count.
 *
 * A perf event cannot show two things: time in the kernel, unless sonde is privileged, and a stack longer than its
 * copy. It does show how much of each there is. A thread that has much of either is also paused now and then, and a
 * stack of the right kind stands for all that is owed. What no pause explains, such as interrupts, goes to the user
 * stack that was seen last. */
#include <stdio.h>

#include "arch/sampling.h"
#include "sampler/internal.h"

enum {
    SPREAD = 4,         /* a sample pays one part in so many of an old debt, so that no one stack gets all of it */
    MOST_MISSES = 16,   /* pauses in a row that may fail to explain a debt */
    WAKING_MISSES = 4,  /* after which waking up is taken to be what the kernel spends its time on */
    TIMING_MISSES = 12, /* the same for reading the CPU time */
    RARE = 20,          /* kernel time below one part in so many is not worth a pause */
    SLACK = 2,          /* periods by which a perf event can be behind the scheduler's count */
};
#define SCHEDULER_LAG_NS (10 * MILLISECOND) /* and by how much that count can be behind */
#define RENAME_NS (250 * MILLISECOND)

void books_emit(struct sampler *sampler, struct sampled_thread *thread, const struct stack *stack,
                enum sample_state state, uint64_t weight)
{
    if (!weight)
        return;
    u32_vec *frames = &sampler->frames;
    frames->count = 0;
    if (state == SAMPLE_KERNEL)
        vec_push(frames, sampler->kernel_label);
    else if (state == SAMPLE_QUEUED || state == SAMPLE_MISSED)
        vec_push(frames, code_label(&sampler->code, state == SAMPLE_QUEUED ? "[waiting for a CPU]" : "[not sampled]"));
    vec_append(frames, stack->frames.items, stack->frames.count);
    if (stack->cut)
        vec_push(frames, sampler->cut_label);
    /* A thread usually gets its name a moment after it has started, so a young one is asked more often. */
    if (thread && thread->polled_ns >= thread->named_ns + MIN(RENAME_NS, (thread->polled_ns - thread->found_ns) / 2)) {
        thread_read_name(thread);
        thread->named_ns = thread->polled_ns;
    }
    if (state != SAMPLE_QUEUED && state != SAMPLE_ASLEEP)
        sampler->cpu_samples += weight;
    if (thread && state == SAMPLE_KERNEL)
        thread->kernel_samples += weight;
    const struct sample sample = {.pid = thread ? thread->subject->pid : sampler->plan.pid,
                                  .tid = thread ? thread->tid : 0,
                                  .thread_name = thread ? thread->name : "",
                                  .weight = weight,
                                  .state = state,
                                  .cut = stack->cut,
                                  .frames = frames->items,
                                  .depth = frames->count};
    sampler->plan.sink.take(sampler->plan.sink.context, &sample);
}

/* Takes the whole periods in `ns` off a debt, and returns their number. */
static uint64_t pay(const struct sampler *sampler, int64_t *debt, int64_t ns)
{
    int64_t period = (int64_t)sampler->plan.period_ns, periods = MAX(ns, 0) / period;
    *debt -= periods * period;
    return periods;
}

/* Pays `usual_ns`, if that much is owed, and a part of the rest. */
static uint64_t pay_instalment(const struct sampler *sampler, int64_t *debt, int64_t usual_ns)
{
    int64_t owed = *debt + (int64_t)sampler->plan.period_ns / 2;
    return pay(sampler, debt, owed <= usual_ns ? owed : usual_ns + (owed - usual_ns) / SPREAD);
}

static uint64_t pay_off(const struct sampler *sampler, int64_t *debt)
{
    return pay(sampler, debt, *debt + (int64_t)sampler->plan.period_ns / 2);
}

static void read_kernel_debt(struct sampled_thread *thread)
{
    uint64_t ns = thread_kernel_ns(thread);
    thread->kernel_debt += (int64_t)(ns - MIN(ns, thread->kernel_ns));
    thread->kernel_ns = MAX(ns, thread->kernel_ns);
    thread->kernel_read_ns = thread->polled_ns;
}

/* Pays from the kernel's or the user's part of the debt. Their split is known only coarsely, so either may run ahead.
 */
static void pay_part(struct sampler *sampler, struct sampled_thread *thread, const struct stack *stack, bool kernel)
{
    int64_t period = (int64_t)sampler->plan.period_ns;
    int64_t part = kernel ? thread->kernel_debt : thread->cpu_debt - thread->kernel_debt;
    if (part < -2 * (int64_t)SCHEDULER_LAG_NS)
        return;
    part = MAX(MIN(part, thread->cpu_debt), period);
    int64_t weight = (int64_t)pay_instalment(sampler, &part, period);
    thread->cpu_debt -= weight * period;
    thread->kernel_debt -= kernel ? weight * period : 0;
    books_emit(sampler, thread, stack, kernel ? SAMPLE_KERNEL : SAMPLE_USER, weight);
}

static void sample_by_pause(struct sampler *sampler, struct sampled_thread *thread)
{
    int64_t period = (int64_t)sampler->plan.period_ns;
    enum catch caught = thread->cpu_debt < period / 2 ? CAUGHT_NOTHING : pause_and_walk(sampler, thread);
    if (caught == CAUGHT_NOTHING)
        return;
    if (thread->polled_ns >= thread->kernel_read_ns + SCHEDULER_LAG_NS)
        read_kernel_debt(thread);
    bool owes_kernel = thread->kernel_debt > period / 2;
    thread->kernel_misses = owes_kernel ? thread->kernel_misses + 1 : 0;
    if (caught == CAUGHT_WAKING && thread->kernel_misses < WAKING_MISSES)
        return;
    bool kernel = caught == CAUGHT_FAULTING ? owes_kernel : caught != CAUGHT_IN_USER_CODE;
    struct stack *stack = kernel ? &thread->kernel : &thread->last;
    trace_to_stack(&sampler->trace, stack);
    if (kernel || thread->kernel_misses >= MOST_MISSES) {
        thread->kernel_misses = 0;
        kernel = true;
    }
    pay_part(sampler, thread, stack, kernel);
}

void books_take_event(struct sampler *sampler, struct sampled_thread *thread, bool in_kernel)
{
    thread->cpu_debt -= (int64_t)sampler->plan.period_ns;
    thread->user_samples++;
    if (!sampler->trace.whole && sampler->trace.far && sampler->trace.depth < DEEPEST_STACK) {
        trace_to_stack(&sampler->trace, &thread->far);
        thread->far_samples++;
        return;
    }
    trace_to_stack(&sampler->trace, &thread->last);
    books_emit(sampler, thread, &thread->last, in_kernel ? SAMPLE_KERNEL : SAMPLE_USER, 1);
}

static void pay_kernel_time(struct sampler *sampler, struct sampled_thread *thread, const struct stack *stack)
{
    books_emit(sampler, thread, stack, SAMPLE_KERNEL,
               pay(sampler, &thread->cpu_debt, thread->cpu_debt - (SLACK - 1) * (int64_t)sampler->plan.period_ns));
    thread->user_samples = thread->kernel_misses = 0;
}

static void pay_far_samples(struct sampler *sampler, struct sampled_thread *thread, enum sample_state state)
{
    books_emit(sampler, thread, &thread->far, state, thread->far_samples);
    thread->far_samples = thread->far_misses = 0;
}

static void explain_by_pause(struct sampler *sampler, struct sampled_thread *thread, bool owes_kernel)
{
    enum catch caught = pause_and_walk(sampler, thread);
    if (caught == CAUGHT_NOTHING) {
        thread->kernel_misses += sampler->denied;
        thread->far_misses += sampler->denied;
        return;
    }
    if (caught == CAUGHT_FAULTING)
        caught = owes_kernel ? CAUGHT_IN_KERNEL : CAUGHT_IN_USER_CODE;
    bool sees_kernel = perf_sees_kernel(sampler->rings), in_user_code = caught == CAUGHT_IN_USER_CODE;
    thread->kernel_misses += owes_kernel;
    thread->far_misses += thread->far_samples > 0;
    if (in_user_code)
        trace_to_stack(&sampler->trace, &thread->last);
    if (sampler->trace.far && (in_user_code || (sees_kernel && caught == CAUGHT_IN_KERNEL))) {
        trace_to_stack(&sampler->trace, &thread->far);
        pay_far_samples(sampler, thread, in_user_code ? SAMPLE_USER : SAMPLE_KERNEL);
    }
    unsigned needed_misses = caught == CAUGHT_WAKING ? WAKING_MISSES : caught == CAUGHT_TIMING ? TIMING_MISSES : 0;
    if (owes_kernel && !in_user_code && thread->kernel_misses >= needed_misses) {
        trace_to_stack(&sampler->trace, &thread->kernel);
        pay_kernel_time(sampler, thread, &thread->kernel);
    }
}

static void complete_events(struct sampler *sampler, struct sampled_thread *thread)
{
    int64_t period = (int64_t)sampler->plan.period_ns;
    /* An event's clock runs on while a hypervisor has the processor, and the scheduler's does not. */
    thread->cpu_debt = MAX(thread->cpu_debt, -period - (int64_t)SCHEDULER_LAG_NS);
    bool owes_kernel = !perf_sees_kernel(sampler->rings) && thread->cpu_debt >= SLACK * period;
    bool rare = thread->user_samples > (uint64_t)(RARE * (thread->cpu_debt / period)) && !thread->kernel.frames.count;
    if (owes_kernel && (rare || thread->kernel_misses >= MOST_MISSES)) {
        pay_kernel_time(sampler, thread, &thread->last);
        thread->kernel.frames.count = 0;
        owes_kernel = false;
    }
    if (thread->far_misses >= MOST_MISSES)
        pay_far_samples(sampler, thread, SAMPLE_USER);
    /* While a pause waits for its thread's turn, the rings fill. */
    if ((owes_kernel || thread->far_samples) && !schedule_is_starved(&thread->schedule))
        explain_by_pause(sampler, thread, owes_kernel);
}

static uint32_t sleep_label(struct sampler *sampler, long call)
{
    char text[80] = "[stopped or in a page fault]";
    if (call >= 0 && arch_syscall_name(call))
        snprintf(text, sizeof text, "[sleeping in %s]", arch_syscall_name(call));
    else if (call >= 0)
        snprintf(text, sizeof text, "[sleeping in system call %ld]", call);
    return code_label(&sampler->code, text);
}

/* The stack is read while the thread is free to wake, so it counts only if the thread has not run meanwhile. */
static bool read_sleeping_stack(struct sampler *sampler, struct sampled_thread *thread)
{
    struct sighting sighting = thread_look(thread);
    sampler->denied |= sighting.how == SEEN_DENIED;
    thread->zombie = sighting.how != SEEN_ASLEEP && sighting.how != SEEN_RUNNING && thread_is_dead(thread);
    if (sighting.how != SEEN_ASLEEP)
        return thread->zombie;
    struct schedule before, after;
    struct walk start = {.returning = sighting.call >= 0};
    walk_set(&start, UNWIND_PC, sighting.pc);
    walk_set(&start, UNWIND_SP, sighting.sp);
    before = thread->schedule;
    trace_walk_patiently(&sampler->trace, &thread->subject->space, &start, NULL);
    if (!thread_read_schedule(thread, &after) || after.turns != before.turns)
        return false;
    u32_vec *frames = &thread->sleep.frames;
    trace_to_stack(&sampler->trace, &thread->sleep);
    vec_push(frames, 0);
    memmove(frames->items + 1, frames->items, (frames->count - 1) * sizeof *frames->items);
    frames->items[0] = sleep_label(sampler, sighting.call);
    return true;
}

static const struct stack *running_stack(const struct sampled_thread *thread)
{
    return thread->last.frames.count ? &thread->last : &thread->kernel;
}

static void sample_sleep(struct sampler *sampler, struct sampled_thread *thread)
{
    int64_t period = (int64_t)sampler->plan.period_ns;
    if (running_stack(thread)->frames.count)
        books_emit(sampler, thread, running_stack(thread), SAMPLE_QUEUED,
                   pay(sampler, &thread->queue_debt, thread->queue_debt));
    if (!thread->dormant)
        thread->dormant = read_sleeping_stack(sampler, thread);
    if (thread->zombie)
        thread->sleep_debt = 0;
    else if (thread->dormant)
        books_emit(sampler, thread, &thread->sleep, SAMPLE_ASLEEP,
                   pay_instalment(sampler, &thread->sleep_debt, MAX((int64_t)thread->unpolled_ns, period)));
}

void books_visit(struct sampler *sampler, struct sampled_thread *thread)
{
    if (sampler->plan.wall_clock)
        sample_sleep(sampler, thread);
    if (sampler->rings)
        complete_events(sampler, thread);
    else
        sample_by_pause(sampler, thread);
}

uint64_t books_write_off(struct sampler *sampler)
{
    uint64_t periods = 0;
    vec_each (each, &sampler->threads) {
        struct sampled_thread *thread = *each;
        periods += pay(sampler, &thread->cpu_debt, thread->cpu_debt);
        read_kernel_debt(thread);
        thread->kernel_debt = 0;
        thread->kernel_samples = 0;
    }
    return periods;
}

/* Each thread ends with a part of a period, and with hundreds of threads those are much of the whole. The
 * kernel's count of its own time is too coarse for one such part, but not for their sum. */
static void pay_leftover(struct sampler *sampler, struct sampled_thread *thread)
{
    sampler->leftover_ns += thread->cpu_debt;
    read_kernel_debt(thread);
    sampler->leftover_kernel_ns += thread->kernel_debt - (int64_t)(thread->kernel_samples * sampler->plan.period_ns);
    uint64_t weight = pay(sampler, &sampler->leftover_ns, sampler->leftover_ns);
    bool kernel = weight && pay(sampler, &sampler->leftover_kernel_ns,
                                MIN(sampler->leftover_kernel_ns, (int64_t)sampler->plan.period_ns));
    books_emit(sampler, thread, &thread->last, kernel ? SAMPLE_KERNEL : SAMPLE_USER, weight);
}

/* Time with no stack is left to sampler_finish(), which adds up the fractions of all threads. */
static void close_cpu_debt(struct sampler *sampler, struct sampled_thread *thread)
{
    const struct stack *kernel = thread->kernel.frames.count ? &thread->kernel : &thread->last;
    if (sampler->rings) {
        if (!perf_sees_kernel(sampler->rings) && thread->cpu_debt >= SLACK * (int64_t)sampler->plan.period_ns)
            pay_kernel_time(sampler, thread, kernel);
        else if (thread->last.frames.count && thread->cpu_debt < (int64_t)sampler->plan.period_ns)
            pay_leftover(sampler, thread);
        return;
    }
    read_kernel_debt(thread);
    books_emit(sampler, thread, kernel, SAMPLE_KERNEL,
               pay(sampler, &thread->cpu_debt, MIN(thread->kernel_debt, thread->cpu_debt)));
    if (thread->last.frames.count)
        books_emit(sampler, thread, &thread->last, SAMPLE_USER, pay_off(sampler, &thread->cpu_debt));
}

void books_close(struct sampler *sampler, struct sampled_thread *thread)
{
    pay_far_samples(sampler, thread, SAMPLE_USER);
    close_cpu_debt(sampler, thread);
    if (thread->zombie)
        thread->sleep_debt = 0;
    if (thread->sleep.frames.count)
        books_emit(sampler, thread, &thread->sleep, SAMPLE_ASLEEP, pay_off(sampler, &thread->sleep_debt));
    else /* never seen asleep: it was a hypervisor or a pause that held it up */
        thread->queue_debt += thread->sleep_debt;
    books_emit(sampler, thread, running_stack(thread), SAMPLE_QUEUED, pay_off(sampler, &thread->queue_debt));
}
