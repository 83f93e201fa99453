/* What each statement of a compiled function means to one subject: one of its lines, or the end of an inlined copy.
 *
 * A statement of a function that was inlined into the subject stands for the line that calls it. */
#include "probe/lines.h"
#include "symbols/sort.h"

struct view {
    const struct container *container;
    const struct body *body;
    uint32_t subject;
    uint32_t *copy_of;        /* for each instance, the innermost copy of the subject that it is in, or NO_INSTANCE */
    uint32_t *via;            /* and the call in that copy which it is part of, or NO_INSTANCE for the copy itself */
    bool has_unmarked;        /* some line of its own is known only by its instructions */
    bool *announced;          /* for each copy, whether there is such a mark as `entry_marks` means */
    bool inlined;             /* there is an inlined copy */
    bool entry_marks;         /* and the compiler marks where those are entered */
    struct map own_lines;     /* those with a mark */
    struct map working_lines; /* those with more than jumps */
};

static bool is_at_name(const struct view *view, const struct statement *statement)
{
    const struct source_function *source = view->body->instances.items[statement->instance].source;
    bool heading = statement->address == view->body->instances.items[0].entry &&
                   (statement == view->body->statements.items || statement[-1].address != statement->address);
    return statement->marked && statement->at.line == source->definition.line && statement->column &&
           statement->column == source->column && !heading;
}

static uint64_t line_key(struct source_line at)
{
    const uint64_t parts[] = {(uintptr_t)at.file, at.line};
    return hash_bytes(parts, sizeof parts);
}

/* Whether the instruction that many after the statement's first is a jump within the function. */
static bool jumps_after(const struct view *view, const struct statement *statement, size_t count)
{
    const struct container *container = view->container;
    size_t index = vec_lower_bound(&container->code, address, statement->address) + count;
    return index < container->code.count && container->code.items[index].kind == INSTRUCTION_JUMP &&
           flow_function_at(container->file->flow, container->code.items[index].target) == container->function;
}

/* LLVM gives the jump that closes a block the line of some statement in it. Unoptimised, gcc goes back to the line of
 * a `return` once the destructors have run, to fetch the result and jump out. Neither runs the statement again. */
static bool only_jumps_on(const struct view *view, const struct statement *statement)
{
    if (!statement->marked)
        return jumps_after(view, statement, 0) && map_number(&view->working_lines, line_key(statement->at));
    const struct statement *first = view->body->statements.items, *before = statement;
    if (view->body->optimised || !(jumps_after(view, statement, 0) || jumps_after(view, statement, 1)))
        return false;
    while (before > first && before[-1].at.line > statement->at.line)
        before--;
    return before > first && before < statement && before[-1].at.line == statement->at.line &&
           before[-1].column == statement->column;
}

static void survey(struct view *view)
{
    for (uint32_t i = 0; i < view->body->instances.count; i++) {
        uint32_t parent = view->body->instances.items[i].parent;
        bool is_copy = subject_of(view->container, i) == view->subject;
        view->copy_of[i] = is_copy ? i : i ? view->copy_of[parent] : NO_INSTANCE;
        view->via[i] = is_copy || !i ? NO_INSTANCE : view->via[parent] == NO_INSTANCE ? i : view->via[parent];
        view->inlined |= is_copy && i && !is_rejoined_part(view->container, i);
    }
    vec_each (statement, &view->body->statements) {
        if (statement->marked && view->copy_of[statement->instance] == statement->instance) {
            map_set_number(&view->own_lines, line_key(statement->at), 1);
            view->entry_marks |= view->inlined && is_at_name(view, statement);
            view->announced[statement->instance] |= is_at_name(view, statement);
        }
        view->has_unmarked |= !statement->marked && view->copy_of[statement->instance] == statement->instance;
        if (!statement->marked && !jumps_after(view, statement, 0))
            map_set_number(&view->working_lines, line_key(statement->at), 1);
    }
}

