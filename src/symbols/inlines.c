/* Descends from a function's entry through the blocks and inlined calls whose code holds the address. */
#include "symbols/inlines.h"

#include "symbols/lists.h"

enum {
    DEEPEST_SCOPE = 128
};

static bool holds(struct elf_file *file, const struct unit *unit, Dwarf_Die *die, uint64_t address)
{
    AUTO_VEC span_vec spans = {0};
    /* The budget guards one pass over the file, but a profile comes back to the same lists for each address. */
    uint64_t budget = file->debug_info->budget;
    die_ranges(file, unit, die, &spans);
    file->debug_info->budget = budget - MIN(budget, spans.count / 4096);
    vec_each (span, &spans)
        if (span_holds(*span, address))
            return true;
    return false;
}

bool debug_enter_scope(struct elf_file *file, const struct unit *unit, Dwarf_Die *scope, uint64_t address)
{
    void *latest = scope->addr;
    die_each_child (child, scope) {
        if (child.addr <= latest)
            return false;
        latest = child.addr;
        int tag = dwarf_tag(&child);
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) && holds(file, unit, &child, address)) {
            *scope = child;
            return true;
        }
    }
    return false;
}

void elf_inlined_calls(struct elf_file *file, uint64_t start, uint64_t address, inlined_call_vec *calls)
{
    calls->count = 0;
    struct dwarf_function *function = debug_function_at(file, start);
    if (!function)
        return;
    struct unit *unit = function->unit;
    Dwarf_Die scope = function->die;
    for (unsigned depth = 0; depth < DEEPEST_SCOPE && debug_enter_scope(file, unit, &scope, address); depth++) {
        const char *name = dwarf_tag(&scope) == DW_TAG_inlined_subroutine ? die_function_name(&scope) : NULL;
        if (!name)
            continue;
        vec_push(calls,
                 (struct inlined_call){
                     name,
                     {debug_file_named(file, unit, &scope, DW_AT_decl_file), die_number(&scope, DW_AT_decl_line, 0)},
                     {debug_file_named(file, unit, &scope, DW_AT_call_file), die_number(&scope, DW_AT_call_line, 0)}});
    }
}
