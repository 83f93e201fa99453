/* Pairs entries with exits by stack pointer, which is the same at both.
 *
 * Stacks grow down, so a frame is dead as soon as anything happens at or above its stack pointer: it was left without
 * an exit. That needs no help from exceptions, longjmp or lost events, and puts the tree right again after each.
 *
 * Frames share a stack pointer in two cases. One that ended by a tail jump stays, below the function that it jumped
 * to, and both end at the same return. An inlined function takes the stack pointer of the frame that it is in.
 *
 * The time between two events of a thread belongs to the frame that was on top. Self time so needs no subtraction, and
 * leaves out the time for which a coroutine was suspended. */
#include "analysis/frames.h"

enum {
    LONGEST_TAIL_CHAIN = 64, /* past that, a frame ends at its jump: a loop of tail calls takes no stack, nor may we */
    DEEPEST = 1 << 21,
    MOST_POPPED = 512,
};

static inline void charge(struct call_thread *thread, uint64_t time_ns)
{
    struct frame *top = top_of(thread->current);
    if (top)
        top->self_ns += time_ns - MIN(thread->last_ns, time_ns);
    thread->last_ns = time_ns;
}

static ALWAYS_INLINE void pop_frame(struct calls *calls, struct call_thread *thread, struct call_stack *stack,
                                    enum ending ending, uint64_t time_ns, const struct event_detail *detail)
{
    struct frame *frame = top_of(stack);
    uint64_t duration_ns = time_ns - MIN(frame->start_ns + (stack->stalled_ns - frame->stalled_ns), time_ns);
    if (calls->options.take_row && thread)
        tree_leave(calls, thread, ending, time_ns, duration_ns, detail);
    if (calls->options.lines)
        lines_leave(calls, stack, ending, time_ns);
    stack->frames.count--;
    if (frame->outermost)
        stack->outermost[frame->function % OUTERMOST_BUCKETS] = frame->same_bucket;
    if (frame->hidden) {
        if (stack->frames.count)
            frame[-1].self_ns += frame->self_ns;
        return;
    }
    struct function_totals *totals = &calls->summary.items[frame->function];
    totals->total_ns += frame->outermost ? duration_ns : 0;
    totals->self_ns += frame->self_ns;
    totals->endings[ending]++;
    if (ending <= ENDED_BY_JUMP)
        histogram_add(&totals->durations, duration_ns);
}

void end_frames(struct calls *calls, struct call_thread *thread, struct call_stack *stack, uint64_t sp,
                enum ending ending, uint64_t time_ns)
{
    while (stack->frames.count && top_of(stack)->sp <= sp)
        pop_frame(calls, thread, stack, ending, time_ns, NULL);
}

/* When they died is not known, only that they lived until the thread's last event. */
static inline void end_dead_frames(struct calls *calls, struct call_thread *thread, uint64_t sp)
{
    if (thread->current->frames.count && top_of(thread->current)->sp <= sp)
        end_frames(calls, thread, thread->current, sp, ENDED_BY_UNWINDING, thread->last_ns);
}

static ALWAYS_INLINE void push_frame(struct calls *calls, struct call_thread *thread, const struct event *event,
                                     uint64_t sp, bool inlined)
{
    struct call_stack *stack = thread->current;
    uint32_t *bucket = &stack->outermost[event->function % OUTERMOST_BUCKETS], link = *bucket;
    while (link && stack->frames.items[link - 1].function != event->function)
        link = stack->frames.items[link - 1].same_bucket;
    bool hidden = calls->options.max_depth && base_depth(thread) + stack->frames.count >= calls->options.max_depth;
    vec_reserve(&stack->frames, stack->frames.count + 1);
    stack->frames.items[stack->frames.count++] = (struct frame){sp,
                                                                event->time_ns,
                                                                0,
                                                                stack->stalled_ns,
                                                                event->function,
                                                                *bucket,
                                                                .inlined = inlined,
                                                                .outermost = !link,
                                                                .hidden = hidden};
    if (!link)
        *bucket = stack->frames.count;
    summary_of(&calls->summary, event->function)->calls += !hidden;
    if (calls->options.take_row)
        tree_enter(calls, thread, event);
}

