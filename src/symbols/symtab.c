/* Merges a file's symbol tables into one list. Names point into the string tables, which may overlap at will. */
#include "symbols/debug_file.h"
#include "symbols/internal.h"
#include "symbols/sort.h"

enum {
    VERSION_HIDDEN = 0x8000,
    VERSION_INDEX = 0x7fff,
    SMALL_GROUP = 16
};

struct table {
    struct elf_image *image;
    struct bytes entries, strings;
    size_t count;
    bool dynamic;
    struct bytes versions;    /* a 16-bit index for each dynamic symbol */
    struct map version_names; /* by that index */
};

static bool classify(struct elf_file *file, const Elf64_Sym *entry, enum symbol_kind *kind)
{
    switch (ELF64_ST_TYPE(entry->st_info)) {
    case STT_FUNC:
        *kind = SYMBOL_FUNCTION;
        return true;
    case STT_GNU_IFUNC:
        *kind = SYMBOL_IFUNC;
        return true;
    case STT_NOTYPE:
        *kind = vec_find_range(&file->code_areas, entry->st_value) ? SYMBOL_LABEL : SYMBOL_OBJECT;
        return true;
    case STT_OBJECT:
    case STT_COMMON:
        *kind = SYMBOL_OBJECT;
        return true;
    default:
        return false;
    }
}

static bool is_loaded(const struct elf_file *file, const struct table *table, const Elf64_Sym *entry)
{
    if (entry->st_shndx == SHN_UNDEF || (entry->st_shndx >= SHN_LORESERVE && entry->st_shndx != SHN_XINDEX))
        return false;
    if (!table->dynamic && entry->st_shndx < table->image->sections.count &&
        !(table->image->sections.items[entry->st_shndx].header.sh_flags & SHF_ALLOC))
        return false;
    return entry->st_value >= file->facts.extent.start && entry->st_value <= file->facts.extent.end;
}

/* `length` is that of the name before any "@VERSION" or "@@VERSION". */
static void set_version(struct elf_file *file, const struct table *table, size_t index, size_t length,
                        struct symbol *symbol)
{
    const char *mark = symbol->name + length;
    uint16_t version;
    if (*mark) {
        symbol->name = arena_copy(&file->arena, symbol->name, length);
        symbol->old_version = mark[1] && mark[1] != '@' ? mark + 1 : NULL;
    } else if (table_entry(table->versions, index, &version, sizeof version) && (version & VERSION_HIDDEN)) {
        symbol->old_version = map_pointer(&table->version_names, version & VERSION_INDEX);
    }
}

static void add_table(struct elf_file *file, const struct table *table)
{
    /* Honest names share little, so this stops only a table whose every entry names one enormous string. */
    uint64_t name_budget = 16 * table->strings.size + 64 * table->count;
    vec_reserve(&file->symbols, file->symbols.count + table->count);
    Elf64_Sym entry;
    for (size_t i = 1; i < table->count && table_entry(table->entries, i, &entry, sizeof entry); i++) {
        struct symbol symbol = {.address = entry.st_value, .name = table_string(table->strings, entry.st_name)};
        if (!is_loaded(file, table, &entry) || !classify(file, &entry, &symbol.kind))
            continue;
        size_t length = strchrnul(symbol.name, '@') - symbol.name;
        if (entry.st_name >= table->strings.size || length > name_budget)
            add_problem(&file->problems, "the symbol names of %s are damaged", table->image->path);
        if (length > name_budget)
            return;
        name_budget -= length;
        symbol.size = MIN(entry.st_size, file->facts.extent.end - entry.st_value);
        symbol.local = ELF64_ST_BIND(entry.st_info) == STB_LOCAL;
        symbol.weak = ELF64_ST_BIND(entry.st_info) == STB_WEAK;
        symbol.exported = table->dynamic && !symbol.local;
        if (length) {
            set_version(file, table, i, length, &symbol);
            vec_push(&file->symbols, symbol);
        }
    }
}

static void read_version_names(struct elf_file *file, struct table *table)
{
    struct bytes bytes = elf_table(file, file->dynamic.verdef, 64 << 10);
    struct cursor cursor = cursor_over(bytes, 0);
    Elf64_Verdef definition;
    while (table_entry((struct bytes){cursor.at, cursor.left}, 0, &definition, sizeof definition)) {
        struct cursor name = cursor;
        cursor_skip(&name, definition.vd_aux);
        map_set_pointer(&table->version_names, definition.vd_ndx,
                        table_string(table->strings, cursor_unsigned(&name, 4)));
        if (!definition.vd_next || !cursor_skip(&cursor, definition.vd_next))
            break;
    }
}

