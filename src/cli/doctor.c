/* sonde doctor: a row for each thing that can stand in sonde's way, with the remedy where it does.
 *
 * The rows are the very errors that a failing command would print. Nothing is written to the process. */
#include <linux/capability.h>

#include "base/escape.h"
#include "base/out.h"
#include "cli/command.h"
#include "symbols/source.h"
#include "target/access.h"
#include "target/host.h"
#include "target/lookup.h"
#include "target/module.h"

struct settings {
    const char *process;
};

enum verdict {
    WORKS,
    LIMITED,
    BLOCKED
};
enum {
    TOPIC_WIDTH = 12,
    TEXT_COLUMN = 24
};

struct checkup {
    struct out out;
    bool blocked;
    bool bare_libraries; /* some have no debug information */
};

static void add_line(struct checkup *checkup, const char *line)
{
    escape_terminal(&checkup->out.text, line, strlen(line));
    text_add_char(&checkup->out.text, '\n');
}

static void add_detail(struct checkup *checkup, size_t indent, const char *line)
{
    text_add_repeated(&checkup->out.text, ' ', TEXT_COLUMN + indent);
    add_line(checkup, line);
}

static void add_row(struct checkup *checkup, enum verdict verdict, const char *topic, const char *finding)
{
    static const char *const words[] = {[WORKS] = "ok", [LIMITED] = "limited", [BLOCKED] = "BLOCKED"};
    AUTO_FREE char *line = format_string("  %-8s %-*s %s", words[verdict], TOPIC_WIDTH, topic, finding);
    add_line(checkup, line);
    checkup->blocked |= verdict == BLOCKED;
}

static void add_remedies(struct checkup *checkup, const struct error *obstacle)
{
    vec_each (remedy, &obstacle->remedies)
        add_detail(checkup, 2, *remedy);
}

/* Takes `obstacle`. `effect` says what it means for the user, and may be NULL. */
static void add_obstacle(struct checkup *checkup, enum verdict verdict, const char *topic, struct error *obstacle,
                         const char *effect)
{
    add_row(checkup, verdict, topic, obstacle->message);
    if (effect)
        add_detail(checkup, 0, effect);
    add_remedies(checkup, obstacle);
    error_free(obstacle);
}

/* Whether Yama stands in the way of one process is for that process's own rows to say. */
static void examine_attaching(struct checkup *checkup)
{
    struct error *obstacle = host_check_ptrace();
    bool may_launch = !obstacle && host_yama_scope() == 1;
    if (!obstacle)
        obstacle = host_check_yama("PROGRAM");
    if (obstacle)
        add_obstacle(checkup, may_launch ? LIMITED : BLOCKED, "ptrace", obstacle, NULL);
    else
        add_row(checkup, WORKS, "ptrace",
                host_capable(CAP_SYS_PTRACE) ? "you can attach to any user's processes"
                                             : "you can attach to your own processes");
}

static void examine_machine(struct checkup *checkup)
{
    static const struct {
        const char *topic;
        struct error *(*check)(void);
        const char *if_well;
        enum verdict otherwise;
        const char *effect;
    } checks[] = {
        {"patching", host_check_code_writes, "code can be written through /proc/PID/mem", BLOCKED,
         "so no probe can be placed"},
        {"perf events", host_check_perf_events, "a process can be sampled without stopping it", LIMITED,
         "so sampling has to stop threads with ptrace; probes are not affected"},
        {"clock", host_check_clock, "probes take the time from the cycle counter", LIMITED,
         "so probes take the time with a system call, which is much slower"},
    };
    add_line(checkup, "This machine");
    examine_attaching(checkup);
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        struct error *obstacle = checks[i].check();
        if (obstacle)
            add_obstacle(checkup, checks[i].otherwise, checks[i].topic, obstacle, checks[i].effect);
        else
            add_row(checkup, WORKS, checks[i].topic, checks[i].if_well);
    }
}

static void describe_symbols(struct text *into, struct elf_file *elf)
{
    size_t named = 0, inner = 0;
    uint64_t last = 0;
    vec_each (symbol, elf_symbols(elf)) {
        if (symbol->kind != SYMBOL_FUNCTION && symbol->kind != SYMBOL_IFUNC)
            continue;
        named += symbol->address != last;
        inner += !symbol->exported;
        last = symbol->address;
    }
    if (!named)
        text_add(into, "stripped, so no function has a name");
    else if (!inner)
        text_add_format(into, "stripped, so only %zu exported function%s named", named, named == 1 ? " is" : "s are");
    else
        text_add_format(into, "%zu named function%s", named, plural(named));
}

