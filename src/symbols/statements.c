/* The rows of the line table that lie in one function, and whose they are.
 *
 * The ranges of inlined calls say whose each instruction is. But gcc's marks are not instructions: several stand at
 * one address, for a caller and its callees alike, and often outside the callee's ranges. A mark so goes by its place
 * in the source: it is part of the nearest function that is defined above it. */
#include "symbols/body.h"
#include "symbols/demangle.h"
#include "symbols/sort.h"
#include "symbols/units.h"

static uint64_t row_address(Dwarf_Lines *lines, size_t index)
{
    Dwarf_Addr address = 0;
    dwarf_lineaddr(dwarf_onesrcline(lines, index), &address);
    return address;
}

static size_t first_row_from(Dwarf_Lines *lines, size_t count, uint64_t address)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (row_address(lines, middle) < address)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static void add_rows(struct elf_file *file, struct unit *unit, struct body *body, struct span range)
{
    Dwarf_Lines *lines;
    size_t count;
    if (!dwarf_hasattr(&unit->head, DW_AT_stmt_list) || dwarf_getsrclines(&unit->head, &lines, &count) != 0)
        return;
    const char *last_name = NULL, *path = NULL;
    for (size_t i = first_row_from(lines, count, range.start); i < count && row_address(lines, i) < range.end; i++) {
        Dwarf_Line *row = dwarf_onesrcline(lines, i);
        bool ends = false, starts = false;
        int line = 0, column = 0;
        dwarf_lineendsequence(row, &ends);
        dwarf_linebeginstatement(row, &starts);
        dwarf_lineno(row, &line);
        dwarf_linecol(row, &column);
        const char *name = dwarf_linesrc(row, NULL, NULL);
        if (name != last_name)
            path = debug_unique_path(file, debug_whole_path(file, &unit->head, last_name = name));
        if (!ends && line > 0 && path)
            vec_push(
                &body->statements,
                (struct statement){row_address(lines, i), {path, line}, column, starts && body->marks_statements, 0});
    }
}

struct source_line debug_first_line_at(struct elf_file *file, struct unit *unit, uint64_t address)
{
    CLEANUP(body_deinit) struct body rows = {0};
    add_rows(file, unit, &rows, (struct span){address, address + 1});
    return rows.statements.count ? rows.statements.items[0].at : (struct source_line){0};
}

/* Children come after their parents, so the innermost instance paints last. */
static void assign_by_address(struct body *body)
{
    for (uint32_t index = 1; index < body->instances.count; index++) {
        const struct instance *instance = &body->instances.items[index];
        for (uint32_t r = 0; r < instance->range_count; r++) {
            struct span range = body->ranges.items[instance->first_range + r];
            for (size_t i = vec_lower_bound(&body->statements, address, range.start);
                 i < body->statements.count && body->statements.items[i].address < range.end; i++)
                body->statements.items[i].instance = index;
        }
    }
}

/* An instance, sorted by where its function is defined. */
struct definer {
    uint64_t key;
    uint64_t instance;
};
typedef VEC(struct definer) definer_vec;

static uint64_t key_of(struct source_line at)
{
    return (uintptr_t)at.file * UINT64_C(0x9e3779b97f4a7c15) >> 32 << 32 | at.line;
}

static uint64_t distance_to(const struct body *body, const struct instance *instance, uint64_t address)
{
    uint64_t best = address > instance->entry ? address - instance->entry : instance->entry - address;
    for (uint32_t r = 0; r < instance->range_count; r++) {
        struct span range = body->ranges.items[instance->first_range + r];
        best = MIN(best, address < range.start ? range.start - address : address - MIN(address, range.end));
    }
    return best;
}

static void extend_to(struct instance *instance, struct source_line at)
{
    if (at.file == instance->source->definition.file)
        instance->last_line = MAX(instance->last_line, at.line);
}

/* The last row at an address is that of its instruction. */
static void find_last_lines(struct body *body)
{
    vec_each (row, &body->statements)
        if (row == vec_last(&body->statements) || row[1].address != row->address)
            extend_to(&body->instances.items[row->instance], row->at);
    for (size_t i = 1; i < body->instances.count; i++)
        extend_to(&body->instances.items[body->instances.items[i].parent], body->instances.items[i].call);
}

