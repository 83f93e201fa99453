/* Return addresses as source positions. */
#include "base/text.h"
#include "probe/provider.h"
#include "symbols/source.h"

const char *caller_line(struct probe_set *set, const module_vec *modules, uint64_t return_address)
{
    const struct module *module = modules ? vec_find_range(modules, return_address) : NULL;
    struct probe_file *file = module ? file_of(set, module->file) : NULL;
    if (!file || !vec_find_range(elf_code_areas(file->elf), return_address - module->bias - 1))
        return NULL;
    uint64_t address = return_address - module->bias - 1;
    const char *line = map_pointer(&file->caller_lines, address);
    if (!line) {
        struct source_line source = elf_line_at(file->elf, address);
        line = source.file ? arena_format(&file->arena, "%s:%u", path_name(source.file), source.line) : "";
        map_set_pointer(&file->caller_lines, address, line);
    }
    return line[0] ? line : NULL;
}
