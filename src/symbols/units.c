/* Builds the index from the units' own ranges, since clang writes no .debug_aranges. A linker leaves the DWARF of code
 * that it dropped in place, at address 0 or 1, so only ranges that start in code count. */
#include "symbols/units.h"

#include "symbols/debug_file.h"
#include "symbols/lists.h"
#include "symbols/sort.h"
#include "symbols/split.h"

enum {
    DEEPEST_NESTING = 64,
    SPARE_ENTRIES = 1 << 20
};

void dwarf_damaged(struct elf_file *file)
{
    add_problem(&file->problems, "the DWARF of %s is damaged", file->facts.path);
}

static bool is_code(struct elf_file *file, struct span span)
{
    const elf_area_vec *areas = elf_code_areas(file);
    return span.start > 1 && span.start < span.end && vec_find_range(areas, span.start);
}

static void add_unit(struct elf_file *file, Dwarf_Die *head)
{
    struct debug_info *info = file->debug_info;
    struct unit *unit = arena_allocate(&file->arena, sizeof *unit);
    *unit = (struct unit){.head = *head, .main = &info->main};
    if (dwarf_cu_info(head->cu, &unit->version, NULL, NULL, NULL, NULL, NULL, &unit->offset_size) != 0)
        return;
    unit->base = die_low_address(unit, head);
    vec_push(&info->units, unit);
    AUTO_VEC span_vec spans = {0};
    die_ranges(file, unit, head, &spans);
    vec_each (span, &spans)
        if (is_code(file, *span))
            vec_push(&info->ranges, (struct unit_range){span->start, span->end, unit});
}

static void index_units(struct elf_file *file)
{
    struct debug_info *info = file->debug_info;
    Dwarf_CU *cu = NULL;
    Dwarf_Die head;
    int status;
    while ((status = dwarf_get_units(info->main.dwarf, cu, &cu, NULL, NULL, &head, NULL)) == 0) {
        int tag = head.cu ? dwarf_tag(&head) : DW_TAG_invalid;
        if (tag == DW_TAG_compile_unit || tag == DW_TAG_skeleton_unit)
            add_unit(file, &head);
        else if (tag != DW_TAG_partial_unit && tag != DW_TAG_type_unit)
            dwarf_damaged(file);
    }
    if (status < 0)
        dwarf_damaged(file);
    /* Each unit that has a copy of an inline function may claim the one that the linker kept. */
    vec_sort_by_key(&info->ranges);
    size_t kept = 0;
    vec_each (range, &info->ranges) {
        if (kept)
            range->start = MAX(range->start, info->ranges.items[kept - 1].end);
        if (range->start < range->end)
            info->ranges.items[kept++] = *range;
    }
    info->ranges.count = kept;
}

static void open_dwarf(struct elf_file *file, struct elf_image *image)
{
    struct debug_info *info = file->debug_info = NEW(struct debug_info);
    info->main.image = image;
    dwarf_part_init(&info->main);
    if (!info->main.dwarf)
        return;
    info->shared.image = open_shared_image(file, image);
    if (info->shared.image)
        dwarf_part_init(&info->shared);
    if (info->shared.dwarf)
        dwarf_setalt(info->main.dwarf, info->shared.dwarf);
    info->budget = SPARE_ENTRIES + info->main.copy.count;
    index_units(file);
}

struct debug_info *debug_info(struct elf_file *file)
{
    if (first_use(&file->have.debug_info)) {
        struct elf_image *image = debug_image_for_dwarf(file);
        if (image)
            open_dwarf(file, image);
    }
    return file->debug_info && file->debug_info->units.count ? file->debug_info : NULL;
}

void debug_info_destroy(struct debug_info *info)
{
    if (!info)
        return;
    vec_each (unit, &info->units) {
        map_deinit(&(*unit)->functions);
        close_unit_body(*unit);
    }
    struct elf_image *shared = info->shared.image;
    dwarf_part_deinit(&info->main);
    dwarf_part_deinit(&info->shared);
    elf_image_close(shared);
    vec_free(&info->units);
    vec_free(&info->ranges);
    map_deinit(&info->paths);
    map_deinit(&info->types);
    map_deinit(&info->unique_paths);
    map_deinit(&info->paths_by_name);
    map_deinit(&info->sources);
    vec_free(&info->definitions);
    free(info);
}

struct unit *debug_unit_at(struct elf_file *file, uint64_t address)
{
    struct debug_info *info = debug_info(file);
    const struct unit_range *range = info ? vec_find_range(&info->ranges, address) : NULL;
    return range ? range->unit : NULL;
}

/* Compilers list the piece with the entry first. */
static void add_function(struct elf_file *file, struct unit *unit, Dwarf_Die *die)
{
    AUTO_VEC span_vec spans = {0};
    die_ranges(file, unit, die, &spans);
    if (!spans.count || !is_code(file, spans.items[0]))
        return;
    struct dwarf_function *function = arena_allocate(&file->arena, sizeof *function);
    *function = (struct dwarf_function){.die = *die, .unit = unit, .entry = spans.items[0].start};
    vec_each (span, &spans)
        if (!map_pointer(&unit->functions, span->start))
            map_set_pointer(&unit->functions, span->start, function);
}

/* A function can be anywhere: in a namespace, in a class, in another function's block. Entries come in the order of
 * their bytes; insisting on that keeps false sibling links from making the walk exponential. */
static void index_children(struct elf_file *file, struct unit *unit, Dwarf_Die *parent, unsigned depth, void **latest)
{
    die_each_child (child, parent) {
        int tag = dwarf_tag(&child);
        if (child.addr <= *latest || tag == DW_TAG_invalid) {
            dwarf_damaged(file);
            return;
        }
        *latest = child.addr;
        unit->typed |=
            tag == DW_TAG_formal_parameter || (tag == DW_TAG_subprogram && dwarf_hasattr(&child, DW_AT_type));
        if (tag == DW_TAG_subprogram)
            add_function(file, unit, &child);
        if (depth < DEEPEST_NESTING && tag != DW_TAG_inlined_subroutine && tag != DW_TAG_enumeration_type)
            index_children(file, unit, &child, depth + 1, latest);
    }
}

struct dwarf_function *debug_function_at(struct elf_file *file, uint64_t address)
{
    struct unit *unit = debug_unit_at(file, address);
    if (unit && first_use(&unit->indexed)) {
        find_unit_body(file, unit);
        file->debug_info->budget += unit->dwo.copy.count;
        void *latest = unit->body.addr;
        if (unit->part)
            index_children(file, unit, &unit->body, 0, &latest);
    }
    return unit ? map_pointer(&unit->functions, address) : NULL;
}
