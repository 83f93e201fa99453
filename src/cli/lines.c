/* sonde lines */
#include <unistd.h>

#include "cli/tracing.h"
#include "report/lines.h"
#include "tracer/cost.h"

struct settings {
    struct target_settings target;
    struct output_settings output;
    struct probing_settings probing;
    string_vec remaps;
};

static const struct option_spec options[] = {
    {0, "source-map", "OLD=NEW",
     "look for source files under NEW, where the debug information says OLD; may be repeated",
     STORE_STRINGS(struct settings, remaps)},
    {0},
};

struct job {
    void (*write)(const struct lines_report *report);
    struct lines_report report;
    struct line_table table;
    struct calls *calls;
};

static void report(void *context, const struct tracer_facts *facts, bool asked, bool last)
{
    struct job *job = context;
    if (last)
        calls_finish(job->calls, facts->now_ns);
    if (!last && !(asked && job->write == lines_as_text))
        return;
    line_table_settle(&job->table, &job->report.catalog->lines);
    job->report.lost = facts->lost;
    job->write(&job->report);
}

static struct error *trace(struct invocation *invocation, struct job *job, struct probe_set *probes)
{
    const struct settings *settings = invocation->settings;
    struct watch watch;
    TRY(watch_begin(&watch, &settings->target, &settings->output, invocation->launch));
    const char *plain = getenv("NO_COLOR");
    job->report.out = &watch.out;
    job->report.table = &job->table;
    job->report.colour = isatty(watch.out.fd) && !(plain && *plain);
    job->table.probe_cost_ps = measure_probe_cost();
    job->calls = calls_create(job->report.catalog, (struct call_options){.lines = &job->table});
    struct tracing tracing = {
        &watch, &settings->target, &settings->probing, probes, job->report.catalog, calls_sink(job->calls), report, job,
        false};
    struct error *error = run_trace(&tracing);
    calls_destroy(job->calls);
    line_table_deinit(&job->table);
    return watch_end(&watch, tracing.started, error, &invocation->exit_status);
}

static struct error *run(struct invocation *invocation)
{
    static const char *const names[] = {"text", "json", "dot", "callgrind", NULL};
    static void (*const writers[])(const struct lines_report *) = {lines_as_text, lines_as_json, lines_as_dot,
                                                                   lines_as_callgrind};
    const struct settings *settings = invocation->settings;
    int format;
    TRY(choose_format(&settings->output, names, &format));
    vec_each (remap, &settings->remaps)
        if (!strchr(*remap, '='))
            return wrong_usage(error_remedy(error_new("--source-map '%s' has no '='", *remap),
                                            "write OLD=NEW, such as /build/app=/home/me/app"));
    CLEANUP(catalog_deinit) struct catalog catalog = {0};
    struct probe_set *probes;
    TRY(wrong_usage(
        probe_set_create(&(struct probe_request){.include = invocation->operands, .lines = true}, &catalog, &probes)));
    struct job job = {writers[format], {.catalog = &catalog, .remaps = &settings->remaps}, {0}, NULL};
    struct error *error = trace(invocation, &job, probes);
    probe_set_destroy(probes);
    return error;
}

const struct command lines_command = {
    .name = "lines",
    .summary = "time and control flow of each source line of a function",
    .usage = "FUNCTION... [OPTIONS] (-p PID | -- COMMAND ARGUMENTS...)",
    .details = "A FUNCTION is NAME, MODULE:NAME, a glob, or FILE:LINE for the function around that line. It needs "
               "debug information. "
               "All its inlined copies and clones are merged.\n"
               "The formats are text, json, dot and callgrind.",
    .examples = {{"sonde lines handle_order -p 4054", "the annotated source of a function, at Ctrl-C"},
                 {"sonde lines parser.c:120 -p 4054 --duration 5s -o flow.dot",
                  "the flow graph of the function around a line"},
                 {"sonde lines 'cache_*' -- ./app", "several functions of a program that sonde launches"}},
    .options = {{"What to show", options, 0},
                {"The target", target_options, offsetof(struct settings, target)},
                {"Probing", probing_options, offsetof(struct settings, probing)},
                {"Output", output_options, offsetof(struct settings, output)}},
    .settings_size = sizeof(struct settings),
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .launches = true,
    .run = run,
};