static bool chain_is_long(const struct call_stack *stack)
{
    return stack->frames.count >= LONGEST_TAIL_CHAIN &&
           stack->frames.items[stack->frames.count - LONGEST_TAIL_CHAIN].sp == top_of(stack)->sp;
}

/* An entry at or above the top frame. Returns false if it is no new call. */
static __attribute__((noinline)) bool enter_from_above(struct calls *calls, struct call_thread *thread,
                                                       const struct event *event)
{
    struct call_stack *stack = thread->current;
    end_dead_frames(calls, thread, event->sp - 1);
    struct frame *top = top_of(stack);
    if (top && top->sp == event->sp && top->restarting && top->function == event->function) {
        top->restarting = false;
        return false;
    }
    if (!top || top->sp != event->sp || !top->tail) {
        end_dead_frames(calls, thread, event->sp);
    } else if (top->function == event->function && calls->catalog->functions.items[top->function].has_variants) {
        top->tail = false;
        return false;
    } else if (chain_is_long(stack)) {
        charge(thread, event->time_ns);
        pop_frame(calls, thread, stack, ENDED_BY_JUMP, event->time_ns, NULL);
    }
    return true;
}

static ALWAYS_INLINE void enter(struct calls *calls, struct call_thread *thread, const struct event *event)
{
    struct call_stack *stack = stack_at(calls, thread, event->sp);
    if (stack->frames.count && top_of(stack)->sp <= event->sp && !enter_from_above(calls, thread, event))
        return;
    charge(thread, event->time_ns);
    if (stack->frames.count == DEEPEST)
        pop_frame(calls, thread, stack, ENDED_IN_LOSS, event->time_ns, NULL);
    push_frame(calls, thread, event, event->sp, false);
    if (calls->options.lines)
        lines_enter(calls, stack, true);
}

/* A frame whose entry was not seen is known by its function alone. */
static inline void follow_adopted_frame(struct call_stack *stack, uint32_t function, uint64_t sp)
{
    struct frame *top = top_of(stack);
    if (top && top->adopted && top->function == function)
        top->sp = MAX(top->sp, sp);
}

static __attribute__((noinline)) bool find_frame_of_line(struct calls *calls, struct call_thread *thread,
                                                         const struct event *line, uint32_t function)
{
    struct call_stack *stack = thread->current;
    while (stack->frames.count && top_of(stack)->sp < line->sp &&
           !(top_of(stack)->adopted && top_of(stack)->function == function))
        pop_frame(calls, thread, stack, ENDED_BY_UNWINDING, thread->last_ns, NULL);
    follow_adopted_frame(stack, function, line->sp);
    if (stack->frames.count && top_of(stack)->function == function)
        return true;
    end_dead_frames(calls, thread, line->sp);
    if (stack->frames.count == DEEPEST)
        return false;
    push_frame(calls, thread, &(struct event){.function = function, .time_ns = line->time_ns}, line->sp, false);
    top_of(stack)->adopted = true;
    lines_enter(calls, stack, false);
    return true;
}

/* Returns the last event that it has taken. */
static const struct event *step(struct calls *calls, struct call_thread *thread, const struct event *event,
                                const struct event *end)
{
    struct call_stack *stack = stack_at(calls, thread, event->sp);
    const struct frame *top = top_of(stack);
    uint32_t function = calls->catalog->lines.stops.items[event->function].container;
    if ((top && top->sp >= event->sp && top->function == function) ||
        find_frame_of_line(calls, thread, event, function))
        event = lines_step(calls, stack, event, end) - 1;
    thread->last_ns = event->time_ns;
    return event;
}

static inline bool is_left_by(const struct frame *frame, const struct event *event)
{
    return frame && frame->sp == event->sp && !frame->inlined && (frame->function == event->function || frame->tail);
}

/* Of any function, if `function` is NO_FUNCTION. */
static bool has_frame_at(const struct call_stack *stack, uint64_t sp, uint32_t function)
{
    for (size_t count = stack->frames.count; count && stack->frames.items[count - 1].sp <= sp; count--) {
        const struct frame *frame = &stack->frames.items[count - 1];
        if (frame->sp == sp && (function == NO_FUNCTION || frame->function == function))
            return true;
    }
    return false;
}

