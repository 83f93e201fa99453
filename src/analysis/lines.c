/* Times source lines. Each frame holds an activation for each subject that is under way in it: the frame's own
 * function, or one that was inlined into it. A line lasts until its activation takes the next step, or ends, so it
 * includes the calls that it makes, and a recursive call has lines of its own. */
#include "analysis/lines.h"

#include "analysis/frames.h"

/* Kept in the stack's `values`, from the frame's `values_at` on. */
struct __attribute__((may_alias)) activation {
    uint32_t subject, copy;
    uint32_t line; /* NO_LINE before the first */
    bool active;
    bool called; /* its entry was seen */
    bool lent;   /* to the frame above, which is the rest of the same call */
    uint64_t since_ns;
    uint64_t since_probes;
    uint32_t depth;     /* of the calls of itself, inlined into it, that it is in */
    uint32_t waits_for; /* if not 0, it is set aside until the inlined call of that depth ends */
};
enum {
    WORDS = sizeof(struct activation) / sizeof(uint64_t)
};

struct moment_in_stack {
    uint64_t time_ns, probes;
    uint64_t times; /* how often the same thing happened: 1, except when shortcuts are settled */
};

static void line_table_grow(struct line_table *table, const struct line_catalog *catalog)
{
    while (table->lines.count < catalog->lines.count)
        vec_push(&table->lines, (struct line_totals){0});
    while (table->subjects.count < catalog->subjects.count)
        vec_push(&table->subjects, (struct subject_totals){0});
    while (table->stops.count < catalog->stops.count)
        vec_push(&table->stops, (struct stop_shortcuts){0});
}

void line_table_deinit(struct line_table *table)
{
    vec_each (totals, &table->lines) {
        histogram_deinit(&totals->durations);
        vec_free(&totals->edges);
    }
    vec_each (stop, &table->stops)
        for (size_t way = 0; way < SHORTCUTS; way++)
            free(stop->counts[way]);
    vec_free(&table->stops);
    vec_free(&table->lines);
    vec_free(&table->subjects);
}

static inline struct activation *find_activation(const struct call_stack *stack, size_t from, size_t to,
                                                 uint32_t subject, uint32_t waits_for)
{
    for (size_t at = from; at < to; at += WORDS) {
        struct activation *activation = (struct activation *)(stack->values.items + at);
        if (activation->subject == subject && activation->waits_for == waits_for)
            return activation;
    }
    return NULL;
}

static inline struct activation *top_slot(struct call_stack *stack, uint32_t subject, uint32_t waits_for)
{
    struct activation *activation =
        find_activation(stack, top_of(stack)->values_at, stack->values.count, subject, waits_for);
    if (activation)
        return activation;
    vec_reserve(&stack->values, stack->values.count + WORDS);
    activation = (struct activation *)(stack->values.items + stack->values.count);
    stack->values.count += WORDS;
    *activation = (struct activation){.subject = subject, .line = NO_LINE, .waits_for = waits_for};
    return activation;
}

static inline struct activation *top_activation(struct call_stack *stack, uint32_t subject)
{
    return top_slot(stack, subject, 0);
}

/* Returns the line's time. */
static inline uint64_t finish_line(struct line_table *table, const struct activation *activation,
                                   struct moment_in_stack now, bool whole)
{
    struct line_totals *totals = &table->lines.items[activation->line];
    uint64_t passed_ns = now.time_ns - MIN(activation->since_ns, now.time_ns);
    int64_t time_ps = (int64_t)(passed_ns * 1000 - (now.probes - activation->since_probes) * table->probe_cost_ps);
    totals->time_ps = (int64_t)((uint64_t)totals->time_ps + now.times * time_ps);
    totals->timed += now.times;
    totals->probes += now.times * (now.probes - activation->since_probes);
    uint64_t time_ns = MAX(time_ps, 0) / 1000;
    if (whole)
        histogram_add_many(&totals->durations, time_ns, now.times);
    return time_ns;
}

static inline void add_edge(struct line_totals *from, uint32_t to, uint64_t time_ns, uint64_t times)
{
    struct line_edge *edge = from->edges.items, *end = edge + from->edges.count;
    while (edge < end && edge->to != to)
        edge++;
    if (edge == end) {
        vec_push(&from->edges, (struct line_edge){.to = to});
        edge = vec_last(&from->edges);
    }
    edge->count += times;
    edge->time_ns += times * time_ns;
}

static void end_activation(struct line_table *table, struct activation *activation, struct moment_in_stack now,
                           enum ending ending)
{
    if (activation->active && activation->line != NO_LINE && ending != ENDED_IN_LOSS) {
        finish_line(table, activation, now, ending != ENDED_OPEN);
        table->lines.items[activation->line].exits += ending != ENDED_OPEN;
        table->lines.items[activation->line].cut += ending == ENDED_BY_JUMP;
    }
    table->subjects.items[activation->subject].unwound += activation->active && ending == ENDED_BY_UNWINDING;
    table->subjects.items[activation->subject].open += activation->active && ending == ENDED_OPEN;
    *activation = (struct activation){.subject = activation->subject,
                                      .line = NO_LINE,
                                      .depth = activation->depth,
                                      .waits_for = activation->waits_for};
}

