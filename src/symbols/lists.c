/* These lists are decoded here because those of a split unit refer to the main file, and libdw joins the two only if it
 * has opened the .dwo file itself.
 *
 * There are three layouts: DWARF 4's pairs of addresses; DWARF 5's tagged entries; and, for the locations of a split
 * DWARF 4 unit, an early form of those with the same first four tags and fixed-size lengths. */
#include "symbols/lists.h"

struct list {
    struct elf_file *file;
    const struct unit *unit;
    struct cursor in;
    bool locations, tagged;
    uint64_t base;
    struct span span; /* of the current entry */
    struct bytes expression;
};

enum step {
    STEP_END,
    STEP_BASE,
    STEP_ENTRY
};

/* An offset that the unit's head gives, or 0. */
static uint64_t head_offset(const struct unit *unit, unsigned name)
{
    Dwarf_Die head = unit->head;
    Dwarf_Attribute attribute;
    if (!dwarf_attr(&head, name, &attribute))
        return 0;
    struct cursor value = dwarf_part_cursor(unit->main, &attribute);
    return cursor_unsigned(&value, unit->offset_size);
}

uint64_t debug_indexed_address(const struct unit *unit, uint64_t index)
{
    struct cursor table = cursor_over(dwarf_part_section(unit->main, DEBUG_ADDR), 0);
    cursor_skip(&table, head_offset(unit, unit->version < 5 ? DW_AT_GNU_addr_base : DW_AT_addr_base) + index * 8);
    return cursor_unsigned(&table, 8);
}

static enum step read_pair(struct list *list)
{
    uint64_t start = cursor_unsigned(&list->in, 8), end = cursor_unsigned(&list->in, 8);
    if (start == UINT64_MAX) {
        list->base = end;
        return STEP_BASE;
    }
    list->span = (struct span){list->base + start, list->base + end};
    return start || end ? STEP_ENTRY : STEP_END;
}

static enum step read_tagged(struct list *list)
{
    struct cursor *in = &list->in;
    struct span *span = &list->span;
    uint64_t tag = cursor_unsigned(in, 1);
    /* The two kinds of list number their tags alike, except that ranges have no default entry. */
    switch (tag + (!list->locations && tag >= DW_LLE_default_location)) {
    case DW_LLE_end_of_list:
        return STEP_END;
    case DW_LLE_base_addressx:
        list->base = debug_indexed_address(list->unit, cursor_uleb(in));
        return STEP_BASE;
    case DW_LLE_base_address:
        list->base = cursor_unsigned(in, 8);
        return STEP_BASE;
    case DW_LLE_startx_endx:
        span->start = debug_indexed_address(list->unit, cursor_uleb(in));
        span->end = debug_indexed_address(list->unit, cursor_uleb(in));
        return STEP_ENTRY;
    case DW_LLE_startx_length:
        span->start = debug_indexed_address(list->unit, cursor_uleb(in));
        span->end = span->start + (list->unit->version < 5 ? cursor_unsigned(in, 4) : cursor_uleb(in));
        return STEP_ENTRY;
    case DW_LLE_offset_pair:
        span->start = list->base + cursor_uleb(in);
        span->end = list->base + cursor_uleb(in);
        return STEP_ENTRY;
    case DW_LLE_start_end:
    case DW_LLE_start_length:
        span->start = cursor_unsigned(in, 8);
        bool has_end = tag == (list->locations ? DW_LLE_start_end : DW_RLE_start_end);
        span->end = has_end ? cursor_unsigned(in, 8) : span->start + cursor_uleb(in);
        return STEP_ENTRY;
    case DW_LLE_default_location:
        *span = (struct span){0};
        return STEP_ENTRY;
    default:
        cursor_fail(in);
        return STEP_END;
    }
}

static bool next_entry(struct list *list)
{
    struct cursor *in = &list->in;
    uint64_t *budget = &list->file->debug_info->budget;
    enum step step = STEP_BASE;
    while (step == STEP_BASE && !in->bad) {
        step = list->tagged ? read_tagged(list) : read_pair(list);
        *budget = *budget ? *budget - 1 : cursor_fail(in);
    }
    if (step == STEP_ENTRY && list->locations) {
        struct cursor block = cursor_take(in, list->unit->version < 5 ? cursor_unsigned(in, 2) : cursor_uleb(in));
        list->expression = (struct bytes){block.at, block.left};
    }
    if (in->bad)
        dwarf_damaged(list->file);
    return step == STEP_ENTRY && !in->bad;
}

