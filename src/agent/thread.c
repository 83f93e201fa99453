/* Which thread is this, and which ring is its own?
 *
 * The sure way is gettid(). The fast way reads the id from the thread's control block, and is taken only after the
 * two have been seen to agree: once for the process, which sets the gate's fast key, and once for each thread, which
 * sets its ring's. A task that runs on another's control block would pass for it, so starting one ends the fast way:
 * for the lender until its vfork is over, and otherwise for the whole process. */
#include <linux/sched.h>
#include <signal.h>
#include <sys/prctl.h>

#include "agent/agent.h"

/* The lender gets a hit only after its child has gone, unless a signal comes just before the vfork. */
enum {
    WARY_HITS = 64
};

static struct ring *ring_of_fast_thread(void)
{
    uint64_t key = LOAD(gate()->fast_key);
    if (!key)
        return NULL;
    uint32_t tid = read_control_block(key & FAST_KEY_OFFSET);
    struct ring *ring = shared_ring(shared(), LOAD(shared_hints(shared())[(uint16_t)tid]));
    return LOAD(ring->fast_key) == key + tid ? ring : NULL;
}

/* A launched program has no control block at first, so this is tried again and again. */
static void look_for_fast_key(uint32_t tid)
{
    static const uint32_t offsets[] = {TID_OFFSETS};
    uint64_t pointer = read_thread_pointer();
    uint32_t tries = LOAD(gate()->fast_tries);
    if (!tries ||
        !__atomic_compare_exchange_n(&gate()->fast_tries, &tries, tries - 1, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        return;
    for (size_t i = 0; pointer && i < sizeof offsets / sizeof *offsets; i++) {
        uint32_t found = 0;
        if (read_safely(&found, pointer + offsets[i], sizeof found) && found == tid) {
            EXCHANGE(gate()->fast_key, (uint64_t)gate()->lineage << 32 | offsets[i]);
            if (!LOAD(gate()->fast_tries) || LOAD(gate()->state) != GATE_OPEN) /* forbidden meanwhile */
                STORE(gate()->fast_key, 0);
            return;
        }
    }
}

static void allow_fast_path(struct ring *ring, uint32_t tid)
{
    if (LOAD(ring->wary)) {
        STORE(ring->wary, (LOAD(ring->wary) - 1) % WARY_HITS);
        return;
    }
    if (!LOAD(gate()->fast_key) && LOAD(gate()->fast_tries) && agent_config.cycles)
        look_for_fast_key(tid);
    uint64_t key = LOAD(gate()->fast_key);
    if (key && read_control_block(key & FAST_KEY_OFFSET) == tid)
        STORE(ring->fast_key, key + tid);
}

static int find_ring(uint64_t owner)
{
    const uint64_t *owners = shared_owners(shared());
    uint32_t hint = LOAD(shared_hints(shared())[(uint16_t)owner]) % RING_COUNT, used = LOAD(header()->rings_used);
    if (LOAD(owners[hint]) == owner)
        return (int)hint;
    for (uint32_t i = 0; i < used && i < RING_COUNT; i++)
        if (LOAD(owners[i]) == owner)
            return (int)i;
    return -1;
}

static void introduce_thread(struct ring *ring, uint64_t owner, uint32_t pid)
{
    union {
        struct thread_record record;
        uint64_t words[sizeof(struct thread_record) / sizeof(uint64_t)];
    } as = {
        .record = {.pid = pid, .tid = (uint32_t)owner, .lineage = owner >> 32, .borrows_memory = pid != gate()->pid}};
    stack_t stack = {0};
    system_call(SYS_sigaltstack, 0, (long)&stack, 0, 0, 0, 0);
    as.record.signal_stack = (uint64_t)stack.ss_sp;
    as.record.signal_stack_size = stack.ss_size;
    system_call(SYS_prctl, PR_GET_NAME, (long)as.record.name, 0, 0, 0, 0);
    ring_write(ring, SITE_THREAD, 0, as.words, sizeof as.words / sizeof *as.words);
}

static void set_up_ring(uint32_t index, uint64_t owner, uint32_t pid)
{
    struct ring *ring = shared_ring(shared(), index);
    uint32_t used = LOAD(header()->rings_used);
    while (used <= index && !__atomic_compare_exchange_n(&header()->rings_used, &used, index + 1, false,
                                                         __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        continue;
    if (!LOAD(ring->head)) {
        STORE(ring->tail, ring_origin(index));
        STORE(ring->head, ring_origin(index));
    }
    struct area area = area_at(AREA_SMALL, index);
    STORE(ring->offset, area.offset);
    STORE(ring->mask, area.size - 1);
    STORE(ring->limit, LOAD(ring->head) + area.size / 4);
    for (int i = 0; i < PENDING_WRITES; i++)
        STORE(ring->writes[i].sp, 0);
    introduce_thread(ring, owner, pid);
    if (index % 256 == 255)
        wake_sonde(); /* to free the rings of threads that have ended */
}

static int claim_ring(uint64_t owner, uint32_t pid)
{
    uint64_t mask = block_signals(), *owners = shared_owners(shared());
    int index = find_ring(owner); /* a signal handler may just have claimed one */
    for (int i = 0; index < 0 && i < RING_COUNT; i++) {
        uint64_t nobody = 0;
        if (!LOAD(owners[i]) &&
            __atomic_compare_exchange_n(&owners[i], &nobody, owner, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
            set_up_ring(index = i, owner, pid);
    }
    restore_signals(mask);
    return index;
}

static int await_ring(uint64_t owner, uint32_t pid)
{
    struct patience patience = {0};
    while (!LOAD(header()->no_room) && sonde_is_there()) {
        int index = claim_ring(owner, pid);
        if (index >= 0)
            return index;
        STORE(header()->ring_wanted, 1);
        wake_sonde();
        if (!agent_config.wait || !wait_for_sonde(&patience, &header()->ring_wanted, 1))
            break;
    }
    return -1;
}

struct ring *own_ring(bool *homeless)
{
    struct ring *ring = ring_of_fast_thread();
    if (ring)
        return ring;
    uint32_t tid = system_call(SYS_gettid, 0, 0, 0, 0, 0, 0);
    uint64_t owner = (uint64_t)gate()->lineage << 32 | tid;
    int index = find_ring(owner);
    if (index < 0) {
        uint32_t pid = system_call(SYS_getpid, 0, 0, 0, 0, 0, 0);
        if (pid != gate()->pid && !agent_config.follow)
            return NULL;
        index = await_ring(owner, pid);
    }
    if (index < 0) {
        *homeless = true;
        return NULL;
    }
    STORE(shared_hints(shared())[(uint16_t)tid], index);
    ring = shared_ring(shared(), index);
    allow_fast_path(ring, tid);
    return ring;
}

void end_fast_path(void)
{
    EXCHANGE(gate()->fast_tries, 0);
    STORE(gate()->fast_key, 0);
}

void prepare_for_spawn(uint64_t flags)
{
    if (flags & CLONE_THREAD)
        STORE(gate()->threaded, 1);
    if (!(flags & CLONE_VM) || (flags & CLONE_SETTLS))
        return;
    if (!(flags & CLONE_VFORK)) {
        end_fast_path();
        return;
    }
    int index = find_ring((uint64_t)gate()->lineage << 32 | system_call(SYS_gettid, 0, 0, 0, 0, 0, 0));
    if (index >= 0) {
        STORE(shared_ring(shared(), index)->wary, WARY_HITS);
        STORE(shared_ring(shared(), index)->fast_key, 0);
    }
}
