/* Which stack is a thread on?
 *
 * Addresses alone cannot say: coroutines' stacks lie side by side, or inside another stack. So the instructions that
 * load the stack pointer are probed too. A stack that is left is parked under the stack pointer that it was left at,
 * for whichever thread loads that value again. A switch that was not seen is noticed when the stack pointer is far
 * from where it was, or when an exit matches the top frame of a parked stack. */
#include "analysis/frames.h"

enum {
    MOST_PARKED = 1 << 17
};

static uint64_t key_of(const struct call_thread *thread, uint64_t sp)
{
    return sp ^ thread->thread->space * UINT64_C(0x9e3779b97f4a7c15);
}

static bool is_near(const struct call_stack *stack, uint64_t sp)
{
    return stack && sp - stack->last_sp + SAME_STACK <= 2 * (uint64_t)SAME_STACK;
}

static void unpark(struct calls *calls, struct call_stack *stack)
{
    for (size_t i = 0; i < COUNT_OF(stack->keys); i++) {
        if (map_pointer(&calls->parked, stack->keys[i]) == stack)
            map_remove(&calls->parked, stack->keys[i]);
        stack->keys[i] = 0;
    }
}

static void destroy_stack(struct calls *calls, struct call_thread *thread, struct call_stack *stack, enum ending ending,
                          uint64_t time_ns)
{
    end_frames(calls, thread, stack, UINT64_MAX, ending, time_ns);
    unpark(calls, stack);
    if (stack->home_of)
        stack->home_of->home = NULL;
    vec_free(&stack->frames);
    vec_free(&stack->values);
    free(stack);
}

void stacks_end_parked(struct calls *calls, enum ending ending, uint64_t time_ns)
{
    AUTO_VEC VEC(struct call_stack *) stacks = {0};
    map_each (entry, &calls->parked) {
        struct call_stack *stack = entry->pointer;
        if (entry->key == stack->keys[0] && !stack->home_of)
            vec_push(&stacks, stack);
    }
    vec_each (stack, &stacks)
        destroy_stack(calls, NULL, *stack, ending, MAX(time_ns, (*stack)->parked_ns));
}

static void park(struct calls *calls, struct call_thread *thread, struct call_stack *stack)
{
    if (!stack->frames.count && !stack->home_of) {
        destroy_stack(calls, NULL, stack, ENDED_OPEN, 0);
        return;
    }
    if (calls->parked.count >= MOST_PARKED)
        stacks_end_parked(calls, ENDED_IN_LOSS, 0);
    const uint64_t keys[] = {key_of(thread, stack->last_sp),
                             key_of(thread, stack->frames.count ? top_of(stack)->sp : stack->last_sp)};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        /* Another at the same place was given up, and its memory used again. */
        struct call_stack *older = map_pointer(&calls->parked, keys[i]);
        if (older && older != stack && older->home_of)
            unpark(calls, older);
        else if (older && older != stack)
            destroy_stack(calls, NULL, older, ENDED_BY_UNWINDING, older->parked_ns);
        map_set_pointer(&calls->parked, stack->keys[i] = keys[i], stack);
    }
    stack->parked_ns = thread->last_ns;
}

static void leave_signal_stack(struct calls *calls, struct call_thread *thread)
{
    end_frames(calls, thread, thread->signal, UINT64_MAX, ENDED_BY_UNWINDING, thread->last_ns);
    thread->current = TAKE(thread->interrupted);
}

/* `stack` is parked, or the thread's home, or NULL for a new one. */
static void move_to(struct calls *calls, struct call_thread *thread, struct call_stack *stack, uint64_t sp)
{
    if (thread->signal && thread->current == thread->signal)
        leave_signal_stack(calls, thread);
    if (stack && stack == thread->current)
        return;
    if (stack)
        unpark(calls, stack);
    if (stack && stack->home_of && stack->home_of != thread)
        TAKE(stack->home_of)->home = NULL;
    bool first = !thread->current && !thread->home;
    if (thread->current && calls->options.take_row)
        tree_show_open(calls, thread, thread->last_ns - MIN(thread->last_ns, calls->options.min_time_ns));
    if (thread->current)
        park(calls, thread, thread->current);
    thread->current = stack ? stack : NEW(struct call_stack);
    thread->current->last_sp = sp;
    if (first) {
        thread->home = thread->current;
        thread->home->home_of = thread;
    }
}

