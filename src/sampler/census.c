/* Polling must stay cheap with a thousand threads that sleep. A process's CPU clock covers all its threads in one call,
 * so only the threads that ran lately are polled in each tick, and the rest when that clock shows time which those do
 * not explain. Threads and children are listed again only after the system has handed out a new pid. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "sampler/internal.h"

enum {
    FEW_THREADS = 16,
    CHORE_SHARE = 20, /* listing and sweeping each take at most one part in so many of the time */
    MOST_DESCENDANTS = 1 << 16,
};
#define LATELY_NS (200 * MILLISECOND)
#define CHECK_NS (5 * MILLISECOND)

static void read_cpu_clock(struct subject *subject)
{
    struct timespec time;
    if (!subject->clock || clock_gettime(subject->clock, &time) < 0)
        return;
    uint64_t ns = MAX(time.tv_sec * SECOND + time.tv_nsec, subject->cpu_ns);
    subject->unexplained_ns += ns - subject->cpu_ns;
    subject->cpu_ns = ns;
}

static struct error *add_subject(struct sampler *sampler, pid_t pid)
{
    struct subject *subject = NEW(struct subject);
    subject->pid = pid;
    if (clock_getcpuclockid(pid, &subject->clock) != 0)
        subject->clock = 0;
    vec_push(&sampler->subjects, subject);
    map_set_pointer(&sampler->subjects_by_pid, pid, subject);
    return space_open(&subject->space, &sampler->code, pid);
}

struct subject *census_subject(struct sampler *sampler, pid_t pid)
{
    if (!map_pointer(&sampler->subjects_by_pid, pid)) {
        struct error *error = add_subject(sampler, pid);
        sampler->denied |= error && error->code != ESRCH;
        error_free(error);
    }
    return map_pointer(&sampler->subjects_by_pid, pid);
}

struct sampled_thread *census_thread(struct sampler *sampler, struct subject *subject, pid_t tid)
{
    struct sampled_thread *thread = map_pointer(&sampler->threads_by_tid, tid);
    if (thread)
        return thread;
    thread = NEW(struct sampled_thread);
    *thread = (struct sampled_thread){.subject = subject, .tid = tid, .schedule_fd = -1, .call_fd = -1};
    thread->found_ns = thread->polled_ns = thread->active_ns = now_ns();
    snprintf(thread->name, sizeof thread->name, "%.15s", subject->space.process.name);
    /* A thread that starts later owes all the time that it has used. */
    if (!sampler->started && thread_read_schedule(thread, &thread->schedule))
        thread->kernel_ns = thread_kernel_ns(thread);
    vec_push(&sampler->threads, thread);
    map_set_pointer(&sampler->threads_by_tid, tid, thread);
    return thread;
}

void census_descendants(pid_t pid, pid_vec *pids)
{
    AUTO_VEC pid_vec children = {0};
    for (size_t next = pids->count; pids->count < MOST_DESCENDANTS; pid = pids->items[next++]) {
        if (!failed(list_children(pid, &children)))
            vec_each (child, &children)
                if (*child != getpid())
                    vec_push(pids, *child);
        if (next == pids->count)
            break;
    }
}

static void list_tasks(struct sampler *sampler)
{
    AUTO_VEC pid_vec ids = {0};
    for (size_t i = 0; i < sampler->subjects.count; i++) {
        struct subject *subject = sampler->subjects.items[i];
        if (subject->space.ended || failed(list_threads(subject->pid, &ids)))
            continue;
        vec_each (tid, &ids)
            census_thread(sampler, subject, *tid);
        if (sampler->plan.follow && !failed(list_children(subject->pid, &ids)))
            vec_each (pid, &ids)
                if (*pid != sampler->own_pid)
                    census_subject(sampler, *pid);
    }
}

/* The last field of /proc/loadavg. Where a container fakes that file, the listing once a second remains. */
static uint64_t read_last_pid(const struct sampler *sampler, uint64_t now)
{
    char line[128] = "";
    const char *field = pread(sampler->last_pid_fd, line, sizeof line - 1, 0) > 0 ? strrchr(line, ' ') : NULL;
    return field ? strtoull(field, NULL, 10) | now / SECOND << 32 : now;
}

static void find_new_tasks(struct sampler *sampler, uint64_t now, bool at_once)
{
    if (now < sampler->next_census_ns && !at_once)
        return;
    uint64_t last_pid = read_last_pid(sampler, now);
    sampler->next_census_ns = now + CHECK_NS;
    if (last_pid == sampler->last_pid && !at_once)
        return;
    sampler->last_pid = last_pid;
    list_tasks(sampler);
    /* By count and not by the clock, which would charge a busy machine's delays to the listing. */
    uint64_t cost_ns = sampler->subjects.count * 20 * MICROSECOND +
                       sampler->threads.count * (sampler->plan.follow ? 5 : 1) * MICROSECOND;
    sampler->next_census_ns = now + MAX(CHECK_NS, CHORE_SHARE * cost_ns);
}

struct error *census_start(struct sampler *sampler)
{
    sampler->last_pid_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    sampler->started = sampler->plan.command != NULL; /* all of a command's time counts */
    struct error *error = add_subject(sampler, sampler->plan.pid);
    if (error && !(sampler->plan.command && error->code == ESRCH))
        return error;
    error_free(error);
    list_tasks(sampler);
    if (!sampler->started)
        sampler->earlier_cpu_ns = census_cpu_ns(sampler);
    vec_each (subject, &sampler->subjects)
        (*subject)->unexplained_ns = 0;
    sampler->started = true;
    return NULL;
}

