/* Opens a file and reads its segments. The program headers are the truth, because the loader obeys only them. */
#include "symbols/elf.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#include "symbols/internal.h"
#include "symbols/notes.h"
#include "symbols/sort.h"
#include "symbols/units.h"

/* No process has an address this high, and sums of two lower ones cannot wrap. */
#define ADDRESS_LIMIT (UINT64_C(1) << 57)
#define LARGEST_PROGRAM (UINT64_C(2) << 30)
enum {
    NOTE_GO_BUILD_ID = 4
};

const Elf64_Phdr *elf_program_header(const struct elf_file *file, uint32_t type)
{
    vec_each (program, &file->image->programs)
        if (program->p_type == type)
            return program;
    return NULL;
}

static void add_segment(struct elf_file *file, const Elf64_Phdr *program)
{
    if (program->p_vaddr >= ADDRESS_LIMIT || program->p_memsz >= ADDRESS_LIMIT) {
        add_problem(&file->problems, "a segment of %s has an impossible address", file->facts.path);
        return;
    }
    uint64_t in_file = file->image->size - MIN(program->p_offset, file->image->size);
    if (program->p_filesz > in_file)
        add_problem(&file->problems, "%s is cut short: a segment reaches past its end", file->facts.path);
    vec_push(&file->segments, (struct elf_segment){
                                  .start = program->p_vaddr,
                                  .end = program->p_vaddr + program->p_memsz,
                                  .offset = program->p_offset,
                                  .file_size = MIN(MIN(program->p_filesz, program->p_memsz), in_file),
                                  .executable = program->p_flags & PF_X,
                                  .writable = program->p_flags & PF_W,
                              });
}

static struct error *read_segments(struct elf_file *file)
{
    elf_segment_vec *segments = &file->segments;
    vec_each (program, &file->image->programs)
        if (program->p_type == PT_LOAD && program->p_memsz)
            add_segment(file, program);
    if (!segments->count)
        return error_remedy(error_new("its ELF program headers are damaged: it has nothing to load"),
                            "rebuild or reinstall it");
    uint64_t total = 0;
    vec_each (segment, segments)
        total += MIN(segment->file_size, LARGEST_PROGRAM + 1);
    if (total > LARGEST_PROGRAM)
        return error_remedy(error_new("its ELF segments hold more than 2 GB, which is more than sonde will read"),
                            "name a smaller program or library");
    vec_sort_by_key(segments);
    size_t kept = 1;
    for (size_t i = 1; i < segments->count; i++) {
        if (segments->items[i].start >= segments->items[kept - 1].end)
            segments->items[kept++] = segments->items[i];
        else
            add_problem(&file->problems, "the segments of %s overlap", file->facts.path);
    }
    segments->count = kept;
    file->segment_bytes = arena_allocate(&file->arena, kept * sizeof *file->segment_bytes);
    file->facts.extent = (struct span){segments->items[0].start, vec_last(segments)->end};
    return NULL;
}

static struct error *check_type(unsigned type)
{
    if (type == ET_EXEC || type == ET_DYN)
        return NULL;
    if (type == ET_REL)
        return error_remedy(error_new("it is a relocatable ELF object, not a program"),
                            "link it, and name the program or the shared library");
    if (type == ET_CORE)
        return error_remedy(error_new("it is an ELF core dump, not a program"), "name the program that dumped it");
    return error_remedy(error_new("its ELF header is damaged: the type is %u", type), "rebuild or reinstall it");
}

static void read_facts(struct elf_file *file)
{
    struct elf_facts *facts = &file->facts;
    struct elf_image *image = file->image;
    facts->entry = image->header.e_entry;
    facts->fixed_address = image->header.e_type == ET_EXEC;
    facts->go = elf_image_section(image, ".go.buildinfo") || elf_image_section(image, ".gopclntab") ||
                elf_image_note(image, "Go", NOTE_GO_BUILD_ID).left;

    struct cursor id = elf_image_note(image, "GNU", NT_GNU_BUILD_ID);
    facts->build_id = build_id_text(&file->arena, id);
    if (facts->build_id && vec_find_range(&file->segments, id.address))
        facts->build_id_address = id.address;

    const Elf64_Phdr *interpreter = elf_program_header(file, PT_INTERP);
    if (interpreter) {
        struct bytes path =
            terminated(elf_image_read(image, interpreter->p_offset, MIN(interpreter->p_filesz, PATH_MAX)));
        facts->interpreter = path.size ? table_string(path, 0) : NULL;
    }
    read_dynamic_section(file);
}