/* A lambda is defined inside another function, whose statements go on after it. */
static bool may_hold(const struct body *body, const struct instance *instance, const struct statement *statement)
{
    const struct source_function *source = instance->source;
    if (instance->parent == NO_INSTANCE || !starts_with(source->plain, "operator()"))
        return true;
    if (statement->at.line != source->definition.line)
        return statement->at.line <= instance->last_line;
    bool enters = statement->address == instance->entry && statement > body->statements.items &&
                  statement[-1].address == statement->address && statement[-1].at.line == instance->call.line;
    return enters || statement->column >= source->column;
}

/* Of the instances of the function that is defined at `key`, the one that the statement is in, or else the nearest. */
static uint32_t nearest_instance(const struct body *body, const definer_vec *definers, uint64_t key,
                                 const struct statement *statement)
{
    for (uint32_t index = statement->instance; index != NO_INSTANCE; index = body->instances.items[index].parent)
        if (key_of(body->instances.items[index].source->definition) == key &&
            may_hold(body, &body->instances.items[index], statement))
            return index;
    uint32_t nearest = NO_INSTANCE;
    uint64_t least = UINT64_MAX;
    for (size_t i = vec_lower_bound(definers, key, key); i < definers->count && definers->items[i].key == key && least;
         i++) {
        const struct instance *instance = &body->instances.items[definers->items[i].instance];
        uint64_t distance = distance_to(body, instance, statement->address);
        if (distance < least && may_hold(body, instance, statement)) {
            least = distance;
            nearest = definers->items[i].instance;
        }
    }
    return nearest;
}

/* Where all the functions of the file are defined, as keys. */
static const u64_vec *all_definitions(struct elf_file *file)
{
    struct debug_info *info = file->debug_info;
    if (info->definitions.items)
        return &info->definitions;
    CLEANUP(body_deinit) struct body body = {0};
    vec_each (range, elf_code_ranges(file))
        elf_read_body(file, range->start, &body);
    vec_reserve(&info->definitions, info->sources.count);
    map_each (entry, &info->sources)
        vec_push(&info->definitions, key_of(((const struct source_function *)entry->pointer)->definition));
    vec_sort_by_key(&info->definitions);
    return &info->definitions;
}

/* gcc keeps the marks of an inlined call even where it drops the call's entry. They are known by lying in a function
 * of which there is no instance here. Code that a function takes in by #include lies in none. */
static bool is_orphan(const struct body *body, const u64_vec *definitions, const struct statement *statement)
{
    const struct instance *owner = &body->instances.items[statement->instance];
    uint64_t key = key_of(statement->at), own = key_of(owner->source->definition);
    bool in_own_file = statement->at.file == owner->source->definition.file;
    if (!owner->source->definition.line || (in_own_file && (key < own || statement->at.line <= owner->last_line)))
        return in_own_file && key < own;
    const VEC(struct { uint64_t key; }) keys = {(void *)definitions->items, definitions->count, 0};
    size_t after = vec_lower_bound(&keys, key, key + 1);
    return after && keys.items[after - 1].key >> 32 == key >> 32 && keys.items[after - 1].key != own;
}

/* Whether it is more than the mark that every function gets at its entry, and at the start of its cold part. */
static bool marks_a_statement(const struct body *body, const struct statement *row)
{
    const struct instance *instance = &body->instances.items[row->instance];
    bool first_here = row == body->statements.items || row[-1].address != row->address;
    for (uint32_t r = 0; first_here && r < body->instances.items[0].range_count; r++)
        if (row->address == body->ranges.items[r].start)
            return false;
    return row->marked &&
           (row->at.line != instance->source->definition.line || row->column != instance->source->column);
}

static bool is_template(const struct source_function *source)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    const char *name = demangle(&arena, source->name, DEMANGLE_SHORT), *bracket = strchr(name, '<');
    const char *symbolic = strstr(name, "operator<");
    return bracket && (!symbolic || bracket < symbolic || ends_with(name, ">"));
}

