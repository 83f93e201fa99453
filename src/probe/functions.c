/* The provider of function entries and returns.
 *
 * Return addresses are never touched, so a return is seen at the function's exits. One that ends by jumping to
 * another returns when that one does, so the other's exits are probed too, and so on. Where that cannot be done, the
 * return is reported at the jump, as EVENT_JUMP_AWAY. */
#include "base/text.h"
#include "probe/provider.h"

enum {
    MOST_HELPERS = 20000
};

static struct handler_call call_with(const struct operands *operands)
{
    return (struct handler_call){.handler = operands->count ? HANDLER_VALUES : HANDLER_MARK,
                                 .operand_count = operands->count,
                                 .detail = operands->strings,
                                 .operands = operands->items};
}

const char *exit_refusal(struct probe_file *file, const struct function *function, const struct site *site)
{
    int64_t offset = (int64_t)(site->address - function->start);
    return arena_format(&file->arena, "at its exit at %c0x%lx, %s", offset < 0 ? '-' : '+', labs(offset),
                        site->refusal);
}

static void refuse(struct probe_set *set, const struct site_origin *origin, const char *reason, bool counted)
{
    const struct traced_function *entry = &set->catalog->functions.items[state_of(origin->file, origin->function)->id];
    const char *name = entry->has_variants ? function_name(origin->file, origin->function, NULL) : entry->name;
    catalog_add_refusal(set->catalog, (struct refusal){name, origin->file->name, reason, counted});
    set->traced -= !counted && !entry->has_variants;
}

/* The function's exits, whose sites come right after the entry's, are left to serve those that jump to it. */
static void entry_refused(struct probe_set *set, const struct site_origin *origin, const struct site *site)
{
    state_of(origin->file, origin->function)->entry_refused = true;
    refuse(set, origin, site->refusal, false);
    struct line_catalog *lines = &set->catalog->lines;
    uint32_t id = state_of(origin->file, origin->function)->id;
    if (id < lines->containers.count && lines->containers.items[id].subject != NO_LINE)
        lines->subjects.items[lines->containers.items[id].subject].calls_estimated = true;
    for (size_t i = site->call.site + 1;
         site->call.site && i < set->origins.count && set->origins.items[i].function == origin->function; i++)
        set->meanings.items[i].function = NO_FUNCTION;
}

static void exit_refused(struct probe_set *set, const struct site_origin *origin, const struct site *site)
{
    struct function_state *state = state_of(origin->file, origin->function);
    if (state->id != NO_FUNCTION && !state->entry_refused && !state->exit_refused)
        refuse(set, origin, exit_refusal(origin->file, origin->function, site), true);
    state->exit_refused = true;
    if (state->id < set->catalog->lines.containers.count)
        set->catalog->lines.containers.items[state->id].exit_refused = true;
}

static bool refine_values(struct probe_set *set, const struct site_record *record, struct event *event,
                          struct event_detail *detail)
{
    (void)event;
    detail->values = record->words;
    detail->value_count = set->request.arguments ? record->count : 0;
    return true;
}

static bool refine_entry(struct probe_set *set, const struct site_record *record, struct event *event,
                         struct event_detail *detail)
{
    if (set->request.sources && record->count)
        detail->caller = caller_line(set, record->modules, record->words[0]);
    return refine_values(set, record, event, detail);
}

/* The operands are where the jump goes, and where the function starts. */
static bool refine_doubtful_exit(struct probe_set *set, const struct site_record *record, struct event *event,
                                 struct event_detail *detail)
{
    (void)event, (void)detail;
    const struct site_origin *origin = &set->origins.items[record->site];
    uint64_t target = record->count == 2 ? record->words[0] - record->words[1] + origin->function->start : 0;
    return target == origin->function->start || flow_function_at(origin->file->flow, target) != origin->function;
}

/* The operands are where the jump goes, and the function's entry. */
static bool refine_restart(struct probe_set *set, const struct site_record *record, struct event *event,
                           struct event_detail *detail)
{
    (void)set, (void)detail;
    event->kind = EVENT_RESTART;
    return record->count == 2 && record->words[0] == record->words[1];
}

