/* The provider of inlined functions, in code that was built with -finstrument-functions.
 *
 * Such code calls one hook where each function of the source begins, and another where it ends, with the function's
 * address. The calls are probed and not the hooks, since the C library's two are one function. The address is looked up
 * when it is first reported, and the patterns are applied then. */
#include "arch/convention.h"
#include "base/text.h"
#include "probe/provider.h"
#include "symbols/inlines.h"
#include "symbols/unwind.h"

enum hook {
    HOOK_NONE,
    HOOK_ENTER,
    HOOK_EXIT,
    HOOK_EITHER,
    HOOK_UNKNOWN, /* a call through a register, which may hold a hook */
    HOOK_RESUME,  /* no hook, but a place where a function goes on after inlined ones were left without theirs */
};

/* The words of a record. */
enum {
    WORD_FUNCTION,
    WORD_HOOK,     /* enum hook */
    WORD_CFA_BASE, /* 0 if the unwind table has no simple rule */
    WORD_CFA_OFFSET,
    WORD_TARGET, /* only with HOOK_UNKNOWN */
    HOOK_WORDS,
};

/* gcc clones a program's own hooks, to drop the second argument. */
static enum hook hook_named(const char *name)
{
    static const char prefix[] = "__cyg_profile_func_";
    if (!name || !starts_with(name, prefix) || strstr(name, ".part") || strstr(name, ".cold"))
        return HOOK_NONE;
    name += strlen(prefix);
    return starts_with(name, "enter") ? HOOK_ENTER : starts_with(name, "exit") ? HOOK_EXIT : HOOK_NONE;
}

static enum hook hook_defined_at(struct probe_file *file, uint64_t address)
{
    const symbol_vec *symbols = elf_symbols(file->elf);
    enum hook hook = HOOK_NONE;
    for (size_t i = vec_lower_bound(symbols, address, address);
         i < symbols->count && symbols->items[i].address == address; i++)
        hook |= hook_named(symbols->items[i].name);
    return hook;
}

static enum hook hook_bound_by(const struct relocation *relocation)
{
    return relocation ? hook_named(relocation->name) : HOOK_NONE;
}

static enum hook hook_at(struct probe_file *file, uint64_t address)
{
    const struct relocation *import = file->flow ? flow_stub_target(file->flow, address) : NULL;
    return import ? hook_bound_by(import) : hook_defined_at(file, address);
}

/* The file that holds an address of the process, which becomes an address in that file. */
static struct probe_file *locate(struct probe_set *set, const module_vec *modules, uint64_t *address)
{
    const struct module *module = modules ? vec_find_range(modules, *address) : NULL;
    *address -= module ? module->bias : 0;
    return module ? file_of(set, module->file) : NULL;
}

/* Whether the container is that function, or a clone of all or a part of it. */
static bool is_made_from(const struct function *container, const char *name)
{
    for (size_t i = 0; name && i < container->symbol_count; i++) {
        const char *own = container->symbols[i].name;
        if (starts_with(own, name) && (!own[strlen(name)] || own[strlen(name)] == '.'))
            return true;
    }
    return false;
}

static const char *name_at(struct probe_file *file, uint64_t address)
{
    const symbol_vec *symbols = elf_symbols(file->elf);
    size_t index = vec_lower_bound(symbols, address, address);
    if (index < symbols->count && symbols->items[index].address == address)
        return symbols->items[index].name;
    const struct relocation *import = file->flow ? flow_stub_target(file->flow, address) : NULL;
    return import ? import->name : NULL;
}

/* `home` has the function's own code, or a stub that leads to it. It may have been inlined from another file's header.
 */
static uint32_t identify(struct probe_set *set, struct probe_file *file, struct probe_file *home, uint64_t address)
{
    const struct function *function = home->flow ? flow_function_at(home->flow, address) : NULL;
    if (function && (home == file || state_of(home, function)->id != NO_FUNCTION))
        return function->start == address ? state_of(home, function)->id : NO_FUNCTION;
    const char *name = name_at(home, address);
    return name ? select_inlined(set, file, name) : NO_FUNCTION;
}

static const struct hooked_function *find_hooked(struct probe_set *set, struct probe_file *file,
                                                 const struct site_record *record)
{
    uint64_t address = record->words[WORD_FUNCTION];
    struct probe_file *home = locate(set, record->modules, &address);
    if (!home || !vec_find_range(elf_code_areas(home->elf), address))
        return NULL;
    const uint64_t marks[] = {(uintptr_t)home, address};
    uint64_t key = home == file ? address : hash_bytes(marks, sizeof marks);
    struct hooked_function *hooked = map_pointer(&file->hooked, key);
    if (!hooked) {
        hooked = arena_allocate(&file->arena, sizeof *hooked);
        *hooked = (struct hooked_function){identify(set, file, home, address), name_at(home, address),
                                           home == file ? address : 0};
        map_set_pointer(&file->hooked, key, hooked);
    }
    return hooked;
}

