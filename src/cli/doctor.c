/* sonde doctor: says whether a process can be attached to, and if not, why. */
#include "cli/command.h"
#include "target/access.h"
#include "target/lookup.h"

struct settings {
    const char *process;
};

static const struct option_spec rows[] = {
    {'p', "pid", "PID", "examine this process, given by number or by name", STORE_STRING(struct settings, process)},
    {0},
};

static struct error *run(struct invocation *invocation)
{
    const struct settings *settings = invocation->settings;
    if (!settings->process)
        return wrong_usage(error_new("no process given"));
    pid_t pid;
    TRY(lookup_process(settings->process, &pid));
    TRY(access_check_attaching(pid));
    return access_check_probing(pid, false);
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "what works here, and the exact remedy for what does not",
    .usage = "[-p PID]",
    .examples = {{"sonde doctor -p 4054", "whether process 4054 can be traced"}},
    .options = {{"Options", rows, 0}},
    .settings_size = sizeof(struct settings),
    .run = run,
};
