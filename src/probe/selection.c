/* Which functions the patterns choose, and what to say about patterns that choose none. */
#include "base/text.h"
#include "probe/provider.h"
#include "symbols/demangle.h"
#include "symbols/source.h"

typedef VEC(struct pattern *) pattern_list;

static void list_covering(const struct probe_file *file, const pattern_vec *patterns, pattern_list *list)
{
    const struct elf_facts *facts = elf_facts(file->elf);
    vec_each (pattern, patterns) {
        if (pattern_covers_module(pattern, facts->path, facts->soname, file->program)) {
            pattern->module_seen = true;
            vec_push(list, pattern);
        }
    }
}

static void list_excluding(const struct probe_set *set, const struct probe_file *file, pattern_list *list)
{
    list_covering(file, &set->exclude, list);
    /* A glob with no module leaves out functions wherever they were chosen. */
    vec_each (pattern, &set->exclude)
        if (pattern->glob && !pattern->module && !file->program)
            vec_push(list, pattern);
}

bool patterns_cover(const struct probe_set *set, const struct probe_file *file)
{
    AUTO_VEC pattern_list include = {0};
    list_covering(file, &set->include, &include);
    return include.count;
}

/* Whether the code has to be analysed to tell. Most files are ruled out by their symbols alone. */
static bool may_match(struct probe_file *file, const pattern_list *patterns)
{
    vec_each (pattern, patterns) {
        if ((*pattern)->glob || !(*pattern)->name || ends_with((*pattern)->name, ".resolver"))
            return true;
        vec_each (symbol, elf_symbols(file->elf))
            if (symbol->kind != SYMBOL_OBJECT && pattern_matches_name(*pattern, symbol->name, symbol->old_version))
                return true;
    }
    return false;
}

struct choice {
    bool chosen, exact;
    const struct symbol *symbol; /* the name that it goes by */
};

/* A function with several names goes by the one that the user gave. */
static struct choice choose(struct probe_file *file, const struct function *function, const pattern_list *patterns)
{
    struct choice choice = {0};
    vec_each (pattern, patterns) {
        const struct symbol *symbol;
        if (!function_matches(file, function, *pattern, &symbol))
            continue;
        (*pattern)->matched = true;
        if (!choice.chosen || (!choice.exact && !(*pattern)->glob))
            choice = (struct choice){true, !(*pattern)->glob, symbol};
    }
    return choice;
}

/* The hooks of -finstrument-functions are the means of tracing, and not its subject. */
static bool is_compiler_hook(const struct choice *choice)
{
    return !choice->exact && choice->symbol && starts_with(choice->symbol->name, "__cyg_profile_func_");
}

static void note_shared_code(struct probe_file *file, const struct function *function, const struct symbol *name)
{
    const struct symbol *symbols[16];
    size_t count = function_symbols(file, function, symbols, COUNT_OF(symbols));
    for (size_t i = 0; i < count; i++) {
        if (symbols[i]->kind == SYMBOL_IFUNC && symbols[i]->address != name->address && symbols[i]->name[0] != '_' &&
            !equal(symbols[i]->name, name->name)) {
            note("%s shares its code with %s, so calls of either are counted as %s", name->name, symbols[i]->name,
                 name->name);
            return;
        }
    }
}

static uint32_t enter_in_catalog(struct probe_set *set, struct probe_file *file, const struct function *function,
                                 const struct choice *choice, struct map *ifuncs)
{
    bool ifunc = choice->symbol && choice->symbol->kind == SYMBOL_IFUNC;
    if (ifunc && map_number(ifuncs, choice->symbol->address))
        return map_number(ifuncs, choice->symbol->address) - 1;
    struct traced_function entry = {function_name(file, function, choice->symbol), file->name, .has_variants = ifunc};
    struct source_line source =
        set->request.sources ? elf_definition_at(file->elf, function->start) : (struct source_line){0};
    if (source.file)
        entry.source = arena_format(&file->arena, "%s:%u", path_name(source.file), source.line);
    uint32_t id = catalog_add_function(set->catalog, entry);
    set->traced++;
    if (ifunc)
        map_set_number(ifuncs, choice->symbol->address, id + 1);
    if (ifunc && choice->exact)
        note_shared_code(file, function, choice->symbol);
    return id;
}

static bool any_matches(const pattern_list *patterns, const struct symbol *symbol)
{
    bool any = false;
    vec_each (pattern, patterns)
        if (pattern_matches_name(*pattern, symbol->name, symbol->old_version))
            any = (*pattern)->matched = true;
    return any;
}

static void refuse_unknown_ifuncs(struct probe_set *set, struct probe_file *file, const pattern_list *include,
                                  const pattern_list *exclude)
{
    AUTO_VEC u64_vec choices = {0};
    uint64_t last = 0;
    vec_each (symbol, elf_symbols(file->elf)) {
        if (symbol->kind != SYMBOL_IFUNC || flow_ifunc_choices(file->flow, symbol->address, &choices) ||
            !any_matches(include, symbol) || any_matches(exclude, symbol) || symbol->address == last)
            continue;
        last = symbol->address;
        catalog_add_refusal(set->catalog,
                            (struct refusal){symbol->name, file->name,
                                             .reason = "the loader takes its code from the vDSO or another file"});
    }
}

