#include <errno.h>
#include <linux/futex.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "target/status.h"
#include "tracer/heartbeat.h"
#include "tracer/state.h"

/* Each process and each of its files takes a descriptor. */
static void allow_many_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

struct tracer *tracer_create(struct tracer_options options, struct probe_set *probes, struct event_sink sink)
{
    struct tracer *tracer = NEW(struct tracer);
    *tracer = (struct tracer){.options = options, .probes = probes, .sink = sink};
    struct task_status self = {0};
    error_free(status_read(getpid(), 0, &self));
    tracer->began = self.start_time;
    timebase_init(&tracer->timebase);
    allow_many_descriptors();
    heartbeat_start();
    return tracer;
}

void tracer_destroy(struct tracer *tracer)
{
    if (!tracer)
        return;
    tracer_detach(tracer);
    vec_each (buffer, &tracer->buffers)
        threads_end(tracer, *buffer);
    vec_each (tracee, &tracer->tracees)
        tracee_free(*tracee);
    vec_each (buffer, &tracer->buffers)
        buffer_destroy(*buffer);
    heartbeat_stop();
    module_cache_deinit(&tracer->files);
    vec_free(&tracer->tracees);
    vec_free(&tracer->buffers);
    vec_free(&tracer->queue);
    error_free(tracer->failure);
    free(tracer);
}

void tracer_fail(struct tracer *tracer, struct error *error)
{
    if (tracer->failure)
        error_free(error);
    else
        tracer->failure = error;
}

void tracer_report_damage(struct tracer *tracer)
{
    tracer->damaged = true;
    struct error *error =
        error_new("the memory that sonde shares with %s is damaged, so the trace ends here", tracer->name);
    tracer_fail(tracer, error_remedy(error, "the process has written over it; the report holds what came before"));
}

uint64_t tracer_now_ns(const struct tracer *tracer)
{
    return timebase_to_ns(&tracer->timebase, timebase_now(&tracer->timebase));
}

struct error *tracer_attach(struct tracer *tracer, pid_t pid)
{
    tracer->first_pid = pid;
    TRY(tracee_attach(tracer, pid, true));
    if (tracer->options.follow)
        family_attach_children(tracer, pid);
    return NULL;
}

struct error *tracer_check_launch(struct tracer *tracer)
{
    TRY(probe_set_check(tracer->probes, tracer->options.follow));
    TRY(tracer->options.follow ? NULL : probe_set_check_planned(tracer->probes));
    tracer->launching = false;
    return NULL;
}

struct error *tracer_launch(struct tracer *tracer, struct launch *launch)
{
    tracer->first_pid = launch->pid;
    tracer->launching = true;
    struct error *error = tracee_follow_exec(tracer, launch->pid, launch->pid, launch_let_go, launch);
    if (error && error->code == ENOEXEC) {
        error_free(error);
        return launch_failure(launch);
    }
    TRY(error);
    while (tracer->launching && tracer_step(tracer, HEARTBEAT_NS) && !probe_set_misses_loader(tracer->probes))
        continue;
    return TAKE(tracer->failure);
}

static bool is_wanted(struct tracer *tracer)
{
    vec_each (buffer, &tracer->buffers) {
        struct shared_header *header = shared_header((*buffer)->shared);
        if (LOAD(header->help_asked) || LOAD(header->ring_wanted))
            return true;
        vec_each (feed, &(*buffer)->feeds)
            if (LOAD((*feed)->ring->waiting) && LOAD((*feed)->ring->head) != (*feed)->reader.position)
                return true;
    }
    return false;
}

