/* The agent runs in the target, on any thread, at any instruction, and inside signal handlers that interrupted it.
 *
 * So it takes no lock, has no writable data of its own, uses no vector register and little stack, and calls nothing of
 * the target's. It may be left at any point by longjmp. It trusts its configuration and the gate, and nothing else. */
#pragma once

#include "abi/agent.h"
#include "abi/record.h"
#include "abi/shared.h"
#include "agent/x86_64.h"

#pragma GCC visibility push(hidden)

extern const struct agent_config agent_config;

static inline uint8_t *shared(void)
{
    return (uint8_t *)agent_config.shared;
}

static inline struct shared_header *header(void)
{
    return shared_header(shared());
}

static inline struct gate *gate(void)
{
    return (struct gate *)(shared() + SHARED_GATE);
}

struct hit {
    uint32_t site;
    uint16_t detail;
    uint8_t operand_count;
    const uint64_t *operands;
    uint64_t sp;
};

/* hit.c */
void agent_hit(uint32_t site, uint32_t handler, const uint64_t *operands, uint64_t sp);
/* Waits until sonde has dealt with the request, if it is there to do so. */
void ask_for_help(enum help_request request, uint64_t value);

/* output.c */
void watch_output(const struct hit *hit);

/* syscalls.c */
void before_syscall(uint64_t number, const uint64_t *arguments);

/* system.c */
uint64_t monotonic_ns(void);
/* Returns the mask to give to restore_signals(). */
uint64_t block_signals(void);
void restore_signals(uint64_t mask);
/* Never faults. Returns how many bytes could be read. */
uint64_t read_safely(void *into, uint64_t address, uint64_t size);

/* wait.c */
/* Whether the probes of this process should report. */
bool gate_is_open(void);
/* Closes the gate, and returns false, if sonde has ended or died. */
bool sonde_is_there(void);
void close_gate(void);
void wake_sonde(void);
struct patience {
    uint32_t heartbeat;
    uint64_t last_ns; /* 0 before the first wait */
    uint64_t waited_ns;
};
/* Sleeps a little while `*word` is `value`. False if the caller must give up, since sonde is gone or has stalled. */
bool wait_for_sonde(struct patience *patience, uint32_t *word, uint32_t value);

/* thread.c */
/* The calling thread's ring, which it gets at its first hit. NULL if the thread is not to report, or, with `*homeless`
 * set, if there is no ring for it. */
struct ring *own_ring(bool *homeless);
/* Before a clone with these flags. */
void prepare_for_spawn(uint64_t flags);
/* Before the thread pointer changes, or comes to be shared. */
void end_fast_path(void);

/* ring.c */
/* Writes a record of at most RECORD_MOST_WORDS words, or counts it as lost. */
void ring_write(struct ring *ring, uint32_t site, uint64_t sp, const uint64_t *words, uint64_t count);
/* Says that the thread has been waiting for sonde from that record_time() on. */
void ring_report_stall(struct ring *ring, uint64_t since);

static inline uint64_t record_time(void)
{
    return agent_config.cycles ? read_cycles() : monotonic_ns();
}

#pragma GCC visibility pop
