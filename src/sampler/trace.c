/* The walker does nearly all the work. Two cases are left that it cannot settle, and both are met by looking along the
 * stack for a return address, which counts only if a call stands before it that can have led here:
 *
 * - /proc gives only the pc and the stack pointer of a sleeping thread, and a frame may need the frame pointer. The
 *   function's prologue says where the frame ends, unless it has grown since.
 * - Code has neither a rule nor a frame pointer, as in musl. The prologue says where the return address should
 *   be. Anywhere else, only a direct call to this very function is believed. */
#include "sampler/trace.h"

#include "arch/arch.h"
#include "arch/sampling.h"
#include "base/file.h"
#include "symbols/ranges.h"

enum {
    LONGEST_CALL = 8,
    PROLOGUE_SIZE = 160,
    ENTRY_CODE_SIZE = 64,
    SEARCH_SIZE = 64 << 10,
    MOST_GUESSES = 8,
    MOST_BRIDGES = 128,
    MOST_WALKS = 16,
};

static bool find_rule(void *context, uint64_t address, const struct unwind_rule **rule)
{
    struct trace *trace = context;
    bool found = space_rule(trace->space, address, rule, &trace->unprepared);
    trace->strayed |= !found;
    return found;
}

static bool read_word(void *context, uint64_t address, uint64_t *word)
{
    struct trace *trace = context;
    trace->far |= address - trace->first_sp > STACK_COPY_SIZE - sizeof *word;
    uint64_t offset = address - trace->window_start;
    if (offset >= trace->window.size || trace->window.size - offset < sizeof *word) {
        if (!trace->live || address >= ARCH_USER_LIMIT)
            return false;
        trace->window_start = ROUND_DOWN(address, 256); /* registers are saved just below a return address */
        offset = address - trace->window_start;
        size_t size = ROUND_DOWN(trace->window_start + STACK_WINDOW, ARCH_PAGE_SIZE) - trace->window_start;
        size = read_at(trace->space->process.memory, trace->buffer, size, trace->window_start);
        trace->window = (struct bytes){trace->buffer, size};
        if (size < offset + sizeof *word)
            return false;
    }
    memcpy(word, trace->window.data + offset, sizeof *word);
    return true;
}

static enum walk_end walk_on(struct trace *trace, struct walk *walk)
{
    const struct walk_source source = {find_rule, read_word, trace};
    return walk_stack(walk, &source, trace->addresses, DEEPEST_STACK, &trace->depth);
}

/* Whether a call ends at `address`. `target` is 0 if it is indirect, or goes through a stub. */
static bool follows_call(const struct trace *trace, uint64_t address, uint64_t *target)
{
    uint8_t bytes[LONGEST_CALL];
    const struct code_region *region = space_region(trace->space, address);
    if (!region || !process_read(&trace->space->process, address - sizeof bytes, bytes, sizeof bytes))
        return false;
    bool found = false;
    *target = 0;
    for (size_t length = 1; length <= sizeof bytes && !*target; length++) {
        struct instruction call;
        if (arch_decode(bytes + sizeof bytes - length, length, address - length, &call) && call.length == length &&
            instruction_calls(&call)) {
            found = true;
            *target = call.kind == INSTRUCTION_CALL ? call.target : 0;
        }
    }
    const struct elf_area *area = *target && region->file && region->file->elf
                                      ? vec_find_range(elf_code_areas(region->file->elf), *target - region->bias)
                                      : NULL;
    *target = area && area->stubs ? 0 : *target;
    return found;
}

static enum walk_end guess_frame_pointer(struct trace *trace, struct walk *walk, const struct code_region *region)
{
    const struct fde *fde = vec_find_range(elf_fdes(region->file->elf), walk_address(walk) - region->bias);
    uint8_t prologue[PROLOGUE_SIZE];
    if (!fde || !process_read(&trace->space->process, fde->start + region->bias, prologue, sizeof prologue))
        return WALK_NO_REGISTER;
    uint64_t first = walk->registers[UNWIND_SP] + arch_frame_extent(prologue, sizeof prologue), word, target;
    size_t depth = trace->depth;
    unsigned guesses = 0;
    for (uint64_t fp = first; fp - first < SEARCH_SIZE && guesses < MOST_GUESSES; fp += UNWIND_WORD) {
        if (!read_word(trace, fp + UNWIND_WORD, &word))
            break;
        if (!follows_call(trace, word, &target) || (fp != first && target && target != fde->start + region->bias))
            continue;
        guesses++;
        struct walk attempt = *walk;
        walk_set(&attempt, UNWIND_FP, fp);
        trace->depth = depth - 1;
        enum walk_end end = walk_on(trace, &attempt);
        if (end == WALK_WHOLE || end == WALK_TOO_DEEP)
            return end;
        trace->depth = depth;
    }
    return WALK_NO_REGISTER;
}

/* NULL also if the file's ranges have yet to be read. */
static const struct code_range *find_range(struct trace *trace, uint64_t address)
{
    const struct code_region *region = space_region(trace->space, address);
    if (!region || !region->file || !region->file->elf)
        return NULL;
    if (!region->file->ranged) {
        trace->unranged = region->file;
        return NULL;
    }
    return vec_find_range(elf_code_ranges(region->file->elf), address - region->bias);
}

static bool is_named(const struct code_range *range, const char *name)
{
    return range && range->symbols && equal(range->symbols->name, name);
}

