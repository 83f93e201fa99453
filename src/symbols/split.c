/* libdw would open a .dwo file by itself if asked for a unit's sub-entry, so that is never asked for. */
#include "symbols/split.h"

#include "base/file.h"
#include "symbols/debug_file.h"

static uint64_t unit_id(Dwarf_Die *die)
{
    uint64_t id = 0;
    dwarf_cu_info(die->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL);
    return die_number(die, DW_AT_GNU_dwo_id, id);
}

static bool find_twin(struct unit *unit)
{
    Dwarf_CU *cu = NULL;
    while (unit->dwo.dwarf && dwarf_get_units(unit->dwo.dwarf, cu, &cu, NULL, NULL, &unit->body, NULL) == 0)
        if (unit->body.cu && dwarf_tag(&unit->body) == DW_TAG_compile_unit &&
            unit_id(&unit->body) == unit_id(&unit->head))
            return true;
    return false;
}

void close_unit_body(struct unit *unit)
{
    struct elf_image *image = unit->dwo.image;
    dwarf_part_deinit(&unit->dwo);
    elf_image_close(image);
}

static bool try_dwo(struct elf_file *file, struct unit *unit, const char *root, const char *directory, const char *name)
{
    AUTO_FREE char *path = *name == '/' ? duplicate(name) : format_string("%s/%s", directory, name);
    struct elf_image *image = open_image_in_root(file, root, path);
    if (!image)
        return false;
    unit->dwo = (struct dwarf_part){.image = image, .split = true};
    dwarf_part_init(&unit->dwo);
    if (!find_twin(unit)) {
        add_problem(&file->problems,
                    "the split DWARF file %s is not used: it is damaged, or from another build than %s", image->path,
                    file->facts.path);
        close_unit_body(unit);
        return false;
    }
    /* A program can have thousands of these files, so the rest is read now, and the descriptor given back. */
    dwarf_part_section(&unit->dwo, DEBUG_RNGLISTS);
    dwarf_part_section(&unit->dwo, unit->version < 5 ? DEBUG_LOC : DEBUG_LOCLISTS);
    close_pointee(&image->fd);
    image->size = 0; /* so that nothing more is read */
    unit->part = &unit->dwo;
    return true;
}

void find_unit_body(struct elf_file *file, struct unit *unit)
{
    const char *name = die_string(&unit->head, DW_AT_dwo_name) ?: die_string(&unit->head, DW_AT_GNU_dwo_name);
    if (!name) {
        unit->body = unit->head;
        unit->part = unit->main;
        return;
    }
    const struct elf_image *debug = unit->main->image;
    const char *built_in = die_string(&unit->head, DW_AT_comp_dir), *beside = elf_image_directory(file, debug);
    if ((built_in && *built_in == '/' && try_dwo(file, unit, file->root, built_in, name)) ||
        try_dwo(file, unit, debug->root, beside, name) || try_dwo(file, unit, debug->root, beside, path_name(name)))
        return;
    add_problem(&file->problems, "the split DWARF file %s, which holds part of the debug information of %s, is missing",
                name, file->facts.path);
}
