/* Which source functions the patterns of `sonde lines` choose, and which compiled functions hold copies of them.
 *
 * Copies are one subject if they have the same name and are defined at the same line. That joins clones, inlined
 * copies, the instances of a template, and a header's static function in every unit that has it. */
#include "base/text.h"
#include "probe/lines.h"
#include "symbols/demangle.h"

enum {
    MOST_CANDIDATES = 12
};

/* A source function in one compiled function. */
struct use {
    const struct source_function *source;
    const struct code_range *range;
    bool whole; /* it is that function itself */
};

struct search {
    struct probe_set *set;
    struct probe_file *file;
    VEC(struct use) uses; /* by the compiled function's address */
    struct map subjects;  /* by source function, plus one */
};

struct match {
    const struct source_function *source;
    const char *name; /* that it goes by, mangled */
};
typedef VEC(struct match) match_vec;

static void list_uses(struct search *search)
{
    CLEANUP(body_deinit) struct body body = {0};
    vec_reserve(&search->uses, 1);
    vec_each (range, elf_code_ranges(search->file->elf)) {
        if (!elf_read_body(search->file->elf, range->start, &body))
            continue;
        CLEANUP(map_deinit) struct map seen = {0};
        vec_each (instance, &body.instances) {
            if (instance->source->definition.file && !map_number(&seen, (uintptr_t)instance->source))
                vec_push(&search->uses, (struct use){instance->source, range, instance == body.instances.items});
            map_set_number(&seen, (uintptr_t)instance->source, 1);
        }
    }
}

static size_t length_without_template(const char *plain)
{
    return starts_with(plain, "operator") ? strlen(plain) : strcspn(plain, "<");
}

static uint64_t identity_of(const struct source_function *source)
{
    const uint64_t parts[] = {hash_bytes(source->definition.file, strlen(source->definition.file)),
                              source->definition.line,
                              hash_bytes(source->plain, length_without_template(source->plain))};
    return hash_bytes(parts, sizeof parts);
}

/* The name by which the pattern matches, or NULL. gcc gives a C++ function with internal linkage only a symbol. */
static const char *full_match(const struct pattern *pattern, const struct use *use)
{
    for (size_t i = 0; use->whole && i < use->range->symbol_count; i++) {
        const struct symbol *symbol = &use->range->symbols[i];
        if (pattern_matches_name(pattern, symbol->name, symbol->old_version))
            return clone_suffix(symbol->name) && symbol->name[0] != '_' ? use->source->name : symbol->name;
    }
    if (!pattern->name)
        return use->whole && use->range->start == pattern->address ? use->source->name : NULL;
    return pattern_matches_name(pattern, use->source->name, NULL) ? use->source->name : NULL;
}

/* Whether `wanted` is the end of the function's scoped name, as Cache::get is of app::Cache<int>::get. */
static bool ends_scoped_name(const char *name, const char *wanted)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    AUTO_TEXT struct text bare = {0};
    text_add(&bare, "::");
    unsigned depth = 0;
    for (const char *at = demangle(&arena, name, DEMANGLE_SHORT); *at; at++) {
        depth += *at == '<';
        text_add_bytes(&bare, at, !depth);
        depth -= depth && *at == '>';
    }
    return ends_with(text_string(&bare), arena_format(&arena, "::%s", wanted));
}

/* By the name with no scope, or with part of it. One that DWARF gives no scope for matches the pattern's last part. */
static const char *plain_match(const struct pattern *pattern, const struct use *use)
{
    const char *plain = use->source->plain, *scope = pattern->name ? strrchr(pattern->name, ':') : NULL;
    const char *wanted = scope && use->source->name == plain && !use->whole ? scope + 1 : pattern->name;
    size_t length = length_without_template(plain);
    bool matches = wanted && ((strlen(wanted) == length && !strncmp(wanted, plain, length)) || equal(wanted, plain) ||
                              (pattern->glob && pattern_matches_name(pattern, plain, NULL)));
    matches = matches || (scope && strlen(scope + 1) == length && !strncmp(scope + 1, plain, length) &&
                          ends_scoped_name(use->source->name == plain && use->range->symbols ? use->range->symbols->name
                                                                                             : use->source->name,
                                           pattern->name));
    return !matches                                                          ? NULL
           : use->whole && use->range->symbols && use->source->name == plain ? use->range->symbols->name
                                                                             : use->source->name;
}

