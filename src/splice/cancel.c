/* pthread_cancel() sends a signal whose handler judges by the interrupted pc, or unwinds from it. A trampoline has no
 * unwind entry and is in nobody's range, so the code where that matters is never displaced. C libraries do it in one
 * of two ways, and neither needs symbols to be recognised:
 *
 *  - glibc up to 2.40 calls one small function before a blocking system call and another after it, and unwinds from
 *    anywhere in between.
 *  - musl and later glibc make every such call in one routine, whose labels the handler compares the pc with. */
#include <sys/syscall.h>

#include "base/map.h"
#include "splice/steps.h"

enum {
    NEAR = 96,
    SMALL = 192,
    OFTEN = 3
};

struct bracket {
    struct span span; /* from after the first call to after the second */
    uint64_t opener, closer;
};

/* Follows straight-line code from `address` to the nearest call, forwards or backwards. */
static bool find_call(const struct code_map *code, uint64_t address, bool forwards, struct instruction *call)
{
    for (uint64_t at = address; (forwards ? at - address : address - at) < NEAR;
         at = forwards ? instruction_end(call) : call->address) {
        if (!(forwards ? code_decode(code, at, UINT64_MAX, call) : code_decode_before(code, at, call)) ||
            instruction_ends_flow(call))
            return false;
        if (instruction_calls(call))
            return call->kind == INSTRUCTION_CALL;
    }
    return false;
}

static struct function *small_function_at(struct flow *flow, uint64_t address)
{
    const struct piece *piece = vec_find_range(&flow->pieces, address);
    return piece && piece->start == address && piece->end - address <= SMALL ? &flow->functions.items[piece->function]
                                                                             : NULL;
}

static bool find_bracket(struct flow *flow, uint64_t syscall, struct bracket *bracket)
{
    struct instruction before, after;
    if (!find_call(&flow->code, syscall, false, &before) || !find_call(&flow->code, syscall, true, &after))
        return false;
    *bracket = (struct bracket){{instruction_end(&before), instruction_end(&after)}, before.target, after.target};
    /* The two are neighbours in the source. */
    return before.target < after.target && after.target - before.target <= SMALL &&
           small_function_at(flow, before.target) && small_function_at(flow, after.target);
}

static void protect_brackets(struct flow *flow)
{
    CLEANUP(map_deinit) struct map uses = {0};
    AUTO_VEC VEC(struct bracket) brackets = {0};
    vec_each (syscall, &flow->syscalls) {
        struct bracket bracket;
        if (find_bracket(flow, syscall->address, &bracket)) {
            vec_push(&brackets, bracket);
            map_set_number(&uses, bracket.opener, map_number(&uses, bracket.opener) + 1);
        }
    }
    vec_each (bracket, &brackets) {
        if (map_number(&uses, bracket->opener) < OFTEN)
            continue;
        code_mark_span(&flow->code, bracket->span, MARK_FORBIDDEN);
        small_function_at(flow, bracket->opener)->flaw = small_function_at(flow, bracket->closer)->flaw =
            "threads are cancelled inside it, and could not be unwound from a trampoline";
    }
}

void protect_cancellation(struct flow *flow)
{
    protect_brackets(flow);
    vec_each (syscall, &flow->syscalls) {
        const struct piece *piece = vec_find_range(&flow->pieces, syscall->address);
        struct function *function = piece ? small_function_at(flow, piece->start) : NULL;
        if (function && function->has_labels && syscall->number < 0)
            function->flaw = "a signal handler checks whether a thread is inside it, to cancel the thread";
    }
}

/* A detached thread of musl ends that way, and a probe needs a stack. */
void protect_stackless_code(struct flow *flow)
{
    for (size_t i = 1; i < flow->syscalls.count; i++) {
        const struct syscall_site *unmap = &flow->syscalls.items[i - 1], *end = unmap + 1;
        if (unmap->number == SYS_munmap && end->number == SYS_exit && end->address - unmap->address < NEAR)
            code_mark_span(&flow->code, (struct span){unmap->address + 1, end->address + 1}, MARK_FORBIDDEN);
    }
}
