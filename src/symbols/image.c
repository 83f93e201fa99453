/* The file may hold anything, and may shrink while it is read. */
#include "symbols/image.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"
#include "symbols/inflate.h"

#define LARGEST_READ (UINT64_C(2) << 30)
enum {
    MOST_PROBLEMS = 40,
    MOST_SECTIONS = 1 << 20,
    /* Real debug files shrink by a factor of 3 to 10. */
    BEST_RATIO = 64,
    SPARE_BUDGET = 16 << 20,
    COMPRESS_ZSTD = 2, /* ELFCOMPRESS_ZSTD, which glibc 2.36 lacks */
};

void add_problem(struct problems *problems, const char *format, ...)
{
    if (problems->sentences.count >= MOST_PROBLEMS)
        return;
    AUTO_TEXT struct text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_add_vformat(&text, format, arguments);
    va_end(arguments);
    vec_each (earlier, &problems->sentences)
        if (equal(*earlier, text_string(&text)))
            return;
    vec_push(&problems->sentences, arena_copy(&problems->arena, text.items, text.count));
}

static size_t append_range(struct elf_image *image, uint64_t offset, uint64_t size, byte_vec *into)
{
    size = offset < image->size ? MIN(size, image->size - offset) : 0;
    if (size > MIN(image->budget, LARGEST_READ)) {
        add_problem(image->problems, "%s has a part of %zu bytes, which is more than sonde will read", image->path,
                    size);
        return 0;
    }
    image->budget -= size;
    vec_reserve(into, into->count + size);
    if (image->fd >= 0)
        size = read_at(image->fd, into->items + into->count, size, offset);
    else if (size && image->memory.items)
        memcpy(into->items + into->count, image->memory.items + offset, size);
    into->count += size;
    return size;
}

static struct bytes keep(struct elf_image *image, byte_vec block)
{
    vec_push(&image->blocks, block.items);
    return (struct bytes){block.items, block.count};
}

struct bytes elf_image_read(struct elf_image *image, uint64_t offset, uint64_t size)
{
    byte_vec block = {0};
    append_range(image, offset, size, &block);
    return keep(image, block);
}

static bool append_inflated(struct elf_image *image, const struct section *section, struct cursor packed,
                            byte_vec *into)
{
    uint64_t type = ELFCOMPRESS_ZLIB, size;
    if (section->header.sh_flags & SHF_COMPRESSED) {
        type = (uint32_t)cursor_unsigned(&packed, 8);
        size = cursor_unsigned(&packed, 8);
        cursor_skip(&packed, 8);
    } else { /* the older form: "ZLIB", and a big-endian size */
        cursor_skip(&packed, 4);
        size = __builtin_bswap64(cursor_unsigned(&packed, 8));
    }
    if (packed.bad || (type != ELFCOMPRESS_ZLIB && type != COMPRESS_ZSTD))
        return false;
    if (size > MIN(LARGEST_READ, image->inflate_budget)) {
        add_problem(image->problems,
                    "section %s of %s claims to unpack to %zu bytes, which is more than sonde will read", section->name,
                    image->path, size);
        return false;
    }
    image->inflate_budget -= size;
    size_t before = into->count;
    enum compression compression = type == COMPRESS_ZSTD ? COMPRESSION_ZSTD : COMPRESSION_ZLIB;
    return inflate_bytes(compression, (struct bytes){packed.at, packed.left}, size, into) &&
           into->count - before == size;
}

bool section_append(struct elf_image *image, const struct section *section, byte_vec *into)
{
    const Elf64_Shdr *header = &section->header;
    bool compressed = (header->sh_flags & SHF_COMPRESSED) || starts_with(section->name, ".zdebug_");
    AUTO_VEC byte_vec packed = {0};
    size_t before = into->count;
    bool whole =
        append_range(image, header->sh_offset, header->sh_size, compressed ? &packed : into) == header->sh_size;
    if (whole && compressed)
        whole = append_inflated(image, section, cursor_over((struct bytes){packed.items, packed.count}, 0), into);
    if (!whole) {
        into->count = before;
        add_problem(image->problems, "section %.80s of %s is damaged", section->name, image->path);
    }
    return whole;
}

struct bytes section_content(struct elf_image *image, struct section *section)
{
    if (!section || section->header.sh_type == SHT_NOBITS)
        return (struct bytes){0};
    if (!section->read) {
        byte_vec block = {0};
        section_append(image, section, &block);
        section->content = keep(image, block);
        section->read = true;
    }
    return section->content;
}

struct section *elf_image_section(const struct elf_image *image, const char *name)
{
    vec_each (section, &image->sections)
        if (section->header.sh_type != SHT_NOBITS && equal(section->name, name))
            return section;
    return NULL;
}

struct section *elf_image_section_of_type(const struct elf_image *image, uint32_t type)
{
    vec_each (section, &image->sections)
        if (section->header.sh_type == type)
            return section;
    return NULL;
}

