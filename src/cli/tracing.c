#include "cli/tracing.h"

#include <unistd.h>

#include "base/clock.h"

#define REPORT_PERIOD_NS (50 * MILLISECOND)

enum {
    ON_FULL_WAIT = 1,
    ON_FULL_DROP
};

static struct error *store_on_full(const struct option_spec *spec, const char *text, void *field)
{
    TRY(store_choice(spec, text, field));
    ++*(int *)field;
    return NULL;
}

const struct option_spec probing_options[] = {
    {0, "on-full", "WHAT",
     "when a thread makes events faster than they are read (default: wait for a command, drop and count for -p)",
     .store = store_on_full, .offset = offsetof(struct probing_settings, on_full),
     .choices = (const char *const[]){"wait", "drop", NULL}},
    {0, "force", NULL, "go in although the target has a seccomp filter that sonde cannot judge",
     STORE_FLAG(struct probing_settings, force)},
    {0},
};

struct run {
    struct tracing *tracing;
    struct tracer *tracer;
    bool waits;
};

/* Whoever reads the report may have stopped reading. The trace must still end on time, and a process that was attached
 * to must not be held up. A command waits, as it would if it wrote to that reader itself. */
static void on_output_blocked(void *context, bool progress)
{
    struct run *run = context;
    const struct watch *watch = run->tracing->watch;
    tracer_set_stalled(run->tracer, !progress && !(watch->launch.pid && run->waits));
    if (watch_time_left(watch))
        return;
    tracer_detach(run->tracer);
    if (watch_signals() > 1 && !progress) {
        note("the probes are out; the rest of the report is given up, since nothing reads it");
        _exit(EXIT_FAILURE);
    }
}

static void note_refusals(const struct catalog *catalog, size_t first)
{
    enum {
        NAMED = 5
    };
    for (size_t i = first; i < catalog->refusals.count && i < first + NAMED; i++) {
        const struct refusal *refusal = &catalog->refusals.items[i];
        note("%s %s: %s", refusal->name, refusal->counted ? "is counted, but not always timed" : "is not traced",
             refusal->reason);
    }
    if (catalog->refusals.count > first + NAMED)
        note("and so for %zu more; sonde list --refused names them all", catalog->refusals.count - first - NAMED);
}

static void note_attached(const struct run *run)
{
    struct tracer_facts facts = tracer_facts(run->tracer);
    size_t functions = probe_set_traced(run->tracing->probes);
    AUTO_TEXT struct text text = {0};
    if (facts.processes > 1)
        text_add_format(&text, " and %zu more process%s", facts.processes - 1, facts.processes > 2 ? "es" : "");
    text_add_format(&text, ": %zu function%s", functions, plural(functions));
    if (!run->tracing->watch->launch.pid) {
        text_add(&text, ", paused for ");
        text_add_duration(&text, facts.pause_ns, 0);
    }
    note_refusals(run->tracing->catalog, 0);
    note("attached to %d (%s)%s", run->tracing->watch->pid, facts.name, text_string(&text));
}

static void note_ended(const struct run *run, const struct tracer_facts *facts)
{
    AUTO_TEXT struct text text = {0};
    text_add_duration(&text, facts->pause_ns, 0);
    note("%lu event%s, %lu lost; the longest pause was %s", facts->events, plural(facts->events), facts->lost,
         text_string(&text));
    if (facts->lost && !run->waits)
        note("to lose none, trace fewer functions, or let the target wait for sonde with --on-full wait");
    else if (facts->lost)
        note("threads do not wait for a sonde that is stopped or cannot write, nor when over 4096 of them have events");
}

static void follow(struct run *run)
{
    struct tracing *tracing = run->tracing;
    uint64_t next_report_ns = 0;
    for (uint64_t left_ns; (left_ns = watch_time_left(tracing->watch)) && tracer_step(run->tracer, left_ns);) {
        if (now_ns() >= next_report_ns) {
            struct tracer_facts facts = tracer_facts(run->tracer);
            tracing->report(tracing->context, &facts, watch_enter_pressed(tracing->watch), false);
            out_flush(&tracing->watch->out);
            next_report_ns = now_ns() + REPORT_PERIOD_NS;
        }
        tracer_set_stalled(run->tracer, false);
    }
}

static struct error *trace(struct run *run)
{
    struct tracing *tracing = run->tracing;
    struct watch *watch = tracing->watch;
    TRY(watch->launch.pid ? tracer_launch(run->tracer, &watch->launch) : tracer_attach(run->tracer, watch->pid));
    tracing->started = true;
    watch_start_clock(watch);
    note_attached(run);
    size_t refusals = tracing->catalog->refusals.count;
    follow(run);
    struct error *error = tracer_finish(run->tracer);
    struct tracer_facts facts = tracer_facts(run->tracer);
    tracing->report(tracing->context, &facts, false, true);
    out_flush(&watch->out);
    note_refusals(tracing->catalog, refusals);
    probe_set_note_unmatched(tracing->probes);
    note_ended(run, &facts);
    return error;
}

struct error *run_trace(struct tracing *tracing)
{
    struct watch *watch = tracing->watch;
    int on_full = tracing->probing->on_full;
    struct run run = {tracing, NULL, on_full ? on_full == ON_FULL_WAIT : watch->launch.pid != 0};
    run.tracer = tracer_create((struct tracer_options){tracing->target->follow, tracing->probing->force, run.waits},
                               tracing->probes, tracing->sink);
    watch->out.on_blocked = on_output_blocked;
    watch->out.context = &run;
    struct error *error = trace(&run);
    watch->out.on_blocked = NULL;
    tracer_destroy(run.tracer);
    return error;
}
