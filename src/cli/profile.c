/* sonde profile: samples stacks, and shows where the time goes. */
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/tracing.h"
#include "report/profile.h"
#include "sampler/sampler.h"

struct settings {
    struct target_settings target;
    struct output_settings output;
    struct probing_settings probing; /* so that one set of flags serves every command */
    double threshold;                /* negative for the view's default */
    const char *dump;
    int frequency, max_depth, sampler, view;
    bool realtime, full_stack, print_symbols;
};

static const char *const samplers[] = {"auto", "perf", "ptrace", NULL};
static const char *const views[] = {"tree", "flat", "callers", "threads", NULL};
static const char *const formats[] = {"text", "json", "folded", "callgrind", "pprof", "svg", "dot", NULL};
static profile_writer *const writers[] = {profile_write_text,      profile_write_json,  profile_write_folded,
                                          profile_write_callgrind, profile_write_pprof, profile_write_svg,
                                          profile_write_dot};

static struct error *store_percent(const struct option_spec *spec, const char *text, void *field)
{
    (void)spec;
    char *end;
    double percent = strtod(text, &end);
    if (end == text || (*end && !equal(end, "%")) || !(percent >= 0 && percent <= 100))
        return error_new("it must be a percentage from 0 to 100, such as 2.5");
    *(double *)field = percent;
    return NULL;
}

static const struct option_spec sampling_rows[] = {
    {'f', "freq", "HZ", "samples a second, for each thread (default: 100)",
     STORE_INTEGER(struct settings, frequency, 1, 10000)},
    {'r', "realtime", NULL, "sample wall-clock time, and so also sleeping threads, instead of CPU time",
     STORE_FLAG(struct settings, realtime)},
    {0, "sampler", "NAME", "auto, perf or ptrace (default: auto, which is perf where that is allowed)",
     STORE_CHOICE(struct settings, sampler, samplers)},
    {0, "print-symbols", NULL, "only list the process's functions and their addresses",
     STORE_FLAG(struct settings, print_symbols)},
    {0},
};

static const struct option_spec report_rows[] = {
    {0, "view", "NAME", "tree, flat (by self time), callers or threads (default: tree)",
     STORE_CHOICE(struct settings, view, views)},
    {'t', "threshold", "PERCENT", "show what takes at least this much of the time (default: 5; flat and callers: 1)",
     .store = store_percent, .offset = offsetof(struct settings, threshold)},
    {'m', "max-depth", "N", "show at most N levels (default: all)",
     STORE_INTEGER(struct settings, max_depth, 1, 1000000)},
    {0, "full-stack", NULL, "also show the start-up code that comes before main",
     STORE_FLAG(struct settings, full_stack)},
    {'d', "dump", "FILE", "also save the profile to FILE, in Callgrind's format", STORE_STRING(struct settings, dump)},
    {0},
};

struct run {
    const struct settings *settings;
    int format;
    struct profile_style style;
    struct watch watch;
    struct out dump; /* if the settings name one */
    struct frame_catalog catalog;
    struct profile profile;
    struct sampler *sampler;
    bool started; /* the command runs, or sampling has begun */
    uint64_t began_ns;
};

static void complete_profile(struct run *run)
{
    run->profile.duration_ns = now_ns() - run->began_ns;
    sampler_name_frames(run->sampler);
    struct sampler_facts facts = sampler_facts(run->sampler);
    const char *name = facts.name[0] || !run->watch.launch.path ? facts.name : path_name(run->watch.launch.path);
    AUTO_FREE char *title = format_string("%s (%d)", name, run->watch.pid);
    run->profile.title = frame_catalog_string(&run->catalog, title);
    run->profile.measure = run->settings->realtime ? "wall" : "cpu";
    run->profile.source = samplers[facts.kind];
    run->profile.dropped = facts.dropped;
}

static struct error *save_dump(struct run *run)
{
    if (!run->settings->dump)
        return NULL;
    struct out dump = run->dump;
    if (!dump.path)
        TRY(out_open(&dump, run->settings->dump));
    run->dump = (struct out){0};
    profile_write_callgrind(&run->profile, &run->style, &dump);
    TRY(out_close(&dump));
    note("profile saved to %s (Callgrind format)", run->settings->dump);
    return NULL;
}

