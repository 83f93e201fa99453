#include "abi/record.h"
#include "base/text.h"
#include "probe/provider.h"

static struct error *parse_patterns(const string_vec *texts, pattern_vec *patterns, struct arena *arena)
{
    vec_each (text, texts) {
        vec_push(patterns, (struct pattern){0});
        TRY(pattern_parse(vec_last(patterns), *text, arena));
    }
    return NULL;
}

struct error *probe_set_create(const struct probe_request *request, struct catalog *catalog, struct probe_set **result)
{
    struct probe_set *set = NEW(struct probe_set);
    *set = (struct probe_set){.request = *request, .catalog = catalog};
    const char *everything = "*";
    const string_vec fallback = {.items = &everything, .count = 1};
    struct error *error =
        parse_patterns(request->include.count ? &request->include : &fallback, &set->include, &set->arena);
    error = error ? error : parse_patterns(&request->exclude, &set->exclude, &set->arena);
    if (error) {
        probe_set_destroy(set);
        return error;
    }
    while (set->meanings.count < FIRST_PROBE_SITE) {
        vec_push(&set->meanings, (struct site_meaning){.silent = true});
        vec_push(&set->origins, (struct site_origin){0});
    }
    *result = set;
    return NULL;
}

void file_deinit(struct probe_file *file)
{
    flow_destroy(file->flow);
    free(file->functions);
    vec_free(&file->aliases);
    vec_free(&file->exports);
    map_deinit(&file->caller_lines);
    map_deinit(&file->departures);
    map_deinit(&file->hooked);
    map_deinit(&file->hook_places);
    map_deinit(&file->inline_depths);
    vec_free(&file->ways_in);
    vec_free(&file->sites);
    plan_deinit(&file->plan);
    arena_deinit(&file->arena);
}

void probe_set_destroy(struct probe_set *set)
{
    if (!set)
        return;
    vec_each (file, &set->files) {
        if (*file)
            file_deinit(*file);
        free(*file);
    }
    vec_each (tail, &set->tails)
        vec_free(&tail->callees);
    vec_free(&set->tails);
    vec_free(&set->files);
    vec_each (pattern, &set->include)
        error_free(pattern->problem);
    map_deinit(&set->subject_numbers);
    map_deinit(&set->line_numbers);
    vec_free(&set->lines_before);
    vec_free(&set->include);
    vec_free(&set->exclude);
    vec_free(&set->meanings);
    vec_free(&set->origins);
    map_deinit(&set->refused_sites);
    map_deinit(&set->enumerations);
    arena_deinit(&set->arena);
    free(set);
}

bool file_analyse(struct probe_file *file)
{
    if (file->flow || file->unreadable)
        return file->flow;
    struct error *error = flow_create(file->elf, &file->flow);
    if (error) {
        error_report(error);
        file->unreadable = true;
        return false;
    }
    file->functions = NEW_ARRAY(struct function_state, file->flow->functions.count);
    const struct elf_facts *facts = elf_facts(file->elf);
    vec_each (function, &file->flow->functions) {
        state_of(file, function)->id = NO_FUNCTION;
        if (facts->text_relocations)
            function->flaw = "the loader writes to this file's code";
        else if (facts->go)
            function->flaw = "it is part of a Go program, whose runtime moves stacks and must know every pc";
    }
    find_aliases(file);
    return true;
}

static const void *copy_to(struct arena *arena, const void *items, size_t count, size_t size)
{
    return count ? memcpy(arena_allocate(arena, count * size), items, count * size) : NULL;
}

uint32_t add_site(struct probe_set *set, struct site site, struct site_meaning meaning, struct site_origin origin)
{
    struct probe_file *file = origin.file;
    if (set->meanings.count >= RECORD_LONG) {
        site.refusal = "there are too many sites: the limit is 8 million";
        if (origin.refused)
            origin.refused(set, &origin, &site);
        return 0;
    }
    site.call.site = set->meanings.count;
    site.call.operands = copy_to(&file->arena, site.call.operands, site.call.operand_count, sizeof *site.call.operands);
    site.loops = copy_to(&file->arena, site.loops, site.loop_count, sizeof *site.loops);
    meaning.plain = site.call.handler == HANDLER_MARK;
    vec_push(&file->sites, site);
    vec_push(&set->meanings, meaning);
    vec_push(&set->origins, origin);
    return site.call.site;
}

struct probe_file *file_of(const struct probe_set *set, const struct module_file *file)
{
    return file->index < set->files.count ? set->files.items[file->index] : NULL;
}

