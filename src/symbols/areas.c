/* Tells code from data. A section counts only as far as a segment of the right kind backs it. */
#include "symbols/internal.h"
#include "symbols/sort.h"

static bool is_stubs(const char *name)
{
    return equal(name, ".plt") || starts_with(name, ".plt.") || equal(name, ".iplt");
}

static bool is_code(const struct section *section)
{
    return section->header.sh_type == SHT_PROGBITS && (section->header.sh_flags & SHF_EXECINSTR);
}

static bool is_data(const struct section *section)
{
    static const char *const tables[] = {".eh_frame", ".eh_frame_hdr", ".gcc_except_table",
                                         ".sframe",   ".interp",       ".got.plt"};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (equal(section->name, tables[i]))
            return false;
    uint32_t type = section->header.sh_type;
    return !(section->header.sh_flags & SHF_EXECINSTR) &&
           (type == SHT_PROGBITS || type == SHT_INIT_ARRAY || type == SHT_FINI_ARRAY || type == SHT_PREINIT_ARRAY);
}

static void add_sections(struct elf_file *file, bool code, elf_area_vec *areas)
{
    vec_each (section, &file->image->sections) {
        const Elf64_Shdr *header = &section->header;
        if (!(header->sh_flags & SHF_ALLOC) || !header->sh_size || !(code ? is_code(section) : is_data(section)))
            continue;
        const struct elf_segment *segment = vec_find_range(&file->segments, header->sh_addr);
        uint64_t backed = 0;
        if (segment && (segment->executable || !code) && header->sh_addr - segment->start < segment->file_size)
            backed = MIN(header->sh_size, segment->start + segment->file_size - header->sh_addr);
        if (backed != header->sh_size)
            add_problem(&file->problems, "section %.80s of %s lies outside its segment", section->name,
                        file->facts.path);
        if (backed)
            vec_push(areas,
                     (struct elf_area){header->sh_addr, header->sh_addr + backed, code && is_stubs(section->name)});
    }
    vec_sort_by_key(areas);
    size_t kept = 0;
    vec_each (area, areas) {
        if (kept)
            area->start = MAX(area->start, areas->items[kept - 1].end);
        if (area->start < area->end)
            areas->items[kept++] = *area;
    }
    areas->count = kept;
}

const elf_area_vec *elf_code_areas(struct elf_file *file)
{
    elf_area_vec *areas = &file->code_areas;
    if (!first_use(&file->have.code_areas))
        return areas;
    add_sections(file, true, areas);
    if (!file->image->sections.count)
        vec_each (segment, &file->segments)
            if (segment->executable && segment->file_size)
                vec_push(areas, (struct elf_area){.start = segment->start, .end = segment->start + segment->file_size});
    return areas;
}

static void add_table(span_vec *tables, uint64_t start, uint64_t size)
{
    if (start && start + size > start)
        vec_push(tables, (struct span){start, start + size});
}

/* The loader's and the unwinder's tables, as far as the program headers reveal them. */
static void find_tables(struct elf_file *file, span_vec *tables)
{
    vec_each (program, &file->image->programs) {
        uint32_t type = program->p_type;
        if (type == PT_PHDR || type == PT_INTERP || type == PT_NOTE || type == PT_DYNAMIC || type == PT_GNU_EH_FRAME)
            add_table(tables, program->p_vaddr, program->p_filesz);
    }
    const struct dynamic *dynamic = dynamic_symbols(file);
    add_table(tables, dynamic->values[DT_SYMTAB], dynamic->symbol_count * sizeof(Elf64_Sym));
    add_table(tables, dynamic->values[DT_STRTAB], dynamic->values[DT_STRSZ]);
    add_table(tables, dynamic->values[DT_RELA], dynamic->values[DT_RELASZ]);
    add_table(tables, dynamic->values[DT_JMPREL], dynamic->values[DT_PLTRELSZ]);
    add_table(tables, dynamic->values[DT_RELR], dynamic->values[DT_RELRSZ]);
    add_table(tables, elf_eh_frame(file)->address, elf_eh_frame(file)->bytes.size);
    vec_sort_by_key(tables);
}

static void add_data_segments(struct elf_file *file, elf_area_vec *areas)
{
    AUTO_VEC span_vec tables = {0};
    find_tables(file, &tables);
    /* Older linkers put the constants in the code's segment. */
    bool constants_apart = false;
    vec_each (segment, &file->segments)
        constants_apart |= !segment->executable && !segment->writable;
    size_t next = 0;
    uint64_t at = 0;
    vec_each (segment, &file->segments) {
        if (segment->executable && constants_apart)
            continue;
        uint64_t end = segment->start + segment->file_size;
        for (at = MAX(at, segment->start); next < tables.count && tables.items[next].start < end; next++) {
            if (at < tables.items[next].start)
                vec_push(areas, (struct elf_area){.start = at, .end = tables.items[next].start});
            at = MAX(at, tables.items[next].end);
        }
        if (at < end)
            vec_push(areas, (struct elf_area){.start = at, .end = end});
    }
}

const elf_area_vec *elf_data_areas(struct elf_file *file)
{
    if (first_use(&file->have.data_areas)) {
        if (file->image->sections.count)
            add_sections(file, false, &file->data_areas);
        else
            add_data_segments(file, &file->data_areas);
    }
    return &file->data_areas;
}