static void add_dynsym(struct elf_file *file)
{
    const struct dynamic *dynamic = dynamic_symbols(file);
    struct table table = {.image = file->image,
                          .entries = dynamic->symbols,
                          .strings = dynamic->strings,
                          .count = dynamic->symbol_count,
                          .dynamic = true};
    if (dynamic->versym && dynamic->verdef) {
        table.versions = elf_table(file, dynamic->versym, table.count * sizeof(Elf64_Versym));
        read_version_names(file, &table);
    }
    add_table(file, &table);
    map_deinit(&table.version_names);
}

static void add_symtab(struct elf_file *file, struct elf_image *image)
{
    struct section *section = image ? elf_image_section_of_type(image, SHT_SYMTAB) : NULL;
    if (!section)
        return;
    struct table table = {.image = image, .entries = section_content(image, section)};
    table.count = table.entries.size / sizeof(Elf64_Sym);
    if (section->header.sh_link < image->sections.count)
        table.strings = terminated(section_content(image, &image->sections.items[section->header.sh_link]));
    add_table(file, &table);
}

/* Copies of one name become neighbours, with the dynamic table's default version first. */
static int by_name(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    return strcmp(a->name, b->name)           ?: COMPARE(b->exported, a->exported)
           ?: COMPARE(!!a->old_version, !!b->old_version) ?: COMPARE(a->local, b->local);
}

/* Lower is likelier to be the name in the manual. Each field outweighs all that follow it. */
static uint64_t obscurity(const struct symbol *symbol)
{
    uint64_t rank = symbol->kind == SYMBOL_IFUNC ? SYMBOL_FUNCTION : symbol->kind;
    rank = rank << 1 | (symbol->kind == SYMBOL_OBJECT && !symbol->size);
    rank = rank << 1 | !symbol->exported;
    rank = rank << 1 | (symbol->old_version != NULL);
    rank = rank << 1 | (strchr(symbol->name, '.') != NULL);
    rank = rank << 1 | starts_with(symbol->name, "__GI_");
    rank = rank << 2 | (symbol->name[0] == '_' ? 1 + (symbol->name[1] == '_') : 0);
    rank = rank << 1 | symbol->local;
    rank = rank << 1 | symbol->weak;
    return rank << 32 | strlen(symbol->name);
}

static int by_obscurity(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    uint64_t first = obscurity(a), second = obscurity(b);
    return first != second ? COMPARE(first, second) : strcmp(a->name, b->name);
}

/* Most groups are pairs, for which qsort() costs more than the sorting. */
static void sort_group(struct symbol *group, size_t count, int (*compare)(const void *, const void *))
{
    if (count > SMALL_GROUP) {
        qsort(group, count, sizeof *group, compare);
        return;
    }
    for (size_t i = 1; i < count; i++) {
        struct symbol moved = group[i];
        size_t to = i;
        for (; to && compare(&group[to - 1], &moved) > 0; to--)
            group[to] = group[to - 1];
        group[to] = moved;
    }
}

/* Orders the symbols of one address, and returns how many differ. */
static size_t merge_group(struct symbol *group, size_t count)
{
    sort_group(group, count, by_name);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++) {
        if (equal(group[i].name, group[kept - 1].name))
            group[kept - 1].size = MAX(group[kept - 1].size, group[i].size);
        else
            group[kept++] = group[i];
    }
    sort_group(group, kept, by_obscurity);
    return kept;
}

static void merge(symbol_vec *symbols)
{
    vec_sort_by_key(symbols);
    size_t kept = 0;
    for (size_t first = 0, end = 0; first < symbols->count; first = end) {
        while (end < symbols->count && symbols->items[end].address == symbols->items[first].address)
            end++;
        size_t count = merge_group(symbols->items + first, end - first);
        memmove(symbols->items + kept, symbols->items + first, count * sizeof *symbols->items);
        kept += count;
    }
    symbols->count = kept;
}

const symbol_vec *elf_symbols(struct elf_file *file)
{
    if (!first_use(&file->have.symbols))
        return &file->symbols;
    elf_code_areas(file);
    add_dynsym(file);
    add_symtab(file, file->image);
    struct elf_image *debug = debug_image_for_symbols(file);
    add_symtab(file, debug);
    if (!debug || !elf_image_section_of_type(debug, SHT_SYMTAB))
        add_symtab(file, mini_debug_image(file));
    merge(&file->symbols);
    return &file->symbols;
}

static unsigned preference(const struct symbol *symbol)
{
    return 4 * !symbol->old_version + 2 * symbol->exported + !symbol->local;
}

const struct symbol *elf_find_symbol(struct elf_file *file, const char *name)
{
    const struct symbol *best = NULL;
    const symbol_vec *symbols = elf_symbols(file);
    vec_each (symbol, symbols)
        if (symbol->name[0] == name[0] && equal(symbol->name, name) && (!best || preference(symbol) > preference(best)))
            best = symbol;
    return best;
}
