/* A trace's life: probes go into one process or a family of them, events come out, and the probes go again.
 *
 * There is one tracer at a time. While it exists, a timer signal interrupts blocking calls every 20 ms. */
#pragma once

#include "probe/probes.h"
#include "target/exec.h"

struct tracer_options {
    bool follow; /* children too, present and future, across exec */
    bool force;  /* go in under a seccomp filter that cannot be judged */
    bool wait;   /* a thread whose ring is full waits, rather than drop events */
};

struct tracer;

/* `probes` and the sink's context must outlive the tracer. */
struct tracer *tracer_create(struct tracer_options options, struct probe_set *probes, struct event_sink sink);
/* Takes out any probes that are left. */
void tracer_destroy(struct tracer *tracer);

/* One of these starts the trace. When it returns, every probe is live and the target runs. After an error a process
 * that was attached to is as it was, and a command has run none of its own code. */
MUST_CHECK struct error *tracer_attach(struct tracer *tracer, pid_t pid);
MUST_CHECK struct error *tracer_launch(struct tracer *tracer, struct launch *launch);

/* Hands on the events that have come, and does what the processes ask for. If there is nothing to do, sleeps until
 * there is, until a signal comes, or for at most `timeout_ns`. False once the trace cannot go on. */
bool tracer_step(struct tracer *tracer, uint64_t timeout_ns);

/* Takes all probes out, and hands on no event. It may be called from the sink. */
void tracer_detach(struct tracer *tracer);
/* Detaches, and hands on the remaining events. An error says why the trace was cut short. */
MUST_CHECK struct error *tracer_finish(struct tracer *tracer);

/* While sonde cannot read events, the targets must not wait for it. */
void tracer_set_stalled(struct tracer *tracer, bool stalled);

struct tracer_facts {
    const char *name; /* of the first process */
    size_t processes; /* that have had probes */
    uint64_t events, lost;
    /* On the clock of the events. */
    uint64_t began_ns; /* when the first probes went live */
    uint64_t read_ns;  /* events up to here have been handed on */
    uint64_t now_ns;   /* where the trace ended, once it has */
    uint64_t pause_ns; /* the longest for which a process was stopped */
};
struct tracer_facts tracer_facts(const struct tracer *tracer);