/* A cold part, and the second half of a split function, start with a mark for the function's first line. */
static bool only_repeats_heading(const struct view *view, const struct statement *statement)
{
    const struct body *body = view->body;
    if (!statement->marked)
        return false;
    const struct instance *whole = &body->instances.items[0];
    bool first_here = statement == body->statements.items || statement[-1].address != statement->address;
    const struct piece *piece = vec_find_range(&view->container->file->flow->pieces, statement->address);
    if (first_here && piece && piece->start == statement->address && statement->instance == 0) {
        const struct statement *heading =
            &body->statements
                 .items[MIN(vec_lower_bound(&body->statements, address, whole->entry), body->statements.count - 1)];
        return piece->start == whole->entry ? view->container->is_part : statement->at.line <= heading->at.line;
    }
    for (uint32_t i = 1; is_at_name(view, statement) && i < body->instances.count; i++)
        if (body->instances.items[i].entry == statement->address && view->copy_of[i] == i &&
            is_rejoined_part(view->container, i))
            return true;
    return false;
}

static void add_end(const struct view *view, uint64_t address, line_mark_vec *marks)
{
    vec_push(marks, (struct line_mark){address, {STEP_END, view->subject, NO_LINE, 0, 0}, 0, NO_LINE});
}

/* Whether the address is among a few instructions of an inlined call that were moved away from the rest. */
static bool is_stray(const struct view *view, const struct instance *call, uint64_t address)
{
    const instruction_vec *code = &view->container->code;
    for (uint32_t r = 0; call->range_count > 1 && r < call->range_count; r++) {
        struct span range = view->body->ranges.items[call->first_range + r];
        if (!span_holds(range, address))
            continue;
        size_t i = vec_lower_bound(code, address, range.start);
        while (i < code->count && code->items[i].address < range.end &&
               (code->items[i].kind == INSTRUCTION_PLAIN || code->items[i].kind == INSTRUCTION_JUMP))
            i++;
        return i == code->count || code->items[i].address >= range.end;
    }
    return false;
}

/* A callee's mark stands for the calling line, unless that has a mark of its own, which is in the right place. Nor does
 * it outside the code of that call: whose it is was then only guessed. */
static bool stands_for_call(const struct view *view, const struct statement *statement, uint32_t via)
{
    const struct instance *call = &view->body->instances.items[via];
    if (map_number(&view->own_lines, line_key(call->call)) ||
        (view->own_lines.count && !view->has_unmarked && is_stray(view, call, statement->address)))
        return false;
    uint32_t holder = statement->marked ? body_instance_at(view->body, statement->address) : statement->instance;
    return holder != NO_INSTANCE && view->via[holder] == via;
}

/* gcc may lose the entry mark of one copy and keep those of the others. */
static bool is_unannounced(const struct view *view, uint32_t copy)
{
    const struct instance *instance = &view->body->instances.items[copy];
    return !instance->entry_known && !view->announced[copy] && view->copy_of[instance->parent] == NO_INSTANCE;
}

static void add_statement(const struct view *view, const struct statement *statement, line_mark_vec *marks)
{
    uint32_t copy = view->copy_of[statement->instance], via = view->via[statement->instance];
    if (copy == NO_INSTANCE) {
        add_end(view, statement->address, marks);
        return;
    }
    struct source_line at = via == NO_INSTANCE ? statement->at : view->body->instances.items[via].call;
    if (!at.file || !at.line || only_repeats_heading(view, statement) ||
        (via == NO_INSTANCE ? only_jumps_on(view, statement) : !stands_for_call(view, statement, via)))
        return;
    bool call = view->entry_marks && via == NO_INSTANCE && is_at_name(view, statement);
    bool one_copy = !view->inlined || (view->entry_marks && !is_unannounced(view, copy));
    struct line_step step = {call ? STEP_CALL : STEP_LINE, view->subject,
                             line_number(view->container->set, view->subject, at), one_copy ? 0 : copy, 0};
    vec_push(marks, (struct line_mark){statement->address, step, statement->column, NO_LINE});
}

/* A block gets no row if it has the line of the one laid out before it, though others may jump there. */
static void add_unmarked_block(const struct view *view, const struct statement *before, uint64_t address,
                               line_mark_vec *marks)
{
    const struct probe_file *file = view->container->file;
    if (before->marked || !(code_marks(&file->flow->code, address) & (MARK_TARGET | MARK_PINNED)) ||
        elf_line_at(file->elf, address).line != before->at.line)
        return;
    struct statement continued = *before;
    continued.address = address;
    add_statement(view, &continued, marks);
}

