/* DWARF allows any expression in a rule, but compilers, linkers and assembly writers use three: a register plus an
 * offset, the word at such an address, and the PLT's. Those are translated, so the walker needs no interpreter. */
#include "symbols/unwind_table.h"

#include <dwarf.h>

#include "symbols/go.h"
#include "symbols/internal.h"
#include "symbols/sort.h"

enum {
    MOST_PIECES = 1 << 24,
    MOST_RULES = 1 << 18,
    PLT_ENTRY = 16
};

struct piece {
    uint64_t start, end;
    uint64_t rule;
};

struct builder {
    VEC(struct piece) pieces;
    VEC(struct unwind_rule) rules; /* the first is the unknown one */
    struct map by_hash;
};

static const struct unwind_value lost = {.base = UNWIND_BASE_LOST};

static uint64_t hash_rule(const struct unwind_rule *rule)
{
    uint64_t hash = 0, word;
    for (size_t at = 0; at < sizeof *rule; at += sizeof word) {
        memcpy(&word, (const char *)rule + at, sizeof word);
        hash = (hash ^ hash >> 29 ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return hash;
}

static void add_piece(struct builder *builder, uint64_t start, uint64_t end, const struct unwind_rule *rule)
{
    if (rule->kind == UNWIND_UNKNOWN || start >= end || builder->pieces.count >= MOST_PIECES)
        return;
    uint64_t hash = hash_rule(rule), index = map_number(&builder->by_hash, hash);
    if (!index || memcmp(&builder->rules.items[index], rule, sizeof *rule) != 0) {
        if (builder->rules.count >= MOST_RULES)
            return;
        index = builder->rules.count;
        vec_push(&builder->rules, *rule);
        map_set_number(&builder->by_hash, hash, index);
    }
    vec_push(&builder->pieces, (struct piece){start, end, index});
}

static struct unwind_value value_of(unsigned base, int64_t offset, bool loaded)
{
    return offset == (int32_t)offset ? (struct unwind_value){.offset = offset, .base = base, .loaded = loaded} : lost;
}

static struct unwind_value from_register(uint64_t number, int64_t offset)
{
    return number < UNWIND_REGISTERS ? value_of(number, offset, false) : lost;
}

static bool take_operation(struct cursor *in, uint8_t operation)
{
    return in->left && *in->at == operation && cursor_skip(in, 1);
}

/* bregN OFFSET [deref [plus_uconst ADDEND]] */
static struct unwind_value from_expression(struct bytes expression)
{
    struct cursor in = cursor_over(expression, 0);
    uint64_t number = cursor_unsigned(&in, 1) - DW_OP_breg0;
    struct unwind_value value = from_register(number, cursor_sleb(&in));
    value.loaded = take_operation(&in, DW_OP_deref);
    uint64_t addend = take_operation(&in, DW_OP_plus_uconst) ? cursor_uleb(&in) : 0;
    value.addend = (int16_t)addend;
    return in.bad || in.left || addend > INT16_MAX ? lost : value;
}

static struct unwind_value from_column(const struct cfi_rule *column)
{
    struct unwind_value value;
    switch (column->kind) {
    case RULE_AT_OFFSET:
    case RULE_IS_OFFSET:
        return value_of(UNWIND_BASE_CFA, column->offset, column->kind == RULE_AT_OFFSET);
    case RULE_REGISTER:
        return from_register(column->reg, 0);
    case RULE_AT_EXPRESSION:
        value = from_expression(column->expression);
        return value.loaded || value.addend ? lost : value_of(value.base, value.offset, true);
    case RULE_IS_EXPRESSION:
        value = from_expression(column->expression);
        return value.addend ? lost : value;
    default:
        return lost;
    }
}

static void translate(const struct cfi *cfi, struct unwind_rule *rule)
{
    const struct cfi_rule *cfa = &cfi->rules.cfa, *columns = cfi->rules.columns;
    memset(rule, 0, sizeof *rule);
    if (cfi->cie.return_column != UNWIND_PC || cfa->kind == RULE_UNSTATED)
        return;
    if (columns[UNWIND_PC].kind == RULE_UNDEFINED) {
        rule->kind = UNWIND_OUTERMOST;
        return;
    }
    rule->cfa = cfa->kind == RULE_REGISTER ? from_register(cfa->reg, cfa->offset) : from_expression(cfa->expression);
    if (rule->cfa.base == UNWIND_BASE_LOST)
        return;
    rule->kind = cfi->cie.signal_frame ? UNWIND_SIGNAL : UNWIND_CALL;
    for (unsigned number = 0; number < UNWIND_REGISTERS; number++) {
        if (columns[number].kind == RULE_UNSTATED || columns[number].kind == RULE_SAME)
            continue;
        rule->changed |= 1U << number;
        rule->registers[number] = from_column(&columns[number]);
    }
}

/* For a frame with `depth` bytes on top of its return address. */
static struct unwind_rule plain_rule(int64_t depth)
{
    return (struct unwind_rule){.kind = UNWIND_CALL,
                                .changed = 1 << UNWIND_PC,
                                .cfa = value_of(UNWIND_SP, depth + UNWIND_WORD, false),
                                .registers[UNWIND_PC] = value_of(UNWIND_BASE_CFA, -UNWIND_WORD, true)};
}

/* The PLT's expression says that each entry has pushed a word from some offset on. Gives that offset, or 0. */
static unsigned plt_push_offset(const struct cfi_rule *cfa)
{
    static const uint8_t head[] = {DW_OP_breg0 + UNWIND_SP, 8, DW_OP_breg0 + UNWIND_PC, 0, DW_OP_lit15, DW_OP_and};
    static const uint8_t tail[] = {DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus};
    const uint8_t *bytes = cfa->expression.data;
    if (cfa->kind != RULE_IS_EXPRESSION || cfa->expression.size != sizeof head + 1 + sizeof tail ||
        memcmp(bytes, head, sizeof head) != 0 || memcmp(bytes + sizeof head + 1, tail, sizeof tail) != 0)
        return 0;
    unsigned offset = bytes[sizeof head] - DW_OP_lit0;
    return offset < PLT_ENTRY ? offset : 0;
}

static void add_plt(struct builder *builder, struct span span, unsigned push_offset)
{
    const struct unwind_rule before = plain_rule(0), after = plain_rule(UNWIND_WORD);
    for (uint64_t at = span.start; at < span.end && span.end - at >= PLT_ENTRY; at += PLT_ENTRY) {
        add_piece(builder, at, at + push_offset, &before);
        add_piece(builder, at + push_offset, at + PLT_ENTRY, &after);
    }
}

static void add_fdes(struct builder *builder, struct elf_file *file)
{
    AUTO_FREE struct cfi *cfi = NEW(struct cfi);
    vec_each (fde, elf_fdes(file)) {
        for (cfi_start(cfi, elf_eh_frame(file), fde); cfi_next_row(cfi);) {
            struct unwind_rule rule;
            unsigned push_offset = plt_push_offset(&cfi->rules.cfa);
            const struct elf_area *area = push_offset ? vec_find_range(elf_code_areas(file), cfi->start) : NULL;
            if (area)
                add_plt(builder, (struct span){cfi->start, MIN(cfi->end, area->end)}, push_offset);
            translate(cfi, &rule);
            add_piece(builder, cfi->start, cfi->end, &rule);
        }
    }
}

/* Some linkers describe no stubs. Once a stub is bound it only jumps. */
static void add_bare_stubs(struct builder *builder, struct elf_file *file)
{
    const struct unwind_rule rule = plain_rule(0);
    const fde_vec *fdes = elf_fdes(file);
    vec_each (area, elf_code_areas(file))
        if (area->stubs && !vec_find_range(fdes, area->start))
            add_piece(builder, area->start, area->end, &rule);
}

static void add_go_function(struct builder *builder, const struct go_function *function)
{
    if (function->role != GO_ORDINARY) {
        struct unwind_rule rule = {.kind = function->role == GO_OUTERMOST ? UNWIND_OUTERMOST : UNWIND_SWITCH};
        add_piece(builder, function->start, function->end, &rule);
        return;
    }
    for (struct go_depths depths = go_depths_of(function); go_next_depth(&depths);) {
        struct unwind_rule rule = plain_rule(depths.depth);
        if (depths.depth > 0) { /* a frame starts with the caller's frame pointer */
            rule.changed |= 1 << UNWIND_FP;
            rule.registers[UNWIND_FP] = value_of(UNWIND_BASE_CFA, -2 * UNWIND_WORD, true);
        }
        add_piece(builder, depths.start, depths.end, &rule);
    }
}

static struct unwind_table *pack(struct builder *builder, uint64_t base)
{
    AUTO_VEC VEC(struct unwind_row) rows = {0};
    uint64_t covered = base;
    vec_sort_by_key(&builder->pieces);
    vec_each (piece, &builder->pieces) {
        if (piece->start < covered || piece->end - base > UINT32_MAX)
            continue;
        if (rows.count && piece->start == covered)
            rows.count--; /* the row that would have ended the last piece */
        if (!rows.count || vec_last(&rows)->rule != piece->rule)
            vec_push(&rows, (struct unwind_row){piece->start - base, piece->rule});
        vec_push(&rows, (struct unwind_row){piece->end - base, 0});
        covered = piece->end;
    }
    const struct unwind_table head = {base, rows.count, builder->rules.count};
    struct unwind_table *table = allocate(1, unwind_table_size(&head));
    *table = head;
    if (rows.count)
        memcpy(table->rows, rows.items, rows.count * sizeof *rows.items);
    memcpy(table->rows + rows.count, builder->rules.items, builder->rules.count * sizeof *builder->rules.items);
    return table;
}

struct unwind_table *unwind_table_build(struct elf_file *file)
{
    struct builder builder = {0};
    vec_push(&builder.rules, (struct unwind_rule){.kind = UNWIND_UNKNOWN});
    add_fdes(&builder, file);
    add_bare_stubs(&builder, file);
    AUTO_VEC go_function_vec functions = {0};
    go_functions(file, &functions);
    vec_each (function, &functions)
        add_go_function(&builder, function);
    struct unwind_table *table = pack(&builder, elf_facts(file)->extent.start);
    vec_free(&builder.pieces);
    vec_free(&builder.rules);
    map_deinit(&builder.by_hash);
    return table;
}
