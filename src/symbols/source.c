/* Lines and definitions. Compilers and DWARF versions spell one path in different ways, so paths are made uniform. */
#include "symbols/source.h"

#include <limits.h>

#include "symbols/debug_file.h"
#include "symbols/debuginfod.h"
#include "symbols/units.h"
#include "symbols/unwind.h"

const char *elf_debug_path(struct elf_file *file)
{
    struct debug_info *info = debug_info(file);
    return info ? info->main.image->path : NULL;
}

struct error *elf_require_dwarf(struct elf_file *file)
{
    const struct elf_facts *facts = &file->facts;
    if (debug_info(file))
        return NULL;
    if (file->debug_info)
        return error_remedy(
            error_new("the debug information (DWARF) in %s is damaged", file->debug_info->main.image->path),
            "rebuild it with -g, or reinstall it");
    struct error *error = error_new("%s has no debug information (DWARF)", facts->path);
    vec_each (sentence, &file->problems.sentences)
        error_remedy(error, "%s", *sentence);
    error_remedy(error, "build it with -g, or install its debug package (NAME-dbgsym or NAME-debuginfo)");
    if (debug_link_name(file) && !file->debug_image)
        error_remedy(error, "or put %s in %s/", debug_link_name(file), elf_image_directory(file, file->image));
    if (facts->build_id && !debuginfod_wanted())
        error_remedy(error, "or set DEBUGINFOD_URLS to a server that has build id %s", facts->build_id);
    return error;
}

/* Drops "." and empty components. ".." stays, since the directory before it may be a symbolic link. */
static void add_components(struct text *into, const char *path)
{
    if (!into->count && *path == '/')
        text_add_char(into, '/');
    while (*path) {
        size_t length = strcspn(path, "/");
        if (length > (*path == '.' ? 1U : 0U)) {
            if (into->count && *vec_last(into) != '/')
                text_add_char(into, '/');
            text_add_bytes(into, path, length);
        }
        path += length + (path[length] == '/');
    }
}

/* libdw has put the unit's directory before the names of its own files, but not before other relative ones. */
const char *debug_whole_path(struct elf_file *file, Dwarf_Die *head, const char *name)
{
    if (!name || strnlen(name, PATH_MAX) == PATH_MAX)
        return NULL;
    struct map *paths = &file->debug_info->paths;
    const char *known = map_pointer(paths, (uintptr_t)name);
    if (known)
        return known;
    AUTO_TEXT struct text path = {0};
    const char *directory = die_string(head, DW_AT_comp_dir);
    if (*name != '/' && directory && strnlen(directory, PATH_MAX) < PATH_MAX &&
        !(starts_with(name, directory) && name[strlen(directory)] == '/'))
        add_components(&path, directory);
    add_components(&path, name);
    known = arena_format(&file->arena, "%s", text_string(&path));
    map_set_pointer(paths, (uintptr_t)name, known);
    return known;
}

struct source_line elf_line_at(struct elf_file *file, uint64_t address)
{
    struct unit *unit = debug_unit_at(file, address);
    if (!unit || !dwarf_hasattr(&unit->head, DW_AT_stmt_list))
        return (struct source_line){0};
    Dwarf_Lines *lines;
    size_t count;
    if (dwarf_getsrclines(&unit->head, &lines, &count) != 0) {
        dwarf_damaged(file);
        return (struct source_line){0};
    }
    Dwarf_Line *row = dwarf_getsrc_die(&unit->head, address);
    int line;
    if (!row || dwarf_lineno(row, &line) != 0 || line <= 0)
        return (struct source_line){0};
    const char *path = debug_whole_path(file, &unit->head, dwarf_linesrc(row, NULL, NULL));
    return (struct source_line){path, path ? line : 0};
}

/* The number counts in the file table of the unit that holds the attribute, which dwz and LTO make another one. */
const char *debug_file_named(struct elf_file *file, struct unit *unit, Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word index;
    if (dwarf_formudata(die_attribute(die, name, &attribute), &index) != 0)
        return NULL;
    Dwarf_Die head = unit->head;
    if (!unit->part->split && !dwarf_cu_die(attribute.cu, &head, NULL, NULL, NULL, NULL, NULL, NULL))
        return NULL;
    Dwarf_Files *files;
    size_t count;
    if (dwarf_getsrcfiles(&head, &files, &count) != 0 || index >= count)
        return NULL;
    Dwarf_Die *with_directory = dwarf_hasattr(&head, DW_AT_comp_dir) ? &head : &unit->head;
    return debug_whole_path(file, with_directory, dwarf_filesrc(files, index, NULL, NULL));
}

struct source_line elf_definition_at(struct elf_file *file, uint64_t address)
{
    struct dwarf_function *function = debug_function_at(file, address);
    if (function) {
        struct source_line found = {debug_file_named(file, function->unit, &function->die, DW_AT_decl_file),
                                    die_number(&function->die, DW_AT_decl_line, 0)};
        if (found.file && found.line)
            return found;
    }
    /* Assembly has lines but no declarations, and so has a unit whose .dwo file is missing. */
    return elf_line_at(file, address);
}

static bool is_system_header(const char *path)
{
    return path && starts_with(path, "/usr/") && strstr(path, "/include/");
}

struct source_line elf_own_line_at(struct elf_file *file, uint64_t address)
{
    enum {
        DEEPEST_SCOPE = 64
    };
    struct source_line line = elf_line_at(file, address);
    const fde_vec *fdes = elf_fdes(file);
    const struct fde *fde = is_system_header(line.file) ? vec_find_range(fdes, address) : NULL;
    struct dwarf_function *function = fde ? debug_function_at(file, fde->start) : NULL;
    if (!function)
        return line;
    Dwarf_Die scope = function->die;
    for (int depth = 0; depth < DEEPEST_SCOPE && debug_enter_scope(file, function->unit, &scope, address); depth++) {
        struct source_line call = {debug_file_named(file, function->unit, &scope, DW_AT_call_file),
                                   die_number(&scope, DW_AT_call_line, 0)};
        if (call.file && call.line && !is_system_header(call.file))
            line = call;
    }
    return line;
}
