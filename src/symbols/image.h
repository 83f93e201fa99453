/* An ELF container: its headers, and bounded reads of its sections. It may be a program, a debug file or a .dwo file,
 * on disk or in memory. */
#pragma once

#include <elf.h>

#include "base/arena.h"
#include "base/error.h"
#include "symbols/cursor.h"

/* What a file and its debug files have to complain about. */
struct problems {
    string_vec sentences;
    struct arena arena;
};
/* Drops a repeat, and all but the first few dozen. */
void add_problem(struct problems *problems, const char *format, ...) PRINTF_LIKE(2, 3);

struct section {
    Elf64_Shdr header;
    const char *name;
    struct bytes content; /* once `read` */
    bool read;
};

struct elf_image {
    char *path;
    const char *root, *inner_path; /* where it was found, as set by whoever found it */
    int fd;                        /* or -1 */
    byte_vec memory;               /* the content, if there is no descriptor */
    uint64_t size;
    uint64_t budget;         /* how much more may be read, since headers can name the same bytes again and again */
    uint64_t inflate_budget; /* and how much more may be unpacked */
    Elf64_Ehdr header;
    VEC(Elf64_Phdr) programs;
    VEC(struct section) sections;
    VEC(void *) blocks;
    struct problems *problems;
};

/* These take `fd` and `memory`, also on failure. Any 64-bit x86 ELF file opens. An error gives only the cause. */
MUST_CHECK struct error *elf_image_open(int fd, const char *path, struct problems *problems, struct elf_image **image);
MUST_CHECK struct error *elf_image_from_memory(byte_vec memory, const char *path, struct problems *problems,
                                               struct elf_image **image);
void elf_image_close(struct elf_image *image);

/* A copy that belongs to the image, cut short at the end of the file. */
struct bytes elf_image_read(struct elf_image *image, uint64_t offset, uint64_t size);

/* The first such section that has content in this file, or NULL. */
struct section *elf_image_section(const struct elf_image *image, const char *name);
struct section *elf_image_section_of_type(const struct elf_image *image, uint32_t type);
/* Decompressed. Empty if `section` is NULL or damaged. */
struct bytes section_content(struct elf_image *image, struct section *section);
/* Appends the same, and keeps no copy. False if it is damaged. */
bool section_append(struct elf_image *image, const struct section *section, byte_vec *into);