/* Always as text, and on the terminal: the report's own file or pipe gets one report. */
static struct error *show_so_far(struct run *run)
{
    complete_profile(run);
    bool shared = !run->watch.out.path && run->format == 0;
    struct out terminal = {.fd = STDERR_FILENO}, *out = shared ? &run->watch.out : &terminal;
    profile_write_text(&run->profile, &run->style, out);
    out_flush(out);
    vec_free(&terminal.text);
    return save_dump(run);
}

/* Names the module that would gain most from its symbols. */
static void note_stripped_code(const struct profile *profile)
{
    enum {
        NOTABLE_PERCENT = 2
    };
    AUTO_VEC function_cost_vec costs = {0};
    profile_function_costs(profile, &costs);
    vec_each (cost, &costs) {
        const struct code_function *function = profile_function(profile, cost->function);
        const char *module = path_name(function->module);
        if (profile_percent(profile, cost->self) < NOTABLE_PERCENT)
            return;
        if (function->module[0] == '/' && starts_with(function->name, module) && strstr(function->name, "+0x")) {
            note("%s is stripped; for its names and lines, install its debug package or set DEBUGINFOD_URLS", module);
            return;
        }
    }
}

static void note_findings(const struct run *run)
{
    const struct profile *profile = &run->profile;
    sampler_note_problems(run->sampler);
    note_stripped_code(profile);
    if (!profile->total && !run->settings->realtime)
        note("%s used no CPU time to speak of; -r shows where it waits%s", profile->title,
             run->settings->target.follow ? "" : ", and --follow what its children do");
    if (profile->total && (run->format != 0 || run->watch.out.path)) {
        AUTO_TEXT struct text summary = {0};
        profile_add_summary(&summary, profile);
        note("%lu sample%s (%lu dropped): %s", profile->total, plural(profile->total), profile->dropped,
             text_string(&summary));
    }
    if (profile->by_state[SAMPLE_MISSED] > profile->total / 4)
        note("[not sampled] is the time of threads and processes that ran too briefly or too seldom to be caught; %s",
             sampler_facts(run->sampler).kind == SAMPLER_PERF ? "a higher rate (-f) catches more"
                                                              : "perf events and a higher rate (-f) catch more");
    if (sampler_facts(run->sampler).nameless_code)
        note("no /tmp/perf-PID.map names the [jit code]; node writes one if started with --perf-basic-prof");
}

/* The command's end of the channel closes at its exec, and gets a word if that fails. */
static struct error *launch_command(struct launch *launch)
{
    char byte;
    launch_let_go(launch);
    return TEMP_FAILURE_RETRY(recv(launch->channel, &byte, 1, MSG_PEEK)) == 0 ? NULL : launch_failure(launch);
}

static struct error *start(struct run *run)
{
    const struct settings *settings = run->settings;
    const struct sampler_plan plan = {.pid = run->watch.pid,
                                      .command = run->watch.launch.path,
                                      .follow = settings->target.follow,
                                      .wall_clock = settings->realtime,
                                      .period_ns = SECOND / settings->frequency,
                                      .kind = settings->sampler,
                                      .catalog = &run->catalog,
                                      .sink = {profile_take, &run->profile}};
    run->profile.weight_ns = plan.period_ns;
    if (settings->dump)
        TRY(out_open(&run->dump, settings->dump));
    TRY(sampler_create(&plan, &run->sampler));
    if (plan.command)
        TRY(launch_command(&run->watch.launch));
    run->started = plan.command != NULL;
    TRY(sampler_start(run->sampler));
    run->started = true;
    run->began_ns = now_ns();
    watch_start_clock(&run->watch);
    struct sampler_facts facts = sampler_facts(run->sampler);
    note("attached to %d (%s): sampling %s time at %d Hz with %s%s", plan.pid,
         plan.command ? path_name(plan.command) : facts.name, plan.wall_clock ? "wall-clock" : "CPU",
         settings->frequency, facts.kind == SAMPLER_PERF ? "perf events" : "ptrace",
         run->watch.reads_keys ? "; Enter shows the profile so far, Ctrl-C ends" : "");
    return NULL;
}

