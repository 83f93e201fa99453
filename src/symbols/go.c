/* The table starts with the offsets of its parts. One part lists each function's start and the offset of its record:
 *
 *     | start | name | arguments | defer | depths | files | lines | count | unit | [first line] | id | flags |
 *
 * All fields but the last two have 4 bytes. The first line came with Go 1.20. */
#include "symbols/go.h"

#include "symbols/internal.h"

#define MAGIC_1_18 UINT32_C(0xfffffff0)
#define MAGIC_1_20 UINT32_C(0xfffffff1)

enum {
    FLAG_TOP_FRAME = 1,
    FLAG_WRITES_SP = 2,
    LONGEST_DEPTHS = 1 << 14
};

struct table {
    uint64_t count, text;
    bool has_first_line;
    struct bytes names, values, functions;
};

static struct bytes from_offset(struct bytes bytes, uint64_t offset)
{
    return offset < bytes.size ? (struct bytes){bytes.data + offset, bytes.size - offset} : (struct bytes){0};
}

/* The header's own field is empty where the loader fills it in. */
static uint64_t find_text(struct elf_file *file)
{
    const struct symbol *symbol = elf_find_symbol(file, "runtime.text");
    const struct section *section = elf_image_section(file->image, ".text");
    if (symbol)
        return symbol->address;
    return section ? section->header.sh_addr : 0;
}

static bool read_header(struct elf_file *file, struct table *table)
{
    struct section *section = elf_image_section(file->image, ".gopclntab");
    struct bytes all =
        section_content(file->image, section ? section : elf_image_section(file->image, ".data.rel.ro.gopclntab"));
    struct cursor in = cursor_over(all, 0);
    uint32_t magic = cursor_unsigned(&in, 8);
    if (magic != MAGIC_1_18 && magic != MAGIC_1_20)
        return false;
    table->has_first_line = magic == MAGIC_1_20;
    table->count = cursor_unsigned(&in, 8);
    cursor_skip(&in, 8);
    table->text = cursor_unsigned(&in, 8);
    table->text = table->text ? table->text : find_text(file);
    table->names = terminated(from_offset(all, cursor_unsigned(&in, 8)));
    cursor_skip(&in, 16);
    table->values = from_offset(all, cursor_unsigned(&in, 8));
    table->functions = from_offset(all, cursor_unsigned(&in, 8));
    return !in.bad;
}

static enum go_role role_of(const char *name, unsigned flags)
{
    /* These leave a goroutine for good, and the frame pointer that they leave behind goes stale. */
    if ((flags & FLAG_TOP_FRAME) || equal(name, "runtime.mcall") || equal(name, "runtime.morestack"))
        return GO_OUTERMOST;
    return flags & FLAG_WRITES_SP ? GO_SWITCHES : GO_ORDINARY;
}

static bool read_record(const struct table *table, uint64_t offset, struct go_function *function)
{
    struct cursor in = cursor_over(from_offset(table->functions, offset), 0);
    cursor_skip(&in, 4);
    function->name = table_string(table->names, cursor_unsigned(&in, 4));
    cursor_skip(&in, 8);
    uint64_t depths = cursor_unsigned(&in, 4);
    function->depths = depths ? from_offset(table->values, depths) : (struct bytes){0};
    function->depths.size = MIN(function->depths.size, (size_t)LONGEST_DEPTHS);
    cursor_skip(&in, 17 + 4 * table->has_first_line);
    function->role = role_of(function->name, cursor_unsigned(&in, 1));
    return !in.bad;
}

void go_functions(struct elf_file *file, go_function_vec *functions)
{
    struct table table;
    if (!read_header(file, &table))
        return;
    struct cursor index = cursor_over(table.functions, 0);
    uint64_t start = table.text + cursor_unsigned(&index, 4);
    for (uint64_t i = 0; i < table.count; i++) {
        uint64_t record = cursor_unsigned(&index, 4);
        struct go_function function = {.start = start, .end = table.text + cursor_unsigned(&index, 4)};
        if (index.bad || function.end < start || !read_record(&table, record, &function)) {
            add_problem(&file->problems, "the Go function table of %s is damaged", file->facts.path);
            return;
        }
        vec_push(functions, function);
        start = function.end;
    }
}

struct go_depths go_depths_of(const struct go_function *function)
{
    return (struct go_depths){
        .end = function->start, .depth = -1, .rest = cursor_over(function->depths, 0), .limit = function->end};
}

/* Pairs of a change of depth, with its sign in the lowest bit, and a length of code. No change ends the list. */
bool go_next_depth(struct go_depths *depths)
{
    uint32_t change = cursor_uleb(&depths->rest);
    uint64_t length = cursor_uleb(&depths->rest);
    if (!change || !length || depths->rest.bad || length > depths->limit - depths->end)
        return false;
    depths->depth += change & 1 ? -(int64_t)(change >> 1) - 1 : change >> 1;
    depths->start = depths->end;
    depths->end += length;
    return true;
}
