/* gcc inlines a recursive function into itself, several levels deep. This says at which level a mark is, where that can
 * be told: ranges give the level of an instruction, but the marks at one address may be those of several levels. */
#include "probe/lines.h"

struct nest {
    const struct body *body;
    const uint32_t *levels; /* for each instance, how many copies of the subject it is in, counting itself */
    const struct line_catalog *catalog;
    unsigned first_call; /* the first line with an inlined call of the subject in it */
};

/* The outermost copy from instance `from` on that is entered at the address, or NO_INSTANCE. */
static uint32_t copy_entered_at(const struct nest *nest, uint64_t address, uint32_t from)
{
    for (uint32_t i = from; i < nest->body->instances.count; i++) {
        const struct instance *instance = &nest->body->instances.items[i];
        if (instance->entry == address && nest->levels[i] > nest->levels[instance->parent])
            return i;
    }
    return NO_INSTANCE;
}

static unsigned line_at(const struct nest *nest, const struct line_mark *mark)
{
    return mark->step.kind == STEP_LINE ? nest->catalog->lines.items[mark->step.line].line : 0;
}

/* The marks before `end` lead to code of that level. Control is back in it where they start to run on below a call. */
static void mark_return(const struct nest *nest, struct line_mark *first, struct line_mark *end, uint32_t level)
{
    if (first == end || !line_at(nest, end - 1))
        return;
    struct line_mark *mark = end - 1;
    while (mark > first && line_at(nest, mark - 1) > nest->first_call && line_at(nest, mark - 1) <= line_at(nest, mark))
        mark--;
    mark->step.level = level;
}

static void level_stop(const struct nest *nest, struct line_mark *first, struct line_mark *end)
{
    uint32_t next = 1;
    bool entered = false;
    for (struct line_mark *mark = first; mark < end; mark++) {
        if (mark->step.kind != STEP_CALL)
            continue;
        uint32_t copy = copy_entered_at(nest, mark->address, next);
        next = copy == NO_INSTANCE ? NO_INSTANCE : copy + 1;
        copy = copy == NO_INSTANCE ? body_instance_at(nest->body, mark->address) : copy;
        mark->step.level = copy == NO_INSTANCE ? 0 : nest->levels[copy];
        if (!entered && mark->step.level)
            mark_return(nest, first, mark, mark->step.level - 1);
        entered = true;
    }
    uint32_t holder = body_instance_at(nest->body, first->address);
    if (!entered && holder != NO_INSTANCE)
        mark_return(nest, first, end, nest->levels[holder]);
}

void find_line_levels(const struct container *container, uint32_t subject, line_mark_vec *marks)
{
    const struct body *body = container->body;
    AUTO_FREE uint32_t *levels = NEW_ARRAY(uint32_t, body->instances.count);
    struct nest nest = {body, levels, &container->set->catalog->lines, UINT32_MAX};
    for (uint32_t i = 0; i < body->instances.count; i++) {
        const struct instance *instance = &body->instances.items[i];
        uint32_t outer = i ? levels[instance->parent] : 0;
        bool is_call = subject_of(container, i) == subject && !is_rejoined_part(container, i);
        levels[i] = outer + is_call;
        if (is_call && outer)
            nest.first_call = MIN(nest.first_call, instance->call.line);
    }
    for (size_t first = 0, end = 0; nest.first_call != UINT32_MAX && first < marks->count; first = end) {
        while (end < marks->count && marks->items[end].address == marks->items[first].address)
            end++;
        level_stop(&nest, marks->items + first, marks->items + end);
    }
}