static struct error *load(struct elf_file *file, int fd)
{
    TRY(elf_image_open(fd, file->facts.path, &file->problems, &file->image));
    file->image->root = file->root;
    file->image->inner_path = file->facts.path;
    TRY(check_type(file->image->header.e_type));
    TRY(read_segments(file));
    read_facts(file);
    return NULL;
}

struct error *elf_open_fd(int fd, const char *path, const char *root, struct elf_file **file)
{
    struct elf_file *opened = NEW(struct elf_file);
    opened->facts.path = arena_copy(&opened->arena, path, strlen(path));
    opened->root = arena_copy(&opened->arena, root, strlen(root));
    struct error *error = load(opened, fd);
    if (error) {
        elf_close(opened);
        return error_prefix(error, "cannot read %s", path);
    }
    *file = opened;
    return NULL;
}

struct error *elf_open(const char *path, struct elf_file **file)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return error_remedy(error_system(errno, "cannot open %s", path), "check the path and its permissions");
    return elf_open_fd(fd, path, "", file);
}

void elf_close(struct elf_file *file)
{
    if (!file)
        return;
    debug_info_destroy(file->debug_info);
    elf_image_close(file->mini_image);
    elf_image_close(file->debug_image);
    elf_image_close(file->image);
    vec_free(&file->segments);
    vec_free(&file->code_areas);
    vec_free(&file->data_areas);
    vec_free(&file->symbols);
    vec_free(&file->relocations);
    vec_free(&file->fdes);
    vec_free(&file->ranges);
    vec_free(&file->usdt_notes);
    vec_free(&file->problems.sentences);
    arena_deinit(&file->problems.arena);
    arena_deinit(&file->arena);
    free(file);
}

void elf_offer_soname(struct elf_file *file, const char *name)
{
    if (!file->facts.soname)
        file->facts.soname = arena_copy(&file->arena, name, strlen(name));
}

const struct elf_facts *elf_facts(const struct elf_file *file)
{
    return &file->facts;
}

const string_vec *elf_problems(const struct elf_file *file)
{
    return &file->problems.sentences;
}

const elf_segment_vec *elf_segments(const struct elf_file *file)
{
    return &file->segments;
}

/* Callers were promised these bytes, so zeroes stand in for any that the file has lost since it was opened. */
static struct bytes read_segment(struct elf_file *file, const struct elf_segment *segment)
{
    struct bytes bytes = elf_image_read(file->image, segment->offset, segment->file_size);
    if (bytes.size == segment->file_size)
        return bytes;
    add_problem(&file->problems, "a segment of %s could not be read whole", file->facts.path);
    uint8_t *padded = arena_allocate(&file->arena, segment->file_size);
    if (bytes.size)
        memcpy(padded, bytes.data, bytes.size);
    return (struct bytes){padded, segment->file_size};
}

const uint8_t *elf_bytes(struct elf_file *file, uint64_t address, size_t *available)
{
    *available = 0;
    const struct elf_segment *segment = vec_find_range(&file->segments, address);
    if (!segment || address - segment->start >= segment->file_size)
        return NULL;
    struct bytes *bytes = &file->segment_bytes[segment - file->segments.items];
    if (!bytes->data)
        *bytes = read_segment(file, segment);
    *available = bytes->size - (address - segment->start);
    return bytes->data + (address - segment->start);
}

struct cursor elf_cursor(struct elf_file *file, uint64_t address)
{
    struct bytes bytes;
    bytes.data = elf_bytes(file, address, &bytes.size);
    return cursor_over(bytes, address);
}

struct bytes elf_table(struct elf_file *file, uint64_t address, uint64_t size)
{
    const struct elf_segment *segment = vec_find_range(&file->segments, address);
    if (!segment || !size || address - segment->start >= segment->file_size)
        return (struct bytes){0};
    uint64_t skipped = address - segment->start;
    size = MIN(size, segment->file_size - skipped);
    const uint8_t *whole = file->segment_bytes[segment - file->segments.items].data;
    return whole ? (struct bytes){whole + skipped, size} : elf_image_read(file->image, segment->offset + skipped, size);
}
