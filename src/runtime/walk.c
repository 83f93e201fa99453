/* A step computes the caller's registers from a rule. Where no rule exists, as in code made at run time, it assumes the
 * chain of frame pointers. Each step must lead into code and up the stack, which is how a wrong one is noticed; only
 * a signal frame or a declared switch may lead to another stack. */
#include "runtime/walk.h"

/* What a step gives if the walk can go on. */
#define STEPPED WALK_WHOLE

static const struct unwind_rule by_frame_pointer = {
    .kind = UNWIND_CALL,
    .changed = 1 << UNWIND_FP | 1 << UNWIND_PC,
    .cfa = {.offset = 2 * UNWIND_WORD, .base = UNWIND_FP},
    .registers = {[UNWIND_FP] = {.offset = -2 * UNWIND_WORD, .base = UNWIND_BASE_CFA, .loaded = true},
                  [UNWIND_PC] = {.offset = -UNWIND_WORD, .base = UNWIND_BASE_CFA, .loaded = true}},
};

const struct unwind_rule *unwind_find(const struct unwind_table *table, uint64_t address)
{
    uint64_t offset = address - table->base;
    uint32_t low = 0, high = table->row_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (table->rows[middle].start <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low || table->rows[low - 1].rule >= table->rule_count)
        return NULL;
    const struct unwind_rule *rule = &unwind_rules(table)[table->rows[low - 1].rule];
    return rule->kind == UNWIND_UNKNOWN ? NULL : rule;
}

static enum walk_end fetch(const struct walk *walk, const struct walk_source *source, unsigned number, uint64_t *value)
{
    if (number >= UNWIND_REGISTERS || !(walk->known >> number & 1))
        return WALK_NO_REGISTER;
    *value = walk->registers[number];
    return !(walk->stored >> number & 1) || source->read(source->context, *value, value) ? STEPPED : WALK_UNREADABLE;
}

static enum walk_end find_cfa(const struct walk *walk, const struct walk_source *source,
                              const struct unwind_value *rule, uint64_t *cfa)
{
    enum walk_end end = fetch(walk, source, rule->base, cfa);
    if (end != STEPPED)
        return end;
    *cfa += rule->offset;
    if (rule->loaded && !source->read(source->context, *cfa, cfa))
        return WALK_UNREADABLE;
    *cfa += rule->addend;
    return STEPPED;
}

static void recover(const struct walk *walk, const struct walk_source *source, const struct unwind_value *rule,
                    unsigned number, struct walk *caller)
{
    uint64_t value = caller->registers[UNWIND_SP];
    if (rule->base != UNWIND_BASE_CFA && fetch(walk, source, rule->base, &value) != STEPPED) {
        caller->known &= ~(1U << number);
        return;
    }
    value += rule->offset;
    /* Compilers go on naming a register's slot after an epilogue has popped it. */
    bool popped = rule->loaded && rule->base == UNWIND_BASE_CFA && value < walk->registers[UNWIND_SP];
    if (popped && !walk->returning && (caller->known >> number & 1))
        return;
    walk_set(caller, number, value);
    caller->stored |= (uint32_t)(rule->loaded != 0) << number;
}

static enum walk_end apply(const struct walk *walk, const struct walk_source *source, const struct unwind_rule *rule,
                           struct walk *caller)
{
    uint64_t cfa, pc;
    enum walk_end end = find_cfa(walk, source, &rule->cfa, &cfa);
    if (end != STEPPED)
        return end;
    *caller = *walk;
    caller->known &= UNWIND_PRESERVED;
    caller->returning = rule->kind != UNWIND_SIGNAL;
    walk_set(caller, UNWIND_SP, cfa);
    for (uint32_t left = rule->changed & ((1U << UNWIND_REGISTERS) - 1) & ~(1U << UNWIND_SP); left; left &= left - 1)
        recover(walk, source, &rule->registers[__builtin_ctz(left)], __builtin_ctz(left), caller);
    end = fetch(caller, source, UNWIND_PC, &pc);
    if (end == STEPPED)
        walk_set(caller, UNWIND_PC, pc);
    return end;
}

static enum walk_end step(const struct walk *walk, const struct walk_source *source, const struct unwind_rule *rule,
                          struct walk *caller)
{
    uint64_t sp = walk->registers[UNWIND_SP], fp;
    if (rule && rule->kind != UNWIND_SWITCH) {
        enum walk_end end = apply(walk, source, rule, caller);
        /* A frame that has made a call takes up room. One that has not may hold its return address in a register. */
        bool inwards = end == STEPPED && walk->returning && caller->registers[UNWIND_SP] <= sp;
        return inwards && rule->kind == UNWIND_CALL ? WALK_ASTRAY : end;
    }
    enum walk_end end = fetch(walk, source, UNWIND_FP, &fp);
    if (end != STEPPED)
        return end;
    if (!fp || fp % UNWIND_WORD || (!rule && fp < sp))
        return WALK_NO_RULE;
    end = apply(walk, source, &by_frame_pointer, caller);
    if (end == STEPPED)
        caller->known &= ~UNWIND_PRESERVED | 1U << UNWIND_FP;
    return end;
}

/* A coroutine's first function returns to the very start of a routine that never called it. */
static bool is_planted(const struct walk *walk, const struct walk_source *source)
{
    const struct unwind_rule *rule = NULL;
    return walk->returning && source->find(source->context, walk->registers[UNWIND_PC], &rule) && rule &&
           rule->cfa.base == UNWIND_SP && rule->cfa.offset == UNWIND_WORD;
}

enum walk_end walk_stack(struct walk *walk, const struct walk_source *source, uint64_t *addresses, size_t capacity,
                         size_t *count)
{
    const struct unwind_rule *rule = NULL;
    if (*count >= capacity)
        return WALK_TOO_DEEP;
    source->find(source->context, walk_address(walk), &rule);
    for (;;) {
        addresses[(*count)++] = walk_address(walk);
        if (rule && rule->kind == UNWIND_OUTERMOST)
            return WALK_WHOLE;
        if (*count == capacity)
            return WALK_TOO_DEEP;
        struct walk caller;
        enum walk_end end = step(walk, source, rule, &caller);
        if (end != STEPPED)
            return end;
        if (!caller.registers[UNWIND_PC])
            return rule ? WALK_WHOLE : WALK_NO_RULE;
        bool guessed = !rule;
        rule = NULL;
        if (!source->find(source->context, walk_address(&caller), &rule))
            return guessed ? WALK_NO_RULE : WALK_ASTRAY;
        if (!rule && !guessed && is_planted(&caller, source))
            return WALK_WHOLE;
        *walk = caller;
    }
}
