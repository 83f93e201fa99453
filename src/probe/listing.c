#include "probe/listing.h"

#include "base/text.h"
#include "probe/provider.h"
#include "symbols/body.h"
#include "symbols/demangle.h"
#include "symbols/usdt.h"

/* One line of the listing, and its sites in the file. */
struct row {
    struct listed_probe probe;
    const struct function *function;
    size_t first_site;
};
typedef VEC(struct row) row_vec;

static void add_row(struct probe_file *file, row_vec *rows, struct listed_probe probe, const struct function *function)
{
    probe.module = file->name;
    vec_push(rows, (struct row){probe, function, file->sites.count});
}

static void add_row_site(struct probe_file *file, row_vec *rows, struct site site)
{
    vec_push(&file->sites, site);
    if (rows->count)
        vec_last(rows)->probe.sites++;
}

/* Entries and exits are planned together even if only one kind is shown, since they compete for bytes. */
static void add_function_rows(struct probe_file *file, const struct function *function, const char *name, row_vec *rows)
{
    CLEANUP(outline_deinit) struct outline outline = {0};
    flow_outline(file->flow, function, &outline);
    add_row(file, rows, (struct listed_probe){"entry", .name = name, .address = function->start}, function);
    size_t size = outline.loops.count * sizeof(uint64_t);
    const uint64_t *loops = size ? memcpy(arena_allocate(&file->arena, size), outline.loops.items, size) : NULL;
    add_row_site(file, rows, (struct site){outline.entry, AT_CALL, .loops = loops, .loop_count = outline.loops.count});
    if (outline.exits.count || function->flaw)
        add_row(file, rows,
                (struct listed_probe){"return", .name = name, .address = function->start, .refusal = function->flaw},
                function);
    vec_each (leave, &outline.exits)
        add_row_site(
            file, rows,
            (struct site){.address = leave->address, .moment = leave->moment, .direct_only = leave->direct_only});
}

static void add_functions(struct probe_file *file, struct pattern *pattern, row_vec *rows)
{
    vec_each (function, &file->flow->functions) {
        const struct symbol *symbol = NULL;
        if (pattern && !function_matches(file, function, pattern, &symbol))
            continue;
        const char *name = function_name(file, function, pattern && !pattern->glob ? symbol : NULL);
        /* A stripped implementation of an IFUNC goes by that name. */
        if (!function->symbol_count && function_symbols(file, function, &symbol, 1))
            name = function_name(file, function, symbol);
        add_function_rows(file, function, name, rows);
    }
}

static bool is_chosen(const struct pattern *pattern, const struct statement *statement,
                      const struct source_function *source)
{
    if (pattern->file)
        return statement->at.line == pattern->line && pattern_matches_file(pattern, statement->at.file);
    return pattern_matches_name(pattern, source->name, NULL) || pattern_matches_name(pattern, source->plain, NULL);
}

/* A row for each statement. Its name is that of the function whose source it is in, inlined or not. */
static void add_statements(struct probe_file *file, const struct function *function, const struct body *body,
                           const struct pattern *pattern, row_vec *rows)
{
    const struct symbol *symbol = NULL;
    bool whole = !pattern || function_matches(file, function, pattern, &symbol);
    const char *own_name = function_name(file, function, pattern && !pattern->glob ? symbol : NULL);
    vec_each (statement, &body->statements) {
        const struct source_function *source = body->instances.items[statement->instance].source;
        struct site site = {.moment = BEFORE};
        bool repeated = statement > body->statements.items && statement[-1].address == statement->address &&
                        statement[-1].at.line == statement->at.line && statement[-1].at.file == statement->at.file;
        if (repeated || !(whole || is_chosen(pattern, statement, source)) ||
            !statement_site(file->flow, statement->address, &site.address))
            continue;
        const char *name = statement->instance ? demangle(&file->arena, source->name, DEMANGLE_FULL) : own_name;
        add_row(file, rows,
                (struct listed_probe){"line", .name = name, .address = statement->address, .file = statement->at.file,
                                      .line = statement->at.line},
                function);
        add_row_site(file, rows, site);
    }
}

