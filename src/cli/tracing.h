/* Runs a trace, for the commands that put probes into a process. */
#pragma once

#include "cli/common.h"
#include "tracer/tracer.h"

struct probing_settings {
    bool force;
    int on_full; /* 0 if not given */
};
extern const struct option_spec probing_options[];

struct tracing {
    struct watch *watch;
    const struct target_settings *target;
    const struct probing_settings *probing;
    struct probe_set *probes;
    const struct catalog *catalog;
    struct event_sink sink;
    /* Called a few times a second, with `asked` set if Enter was pressed, and once at the end with `last` set. */
    void (*report)(void *context, const struct tracer_facts *facts, bool asked, bool last);
    void *context;
    bool started; /* set once the probes are live: then there is a report, even after an error */
};

MUST_CHECK struct error *run_trace(struct tracing *tracing);