/* Assembly may take its arguments off the stack before it leaves, as the loader's lazy binding does. */
static bool pops_arguments(const struct call_stack *stack, const struct event *event)
{
    const struct frame *top = top_of(stack);
    return top && top->function == event->function && !top->inlined && event->sp - top->sp <= MOST_POPPED &&
           !has_frame_at(stack, event->sp, event->function);
}

/* An exit that is not the top frame's. Returns whether it is some other frame's, which is then on top. */
static __attribute__((noinline)) bool find_frame(struct calls *calls, struct call_thread *thread,
                                                 const struct event *event)
{
    follow_adopted_frame(thread->current, event->function, event->sp);
    if (calls->parked.count && !has_frame_at(thread->current, event->sp, NO_FUNCTION))
        stacks_resume(calls, thread, event->sp);
    struct call_stack *stack = thread->current;
    if (pops_arguments(stack, event))
        return true;
    end_dead_frames(calls, thread, event->sp - 1);
    while (stack->frames.count && top_of(stack)->sp == event->sp && top_of(stack)->inlined)
        pop_frame(calls, thread, stack, ENDED_BY_UNWINDING, thread->last_ns, NULL);
    if (is_left_by(top_of(stack), event))
        return true;
    end_dead_frames(calls, thread, event->sp);
    return false;
}

static ALWAYS_INLINE void leave(struct calls *calls, struct call_thread *thread, const struct event *event,
                                enum ending ending)
{
    if (!is_left_by(top_of(stack_at(calls, thread, event->sp)), event) && !find_frame(calls, thread, event)) {
        charge(thread, event->time_ns);
        if (calls->options.take_row && event->function != NO_FUNCTION && ending == ENDED_BY_RETURN)
            tree_stray(calls, thread, event);
        return;
    }
    struct call_stack *stack = thread->current;
    uint64_t sp = top_of(stack)->sp;
    charge(thread, event->time_ns);
    do
        pop_frame(calls, thread, stack, ending, event->time_ns, ending == ENDED_BY_RETURN ? event->detail : NULL);
    while (stack->frames.count && top_of(stack)->sp == sp && top_of(stack)->tail);
}

/* Assembly may jump to another function's code with its own frame still on the stack. */
static void jump(struct calls *calls, struct call_thread *thread, const struct event *event)
{
    struct frame *top = top_of(stack_at(calls, thread, event->sp));
    bool in_frame = top && top->function == event->function && !top->inlined && top->sp > event->sp;
    if (is_left_by(top, event) || in_frame || find_frame(calls, thread, event))
        top_of(thread->current)->tail = true;
    charge(thread, event->time_ns);
}

static void restart(struct calls *calls, struct call_thread *thread, const struct event *event)
{
    struct call_stack *stack = stack_at(calls, thread, event->sp);
    end_dead_frames(calls, thread, event->sp - 1);
    if (is_left_by(top_of(stack), event))
        top_of(stack)->restarting = top_of(stack)->function == event->function;
}

void begin_inlined_frame(struct calls *calls, struct call_thread *thread, const struct event *event, uint64_t sp)
{
    charge(thread, event->time_ns);
    if (thread->current->frames.count == DEEPEST)
        return;
    push_frame(calls, thread, event, sp, true);
    top_of(thread->current)->hook = event->detail->number;
    top_of(thread->current)->inline_depth = event->detail->inline_depth;
}

void end_top_frame(struct calls *calls, struct call_thread *thread, enum ending ending, uint64_t time_ns)
{
    charge(thread, time_ns);
    pop_frame(calls, thread, thread->current, ending, time_ns, NULL);
}

/* The frames above every lost event are intact, and so is the time that they span, though not whose it was. */
static void lose(struct calls *calls, struct call_thread *thread, const struct event *event)
{
    if (thread->current)
        end_frames(calls, thread, thread->current, event->sp, ENDED_IN_LOSS, thread->last_ns);
    thread->last_ns = event->time_ns;
    if (calls->options.take_row)
        tree_lost(calls, thread, event);
}

