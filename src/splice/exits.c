#include "splice/exits.h"

struct walk {
    const struct flow *flow;
    const struct function *function;
    const struct piece *piece;
    struct outline *outline;
};

/* With no rule to say otherwise, it may be. */
static bool frame_is_empty(const struct walk *walk, uint64_t address)
{
    const struct fde *fde = walk->piece->range ? walk->piece->range->fde : NULL;
    if (!fde || address >= fde->end)
        return true;
    struct cfa_rule rule = fde_cfa_at(walk->flow->file, fde, address);
    return rule.known && arch_frame_is_empty(rule.reg, rule.offset);
}

static void add_tail(const struct walk *walk, uint64_t address, enum moment moment, uint64_t target)
{
    vec_push(&walk->outline->exits,
             (struct function_exit){address, moment, EXIT_TAIL, target, flow_stub_target(walk->flow, target), false});
}

static bool ends_own_piece(const struct walk *walk, uint64_t address)
{
    for (const struct piece *piece = flow_first_piece(walk->flow, walk->function); piece;
         piece = flow_next_piece(walk->flow, piece))
        if (address == piece->end)
            return true;
    return false;
}

static void visit_direct(const struct walk *walk, const struct instruction *jump)
{
    if (jump->target >= walk->function->start && jump->target <= walk->outline->entry) {
        vec_push(&walk->outline->loops, jump->address);
        return;
    }
    if (jump->target >= walk->piece->start && jump->target < walk->piece->end)
        return;
    const struct function *callee = flow_function_at(walk->flow, jump->target);
    /* Compilers let a branch that is never taken lead to the function's end. */
    bool nowhere = ends_own_piece(walk, jump->target) && (!callee || !frame_is_empty(walk, jump->address));
    if (callee != walk->function && !nowhere)
        add_tail(walk, jump->address, jump->kind == INSTRUCTION_BRANCH ? WHEN_TAKEN : BEFORE, jump->target);
}

static bool jumps_to_own_label(const struct walk *walk, struct jump_origin origin)
{
    return (origin.shape == JUMP_TABLE && !walk->function->opaque) ||
           flow_is_label_table(walk->flow, walk->function, origin.table);
}

/* A case of a switch may be a `ret` and nothing else, with other code right behind it. */
static bool is_lone_case(const struct walk *walk, const struct instruction *ret)
{
    const struct code_map *code = &walk->flow->code;
    return ret->length < ARCH_SHORT_JUMP_SIZE && ret->address != walk->outline->entry && !walk->function->opaque &&
           (code_marks(code, ret->address) & MARK_PINNED) && !(code_marks(code, instruction_end(ret)) & MARK_PADDING);
}

/* Such a return is seen at the jumps that lead to it. */
static void visit_return(const struct walk *walk, const struct instruction *ret)
{
    const struct flow *flow = walk->flow;
    size_t before = walk->outline->exits.count;
    for (const struct piece *piece = flow_first_piece(flow, walk->function); piece && is_lone_case(walk, ret);
         piece = flow_next_piece(flow, piece))
        for (size_t i = vec_lower_bound(&flow->jumps, address, piece->start);
             i < flow->jumps.count && flow->jumps.items[i].address < piece->end; i++)
            vec_push(&walk->outline->exits, (struct function_exit){.address = flow->jumps.items[i].address,
                                                                   .moment = BEFORE,
                                                                   .kind = EXIT_BY_TABLE,
                                                                   .target = ret->address});
    vec_push(&walk->outline->exits, (struct function_exit){.address = ret->address,
                                                           .moment = BEFORE,
                                                           .kind = EXIT_RETURN,
                                                           .direct_only = walk->outline->exits.count > before});
}

static void visit_indirect(const struct walk *walk, const struct instruction *jump)
{
    const struct flow *flow = walk->flow;
    const struct function *function = walk->function;
    size_t index = vec_lower_bound(&flow->jumps, address, jump->address);
    if (index == flow->jumps.count || !frame_is_empty(walk, jump->address))
        return;
    struct jump_origin origin = flow->jumps.items[index].origin;
    struct function_exit leave = {.address = jump->address, .moment = BEFORE, .kind = EXIT_INDIRECT};
    leave.import = jump->reference_kind == REFERENCE_MEMORY ? flow_slot_target(flow, jump->reference) : NULL;
    if (jumps_to_own_label(walk, origin))
        leave.kind = EXIT_RESTART;
    else if (leave.import)
        leave.kind = EXIT_TAIL;
    else if (function->opaque || function->has_labels || function->has_tables)
        leave.kind = EXIT_DOUBTFUL;
    if (leave.kind != EXIT_RESTART || function->restarts)
        vec_push(&walk->outline->exits, leave);
}

/* Assembly may run on into the next function. After a call or a system call, it is just that they do not return. */
static void visit_last(const struct walk *walk, const struct instruction *last)
{
    const struct code_map *code = &walk->flow->code;
    struct instruction next = *last;
    while (next.padding && next.address > walk->piece->start && code_decode_before(code, next.address, &next))
        continue;
    if ((next.kind != INSTRUCTION_PLAIN && next.kind != INSTRUCTION_BRANCH) || !frame_is_empty(walk, last->address))
        return;
    uint64_t at = instruction_end(last);
    while (!flow_function_at(walk->flow, at) && code_decode(code, at, code->span.end, &next) && next.padding)
        at = instruction_end(&next);
    const struct function *callee = flow_function_at(walk->flow, at);
    if (callee && callee != walk->function)
        add_tail(walk, last->address, AFTER, at);
}

static void walk_piece(const struct walk *walk)
{
    const struct code_map *code = &walk->flow->code;
    struct instruction instruction;
    for (uint64_t at = walk->piece->start; code_decode(code, at, walk->piece->end, &instruction);
         at = instruction_end(&instruction)) {
        if (code_marks(code, at) & (MARK_PADDING | MARK_FORBIDDEN))
            continue;
        if (instruction.kind == INSTRUCTION_RETURN)
            visit_return(walk, &instruction);
        else if (instruction.kind == INSTRUCTION_JUMP || instruction.kind == INSTRUCTION_BRANCH)
            visit_direct(walk, &instruction);
        else if (instruction.kind == INSTRUCTION_JUMP_INDIRECT)
            visit_indirect(walk, &instruction);
        if (instruction_end(&instruction) == walk->piece->end && !instruction_ends_flow(&instruction))
            visit_last(walk, &instruction);
    }
}

void flow_outline(const struct flow *flow, const struct function *function, struct outline *outline)
{
    struct walk walk = {flow, function, flow_first_piece(flow, function), outline};
    outline->entry = flow_entry(flow, function);
    outline->loops.count = outline->exits.count = 0;
    for (; walk.piece; walk.piece = flow_next_piece(flow, walk.piece))
        walk_piece(&walk);
}

void outline_deinit(struct outline *outline)
{
    vec_free(&outline->loops);
    vec_free(&outline->exits);
}
