/* Walks the symbols and the FDEs of each code area side by side, in address order.
 *
 * A range that starts inside another cuts that one short, and inherits its end, so that no described byte is left out
 * of all ranges. */
#include "symbols/ranges.h"

#include "symbols/internal.h"

struct walk {
    const symbol_vec *symbols;
    const fde_vec *fdes;
    size_t symbol, fde; /* the first of each that is not behind the walk */
    uint64_t described; /* the furthest end that a size or an FDE has given */
};

static uint64_t next_start(const struct walk *walk)
{
    uint64_t symbol = walk->symbol < walk->symbols->count ? walk->symbols->items[walk->symbol].address : UINT64_MAX;
    uint64_t fde = walk->fde < walk->fdes->count ? walk->fdes->items[walk->fde].start : UINT64_MAX;
    return MIN(symbol, fde);
}

/* Passes all that is at `range->start`, and says whether any of it starts a range. */
static bool take_start(struct walk *walk, struct code_range *range)
{
    bool starts = walk->fde < walk->fdes->count && walk->fdes->items[walk->fde].start == range->start;
    walk->fde += starts;
    if (walk->fde && walk->fdes->items[walk->fde - 1].end > range->start)
        range->fde = &walk->fdes->items[walk->fde - 1];

    uint64_t end = range->fde ? range->fde->end : 0;
    for (; walk->symbol < walk->symbols->count; walk->symbol++) {
        const struct symbol *symbol = &walk->symbols->items[walk->symbol];
        if (symbol->address != range->start)
            break;
        if (symbol->kind == SYMBOL_OBJECT)
            continue;
        if (!range->symbol_count++)
            range->symbols = symbol;
        starts |= symbol->kind != SYMBOL_LABEL || (!symbol->local && walk->described <= range->start);
        end = MAX(end, symbol->address + symbol->size);
    }
    if (starts)
        walk->described = MAX(walk->described, end);
    return starts;
}

static void cut_area(struct elf_file *file, const struct elf_area *area)
{
    code_range_vec *ranges = &file->ranges;
    struct walk walk = {.symbols = &file->symbols, .fdes = &file->fdes};
    walk.symbol = vec_lower_bound(walk.symbols, address, area->start);
    walk.fde = vec_lower_bound(walk.fdes, start, area->start);
    while (next_start(&walk) < area->end) {
        struct code_range range = {.start = next_start(&walk)};
        if (!take_start(&walk, &range))
            continue;
        range.sized = walk.described > range.start;
        range.end = range.sized ? MIN(walk.described, area->end) : area->end;
        if (ranges->count)
            vec_last(ranges)->end = MIN(vec_last(ranges)->end, range.start);
        vec_push(ranges, range);
    }
}

const code_range_vec *elf_code_ranges(struct elf_file *file)
{
    if (first_use(&file->have.ranges)) {
        elf_symbols(file);
        elf_fdes(file);
        const elf_area_vec *areas = elf_code_areas(file);
        vec_each (area, areas)
            if (!area->stubs)
                cut_area(file, area);
    }
    return &file->ranges;
}
