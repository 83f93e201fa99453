/* Finds where control can go other than by a direct branch.
 *
 * A window is safe only if nothing leads into its middle, so it is harmless to find too many targets and harmful to
 * miss one. An indirect jump goes either to an address that was stored somewhere, or to one that it computes.
 *
 *  - A stored address is a return address (a call always ends its window), a landing pad, or was taken by an
 *    instruction or a word of data. All of those are pinned, without asking which jump uses them.
 *  - A sum of a base and a table entry is resolved without knowing the index's bounds: every address that the function
 *    refers to is read as a table, for as long as its entries lead to code.
 *  - A function with any other sum, or with a table that was not found, is opaque: all its instructions are pinned.
 *
 * What is then reached by nothing is padding, or else data, which must not be touched. */
#include <linux/rseq.h>

#include "base/map.h"
#include "splice/steps.h"

enum {
    LONGEST_TABLE = 1 << 16,
    MOST_BASES = 64,
    LONGEST_SEQUENCE = 4096
};

static bool read_data(const struct flow *flow, uint64_t address, void *into, size_t size)
{
    size_t available = 0;
    const uint8_t *bytes = elf_bytes(flow->file, address, &available);
    return bytes && available >= size && memcpy(into, bytes, size);
}

bool read_table_entry(const struct flow *flow, uint64_t table, uint64_t base, uint64_t index, uint64_t *target)
{
    int32_t offset = 0;
    bool readable = table && read_data(flow, table + index * sizeof offset, &offset, sizeof offset);
    *target = base + offset;
    return readable;
}

static uint64_t pointer_at(const struct flow *flow, uint64_t slot)
{
    const relocation_vec *relocations = elf_relocations(flow->file);
    size_t index = vec_lower_bound(relocations, slot, slot);
    uint64_t pointer = 0;
    if (index < relocations->count && relocations->items[index].slot == slot)
        return relocations->items[index].target;
    return read_data(flow, slot, &pointer, sizeof pointer) ? pointer : 0;
}

/* A table of functions may hold this one too, but no address inside it. */
static bool read_label_table(const struct flow *flow, const struct function *function, uint64_t table, bool *restarts)
{
    uint64_t entry = flow_entry(flow, function);
    bool labels = false, has_entry = false;
    for (uint64_t i = 0; table && i < LONGEST_TABLE && !(labels && !restarts); i++) {
        uint64_t target = pointer_at(flow, table + i * sizeof target);
        if (flow_function_at(flow, target) != function)
            break;
        labels |= target != function->start;
        has_entry |= target == entry;
    }
    if (restarts)
        *restarts |= labels && has_entry;
    return labels;
}

bool flow_is_label_table(const struct flow *flow, const struct function *function, uint64_t table)
{
    return read_label_table(flow, function, table, NULL);
}

/* The kernel aborts a restartable sequence only while the pc is inside it. Its descriptor is known by pointing to an
 * abort handler, which has a signature before it. */
static void protect_if_sequence(struct flow *flow, uint64_t slot, uint64_t pointer)
{
    struct code_map *code = &flow->code;
    uint32_t signature = 0;
    if (pointer - code->span.start >= sizeof signature)
        memcpy(&signature, code->bytes + (pointer - code->span.start) - sizeof signature, sizeof signature);
    uint64_t descriptor = slot - offsetof(struct rseq_cs, abort_ip), length;
    if (signature != ARCH_RSEQ_SIGNATURE ||
        !read_data(flow, descriptor + offsetof(struct rseq_cs, post_commit_offset), &length, sizeof length))
        return;
    uint64_t start = pointer_at(flow, descriptor + offsetof(struct rseq_cs, start_ip));
    code_mark_span(code, (struct span){start, start + MIN(length, LONGEST_SEQUENCE)}, MARK_FORBIDDEN);
    code_mark_span(code, (struct span){pointer - sizeof signature, pointer}, MARK_FORBIDDEN);
    code_mark(code, start + length, MARK_PINNED);
}

