/* Finds a file's .eh_frame, and keeps what was parsed from it. */
#include "symbols/unwind.h"

#include <dwarf.h>

#include "symbols/internal.h"

/* The index gives the start of .eh_frame but not its size, and the terminator is optional. So it is taken to end with
 * the last FDE that the index lists; failing that, at a terminator. */
static struct eh_frame find_by_index(struct elf_file *file, const Elf64_Phdr *program)
{
    struct cursor index = cursor_over(elf_table(file, program->p_vaddr, program->p_filesz), program->p_vaddr);
    uint64_t version = cursor_unsigned(&index, 1);
    uint8_t start_encoding = cursor_unsigned(&index, 1), count_encoding = cursor_unsigned(&index, 1);
    uint8_t table_encoding = cursor_unsigned(&index, 1);
    uint64_t start = read_encoded(&index, start_encoding), last = 0;
    if (version != 1 || index.bad) {
        add_problem(&file->problems, "the unwind index of %s is damaged", file->facts.path);
        return (struct eh_frame){0};
    }
    if (table_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        for (uint64_t count = read_encoded(&index, count_encoding); count && cursor_skip(&index, 4); count--) {
            uint64_t fde = program->p_vaddr + cursor_signed(&index, 4);
            last = MAX(last, fde);
        }
    struct cursor all = elf_cursor(file, start), records = all;
    while (records.left && (!last || records.address <= last)) {
        uint64_t length = cursor_unsigned(&records, 4);
        if (!length && !last)
            break;
        cursor_skip(&records, length);
    }
    return (struct eh_frame){{all.at, all.left - records.left}, start};
}

const struct eh_frame *elf_eh_frame(struct elf_file *file)
{
    if (!first_use(&file->have.eh_frame))
        return &file->eh_frame;
    const struct section *section = elf_image_section(file->image, ".eh_frame");
    const Elf64_Phdr *index = elf_program_header(file, PT_GNU_EH_FRAME);
    if (section) {
        uint64_t address = section->header.sh_addr;
        file->eh_frame = (struct eh_frame){elf_table(file, address, section->header.sh_size), address};
        if (file->eh_frame.bytes.size != section->header.sh_size)
            add_problem(&file->problems, "section .eh_frame of %s lies outside its segment", file->facts.path);
    }
    if (!file->eh_frame.bytes.size && index && index->p_filesz)
        file->eh_frame = find_by_index(file, index);
    return &file->eh_frame;
}

const fde_vec *elf_fdes(struct elf_file *file)
{
    if (first_use(&file->have.fdes) && !eh_frame_fdes(elf_eh_frame(file), &file->fdes))
        add_problem(&file->problems, "the unwind table (.eh_frame) of %s is damaged", file->facts.path);
    return &file->fdes;
}

struct cfa_rule fde_cfa_at(struct elf_file *file, const struct fde *fde, uint64_t address)
{
    if (address < fde->start || address >= fde->end)
        return (struct cfa_rule){0};
    if (!file->cfi)
        file->cfi = arena_allocate(&file->arena, sizeof *file->cfi);
    struct cfi *cfi = file->cfi;
    if (file->cfi_offset != fde->offset || address < cfi->start)
        cfi_start(cfi, elf_eh_frame(file), fde);
    file->cfi_offset = fde->offset;
    while (address >= cfi->end)
        if (!cfi_next_row(cfi)) {
            add_problem(&file->problems, "the unwind table (.eh_frame) of %s is damaged", file->facts.path);
            return (struct cfa_rule){0};
        }
    const struct cfi_rule *cfa = &cfi->rules.cfa;
    return cfa->kind == RULE_REGISTER ? (struct cfa_rule){true, cfa->reg, cfa->offset} : (struct cfa_rule){0};
}

bool fde_landing_pads(struct elf_file *file, const struct fde *fde, u64_vec *pads)
{
    if (!fde->lsda || lsda_landing_pads(elf_cursor(file, fde->lsda), fde, pads))
        return true;
    add_problem(&file->problems, "an exception table of %s is damaged", file->facts.path);
    return false;
}
