#include "splice/flow.h"

#include "base/text.h"
#include "splice/steps.h"

enum {
    LARGEST_CODE = 1 << 30
};

static struct error *load_code(struct flow *flow)
{
    const elf_area_vec *areas = elf_code_areas(flow->file);
    struct code_map *code = &flow->code;
    if (areas->count)
        code->span = (struct span){areas->items[0].start, vec_last(areas)->end};
    size_t size = code->span.end - code->span.start, available = 0;
    struct span extent = elf_facts(flow->file)->extent;
    if (size > LARGEST_CODE || extent.end - extent.start > ARCH_JUMP_REACH)
        return error_new("%s is too large to probe: the limits are 1 GB of code and 2 GB in all",
                         elf_facts(flow->file)->path);
    code->marks = allocate(size, 1);
    code->bytes = elf_bytes(flow->file, code->span.start, &available);
    if (code->bytes && available >= size)
        return NULL;
    code->bytes = flow->own_bytes = allocate(size, 1);
    vec_each (area, areas) {
        const uint8_t *bytes = elf_bytes(flow->file, area->start, &available);
        if (bytes)
            memcpy(flow->own_bytes + (area->start - code->span.start), bytes, MIN(available, area->end - area->start));
    }
    return NULL;
}

static void sweep_described_code(struct flow *flow)
{
    AUTO_VEC instruction_vec scratch = {0};
    vec_each (range, elf_code_ranges(flow->file)) {
        if (range->sized && range->end > range->start) {
            vec_push(&flow->pieces, (struct piece){.start = range->start, .end = range->end, .range = range});
            sweep_piece(flow, vec_last(&flow->pieces), &scratch);
        }
    }
}

static void sweep_gaps(struct flow *flow)
{
    size_t next = 0;
    uint64_t at = flow->code.span.start;
    vec_each (area, elf_code_areas(flow->file)) {
        code_mark_span(&flow->code, (struct span){at, area->start}, MARK_FORBIDDEN);
        for (at = area->start; next < flow->pieces.count && flow->pieces.items[next].start < area->end; next++) {
            sweep_gap(flow, (struct span){at, flow->pieces.items[next].start});
            at = flow->pieces.items[next].end;
        }
        sweep_gap(flow, (struct span){at, area->end});
        at = area->end;
    }
}

struct error *flow_create(struct elf_file *file, struct flow **result)
{
    struct flow *flow = NEW(struct flow);
    flow->file = file;
    struct error *error = load_code(flow);
    if (error) {
        flow_destroy(flow);
        return error;
    }
    AUTO_VEC u64_vec pointers = {0};
    sweep_described_code(flow);
    find_code_pointers(flow, &pointers);
    discover_functions(flow, &pointers);
    sweep_gaps(flow);
    mark_named_addresses(flow, &pointers);
    group_pieces(flow);
    mark_indirect_targets(flow);
    protect_cancellation(flow);
    protect_stackless_code(flow);
    vec_each (piece, &flow->pieces)
        if (flow->functions.items[piece->function].flaw)
            code_mark_span(&flow->code, (struct span){piece->start, piece->end}, MARK_FORBIDDEN);
    *result = flow;
    return NULL;
}

void flow_destroy(struct flow *flow)
{
    if (!flow)
        return;
    free(flow->code.marks);
    free(flow->own_bytes);
    vec_free(&flow->code.edges);
    vec_free(&flow->pieces);
    vec_free(&flow->functions);
    vec_free(&flow->references);
    vec_free(&flow->jumps);
    vec_free(&flow->syscalls);
    vec_free(&flow->stack_sites);
    free(flow);
}

const struct function *flow_function_at(const struct flow *flow, uint64_t address)
{
    const struct piece *piece = vec_find_range(&flow->pieces, address);
    return piece ? &flow->functions.items[piece->function] : NULL;
}

uint64_t flow_entry(const struct flow *flow, const struct function *function)
{
    uint64_t end = flow_first_piece(flow, function)->end;
    struct instruction first;
    bool marked =
        code_decode(&flow->code, function->start, end, &first) && first.landing_mark && instruction_end(&first) < end;
    return marked ? instruction_end(&first) : function->start;
}

const struct relocation *flow_slot_target(const struct flow *flow, uint64_t slot)
{
    const relocation_vec *relocations = elf_relocations(flow->file);
    size_t index = vec_lower_bound(relocations, slot, slot);
    bool found = index < relocations->count && relocations->items[index].slot == slot;
    return found && relocations->items[index].linkage ? &relocations->items[index] : NULL;
}

const struct relocation *flow_stub_target(const struct flow *flow, uint64_t address)
{
    const struct elf_area *area = vec_find_range(elf_code_areas(flow->file), address);
    struct instruction jump;
    if (!area || vec_find_range(&flow->pieces, address) || !code_decode(&flow->code, address, area->end, &jump) ||
        (jump.landing_mark && !code_decode(&flow->code, instruction_end(&jump), area->end, &jump)))
        return NULL;
    bool through_slot = jump.kind == INSTRUCTION_JUMP_INDIRECT && jump.reference_kind == REFERENCE_MEMORY;
    return through_slot ? flow_slot_target(flow, jump.reference) : NULL;
}

static bool names_vdso_function(const struct flow *flow, uint64_t address)
{
    static const char prefix[] = "__vdso_";
    size_t available = 0;
    const uint8_t *bytes = elf_bytes(flow->file, address, &available);
    return bytes && available >= sizeof prefix && memcmp(bytes, prefix, strlen(prefix)) == 0;
}

/* A resolver is not run, and its result is not read: only the function that it chose is ever called, so probing all
 * that it names gives the same counts. That also works before the loader has called it. */
bool flow_ifunc_choices(const struct flow *flow, uint64_t resolver, u64_vec *choices)
{
    const struct function *function = flow_function_at(flow, resolver);
    size_t before = choices->count;
    for (const struct piece *piece = function ? flow_first_piece(flow, function) : NULL; piece;
         piece = flow_next_piece(flow, piece)) {
        const struct reference *end = flow->references.items + flow->references.count;
        for (const struct reference *reference =
                 flow->references.items + vec_lower_bound(&flow->references, from, piece->start);
             reference < end && reference->from < piece->end; reference++) {
            const struct relocation *slot =
                reference->use == INSTRUCTION_PLAIN ? flow_slot_target(flow, reference->to) : NULL;
            uint64_t address = slot ? slot->target : reference->to;
            const struct function *choice = flow_function_at(flow, address);
            if (choice && choice->start == address && choice != function)
                vec_push(choices, address);
            else if (names_vdso_function(flow, reference->to))
                return false;
        }
    }
    return choices->count > before;
}
