/* Makes the rows of the call tree, as the calls happen.
 *
 * A call's opening row is held back until something inside it gets a row, or until it has run for a while. So a call
 * with nothing inside takes one row, and one that turns out too short takes none. */
#include "analysis/frames.h"

#include "base/clock.h"

#define HOLD_BACK_NS (50 * MILLISECOND)
enum {
    LONGEST_LINE = 64 << 10
};

static void give(struct calls *calls, struct call_thread *thread, const struct call_stack *stack, struct tree_row *row)
{
    struct call_options *options = &calls->options;
    row->thread = thread->thread;
    if (!thread->introduced)
        options->take_row(options->context, &(struct tree_row){ROW_THREAD, row->thread, .time_ns = row->time_ns});
    thread->introduced = true;
    if (stack && stack != thread->signal) {
        if (thread->last_shown && thread->last_shown != stack)
            options->take_row(options->context,
                              &(struct tree_row){ROW_SWITCH, row->thread, row->depth, .time_ns = row->time_ns});
        thread->last_shown = stack;
    }
    options->take_row(options->context, row);
}

void tree_end_message(struct calls *calls, struct call_thread *thread)
{
    if (!thread->message.count)
        return;
    thread->message_row.bytes = thread->message.items;
    thread->message_row.partial = *vec_last(&thread->message) != '\n';
    thread->message_row.size = thread->message.count - !thread->message_row.partial;
    give(calls, thread, NULL, &thread->message_row);
    thread->message.count = 0;
}

static struct tree_row row_of(const struct call_stack *stack, size_t index, size_t base, enum row_kind kind)
{
    const struct frame *frame = &stack->frames.items[index];
    size_t values_end = index + 1 < stack->frames.count ? frame[1].values_at : stack->values.count;
    struct call_values arguments = {NULL, values_end - frame->values_at};
    arguments.words = arguments.count ? stack->values.items + frame->values_at : NULL;
    return (struct tree_row){kind,
                             .depth = base + index,
                             .time_ns = frame->start_ns,
                             .function = frame->function,
                             .inlined = frame->inlined,
                             .caller = frame->caller,
                             .arguments = arguments};
}

/* Gives the opening rows of the first `count` frames, as far as they began by `time_ns`. */
static void show_frames(struct calls *calls, struct call_thread *thread, struct call_stack *stack, size_t base,
                        size_t count, uint64_t time_ns)
{
    for (; stack->shown < count && stack->frames.items[stack->shown].start_ns <= time_ns; stack->shown++) {
        if (stack->frames.items[stack->shown].hidden)
            continue;
        tree_end_message(calls, thread);
        struct tree_row row = row_of(stack, stack->shown, base, ROW_OPEN);
        give(calls, thread, stack, &row);
    }
}

/* The same for all that is around the current stack's frames from `count` on. */
static void show_around(struct calls *calls, struct call_thread *thread, size_t count, uint64_t time_ns)
{
    struct call_stack *home = thread->home, *interrupted = thread->interrupted;
    if (home && home != thread->current)
        show_frames(calls, thread, home, 0, home->frames.count, time_ns);
    if (interrupted && interrupted != home)
        show_frames(calls, thread, interrupted, home ? home->frames.count : 0, interrupted->frames.count, time_ns);
    if (thread->current)
        show_frames(calls, thread, thread->current, base_depth(thread), count, time_ns);
}

static size_t frame_count(const struct call_thread *thread)
{
    return thread->current ? thread->current->frames.count : 0;
}

void tree_show_open(struct calls *calls, struct call_thread *thread, uint64_t time_ns)
{
    show_around(calls, thread, frame_count(thread), time_ns);
}

void calls_catch_up(struct calls *calls, uint64_t now_ns)
{
    uint64_t age_ns = MAX(calls->options.min_time_ns, HOLD_BACK_NS);
    for (size_t i = 0; calls->options.take_row && now_ns >= HOLD_BACK_NS && i < calls->threads.count; i++) {
        struct call_thread *thread = calls->threads.items[i];
        if (thread->message_row.time_ns <= now_ns - HOLD_BACK_NS)
            tree_end_message(calls, thread);
        if (now_ns >= age_ns)
            tree_show_open(calls, thread, now_ns - age_ns);
    }
}