/* Moves to a list that is named by its place in the table of offsets. In a .dwo file that follows the first header. */
static void seek_index(struct list *list, bool split, uint64_t index)
{
    const struct unit *unit = list->unit;
    uint64_t header_size = unit->offset_size == 8 ? 20 : 12;
    cursor_skip(&list->in,
                split ? header_size : head_offset(unit, list->locations ? DW_AT_loclists_base : DW_AT_rnglists_base));
    struct cursor offsets = list->in;
    cursor_skip(&offsets, index * unit->offset_size);
    uint64_t offset = cursor_unsigned(&offsets, unit->offset_size);
    cursor_skip(&list->in, offsets.bad ? UINT64_MAX : offset);
}

static struct list open_list(struct elf_file *file, const struct unit *unit, Dwarf_Attribute *attribute, bool locations)
{
    const struct dwarf_part *part = attribute->cu == unit->head.cu ? unit->main : unit->part;
    struct list list = {.file = file, .unit = unit, .locations = locations, .base = unit->base};
    list.tagged = unit->version >= 5 || (locations && part->split);
    if (unit->version >= 5)
        list.in = cursor_over(dwarf_part_section(part, locations ? DEBUG_LOCLISTS : DEBUG_RNGLISTS), 0);
    else
        list.in = cursor_over(
            locations ? dwarf_part_section(part, DEBUG_LOC) : dwarf_part_section(unit->main, DEBUG_RANGES), 0);
    if (!list.tagged && part->split)
        cursor_skip(&list.in, head_offset(unit, DW_AT_GNU_ranges_base));

    struct cursor value = dwarf_part_cursor(part, attribute);
    if (attribute->form == DW_FORM_rnglistx || attribute->form == DW_FORM_loclistx)
        seek_index(&list, part->split, cursor_uleb(&value));
    else
        cursor_skip(&list.in, cursor_unsigned(&value, unit->offset_size));
    return list;
}

/* False if the attribute holds something else than an address. */
static bool read_address(const struct unit *unit, Dwarf_Attribute *attribute, uint64_t *address)
{
    unsigned form = attribute->form;
    if (form == DW_FORM_addr)
        return dwarf_formaddr(attribute, address) == 0;
    struct cursor value = dwarf_part_cursor(attribute->cu == unit->head.cu ? unit->main : unit->part, attribute);
    if (form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index)
        *address = debug_indexed_address(unit, cursor_uleb(&value));
    else if (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4)
        *address = debug_indexed_address(unit, cursor_unsigned(&value, form - DW_FORM_addrx1 + 1));
    else
        return false;
    return true;
}

uint64_t die_low_address(const struct unit *unit, Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    uint64_t address;
    return dwarf_attr(die, DW_AT_low_pc, &attribute) && read_address(unit, &attribute, &address) ? address : 0;
}

void die_ranges(struct elf_file *file, const struct unit *unit, Dwarf_Die *die, span_vec *ranges)
{
    Dwarf_Attribute attribute;
    if (dwarf_attr(die, DW_AT_ranges, &attribute)) {
        for (struct list list = open_list(file, unit, &attribute, false); next_entry(&list);)
            vec_push(ranges, list.span);
    } else if (dwarf_attr(die, DW_AT_high_pc, &attribute)) {
        struct span span = {.start = die_low_address(unit, die)};
        if (!read_address(unit, &attribute, &span.end))
            span.end = span.start + die_number(die, DW_AT_high_pc, 0);
        vec_push(ranges, span);
    }
}

/* An empty range counts too: gcc writes one for a value that the source changes before the first instruction. */
bool debug_location_at(struct elf_file *file, const struct unit *unit, Dwarf_Attribute *attribute, uint64_t address,
                       struct bytes *expression)
{
    for (struct list list = open_list(file, unit, attribute, true); next_entry(&list);)
        if (list.span.start == address || span_holds(list.span, address)) {
            *expression = list.expression;
            return true;
        }
    return false;
}