static void add_pointer(struct flow *flow, uint64_t slot, uint64_t pointer, u64_vec *pointers)
{
    if (span_holds(flow->code.span, pointer)) {
        vec_push(pointers, pointer);
        protect_if_sequence(flow, slot, pointer);
    }
}

void find_code_pointers(struct flow *flow, u64_vec *pointers)
{
    vec_each (relocation, elf_relocations(flow->file))
        add_pointer(flow, relocation->slot, relocation->target, pointers);
    if (!elf_facts(flow->file)->fixed_address)
        return;
    vec_each (area, elf_data_areas(flow->file)) {
        uint64_t start = ROUND_UP(area->start, sizeof(uint64_t)), word;
        size_t available = 0;
        const uint8_t *bytes = start < area->end ? elf_bytes(flow->file, start, &available) : NULL;
        for (size_t at = 0; bytes && at + sizeof word <= MIN(available, area->end - start); at += sizeof word) {
            memcpy(&word, bytes + at, sizeof word);
            add_pointer(flow, start + at, word, pointers);
        }
    }
}

static bool starts_instruction(const struct flow *flow, uint64_t address)
{
    return code_marks(&flow->code, address) & MARK_START;
}

void mark_named_addresses(struct flow *flow, const u64_vec *pointers)
{
    vec_each (pointer, pointers)
        if (starts_instruction(flow, *pointer))
            code_mark(&flow->code, *pointer, MARK_NAMED | MARK_PINNED);
    vec_each (symbol, elf_symbols(flow->file)) {
        if (symbol->exported && starts_instruction(flow, symbol->address))
            code_mark(&flow->code, symbol->address, MARK_NAMED | MARK_PINNED);
        /* A table may well start with bytes that look like padding. */
        if (symbol->kind == SYMBOL_OBJECT && !vec_find_range(&flow->pieces, symbol->address))
            code_mark_span(&flow->code,
                           (struct span){symbol->address, symbol->address + MIN(symbol->size, LONGEST_SEQUENCE)},
                           MARK_FORBIDDEN);
    }
    code_mark(&flow->code, elf_facts(flow->file)->entry, MARK_NAMED | MARK_PINNED);
    vec_each (reference, &flow->references) {
        if (reference->kind == REFERENCE_MEMORY) /* code that is read as data */
            code_mark_span(&flow->code, (struct span){reference->to, reference->to + sizeof(uint64_t)}, MARK_FORBIDDEN);
        else if (starts_instruction(flow, reference->to))
            code_mark(&flow->code, reference->to, MARK_NAMED);
    }
}

struct survey {
    struct flow *flow;
    struct map referred; /* addresses that some instruction takes: a table ends at the next of them */
    /* Of the function at hand. */
    struct function *function;
    u64_vec taken, labels;
    struct map tables;
    uint64_t entry;
    bool jumps, switches;
    bool differences; /* one of the tables holds differences of labels */
};

static bool is_inside(const struct survey *survey, uint64_t address)
{
    return flow_function_at(survey->flow, address) == survey->function;
}

static void read_table(struct survey *survey, uint64_t table, uint64_t base)
{
    struct flow *flow = survey->flow;
    bool own_table = survey->switches; /* it may lead to a cold part that was not recognised, or to a function's end */
    uint64_t target;
    for (uint64_t i = 0; i < LONGEST_TABLE && read_table_entry(flow, table, base, i, &target); i++) {
        own_table &= i == 0 || !map_number(&survey->referred, table + i * sizeof(int32_t));
        bool inside = starts_instruction(flow, target) && is_inside(survey, target);
        if (!inside && !(own_table && base == table && span_holds(flow->code.span, target)))
            return;
        if (inside) {
            map_set_number(&survey->tables, table, 1);
            survey->differences |= base != table && target != base;
            survey->function->restarts |= target == survey->entry && table != target;
        }
        if (starts_instruction(flow, target))
            code_mark(&flow->code, target, MARK_PINNED);
    }
}