static void match_names(const struct search *search, const struct pattern *pattern, match_vec *matches,
                        const char *(*name_for)(const struct pattern *pattern, const struct use *use))
{
    CLEANUP(map_deinit) struct map tried = {0};
    vec_each (use, &search->uses) {
        if (!use->whole && map_number(&tried, (uintptr_t)use->source))
            continue;
        map_set_number(&tried, (uintptr_t)use->source, 1);
        const char *name = name_for(pattern, use);
        if (name)
            vec_push(matches, (struct match){use->source, name});
    }
}

/* gcc gives some copies of a function no mangled name, such as the body of a coroutine, so a pattern may miss either
 * those or the others. */
static void add_namesakes(const struct search *search, match_vec *matches)
{
    CLEANUP(map_deinit) struct map found = {0}; /* by identity, a match plus one */
    vec_each (match, matches)
        map_set_number(&found, identity_of(match->source), match - matches->items + 1);
    vec_each (use, &search->uses) {
        size_t index = found.count && use->whole ? map_number(&found, identity_of(use->source)) : 0;
        const struct source_function *one = use->source, *other = index ? matches->items[index - 1].source : one;
        if (one != other && equal(one->plain, other->plain) &&
            (one->name == one->plain) != (other->name == other->plain)) {
            struct match namesake = {one, matches->items[index - 1].name};
            vec_push(matches, namesake);
        }
    }
}

/* Whether the function has a statement at the line or after it. */
static bool reaches_line(const struct search *search, const struct use *use, unsigned line)
{
    CLEANUP(body_deinit) struct body body = {0};
    if (!elf_read_body(search->file->elf, use->range->start, &body))
        return false;
    elf_read_statements(search->file->elf, &body);
    vec_each (statement, &body.statements)
        if (body.instances.items[statement->instance].source == use->source &&
            statement->at.file == use->source->definition.file && statement->at.line >= line)
            return true;
    return line == use->source->definition.line;
}

/* The innermost function around the line: a lambda that ends above it is passed over. */
static void match_position(const struct search *search, const struct pattern *pattern, match_vec *matches)
{
    enum {
        MOST_PASSED = 16
    };
    for (unsigned limit = pattern->line, passed = 0; !matches->count && limit && passed < MOST_PASSED; passed++) {
        unsigned nearest = 0;
        vec_each (use, &search->uses)
            if (use->source->definition.line <= limit && use->source->definition.line > nearest &&
                pattern_matches_file(pattern, use->source->definition.file))
                nearest = use->source->definition.line;
        bool holds = false;
        vec_each (use, &search->uses)
            holds = holds || (use->source->definition.line == nearest &&
                              pattern_matches_file(pattern, use->source->definition.file) &&
                              reaches_line(search, use, pattern->line));
        vec_each (use, &search->uses)
            if (holds && use->source->definition.line == nearest &&
                pattern_matches_file(pattern, use->source->definition.file))
                vec_push(matches,
                         (struct match){use->source, use->whole && use->range->symbols ? use->range->symbols->name
                                                                                       : use->source->name});
        limit = nearest ? nearest - 1 : 0;
    }
}

static const char *shown_name(struct arena *arena, const char *name)
{
    const char *suffix = clone_suffix(name);
    return demangle(arena, suffix ? arena_copy(arena, name, suffix - name) : name, DEMANGLE_FULL);
}

static uint32_t add_subject(struct search *search, const struct match *match)
{
    struct probe_set *set = search->set;
    struct arena *arena = &set->catalog->arena;
    const struct source_function *source = match->source;
    uint64_t identity = identity_of(source);
    const char *name = shown_name(&search->file->arena, match->name);
    if (!map_number(&set->subject_numbers, identity)) {
        vec_push(&set->catalog->lines.subjects,
                 (struct line_subject){.name = arena_format(arena, "%s", name),
                                       .module = arena_format(arena, "%s", search->file->name),
                                       .file = arena_format(arena, "%s", source->definition.file),
                                       .line = source->definition.line});
        map_set_number(&set->subject_numbers, identity, set->catalog->lines.subjects.count);
    }
    uint32_t number = map_number(&set->subject_numbers, identity) - 1;
    struct line_subject *subject = &set->catalog->lines.subjects.items[number];
    if (!equal(subject->name, name) && strchr(name, '<') && !ends_with(subject->name, "<...>"))
        subject->name = arena_format(arena, "%.*s<...>", (int)length_without_template(source->plain), source->plain);
    map_set_number(&search->subjects, (uintptr_t)source, number + 1);
    return number;
}

static struct error *add_candidate(struct error *error, const char *name, const char *file, unsigned line,
                                   const char *module)
{
    return error_remedy(error, "%s:%u  %s  in %s", file, line, name, module);
}

