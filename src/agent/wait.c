/* The gate, and waiting for sonde. No wait outlasts a sonde that is dead or stopped. */
#include <linux/futex.h>
#include <time.h>

#include "agent/agent.h"

void close_gate(void)
{
    STORE(gate()->state, GATE_CLOSED);
    STORE(gate()->fast_key, 0);
}

bool sonde_is_there(void)
{
    if (!LOAD(header()->closed) && !(LOAD(header()->owner) & FUTEX_OWNER_DIED))
        return LOAD(gate()->state) != GATE_CLOSED;
    close_gate();
    return false;
}

/* A followed child goes on with its parent's shared memory, under a lineage of its own. It gets here before it can
 * have a second thread, since starting one is probed. */
static void join_as_child(void)
{
    uint64_t mask = block_signals();
    if (LOAD(gate()->state) == GATE_FORKED) {
        gate()->lineage = __atomic_add_fetch(&header()->lineages, 1, __ATOMIC_RELAXED) | UINT32_C(1) << 31;
        gate()->pid = system_call(SYS_getpid, 0, 0, 0, 0, 0, 0);
        gate()->fast_tries = FAST_TRIES;
        STORE(gate()->state, GATE_OPEN);
    }
    restore_signals(mask);
}

bool gate_is_open(void)
{
    if (agent_config.follow && LOAD(gate()->state) == GATE_FORKED && sonde_is_there())
        join_as_child();
    return LOAD(gate()->state) == GATE_OPEN;
}

void wake_sonde(void)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST); /* sonde looks for work after it has set `asleep` */
    if (LOAD(header()->asleep) && EXCHANGE(header()->asleep, 0))
        system_call(SYS_futex, (long)&header()->asleep, FUTEX_WAKE, 1, 0, 0, 0);
}

bool wait_for_sonde(struct patience *patience, uint32_t *word, uint32_t value)
{
    const uint64_t nap_ns = STALL_NS / 25;
    uint32_t heartbeat = LOAD(header()->heartbeat);
    /* sonde may be waiting for this very task: a thread does not stop until its vfork child has gone. */
    if (LOAD(header()->leaving))
        close_gate();
    if (!sonde_is_there() || LOAD(header()->stalled_at) == heartbeat + 1)
        return false;
    uint64_t now = monotonic_ns();
    /* A long gap is not held against sonde: Ctrl-Z stops this thread as well. */
    uint64_t gap_ns = now - patience->last_ns < 2 * nap_ns ? now - patience->last_ns : 2 * nap_ns;
    bool fresh = !patience->last_ns || heartbeat != patience->heartbeat;
    *patience = (struct patience){heartbeat, now, fresh ? 0 : patience->waited_ns + gap_ns};
    if (patience->waited_ns > STALL_NS) {
        STORE(header()->stalled_at, heartbeat + 1);
        return false;
    }
    wake_sonde();
    struct timespec nap = {0, nap_ns};
    system_call(SYS_futex, (long)word, FUTEX_WAIT, value, (long)&nap, 0, 0);
    return true;
}
