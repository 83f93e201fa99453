/* The names of functions: their symbols, those of the IFUNCs that may choose them, or else their addresses. */
#include "base/text.h"
#include "probe/provider.h"
#include "symbols/demangle.h"
#include "symbols/sort.h"

enum {
    MOST_NAMES = 32
};

void find_aliases(struct probe_file *file)
{
    AUTO_VEC u64_vec choices = {0};
    vec_each (symbol, elf_symbols(file->elf)) {
        choices.count = 0;
        if (symbol->kind == SYMBOL_IFUNC && flow_ifunc_choices(file->flow, symbol->address, &choices))
            vec_each (choice, &choices)
                vec_push(&file->aliases, (struct alias){*choice, symbol});
    }
    vec_sort_by_key(&file->aliases);
}

static size_t add_aliases(const struct probe_file *file, const struct function *function, bool exported,
                          const struct symbol **symbols, size_t count, size_t most)
{
    for (size_t i = vec_lower_bound(&file->aliases, start, function->start);
         i < file->aliases.count && file->aliases.items[i].start == function->start && count < most; i++) {
        const struct symbol *symbol = file->aliases.items[i].symbol;
        if ((symbol->exported && symbol->name[0] != '_' && !symbol->old_version) == exported)
            symbols[count++] = symbol;
    }
    return count;
}

/* The symbol of an IFUNC stands at its resolver, but is no name for that. */
size_t function_symbols(const struct probe_file *file, const struct function *function, const struct symbol **symbols,
                        size_t most)
{
    size_t count = add_aliases(file, function, true, symbols, 0, most);
    for (size_t i = 0; i < function->symbol_count && count < most; i++)
        if (function->symbols[i].kind != SYMBOL_IFUNC)
            symbols[count++] = &function->symbols[i];
    return add_aliases(file, function, false, symbols, count, most);
}

const char *function_name(struct probe_file *file, const struct function *function, const struct symbol *symbol)
{
    for (size_t i = 0; !symbol && i < function->symbol_count; i++)
        symbol = function->symbols[i].kind != SYMBOL_IFUNC ? &function->symbols[i] : NULL;
    if (!symbol && function->symbol_count)
        return arena_format(&file->arena, "%s.resolver",
                            demangle(&file->arena, function->symbols->name, DEMANGLE_SHORT));
    if (!symbol)
        return arena_format(&file->arena, "%s+0x%lx", file->name, function->start);
    const char *name = demangle(&file->arena, symbol->name, DEMANGLE_FULL);
    return symbol->old_version ? arena_format(&file->arena, "%s@%s", name, symbol->old_version) : name;
}

bool function_matches(struct probe_file *file, const struct function *function, const struct pattern *pattern,
                      const struct symbol **symbol)
{
    const struct symbol *symbols[MOST_NAMES];
    size_t count = function_symbols(file, function, symbols, MOST_NAMES);
    *symbol = count ? symbols[0] : NULL;
    if (!pattern->name)
        return function->start == pattern->address;
    for (size_t i = 0; i < count; i++) {
        if (pattern_matches_name(pattern, symbols[i]->name, symbols[i]->old_version)) {
            *symbol = symbols[i];
            return true;
        }
    }
    /* "strlen.resolver" would pass for a clone of strlen. */
    bool by_made_up_name = !count && (pattern->glob || ends_with(pattern->name, ".resolver"));
    return by_made_up_name &&
           (equal(pattern->name, "*") || pattern_matches_name(pattern, function_name(file, function, NULL), NULL));
}

static void list_exports(struct probe_file *file)
{
    vec_reserve(&file->exports, 1);
    vec_each (symbol, elf_symbols(file->elf))
        if (symbol->exported && symbol->kind != SYMBOL_OBJECT)
            vec_push(&file->exports, (struct export){hash_bytes(symbol->name, strlen(symbol->name)), symbol});
    vec_sort_by_key(&file->exports);
}

const struct symbol *next_export(struct probe_file *file, const char *name, const struct symbol *previous)
{
    if (!file->exports.items)
        list_exports(file);
    uint64_t hash = hash_bytes(name, strlen(name));
    for (size_t i = vec_lower_bound(&file->exports, hash, hash);
         i < file->exports.count && file->exports.items[i].hash == hash; i++) {
        const struct symbol *symbol = file->exports.items[i].symbol;
        if ((!previous || symbol > previous) && equal(symbol->name, name))
            return symbol;
    }
    return NULL;
}

enum {
    MOST_SUGGESTIONS = 4
};

struct suggestions {
    struct {
        unsigned distance;
        const char *name;
    } best[MOST_SUGGESTIONS];
    size_t count;
};

static void offer(struct suggestions *suggestions, unsigned distance, const char *name)
{
    size_t at = 0;
    for (size_t i = 0; i < suggestions->count; i++) {
        if (equal(suggestions->best[i].name, name))
            return;
        at += suggestions->best[i].distance <= distance;
    }
    if (at == MOST_SUGGESTIONS)
        return;
    suggestions->count = MIN(suggestions->count + 1, MOST_SUGGESTIONS);
    memmove(&suggestions->best[at + 1], &suggestions->best[at],
            (suggestions->count - 1 - at) * sizeof suggestions->best[0]);
    suggestions->best[at].distance = distance;
    suggestions->best[at].name = name;
}

/* Twice the edits, and less for the executable's own. A name that only lacks its scope, or a part, is near too. */
static unsigned distance_between(const char *wanted, const char *name, bool program)
{
    const char *scope = strrchr(name, ':'), *last = scope && !strchr(wanted, ':') ? scope + 1 : name;
    size_t length = strlen(wanted), limit = length / 3 + 1;
    unsigned edits =
        MAX(strlen(last), length) - MIN(strlen(last), length) <= limit ? edit_distance(wanted, last) : UINT16_MAX;
    if (edits > limit)
        edits = length >= 3 && strcasestr(name, wanted) ? limit + 1 + (strlen(name) - length) / 4 : UINT16_MAX;
    return 2 * edits + !program;
}

struct error *suggest_names(struct error *error, const struct pattern *pattern, struct probe_file *const *files,
                            size_t count)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct suggestions suggestions = {0};
    AUTO_TEXT struct text wanted = {0};
    for (const char *at = pattern->name ? pattern->name : ""; *at && *at != '('; at++)
        if (!strchr("*?", *at))
            text_add_char(&wanted, *at);
    for (size_t i = 0; i < count && wanted.count; i++) {
        const struct elf_facts *facts = files[i] ? elf_facts(files[i]->elf) : NULL;
        if (!facts ||
            (pattern->module && !pattern_covers_module(pattern, facts->path, facts->soname, files[i]->program)))
            continue;
        vec_each (symbol, elf_symbols(files[i]->elf)) {
            if (symbol->kind > SYMBOL_IFUNC || is_cold_name(symbol->name))
                continue;
            const char *name = demangle(&arena, symbol->name, DEMANGLE_SHORT);
            unsigned distance = distance_between(text_string(&wanted), name, files[i]->program);
            bool out_of_scope = pattern->glob && !pattern->module && !files[i]->program;
            if (distance < UINT16_MAX)
                offer(&suggestions, distance,
                      out_of_scope ? arena_format(&arena, "%s:%s", files[i]->name, name) : name);
        }
    }
    AUTO_TEXT struct text list = {0};
    for (size_t i = 0; i < suggestions.count; i++)
        text_add_format(&list, "%s%s", i ? ", " : "", suggestions.best[i].name);
    return suggestions.count ? error_remedy(error, "the nearest names are: %s", text_string(&list)) : error;
}
