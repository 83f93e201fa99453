/* Samples the stacks of a process's threads, with perf events or with ptrace. It puts nothing into the process. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "event/sample.h"

enum sampler_kind {
    SAMPLER_AUTO,
    SAMPLER_PERF,
    SAMPLER_PTRACE,
};

struct sampler_plan {
    pid_t pid;
    const char *command; /* the program that the process has yet to exec; NULL if it is running already */
    bool follow;
    bool wall_clock;
    uint64_t period_ns;
    enum sampler_kind kind;
    struct frame_catalog *catalog;
    struct sample_sink sink;
};

struct sampler;

/* Fails if the process cannot be sampled in the way that was asked for. */
MUST_CHECK struct error *sampler_create(const struct sampler_plan *plan, struct sampler **sampler);
/* For a command, call this once its exec is done. */
MUST_CHECK struct error *sampler_start(struct sampler *sampler);
/* Samples for about a tenth of a second, or for `most_ns` if that is less. `*over` says that no process is left. */
MUST_CHECK struct error *sampler_run(struct sampler *sampler, uint64_t most_ns, bool *over);
/* Stops sampling, and accounts for all the time that no sample stands for yet. */
void sampler_finish(struct sampler *sampler);
/* Fills in the catalog's frames. Call it before each report. */
void sampler_name_frames(struct sampler *sampler);
void sampler_destroy(struct sampler *sampler);

struct sampler_facts {
    enum sampler_kind kind;
    const char *name;   /* of the first process, as it is now */
    uint64_t dropped;   /* samples that were due and could not be taken or kept */
    bool nameless_code; /* some code was made at run time, and no perf map names it */
};
struct sampler_facts sampler_facts(const struct sampler *sampler);
/* Prints a note for each file that could not be read as it should. */
void sampler_note_problems(const struct sampler *sampler);

/* Appends the functions of each module of a process, with their addresses. */
MUST_CHECK struct error *sampler_list_functions(pid_t pid, struct text *into);
