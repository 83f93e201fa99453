/* The provider of the sites that no user asks for, by which sonde keeps up with a process: libraries that come and
 * go, new tasks and programs, cancellation, and jumps from one stack or frame to another. */
#include <sys/syscall.h>

#include "abi/shared.h"
#include "probe/provider.h"

/* Those are looked for in every file that is analysed anyway, and in the ones that export any of these. The program
 * may have coroutines of its own, and is searched too unless that would hold up the start. */
bool needs_upkeep(struct probe_file *file)
{
    enum {
        QUICKLY_READ = 4 << 20
    };
    const elf_area_vec *areas = elf_code_areas(file->elf);
    if (file->program && areas->count && vec_last(areas)->end - areas->items[0].start <= QUICKLY_READ)
        return true;
    static const char *const names[] = {"_dl_debug_state",        "vfork",       "pthread_cancel",
                                        "_Unwind_RaiseException", "swapcontext", "jump_fcontext"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (file_exports(file, names[i]))
            return true;
    return false;
}

static const struct site_meaning no_event = {.function = NO_FUNCTION, .silent = true};

static void loader_refused(struct probe_set *set, const struct site_origin *origin, const struct site *site)
{
    set->misses_loader = true;
    note("libraries that are loaded from now on will be missed: the hook in %s cannot be probed: %s",
         origin->file->name, site->refusal);
}

static void add_help_site(struct probe_set *set, struct site_origin origin, struct site site, enum help_request request)
{
    struct operand argument = arch_argument(0);
    site.call =
        (struct handler_call){.handler = HANDLER_HELP, .detail = request, .operand_count = 1, .operands = &argument};
    add_site(set, site, no_event, origin);
}

static const struct function *outline_named(struct probe_file *file, const char *name, struct outline *outline)
{
    const struct symbol *symbol = elf_find_symbol(file->elf, name);
    const struct function *function = symbol ? flow_function_at(file->flow, symbol->address) : NULL;
    if (function)
        flow_outline(file->flow, function, outline);
    return function;
}

static void add_help_sites(struct probe_set *set, struct probe_file *file)
{
    CLEANUP(outline_deinit) struct outline outline = {0};
    const struct function *function = outline_named(file, "_dl_debug_state", &outline);
    if (function)
        add_help_site(set, (struct site_origin){file, function, NULL, loader_refused},
                      (struct site){.address = outline.entry, .moment = AT_CALL}, HELP_LOADER);
    function = outline_named(file, "pthread_cancel", &outline);
    if (!function)
        return;
    struct site_origin origin = {.file = file, .function = function};
    add_help_site(set, origin, (struct site){.address = outline.entry, .moment = AT_CALL}, HELP_CANCEL);
    vec_each (leave, &outline.exits)
        if (leave->kind == EXIT_RETURN)
            add_help_site(set, origin, (struct site){.address = leave->address, .moment = BEFORE}, HELP_CANCELLED);
}

static bool is_watched(long number)
{
    static const long numbers[] = {SYS_vfork, SYS_clone,   SYS_clone3,     SYS_execve,     SYS_execveat,
                                   SYS_prctl, SYS_seccomp, SYS_arch_prctl, SYS_sigaltstack};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (numbers[i] == number)
            return true;
    return false;
}

static void syscall_refused(struct probe_set *set, const struct site_origin *origin, const struct site *site)
{
    (void)set, (void)site;
    origin->file->misses_spawns = true;
}

static void add_syscall_sites(struct probe_set *set, struct probe_file *file)
{
    enum {
        WRAPPER_SIZE = 96
    }; /* of syscall(3), which makes any call */
    const struct operand operands[] = {arch_syscall_operand(), arch_syscall_argument(0), arch_syscall_argument(1),
                                       arch_syscall_argument(2)};
    struct handler_call call = {.handler = HANDLER_SYSCALL, .operand_count = COUNT_OF(operands), .operands = operands};
    vec_each (syscall, &file->flow->syscalls) {
        const struct function *function = flow_function_at(file->flow, syscall->address);
        const struct piece *piece = function ? flow_first_piece(file->flow, function) : NULL;
        bool wrapper = syscall->number < 0 && piece && piece->end - piece->start <= WRAPPER_SIZE;
        bool spawns = syscall->number == SYS_vfork || syscall->number == SYS_clone || syscall->number == SYS_clone3;
        if (wrapper || is_watched(syscall->number))
            add_site(set, (struct site){syscall->address, BEFORE, .call = call}, no_event,
                     (struct site_origin){file, function, NULL, spawns ? syscall_refused : NULL});
    }
}

static bool refine_stack_move(struct probe_set *set, const struct site_record *record, struct event *event,
                              struct event_detail *detail)
{
    (void)set, (void)event;
    detail->number = record->count ? record->words[0] : 0;
    return record->count;
}

static void add_stack_sites(struct probe_set *set, struct probe_file *file)
{
    const struct operand source = {OPERAND_SOURCE, 0};
    struct handler_call call = {.handler = HANDLER_VALUES, .operand_count = 1, .operands = &source};
    vec_each (site, &file->flow->stack_sites)
        add_site(set, (struct site){site->address, BEFORE, .call = call},
                 (struct site_meaning){.function = NO_FUNCTION,
                                       .kind = site->move == STACK_SWITCHES ? EVENT_SWITCH : EVENT_UNWIND},
                 (struct site_origin){file, flow_function_at(file->flow, site->address), refine_stack_move, NULL});
}

void add_upkeep_sites(struct probe_set *set, struct probe_file *file)
{
    add_help_sites(set, file);
    add_syscall_sites(set, file);
    add_stack_sites(set, file);
}
