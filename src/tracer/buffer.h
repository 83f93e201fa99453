/* sonde's side of the memory that it shares with a process and the children that it forks (see abi/shared.h). */
#pragma once

#include "event/event.h"
#include "target/loan.h"
#include "tracer/records.h"
#include "tracer/timebase.h"

struct tracee;

/* A ring that has, or has had, an owner. */
struct feed {
    struct ring_reader reader;
    struct record next; /* while it is queued for reading */
    uint64_t next_ns;
    struct buffer *buffer;
    struct ring *ring;
    uint32_t index;

    bool live; /* its owner has introduced itself, and the rest is valid */
    struct event_thread thread;
    struct tracee *tracee; /* NULL if its process is not known, or no longer */
    bool answered;         /* its request for help, while that is being served */
    bool gone;             /* it will write no more */
    uint8_t name_reads;    /* how often its name has been looked up again */
    uint64_t last_ns, lost;
    uint64_t help_since_ns;
};

struct buffer {
    uint8_t *shared;
    uint64_t inode;
    uint64_t address; /* in the processes */
    uint32_t serial;
    bool same_namespace; /* the ids of its processes are sonde's, as far as is known */
    bool dismissed;
    struct timebase timebase;
    VEC(struct feed *) feeds; /* by ring */
    uint32_t help_missed;     /* as last seen */
};

/* Maps new shared memory in the process, with a closed gate, and in sonde. */
MUST_CHECK struct error *buffer_create(struct loan *loan, const struct timebase *timebase, struct buffer **buffer);
/* Whether the words of the header that only sonde writes are as it left them. */
bool buffer_is_intact(const struct buffer *buffer);
/* From now on no thread waits for sonde. One that would ends the trace of its process instead. */
void buffer_dismiss(struct buffer *buffer);
/* Tells every agent that the trace is over. */
void buffer_close(struct buffer *buffer);
void buffer_destroy(struct buffer *buffer);

/* Clears a futex word in the shared memory, and wakes those who wait on it. */
void release_waiters(uint32_t *word);

/* The shared memories in a process, each as the mapping of its header. */
static inline bool is_shared_header(const struct mapping *mapping)
{
    return !mapping->offset && mapping->shared && equal(mapping->path, "/memfd:" SHARED_FILE_NAME);
}
/* The pid of the sonde that uses that memory, as it knows itself; 0 if it has ended. */
pid_t shared_memory_owner(const struct process *process, const struct mapping *mapping);
/* All of that memory, with its gate. */
struct span shared_memory_span(const struct maps *maps, const struct mapping *header);

MUST_CHECK struct error *gate_write(const struct process *process, uint64_t shared_address, const struct gate *gate);
MUST_CHECK struct error *gate_close(const struct process *process, uint64_t shared_address);