/* For a last frame that has no rule to say so. What comes before main is of no interest. */
static bool is_outermost(struct trace *trace, const struct code_region *region, const struct code_range *range)
{
    uint64_t entry = elf_facts(region->file->elf)->entry, address = trace->addresses[trace->depth - 1] - region->bias;
    if (entry && (range ? range->start == entry : address - entry < ENTRY_CODE_SIZE))
        return true;
    return is_named(range, "main") || is_named(range, "__clone") ||
           (trace->depth > 1 && is_named(find_range(trace, trace->addresses[trace->depth - 2]), "main"));
}

/* Moves `walk` to the caller if `slot` holds a return address. `callee` is what must have been called, or 0. */
static bool return_through(struct trace *trace, struct walk *walk, uint64_t slot, uint64_t callee)
{
    uint64_t word, target;
    if (!read_word(trace, slot, &word) || !follows_call(trace, word, &target) || (callee && target != callee))
        return false;
    walk->known &= slot == walk->registers[UNWIND_SP] ? UNWIND_PRESERVED : 0;
    walk->returning = true;
    walk_set(walk, UNWIND_PC, word);
    walk_set(walk, UNWIND_SP, slot + UNWIND_WORD);
    return true;
}

/* For a function that has no rule. `function` is 0 if not even its start is known. */
static bool find_caller(struct trace *trace, struct walk *walk, uint64_t function)
{
    uint64_t sp = walk->registers[UNWIND_SP], word;
    uint8_t prologue[PROLOGUE_SIZE];
    size_t size = MIN(walk->registers[UNWIND_PC] - function, sizeof prologue);
    if (!function || !process_read(&trace->space->process, function, prologue, size))
        return !walk->returning && return_through(trace, walk, sp, 0);
    if (return_through(trace, walk, sp + arch_prologue_depth(prologue, size), 0))
        return true;
    for (uint64_t slot = sp; slot - sp < SEARCH_SIZE && read_word(trace, slot, &word); slot += UNWIND_WORD)
        if (return_through(trace, walk, slot, function))
            return true;
    return false;
}

static enum walk_end bridge_gaps(struct trace *trace, struct walk *walk, enum walk_end end)
{
    for (unsigned i = 0; i < MOST_BRIDGES && end != WALK_WHOLE && end != WALK_TOO_DEEP && !trace->unprepared; i++) {
        const struct code_region *region = space_region(trace->space, walk_address(walk));
        if (!region || !region->file || !region->file->elf || !region->file->table)
            break;
        uint64_t address = walk_address(walk) - region->bias;
        if (unwind_find(region->file->table, address))
            return end == WALK_NO_REGISTER ? guess_frame_pointer(trace, walk, region) : end;
        const struct code_range *range = find_range(trace, walk_address(walk));
        if (is_outermost(trace, region, range))
            return WALK_WHOLE;
        if (trace->unranged || !find_caller(trace, walk, range ? range->start + region->bias : 0))
            break;
        end = walk_on(trace, walk);
    }
    return end;
}

void trace_walk(struct trace *trace, struct space *space, const struct walk *start, const struct bytes *copy)
{
    trace->depth = 0;
    trace->far = trace->strayed = false;
    trace->unprepared = trace->unranged = NULL;
    trace->space = space;
    trace->first_sp = trace->window_start = start->registers[UNWIND_SP];
    trace->live = !copy;
    trace->window = copy ? *copy : (struct bytes){0};
    struct walk walk = *start;
    enum walk_end end = walk_on(trace, &walk);
    trace->whole = bridge_gaps(trace, &walk, end) == WALK_WHOLE;
}

bool trace_catch_up(struct trace *trace)
{
    if (trace->unprepared) {
        code_prepare(trace->unprepared);
        return true;
    }
    if (trace->unranged) {
        elf_code_ranges(trace->unranged->elf);
        trace->unranged->ranged = true;
        return true;
    }
    bool unplaced = !space_region(trace->space, trace->addresses[0]);
    return (unplaced || (!trace->whole && trace->strayed)) && space_suspect(trace->space);
}

void trace_walk_patiently(struct trace *trace, struct space *space, const struct walk *start, const struct bytes *copy)
{
    unsigned walks = 0;
    do
        trace_walk(trace, space, start, copy);
    while (++walks < MOST_WALKS && trace_catch_up(trace));
}

void trace_join_chain(struct trace *trace, struct cursor chain)
{
    uint64_t last = trace->addresses[trace->depth - 1];
    size_t repeats = 0;
    for (size_t i = 0; i < trace->depth; i++)
        repeats += trace->addresses[i] == last;
    for (bool returning = false; repeats && chain.left; returning = true)
        repeats -= cursor_unsigned(&chain, 8) - returning == last;
    const struct unwind_rule *rule = NULL;
    while (chain.left && !trace->whole && trace->depth < DEEPEST_STACK) {
        uint64_t address = cursor_unsigned(&chain, 8) - 1;
        if (!find_rule(trace, address, &rule))
            return;
        trace->addresses[trace->depth++] = address;
        trace->whole = rule && rule->kind == UNWIND_OUTERMOST;
    }
}

void trace_to_stack(const struct trace *trace, struct stack *stack)
{
    vec_reserve(&stack->frames, trace->depth);
    for (size_t i = 0; i < trace->depth; i++)
        stack->frames.items[i] = space_frame(trace->space, trace->addresses[i]);
    stack->frames.count = trace->depth;
    stack->cut = !trace->whole;
}
