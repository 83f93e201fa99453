#include "sampler/code.h"

#include <sys/mman.h>

#include "base/file.h"
#include "symbols/unwind_table.h"

static struct code_file *add_file(struct code *code, struct elf_file *elf, const char *path)
{
    struct code_file *file = NEW(struct code_file);
    *file = (struct code_file){.elf = elf, .path = path};
    vec_push(&code->files, file);
    return file;
}

struct code_file *code_file_of(struct code *code, const struct module_file *module)
{
    struct code_file *file = map_pointer(&code->by_module, module->index);
    if (!file) {
        file = add_file(code, module->elf, module->path);
        map_set_pointer(&code->by_module, module->index, file);
    }
    return file;
}

struct code_file *code_vdso(struct code *code, const struct process *process, struct span span)
{
    enum {
        LARGEST = 1 << 20
    };
    size_t size = MIN(span.end - span.start, (uint64_t)LARGEST);
    AUTO_FREE void *bytes = allocate(size, 1);
    if (!process_read(process, span.start, bytes, size))
        return NULL;
    uint64_t key = hash_bytes(bytes, size);
    struct code_file *file = map_pointer(&code->vdsos, key);
    if (file)
        return file;
    struct elf_file *elf = NULL;
    int fd = memfd_create("vdso", MFD_CLOEXEC);
    if (fd < 0 || !write_fully(fd, bytes, size))
        close_pointee(&fd);
    else if (failed(elf_open_fd(fd, "[vdso]", "", &elf)))
        elf = NULL;
    file = add_file(code, elf, "[vdso]");
    map_set_pointer(&code->vdsos, key, file);
    return file;
}

void code_prepare(struct code_file *file)
{
    if (!file->table)
        file->table = file->elf ? unwind_table_build(file->elf) : NEW(struct unwind_table);
}

uint32_t code_frame_at(struct code *code, struct code_file *file, uint64_t address)
{
    uint32_t frame = map_number(&file->frames, address);
    if (!frame) {
        frame = frame_catalog_add(code->catalog, (struct code_frame){0});
        map_set_number(&file->frames, address, frame);
        vec_push(&code->unnamed, (struct unnamed_frame){file, address, frame});
    }
    return frame;
}

uint32_t code_label(struct code *code, const char *text)
{
    const char *name = frame_catalog_string(code->catalog, text);
    uint32_t frame = map_number(&code->labels, (uintptr_t)name);
    if (!frame) {
        struct code_function label = {.name = name, .module = "", .role = CODE_LABEL};
        frame = frame_catalog_add(code->catalog,
                                  (struct code_frame){.function = frame_catalog_function(code->catalog, label)});
        map_set_number(&code->labels, (uintptr_t)name, frame);
    }
    return frame;
}

void code_deinit(struct code *code)
{
    map_each (entry, &code->vdsos) {
        struct code_file *file = entry->pointer;
        if (file->elf)
            elf_close(file->elf);
    }
    vec_each (file, &code->files) {
        free((*file)->table);
        vec_free(&(*file)->go_functions);
        map_deinit(&(*file)->frames);
        free(*file);
    }
    vec_free(&code->files);
    vec_free(&code->unnamed);
    map_deinit(&code->by_module);
    map_deinit(&code->vdsos);
    map_deinit(&code->labels);
    module_cache_deinit(&code->modules);
}