static void begin_call(struct line_table *table, struct activation *activation)
{
    table->subjects.items[activation->subject].calls++;
    activation->active = activation->called = true;
}

static inline void take_step(struct line_table *table, struct activation *activation, const struct line_step *step,
                             struct moment_in_stack now)
{
    if (step->kind != STEP_LINE || step->copy != activation->copy) {
        bool goes_on = step->kind == STEP_BEGIN && activation->active && step->copy == activation->copy;
        if (!goes_on)
            end_activation(table, activation, now, ENDED_BY_RETURN);
        if (step->kind == STEP_END)
            return;
        if (!goes_on && step->kind != STEP_LINE)
            begin_call(table, activation);
        activation->copy = step->copy;
    }
    if (activation->line == step->line)
        return;
    if (activation->line != NO_LINE)
        add_edge(&table->lines.items[activation->line], step->line, finish_line(table, activation, now, true),
                 now.times);
    else
        table->lines.items[step->line].entries += activation->called;
    table->lines.items[step->line].hits += now.times;
    activation->active = true;
    activation->line = step->line;
    activation->since_ns = now.time_ns;
    activation->since_probes = now.probes;
}

/* In a function that is inlined into itself, the calling line goes on while the inlined call runs. */
static void change_level(struct line_table *table, struct call_stack *stack, const struct line_step *step,
                         struct moment_in_stack now)
{
    if (step->kind == STEP_LINE && !step->level)
        return;
    bool enters = step->kind == STEP_CALL && step->level > 1;
    uint32_t depth = step->level ? step->level - 1 - enters : 0;
    for (uint32_t at; (at = top_activation(stack, step->subject)->depth) > depth;) {
        struct activation *caller = top_slot(stack, step->subject, at), *own = top_activation(stack, step->subject);
        end_activation(table, own, now, ENDED_BY_RETURN);
        *own = *caller;
        own->waits_for = 0;
        *caller = (struct activation){.subject = step->subject, .line = NO_LINE, .waits_for = at};
        /* The line is entered anew, unless only to make a second call. */
        if (own->line == step->line && own->depth <= depth)
            end_activation(table, own, now, ENDED_BY_RETURN);
    }
    if (enters) {
        struct activation *caller = top_slot(stack, step->subject, depth + 1),
                          *own = top_activation(stack, step->subject);
        *caller = *own;
        caller->waits_for = depth + 1;
        *own = (struct activation){.subject = step->subject, .line = NO_LINE, .depth = depth + 1};
    }
}

/* A stop that only moves one activation from line to line gets a shortcut, once it has proved hot. */
static void add_shortcut(struct line_table *table, const struct line_catalog *catalog, uint32_t index, uint32_t from)
{
    enum {
        HOT = 256
    };
    struct stop_shortcuts *shortcuts = &table->stops.items[index];
    if (++shortcuts->visits % HOT || from == NO_LINE)
        return;
    const struct line_stop *stop = &catalog->stops.items[index];
    const struct line_step *first = &catalog->steps.items[stop->first_step], *last = first + stop->step_count - 1;
    for (const struct line_step *step = first; step <= last; step++)
        if (step->kind != STEP_LINE || step->subject != first->subject || step->copy != first->copy ||
            step->line == from || step->level)
            return;
    size_t way = 0;
    while (way < SHORTCUTS && shortcuts->from[way] && shortcuts->from[way] != from + 1)
        way++;
    if (way == SHORTCUTS || shortcuts->from[way])
        return;
    shortcuts->container = stop->container;
    shortcuts->subject = first->subject;
    shortcuts->copy = first->copy;
    shortcuts->to = last->line;
    shortcuts->from[way] = from + 1;
    shortcuts->counts[way] = NEW_ARRAY(uint64_t, SHORTCUT_NS);
}

/* A tight loop hits a line every 15 ns, and sonde has to keep up. So as long as nothing happens but short steps of one
 * activation, each is only counted, by its way and its time. line_table_settle() takes those steps later, once for all
 * that were alike. Returns the first event that is not of that kind. */
static const struct event *step_quickly(const struct line_table *table, struct call_stack *stack,
                                        struct activation *activation, const struct event *last,
                                        const struct event *end)
{
    const struct event *event = last + 1;
    const struct activation start = *activation;
    uint32_t line = start.line, container = top_of(stack)->function;
    for (; event < end && event->kind == EVENT_LINE && event->thread == last->thread && event->sp == last->sp &&
           event->function < table->stops.count;
         event++) {
        const struct stop_shortcuts *shortcuts = &table->stops.items[event->function];
        uint64_t passed_ns = event->time_ns - event[-1].time_ns;
        size_t way = shortcuts->from[0] == line + 1 ? 0 : shortcuts->from[1] == line + 1 ? 1 : 2;
        if (shortcuts->from[way] != line + 1 || passed_ns >= SHORTCUT_NS || shortcuts->subject != start.subject ||
            shortcuts->copy != start.copy || shortcuts->container != container)
            break;
        shortcuts->counts[way][passed_ns]++;
        line = shortcuts->to;
    }
    stack->probes += event - (last + 1);
    activation->line = line;
    activation->since_ns = event[-1].time_ns - stack->stalled_ns;
    activation->since_probes = stack->probes;
    return event;
}

