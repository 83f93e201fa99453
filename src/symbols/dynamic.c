/* The dynamic section and the symbol table that it points to. Section headers are used only as a short cut. */
#include <limits.h>

#include "symbols/internal.h"

enum {
    LARGEST_DYNAMIC = 1 << 20
};

void read_dynamic_section(struct elf_file *file)
{
    const Elf64_Phdr *program = elf_program_header(file, PT_DYNAMIC);
    if (!program)
        return;
    struct dynamic *dynamic = &file->dynamic;
    struct bytes table = elf_table(file, program->p_vaddr, MIN(program->p_filesz, (uint64_t)LARGEST_DYNAMIC));
    Elf64_Dyn entry;
    for (size_t i = 0; table_entry(table, i, &entry, sizeof entry) && entry.d_tag != DT_NULL; i++) {
        dynamic->present = true;
        if ((uint64_t)entry.d_tag < COUNT_OF(dynamic->values))
            dynamic->values[entry.d_tag] = entry.d_tag == DT_TEXTREL ? 1 : entry.d_un.d_val;
        else if (entry.d_tag == DT_GNU_HASH)
            dynamic->gnu_hash = entry.d_un.d_ptr;
        else if (entry.d_tag == DT_VERSYM)
            dynamic->versym = entry.d_un.d_ptr;
        else if (entry.d_tag == DT_VERDEF)
            dynamic->verdef = entry.d_un.d_ptr;
    }
    const uint64_t *values = dynamic->values;
    file->facts.text_relocations = values[DT_TEXTREL] || (values[DT_FLAGS] & DF_TEXTREL);
    if (values[DT_SONAME]) {
        struct bytes name = terminated(elf_table(file, values[DT_STRTAB] + values[DT_SONAME], PATH_MAX));
        file->facts.soname = name.size ? table_string(name, 0) : NULL;
    }
}

/* The table gives no count: the last symbol is the one that ends the chain of the highest bucket. */
static uint64_t count_by_gnu_hash(struct cursor table)
{
    uint64_t bucket_count = cursor_unsigned(&table, 4), first = cursor_unsigned(&table, 4);
    uint64_t filter_words = cursor_unsigned(&table, 4), last = 0;
    cursor_skip(&table, 4 + 8 * filter_words);
    for (struct cursor buckets = cursor_take(&table, 4 * bucket_count); buckets.left;) {
        uint64_t bucket = cursor_unsigned(&buckets, 4);
        last = MAX(last, bucket);
    }
    if (last < first)
        return 0;
    cursor_skip(&table, 4 * (last - first));
    while (table.left && !(cursor_unsigned(&table, 4) & 1))
        last++;
    return table.bad ? 0 : last + 1;
}

static uint64_t count_by_hash(struct elf_file *file)
{
    if (!file->dynamic.values[DT_HASH])
        return file->dynamic.gnu_hash ? count_by_gnu_hash(elf_cursor(file, file->dynamic.gnu_hash)) : 0;
    struct cursor table = elf_cursor(file, file->dynamic.values[DT_HASH]);
    cursor_skip(&table, 4);
    return cursor_unsigned(&table, 4);
}

const struct dynamic *dynamic_symbols(struct elf_file *file)
{
    struct dynamic *dynamic = &file->dynamic;
    uint64_t address = dynamic->values[DT_SYMTAB];
    if (!first_use(&file->have.dynamic_symbols) || !address)
        return dynamic;
    dynamic->strings = terminated(elf_table(file, dynamic->values[DT_STRTAB], dynamic->values[DT_STRSZ]));
    const struct section *section = elf_image_section_of_type(file->image, SHT_DYNSYM);
    if (section && section->header.sh_addr == address) {
        dynamic->symbols = elf_table(file, address, section->header.sh_size);
        dynamic->symbol_count = section->header.sh_size / sizeof(Elf64_Sym);
    } else {
        /* Relocations may name undefined symbols that the hash table does not count. */
        dynamic->symbols.data = elf_bytes(file, address, &dynamic->symbols.size);
        dynamic->symbol_count = count_by_hash(file);
    }
    if (dynamic->symbol_count > dynamic->symbols.size / sizeof(Elf64_Sym) || !dynamic->strings.size) {
        add_problem(&file->problems, "the dynamic symbol table of %s is damaged", file->facts.path);
        dynamic->symbol_count = MIN(dynamic->symbol_count, dynamic->symbols.size / sizeof(Elf64_Sym));
    }
    return dynamic;
}
