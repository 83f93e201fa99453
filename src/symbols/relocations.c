/* The relocations that store an address. Those for thread-local storage and copied data are left out. */
#include "symbols/internal.h"
#include "symbols/sort.h"

static void bind_symbol(struct elf_file *file, const Elf64_Rela *entry, struct relocation *relocation)
{
    const struct dynamic *dynamic = dynamic_symbols(file);
    Elf64_Sym symbol;
    if (!table_entry(dynamic->symbols, ELF64_R_SYM(entry->r_info), &symbol, sizeof symbol)) {
        add_problem(&file->problems, "a relocation of %s names a symbol that it does not have", file->facts.path);
        return;
    }
    const char *name = table_string(dynamic->strings, symbol.st_name);
    relocation->name = *name ? name : NULL;
    if (symbol.st_shndx != SHN_UNDEF && symbol.st_shndx != SHN_ABS) {
        relocation->target = symbol.st_value + (ELF64_R_TYPE(entry->r_info) == R_X86_64_64 ? entry->r_addend : 0);
        relocation->ifunc = ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC;
    }
}

static struct bytes read_table(struct elf_file *file, uint64_t address, uint64_t size)
{
    struct bytes table = elf_table(file, address, size);
    if (table.size != size)
        add_problem(&file->problems, "a relocation table of %s is damaged", file->facts.path);
    return table;
}

static void add_plain(struct elf_file *file, uint64_t address, uint64_t size)
{
    struct bytes table = read_table(file, address, size);
    Elf64_Rela entry;
    vec_reserve(&file->relocations, file->relocations.count + table.size / sizeof entry);
    for (size_t i = 0; table_entry(table, i, &entry, sizeof entry); i++) {
        struct relocation relocation = {.slot = entry.r_offset};
        uint32_t type = ELF64_R_TYPE(entry.r_info);
        if (type == R_X86_64_RELATIVE || type == R_X86_64_IRELATIVE) {
            relocation.target = entry.r_addend;
            relocation.ifunc = type == R_X86_64_IRELATIVE;
        } else if (type == R_X86_64_64 || type == R_X86_64_GLOB_DAT || type == R_X86_64_JUMP_SLOT) {
            bind_symbol(file, &entry, &relocation);
        } else {
            continue;
        }
        relocation.linkage = type == R_X86_64_GLOB_DAT || type == R_X86_64_JUMP_SLOT || type == R_X86_64_IRELATIVE;
        vec_push(&file->relocations, relocation);
    }
}

static void mark_linkage(struct elf_file *file)
{
    const struct section *got = elf_image_section(file->image, ".got");
    vec_each (relocation, &file->relocations)
        relocation->linkage |= got && relocation->slot - got->header.sh_addr < got->header.sh_size;
}

/* A packed relocation's target is the word that the file has in its slot. Slots rise, which bounds their number. */
static bool add_packed_slot(struct elf_file *file, uint64_t slot, uint64_t *lowest)
{
    struct cursor word = elf_cursor(file, slot);
    uint64_t target = cursor_unsigned(&word, 8);
    if (word.bad || slot < *lowest)
        return false;
    *lowest = slot + 8;
    vec_push(&file->relocations, (struct relocation){.slot = slot, .target = target});
    return true;
}

/* An even word is a slot. An odd one is a bitmap of the 63 slots that come next. */
static void add_packed(struct elf_file *file, uint64_t address, uint64_t size)
{
    struct bytes table = read_table(file, address, size);
    uint64_t word, next = 0, lowest = 0;
    bool sound = true;
    for (size_t i = 0; sound && table_entry(table, i, &word, sizeof word); i++) {
        if (!(word & 1)) {
            sound = add_packed_slot(file, word, &lowest);
            next = word + 8;
            continue;
        }
        for (unsigned bit = 1; bit < 64; bit++, next += 8)
            if (sound && (word >> bit & 1))
                sound = add_packed_slot(file, next, &lowest);
    }
    if (!sound)
        add_problem(&file->problems, "the packed relocations of %s are damaged", file->facts.path);
}

const relocation_vec *elf_relocations(struct elf_file *file)
{
    relocation_vec *relocations = &file->relocations;
    if (!first_use(&file->have.relocations))
        return relocations;
    const uint64_t *values = file->dynamic.values;
    add_packed(file, values[DT_RELR], values[DT_RELRSZ]);
    add_plain(file, values[DT_RELA], values[DT_RELASZ]);
    add_plain(file, values[DT_JMPREL], values[DT_PLTRELSZ]);
    /* A static program applies its own, and only a section header says where they are. */
    vec_each (section, &file->image->sections) {
        const Elf64_Shdr *header = &section->header;
        if (!file->dynamic.present && header->sh_type == SHT_RELA && (header->sh_flags & SHF_ALLOC) &&
            relocations->count < file->image->size / sizeof(Elf64_Rela))
            add_plain(file, header->sh_addr, header->sh_size);
    }
    vec_sort_by_key(relocations);
    /* Some linkers count the PLT's table as part of the other. */
    size_t kept = 0;
    vec_each (relocation, relocations)
        if (!kept || relocations->items[kept - 1].slot != relocation->slot)
            relocations->items[kept++] = *relocation;
    relocations->count = kept;
    mark_linkage(file);
    return relocations;
}
