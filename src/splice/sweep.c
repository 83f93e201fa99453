/* Decodes code from start to end, and notes all that each instruction says about the rest. */
#include <sys/syscall.h>

#include "splice/steps.h"

static void note_edge(struct flow *flow, const struct instruction *instruction)
{
    struct code_map *code = &flow->code;
    if (!span_holds(code->span, instruction->target))
        return;
    code_mark(code, instruction->target, MARK_TARGET | (instruction->kind == INSTRUCTION_CALL ? MARK_CALLED : 0));
    vec_push(&code->edges,
             (struct edge){instruction->address - code->span.start, instruction->target - code->span.start});
}

static void note_reference(struct flow *flow, const struct instruction *instruction)
{
    const struct elf_facts *facts = elf_facts(flow->file);
    if (span_holds(facts->extent, instruction->reference) &&
        (instruction->reference_kind != REFERENCE_CONSTANT || facts->fixed_address))
        vec_push(&flow->references, (struct reference){instruction->address, instruction->reference,
                                                       instruction->reference_kind, instruction->kind});
}

static void mark_instruction(struct code_map *code, const struct instruction *instruction)
{
    code_mark(code, instruction->address, MARK_START);
    if (instruction->padding)
        code_mark_span(code, (struct span){instruction->address, instruction_end(instruction)}, MARK_PADDING);
    if (instruction_ends_flow(instruction))
        code_mark(code, instruction_end(instruction), MARK_BREAK);
}

static void note_idiom(struct flow *flow, struct piece *piece, const instruction_vec *run, size_t at)
{
    const struct instruction *instruction = &run->items[at];
    if (instruction->kind == INSTRUCTION_JUMP_INDIRECT) {
        vec_push(&flow->jumps, (struct indirect_jump){instruction->address, arch_jump_origin(run, at)});
    } else if (instruction->kind == INSTRUCTION_SYSCALL) {
        vec_push(&flow->syscalls, (struct syscall_site){instruction->address, arch_constant_syscall(run, at)});
        if (vec_last(&flow->syscalls)->number == SYS_rt_sigreturn)
            piece->flaw = "it returns from signal handlers, and unwinders know it by its bytes";
    } else if (instruction->loads_stack) {
        struct stack_site site = {instruction->address, arch_stack_move(run, at)};
        if (site.move != STACK_STAYS)
            vec_push(&flow->stack_sites, site);
    }
}

void sweep_piece(struct flow *flow, struct piece *piece, instruction_vec *run)
{
    run->count = 0;
    for (uint64_t at = piece->start; at < piece->end;) {
        vec_reserve(run, run->count + 1);
        struct instruction *instruction = &run->items[run->count];
        if (!code_decode(&flow->code, at, piece->end, instruction)) {
            /* The rest is still read, for what it may lead to elsewhere. */
            piece->flaw = "it holds bytes that are not instructions";
            at++;
            continue;
        }
        run->count++;
        at = instruction_end(instruction);
        mark_instruction(&flow->code, instruction);
        if (instruction_is_direct(instruction))
            note_edge(flow, instruction);
        else if (instruction->reference_kind != REFERENCE_NONE)
            note_reference(flow, instruction);
    }
    for (size_t i = 0; i < run->count; i++)
        note_idiom(flow, piece, run, i);
    if (piece->range && piece->range->fde && piece->range->fde->signal_frame)
        piece->flaw = "it returns from signal handlers, and unwinders know it by its bytes";
}

/* A gap may hold data, so nothing in it is taken for an edge that could be patched. It may as well hold code, so all
 * that it seems to lead to is pinned. */
void sweep_gap(struct flow *flow, struct span gap)
{
    struct code_map *code = &flow->code;
    struct instruction instruction;
    uint64_t at = gap.start;
    for (; code_decode(code, at, gap.end, &instruction) && instruction.padding; at = instruction_end(&instruction))
        mark_instruction(code, &instruction);
    code_mark_span(code, (struct span){at, gap.end}, MARK_FORBIDDEN);
    while (at < gap.end) {
        if (!code_decode(code, at, gap.end, &instruction)) {
            at++;
            continue;
        }
        at = instruction_end(&instruction);
        if (instruction_is_direct(&instruction))
            code_mark(code, instruction.target, MARK_PINNED);
        else if (instruction.reference_kind == REFERENCE_ADDRESS)
            code_mark(code, instruction.reference, MARK_PINNED);
    }
}
