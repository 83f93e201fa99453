/* Whether a function still returns what its source says.
 *
 * A compiler that sees all callers of a function may drop a result that none of them needs, and DWARF does not say so.
 * Such a function's result is believed only if the code shows a caller that reads it. */
#include "arch/convention.h"
#include "probe/provider.h"
#include "symbols/sort.h"

enum {
    MOST_STEPS = 200,    /* instructions and callers that are looked at for one function */
    MOST_SCANNED = 2000, /* instructions in which a write of the result is looked for */
    DEEPEST_CALL = 4,
};

struct search {
    struct probe_file *file;
    unsigned word;
    unsigned steps, scanned;
};

static bool is_real(struct search *search, const struct function *function);

static void list_ways_in(struct probe_file *file)
{
    const struct code_map *code = &file->flow->code;
    vec_reserve(&file->ways_in, 1);
    vec_each (edge, &code->edges) {
        const struct function *callee = flow_function_at(file->flow, code->span.start + edge->to);
        if (callee && callee->start == code->span.start + edge->to)
            vec_push(&file->ways_in, (struct way_in){callee->start, code->span.start + edge->from});
    }
    vec_sort_by_key(&file->ways_in);
}

/* The function that holds `address` hands the word on to its own caller. */
static bool is_handed_on(struct search *search, uint64_t address)
{
    const struct function *function = flow_function_at(search->file->flow, address);
    const struct signature *signature = function ? elf_signature_at(search->file->elf, function->start) : NULL;
    return signature && arch_result_index(&signature->result) == (int)search->word && is_real(search, function);
}

static bool is_read_from(struct search *search, uint64_t at)
{
    const struct flow *flow = search->file->flow;
    const struct function *function = flow_function_at(flow, at - 1);
    struct instruction next;
    while (search->steps++ < MOST_STEPS && flow_function_at(flow, at) == function &&
           code_decode(&flow->code, at, UINT64_MAX, &next)) {
        enum result_use use = arch_result_use(&next, search->word);
        if (use != RESULT_KEPT)
            return use == RESULT_READ;
        if (next.kind == INSTRUCTION_RETURN)
            return is_handed_on(search, at);
        if (next.kind != INSTRUCTION_PLAIN && next.kind != INSTRUCTION_BRANCH && next.kind != INSTRUCTION_JUMP)
            return false;
        at = next.kind == INSTRUCTION_JUMP ? next.target : instruction_end(&next);
    }
    return false;
}

/* gcc knows which registers a local function leaves alone, and a caller may keep a value of its own in one of them. */
static bool changes_word(struct search *search, const struct function *function, unsigned depth)
{
    const struct flow *flow = search->file->flow;
    struct instruction next;
    for (const struct piece *piece = flow_first_piece(flow, function); piece; piece = flow_next_piece(flow, piece)) {
        for (uint64_t at = piece->start;
             search->scanned++ < MOST_SCANNED && code_decode(&flow->code, at, piece->end, &next);
             at = instruction_end(&next)) {
            if (next.kind == INSTRUCTION_CALL_INDIRECT || next.kind == INSTRUCTION_JUMP_INDIRECT ||
                arch_writes_result(&next, search->word))
                return true;
            if (next.kind != INSTRUCTION_CALL && next.kind != INSTRUCTION_JUMP && next.kind != INSTRUCTION_BRANCH)
                continue;
            const struct function *callee = flow_function_at(flow, next.target);
            if (!callee || (callee != function && depth < DEEPEST_CALL && changes_word(search, callee, depth + 1)))
                return true;
        }
    }
    return false;
}

/* A part that was split from a function may return something of its own. */
static bool is_split_part(const struct function *function)
{
    return function->symbol_count && strstr(function->symbols->name, ".part.");
}

static bool is_real(struct search *search, const struct function *function)
{
    struct probe_file *file = search->file;
    const struct signature *signature = elf_signature_at(file->elf, function->start);
    if (signature->follows_abi &&
        (!signature->may_drop_result || code_marks(&file->flow->code, function->start) & MARK_NAMED))
        return true;
    if (is_split_part(function) || !changes_word(search, function, 0))
        return false;
    if (!file->ways_in.items)
        list_ways_in(file);
    for (size_t i = vec_lower_bound(&file->ways_in, start, function->start);
         i < file->ways_in.count && file->ways_in.items[i].start == function->start && search->steps++ < MOST_STEPS;
         i++) {
        struct instruction way;
        if (!code_decode(&file->flow->code, file->ways_in.items[i].from, UINT64_MAX, &way))
            continue;
        if (way.kind == INSTRUCTION_CALL
                ? is_read_from(search, instruction_end(&way))
                : flow_function_at(file->flow, way.address) != function && is_handed_on(search, way.address))
            return true;
    }
    return false;
}

bool result_is_real(struct probe_file *file, const struct function *function, unsigned word)
{
    return is_real(&(struct search){.file = file, .word = word}, function);
}