/* The operands are where the jump goes, and where the `ret` is. */
static bool refine_exit_by_table(struct probe_set *set, const struct site_record *record, struct event *event,
                                 struct event_detail *detail)
{
    (void)set, (void)detail;
    event->kind = EVENT_RETURN;
    return record->count == 2 && record->words[0] == record->words[1];
}

static void add_callee(struct tail *tail, struct probe_file *file, uint64_t address)
{
    const struct function *function = flow_function_at(file->flow, address);
    tail->blind |= !function;
    vec_each (callee, &tail->callees)
        if (callee->function == function)
            return;
    if (function)
        vec_push(&tail->callees, (struct callee){file, function});
}

static void add_callees(struct tail *tail, struct probe_file *file, uint64_t address, bool ifunc)
{
    AUTO_VEC u64_vec choices = {0};
    if (!ifunc)
        vec_push(&choices, address);
    else if (!flow_ifunc_choices(file->flow, address, &choices))
        tail->blind = true;
    for (size_t i = 0; !tail->blind && i < choices.count; i++)
        add_callee(tail, file, choices.items[i]);
}

static void add_tail(struct probe_set *set, struct probe_file *file, const struct function_exit *leave, uint32_t site)
{
    struct tail tail = {.site = site, .import = leave->import ? leave->import->name : NULL};
    if (!tail.import)
        add_callees(&tail, file, leave->import ? leave->import->target : leave->target,
                    leave->import && leave->import->ifunc);
    vec_push(&set->tails, tail);
}

static void add_exit_sites(struct probe_set *set, struct probe_file *file, const struct function *function,
                           const struct outline *outline)
{
    struct function_state *state = state_of(file, function);
    state->has_exit_sites = true;
    state->first_exit = file->sites.count;
    vec_each (leave, &outline->exits) {
        struct site_origin origin = {file, function, NULL, exit_refused};
        struct operands operands = {0};
        if (leave->kind == EXIT_DOUBTFUL) {
            operands = (struct operands){{{OPERAND_SOURCE, 0}, {OPERAND_ADDRESS, (int64_t)function->start}}, 2, 0};
            origin.refine = refine_doubtful_exit;
        } else if (leave->kind == EXIT_RETURN && set->request.arguments) {
            operands = result_operands(state);
            origin.refine = refine_values;
        } else if (leave->kind == EXIT_RESTART) {
            operands = (struct operands){{{OPERAND_SOURCE, 0}, {OPERAND_ADDRESS, (int64_t)outline->entry}}, .count = 2};
            origin.refine = refine_restart;
        } else if (leave->kind == EXIT_BY_TABLE) {
            operands = (struct operands){{{OPERAND_SOURCE, 0}, {OPERAND_ADDRESS, (int64_t)leave->target}}, .count = 2};
            origin.refine = refine_exit_by_table;
        }
        add_look_site(
            set, file, function,
            (struct site){.address = leave->address, .moment = leave->moment, .direct_only = leave->direct_only});
        struct site_meaning meaning = {state->id, leave->kind == EXIT_RETURN ? EVENT_RETURN : EVENT_JUMP_AWAY, false,
                                       false};
        uint32_t site = add_site(set,
                                 (struct site){leave->address, leave->moment, .call = call_with(&operands),
                                               .direct_only = leave->direct_only},
                                 meaning, origin);
        if (leave->kind == EXIT_TAIL && site)
            add_tail(set, file, leave, site);
    }
    state->exit_end = file->sites.count;
}

void trace_function(struct probe_set *set, struct probe_file *file, const struct function *function, uint32_t id)
{
    CLEANUP(outline_deinit) struct outline outline = {0};
    flow_outline(file->flow, function, &outline);
    state_of(file, function)->id = id;
    struct operands operands = {0};
    if (set->request.sources)
        operands.items[operands.count++] = arch_return_address();
    if (set->request.arguments)
        plan_arguments(set, file, function, &operands);
    struct site site = {outline.entry, AT_CALL, call_with(&operands), outline.loops.items, outline.loops.count,
                        NULL,          false};
    add_look_site(set, file, function, site);
    add_site(set, site, (struct site_meaning){.function = id, .kind = EVENT_ENTER},
             (struct site_origin){file, function, refine_entry, entry_refused});
    add_exit_sites(set, file, function, &outline);
}