static void add_lines(struct probe_file *file, const struct pattern *pattern, row_vec *rows)
{
    CLEANUP(body_deinit) struct body body = {0};
    vec_each (function, &file->flow->functions) {
        if (elf_read_body(file->elf, function->start, &body)) {
            elf_read_statements(file->elf, &body);
            add_statements(file, function, &body, pattern, rows);
        }
    }
}

static int compare_notes(const void *a, const void *b)
{
    const struct usdt_note *one = a, *other = b;
    int order = strcmp(one->provider, other->provider);
    order = order ? order : strcmp(one->name, other->name);
    return order ? order : COMPARE(one->address, other->address);
}

static void add_static_probes(struct probe_file *file, const struct pattern *pattern, row_vec *rows)
{
    AUTO_VEC usdt_note_vec notes = {0};
    vec_append(&notes, elf_usdt_notes(file->elf)->items, elf_usdt_notes(file->elf)->count);
    vec_sort(&notes, compare_notes);
    const char *last = "";
    vec_each (each, &notes) {
        const char *name = arena_format(&file->arena, "%s:%s", each->provider, each->name);
        if (pattern && !pattern_matches_name(pattern, each->name, NULL) && !pattern_matches_name(pattern, name, NULL))
            continue;
        if (!equal(name, last))
            add_row(file, rows, (struct listed_probe){"usdt", .name = name, .address = each->address}, NULL);
        add_row_site(file, rows, (struct site){.address = each->address, .moment = BEFORE});
        last = name;
    }
}

enum probe_kind probe_kind_named(const char *name)
{
    static const char *const names[] = {"entry", "return", "usdt", "line"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (equal(name, names[i]))
            return 1 << i;
    return 0;
}

static void finish_row(const struct listing *listing, struct probe_file *file, struct row *row)
{
    enum probe_kind kind = probe_kind_named(row->probe.kind);
    for (size_t i = 0; i < row->probe.sites && !row->probe.refusal; i++) {
        const struct site *site = &file->sites.items[row->first_site + i];
        row->probe.refusal =
            site->refusal && kind == LIST_RETURN ? exit_refusal(file, row->function, site) : site->refusal;
    }
    if (listing->kinds & kind)
        listing->take(listing->context, &row->probe);
}

void list_probes(const struct listing *listing, struct elf_file *elf, const span_vec *foreign)
{
    CLEANUP(file_deinit) struct probe_file file = {.elf = elf, .name = path_name(elf_facts(elf)->path)};
    AUTO_VEC row_vec rows = {0};
    if (!file_analyse(&file))
        return;
    if (listing->kinds & (LIST_ENTRY | LIST_RETURN | LIST_LINE))
        add_functions(&file, listing->pattern, &rows);
    if (listing->kinds & LIST_LINE)
        add_lines(&file, listing->pattern, &rows);
    if (listing->kinds & LIST_USDT)
        add_static_probes(&file, listing->pattern, &rows);
    if (listing->pattern && rows.count)
        listing->pattern->matched = true;
    file_plan(&file, &(struct hindrances){.foreign = *foreign});
    vec_each (row, &rows)
        finish_row(listing, &file, row);
    vec_each (sentence, elf_problems(elf))
        note("%s", *sentence);
}

struct error *listing_no_match(const struct pattern *pattern, struct elf_file *const *elves, size_t count)
{
    AUTO_FREE struct probe_file *files = NEW_ARRAY(struct probe_file, count);
    AUTO_VEC VEC(struct probe_file *) pointers = {0};
    for (size_t i = 0; i < count; i++) {
        files[i] = (struct probe_file){.elf = elves[i], .program = true};
        vec_push(&pointers, &files[i]);
    }
    struct error *error =
        suggest_names(error_new("no probe matches '%s'", pattern->text), pattern, pointers.items, count);
    return error_remedy(error, "leave the pattern out to list them all");
}