/* What the marks of a row stand for: all of its function, or in a template only its line. */
static uint64_t marked_part(const struct body *body, const struct statement *row, struct map *templates)
{
    const struct source_function *source = body->instances.items[row->instance].source;
    if (!map_number(templates, (uintptr_t)source))
        map_set_number(templates, (uintptr_t)source, 1 + is_template(source));
    const uint64_t parts[] = {(uintptr_t)source, map_number(templates, (uintptr_t)source) > 1 ? row->at.line : 0};
    return hash_bytes(parts, sizeof parts);
}

/* In templates gcc 12 marks only the heads of loops. For the rest, as with LLVM, the instructions' rows have to serve.
 */
static void keep_statements(struct body *body, const u64_vec *definitions)
{
    CLEANUP(map_deinit) struct map marked = {0};
    CLEANUP(map_deinit) struct map templates = {0};
    vec_each (row, &body->statements)
        if (marks_a_statement(body, row))
            map_set_number(&marked, marked_part(body, row, &templates), 1);
    size_t kept = 0;
    vec_each (row, &body->statements) {
        bool has_code = row == vec_last(&body->statements) || row[1].address != row->address;
        bool serves = has_code && !map_number(&marked, marked_part(body, row, &templates));
        if ((row->marked || serves) && !is_orphan(body, definitions, row))
            body->statements.items[kept++] = *row;
    }
    body->statements.count = kept;
}

static void assign_by_source(struct body *body)
{
    AUTO_VEC definer_vec definers = {0};
    vec_each (instance, &body->instances)
        vec_push(&definers, (struct definer){key_of(instance->source->definition), instance - body->instances.items});
    vec_sort_by_key(&definers);
    vec_each (statement, &body->statements) {
        uint64_t key = key_of(statement->at);
        uint32_t owner = NO_INSTANCE;
        for (size_t after = vec_lower_bound(&definers, key, key + 1);
             statement->marked && owner == NO_INSTANCE && after && definers.items[after - 1].key >> 32 == key >> 32;) {
            uint64_t defined = definers.items[after - 1].key;
            owner = nearest_instance(body, &definers, defined, statement);
            after = vec_lower_bound(&definers, key, defined);
        }
        if (owner != NO_INSTANCE)
            statement->instance = owner;
    }
}

/* Unoptimised code keeps every variable in one place in memory. */
static bool has_variable_in_register(Dwarf_Die *scope, unsigned depth, unsigned *budget)
{
    die_each_child (child, scope) {
        if (!*budget)
            return false;
        --*budget;
        if (depth && has_variable_in_register(&child, depth - 1, budget))
            return true;
        Dwarf_Attribute attribute;
        Dwarf_Block place;
        if (dwarf_attr(&child, DW_AT_location, &attribute) &&
            (dwarf_formblock(&attribute, &place) != 0 ||
             (place.length && place.data[0] >= DW_OP_reg0 && place.data[0] <= DW_OP_reg31)))
            return true;
    }
    return false;
}

/* gcc records its options, and clang describes calls only when it optimises. rustc does neither. */
static bool is_optimised(struct dwarf_function *function, const struct body *body)
{
    const char *producer = die_string(&function->unit->body, DW_AT_producer), *level = NULL;
    for (const char *at = producer; at && (at = strstr(at, " -O")); at++)
        level = at;
    if (level)
        return !starts_with(level, " -O0");
    if (body->marks_statements && producer && strstr(producer, " -g"))
        return false;
    bool describes_calls =
        dwarf_hasattr(&function->die, DW_AT_call_all_calls) || dwarf_hasattr(&function->die, DW_AT_GNU_all_call_sites);
    return (describes_calls && !body->marks_statements) ||
           has_variable_in_register(&function->die, 8, &(unsigned){1000});
}

void elf_read_statements(struct elf_file *file, struct body *body)
{
    const struct instance *whole = &body->instances.items[0];
    struct dwarf_function *function = debug_function_at(file, whole->entry);
    body->optimised = is_optimised(function, body);
    for (uint32_t r = 0; r < whole->range_count; r++)
        add_rows(file, function->unit, body, body->ranges.items[r]);
    vec_sort_by_key(&body->statements);
    assign_by_address(body);
    if (body->marks_statements) {
        find_last_lines(body);
        assign_by_source(body);
        keep_statements(body, all_definitions(file));
    }
}