void select_functions(struct probe_set *set, struct probe_file *file)
{
    AUTO_VEC pattern_list include = {0};
    AUTO_VEC pattern_list exclude = {0};
    list_covering(file, &set->include, &include);
    list_excluding(set, file, &exclude);
    if (!may_match(file, &include) || !file_analyse(file))
        return;
    CLEANUP(map_deinit) struct map ifuncs = {0};
    vec_each (function, &file->flow->functions) {
        struct choice choice = choose(file, function, &include);
        if (choice.chosen && !is_compiler_hook(&choice) && !choose(file, function, &exclude).chosen)
            trace_function(set, file, function, enter_in_catalog(set, file, function, &choice, &ifuncs));
    }
    refuse_unknown_ifuncs(set, file, &include, &exclude);
}

uint32_t select_inlined(struct probe_set *set, struct probe_file *file, const char *name)
{
    AUTO_VEC pattern_list include = {0};
    AUTO_VEC pattern_list exclude = {0};
    list_covering(file, &set->include, &include);
    list_excluding(set, file, &exclude);
    const struct symbol symbol = {.name = name};
    if (!any_matches(&include, &symbol) || any_matches(&exclude, &symbol))
        return NO_FUNCTION;
    return catalog_add_function(
        set->catalog,
        (struct traced_function){.name = demangle(&file->arena, name, DEMANGLE_FULL), .module = file->name});
}

static bool program_lacks_symbols(const struct probe_set *set)
{
    vec_each (file, &set->files) {
        if (!*file || !(*file)->program)
            continue;
        vec_each (symbol, elf_symbols((*file)->elf))
            if (!symbol->exported && symbol->kind == SYMBOL_FUNCTION)
                return false;
    }
    return true;
}

static struct error *no_match(const struct probe_set *set, const struct pattern *pattern)
{
    if (pattern->file)
        return error_remedy(error_new("no function has code at %s", pattern->text),
                            set->request.lines
                                ? "check the file's name, and give a line inside a function that was compiled"
                                : "only sonde lines takes FILE:LINE; here, give the function's name");
    const char *where = pattern->module ? "" : pattern->glob ? " in the executable" : " in any loaded file";
    struct error *error = suggest_names(error_new("no function%s matches '%s'", where, pattern->text), pattern,
                                        set->files.items, set->files.count);
    if (!pattern->module)
        error_remedy(error, "for a library%s, write LIBRARY:%s", pattern->glob ? "" : " that is not loaded yet",
                     pattern->text);
    if (!pattern->module && program_lacks_symbols(set))
        error_remedy(
            error, "the executable is stripped, so only its exported functions have names: install its debug symbols");
    if (set->request.lines)
        return error_remedy(error, "sonde list --kind line shows what can be probed; the optimiser leaves no trace of "
                                   "some small functions, which -fno-inline keeps");
    return error_remedy(error,
                        "sonde list shows what can be probed; a function that was inlined everywhere is not there");
}

struct error *probe_set_check(struct probe_set *set, bool patient)
{
    vec_each (pattern, &set->include)
        if (!pattern->matched && pattern->module_seen && (!patient || pattern->settled))
            return pattern->problem ? TAKE(pattern->problem) : no_match(set, pattern);
    note_unseen_output(set);
    vec_each (pattern, &set->include) {
        if (!pattern->matched && pattern->module && !pattern->module_seen)
            note("'%s' waits for %s to be loaded", pattern->text, pattern->module);
        else if (!pattern->matched)
            error_report(
                suggest_names(error_new("'%s' matches nothing yet, and waits for a child that has it", pattern->text),
                              pattern, set->files.items, set->files.count));
    }
    return NULL;
}

struct error *probe_set_check_planned(const struct probe_set *set)
{
    bool waits = false;
    vec_each (pattern, &set->include)
        waits |= !pattern->matched;
    if (waits || set->traced)
        return NULL;
    if (!set->catalog->refusals.count)
        return error_remedy(error_new("-N leaves out every function that was chosen"),
                            "leave out fewer, or choose more with -F");
    const struct refusal *first = &set->catalog->refusals.items[0];
    return error_remedy(error_new("%s cannot be probed: %s", first->name, first->reason),
                        "sonde list shows what can be probed");
}

void probe_set_note_unmatched(const struct probe_set *set)
{
    vec_each (pattern, &set->include)
        if (!pattern->matched && pattern->problem)
            note("%s", pattern->problem->message);
        else if (!pattern->matched)
            note("'%s' never matched a function", pattern->text);
    vec_each (pattern, &set->exclude)
        if (!pattern->matched)
            note("-N '%s' left nothing out", pattern->text);
}
