/* The tree of a function's inlined calls. */
#include "symbols/body.h"

#include "symbols/lists.h"

enum {
    DEEPEST_SCOPE = 256
};

struct known_path {
    const char *path, *plain;
    const struct known_path *namesake;
};

/* With each "name/.." taken out. */
static char *plain_path(const char *path)
{
    struct text plain = {0};
    for (size_t length; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        bool up = length == 2 && starts_with(path, "..");
        while (up && plain.count && plain.items[--plain.count] != '/')
            continue;
        if (!up && length) {
            text_add_char(&plain, '/');
            text_add_bytes(&plain, path, length);
        }
    }
    return text_take(&plain);
}

/* Units in different folders spell one header's path differently. With link-time optimisation, one unit's paths may
 * even be relative where another's are whole. */
const char *debug_unique_path(struct elf_file *file, const char *path)
{
    struct debug_info *info = file->debug_info;
    if (!path || map_pointer(&info->unique_paths, (uintptr_t)path))
        return path ? map_pointer(&info->unique_paths, (uintptr_t)path) : NULL;
    AUTO_FREE char *plain = plain_path(path);
    uint64_t name = hash_bytes(path_name(plain), strlen(path_name(plain)));
    const struct known_path *first = map_pointer(&info->paths_by_name, name), *known = first;
    while (known && !equal(plain, known->plain) &&
           !(*path != '/' && *known->path == '/' && ends_with(known->plain, plain)) &&
           !(*path == '/' && *known->path != '/' && ends_with(plain, known->plain)))
        known = known->namesake;
    if (!known) {
        struct known_path *fresh = arena_allocate(&file->arena, sizeof *fresh);
        *fresh = (struct known_path){path, arena_copy(&file->arena, plain, strlen(plain)), first};
        map_set_pointer(&info->paths_by_name, name, known = fresh);
    }
    map_set_pointer(&info->unique_paths, (uintptr_t)path, known->path);
    return known->path;
}

static struct source_line position_of(struct elf_file *file, struct unit *unit, Dwarf_Die *die, unsigned file_name,
                                      unsigned line_name)
{
    return (struct source_line){debug_unique_path(file, debug_file_named(file, unit, die, file_name)),
                                die_number(die, line_name, 0)};
}

/* gcc does not say where a lambda's function is defined, but the class of its `this` is in the same place. */
static Dwarf_Die defining_entry(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    Dwarf_Die entry;
    if (die_number(function, DW_AT_decl_line, 0) ||
        !attribute_target(die_attribute(function, DW_AT_object_pointer, &attribute), &entry))
        return *function;
    for (int steps = 0; steps < 8 && attribute_target(die_attribute(&entry, DW_AT_type, &attribute), &entry); steps++)
        if (dwarf_hasattr(&entry, DW_AT_decl_line))
            return entry;
    return *function;
}

static struct source_function *new_source(struct elf_file *file, struct unit *unit, Dwarf_Die origin)
{
    const char *name = die_function_name(&origin), *plain = die_string(&origin, DW_AT_name);
    Dwarf_Die definer = defining_entry(&origin);
    struct source_function *source = arena_allocate(&file->arena, sizeof *source);
    *source = (struct source_function){name ? name : "",
                                       plain  ? plain
                                       : name ? name
                                              : "",
                                       position_of(file, unit, &definer, DW_AT_decl_file, DW_AT_decl_line),
                                       die_number(&definer, DW_AT_decl_column, 0)};
    map_set_pointer(&file->debug_info->sources, (uintptr_t)origin.addr, source);
    return source;
}

static struct source_line coroutine_start(struct elf_file *file, struct unit *unit, Dwarf_Die *die)
{
    AUTO_VEC span_vec ranges = {0};
    die_ranges(file, unit, die, &ranges);
    const struct code_range *code = ranges.count ? vec_find_range(elf_code_ranges(file), ranges.items[0].start) : NULL;
    if (!code || !code->symbol_count || !ends_with(code->symbols->name, ".actor"))
        return (struct source_line){0};
    return debug_first_line_at(file, unit, ranges.items[0].start);
}

static const struct source_function *source_of(struct elf_file *file, struct unit *unit, Dwarf_Die *die)
{
    Dwarf_Die origin;
    if (!die_origin(die, &origin))
        origin = *die;
    struct source_function *source = map_pointer(&file->debug_info->sources, (uintptr_t)origin.addr);
    if (!source)
        source = new_source(file, unit, origin);
    /* Nor does gcc say where the body of a coroutine is, which it makes a function of. */
    if (!source->definition.file && dwarf_tag(die) == DW_TAG_subprogram && die_flag(&origin, DW_AT_artificial))
        source->definition = coroutine_start(file, unit, die);
    return source;
}

struct walk {
    struct elf_file *file;
    struct unit *unit;
    struct body *body;
    void *latest; /* entries come in the order of their bytes, which bounds the walk */
};

static uint32_t add_instance(struct walk *walk, Dwarf_Die *die, uint32_t parent)
{
    struct body *body = walk->body;
    struct instance instance = {source_of(walk->file, walk->unit, die), parent, .first_range = body->ranges.count};
    die_ranges(walk->file, walk->unit, die, &body->ranges);
    instance.range_count = body->ranges.count - instance.first_range;
    instance.entry =
        instance.range_count ? body->ranges.items[instance.first_range].start : die_low_address(walk->unit, die);
    Dwarf_Attribute attribute;
    Dwarf_Addr entry;
    instance.entry_known = parent == NO_INSTANCE || dwarf_hasattr(die, DW_AT_entry_pc);
    if (parent != NO_INSTANCE && dwarf_attr(die, DW_AT_entry_pc, &attribute) && attribute.form == DW_FORM_addr &&
        dwarf_formaddr(&attribute, &entry) == 0)
        instance.entry = entry;
    if (parent != NO_INSTANCE)
        instance.call = position_of(walk->file, walk->unit, die, DW_AT_call_file, DW_AT_call_line);
    vec_push(&body->instances, instance);
    return body->instances.count - 1;
}

static void add_children(struct walk *walk, Dwarf_Die *scope, uint32_t parent, unsigned depth)
{
    die_each_child (child, scope) {
        if (child.addr <= walk->latest || depth > DEEPEST_SCOPE)
            return;
        walk->latest = child.addr;
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_inlined_subroutine)
            add_children(walk, &child, add_instance(walk, &child, parent), depth + 1);
        else if (tag == DW_TAG_lexical_block)
            add_children(walk, &child, parent, depth + 1);
    }
}

bool elf_read_body(struct elf_file *file, uint64_t entry, struct body *body)
{
    struct dwarf_function *function = debug_function_at(file, entry);
    body->instances.count = body->ranges.count = body->statements.count = 0;
    if (!function || function->entry != entry)
        return false;
    struct walk walk = {file, function->unit, body, function->die.addr};
    add_children(&walk, &function->die, add_instance(&walk, &function->die, NO_INSTANCE), 0);
    const char *producer = die_string(&function->unit->body, DW_AT_producer);
    body->marks_statements = producer && starts_with(producer, "GNU");
    return true;
}

uint32_t body_instance_at(const struct body *body, uint64_t address)
{
    for (uint32_t index = body->instances.count; index-- > 0;) {
        const struct instance *instance = &body->instances.items[index];
        for (uint32_t i = 0; i < instance->range_count; i++)
            if (span_holds(body->ranges.items[instance->first_range + i], address))
                return index;
    }
    return NO_INSTANCE;
}

void body_deinit(struct body *body)
{
    vec_free(&body->instances);
    vec_free(&body->ranges);
    vec_free(&body->statements);
}