static void visit_new_module(struct probe_set *set, const struct module *module)
{
    while (set->files.count <= module->file->index)
        vec_push(&set->files, NULL);
    struct probe_file *file = set->files.items[module->file->index] = NEW(struct probe_file);
    *file = (struct probe_file){.elf = module->file->elf, .name = module->file->name, .program = module->program};
    if (set->request.messages)
        add_message_sites(set, file);
    if (set->request.lines) {
        select_lines(set, file);
    } else {
        add_hook_sites(set, file);
        select_functions(set, file);
    }
    if ((file->flow || needs_upkeep(file)) && file_analyse(file))
        add_upkeep_sites(set, file);
    if (file->flow)
        vec_each (sentence, elf_problems(file->elf))
            note("%s", *sentence);
}

void probe_set_visit(struct probe_set *set, const module_vec *modules)
{
    vec_each (module, modules)
        if (module->file->elf && !file_of(set, module->file))
            visit_new_module(set, module);
    follow_tails(set, modules);
}

uint64_t probe_edition(const struct probe_set *set, const struct module_file *file)
{
    return file_of(set, file) ? file_of(set, file)->sites.count : 0;
}

/* A function of which any byte is foreign may be entered anywhere, by whatever was put there. */
static void widen_to_functions(const struct flow *flow, const span_vec *foreign, span_vec *wider)
{
    vec_each (span, foreign) {
        vec_push(wider, *span);
        size_t index = vec_lower_bound(&flow->pieces, end, span->start + 1);
        for (; index < flow->pieces.count && flow->pieces.items[index].start < span->end; index++) {
            const struct function *function = &flow->functions.items[flow->pieces.items[index].function];
            for (const struct piece *piece = flow_first_piece(flow, function); piece;
                 piece = flow_next_piece(flow, piece))
                if (piece->start != vec_last(wider)->start || piece->end != vec_last(wider)->end)
                    vec_push(wider, (struct span){piece->start, piece->end});
        }
    }
}

void file_plan(struct probe_file *file, const struct hindrances *hindrances)
{
    struct hindrances wider = {.pinned = hindrances->pinned};
    widen_to_functions(file->flow, &hindrances->foreign, &wider.foreign);
    vec_each (site, &file->sites) {
        const struct function *function = flow_function_at(file->flow, site->address);
        site->refusal = function ? function->flaw : NULL;
    }
    plan_deinit(&file->plan);
    plan_sites(&file->flow->code, &wider, file->sites.items, file->sites.count, &file->plan);
    vec_free(&wider.foreign);
}

static void report_refusals(struct probe_set *set, const struct probe_file *file)
{
    vec_each (site, &file->sites) {
        const struct site_origin *origin = &set->origins.items[site->call.site];
        if (!site->refusal || map_number(&set->refused_sites, site->call.site))
            continue;
        map_set_number(&set->refused_sites, site->call.site, 1);
        if (origin->refused)
            origin->refused(set, origin, site);
    }
}

const struct plan *probe_plan(struct probe_set *set, const struct module_file *module_file,
                              const struct hindrances *hindrances)
{
    struct probe_file *file = file_of(set, module_file);
    const uint64_t marks[] = {file->sites.count,
                              hash_bytes(hindrances->foreign.items, hindrances->foreign.count * sizeof(struct span)),
                              hash_bytes(hindrances->pinned.items, hindrances->pinned.count * sizeof(uint64_t))};
    if (file->planned_for == hash_bytes(marks, sizeof marks))
        return &file->plan;
    file->planned_for = hash_bytes(marks, sizeof marks);

    file_plan(file, hindrances);
    report_refusals(set, file);
    return &file->plan;
}

const struct plan *probe_last_plan(const struct probe_set *set, const struct module_file *file)
{
    return &file_of(set, file)->plan;
}

void probe_set_settle(struct probe_set *set)
{
    settle_tails(set);
}

bool probe_sees_spawns(const struct probe_set *set, const struct module_file *file)
{
    return !file_of(set, file) || !file_of(set, file)->misses_spawns;
}

bool probe_set_misses_loader(const struct probe_set *set)
{
    return set->misses_loader;
}

size_t probe_set_traced(const struct probe_set *set)
{
    return set->traced;
}

const site_meaning_vec *probe_meanings(const struct probe_set *set)
{
    return &set->meanings;
}

bool probe_refine(struct probe_set *set, const struct site_record *record, struct event *event,
                  struct event_detail *detail)
{
    site_refiner *refine = set->origins.items[record->site].refine;
    return refine && refine(set, record, event, detail);
}
