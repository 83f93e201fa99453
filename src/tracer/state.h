/* What the files of the tracer share. */
#pragma once

#include "base/map.h"
#include "tracer/buffer.h"
#include "tracer/tracer.h"

/* A process with probes in it. An exec ends one tracee and starts another. */
struct tracee {
    struct process process;
    module_vec modules;
    struct buffer *buffer; /* NULL until probes go in */
    pid_t inner_pid;
    uint32_t lineage;     /* as in its gate; 0 until known */
    bool borrows_memory;  /* it is a vfork child: what is done to its code is done through its parent */
    bool outdated;        /* its modules may have changed since its probes were put in */
    bool expect_exec;     /* it has been said that its next program is not followed */
    bool live;            /* its gate has been opened */
    bool starting;        /* its loader has yet to load the first libraries */
    bool missed_help;     /* so libraries may have come, and been run, unseen */
    bool ended;           /* it is freed at the next tick */
    struct map outer_ids; /* in another pid namespace: its threads' ids for sonde, by their own */
};

struct tracer {
    struct tracer_options options;
    struct probe_set *probes;
    struct event_sink sink;
    struct timebase timebase;
    uint64_t began; /* as task_status has start times */
    module_cache files;
    VEC(struct tracee *) tracees;
    VEC(struct buffer *) buffers;
    VEC(struct feed *) queue; /* a heap of those with records to read, by time */
    pid_t first_pid;
    char name[64];

    struct error *failure; /* what cut the trace short */
    bool damaged;          /* so nothing more is read */
    bool backlog;          /* the last drain left records unread */
    bool launching;        /* the first program has not run any code of its own yet */
    bool detached, left_probes;
    uint64_t live_ns, read_ns, end_ns;
    uint64_t next_tick_ns, next_search_ns;
    size_t processes;
    uint64_t events, lost;
};

/* tracer.c */
/* Ends the trace for this cause, unless it has one already. Takes the error. */
void tracer_fail(struct tracer *tracer, struct error *error);
void tracer_report_damage(struct tracer *tracer);
uint64_t tracer_now_ns(const struct tracer *tracer);
/* Ends `launching`, and checks the patterns. */
MUST_CHECK struct error *tracer_check_launch(struct tracer *tracer);

/* tracee.c */
/* Takes `process`, which is open. */
struct tracee *tracee_add(struct tracer *tracer, struct process *process);
struct tracee *tracee_find(const struct tracer *tracer, pid_t pid);
/* Its threads will write no more. */
void tracee_end(struct tracee *tracee);
void tracee_free(struct tracee *tracee);
/* An error if the program is of a kind that cannot be probed. It fills `modules`. */
MUST_CHECK struct error *tracee_check_program(struct tracer *tracer, struct tracee *tracee);
/* Checks the process, clears away what a dead sonde left, and puts the probes in. */
MUST_CHECK struct error *tracee_attach(struct tracer *tracer, pid_t pid, bool first);
/* Follows thread `tid` through an exec, and puts the probes into the new program. As stop_after_exec(). */
MUST_CHECK struct error *tracee_follow_exec(struct tracer *tracer, pid_t pid, pid_t tid, void (*let_go)(void *context),
                                            void *context);
/* Takes the probes out of a process, and says so if any have to stay. */
void tracee_restore(struct tracer *tracer, struct process *process, const struct buffer *buffer);

/* install.c: these bring the probes in a process up to date with its modules. */
/* If `loader` is not NULL, that thread waits in the loader, and nobody has run the modules that are new. */
MUST_CHECK struct error *install(struct tracer *tracer, struct tracee *tracee, const struct feed *loader);
/* For a process that `stop` holds already. */
MUST_CHECK struct error *install_stopped(struct tracer *tracer, struct tracee *tracee, struct stop *stop);

/* family.c */
/* The tracee of a thread that has introduced itself, which is added if it is a new child. NULL if it has gone. */
struct tracee *family_find(struct tracer *tracer, struct buffer *buffer, const struct thread_record *record);
void family_attach_children(struct tracer *tracer, pid_t first);
bool family_lives(const struct tracer *tracer);
/* Notices processes that have ended, and frees what is no longer needed. */
void family_review(struct tracer *tracer);
/* Takes the probes out of all tracees, and of the children that have inherited them. */
void family_restore(struct tracer *tracer);

/* threads.c */
/* The id by which sonde knows a thread, or 0 if it has ended. */
pid_t thread_outer_id(struct tracee *tracee, pid_t inner);
void thread_begin(struct tracer *tracer, struct feed *feed, const struct thread_record *record, uint64_t time_ns);
/* Hands on an event that has only a number. */
void thread_tell(struct tracer *tracer, struct feed *feed, enum event_kind kind, uint64_t number, uint64_t sp,
                 uint64_t time_ns);
void thread_report_losses(struct tracer *tracer, struct feed *feed, uint64_t lost, uint64_t sp, uint64_t time_ns);
/* Frees the rings of threads that have ended. */
void threads_review(struct tracer *tracer, struct buffer *buffer);
/* Ends all its threads, once no more is to be read. */
void threads_end(struct tracer *tracer, struct buffer *buffer);

/* drain.c */
/* Hands on some of the records that have come, in order of time. False if there were none. */
bool drain(struct tracer *tracer);

/* help.c */
void answer_requests(struct tracer *tracer, struct buffer *buffer);