static void stall(struct call_thread *thread, const struct event *event)
{
    uint64_t stalled_ns = MIN(event->detail->number, event->time_ns - MIN(thread->last_ns, event->time_ns));
    thread->last_ns += stalled_ns;
    if (thread->current)
        thread->current->stalled_ns += stalled_ns;
    if (thread->home && thread->home != thread->current)
        thread->home->stalled_ns += stalled_ns;
}

static void begin_thread(struct calls *calls, const struct event *event)
{
    struct call_thread *thread = event->thread->state = NEW(struct call_thread);
    *thread = (struct call_thread){.thread = event->thread, .index = calls->threads.count, .last_ns = event->time_ns};
    vec_push(&calls->threads, thread);
}

static void end_thread(struct calls *calls, struct call_thread *thread, const struct event *event)
{
    if (thread->current)
        charge(thread, event->time_ns);
    if (calls->options.take_row)
        tree_end_message(calls, thread);
    stacks_end_thread(calls, thread, ENDED_OPEN, event->time_ns);
    (*vec_last(&calls->threads))->index = thread->index;
    vec_remove(&calls->threads, thread->index);
    vec_free(&thread->message);
    free(thread);
}

static __attribute__((noinline)) void take_rare_event(struct calls *calls, struct call_thread *thread,
                                                      const struct event *event)
{
    switch (event->kind) {
    case EVENT_JUMP_AWAY:
        leave(calls, thread, event, ENDED_BY_JUMP);
        break;
    case EVENT_TAIL_JUMP:
        jump(calls, thread, event);
        break;
    case EVENT_RESTART:
        restart(calls, thread, event);
        break;
    case EVENT_HOOK_ENTER:
    case EVENT_HOOK_EXIT:
    case EVENT_HOOK_RESUME:
        stack_at(calls, thread, event->sp);
        end_dead_frames(calls, thread, event->sp - 1);
        take_hook(calls, thread, event);
        break;
    case EVENT_UNWIND:
    case EVENT_SWITCH:
        stack_at(calls, thread, event->sp);
        charge(thread, event->time_ns);
        stacks_jump(calls, thread, event);
        break;
    case EVENT_MESSAGE:
        stack_at(calls, thread, event->sp);
        end_dead_frames(calls, thread, event->sp - 1);
        charge(thread, event->time_ns);
        if (calls->options.take_row)
            tree_message(calls, thread, event);
        break;
    case EVENT_LOST:
        lose(calls, thread, event);
        break;
    case EVENT_STALL:
        stall(thread, event);
        break;
    case EVENT_THREAD_BEGINS:
        begin_thread(calls, event);
        break;
    case EVENT_THREAD_ENDS:
        end_thread(calls, thread, event);
        break;
    default:
        break;
    }
}

static void take_events(void *context, const struct event *events, size_t count)
{
    for (const struct event *event = events; event < events + count; event++) {
        if (event->kind == EVENT_ENTER)
            enter(context, event->thread->state, event);
        else if (event->kind == EVENT_RETURN)
            leave(context, event->thread->state, event, ENDED_BY_RETURN);
        else if (event->kind == EVENT_LINE)
            event = step(context, event->thread->state, event, events + count);
        else
            take_rare_event(context, event->thread->state, event);
    }
}

struct event_sink calls_sink(struct calls *calls)
{
    return (struct event_sink){take_events, calls};
}

struct calls *calls_create(const struct catalog *catalog, struct call_options options)
{
    struct calls *calls = NEW(struct calls);
    *calls = (struct calls){.catalog = catalog, .options = options};
    return calls;
}

void calls_finish(struct calls *calls, uint64_t end_ns)
{
    stacks_end_parked(calls, ENDED_OPEN, end_ns);
}

const call_summary *calls_summary(const struct calls *calls)
{
    return &calls->summary;
}

void calls_destroy(struct calls *calls)
{
    if (!calls)
        return;
    stacks_end_parked(calls, ENDED_OPEN, 0);
    map_deinit(&calls->parked);
    vec_free(&calls->threads);
    summary_deinit(&calls->summary);
    free(calls);
}