void census_restart(struct sampler *sampler)
{
    sampler->earlier_cpu_ns += census_cpu_ns(sampler);
    vec_each (subject, &sampler->subjects)
        (*subject)->unexplained_ns = 0;
    vec_each (thread, &sampler->threads) {
        thread_read_schedule(*thread, &(*thread)->schedule);
        (*thread)->kernel_ns = thread_kernel_ns(*thread);
        (*thread)->polled_ns = now_ns();
    }
}

/* A process that has ended is counted by the parent that waited for it. */
int64_t census_cpu_ns(struct sampler *sampler)
{
    int64_t total = -sampler->earlier_cpu_ns;
    vec_each (each, &sampler->subjects) {
        struct subject *subject = *each;
        read_cpu_clock(subject);
        uint64_t reaped_ns = sampler->plan.follow ? process_reaped_ns(subject->pid) : 0;
        subject->reaped_ns = MAX(subject->reaped_ns, reaped_ns);
        if (!subject->space.ended || each == sampler->subjects.items)
            total += subject->cpu_ns + subject->reaped_ns;
    }
    return total;
}

static void poll_subject(struct sampler *sampler, struct subject *subject, uint64_t now, bool all)
{
    subject->sweep = all || sampler->threads.count <= FEW_THREADS;
    if (!subject->sweep && now >= subject->next_sweep_ns &&
        subject->unexplained_ns > (int64_t)MAX(sampler->plan.period_ns / 2, MILLISECOND)) {
        subject->sweep = true;
        subject->next_sweep_ns = now + CHORE_SHARE * sampler->threads.count * MICROSECOND;
    }
    if (now - subject->checked_ns >= CHECK_NS || sampler->threads.count > FEW_THREADS)
        read_cpu_clock(subject);
}

static void poll_thread(struct sampler *sampler, struct sampled_thread *thread, uint64_t now)
{
    struct schedule fresh, *old = &thread->schedule;
    if (!thread_read_schedule(thread, &fresh)) {
        thread->gone = true;
        return;
    }
    /* The counters can go back: at an exec, another thread takes over the first one's id. */
    int64_t ran = fresh.run_ns - MIN(old->run_ns, fresh.run_ns);
    int64_t queued = fresh.queued_ns - MIN(old->queued_ns, fresh.queued_ns);
    if (ran || fresh.turns != old->turns) {
        thread->awake_ns = MIN(thread->polled_ns + ran + queued, now);
        thread->active_ns = now;
        thread->dormant = false;
    }
    *old = fresh;
    thread->polled = true;
    thread->unpolled_ns = now - MIN(now, thread->polled_ns);
    thread->polled_ns = now;
    thread->subject->unexplained_ns -= ran;
    thread->cpu_debt += ran;
    if (sampler->plan.wall_clock) {
        thread->queue_debt += queued;
        thread->sleep_debt += (int64_t)thread->unpolled_ns - ran - queued;
    }
}

void census_poll(struct sampler *sampler, uint64_t now, bool all)
{
    find_new_tasks(sampler, now, all);
    vec_each (subject, &sampler->subjects)
        poll_subject(sampler, *subject, now, all);
    uint64_t rest_ns = MAX(LATELY_NS / 2, sampler->threads.count * MILLISECOND);
    vec_each (each, &sampler->threads) {
        struct sampled_thread *thread = *each;
        if (thread->subject->sweep || thread->active_ns + LATELY_NS > now || thread->polled_ns + rest_ns < now)
            poll_thread(sampler, thread, now);
    }
    vec_each (subject, &sampler->subjects)
        if ((*subject)->sweep || (*subject)->unexplained_ns < 0)
            (*subject)->unexplained_ns = 0;
}

static void drop_thread(struct sampler *sampler, struct sampled_thread *thread)
{
    books_close(sampler, thread);
    map_remove(&sampler->threads_by_tid, thread->tid);
    close_pointee(&thread->schedule_fd);
    close_pointee(&thread->call_fd);
    vec_free(&thread->last.frames);
    vec_free(&thread->sleep.frames);
    vec_free(&thread->far.frames);
    vec_free(&thread->kernel.frames);
    free(thread);
}

static void drop_subject(struct sampler *sampler, struct subject *subject)
{
    sampler->nameless_code |= !space_name_frames(&subject->space);
    map_remove(&sampler->subjects_by_pid, subject->pid);
    space_close(&subject->space);
    free(subject);
}

void census_reap(struct sampler *sampler, bool all)
{
    uint64_t now = now_ns();
    /* Only what had ended before this tick goes, since perf events may still have held samples of the rest. */
    for (size_t i = sampler->threads.count; i-- > 0;) {
        struct sampled_thread *thread = sampler->threads.items[i];
        if (all || thread->gone || thread->subject->space.ended) {
            drop_thread(sampler, thread);
            vec_remove(&sampler->threads, i);
        }
    }
    for (size_t i = sampler->subjects.count; i-- > 0;) {
        struct subject *subject = sampler->subjects.items[i];
        if (i && subject->space.ended) {
            drop_subject(sampler, subject);
            vec_remove(&sampler->subjects, i);
        } else if (now - subject->checked_ns >= CHECK_NS) {
            subject->checked_ns = now;
            space_check(&subject->space, now);
        }
    }
}