static void list_taken_addresses(struct survey *survey, const struct piece *piece)
{
    const struct flow *flow = survey->flow;
    for (size_t i = vec_lower_bound(&flow->references, from, piece->start);
         i < flow->references.count && flow->references.items[i].from < piece->end; i++) {
        const struct reference *reference = &flow->references.items[i];
        if (reference->kind == REFERENCE_MEMORY)
            continue;
        vec_push(&survey->taken, reference->to);
        if (starts_instruction(flow, reference->to) && is_inside(survey, reference->to) &&
            survey->labels.count < MOST_BASES)
            vec_push(&survey->labels, reference->to);
    }
}

/* Calls `visit` for each indirect jump of the function. */
static void each_jump(struct survey *survey, void (*visit)(struct survey *survey, struct jump_origin origin))
{
    const struct flow *flow = survey->flow;
    for (const struct piece *piece = flow_first_piece(flow, survey->function); piece;
         piece = flow_next_piece(flow, piece))
        for (size_t i = vec_lower_bound(&flow->jumps, address, piece->start);
             i < flow->jumps.count && flow->jumps.items[i].address < piece->end; i++)
            visit(survey, flow->jumps.items[i].origin);
}

static void notice_jump(struct survey *survey, struct jump_origin origin)
{
    survey->jumps = true;
    survey->switches |= origin.shape == JUMP_TABLE;
    if (origin.shape == JUMP_TABLE && origin.table)
        vec_push(&survey->taken, origin.table);
    else
        read_label_table(survey->flow, survey->function, origin.table, &survey->function->restarts);
}

/* Offsets from a label need not be in a table of the file: an interpreter keeps them in its bytecode. */
static bool may_add_to_label(const struct survey *survey)
{
    vec_each (label, &survey->labels)
        if (*label != survey->function->start && !map_number(&survey->tables, *label))
            return true;
    return false;
}

static void check_jump(struct survey *survey, struct jump_origin origin)
{
    bool resolved = origin.table               ? map_number(&survey->tables, origin.table)
                    : may_add_to_label(survey) ? survey->differences
                                               : survey->tables.count;
    survey->function->opaque |= origin.shape == JUMP_COMPUTED || (origin.shape == JUMP_TABLE && !resolved);
}

static void resolve_jumps(struct survey *survey)
{
    survey->jumps = survey->switches = survey->differences = false;
    survey->taken.count = survey->labels.count = 0;
    map_deinit(&survey->tables);
    each_jump(survey, notice_jump);
    if (!survey->jumps)
        return;
    survey->entry = flow_entry(survey->flow, survey->function);
    for (const struct piece *piece = flow_first_piece(survey->flow, survey->function); piece;
         piece = flow_next_piece(survey->flow, piece))
        list_taken_addresses(survey, piece);
    vec_each (table, &survey->taken) {
        read_table(survey, *table, *table);
        for (size_t i = 0; i < survey->labels.count; i++)
            read_table(survey, *table, survey->labels.items[i]); /* differences of labels */
    }
    each_jump(survey, check_jump);
    survey->function->has_tables = survey->tables.count;
}

static void pin_landing_pads(struct survey *survey, const struct piece *piece)
{
    AUTO_VEC u64_vec pads = {0};
    const struct fde *fde = piece->range ? piece->range->fde : NULL;
    if (fde && fde->lsda && !fde_landing_pads(survey->flow->file, fde, &pads))
        survey->function->opaque = true;
    vec_each (pad, &pads)
        code_mark(&survey->flow->code, *pad, MARK_PINNED);
}

/* An address that only an instruction takes is a label, or else data. Code shows itself by joining other code. */
static bool is_label(const struct survey *survey, uint64_t address, uint64_t limit)
{
    const struct code_map *code = &survey->flow->code;
    struct instruction instruction;
    if (survey->jumps)
        return !map_number(&survey->tables, address);
    for (; code_decode(code, address, limit, &instruction); address = instruction_end(&instruction)) {
        if (instruction_is_direct(&instruction))
            return starts_instruction(survey->flow, instruction.target);
        if (instruction_ends_flow(&instruction))
            return false;
        if (code_marks(code, instruction_end(&instruction)) & MARK_TARGET)
            return true;
    }
    return false;
}

