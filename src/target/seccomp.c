/* An interpreter for classic BPF in which a value may be unknown. The filter comes from the target, and is untrusted.
 *
 * A branch on an unknown value goes both ways, so there can be exponentially many paths. But jumps only go forward. So
 * one pass in program order is enough: each instruction has one state, merged from all the ways into it, in which a
 * value is known only if they agree on it. */
#include "target/seccomp.h"

struct value {
    uint32_t number;
    bool known;
};

enum {
    SLOT_A = BPF_MEMWORDS,
    SLOT_X,
    SLOTS
}; /* the scratch words come first */

struct state {
    bool reached;
    struct value slots[SLOTS];
};

struct run {
    const seccomp_filter *filter;
    const struct seccomp_data *call;
    bool all_known;
    struct state *states; /* before each instruction */
    unsigned outcomes;
};

static const struct value unknown = {0, false};

static struct value known(uint32_t number)
{
    return (struct value){number, true};
}

static void flow_to(struct run *run, uint64_t index, const struct state *from)
{
    if (index >= run->filter->count) {
        run->outcomes |= SECCOMP_KILLS;
        return;
    }
    struct state *to = &run->states[index];
    if (!to->reached)
        *to = *from;
    for (size_t i = 0; i < SLOTS; i++)
        if (!from->slots[i].known || from->slots[i].number != to->slots[i].number)
            to->slots[i] = unknown;
}

static unsigned outcome_of(struct value result)
{
    if (!result.known)
        return SECCOMP_ALLOWS | SECCOMP_FAILS | SECCOMP_PRETENDS | SECCOMP_KILLS;
    switch (result.number & SECCOMP_RET_ACTION_FULL) {
    case SECCOMP_RET_ALLOW:
    case SECCOMP_RET_LOG:
        return SECCOMP_ALLOWS;
    case SECCOMP_RET_ERRNO:
        return result.number & SECCOMP_RET_DATA ? SECCOMP_FAILS : SECCOMP_PRETENDS;
    case SECCOMP_RET_TRACE:
    case SECCOMP_RET_USER_NOTIF:
        return SECCOMP_PRETENDS;
    default:
        return SECCOMP_KILLS;
    }
}

/* These return false if the instruction is malformed. */

static bool load(const struct run *run, const struct sock_filter *instruction, const struct state *state,
                 struct value *into)
{
    uint32_t k = instruction->k, word;
    switch (instruction->code - BPF_CLASS(instruction->code)) {
    case BPF_IMM:
        *into = known(k);
        return true;
    case BPF_LEN:
        *into = known(sizeof *run->call);
        return true;
    case BPF_MEM:
        *into = k < BPF_MEMWORDS ? state->slots[k] : unknown;
        return k < BPF_MEMWORDS;
    case BPF_ABS:
        if (k % sizeof word || k >= sizeof *run->call)
            return false;
        memcpy(&word, (const char *)run->call + k, sizeof word);
        *into = run->all_known || k < offsetof(struct seccomp_data, instruction_pointer) ? known(word) : unknown;
        return true;
    default:
        return false;
    }
}

static bool calculate(unsigned operation, uint32_t *a, uint32_t b)
{
    const uint32_t results[] = {
        [BPF_ADD >> 4] = *a + b,         [BPF_SUB >> 4] = *a - b,         [BPF_MUL >> 4] = *a * b,
        [BPF_DIV >> 4] = b ? *a / b : 0, [BPF_OR >> 4] = *a | b,          [BPF_AND >> 4] = *a & b,
        [BPF_LSH >> 4] = *a << (b & 31), [BPF_RSH >> 4] = *a >> (b & 31), [BPF_NEG >> 4] = -*a,
        [BPF_XOR >> 4] = *a ^ b,
    };
    if (operation == BPF_MOD || operation >> 4 >= COUNT_OF(results))
        return false;
    *a = results[operation >> 4];
    return true;
}

static bool arithmetic(struct run *run, unsigned operation, struct value *a, struct value b)
{
    if (operation == BPF_DIV && b.known && !b.number)
        return false; /* the kernel ends the filter there with 0, which kills */
    if (operation == BPF_DIV && !b.known)
        run->outcomes |= SECCOMP_KILLS;
    a->known &= b.known;
    return calculate(operation, &a->number, b.number);
}

static bool jump(struct run *run, size_t index, const struct state *state, struct value b)
{
    const struct sock_filter *instruction = &run->filter->items[index];
    struct value a = state->slots[SLOT_A];
    unsigned operation = BPF_OP(instruction->code);
    if (operation == BPF_JA) {
        flow_to(run, index + 1 + instruction->k, state);
        return true;
    }
    const bool results[] = {
        [BPF_JEQ >> 4] = a.number == b.number,
        [BPF_JGT >> 4] = a.number > b.number,
        [BPF_JGE >> 4] = a.number >= b.number,
        [BPF_JSET >> 4] = a.number & b.number,
    };
    if (operation >> 4 >= COUNT_OF(results))
        return false;
    bool either = !a.known || !b.known, taken = results[operation >> 4];
    if (either || taken)
        flow_to(run, index + 1 + instruction->jt, state);
    if (either || !taken)
        flow_to(run, index + 1 + instruction->jf, state);
    return true;
}

/* An instruction that goes on to the next one. */
static bool change_state(struct run *run, const struct sock_filter *instruction, struct state *state, struct value b)
{
    struct value *a = &state->slots[SLOT_A], *x = &state->slots[SLOT_X];
    unsigned class = BPF_CLASS(instruction->code);
    if (class == BPF_LD || class == BPF_LDX)
        return load(run, instruction, state, class == BPF_LD ? a : x);
    if (class == BPF_ALU)
        return arithmetic(run, BPF_OP(instruction->code), a, b);
    if (instruction->code == (BPF_MISC | BPF_TAX))
        *x = *a;
    else if (instruction->code == (BPF_MISC | BPF_TXA))
        *a = *x;
    else if (class != BPF_MISC && instruction->k < BPF_MEMWORDS)
        state->slots[instruction->k] = class == BPF_ST ? *a : *x;
    else
        return false;
    return true;
}

static bool step(struct run *run, size_t index)
{
    const struct sock_filter *instruction = &run->filter->items[index];
    struct state state = run->states[index];
    struct value operand = BPF_SRC(instruction->code) == BPF_X ? state.slots[SLOT_X] : known(instruction->k);
    if (BPF_CLASS(instruction->code) == BPF_JMP)
        return jump(run, index, &state, operand);
    if (BPF_CLASS(instruction->code) == BPF_RET) {
        run->outcomes |= outcome_of(BPF_RVAL(instruction->code) == BPF_A ? state.slots[SLOT_A] : operand);
        return true;
    }
    if (!change_state(run, instruction, &state, operand))
        return false;
    flow_to(run, index + 1, &state);
    return true;
}

unsigned seccomp_outcomes(const seccomp_filter *filter, const struct seccomp_data *call, bool all_known)
{
    if (filter->count > BPF_MAXINSNS)
        return SECCOMP_KILLS;
    AUTO_FREE struct state *states = NEW_ARRAY(struct state, filter->count);
    struct run run = {filter, call, all_known, states, 0};
    struct state start = {.reached = true};
    for (size_t i = 0; i < SLOTS; i++)
        start.slots[i] = known(0);
    flow_to(&run, 0, &start);
    for (size_t index = 0; index < filter->count; index++)
        if (states[index].reached && !step(&run, index))
            run.outcomes |= SECCOMP_KILLS;
    return run.outcomes;
}