static uint64_t hook_called(struct probe_set *set, const struct site_record *record)
{
    if (record->count != HOOK_WORDS)
        return record->count == WORD_TARGET ? record->words[WORD_HOOK] : HOOK_NONE;
    uint64_t target = record->words[WORD_TARGET];
    struct probe_file *file = locate(set, record->modules, &target);
    return file ? hook_at(file, target) : HOOK_NONE;
}

/* Only where it is of use, since it takes the file's DWARF. */
static uint8_t inline_depth(struct probe_file *file, uint32_t number)
{
    if (!file->resumes)
        return 0;
    if (!map_number(&file->inline_depths, number)) {
        AUTO_VEC inlined_call_vec calls = {0};
        uint64_t address = map_number(&file->hook_places, number);
        const struct piece *piece = vec_find_range(&file->flow->pieces, address);
        if (piece)
            elf_inlined_calls(file->elf, piece->start, address, &calls);
        map_set_number(&file->inline_depths, number, calls.count + 1);
    }
    return map_number(&file->inline_depths, number) - 1;
}

static bool refine_hook(struct probe_set *set, const struct site_record *record, struct event *event,
                        struct event_detail *detail)
{
    const struct site_origin *origin = &set->origins.items[record->site];
    uint64_t hook = hook_called(set, record);
    const struct hooked_function *hooked = hook && hook != HOOK_RESUME ? find_hooked(set, origin->file, record) : NULL;
    if (hook != HOOK_RESUME && (!hooked || hooked->id == NO_FUNCTION))
        return false;
    event->kind = !hooked ? EVENT_HOOK_RESUME : hook == HOOK_EXIT ? EVENT_HOOK_EXIT : EVENT_HOOK_ENTER;
    event->function = hooked ? hooked->id : NO_FUNCTION;
    if (record->words[WORD_CFA_BASE])
        event->sp = arch_entry_sp(record->words[WORD_CFA_BASE] + record->words[WORD_CFA_OFFSET]);
    detail->number = record->site;
    detail->container = state_of(origin->file, origin->function)->id;
    detail->names_container =
        hooked && (hooked->address == origin->function->start || is_made_from(origin->function, hooked->name));
    detail->inline_depth = inline_depth(origin->file, record->site);
    detail->may_be_exit = hook == HOOK_EITHER;
    return true;
}

static void hook_refused(struct probe_set *set, const struct site_origin *origin, const struct site *site)
{
    (void)set;
    const struct symbol *symbol = origin->function->symbol_count ? origin->function->symbols : NULL;
    note("calls that are inlined in %s may be missing: %s", function_name(origin->file, origin->function, symbol),
         site->refusal);
}

/* Whether the function is left after this call of a hook, with no other call between. Then it is the exit hook. */
static bool is_last_call(struct probe_file *file, const struct function *function, struct instruction next)
{
    enum {
        MOST_STEPS = 64
    };
    if (next.kind != INSTRUCTION_CALL)
        return true;
    for (int step = 0; step < MOST_STEPS; step++) {
        uint64_t at = next.kind == INSTRUCTION_JUMP ? next.target : instruction_end(&next);
        if (flow_function_at(file->flow, at) != function || !code_decode(&file->flow->code, at, UINT64_MAX, &next))
            return false;
        if (instruction_calls(&next)) {
            const char *name = name_at(file, next.target);
            return name && (equal(name, "_Unwind_Resume") || starts_with(name, "__stack_chk_fail"));
        }
        if (instruction_ends_flow(&next) && next.kind != INSTRUCTION_JUMP)
            return next.kind == INSTRUCTION_RETURN;
    }
    return false;
}

static void add_hook_site(struct probe_set *set, struct probe_file *file, uint64_t address, enum hook hook)
{
    const struct piece *piece = vec_find_range(&file->flow->pieces, address);
    struct instruction call;
    if (!piece || !code_decode(&file->flow->code, address, piece->end, &call))
        return;
    const struct function *function = &file->flow->functions.items[piece->function];
    if (hook == HOOK_EITHER && is_last_call(file, function, call))
        hook = HOOK_EXIT;
    const struct fde *fde = piece->range ? piece->range->fde : NULL;
    struct cfa_rule rule = fde && address < fde->end ? fde_cfa_at(file->elf, fde, address) : (struct cfa_rule){0};
    const struct operand operands[HOOK_WORDS] = {
        [WORD_FUNCTION] = arch_argument(0),
        [WORD_HOOK] = {OPERAND_CONSTANT, hook},
        [WORD_CFA_BASE] = {rule.known ? OPERAND_REGISTER : OPERAND_CONSTANT, rule.known ? rule.reg : 0},
        [WORD_CFA_OFFSET] = {OPERAND_CONSTANT, rule.offset},
        [WORD_TARGET] = {OPERAND_SOURCE, 0}};
    struct site site = {.address = address,
                        .moment = call.kind == INSTRUCTION_BRANCH && hook != HOOK_RESUME ? WHEN_TAKEN : BEFORE};
    add_look_site(set, file, function, site);
    site.call = (struct handler_call){.handler = HANDLER_VALUES,
                                      .operand_count = hook == HOOK_UNKNOWN ? HOOK_WORDS : WORD_TARGET,
                                      .operands = operands};
    uint32_t number =
        add_site(set, site, (struct site_meaning){.function = NO_FUNCTION, .kind = EVENT_HOOK_ENTER},
                 (struct site_origin){file, function, refine_hook, hook == HOOK_RESUME ? NULL : hook_refused});
    /* What follows a call may have been moved there from any inlined function. */
    map_set_number(&file->hook_places, number, hook == HOOK_RESUME ? address - 1 : address);
}

