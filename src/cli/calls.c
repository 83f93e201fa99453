/* sonde calls */
#include "report/calls.h"
#include "cli/tracing.h"

struct settings {
    struct target_settings target;
    struct output_settings output;
    struct probing_settings probing;
    struct probe_request request;
    int max_depth;
    uint64_t min_time_ns;
    bool summary;
};

static const struct option_spec options[] = {
    {'F', "function", "PATTERN", "trace these functions; may be repeated (default: all of the executable)",
     STORE_STRINGS(struct settings, request.include)},
    {'N', "not", "PATTERN", "leave these out, but not what they call; may be repeated",
     STORE_STRINGS(struct settings, request.exclude)},
    {'m', "max-depth", "N", "leave out calls deeper than N levels",
     STORE_INTEGER(struct settings, max_depth, 1, 1000000)},
    {0, "min-time", "TIME", "leave out calls shorter than this, such as 1ms",
     STORE_DURATION(struct settings, min_time_ns)},
    {0, "summary", NULL, "print a table of calls and times by function, in place of the tree",
     STORE_FLAG(struct settings, summary)},
    {0, "args", NULL, "show arguments and results, by their types in the debug information",
     STORE_FLAG(struct settings, request.arguments)},
    {0, "messages", NULL, "show what is written to standard output and error, inside the tree",
     STORE_FLAG(struct settings, request.messages)},
    {'l', "source", NULL, "add file:line to calls and messages", STORE_FLAG(struct settings, request.sources)},
    {0},
};

struct job {
    const struct settings *settings;
    const struct calls_format *format;
    struct calls_report report;
    struct calls *calls;
};

static void report(void *context, const struct tracer_facts *facts, bool asked, bool last)
{
    struct job *job = context;
    if (last)
        calls_finish(job->calls, facts->now_ns);
    else
        calls_catch_up(job->calls, facts->read_ns);
    if (job->format->release_rows)
        job->format->release_rows(&job->report);
    struct calls_outcome outcome = {calls_summary(job->calls), job->settings->min_time_ns, facts->lost,
                                    facts->now_ns - facts->began_ns, !job->settings->summary};
    /* One JSON document cannot be written twice. */
    if (last || (asked && job->settings->summary && job->format != &calls_as_json))
        job->format->conclude(&job->report, &outcome);
}

static struct error *trace(struct invocation *invocation, struct job *job, struct probe_set *probes)
{
    const struct settings *settings = job->settings;
    struct watch watch;
    TRY(watch_begin(&watch, &settings->target, &settings->output, invocation->launch));
    job->report.out = &watch.out;
    job->calls =
        calls_create(job->report.catalog,
                     (struct call_options){settings->max_depth, settings->min_time_ns,
                                           settings->summary ? NULL : job->format->take_row, &job->report, NULL});
    struct tracing tracing = {
        &watch, &settings->target, &settings->probing, probes, job->report.catalog, calls_sink(job->calls), report, job,
        false};
    struct error *error = run_trace(&tracing);
    calls_destroy(job->calls);
    calls_report_deinit(&job->report);
    return watch_end(&watch, tracing.started, error, &invocation->exit_status);
}

static struct error *run(struct invocation *invocation)
{
    static const char *const names[] = {"text", "json", "jsonl", NULL};
    static const struct calls_format *const formats[] = {&calls_as_text, &calls_as_json, &calls_as_jsonl};
    const struct settings *settings = invocation->settings;
    int format;
    TRY(choose_format(&settings->output, names, &format));
    if (settings->summary && (settings->request.arguments || settings->request.messages))
        return wrong_usage(
            error_remedy(error_new("--args and --messages add to the tree, which --summary does not print"),
                         "leave one or the other out"));
    CLEANUP(catalog_deinit) struct catalog catalog = {0};
    struct probe_set *probes;
    TRY(wrong_usage(probe_set_create(&settings->request, &catalog, &probes)));
    struct job job = {settings, formats[format], {.catalog = &catalog}, NULL};
    struct error *error = trace(invocation, &job, probes);
    probe_set_destroy(probes);
    return error;
}

const struct command calls_command = {
    .name = "calls",
    .summary = "every call: an indented tree, or a summary",
    .usage = "[OPTIONS] (-p PID | -- COMMAND ARGUMENTS...)",
    .details = "A PATTERN is NAME, MODULE:NAME, or a glob, mangled or not. With no module, a glob means the executable "
               "and an exact "
               "name means any module. A function with no symbol is MODULE+0xSTART.\n"
               "The formats are text, json and jsonl.",
    .examples = {{"sonde calls -p 4054 --duration 1s", "the call tree of the whole executable, for a second"},
                 {"sonde calls -p redis-server --summary", "calls and times by function, until Ctrl-C"},
                 {"sonde calls -p 4054 -F 'handle_*' -F libc:malloc --min-time 1ms",
                  "only slow calls of some functions"},
                 {"sonde calls --args --messages -- ./app",
                  "launch a program; show arguments, and its output in the tree"}},
    .options = {{"What to show", options, 0},
                {"The target", target_options, offsetof(struct settings, target)},
                {"Probing", probing_options, offsetof(struct settings, probing)},
                {"Output", output_options, offsetof(struct settings, output)}},
    .settings_size = sizeof(struct settings),
    .launches = true,
    .run = run,
};