const struct event *lines_step(struct calls *calls, struct call_stack *stack, const struct event *event,
                               const struct event *end)
{
    const struct line_catalog *catalog = &calls->catalog->lines;
    struct line_table *table = calls->options.lines;
    const struct line_stop *stop = &catalog->stops.items[event->function];
    const struct line_step *step = catalog->steps.items + stop->first_step;
    struct moment_in_stack now = {event->time_ns - stack->stalled_ns, ++stack->probes, 1};
    struct activation *activation = top_activation(stack, step->subject);
    add_shortcut(table, catalog, event->function, activation->line);
    for (uint32_t i = 0; i < stop->step_count; i++) {
        activation = top_activation(stack, step[i].subject);
        if (step[i].level || activation->depth) {
            change_level(table, stack, &step[i], now);
            activation = top_activation(stack, step[i].subject);
        }
        take_step(table, activation, &step[i], now);
    }
    bool just_moved = activation->line != NO_LINE && activation->since_probes == now.probes;
    return just_moved ? step_quickly(table, stack, activation, event, end) : event + 1;
}

static void settle_way(struct line_table *table, const struct line_catalog *catalog, uint32_t index, size_t way)
{
    const struct line_stop *stop = &catalog->stops.items[index];
    struct stop_shortcuts *shortcuts = &table->stops.items[index];
    for (uint64_t passed_ns = 0; passed_ns < SHORTCUT_NS; passed_ns++) {
        struct moment_in_stack now = {passed_ns, 1, shortcuts->counts[way][passed_ns]};
        struct activation activation = {shortcuts->subject, shortcuts->copy, shortcuts->from[way] - 1, .active = true};
        for (uint32_t i = 0; now.times && i < stop->step_count; i++)
            take_step(table, &activation, &catalog->steps.items[stop->first_step + i], now);
        shortcuts->counts[way][passed_ns] = 0;
    }
}

void line_table_settle(struct line_table *table, const struct line_catalog *catalog)
{
    line_table_grow(table, catalog);
    for (uint32_t index = 0; index < table->stops.count; index++)
        for (size_t way = 0; way < SHORTCUTS && table->stops.items[index].from[way]; way++)
            settle_way(table, catalog, index, way);
}

static struct activation *activation_below(const struct call_stack *stack, uint32_t subject)
{
    const struct frame *top = top_of(stack);
    return stack->frames.count > 1 ? find_activation(stack, top[-1].values_at, top->values_at, subject, 0) : NULL;
}

static struct line_container top_container(const struct line_catalog *catalog, const struct call_stack *stack)
{
    uint32_t function = top_of(stack)->function;
    return function < catalog->containers.count ? catalog->containers.items[function]
                                                : (struct line_container){.subject = NO_LINE};
}

void lines_enter(struct calls *calls, struct call_stack *stack, bool called)
{
    const struct line_catalog *catalog = &calls->catalog->lines;
    struct frame *frame = top_of(stack);
    line_table_grow(calls->options.lines, catalog);
    frame->values_at = stack->values.count;
    stack->probes += called;
    struct line_container container = top_container(catalog, stack);
    if (!called || container.subject == NO_LINE)
        return;
    struct activation *own = top_activation(stack, container.subject);
    struct activation *start = container.continues ? activation_below(stack, container.subject) : NULL;
    if (start && start->active) {
        *own = *start;
        own->copy = own->depth = 0;
        *start = (struct activation){
            .subject = start->subject, .copy = start->copy, .line = NO_LINE, .lent = true, .depth = start->depth};
    } else {
        begin_call(calls->options.lines, own);
    }
}

void lines_leave(struct calls *calls, struct call_stack *stack, enum ending ending, uint64_t time_ns)
{
    size_t first = top_of(stack)->values_at;
    struct moment_in_stack now = {time_ns - MIN(stack->stalled_ns, time_ns), stack->probes += ending <= ENDED_BY_JUMP,
                                  1};
    /* It may have returned long ago, by the exit that has no probe. */
    bool unseen = (ending == ENDED_BY_UNWINDING || ending == ENDED_OPEN) &&
                  top_container(&calls->catalog->lines, stack).exit_refused;
    for (size_t at = first; at < stack->values.count; at += WORDS) {
        struct activation *activation = (struct activation *)(stack->values.items + at);
        struct activation *lender = activation_below(stack, activation->subject);
        if (lender && lender->lent && !activation->waits_for) {
            activation->depth = lender->depth;
            activation->copy = lender->copy;
            *lender = *activation;
        } else if (unseen) {
            struct moment_in_stack then = {activation->since_ns, activation->since_probes, 1};
            end_activation(calls->options.lines, activation, then, ENDED_BY_JUMP);
        } else {
            end_activation(calls->options.lines, activation, now, ending);
        }
    }
    stack->values.count = first;
}