/* sonde reaches a process's files through /proc/PID/root, which would only puzzle a reader. */
static const char *as_the_process_sees(const char *path)
{
    const char *root = starts_with(path, "/proc/") ? strstr(path, "/root/") : NULL;
    return root ? root + strlen("/root") : path;
}

static void examine_module(struct checkup *checkup, const struct module *module)
{
    const struct module_file *file = module->file;
    const char *topic = module->program ? "program" : "library";
    struct error *obstacle = access_check_module(file);
    if (obstacle) {
        add_obstacle(checkup, module->program ? BLOCKED : LIMITED, topic, obstacle, NULL);
        return;
    }
    AUTO_TEXT struct text finding = {0};
    text_add_format(&finding, "%s: ", file->name);
    describe_symbols(&finding, file->elf);
    obstacle = elf_require_dwarf(file->elf);
    if (!obstacle)
        text_add_format(&finding, "; debug information in %s", as_the_process_sees(elf_debug_path(file->elf)));
    add_row(checkup, obstacle ? LIMITED : WORKS, topic, text_string(&finding));
    if (obstacle) {
        add_detail(checkup, 0, error_prefix(obstacle, "no source lines or arguments")->message);
        /* A process may have a hundred such libraries, so they share one remedy. */
        if (module->program)
            add_remedies(checkup, obstacle);
        checkup->bare_libraries |= !module->program;
    }
    error_free(obstacle);
}

/* The program comes first. */
static void examine_modules(struct checkup *checkup, const struct process *process)
{
    CLEANUP(module_cache_deinit) module_cache cache = {0};
    AUTO_VEC module_vec modules = {0};
    process_modules(process, &cache, &modules);
    vec_each (module, &modules)
        if (module->program)
            examine_module(checkup, module);
    vec_each (module, &modules) {
        out_flush(&checkup->out); /* reading debug information can take a while */
        if (!module->program)
            examine_module(checkup, module);
    }
    if (checkup->bare_libraries)
        text_add(&checkup->out.text, "\nFor a library's debug information, install its debug package (NAME-dbgsym or "
                                     "NAME-debuginfo),\nor set DEBUGINFOD_URLS to your distribution's server.\n");
}

/* While the process cannot be attached to, only a refusal that holds regardless is worth a row. */
static void examine_defences(struct checkup *checkup, pid_t pid, bool attachable)
{
    struct error *obstacle = access_check_probing(pid, false);
    if (obstacle && (attachable || !obstacle->code))
        add_obstacle(checkup, BLOCKED, "probe", obstacle, NULL);
    else if (!failed(obstacle) && attachable)
        add_row(checkup, WORKS, "probe", "no shadow stack or seccomp filter is in the way");
}

static void examine_process(struct checkup *checkup, pid_t pid)
{
    text_add_format(&checkup->out.text, "\nProcess %d\n", pid);
    struct error *obstacle = access_check_attaching(pid);
    bool attachable = !obstacle;
    if (obstacle)
        add_obstacle(checkup, BLOCKED, "attach", obstacle, NULL);
    else
        add_row(checkup, WORKS, "attach", "you may trace it, and nobody else does");
    examine_defences(checkup, pid, attachable);

    struct process process;
    obstacle = process_open(&process, pid);
    if (obstacle && attachable) {
        add_obstacle(checkup, BLOCKED, "program", obstacle, NULL);
    } else if (!failed(obstacle)) {
        examine_modules(checkup, &process);
        process_close(&process);
    }
}

static struct error *run(struct invocation *invocation)
{
    const struct settings *settings = invocation->settings;
    pid_t pid = 0;
    if (settings->process)
        TRY(lookup_process(settings->process, &pid));
    struct checkup checkup = {0};
    TRY(out_open(&checkup.out, NULL));
    examine_machine(&checkup);
    if (pid)
        examine_process(&checkup, pid);
    invocation->exit_status = checkup.blocked ? EXIT_FAILURE : EXIT_SUCCESS;
    return out_close(&checkup.out);
}

static const struct option_spec rows[] = {
    {'p', "pid", "PID", "also examine this process, given by number or by name",
     STORE_STRING(struct settings, process)},
    {0},
};

const struct command doctor_command = {
    .name = "doctor",
    .summary = "what works here, and the exact remedy for what does not",
    .usage = "[-p PID]",
    .details = "Each row is ok, limited (tracing works, with less) or BLOCKED. The exit status is 1 if any is BLOCKED. "
               "Nothing is changed, in the process or on the machine.",
    .examples = {{"sonde doctor -p nginx", "whether nginx can be traced, and which debug information it lacks"},
                 {"sonde doctor", "what this machine allows"}},
    .options = {{"Options", rows, 0}},
    .settings_size = sizeof(struct settings),
    .run = run,
};