static void add_statements(const struct view *view, line_mark_vec *marks)
{
    const struct body *body = view->body;
    const struct statement *next = body->statements.items, *end = next + body->statements.count;
    bool in_copy = false; /* since the last branch */
    vec_each (instruction, &view->container->code) {
        bool any = false;
        for (; next < end && next->address <= instruction->address; next++, any = true) {
            bool outside = view->copy_of[next->instance] == NO_INSTANCE;
            /* An instruction of the caller's that was scheduled among those of a copy with marks does not end it. */
            if (next->address == instruction->address && !(outside && in_copy && !next->marked))
                add_statement(view, next, marks);
            in_copy = next->marked ? !outside : in_copy;
        }
        if (!any && next > body->statements.items)
            add_unmarked_block(view, next - 1, instruction->address, marks);
        in_copy &= instruction->kind == INSTRUCTION_PLAIN;
    }
}

/* The rest of the statement that an inlined copy is part of has no mark. It must not count as the copy's last line,
 * at least not where it may take long. */
static void end_before_calls(const struct view *view, line_mark_vec *marks)
{
    vec_each (instruction, &view->container->code) {
        bool leaves = instruction->kind == INSTRUCTION_JUMP &&
                      flow_function_at(view->container->file->flow, instruction->target) != view->container->function;
        if (!instruction_calls(instruction) && instruction->kind != INSTRUCTION_SYSCALL && !leaves)
            continue;
        uint32_t instance = body_instance_at(view->body, instruction->address);
        if (instance != NO_INSTANCE && view->copy_of[instance] == NO_INSTANCE)
            add_end(view, instruction->address, marks);
    }
}

/* With no mark for its entry, a copy is taken to be entered wherever its first statement is, which unrolling repeats.
 */
static bool guess_entries(const struct view *view, line_mark_vec *marks)
{
    bool guessed = false;
    AUTO_FREE const struct line_mark **first = NEW_ARRAY(const struct line_mark *, view->body->instances.count);
    vec_each (mark, marks)
        if (mark->step.kind != STEP_END && mark->step.copy && !first[mark->step.copy] &&
            mark->address >= view->body->instances.items[mark->step.copy].entry)
            first[mark->step.copy] = mark;
    vec_each (mark, marks) {
        const struct line_mark *entry = mark->step.kind != STEP_END ? first[mark->step.copy] : NULL;
        if (entry && entry->step.line == mark->step.line && entry->column == mark->column)
            mark->step.kind = STEP_BEGIN;
        guessed |= entry != NULL;
    }
    return guessed;
}

void find_line_marks(const struct container *container, uint32_t subject, line_mark_vec *marks)
{
    AUTO_FREE uint32_t *copy_of = NEW_ARRAY(uint32_t, container->body->instances.count);
    AUTO_FREE uint32_t *via = NEW_ARRAY(uint32_t, container->body->instances.count);
    AUTO_FREE bool *announced = NEW_ARRAY(bool, container->body->instances.count);
    struct view view = {container, container->body, subject, copy_of, via, .announced = announced};
    survey(&view);
    add_statements(&view, marks);
    if (copy_of[0] == NO_INSTANCE)
        end_before_calls(&view, marks);
    vec_sort_by_key(marks);
    struct line_subject *entry = &container->set->catalog->lines.subjects.items[subject];
    if (view.entry_marks)
        find_line_levels(container, subject, marks);
    bool guessed = view.inlined && guess_entries(&view, marks);
    entry->calls_estimated |= view.body->marks_statements ? guessed && view.body->optimised : view.inlined;
    entry->optimised |= view.body->optimised;
    /* gcc marks a coroutine's first line all over, so that cannot show where a copy is entered. */
    entry->calls_estimated |= container->resumes && view.body->optimised && view.body->marks_statements;
    for (uint32_t i = 0; i < view.body->instances.count; i++) {
        entry->compiled += !i && copy_of[i] == i;
        bool is_inlined_copy = i && copy_of[i] == i && !is_rejoined_part(container, i);
        entry->inlined += is_inlined_copy;
        /* Having inlined a recursion, gcc makes a loop of some of its calls. */
        entry->calls_estimated |= is_inlined_copy && copy_of[view.body->instances.items[i].parent] != NO_INSTANCE;
    }
    map_deinit(&view.own_lines);
    map_deinit(&view.working_lines);
}