void tree_enter(struct calls *calls, struct call_thread *thread, const struct event *event)
{
    (void)calls;
    struct call_stack *stack = thread->current;
    struct frame *frame = top_of(stack);
    frame->values_at = stack->values.count;
    if (event->detail) {
        /* After a tail jump, the return address is that of the call of the function that jumped. */
        bool jumped_to = stack->frames.count > 1 && frame[-1].tail && frame[-1].sp == frame->sp;
        frame->caller = jumped_to ? NULL : event->detail->caller;
        vec_append(&stack->values, event->detail->values, event->detail->value_count);
    }
}

static struct call_values result_in(const struct event_detail *detail)
{
    return detail ? (struct call_values){detail->values, detail->value_count} : (struct call_values){0};
}

void tree_leave(struct calls *calls, struct call_thread *thread, enum ending ending, uint64_t time_ns,
                uint64_t duration_ns, const struct event_detail *detail)
{
    struct call_stack *stack = thread->current;
    size_t index = stack->frames.count - 1;
    const struct frame *frame = top_of(stack);
    bool opened = stack->shown > index;
    if (!frame->hidden && (opened || duration_ns >= calls->options.min_time_ns)) {
        show_around(calls, thread, index, UINT64_MAX);
        tree_end_message(calls, thread);
        struct tree_row row = row_of(stack, index, base_depth(thread), opened ? ROW_CLOSE : ROW_LEAF);
        row.ending = ending;
        row.time_ns = opened ? time_ns : row.time_ns;
        row.duration_ns = duration_ns;
        row.result = result_in(detail);
        give(calls, thread, stack, &row);
    }
    stack->shown = MIN(stack->shown, index);
    stack->values.count = frame->values_at;
}

/* The depth of a row inside the top frame, or inside the deepest one that is within the limit. */
static size_t inner_depth(const struct calls *calls, const struct call_thread *thread)
{
    size_t depth = base_depth(thread) + frame_count(thread);
    return calls->options.max_depth ? MIN(depth, calls->options.max_depth) : depth;
}

static void give_inside(struct calls *calls, struct call_thread *thread, struct tree_row row)
{
    tree_show_open(calls, thread, UINT64_MAX);
    tree_end_message(calls, thread);
    row.depth = inner_depth(calls, thread);
    give(calls, thread, thread->current, &row);
}

/* How long it ran is not known, so with a least time it is left out. */
void tree_stray(struct calls *calls, struct call_thread *thread, const struct event *event)
{
    if (!calls->options.min_time_ns &&
        (!calls->options.max_depth || inner_depth(calls, thread) < calls->options.max_depth))
        give_inside(calls, thread,
                    (struct tree_row){ROW_STRAY, .time_ns = event->time_ns, .function = event->function,
                                      .result = result_in(event->detail)});
}

void tree_lost(struct calls *calls, struct call_thread *thread, const struct event *event)
{
    give_inside(calls, thread, (struct tree_row){ROW_LOST, .time_ns = event->time_ns, .number = event->detail->number});
}

/* The pieces of a line are joined, as long as no other row comes between them. */
void tree_message(struct calls *calls, struct call_thread *thread, const struct event *event)
{
    const struct event_detail *detail = event->detail;
    tree_show_open(calls, thread, UINT64_MAX);
    if (thread->message_row.number != detail->number || thread->message_row.depth != inner_depth(calls, thread))
        tree_end_message(calls, thread);
    for (size_t at = 0; at < detail->size;) {
        const char *end = memchr(detail->bytes + at, '\n', detail->size - at);
        size_t length = end ? (size_t)(end + 1 - (detail->bytes + at)) : detail->size - at;
        if (!thread->message.count)
            thread->message_row =
                (struct tree_row){ROW_MESSAGE, .depth = inner_depth(calls, thread), .time_ns = event->time_ns,
                                  .caller = detail->caller, .number = detail->number};
        text_add_bytes(&thread->message, detail->bytes + at, length);
        if (end || thread->message.count >= LONGEST_LINE)
            tree_end_message(calls, thread);
        at += length;
    }
}
