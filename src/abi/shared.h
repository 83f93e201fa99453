/* The memory that sonde shares with a process, and with the children that it forks.
 *
 *     0        4 KB    8 KB      64 KB    256 KB     4 MB
 *     | header | gate  | owners  | hints  | rings    | small areas | medium areas | large areas |
 *
 * Either side may find anything here. So it holds no pointers, and every index is masked before use. The gate is the
 * exception: a private page mapped over the shared one, which a fork wipes.
 *
 * The agent's assembly includes this file, so offsets are macros, and the structures are checked against them. */
#pragma once

#define SHARED_GATE 0x1000
#define SHARED_OWNERS 0x2000
#define SHARED_HINTS 0x10000
#define SHARED_RINGS 0x40000
#define SHARED_DATA 0x400000
#define DATA_SIZE 0x4000000
#define SHARED_SIZE (SHARED_DATA + DATA_SIZE)

/* The bits of a fast key that hold an offset. Noise in the gate then cannot lead far from a control block. */
#define FAST_KEY_OFFSET 0x3fc

#define RING_COUNT 4096
#define RING_SHIFT 9
#define RING_FAST_KEY 0
#define RING_HEAD 8
#define RING_LIMIT 16
#define RING_OFFSET 24
#define RING_MASK 28

#ifndef __ASSEMBLER__

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SHARED_FILE_NAME "sonde-events"
#define SHARED_MAGIC UINT64_C(0x31766565646e6f73)
#define CACHE_LINE _Alignas(64)

/* How long the agent waits for a sonde whose heartbeat has stopped. */
#define STALL_NS UINT64_C(500000000)

enum help_request {
    HELP_NONE,
    HELP_LOADER,    /* the list of loaded files has changed, or is about to */
    HELP_EXEC,      /* the thread is about to run an exec */
    HELP_CANCEL,    /* it is about to cancel the thread whose handle is `help_value` */
    HELP_CANCELLED, /* it has done so */
    HELP_SANDBOX,   /* it is about to forbid something that probes need */
};

struct shared_header {
    uint64_t magic;
    /* A robust futex: sonde's pid, in which the kernel sets FUTEX_OWNER_DIED when sonde dies. */
    uint32_t owner;
    uint32_t owner_pid;
    uint64_t owner_start_time, owner_namespace;
    uint32_t closed;  /* the trace is over */
    uint32_t leaving; /* sonde is taking the probes out, and answers nobody */

    uint32_t no_room; /* every ring belongs to a live thread, so waiting for one is of no use */

    CACHE_LINE uint32_t heartbeat;
    uint32_t stalled_at; /* one more than the heartbeat at which a wait was last given up */
    uint32_t asleep;     /* a futex: sonde sets it before it sleeps, and the agent clears it to wake sonde */
    uint32_t help_asked; /* some ring may hold a request */
    uint32_t help_missed;

    CACHE_LINE uint32_t lineages; /* how many forked processes have joined */
    uint32_t rings_used;          /* no ring from this index on has ever had an owner */
    uint32_t ring_wanted;         /* a thread has found none free */
    uint64_t areas_taken[2];      /* a bit for each medium area, and for each large one */
    uint64_t homeless;            /* events lost by threads that have no ring */
};

enum gate_state {
    GATE_FORKED, /* as a fork leaves it */
    GATE_OPEN,
    GATE_CLOSED,
};

struct gate {
    /* Not 0 while threads may be told apart by their control blocks: the lineage in the upper half, and the offset of
     * the thread id in a control block in the lower. */
    uint64_t fast_key;
    uint32_t state;
    uint32_t lineage;    /* tells this process from the others that share the memory; never 0 */
    uint32_t pid;        /* in its own namespace */
    uint32_t fast_tries; /* how often the agent may still look for that offset */
    uint32_t threaded;   /* the process has had more than one thread */
};
enum {
    FAST_TRIES = 2000
};

/* A write to standard output or error that has begun. Only the agent uses it. */
struct pending_write {
    uint64_t sp; /* 0 if there is none */
    uint64_t caller, address, count;
    uint32_t descriptor, role;
};
enum {
    PENDING_WRITES = 4
};

/* One thread's events. Only that thread writes them, and only sonde reads them. A position counts bytes and never
 * wraps; its place is `offset + (position & mask)` in the data. A ring starts in a small area of its own, and moves to
 * a larger one when it fills. */
struct ring {
    uint64_t fast_key; /* the gate's plus the thread id, or 0 to keep the thread off the fast path */
    uint64_t head;
    uint64_t limit; /* how far `head` may go before the thread has to look at `tail` */
    uint32_t offset, mask;
    uint64_t paged_in; /* a bit for each stretch of its area that has its pages */

    CACHE_LINE uint64_t tail;
    uint32_t waiting; /* a futex: the thread sets it when it is out of room, and sonde clears it */
    uint32_t help;    /* a futex: enum help_request, until sonde clears it */
    uint64_t help_value;

    CACHE_LINE uint64_t lost;
    uint64_t lost_told; /* how many of those a record has reported */
    uint64_t lost_sp;   /* the highest stack pointer among the rest */
    uint32_t wary;      /* hits to go before the fast path is safe again after a vfork */

    struct pending_write writes[PENDING_WRITES];
} __attribute__((aligned(1 << RING_SHIFT)));

_Static_assert(sizeof(struct ring) == 1 << RING_SHIFT && offsetof(struct ring, fast_key) == RING_FAST_KEY &&
                   offsetof(struct ring, head) == RING_HEAD && offsetof(struct ring, limit) == RING_LIMIT &&
                   offsetof(struct ring, offset) == RING_OFFSET && offsetof(struct ring, mask) == RING_MASK,
               "the macros for assembly are out of date");

/* Where the first owner of a ring starts. Later ones go on from where it ended. */
static inline uint64_t ring_origin(uint32_t index)
{
    return (uint64_t)(index + 1) << 48;
}

enum area_class {
    AREA_SMALL,
    AREA_MEDIUM,
    AREA_LARGE,
    AREA_CLASSES,
};

struct area {
    uint32_t offset, size;
};

static inline uint32_t area_count(enum area_class class)
{
    return class == AREA_SMALL ? RING_COUNT : class == AREA_MEDIUM ? 64 : 8;
}

/* `index` is less than area_count(). */
static inline struct area area_at(enum area_class class, uint32_t index)
{
    uint32_t total = class == AREA_LARGE ? DATA_SIZE / 2 : DATA_SIZE / 4, size = total / area_count(class);
    return (struct area){class * (DATA_SIZE / 4) + index * size, size};
}

static inline struct shared_header *shared_header(uint8_t *shared)
{
    return (struct shared_header *)shared;
}

/* For each ring, its thread's lineage and id in the upper and lower half; 0 if the ring is free. */
static inline uint64_t *shared_owners(uint8_t *shared)
{
    return (uint64_t *)(shared + SHARED_OWNERS);
}

/* By the low 16 bits of a thread id, the ring that such a thread last used. */
static inline uint16_t *shared_hints(uint8_t *shared)
{
    return (uint16_t *)(shared + SHARED_HINTS);
}

static inline struct ring *shared_ring(uint8_t *shared, uint32_t index)
{
    return (struct ring *)(shared + SHARED_RINGS) + index % RING_COUNT;
}

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define EXCHANGE(place, value) __atomic_exchange_n(&(place), value, __ATOMIC_SEQ_CST)

#endif