void stacks_relocate(struct calls *calls, struct call_thread *thread, uint64_t sp)
{
    if (span_holds(thread->thread->signal_stack, sp)) {
        thread->signal = thread->signal ? thread->signal : NEW(struct call_stack);
        if (thread->current != thread->signal)
            thread->interrupted = thread->current;
        thread->current = thread->signal;
        return;
    }
    if (thread->signal && thread->current == thread->signal)
        leave_signal_stack(calls, thread);
    if (!is_near(thread->current, sp))
        move_to(calls, thread,
                is_near(thread->home, sp) ? thread->home : map_pointer(&calls->parked, key_of(thread, sp)), sp);
}

void stacks_resume(struct calls *calls, struct call_thread *thread, uint64_t sp)
{
    struct call_stack *stack = map_pointer(&calls->parked, key_of(thread, sp));
    if (stack && stack->frames.count && top_of(stack)->sp == sp)
        move_to(calls, thread, stack, sp);
}

/* What is saved as a stack pointer may be a word or two from where it was when the next one was loaded. */
static struct call_stack *parked_at(const struct calls *calls, const struct call_thread *thread, uint64_t sp)
{
    static const int offsets[] = {0, -8, 8, -16, 16};
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        struct call_stack *stack = map_pointer(&calls->parked, key_of(thread, sp + offsets[i]));
        if (stack)
            return stack;
    }
    return NULL;
}

/* Coroutines that switch by longjmp come back some frames above where they left. A stack is not parked unless it has
 * a traced frame, and that frame must outlive the jump. */
static struct call_stack *parked_below(const struct calls *calls, const struct call_thread *thread, uint64_t sp)
{
    enum {
        REACH = 1024
    };
    for (uint64_t below = 0; calls->parked.count && below < REACH; below += sizeof sp) {
        struct call_stack *stack = map_pointer(&calls->parked, key_of(thread, sp - below));
        if (stack)
            return stack->frames.count && stack->frames.items[0].sp > sp ? stack : NULL;
    }
    return NULL;
}

/* Above the outermost traced frame of a coroutine may lie its own untraced frames, or the next coroutine's stack. */
static bool unwinds_within(const struct call_thread *thread, const struct call_stack *stack, uint64_t sp)
{
    if (!stack || stack == thread->signal)
        return stack && span_holds(thread->thread->signal_stack, sp);
    bool bounded = stack == thread->home || !stack->frames.count || sp <= stack->frames.items[0].sp + 4096;
    return is_near(stack, sp) && sp + 16 >= stack->last_sp && bounded;
}

void stacks_jump(struct calls *calls, struct call_thread *thread, const struct event *event)
{
    uint64_t sp = event->detail->number;
    struct call_stack *parked = parked_at(calls, thread, sp);
    if (parked || event->kind == EVENT_SWITCH) {
        if (parked || sp - event->sp + 16 > 32) /* else it switches to itself */
            move_to(calls, thread, parked, sp);
        return;
    }
    if (thread->current == thread->signal && !unwinds_within(thread, thread->signal, sp))
        leave_signal_stack(calls, thread);
    parked = parked_below(calls, thread, sp);
    if (parked)
        move_to(calls, thread, parked, sp);
    else if (!unwinds_within(thread, thread->current, sp))
        move_to(calls, thread, thread->home && unwinds_within(thread, thread->home, sp) ? thread->home : NULL, sp);
    thread->current->last_sp = sp;
    end_frames(calls, thread, thread->current, sp, ENDED_BY_UNWINDING, event->time_ns);
}

void stacks_end_thread(struct calls *calls, struct call_thread *thread, enum ending ending, uint64_t time_ns)
{
    bool in_handler = thread->signal && thread->current == thread->signal;
    if (thread->signal)
        destroy_stack(calls, in_handler ? thread : NULL, TAKE(thread->signal), ending, time_ns);
    if (in_handler)
        thread->current = TAKE(thread->interrupted);
    if (thread->current && thread->current != thread->home)
        destroy_stack(calls, thread, thread->current, ending, time_ns);
    thread->current = thread->home;
    if (thread->home)
        destroy_stack(calls, thread, thread->home, ending, time_ns);
}
