/* Tells functions from their cold parts.
 *
 * A cold part has an FDE of its own, so without symbols it looks like a function. But nothing calls it, and either
 * it starts with its function's frame already on the stack, or the compiler wrote it along with the function that
 * jumps to it: its FDE comes right after that function's, though its code lies before. */
#include "base/map.h"
#include "splice/steps.h"
#include "symbols/demangle.h"

enum {
    NONE = UINT32_MAX
};

struct kin {
    uint32_t before;   /* the piece whose FDE comes just before this one's */
    uint32_t jumper;   /* a piece that jumps into it; `before`, if that does */
    uint32_t function; /* the piece that starts its function */
};

static const struct fde *own_fde(const struct piece *piece)
{
    return piece->range && piece->range->fde && piece->range->fde->start == piece->start ? piece->range->fde : NULL;
}

static void find_fde_neighbours(const struct flow *flow, struct kin *kin)
{
    CLEANUP(map_deinit) struct map by_order = {0};
    for (size_t i = 0; i < flow->pieces.count; i++)
        if (own_fde(&flow->pieces.items[i]))
            map_set_number(&by_order, own_fde(&flow->pieces.items[i])->order, i + 1);
    for (size_t i = 0; i < flow->pieces.count; i++) {
        const struct fde *fde = own_fde(&flow->pieces.items[i]);
        kin[i] = (struct kin){fde ? map_number(&by_order, fde->order - UINT64_C(1)) - 1 : NONE, NONE, i};
    }
}

static void find_jumpers(const struct flow *flow, struct kin *kin)
{
    const struct piece *from = NULL;
    vec_each (edge, &flow->code.edges) {
        uint64_t source = flow->code.span.start + edge->from, target = flow->code.span.start + edge->to;
        if (!from || source < from->start || source >= from->end)
            from = vec_find_range(&flow->pieces, source);
        if (!from || (target >= from->start && target < from->end) || (code_marks(&flow->code, target) & MARK_CALLED))
            continue;
        const struct piece *to = vec_find_range(&flow->pieces, target);
        struct kin *its = to ? &kin[to - flow->pieces.items] : NULL;
        if (its && (its->jumper == NONE || from - flow->pieces.items == its->before))
            its->jumper = from - flow->pieces.items;
    }
}

static bool starts_in_a_frame(const struct flow *flow, const struct piece *piece)
{
    if (!own_fde(piece) || own_fde(piece)->signal_frame)
        return false;
    /* gcc puts a nop first if the part would start with a landing pad, and the frame may come only after that. */
    uint64_t first = piece->start + (code_marks(&flow->code, piece->start) & MARK_PADDING ? 1 : 0);
    struct cfa_rule rule = fde_cfa_at(flow->file, own_fde(piece), first);
    return rule.known && !arch_frame_is_empty(rule.reg, rule.offset);
}

/* The piece that `index` is a cold part of, or NONE. */
static uint32_t owner_of(const struct flow *flow, const struct kin *kin, uint32_t index)
{
    const struct piece *piece = &flow->pieces.items[index];
    uint32_t before = kin[index].before, jumper = kin[index].jumper;
    uint8_t marks = code_marks(&flow->code, piece->start);
    bool after_its_code = before != NONE && before > index;
    if (marks & MARK_CALLED)
        return NONE;
    if (piece->range && piece->range->symbols)
        return !is_cold_name(piece->range->symbols->name) ? NONE : jumper != NONE && !after_its_code ? jumper : before;
    if (starts_in_a_frame(flow, piece))
        return after_its_code ? before : jumper;
    return after_its_code && jumper == before && !(marks & MARK_NAMED) ? before : NONE;
}

static void add_function(struct flow *flow, uint32_t index)
{
    struct piece *piece = &flow->pieces.items[index];
    piece->function = flow->functions.count;
    struct function function = {.start = piece->start, .piece = index, .flaw = piece->flaw};
    if (piece->range) {
        function.symbols = piece->range->symbols;
        function.symbol_count = piece->range->symbol_count;
    }
    vec_push(&flow->functions, function);
}

static void add_part(struct flow *flow, uint32_t index, uint32_t first_index)
{
    struct piece *part = &flow->pieces.items[index], *first = &flow->pieces.items[first_index];
    struct function *function = &flow->functions.items[first->function];
    part->function = first->function;
    part->next = first->next;
    first->next = index + 1;
    function->flaw = function->flaw ? function->flaw : part->flaw;
}

void group_pieces(struct flow *flow)
{
    size_t count = flow->pieces.count;
    AUTO_FREE struct kin *kin = NEW_ARRAY(struct kin, count);
    AUTO_FREE uint32_t *owners = NEW_ARRAY(uint32_t, count);
    find_fde_neighbours(flow, kin);
    find_jumpers(flow, kin);
    for (uint32_t i = 0; i < count; i++)
        owners[i] = owner_of(flow, kin, i);
    for (uint32_t i = 0; i < count; i++) {
        /* A part may be reached from another part. One that leads to no function in a few steps stands alone. */
        uint32_t first = i;
        for (int steps = 0; steps < 4 && owners[first] != NONE; steps++)
            first = owners[first];
        kin[i].function = owners[first] == NONE ? first : i;
    }
    for (uint32_t i = 0; i < count; i++)
        if (kin[i].function == i)
            add_function(flow, i);
    for (uint32_t i = 0; i < count; i++)
        if (kin[i].function != i)
            add_part(flow, i, kin[i].function);
}