static void sleep_until_woken(struct tracer *tracer, uint64_t timeout_ns)
{
    struct futex_waitv bells[FUTEX_WAITV_MAX];
    size_t count = 0;
    vec_each (buffer, &tracer->buffers) {
        uint32_t *bell = &shared_header((*buffer)->shared)->asleep;
        if (count < COUNT_OF(bells)) {
            EXCHANGE(*bell, 1);
            bells[count++] = (struct futex_waitv){.val = 1, .uaddr = (uintptr_t)bell, .flags = FUTEX_32};
        }
    }
    if (is_wanted(tracer))
        timeout_ns = MIN(timeout_ns, 20 * MICROSECOND);
    else if (count < tracer->buffers.count)
        timeout_ns = MIN(timeout_ns, MILLISECOND);
    uint64_t until_ns = now_ns() + timeout_ns;
    struct timespec until = {(time_t)(until_ns / SECOND), (long)(until_ns % SECOND)};
    errno = 0;
    if (count == 1)
        syscall(SYS_futex, bells[0].uaddr, FUTEX_WAIT_BITSET, 1, &until, NULL, FUTEX_BITSET_MATCH_ANY);
    else if (syscall(SYS_futex_waitv, bells, count, 0, &until, CLOCK_MONOTONIC) < 0 && errno != EAGAIN &&
             errno != EINTR && errno != ETIMEDOUT)
        sleep_ns(MIN(timeout_ns, MILLISECOND)); /* before Linux 5.16 */
    if (errno == EINTR)
        tracer->next_tick_ns = 0; /* the signal may be that of a command's end */
    for (size_t i = 0; i < count; i++)
        STORE(*(uint32_t *)bells[i].uaddr, 0);
}

bool tracer_step(struct tracer *tracer, uint64_t timeout_ns)
{
    if (tracer->detached || tracer->failure)
        return false;
    drain(tracer);
    bool tick = now_ns() >= tracer->next_tick_ns;
    for (size_t i = 0; i < tracer->buffers.count && !tracer->failure && !tracer->detached; i++) {
        struct buffer *buffer = tracer->buffers.items[i];
        answer_requests(tracer, buffer);
        if (tick || LOAD(shared_header(buffer->shared)->ring_wanted))
            threads_review(tracer, buffer);
    }
    if (tracer->detached || tracer->failure)
        return false;
    if (tick) {
        family_review(tracer);
        tracer->next_tick_ns = now_ns() + HEARTBEAT_NS;
    }
    if (!family_lives(tracer))
        return false;
    if (!tracer->backlog)
        sleep_until_woken(tracer, MIN(timeout_ns, HEARTBEAT_NS));
    return true;
}

void tracer_detach(struct tracer *tracer)
{
    if (tracer->detached)
        return;
    tracer->detached = true;
    heartbeat_hold_back(false);
    tracer->end_ns = tracer_now_ns(tracer);
    vec_each (buffer, &tracer->buffers) {
        if (!buffer_is_intact(*buffer))
            tracer_report_damage(tracer);
        buffer_dismiss(*buffer);
    }
    family_restore(tracer);
    vec_each (buffer, &tracer->buffers)
        buffer_close(*buffer);
}

struct error *tracer_finish(struct tracer *tracer)
{
    /* A process that could not be restored might go on writing for ever. */
    enum {
        MOST_DRAINS = 4096
    };
    tracer_detach(tracer);
    for (int i = 0; i < MOST_DRAINS && drain(tracer); i++)
        continue;
    vec_each (buffer, &tracer->buffers)
        threads_end(tracer, *buffer);
    if (tracer->left_probes)
        tracer_fail(tracer, error_new("not every probe could be taken out"));
    return TAKE(tracer->failure);
}

void tracer_set_stalled(struct tracer *tracer, bool stalled)
{
    heartbeat_hold_back(stalled && !tracer->detached);
}

struct tracer_facts tracer_facts(const struct tracer *tracer)
{
    return (struct tracer_facts){tracer->name,
                                 tracer->processes,
                                 tracer->events,
                                 tracer->lost,
                                 tracer->live_ns,
                                 tracer->read_ns,
                                 tracer->detached ? tracer->end_ns : tracer_now_ns(tracer),
                                 stop_longest_ns()};
}
