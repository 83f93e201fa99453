/* Finds the functions that have neither an FDE nor a symbol with a size, as in a stripped musl.
 *
 * Code sections hold data too, and patching data would do harm. So an address counts as a function only if a symbol
 * names it, if known code calls it or jumps to it, or if it is pointed to and what is there calls a known function. A
 * function reaches as far as its own branches and tables lead. */
#include "base/map.h"
#include "splice/steps.h"
#include "symbols/sort.h"

enum {
    MOST_ROUNDS = 8,
    LONGEST_TABLE = 4096,
    LONGEST_UNPROVEN = 64 << 10
};

struct discovery {
    struct flow *flow;
    struct map known; /* of starts */
    u64_vec starts;
    size_t explored; /* of `starts` */
    instruction_vec run;
};

/* Where the undescribed code around `address` ends; 0 if it is not in any. */
static uint64_t gap_end(const struct flow *flow, uint64_t address)
{
    if (code_marks(&flow->code, address) & (MARK_START | MARK_FORBIDDEN))
        return 0;
    const struct elf_area *area = vec_find_range(elf_code_areas(flow->file), address);
    if (!area || area->stubs || vec_find_range(&flow->pieces, address))
        return 0;
    size_t next = vec_lower_bound(&flow->pieces, start, address);
    return next < flow->pieces.count ? MIN(area->end, flow->pieces.items[next].start) : area->end;
}

static void add_start(struct discovery *discovery, uint64_t address)
{
    if (gap_end(discovery->flow, address) && !map_number(&discovery->known, address)) {
        map_set_number(&discovery->known, address, 1);
        vec_push(&discovery->starts, address);
    }
}

static uint64_t furthest_case(const struct flow *flow, const instruction_vec *run, struct span within)
{
    struct jump_origin origin = arch_jump_origin(run, run->count - 1);
    uint64_t furthest = 0, target;
    for (uint64_t i = 0; origin.shape == JUMP_TABLE && i < LONGEST_TABLE &&
                         read_table_entry(flow, origin.table, origin.table, i, &target) && span_holds(within, target);
         i++)
        furthest = MAX(furthest, target);
    return furthest;
}

/* Decodes the function at `start` into `run`, and returns its end; 0 if it is not made of instructions. A jump forward
 * that no conditional branch has passed may be a tail call, and is followed only over a short way. */
static uint64_t measure(struct discovery *discovery, uint64_t start, uint64_t limit)
{
    enum {
        SHORT_WAY = 4096
    };
    struct instruction instruction;
    uint64_t at = start, furthest = start;
    discovery->run.count = 0;
    while (at < limit && (at == start || !map_number(&discovery->known, at))) {
        if (!code_decode(&discovery->flow->code, at, limit, &instruction))
            return 0;
        vec_push(&discovery->run, instruction);
        at = instruction_end(&instruction);
        bool near = instruction.kind == INSTRUCTION_BRANCH ||
                    (instruction.kind == INSTRUCTION_JUMP && instruction.target - at < SHORT_WAY);
        if (near && instruction.target < limit && !map_number(&discovery->known, instruction.target))
            furthest = MAX(furthest, instruction.target);
        if (instruction.kind == INSTRUCTION_JUMP_INDIRECT)
            furthest = MAX(furthest, furthest_case(discovery->flow, &discovery->run, (struct span){start, limit}));
        if (instruction_ends_flow(&instruction) && at > furthest)
            break;
    }
    return at;
}

static void explore(struct discovery *discovery)
{
    while (discovery->explored < discovery->starts.count) {
        uint64_t start = discovery->starts.items[discovery->explored++];
        struct span span = {start, measure(discovery, start, gap_end(discovery->flow, start))};
        vec_each (instruction, &discovery->run)
            if (span.end && instruction_is_direct(instruction) &&
                (instruction->kind == INSTRUCTION_CALL || !span_holds(span, instruction->target)))
                add_start(discovery, instruction->target);
    }
}

static bool is_known_function(const struct discovery *discovery, uint64_t address)
{
    const struct piece *piece = vec_find_range(&discovery->flow->pieces, address);
    return piece ? piece->start == address
                 : map_number(&discovery->known, address) || flow_stub_target(discovery->flow, address);
}

/* Takes those of the sorted `pointers` that prove to be functions. One that lies inside another is a label there. */
static void adopt_pointed_to(struct discovery *discovery, const u64_vec *pointers, const span_vec *found)
{
    uint64_t covered = 0;
    vec_each (pointer, pointers) {
        uint64_t limit = MIN(gap_end(discovery->flow, *pointer), *pointer + LONGEST_UNPROVEN);
        if (*pointer < covered || !limit || vec_find_range(found, *pointer))
            continue;
        uint64_t end = measure(discovery, *pointer, limit);
        vec_each (instruction, &discovery->run) {
            if (end && instruction->length >= ARCH_JUMP_SIZE && instruction_is_direct(instruction) &&
                is_known_function(discovery, instruction->target)) {
                add_start(discovery, *pointer);
                covered = end;
            }
        }
    }
}