/* The loader's order of search is not known here, so every file that exports the name counts. */
static void bind_import(struct probe_set *set, struct tail *tail, const module_vec *modules)
{
    vec_each (module, modules) {
        struct probe_file *file = file_of(set, module->file);
        bool known = false;
        vec_each (callee, &tail->callees)
            known |= callee->file == file;
        if (!file || known || !file_exports(file, tail->import))
            continue;
        tail->blind |= !file_analyse(file);
        for (const struct symbol *symbol = NULL; file->flow && (symbol = next_export(file, tail->import, symbol));)
            add_callees(tail, file, symbol->address, symbol->kind == SYMBOL_IFUNC);
    }
}

static void probe_callee(struct probe_set *set, struct callee callee)
{
    if (state_of(callee.file, callee.function)->has_exit_sites || callee.function->flaw || set->helpers >= MOST_HELPERS)
        return;
    set->helpers++;
    CLEANUP(outline_deinit) struct outline outline = {0};
    flow_outline(callee.file->flow, callee.function, &outline);
    add_exit_sites(set, callee.file, callee.function, &outline);
}

static bool has_file(const struct probe_set *set, const module_vec *modules, const struct probe_file *file)
{
    vec_each (module, modules)
        if (file_of(set, module->file) == file)
            return true;
    return false;
}

/* Returns whether that is news. */
static bool capture_string_result(const struct probe_set *set, struct callee callee)
{
    struct function_state *state = state_of(callee.file, callee.function);
    if (state->returns_string)
        return false;
    state->returns_string = true;
    for (size_t i = state->first_exit; i < state->exit_end; i++) {
        struct handler_call *call = &callee.file->sites.items[i].call;
        if (set->meanings.items[call->site].kind == EVENT_RETURN)
            call->detail = result_operands(state).strings;
    }
    return true;
}

/* A string must be read where the last function of a chain of jumps returns. */
static void pass_on_string_results(const struct probe_set *set)
{
    for (bool changed = true; changed;) {
        changed = false;
        vec_each (tail, &set->tails) {
            const struct site_origin *origin = &set->origins.items[tail->site];
            if (state_of(origin->file, origin->function)->returns_string)
                vec_each (callee, &tail->callees)
                    changed |= capture_string_result(set, *callee);
        }
    }
}

void follow_tails(struct probe_set *set, const module_vec *modules)
{
    /* Probing a callee adds its own tails to the list. */
    for (size_t i = 0; i < set->tails.count; i++) {
        if (set->tails.items[i].import && has_file(set, modules, set->origins.items[set->tails.items[i].site].file))
            bind_import(set, &set->tails.items[i], modules);
        for (size_t j = 0; !set->tails.items[i].blind && j < set->tails.items[i].callees.count; j++)
            probe_callee(set, set->tails.items[i].callees.items[j]);
    }
    pass_on_string_results(set);
}

/* A function that only returns may have no room for a probe, and needs none: the jump to it is the return. */
static bool leads_to_bare_return(const struct tail *tail)
{
    const struct callee *callee = tail->callees.items;
    struct instruction first;
    return !tail->blind && tail->callees.count == 1 &&
           code_decode(&callee->file->flow->code, callee->function->start, UINT64_MAX, &first) &&
           first.kind == INSTRUCTION_RETURN;
}

void settle_tails(struct probe_set *set)
{
    vec_each (tail, &set->tails) {
        bool seen = !tail->blind && tail->callees.count;
        vec_each (callee, &tail->callees) {
            const struct function_state *state = state_of(callee->file, callee->function);
            seen &= state->has_exit_sites && !state->exit_refused && !callee->function->flaw;
        }
        set->meanings.items[tail->site].kind = seen                         ? EVENT_TAIL_JUMP
                                               : leads_to_bare_return(tail) ? EVENT_RETURN
                                                                            : EVENT_JUMP_AWAY;
    }
}
