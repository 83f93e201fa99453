#include "target/rebuild.h"

#include <elf.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arch/arch.h"
#include "base/file.h"

enum {
    MOST_HEADERS = 64,
    LARGEST_IMAGE = 1 << 30
};

struct image {
    Elf64_Ehdr header;
    Elf64_Phdr segments[MOST_HEADERS];
    uint64_t start, bias;
    uint8_t *bytes;
    size_t size;
};

static bool read_headers(const struct process *process, struct image *image)
{
    const Elf64_Ehdr *header = &image->header;
    if (!process_read(process, image->start, &image->header, sizeof *header) || header->e_phnum > MOST_HEADERS ||
        !process_read(process, image->start + header->e_phoff, image->segments, header->e_phnum * sizeof(Elf64_Phdr)))
        return false;
    for (const Elf64_Phdr *segment = image->segments; segment < image->segments + header->e_phnum; segment++) {
        if (segment->p_offset > LARGEST_IMAGE || segment->p_filesz > LARGEST_IMAGE - segment->p_offset)
            return false;
        if (segment->p_type == PT_LOAD && !image->size)
            image->bias = image->start - ROUND_DOWN(segment->p_vaddr, ARCH_PAGE_SIZE);
        if (segment->p_type == PT_LOAD)
            image->size = MAX(image->size, segment->p_offset + segment->p_filesz);
    }
    return image->size >= sizeof *header;
}

/* glibc's loader relocates the addresses in the dynamic section where they stand. */
static void unrelocate_dynamic(struct image *image, const Elf64_Phdr *segment)
{
    static const int64_t relocated[] = {DT_HASH,   DT_GNU_HASH, DT_PLTGOT, DT_STRTAB, DT_SYMTAB,
                                        DT_JMPREL, DT_VERSYM,   DT_RELA,   DT_RELR};
    size_t end = MIN(image->size, segment->p_offset + segment->p_filesz);
    for (size_t at = segment->p_offset; at + sizeof(Elf64_Dyn) <= end; at += sizeof(Elf64_Dyn)) {
        Elf64_Dyn entry;
        memcpy(&entry, image->bytes + at, sizeof entry);
        for (size_t i = 0; i < COUNT_OF(relocated); i++)
            if (entry.d_tag == relocated[i] && entry.d_un.d_ptr >= image->start)
                entry.d_un.d_ptr -= image->bias;
        memcpy(image->bytes + at, &entry, sizeof entry);
    }
}

static bool read_segments(const struct process *process, struct image *image)
{
    const Elf64_Phdr *end = image->segments + image->header.e_phnum;
    for (const Elf64_Phdr *segment = image->segments; segment < end; segment++)
        if (segment->p_type == PT_LOAD &&
            !process_read(process, segment->p_vaddr + image->bias, image->bytes + segment->p_offset, segment->p_filesz))
            return false;
    for (const Elf64_Phdr *segment = image->segments; segment < end; segment++)
        if (segment->p_type == PT_DYNAMIC)
            unrelocate_dynamic(image, segment);
    image->header.e_shoff = image->header.e_shnum = image->header.e_shstrndx = 0;
    memcpy(image->bytes, &image->header, sizeof image->header);
    return true;
}

struct error *rebuild_elf(const struct process *process, uint64_t start, int *fd)
{
    struct image image = {.start = start};
    if (!read_headers(process, &image))
        return error_new("its ELF headers in memory are damaged");
    AUTO_FREE uint8_t *bytes = image.bytes = allocate(image.size, 1);
    if (!read_segments(process, &image))
        return error_new("some of it is no longer mapped");
    *fd = memfd_create("image", MFD_CLOEXEC);
    if (*fd >= 0 && write_fully(*fd, bytes, image.size))
        return NULL;
    close_pointee(fd);
    return error_system(errno, "cannot copy it from memory");
}