/* For a function that keeps the address of a hook in a register, or on its stack. */
static void add_indirect_sites(struct probe_set *set, struct probe_file *file, const struct function *function)
{
    struct instruction next;
    for (const struct piece *piece = flow_first_piece(file->flow, function); piece;
         piece = flow_next_piece(file->flow, piece))
        for (uint64_t at = piece->start; code_decode(&file->flow->code, at, piece->end, &next);
             at = instruction_end(&next))
            if ((next.kind == INSTRUCTION_CALL_INDIRECT || next.kind == INSTRUCTION_JUMP_INDIRECT) &&
                next.reference_kind != REFERENCE_MEMORY)
                add_hook_site(set, file, at, HOOK_UNKNOWN);
}

static void add_sites_by_reference(struct probe_set *set, struct probe_file *file)
{
    CLEANUP(map_deinit) struct map searched = {0};
    vec_each (reference, &file->flow->references) {
        enum hook hook = reference->kind == REFERENCE_MEMORY
                             ? hook_bound_by(flow_slot_target(file->flow, reference->to))
                             : hook_defined_at(file, reference->to);
        const struct function *function = hook ? flow_function_at(file->flow, reference->from) : NULL;
        if (function && (reference->use == INSTRUCTION_CALL_INDIRECT || reference->use == INSTRUCTION_JUMP_INDIRECT)) {
            add_hook_site(set, file, reference->from, hook);
        } else if (function && !map_number(&searched, function->start)) {
            map_set_number(&searched, function->start, 1);
            add_indirect_sites(set, file, function);
        }
    }
}

/* After the call that catches an exception, and where setjmp() returns. */
static void add_resume_site(struct probe_set *set, struct probe_file *file, uint64_t from, const char *callee)
{
    struct instruction call;
    bool catches = equal(callee, "__cxa_begin_catch");
    callee += strspn(callee, "_");
    if ((catches || equal(callee, "setjmp") || equal(callee, "sigsetjmp")) &&
        code_decode(&file->flow->code, from, UINT64_MAX, &call) && call.kind == INSTRUCTION_CALL) {
        add_hook_site(set, file, instruction_end(&call), HOOK_RESUME);
        file->resumes = true;
    }
}

static bool calls_hooks(struct probe_file *file)
{
    vec_each (relocation, elf_relocations(file->elf))
        if (hook_bound_by(relocation))
            return true;
    if (file->program)
        vec_each (symbol, elf_symbols(file->elf))
            if (hook_named(symbol->name))
                return true;
    return false;
}

void add_hook_sites(struct probe_set *set, struct probe_file *file)
{
    if (!patterns_cover(set, file) || !calls_hooks(file) || !file_analyse(file))
        return;
    const struct code_map *code = &file->flow->code;
    size_t sites = file->sites.count;
    CLEANUP(map_deinit) struct map instrumented = {0};
    vec_each (edge, &code->edges) {
        uint64_t from = code->span.start + edge->from, to = code->span.start + edge->to;
        const struct function *callee = flow_function_at(file->flow, to);
        enum hook hook = callee && callee == flow_function_at(file->flow, from) ? HOOK_NONE : hook_at(file, to);
        if (hook) {
            add_hook_site(set, file, from, hook);
            map_set_number(&instrumented, (uintptr_t)flow_function_at(file->flow, from), 1);
        }
    }
    vec_each (edge, &code->edges) {
        uint64_t from = code->span.start + edge->from;
        const char *callee = name_at(file, code->span.start + edge->to);
        if (callee && map_number(&instrumented, (uintptr_t)flow_function_at(file->flow, from)))
            add_resume_site(set, file, from, callee);
    }
    add_sites_by_reference(set, file);
    if (file->program && file->sites.count == sites)
        note("%s has the hooks of -finstrument-functions but no call of them, so its inlined functions are not seen. "
             "If the compiler inlined the hooks, put them in a file of their own",
             file->name);
}
