/* Finds, for each instruction, the line that the subject is on whenever control gets there, if that is always the
 * same. A mark that only repeats it needs no probe. That is most of the marks in a function that the subject was
 * inlined into, and all those in a loop that was inlined into the subject. */
#include "probe/lines.h"

/* A state is a copy and a line, or one of these. */
#define UNREACHED UINT64_MAX
#define MIXED (UINT64_MAX - 1)
#define OUTSIDE (UINT64_MAX - 2)

static uint64_t state_after(const struct line_mark *mark)
{
    return mark->step.kind == STEP_END ? OUTSIDE : (uint64_t)mark->step.copy << 32 | mark->step.line;
}

struct solver {
    const instruction_vec *code;
    uint64_t *before; /* for each instruction */
    uint64_t *after;  /* the state that its last mark sets, or UNREACHED */
    u32_vec work;
};

static void reach(struct solver *solver, uint64_t address, uint64_t state)
{
    size_t index = vec_lower_bound(solver->code, address, address);
    if (index == solver->code->count || solver->code->items[index].address != address)
        return;
    uint64_t old = solver->before[index], merged = old == UNREACHED || old == state ? state : MIXED;
    solver->before[index] = merged;
    if (merged != old)
        vec_push(&solver->work, index);
}

static void solve(struct solver *solver)
{
    while (solver->work.count) {
        uint32_t index = solver->work.items[--solver->work.count];
        const struct instruction *instruction = &solver->code->items[index];
        uint64_t state = solver->after[index] == UNREACHED ? solver->before[index] : solver->after[index];
        if (instruction->kind == INSTRUCTION_BRANCH || instruction->kind == INSTRUCTION_JUMP)
            reach(solver, instruction->target, state);
        if (!instruction_ends_flow(instruction))
            reach(solver, instruction_end(instruction), state);
    }
}

void drop_idle_marks(const struct container *container, line_mark_vec *marks)
{
    const instruction_vec *code = &container->code;
    AUTO_FREE uint64_t *before = memset(NEW_ARRAY(uint64_t, code->count), 0xff, code->count * sizeof(uint64_t));
    AUTO_FREE uint64_t *after = memset(NEW_ARRAY(uint64_t, code->count), 0xff, code->count * sizeof(uint64_t));
    struct solver solver = {code, before, after, {0}};
    vec_each (mark, marks)
        after[vec_lower_bound(code, address, mark->address)] = state_after(mark);
    reach(&solver, container->function->start, container->is_part ? MIXED : OUTSIDE);
    vec_each (instruction, code)
        if (instruction->address != container->function->start &&
            (code_marks(&container->file->flow->code, instruction->address) & MARK_PINNED))
            reach(&solver, instruction->address, MIXED);
    solve(&solver);
    vec_free(&solver.work);

    size_t kept = 0;
    uint64_t state = MIXED, address = 0;
    vec_each (mark, marks) {
        state = mark->address == address ? state : before[vec_lower_bound(code, address, mark->address)];
        address = mark->address;
        mark->before = state < OUTSIDE ? (uint32_t)state : NO_LINE;
        bool idle = state == state_after(mark) && mark->step.kind != STEP_CALL && !mark->step.level;
        state = state_after(mark);
        if (!idle)
            marks->items[kept++] = *mark;
    }
    marks->count = kept;
}
