/* What the files of this folder share about an open ELF file. Nothing outside the folder includes this. */
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "symbols/cfi.h"
#include "symbols/image.h"
#include "symbols/ranges.h"
#include "symbols/usdt.h"

/* The dynamic section's entries, by tag, 0 where absent. */
struct dynamic {
    uint64_t values[DT_RELRENT + 1];
    uint64_t gnu_hash, versym, verdef;
    bool present;
    struct bytes strings; /* terminated */
    struct bytes symbols; /* may run on past the table's end */
    size_t symbol_count;
};

struct elf_file {
    struct elf_image *image;
    const char *root;
    struct arena arena;
    struct problems problems;
    struct elf_facts facts;
    struct dynamic dynamic;
    elf_segment_vec segments;
    struct bytes *segment_bytes; /* for each segment, once read */

    /* Each of the rest is filled on first use. */
    struct {
        bool code_areas, data_areas, dynamic_symbols, symbols, relocations, eh_frame, fdes, ranges, usdt_notes;
        bool debug_image, server_answer, debug_info;
    } have;
    elf_area_vec code_areas, data_areas;
    symbol_vec symbols;
    relocation_vec relocations;
    struct eh_frame eh_frame;
    fde_vec fdes;
    struct cfi *cfi;     /* where fde_cfa_at() stopped */
    uint32_t cfi_offset; /* of that FDE; none is at 0 */
    code_range_vec ranges;
    usdt_note_vec usdt_notes;
    struct elf_image *debug_image, *mini_image;
    struct debug_info *debug_info;
};

/* True the first time only. */
static inline bool first_use(bool *have)
{
    bool first = !*have;
    *have = true;
    return first;
}

/* The first program header of this type, or NULL. */
const Elf64_Phdr *elf_program_header(const struct elf_file *file, uint32_t type);
/* Up to `size` bytes at `address`, without reading the rest of their segment. */
struct bytes elf_table(struct elf_file *file, uint64_t address, uint64_t size);
/* elf_bytes() as a cursor. */
struct cursor elf_cursor(struct elf_file *file, uint64_t address);

void read_dynamic_section(struct elf_file *file);
/* `file->dynamic`, with its strings and symbols read. */
const struct dynamic *dynamic_symbols(struct elf_file *file);