/* Measures every function against its final neighbours, and adds what they point to. */
static void measure_all(struct discovery *discovery, span_vec *found, u64_vec *pointers)
{
    bool fixed = elf_facts(discovery->flow->file)->fixed_address;
    vec_sort_by_key(&discovery->starts);
    found->count = 0;
    for (size_t i = 0; i < discovery->starts.count; i++) {
        uint64_t start = discovery->starts.items[i], limit = gap_end(discovery->flow, start);
        uint64_t end = measure(discovery, start,
                               i + 1 < discovery->starts.count ? MIN(limit, discovery->starts.items[i + 1]) : limit);
        if (!end)
            continue;
        vec_push(found, (struct span){start, end});
        vec_each (instruction, &discovery->run)
            if ((instruction->reference_kind == REFERENCE_ADDRESS ||
                 (fixed && instruction->reference_kind == REFERENCE_CONSTANT)) &&
                gap_end(discovery->flow, instruction->reference))
                vec_push(pointers, instruction->reference);
    }
    vec_sort_by_key(pointers);
}

static void gather_evidence(struct discovery *discovery, const u64_vec *data_pointers, u64_vec *pointers)
{
    const struct flow *flow = discovery->flow;
    add_start(discovery, elf_facts(flow->file)->entry);
    vec_each (range, elf_code_ranges(flow->file)) {
        if (!range->sized && range->symbols && range->symbols->kind != SYMBOL_LABEL)
            add_start(discovery, range->start);
        else if (!range->sized)
            vec_push(pointers, range->start);
    }
    vec_each (edge, &flow->code.edges) {
        uint64_t to = flow->code.span.start + edge->to;
        const struct piece *piece =
            gap_end(flow, to) ? vec_find_range(&flow->pieces, flow->code.span.start + edge->from) : NULL;
        /* Compilers let a branch that is never taken lead to the function's end. */
        if (piece && !piece->flaw && (to != piece->end || (code_marks(&flow->code, to) & MARK_CALLED)))
            add_start(discovery, to);
    }
    vec_each (reference, &flow->references)
        if (reference->kind != REFERENCE_MEMORY && gap_end(flow, reference->to))
            vec_push(pointers, reference->to);
    vec_each (pointer, data_pointers)
        if (gap_end(flow, *pointer))
            vec_push(pointers, *pointer);
}

/* All of these structures start with the address of their instruction or piece. */
static void restore_order(struct flow *flow)
{
    vec_sort_by_key(&flow->pieces);
    vec_sort_by_key(&flow->jumps);
    vec_sort_by_key(&flow->syscalls);
    vec_sort_by_key(&flow->stack_sites);
}

/* References are many, and the new ones few, so these are merged in from the back. */
static void merge_references(struct flow *flow, size_t old_count)
{
    AUTO_VEC VEC(struct reference) fresh = {0};
    if (flow->references.count > old_count)
        vec_append(&fresh, flow->references.items + old_count, flow->references.count - old_count);
    struct reference *all = flow->references.items;
    for (size_t to = flow->references.count; fresh.count;)
        all[--to] = old_count && all[old_count - 1].from > vec_last(&fresh)->from ? all[--old_count]
                                                                                  : fresh.items[--fresh.count];
}

static void add_pieces(struct discovery *discovery, const span_vec *found)
{
    struct flow *flow = discovery->flow;
    size_t old_references = flow->references.count;
    vec_each (span, found) {
        const struct code_range *range = vec_find_range(elf_code_ranges(flow->file), span->start);
        vec_push(&flow->pieces,
                 (struct piece){span->start, span->end, .range = range && range->start == span->start ? range : NULL});
        sweep_piece(flow, vec_last(&flow->pieces), &discovery->run);
    }
    restore_order(flow);
    merge_references(flow, old_references);
}

void discover_functions(struct flow *flow, const u64_vec *data_pointers)
{
    struct discovery discovery = {.flow = flow};
    AUTO_VEC u64_vec pointers = {0};
    AUTO_VEC span_vec found = {0};
    gather_evidence(&discovery, data_pointers, &pointers);
    for (int round = 0; round == 0 || discovery.explored < discovery.starts.count; round++) {
        explore(&discovery);
        measure_all(&discovery, &found, &pointers);
        if (round < MOST_ROUNDS)
            adopt_pointed_to(&discovery, &pointers, &found);
    }
    add_pieces(&discovery, &found);
    map_deinit(&discovery.known);
    vec_free(&discovery.starts);
    vec_free(&discovery.run);
}