/* Walks through a piece, knowing at each byte whether control can be there. Returns whether it can at the end. */
static bool settle_piece(struct survey *survey, const struct piece *piece)
{
    struct code_map *code = &survey->flow->code;
    struct function *function = survey->function;
    uint8_t *marks = code->marks + (piece->start - code->span.start);
    bool live = true, data = false;
    for (uint64_t at = piece->start; at < piece->end; at++, marks++) {
        if (*marks & MARK_START) {
            *marks |= live ? 0 : MARK_BREAK;
            live = at == piece->start || function->opaque || (*marks & (MARK_TARGET | MARK_PINNED)) ||
                   (live && !(*marks & MARK_BREAK)) || ((*marks & MARK_NAMED) && is_label(survey, at, piece->end));
            data = !live && (data || !(*marks & MARK_PADDING) || (*marks & MARK_NAMED));
            function->has_labels |= live && at != function->start && (*marks & MARK_NAMED);
            if ((*marks & MARK_NAMED) || function->opaque)
                *marks |= MARK_PINNED;
        } else if ((*marks & MARK_TARGET) && !live) {
            function->flaw = "its instructions cannot be told from the data among them";
        }
        if (live || data)
            *marks = (*marks & ~MARK_PADDING) | (data ? MARK_FORBIDDEN : 0);
    }
    return live && !(code_marks(code, piece->end) & MARK_BREAK);
}

/* The padding after a piece is free as far as nothing runs into it. */
static void settle_padding(struct flow *flow, const struct piece *piece, bool live)
{
    struct code_map *code = &flow->code;
    uint64_t end = piece < vec_last(&flow->pieces) ? piece[1].start : code->span.end, at = piece->end;
    for (; at < end && (code_marks(code, at) & MARK_PADDING); at++) {
        live |= code_marks(code, at) & (MARK_TARGET | MARK_PINNED | MARK_NAMED);
        if (live)
            code_mark(code, at, MARK_FORBIDDEN);
    }
    if (!live)
        code_mark(code, at, MARK_BREAK);
}

/* Code that nothing is known to reach, in a function that jumps to its labels, shows that some were not found. */
static bool has_unexplained_code(const struct survey *survey, const struct piece *piece)
{
    bool dead = false;
    for (uint64_t at = piece->start + 1; at < piece->end; at++) {
        uint8_t marks = code_marks(&survey->flow->code, at);
        if (!(marks & MARK_START))
            continue;
        dead = (dead || (marks & MARK_BREAK)) && !(marks & (MARK_TARGET | MARK_PINNED | MARK_NAMED));
        if (dead && !(marks & MARK_PADDING))
            return true;
    }
    return false;
}

static void settle_function(struct survey *survey)
{
    struct flow *flow = survey->flow;
    const struct piece *first = flow_first_piece(flow, survey->function);
    resolve_jumps(survey);
    for (const struct piece *piece = first; piece; piece = flow_next_piece(flow, piece))
        pin_landing_pads(survey, piece);
    for (const struct piece *piece = first; piece && may_add_to_label(survey); piece = flow_next_piece(flow, piece))
        survey->function->opaque |= has_unexplained_code(survey, piece);
    for (const struct piece *piece = first; piece; piece = flow_next_piece(flow, piece))
        settle_padding(flow, piece, settle_piece(survey, piece));
    for (const struct piece *piece = first; piece; piece = flow_next_piece(flow, piece))
        if (!(code_marks(&flow->code, piece->start) & MARK_TARGET))
            code_mark(&flow->code, piece->start, MARK_PINNED); /* it is reached in some way that is not known */
}

void mark_indirect_targets(struct flow *flow)
{
    struct survey survey = {.flow = flow};
    vec_each (reference, &flow->references)
        if (reference->kind == REFERENCE_ADDRESS)
            map_set_number(&survey.referred, reference->to, 1);
    vec_each (function, &flow->functions) {
        survey.function = function;
        settle_function(&survey);
    }
    map_deinit(&survey.referred);
    map_deinit(&survey.tables);
    vec_free(&survey.taken);
    vec_free(&survey.labels);
}
