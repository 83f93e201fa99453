/* What threads ask sonde for, and wait for (enum help_request). A request is the target's word: at most it makes sonde
 * stop a thread of that same process. */
#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>

#include "base/clock.h"
#include "target/hold.h"
#include "target/resume.h"
#include "tracer/region.h"
#include "tracer/state.h"

#define CANCEL_PATIENCE_NS (200 * MILLISECOND)

static void answer(void *context)
{
    struct feed *feed = context;
    feed->answered = true;
    release_waiters(&feed->ring->help);
}

/* glibc's loader also calls its hook before it loads the first libraries. musl's has no such variable, and does not. */
static bool loader_is_busy(const struct tracee *tracee)
{
    enum {
        STATE_OFFSET = 24
    }; /* of r_state in struct r_debug */
    vec_each (module, &tracee->modules) {
        const struct symbol *symbol =
            module->file->elf && !module->program ? elf_find_symbol(module->file->elf, "_r_debug") : NULL;
        int state;
        if (symbol &&
            process_read(&tracee->process, symbol->address + module->bias + STATE_OFFSET, &state, sizeof state))
            return state != 0;
    }
    return false;
}

static void help_loader(struct tracer *tracer, struct feed *feed)
{
    struct tracee *tracee = feed->tracee;
    /* Its parent's threads run on in that memory, and cannot all be stopped. */
    struct error *error = tracee->borrows_memory ? NULL : install(tracer, tracee, feed);
    if (!error && tracee->starting && !loader_is_busy(tracee)) {
        tracee->starting = false;
        error = tracer->launching ? tracer_check_launch(tracer) : NULL;
    }
    if (error && tracer->launching) {
        kill(tracee->process.pid, SIGKILL);
        tracer_fail(tracer, error);
    } else if (error && error->code != ESRCH) {
        tracee->missed_help = true;
        error_report(error_prefix(error, "a library that was just loaded is not probed"));
    } else {
        error_free(error);
    }
}

static void help_exec(struct tracer *tracer, struct feed *feed)
{
    const struct tracee *tracee = feed->tracee;
    struct error *error = tracee_follow_exec(tracer, tracee->process.pid, feed->thread.tid, answer, feed);
    if (error && error->code != ENOEXEC && error->code != ESRCH) {
        error_report(
            error_prefix(error, "%d (%s) is not followed across its exec", tracee->process.pid, tracee->process.name));
        feed->tracee->expect_exec = true;
    } else {
        error_free(error);
    }
}

struct cancellation {
    struct feed *feed;
    pid_t victim;
    region_vec regions;
};

static bool is_in_probe(struct stop *stop, const region_vec *regions)
{
    AUTO_VEC resume_point_vec points = {0};
    resume_points_find(stop, &points);
    vec_each (region, regions)
        if (resume_points_in(&points, region->span))
            return true;
    return false;
}

/* C libraries keep the first two real-time signals for themselves, and cancel with one of them. */
static bool cancel_is_pending(pid_t held)
{
    siginfo_t pending[16];
    struct __ptrace_peeksiginfo_args range = {.nr = COUNT_OF(pending)};
    for (long count = ptrace(PTRACE_PEEKSIGINFO, held, &range, pending); count > 0; count--)
        if (pending[count - 1].si_signo == __SIGRTMIN || pending[count - 1].si_signo == __SIGRTMIN + 1)
            return true;
    return false;
}

/* pthread_cancel() either returns, or ends by jumping to the function that sends the signal.
 * The first call loads the unwinder, which cannot be seen to from here. */
static void await_cancel_sent(struct feed *feed, pid_t victim)
{
    uint64_t deadline_ns = now_ns() + CANCEL_PATIENCE_NS;
    answer(feed);
    for (uint32_t request; (request = LOAD(feed->ring->help)) != HELP_CANCELLED && now_ns() < deadline_ns;) {
        if (cancel_is_pending(victim))
            return;
        if (request == HELP_LOADER) {
            feed->tracee->missed_help = feed->tracee->outdated = true;
            answer(feed);
        }
        sleep_ns(20 * MICROSECOND);
    }
}

/* A thread that allows asynchronous cancellation is unwound from wherever the signal finds it, and a trampoline cannot
 * be unwound from. So it is held outside all probes until the signal is on its way. */