static void read_sections(struct elf_image *image)
{
    const Elf64_Ehdr *header = &image->header;
    if (!header->e_shoff)
        return;
    /* The first entry holds the numbers that are too large for the file's header. */
    Elf64_Shdr entry = {0};
    table_entry(elf_image_read(image, header->e_shoff, sizeof entry), 0, &entry, sizeof entry);
    uint64_t count = header->e_shnum ? header->e_shnum : MIN(entry.sh_size, (uint64_t)MOST_SECTIONS);
    uint64_t names_index = header->e_shstrndx == SHN_XINDEX ? entry.sh_link : header->e_shstrndx;
    struct bytes table = elf_image_read(image, header->e_shoff, count * sizeof entry);
    struct bytes names = {0};
    if (table_entry(table, names_index, &entry, sizeof entry) && entry.sh_type == SHT_STRTAB)
        names = terminated(elf_image_read(image, entry.sh_offset, entry.sh_size));
    if (header->e_shentsize != sizeof entry || table.size != count * sizeof entry || !names.size) {
        add_problem(image->problems, "the section headers of %s are damaged", image->path);
        return;
    }
    for (size_t i = 0; table_entry(table, i, &entry, sizeof entry); i++)
        vec_push(&image->sections, (struct section){.header = entry, .name = table_string(names, entry.sh_name)});
}

static struct error *check_identity(struct bytes start, Elf64_Ehdr *header)
{
    static const char give_program[] = "name a compiled program or a shared library";
    if (!start.size)
        return error_remedy(error_new("it is empty, not an ELF file"), give_program);
    if (start.size >= 2 && memcmp(start.data, "#!", 2) == 0)
        return error_remedy(error_new("it is a script, not an ELF file"),
                            "name its interpreter, which is on its first line");
    if (start.size < SELFMAG || memcmp(start.data, ELFMAG, SELFMAG) != 0)
        return error_remedy(error_new("it is not an ELF file"), give_program);
    if (start.size > EI_CLASS && start.data[EI_CLASS] == ELFCLASS32)
        return error_remedy(error_new("it is a 32-bit ELF file, and sonde reads only 64-bit x86 code"),
                            "use an x86-64 build of it");
    if (!table_entry(start, 0, header, sizeof *header) || header->e_ident[EI_CLASS] != ELFCLASS64)
        return error_remedy(error_new("its ELF header is damaged"), "rebuild or reinstall it");
    if (header->e_ident[EI_DATA] != ELFDATA2LSB || header->e_machine != EM_X86_64)
        return error_remedy(
            error_new("it is an ELF file for another architecture (machine %u), not for x86-64", header->e_machine),
            "use an x86-64 build of it");
    return NULL;
}

static struct error *read_headers(struct elf_image *image, struct elf_image **result)
{
    image->budget = 4 * MIN(image->size, 2 * LARGEST_READ) + SPARE_BUDGET;
    image->inflate_budget = MIN(BEST_RATIO * MIN(image->size, LARGEST_READ), 2 * LARGEST_READ) + SPARE_BUDGET;
    struct error *error = check_identity(elf_image_read(image, 0, sizeof image->header), &image->header);
    if (error) {
        elf_image_close(image);
        return error;
    }
    Elf64_Phdr entry;
    if (image->header.e_phentsize == sizeof entry) {
        struct bytes table = elf_image_read(image, image->header.e_phoff, image->header.e_phnum * sizeof entry);
        for (size_t i = 0; table_entry(table, i, &entry, sizeof entry); i++)
            vec_push(&image->programs, entry);
    }
    read_sections(image);
    *result = image;
    return NULL;
}

static struct elf_image *image_create(int fd, const char *path, uint64_t size, struct problems *problems)
{
    struct elf_image *image = NEW(struct elf_image);
    *image = (struct elf_image){.fd = fd, .path = duplicate(path), .size = size, .problems = problems};
    return image;
}

static struct error *check_regular(int fd, struct stat *status)
{
    if (fstat(fd, status) != 0)
        return error_system(errno, "fstat failed");
    if (S_ISREG(status->st_mode))
        return NULL;
    const char *kind = S_ISDIR(status->st_mode) ? "a directory" : "a device or a socket";
    return error_remedy(error_new("it is %s, not an ELF file", S_ISFIFO(status->st_mode) ? "a FIFO" : kind),
                        "name the file of a compiled program or a shared library");
}

struct error *elf_image_open(int fd, const char *path, struct problems *problems, struct elf_image **image)
{
    struct stat status;
    struct error *error = check_regular(fd, &status);
    if (error) {
        close_pointee(&fd);
        return error;
    }
    return read_headers(image_create(fd, path, status.st_size, problems), image);
}

struct error *elf_image_from_memory(byte_vec memory, const char *path, struct problems *problems,
                                    struct elf_image **image)
{
    struct elf_image *created = image_create(-1, path, memory.count, problems);
    created->memory = memory;
    return read_headers(created, image);
}

void elf_image_close(struct elf_image *image)
{
    if (!image)
        return;
    close_pointee(&image->fd);
    vec_each (block, &image->blocks)
        free(*block);
    vec_free(&image->blocks);
    vec_free(&image->sections);
    vec_free(&image->programs);
    vec_free(&image->memory);
    free(image->path);
    free(image);
}
