#include "tracer/cost.h"

#include <sys/mman.h>
#include <unistd.h>

#include "abi/agent.h"
#include "abi/shared.h"
#include "agent/blob.h"
#include "arch/arch.h"
#include "base/clock.h"
#include "tracer/timebase.h"

enum {
    IN_A_ROW = 8,
    CALLS = 200,
    ROUNDS = 40,
    CODE_SIZE = 1 << 16
};

/* As in a target, each probe is reached by a jump and left by one. */
static void write_probes(struct code_writer *code)
{
    const struct handler_call call = {.site = FIRST_PROBE_SITE, .handler = HANDLER_MARK};
    for (uint32_t label = 0; label < 2 * IN_A_ROW; label++) {
        arch_write_jump(code, (struct place){PLACE_LABEL, label});
        vec_push(&code->labels, code->bytes.count);
        if (label % 2 == 0)
            arch_write_probe(code, &call, NULL);
    }
    arch_write_return(code);
}

static bool load(uint8_t *memory, uint8_t *shared)
{
    struct timebase timebase;
    timebase_init(&timebase);
    struct code_writer code = {0};
    write_probes(&code);
    uint8_t *agent = memory + ARCH_PAGE_SIZE;
    memcpy(memory, code.bytes.items, code.bytes.count);
    memcpy(agent, agent_blob, agent_blob_size);
    memcpy(agent + AGENT_CONFIG, &(struct agent_config){.shared = (uintptr_t)shared, .cycles = timebase.cycles},
           sizeof(struct agent_config));
    *(struct gate *)(shared + SHARED_GATE) =
        (struct gate){.state = GATE_OPEN, .lineage = 1, .pid = getpid(), .fast_tries = FAST_TRIES};
    bool linked = arch_link(&code, (struct link_addresses){(uintptr_t)memory, (uintptr_t)agent, 0}, memory);
    code_writer_deinit(&code);
    return linked && mprotect(memory, CODE_SIZE, PROT_READ | PROT_EXEC) == 0;
}

/* Noise only ever adds, so the best round counts. */
static uint64_t best_round(void (*probes)(void), struct ring *ring)
{
    uint64_t best_ns = UINT64_MAX;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start_ns = now_ns();
        for (int call = 0; call < CALLS; call++)
            probes();
        uint64_t passed_ns = now_ns() - start_ns;
        best_ns = MIN(best_ns, passed_ns);
        STORE(ring->tail, LOAD(ring->head));
    }
    return best_ns * 1000 / CALLS / IN_A_ROW;
}

uint64_t measure_probe_cost(void)
{
    uint8_t *memory =
        mmap(NULL, CODE_SIZE + SHARED_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return 0;
    uint8_t *shared = memory + CODE_SIZE;
    uint64_t cost = load(memory, shared) ? best_round((void (*)(void))memory, shared_ring(shared, 0)) : 0;
    munmap(memory, CODE_SIZE + SHARED_SIZE);
    return cost;
}