static struct error *check_ambiguity(const struct search *search, const struct pattern *pattern,
                                     const match_vec *matches)
{
    const struct probe_set *set = search->set;
    CLEANUP(map_deinit) struct map identities = {0};
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct error *error =
        error_new("'%s' is ambiguous; name one of these as FILE:LINE or MODULE:NAME, or all by a glob", pattern->text);
    if (pattern->identity && !search->file->program) {
        const struct line_subject *first =
            &set->catalog->lines.subjects.items[map_number(&set->subject_numbers, pattern->identity) - 1];
        add_candidate(error, first->name, first->file, first->line, first->module);
        map_set_number(&identities, pattern->identity, 1);
    }
    vec_each (match, matches) {
        const struct source_function *source = match->source;
        if (!map_number(&identities, identity_of(source)) && identities.count < MOST_CANDIDATES)
            add_candidate(error, shown_name(&arena, match->name), source->definition.file, source->definition.line,
                          search->file->name);
        map_set_number(&identities, identity_of(source), 1);
    }
    if (identities.count > MOST_CANDIDATES)
        error_remedy(error, "and %zu more", identities.count - MOST_CANDIDATES);
    if (identities.count > 1 && !pattern->glob)
        return error;
    error_free(error);
    return NULL;
}

static bool has_symbol(struct probe_file *file, const struct pattern *pattern)
{
    vec_each (symbol, elf_symbols(file->elf))
        if (symbol->kind != SYMBOL_OBJECT && pattern_matches_name(pattern, symbol->name, symbol->old_version))
            return true;
    return false;
}

/* Why a file that the pattern may be meant for has no lines for it. */
static struct error *explain_no_lines(struct probe_file *file, const struct pattern *pattern)
{
    bool named = has_symbol(file, pattern);
    if (!named && !(pattern->module || file->program))
        return NULL;
    struct error *error = elf_require_dwarf(file->elf);
    if (error || !named)
        return error_prefix(error, "there are no lines for '%s'", pattern->text);
    error = error_new("the debug information of %s does not describe '%s'", elf_facts(file->elf)->path, pattern->text);
    vec_each (sentence, elf_problems(file->elf))
        error_remedy(error, "%s", *sentence);
    return error_remedy(error, "build its source file with -g; for assembly or an IFUNC, use sonde calls");
}

static void choose(struct search *search, struct pattern *pattern)
{
    AUTO_VEC match_vec matches = {0};
    if (!search->uses.items && elf_debug_path(search->file->elf))
        list_uses(search);
    if (pattern->file) {
        match_position(search, pattern, &matches);
    } else {
        match_names(search, pattern, &matches, full_match);
        if (!matches.count || pattern->glob)
            match_names(search, pattern, &matches, plain_match);
        add_namesakes(search, &matches);
    }
    struct error *error =
        matches.count ? check_ambiguity(search, pattern, &matches) : explain_no_lines(search->file, pattern);
    /* A file that has the name explains more than one that only might have had it. */
    if (error && (matches.count || (!pattern->matched && (!pattern->problem || has_symbol(search->file, pattern))))) {
        error_free(pattern->problem);
        pattern->problem = TAKE(error);
        pattern->settled = matches.count;
        pattern->matched = false;
    } else if (!error && matches.count) {
        vec_each (match, &matches)
            add_subject(search, match);
        pattern->matched = true;
        pattern->identity = identity_of(matches.items[0].source);
        pattern->settled = search->file->program && !pattern->module;
    }
    error_free(error);
}

/* With no module, a name means the executable's function if there is one. The system's libraries inline so many
 * functions with common names that only their symbols count. */
static bool is_searched(struct probe_file *file, const struct pattern *pattern)
{
    const struct elf_facts *facts = elf_facts(file->elf);
    if (!pattern_covers_module(pattern, facts->path, facts->soname, file->program) ||
        (pattern->settled && !file->program))
        return false;
    bool system = starts_with(facts->path, "/usr/lib") || starts_with(facts->path, "/lib");
    return file->program || pattern->module || pattern->file || !system || has_symbol(file, pattern);
}

void select_lines(struct probe_set *set, struct probe_file *file)
{
    struct search search = {.set = set, .file = file};
    vec_each (pattern, &set->include) {
        if (is_searched(file, pattern)) {
            pattern->module_seen = true;
            choose(&search, pattern);
        }
    }
    const struct code_range *last = NULL;
    vec_each (use, &search.uses)
        if (use->range != last && map_number(&search.subjects, (uintptr_t)use->source) && file_analyse(file))
            add_line_sites(set, file, (last = use->range)->start, &search.subjects);
    vec_free(&search.uses);
    map_deinit(&search.subjects);
}
