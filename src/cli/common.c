#include "cli/common.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "target/lookup.h"

const struct option_spec output_options[] = {
    {'o', "output", "FILE", "write the report to FILE, whose extension picks the format",
     STORE_STRING(struct output_settings, path)},
    {0, "format", "NAME", "the report's format", STORE_STRING(struct output_settings, format)},
    {0},
};

static struct error *store_positive_duration(const struct option_spec *spec, const char *text, void *field)
{
    TRY(store_duration(spec, text, field));
    return *(uint64_t *)field ? NULL
                              : error_remedy(error_new("it must be longer than 0"), "leave it out to run until Ctrl-C");
}

const struct option_spec target_options[] = {
    {'p', "pid", "PID", "attach to this process, by id or by a name that only it has",
     STORE_STRING(struct target_settings, process)},
    {0, "follow", NULL, "also its children, present and future, across exec",
     STORE_FLAG(struct target_settings, follow)},
    {0, "duration", "TIME", "stop after this long, such as 2s (default: at Ctrl-C, or when the target ends)",
     .store = store_positive_duration, .offset = offsetof(struct target_settings, duration_ns)},
    {0},
};

static const char *format_of_file(const char *path)
{
    static const struct {
        const char *extension, *format;
    } formats[] = {{".json", "json"},         {".jsonl", "jsonl"}, {".folded", "folded"}, {".callgrind", "callgrind"},
                   {".pprof", "pprof"},       {".pb.gz", "pprof"}, {".svg", "svg"},       {".dot", "dot"},
                   {".perfetto", "perfetto"}, {".paje", "paje"},   {".html", "html"}};
    for (size_t i = 0; path && i < COUNT_OF(formats); i++)
        if (ends_with(path, formats[i].extension))
            return formats[i].format;
    return path && starts_with(path_name(path), "callgrind.out") ? "callgrind" : NULL;
}

struct error *choose_format(const struct output_settings *settings, const char *const *names, int *format)
{
    const char *wanted = settings->format ? settings->format : format_of_file(settings->path);
    AUTO_TEXT struct text list = {0};
    for (*format = 0; names[*format]; ++*format) {
        if (!wanted || equal(wanted, names[*format]))
            return NULL;
        text_add_format(&list, "%s%s", *format ? ", " : "", names[*format]);
    }
    struct error *error = settings->format ? error_new("this command has no format '%s'", wanted)
                                           : error_new("%s asks for the format %s, which this command does not have",
                                                       settings->path, wanted);
    return wrong_usage(error_remedy(error, "give --format one of: %s", text_string(&list)));
}

static volatile sig_atomic_t signals, unshared_signal;

static void on_end_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    signals++;
    if (info->si_code != SI_KERNEL) /* else the terminal has sent it to the command too */
        unshared_signal = number;
}

static void on_child(int number)
{
    (void)number;
}

static void catch_signals(void)
{
    static const int ending[] = {SIGINT, SIGTERM, SIGHUP};
    sigset_t caught;
    sigemptyset(&caught);
    for (size_t i = 0; i < COUNT_OF(ending); i++) {
        struct sigaction before;
        sigaction(ending[i], NULL, &before);
        if (ending[i] != SIGHUP || before.sa_handler != SIG_IGN) /* as under nohup */
            sigaction(ending[i], &(struct sigaction){.sa_sigaction = on_end_signal, .sa_flags = SA_SIGINFO}, NULL);
        sigaddset(&caught, ending[i]);
    }
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = on_child}, NULL); /* ends a sleep */
    sigprocmask(SIG_UNBLOCK, &caught, NULL);
    /* A write then fails, and the run ends in order. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

static struct error *find_target(struct watch *watch, const struct target_settings *target, char **command)
{
    if (!command)
        return lookup_process(target->process, &watch->pid);
    TRY(launch_prepare(&watch->launch, command));
    watch->pid = watch->launch.pid;
    return NULL;
}

struct error *watch_begin(struct watch *watch, const struct target_settings *target,
                          const struct output_settings *output, char **command)
{
    *watch = (struct watch){.launch.channel = -1, .duration_ns = target->duration_ns, .deadline_ns = UINT64_MAX};
    if (!target->process == !command)
        return wrong_usage(error_remedy(
            error_new(command ? "there is both a process and a command" : "there is no process to look at"),
            "give either -p PID, or -- COMMAND ARGUMENTS..."));
    struct error *error = find_target(watch, target, command);
    error = error ? error : out_open(&watch->out, output->path);
    if (error) {
        launch_deinit(&watch->launch);
        return error;
    }
    watch->reads_keys = !command && isatty(STDIN_FILENO);
    catch_signals();
    return NULL;
}

void watch_start_clock(struct watch *watch)
{
    if (watch->duration_ns)
        watch->deadline_ns = now_ns() + watch->duration_ns;
}

uint64_t watch_time_left(const struct watch *watch)
{
    uint64_t now = now_ns();
    return signals || watch->out.failure || now >= watch->deadline_ns ? 0 : watch->deadline_ns - now;
}

unsigned watch_signals(void)
{
    return signals;
}

bool watch_enter_pressed(const struct watch *watch)
{
    char keys[256];
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    /* In the background, a read would stop sonde. */
    if (!watch->reads_keys || poll(&input, 1, 0) != 1 || tcgetpgrp(STDIN_FILENO) != getpgrp())
        return false;
    ssize_t count = read(STDIN_FILENO, keys, sizeof keys);
    return count > 0 && memchr(keys, '\n', count);
}

static bool has_ended(pid_t child)
{
    siginfo_t info = {0};
    return waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid;
}

static int await_command(struct watch *watch)
{
    struct launch *launch = &watch->launch;
    if (!signals && !watch_time_left(watch) && !has_ended(launch->pid))
        note("%s (%d) runs on by itself, and sonde waits for it", path_name(launch->path), launch->pid);
    int status = -1;
    while (status < 0) {
        if (unshared_signal)
            kill(launch->pid, unshared_signal);
        unshared_signal = 0;
        status = launch_wait(launch);
    }
    return status;
}

struct error *watch_end(struct watch *watch, bool started, struct error *error, int *exit_status)
{
    struct error *closing = NULL;
    if (started)
        closing = out_close(&watch->out);
    else
        out_abandon(&watch->out);
    if (error && closing)
        error_report(TAKE(error));
    error = error ? error : closing;
    if (started && watch->launch.pid) {
        /* Said now, since the command may run for long. */
        bool any = error;
        if (error)
            error_report(TAKE(error));
        int status = await_command(watch);
        *exit_status = status || !any ? status : EXIT_FAILURE;
    }
    launch_deinit(&watch->launch);
    return error;
}
