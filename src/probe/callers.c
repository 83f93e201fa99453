/* Return addresses as source positions. */
#include "base/text.h"
#include "probe/provider.h"
#include "symbols/source.h"

enum {
    LONGEST_CHAIN = 3 /* of tail jumps */
};

/* The file whose code holds the call, and in `address` the call's last byte there. */
static struct probe_file *calling_file(struct probe_set *set, const module_vec *modules, uint64_t return_address,
                                       uint64_t *address)
{
    const struct module *module = modules ? vec_find_range(modules, return_address) : NULL;
    struct probe_file *file = module ? file_of(set, module->file) : NULL;
    *address = file ? return_address - module->bias - 1 : 0;
    return file && vec_find_range(elf_code_areas(file->elf), *address) ? file : NULL;
}

static const char *line_at(struct probe_file *file, uint64_t address)
{
    const char *line = map_pointer(&file->caller_lines, address);
    if (!line) {
        struct source_line source = elf_own_line_at(file->elf, address);
        line = source.file ? arena_format(&file->arena, "%s:%u", path_name(source.file), source.line) : "";
        map_set_pointer(&file->caller_lines, address, line);
    }
    return line[0] ? line : NULL;
}

const char *caller_line(struct probe_set *set, const module_vec *modules, uint64_t return_address)
{
    uint64_t address;
    struct probe_file *file = calling_file(set, modules, return_address, &address);
    return file ? line_at(file, address) : NULL;
}

/* Adds the places from which control may have left the program's own code, if it went from `from` to `target`. */
static void list_departures(struct probe_file *file, uint64_t from, uint64_t target, unsigned depth, u64_vec *places)
{
    const struct function *function = flow_function_at(file->flow, target);
    if (!function || state_of(file, function)->writes_output || depth > LONGEST_CHAIN) {
        vec_push(places, from);
        return;
    }
    CLEANUP(outline_deinit) struct outline outline = {0};
    flow_outline(file->flow, function, &outline);
    vec_each (leave, &outline.exits)
        if (leave->kind != EXIT_RETURN && places->count < 2)
            list_departures(file, leave->address, leave->import ? 0 : leave->target, depth + 1, places);
}

const char *writer_line(struct probe_set *set, const module_vec *modules, uint64_t return_address)
{
    uint64_t address;
    struct probe_file *file = calling_file(set, modules, return_address, &address);
    if (!file || (file->holds_libc && !file->program))
        return NULL;
    if (!map_number(&file->departures, address)) {
        AUTO_VEC u64_vec places = {0};
        struct instruction call;
        if (file->flow && code_decode_before(&file->flow->code, address + 1, &call) && call.kind == INSTRUCTION_CALL)
            list_departures(file, address, call.target, 0, &places);
        else
            vec_push(&places, address);
        map_set_number(&file->departures, address, places.count == 1 ? places.items[0] : UINT64_MAX);
    }
    address = map_number(&file->departures, address);
    return address == UINT64_MAX ? NULL : line_at(file, address);
}