static struct error *sample_and_report(struct run *run)
{
    TRY(start(run));
    struct error *error = NULL;
    bool over = false;
    for (uint64_t left; !error && !over && (left = watch_time_left(&run->watch));) {
        error = sampler_run(run->sampler, left, &over);
        if (!error && watch_enter_pressed(&run->watch))
            error = show_so_far(run);
    }
    sampler_finish(run->sampler);
    complete_profile(run);
    if (over && !run->watch.launch.pid)
        note("%s has ended", run->profile.title);
    writers[run->format](&run->profile, &run->style, &run->watch.out);
    out_flush(&run->watch.out);
    note_findings(run);
    return error ? error : save_dump(run);
}

static struct error *print_symbols(struct run *run)
{
    TRY(sampler_list_functions(run->watch.pid, &run->watch.out.text));
    run->started = true;
    return NULL;
}

static struct error *check_usage(const struct invocation *invocation, struct run *run)
{
    struct settings *settings = invocation->settings;
    if (invocation->operands.count && settings->target.process)
        return error_new("there are two processes, '%s' and '%s'", settings->target.process,
                         invocation->operands.items[0]);
    if (invocation->operands.count)
        settings->target.process = invocation->operands.items[0];
    if (settings->print_symbols && invocation->launch)
        return error_remedy(error_new("--print-symbols needs a process that is running"),
                            "for a file, use:  sonde list --file %s", invocation->launch[0]);
    if (settings->dump && equal(settings->dump, settings->output.path ? settings->output.path : "-"))
        return error_remedy(error_new("the dump and the report would go to the same place"),
                            "for the dump alone, give --format callgrind");
    TRY(choose_format(&settings->output, formats, &run->format));
    double usual = settings->view == VIEW_FLAT || settings->view == VIEW_CALLERS ? 1 : 5;
    run->style = (struct profile_style){settings->view, settings->threshold < 0 ? usual : settings->threshold,
                                        settings->max_depth, settings->full_stack};
    return NULL;
}

static struct error *run_profile(struct invocation *invocation)
{
    const struct settings *settings = invocation->settings;
    struct run run = {.settings = settings};
    TRY(wrong_usage(check_usage(invocation, &run)));
    TRY(watch_begin(&run.watch, &settings->target, &settings->output, invocation->launch));
    frame_catalog_init(&run.catalog);
    profile_init(&run.profile, &run.catalog);
    struct error *error = settings->print_symbols ? print_symbols(&run) : sample_and_report(&run);
    if (run.dump.path)
        out_abandon(&run.dump);
    sampler_destroy(run.sampler);
    profile_deinit(&run.profile);
    frame_catalog_deinit(&run.catalog);
    return watch_end(&run.watch, run.started, error, &invocation->exit_status);
}

const struct command profile_command = {
    .name = "profile",
    .summary = "where the time goes: a sampled call tree",
    .usage = "[OPTIONS] PID | -- COMMAND ARGUMENTS...",
    .details = "Samples the stacks of every thread until Ctrl-C, and prints a call tree. It needs no root, no frame "
               "pointers and no rebuild, and puts nothing into the process. The formats are text, json, folded, "
               "callgrind, pprof, svg (a flame graph) and dot.",
    .examples = {{"sonde profile 4054", "the call tree of process 4054; Enter shows it so far"},
                 {"sonde profile redis-server --view flat --duration 5s", "the functions with the most self time"},
                 {"sonde profile 4054 -r --view threads", "where each thread computes and waits"},
                 {"sonde profile 4054 -d out.calls", "also a dump for KCachegrind"},
                 {"sonde profile --follow -o flames.svg -- make", "a flame graph of a command and its children"}},
    .options = {{"Target", target_options, offsetof(struct settings, target)},
                {"Sampling", sampling_rows, 0},
                {"Report", report_rows, 0},
                {"Output", output_options, offsetof(struct settings, output)},
                {"Accepted, but of no effect, since nothing is injected", probing_options,
                 offsetof(struct settings, probing)}},
    .settings_size = sizeof(struct settings),
    .defaults = &(const struct settings){.threshold = -1, .frequency = 100},
    .most_operands = 1,
    .launches = true,
    .run = run_profile,
};
