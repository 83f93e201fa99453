/* Names frames: the function, the calls inlined into it, and the line in each. Code with no symbol is named by the
 * start of the function around it, so that its samples stay together. */
#include "arch/arch.h"
#include "base/escape.h"
#include "sampler/code.h"
#include "symbols/demangle.h"
#include "symbols/inlines.h"
#include "symbols/ranges.h"

/* The function that holds an address. */
struct holder {
    uint64_t start;
    const char *name;
};

static const go_function_vec *go_functions_of(struct code_file *file)
{
    if (!file->listed)
        go_functions(file->elf, &file->go_functions);
    file->listed = true;
    return &file->go_functions;
}

static const char *plain_name(struct arena *arena, const char *symbol)
{
    const char *suffix = clone_suffix(symbol);
    return demangle(arena, suffix && suffix != symbol ? arena_copy(arena, symbol, suffix - symbol) : symbol,
                    DEMANGLE_SHORT);
}

/* A stub is named after the slot that it jumps through. */
static const char *stub_name(struct arena *arena, struct elf_file *elf, const struct elf_area *area, uint64_t address)
{
    uint64_t slot = 0;
    size_t available;
    const uint8_t *bytes = elf_bytes(elf, area->start, &available);
    struct instruction each;
    for (uint64_t at = area->start + ROUND_DOWN(address - area->start, 16);
         at < area->end && (at <= address || !slot) &&
         arch_decode(bytes + (at - area->start), area->end - at, at, &each);
         at += each.length)
        slot = each.kind == INSTRUCTION_JUMP_INDIRECT ? each.reference : slot;
    const relocation_vec *relocations = elf_relocations(elf);
    size_t index = vec_lower_bound(relocations, slot, slot);
    if (index == relocations->count || relocations->items[index].slot != slot || !relocations->items[index].name)
        return "[plt]";
    return arena_format(arena, "%s@plt", plain_name(arena, relocations->items[index].name));
}

/* Code that nothing describes goes by the start of the gap that it lies in. */
static uint64_t gap_start(const code_range_vec *ranges, const struct elf_area *area, uint64_t address)
{
    size_t after = vec_lower_bound(ranges, start, address);
    return MAX(after ? ranges->items[after - 1].end : 0, area ? area->start : 0);
}

static struct holder find_holder(struct arena *arena, struct code_file *file, uint64_t address)
{
    const struct go_function *go = vec_find_range(go_functions_of(file), address);
    if (go)
        return (struct holder){go->start, go->name};
    const struct elf_area *area = vec_find_range(elf_code_areas(file->elf), address);
    if (area && area->stubs)
        return (struct holder){area->start, stub_name(arena, file->elf, area, address)};
    const code_range_vec *ranges = elf_code_ranges(file->elf);
    const struct code_range *range = vec_find_range(ranges, address);
    if (range && range->fde && range->fde->signal_frame)
        return (struct holder){range->start, "[signal]"};
    if (range && range->symbols)
        return (struct holder){range->start, plain_name(arena, range->symbols->name)};
    /* Hand-written code, such as clone3, can have several FDEs under one symbol. */
    const struct code_range *before = range && range > ranges->items ? range - 1 : NULL;
    if (before && before->symbols && address - before->start < before->symbols->size)
        return (struct holder){before->start, plain_name(arena, before->symbols->name)};
    uint64_t start = range ? range->start : gap_start(ranges, area, address);
    if (start && start == elf_facts(file->elf)->entry)
        return (struct holder){start, "_start"};
    return (struct holder){start, arena_format(arena, "%s+%#lx", path_name(file->path), start)};
}

static enum code_role role_of(const struct code_file *file, const char *name)
{
    static const char *const names[] = {"_start",       "_start_c",      "_dl_start_user",
                                        "clone",        "__clone",       "clone3",
                                        "__clone3",     "start_thread",  "execute_native_thread_routine",
                                        "runtime.main", "runtime.goexit"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (equal(name, names[i]))
            return CODE_STARTUP;
    /* Without their debug files, the start-up code of these libraries has no names. */
    bool nameless =
        (starts_with(name, "libc.so") || starts_with(name, "ld-musl") || starts_with(name, "libstdc++.so")) &&
        starts_with(name, path_name(file->path));
    return nameless || strstr(name, "libc_start_") ? CODE_STARTUP : CODE_ORDINARY;
}

static uint32_t add_function(struct code *code, const struct code_file *file, const char *name,
                             struct source_line definition)
{
    return frame_catalog_function(
        code->catalog, (struct code_function){name, file->path, definition.file, definition.line, role_of(file, name)});
}

static bool is_same_function(const struct frame_catalog *catalog, uint32_t one, uint32_t other)
{
    const struct code_function *a = &catalog->functions.items[one], *b = &catalog->functions.items[other];
    return one == other || (a->line && a->line == b->line && a->file == b->file && ends_with(a->name, b->name));
}

static struct code_frame describe(struct code *code, struct code_file *file, uint64_t address)
{
    if (!file->elf)
        return (struct code_frame){.function =
                                       add_function(code, file, path_name(file->path), (struct source_line){0})};
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct holder holder = find_holder(&arena, file, address);
    struct code_frame frame = {.function =
                                   add_function(code, file, holder.name, elf_definition_at(file->elf, holder.start))};
    AUTO_VEC inlined_call_vec calls = {0};
    elf_inlined_calls(file->elf, holder.start, address, &calls);
    vec_each (call, &calls) {
        frame.file = call->call.file;
        frame.line = call->call.line;
        uint32_t function = add_function(code, file, demangle(&arena, call->name, DEMANGLE_SHORT), call->definition);
        /* A part that was split off a function is described as a copy of it inside itself, perhaps by an alias. */
        if (!is_same_function(code->catalog, function, frame.function))
            frame = (struct code_frame){.function = function, .inlined_into = frame_catalog_add(code->catalog, frame)};
    }
    struct source_line line = elf_line_at(file->elf, address);
    frame.file = frame_catalog_string(code->catalog, line.file);
    frame.line = line.line;
    return frame;
}

void code_name_frames(struct code *code)
{
    vec_each (unnamed, &code->unnamed) {
        struct code_frame frame = describe(code, unnamed->file, unnamed->address);
        code->catalog->frames.items[unnamed->frame] = frame;
    }
    code->unnamed.count = 0;
}

static void list_function(struct text *into, struct span span, const char *name)
{
    text_add_format(into, "%016lx %8lu ", span.start, span.end - span.start);
    escape_terminal(into, name, strlen(name));
    text_add_char(into, '\n');
}

void code_list_functions(struct code_file *file, uint64_t bias, struct text *into)
{
    if (!file->elf)
        return;
    CLEANUP(arena_deinit) struct arena arena = {0};
    const go_function_vec *go = go_functions_of(file);
    vec_each (function, go)
        list_function(into, (struct span){function->start + bias, function->end + bias}, function->name);
    vec_each (range, elf_code_ranges(file->elf))
        if (!vec_find_range(go, range->start))
            list_function(into, (struct span){range->start + bias, range->end + bias},
                          range->symbols ? demangle(&arena, range->symbols->name, DEMANGLE_FULL)
                                         : find_holder(&arena, file, range->start).name);
}
