/* What the commands that watch a process have in common: their flags, their output, and how they end. */
#pragma once

#include "base/out.h"
#include "cli/command.h"
#include "target/exec.h"

struct output_settings {
    const char *path;
    const char *format;
};
extern const struct option_spec output_options[];

/* The index in `names`, which ends with NULL and starts with the default, of the format that --format names, or else
 * the file's extension. An error is wrong usage. */
MUST_CHECK struct error *choose_format(const struct output_settings *settings, const char *const *names, int *format);

struct target_settings {
    const char *process;
    bool follow;
    uint64_t duration_ns;
};
extern const struct option_spec target_options[];

/* One run against a process or a command. */
struct watch {
    pid_t pid;
    struct launch launch; /* its pid is 0 unless there is a command */
    struct out out;
    uint64_t duration_ns, deadline_ns;
    bool reads_keys;
};

/* Finds the process or prepares the command, opens the output, and from then on catches the signals that end a run.
 * Nothing has touched the target yet. watch_end() is needed only if this succeeds. */
MUST_CHECK struct error *watch_begin(struct watch *watch, const struct target_settings *target,
                                     const struct output_settings *output, char **command);
/* Starts --duration. Call it when the target runs, and is being watched. */
void watch_start_clock(struct watch *watch);
/* How long the run may still go on; 0 after --duration, a signal or a failure of the output. */
uint64_t watch_time_left(const struct watch *watch);
/* How many signals have asked for the end. */
unsigned watch_signals(void);
/* Whether Enter has been pressed on the terminal since the last call. Never, if a command has the terminal. */
bool watch_enter_pressed(const struct watch *watch);

/* Closes the output. A command is killed unless `started`; else it gets a signal that only sonde got, and is waited
 * for, to give `exit_status`. Takes `error`, and returns it or a later one. */
MUST_CHECK struct error *watch_end(struct watch *watch, bool started, struct error *error, int *exit_status);
