/* Writes a trampoline for each window and each detour.
 *
 *     window, for each instruction:   [AT_CALL probes] loop: [BEFORE probes] instruction [AFTER probes]   ... jmp back
 *     detour:                 arrive: [AT_CALL probes] loop: [BEFORE probes] jmp instruction
 *
 * Every other jump out of a trampoline goes to the original code, at the start of a window or outside all of them. So
 * any subset of the patches is a correct program, and a thread soon leaves the trampolines once they are undone. */
#include "splice/planner.h"

struct writer {
    const struct planner *planner;
    const site_list *sites;
    struct plan *plan;
    struct map arrive_labels; /* by a detour's address */
    struct map loop_labels;   /* by an AT_CALL site's address */
    struct map loop_heads;    /* that address, by the address of a branch that skips the site */
};

static struct place new_label(struct writer *writer)
{
    vec_push(&writer->plan->code.labels, 0);
    return (struct place){PLACE_LABEL, writer->plan->code.labels.count - 1};
}

/* The label that `labels` has for `address`, which is made at its first use. */
static struct place label_for(struct writer *writer, struct map *labels, uint64_t address)
{
    if (!map_number(labels, address))
        map_set_number(labels, address, new_label(writer).value + 1);
    return (struct place){PLACE_LABEL, map_number(labels, address) - 1};
}

static void bind(struct writer *writer, struct place label)
{
    writer->plan->code.labels.items[label.value] = writer->plan->code.bytes.count;
}

static struct place way_to(struct writer *writer, uint64_t address)
{
    if (planner_uses(writer->planner, address) & USE_DETOUR)
        return label_for(writer, &writer->arrive_labels, address);
    return (struct place){PLACE_MODULE, address};
}

static struct place target_of(struct writer *writer, const struct instruction *instruction)
{
    uint64_t head = map_number(&writer->loop_heads, instruction->address);
    return head ? label_for(writer, &writer->loop_labels, head) : way_to(writer, instruction->target);
}

/* The sites from `next` on that are at one instruction. */
struct cursor {
    size_t next;
    const struct instruction *instruction;
};

static const struct site *peek(const struct writer *writer, const struct cursor *cursor, enum moment moment)
{
    const struct site *site = cursor->next < writer->sites->count ? writer->sites->items[cursor->next] : NULL;
    return site && site->address == cursor->instruction->address && site->moment == moment ? site : NULL;
}

static void write_probes(struct writer *writer, struct cursor *cursor, enum moment moment)
{
    for (const struct site *site; (site = peek(writer, cursor, moment)); cursor->next++)
        arch_write_probe(&writer->plan->code, &site->call, cursor->instruction);
}

static void write_arrival(struct writer *writer, struct cursor *cursor)
{
    write_probes(writer, cursor, AT_CALL);
    if (map_number(&writer->loop_labels, cursor->instruction->address))
        bind(writer, label_for(writer, &writer->loop_labels, cursor->instruction->address));
    write_probes(writer, cursor, BEFORE);
}

static void write_instruction(struct writer *writer, struct cursor *cursor)
{
    struct code_writer *code = &writer->plan->code;
    const struct instruction *instruction = cursor->instruction;
    struct place target = instruction_is_direct(instruction) ? target_of(writer, instruction) : (struct place){0};
    write_arrival(writer, cursor);
    if (peek(writer, cursor, WHEN_TAKEN)) {
        struct place not_taken = new_label(writer);
        arch_write_fork(code, instruction, not_taken);
        write_probes(writer, cursor, WHEN_TAKEN);
        arch_write_jump(code, target);
        bind(writer, not_taken);
    } else {
        arch_write_moved(code, instruction, target);
    }
    write_probes(writer, cursor, AFTER);
}

static void add_patches(struct plan *plan, const struct window *window)
{
    struct span span = {window->start, window->end};
    uint64_t offset = plan->code.bytes.count;
    if (window->springboard) {
        vec_push(&plan->patches, (struct planned_patch){window->springboard, PATCH_SPRINGBOARD, span, offset});
        vec_push(&plan->patches, (struct planned_patch){window->start, PATCH_SHORT_JUMP, span, window->springboard});
    } else {
        vec_push(&plan->patches, (struct planned_patch){window->start, PATCH_JUMP, span, offset});
    }
}

static void write_window(struct writer *writer, const struct window *window, size_t *next_site)
{
    struct plan *plan = writer->plan;
    struct instruction instruction;
    struct cursor cursor = {*next_site, &instruction};
    add_patches(plan, window);
    for (uint64_t at = window->start; code_decode(writer->planner->code, at, window->code_end, &instruction);
         at = instruction_end(&instruction)) {
        if (at != window->start)
            vec_push(&plan->moves, (struct relocated_pc){at, plan->code.bytes.count});
        write_instruction(writer, &cursor);
    }
    if (!window->closed)
        arch_write_jump(&plan->code, way_to(writer, window->end));
    *next_site = cursor.next;
}

static void write_detour(struct writer *writer, size_t *next_site)
{
    struct instruction instruction = {.address = writer->sites->items[*next_site]->address};
    struct cursor cursor = {*next_site, &instruction};
    code_decode(writer->planner->code, instruction.address, UINT64_MAX, &instruction);
    bind(writer, label_for(writer, &writer->arrive_labels, instruction.address));
    write_arrival(writer, &cursor);
    arch_write_jump(&writer->plan->code, (struct place){PLACE_MODULE, instruction.address});
    writer->plan->detours++;
    *next_site = cursor.next;
}

static int compare_patches(const void *a, const void *b)
{
    const struct planned_patch *one = a, *other = b;
    return one->kind != other->kind ? COMPARE(one->kind, other->kind) : COMPARE(one->address, other->address);
}

void write_trampolines(const struct planner *planner, const site_list *sites, struct plan *plan)
{
    struct writer writer = {.planner = planner, .sites = sites, .plan = plan};
    vec_each (site, sites) {
        for (size_t i = 0; i < (*site)->loop_count; i++) {
            map_set_number(&writer.loop_heads, (*site)->loops[i], (*site)->address);
            label_for(&writer, &writer.loop_labels, (*site)->address);
        }
    }
    /* Both are in order of address, and a site that is in no window is a detour's. */
    size_t next_site = 0;
    for (size_t i = 0; i <= planner->windows.count; i++) {
        uint64_t start = i < planner->windows.count ? planner->windows.items[i].start : UINT64_MAX;
        while (next_site < sites->count && sites->items[next_site]->address < start)
            write_detour(&writer, &next_site);
        if (i < planner->windows.count)
            write_window(&writer, &planner->windows.items[i], &next_site);
    }
    vec_sort(&plan->patches, compare_patches);
    map_deinit(&writer.arrive_labels);
    map_deinit(&writer.loop_labels);
    map_deinit(&writer.loop_heads);
}
