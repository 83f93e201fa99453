/* The records in a ring. Each is a whole number of 16-byte slots:
 *
 *     word 0   time (56 bits) | site, upper 8 bits
 *     word 1   stack pointer (48 bits) | site, lower 16 bits
 *     word 2   how many words follow        only if the site has RECORD_LONG set
 *     ...
 *
 * Each word is stored xor-ed with its slot's position times RECORD_SALT. A word that an earlier lap left behind then
 * never equals the one that replaces it, which is what makes writing safe against signals (see agent/ring.c). */
#pragma once

#define RECORD_SLOT 16
#define RECORD_SALT 0x61c88647

#ifndef __ASSEMBLER__

#include <stdint.h>

enum {
    RECORD_LONG = 1 << 23,
    RECORD_MOST_WORDS = 125, /* that follow word 2 */
    RECORD_TIME_BITS = 56,
};

/* Sites that the agent makes up. Those of probes start at FIRST_PROBE_SITE. */
enum agent_site {
    SITE_THREAD = 1,   /* struct thread_record: the first record of every owner of a ring */
    SITE_MOVED,        /* the class and index of the area in which the ring goes on */
    SITE_LOST,         /* the ring's `lost`. The stack pointer is the highest of the events that were lost */
    SITE_SIGNAL_STACK, /* the address and size of the thread's new alternate stack for signals */
    SITE_STALLED,      /* when the thread began to spend its time on sonde, which it has done until this record */
    FIRST_PROBE_SITE = 16,
};

struct thread_record {
    uint64_t pid, tid; /* in the process's own namespace */
    uint64_t lineage;
    uint64_t borrows_memory; /* it is a vfork child */
    uint64_t signal_stack, signal_stack_size;
    char name[16];
};

static inline uint64_t record_salt(uint64_t position)
{
    return (position & -(uint64_t)RECORD_SLOT) * RECORD_SALT;
}

static inline uint64_t record_size(uint64_t words)
{
    return words ? (3 + words + 1) / 2 * RECORD_SLOT : RECORD_SLOT;
}

#endif