static struct error *hold_victim(void *context)
{
    enum {
        MOST_TRIES = 100
    };
    struct cancellation *job = context;
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        CLEANUP(stop_release) struct stop stop = {0};
        TRY(stop_one(&stop, &job->feed->tracee->process, job->victim));
        if (!tries)
            regions_find(stop.process, &job->regions);
        if (!is_in_probe(&stop, &job->regions)) {
            await_cancel_sent(job->feed, job->victim);
            return NULL;
        }
        stop_release(&stop);
        sleep_ns(20 * MICROSECOND);
    }
    return error_code(error_new("it stays in a probe"), EAGAIN);
}

static pid_t thread_of_handle(struct tracee *tracee, uint64_t handle)
{
    static const uint64_t offsets[] = {TID_OFFSETS};
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        pid_t inner = 0;
        pid_t tid = process_read(&tracee->process, handle + offsets[i], &inner, sizeof inner) && inner > 0
                        ? thread_outer_id(tracee, inner)
                        : 0;
        if (tid && tgkill(tracee->process.pid, tid, 0) == 0)
            return tid;
    }
    return 0;
}

/* Returns false to be asked again later: the victim may be waiting in the agent for its ring to be read. */
static bool help_cancel(struct feed *feed)
{
    struct cancellation job = {feed, thread_of_handle(feed->tracee, LOAD(feed->ring->help_value)), {0}};
    struct error *error = job.victim && job.victim != feed->thread.tid ? hold_run(hold_victim, &job) : NULL;
    feed->help_since_ns = feed->help_since_ns ? feed->help_since_ns : now_ns();
    bool again = error && error->code == EAGAIN && now_ns() - feed->help_since_ns < 2 * SECOND;
    feed->help_since_ns = again ? feed->help_since_ns : 0;
    error_free(error);
    vec_free(&job.regions);
    return !again;
}

static void help_sandbox(struct tracer *tracer, struct tracee *tracee)
{
    note("%d (%s) is about to restrict itself with a seccomp filter or the like, under which probes could kill it, so "
         "its "
         "trace ends here%s",
         tracee->process.pid, tracee->process.name, tracer->options.force ? "" : "; --force stays on under a filter");
    tracee_restore(tracer, &tracee->process, tracee->buffer);
    tracee->ended = true; /* its threads live on, so their rings must not be given to others */
}

/* Returns whether the request has been dealt with. */
static bool serve(struct tracer *tracer, struct feed *feed, uint32_t request)
{
    if (!feed->live)
        return false; /* its first record has yet to be read */
    if (!feed->tracee || feed->tracee->ended || feed->gone ||
        tgkill(feed->tracee->process.pid, feed->thread.tid, 0) < 0)
        return true;
    if (request == HELP_LOADER)
        help_loader(tracer, feed);
    else if (request == HELP_EXEC && tracer->options.follow)
        help_exec(tracer, feed);
    else if (request == HELP_SANDBOX)
        help_sandbox(tracer, feed->tracee);
    return request != HELP_CANCEL || help_cancel(feed);
}

static void notice_missed_help(struct tracer *tracer, struct buffer *buffer)
{
    uint32_t missed = LOAD(shared_header(buffer->shared)->help_missed);
    if (missed != buffer->help_missed) {
        note("a thread could not wait for sonde: calls in a library or program that was loaded just then may be "
             "missing");
        vec_each (tracee, &tracer->tracees)
            if ((*tracee)->buffer == buffer)
                (*tracee)->missed_help = (*tracee)->outdated = true;
    }
    buffer->help_missed = missed;
}

void answer_requests(struct tracer *tracer, struct buffer *buffer)
{
    struct shared_header *header = shared_header(buffer->shared);
    notice_missed_help(tracer, buffer);
    if (!LOAD(header->help_asked) || !EXCHANGE(header->help_asked, 0))
        return;
    bool pending = LOAD(header->rings_used) > buffer->feeds.count;
    for (size_t i = 0; i < buffer->feeds.count && !tracer->failure; i++) {
        struct feed *feed = buffer->feeds.items[i];
        uint32_t request = LOAD(feed->ring->help);
        feed->answered = false;
        if (request && !serve(tracer, feed, request))
            pending = true;
        else if (request && !feed->answered) /* else the thread may have made its next request */
            answer(feed);
    }
    if (pending)
        STORE(header->help_asked, 1);
}
