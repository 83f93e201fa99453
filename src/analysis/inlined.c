/* Makes frames for inlined functions, from the hooks of -finstrument-functions.
 *
 * They lie on top of their container's frame, and share its stack pointer, so they are paired by function. A container
 * calls the hooks for itself too. That pair is dropped, since its own probes have counted it. */
#include "analysis/frames.h"

/* The frame of the event's container, if that is traced and its entry was seen. */
static struct frame *container_of(const struct call_stack *stack, const struct event *event)
{
    size_t count = stack->frames.count;
    while (count && stack->frames.items[count - 1].inlined)
        count--;
    struct frame *frame = count ? &stack->frames.items[count - 1] : NULL;
    return frame && frame->function == event->detail->container ? frame : NULL;
}

/* How many frames there are up to the newest inlined one with this stack pointer and function, and also this hook
 * unless that is 0. It is 0 if there is none. */
static size_t find_inlined(const struct call_stack *stack, uint64_t sp, uint32_t function, uint32_t hook)
{
    for (size_t count = stack->frames.count; count; count--) {
        const struct frame *frame = &stack->frames.items[count - 1];
        if (!frame->inlined || frame->sp != sp)
            break;
        if (frame->function == function && (!hook || frame->hook == hook))
            return count;
    }
    return 0;
}

/* clang calls no hook when an exception leaves a function, and longjmp never does. */
static void unwind_to(struct calls *calls, struct call_thread *thread, size_t count)
{
    while (thread->current->frames.count > count)
        end_top_frame(calls, thread, ENDED_BY_UNWINDING, thread->last_ns);
}

/* What is inlined more deeply than the place where the container goes on has been left. */
static void resume(struct calls *calls, struct call_thread *thread, uint64_t sp, unsigned inline_depth)
{
    for (const struct frame *top;
         (top = top_of(thread->current)) && top->inlined && top->sp == sp && top->inline_depth > inline_depth;)
        end_top_frame(calls, thread, ENDED_BY_UNWINDING, thread->last_ns);
}

/* gcc may inline the start of a function, and call a clone for the rest. Then both end when the clone returns. */
static void end_with_part(const struct call_stack *stack, struct frame *part, const struct event *event)
{
    if (part > stack->frames.items && !part->hooked && part[-1].inlined && part[-1].function == event->function) {
        part[-1].sp = part->sp;
        part[-1].tail = true;
    }
}

void take_hook(struct calls *calls, struct call_thread *thread, const struct event *event)
{
    const struct event_detail *detail = event->detail;
    struct call_stack *stack = thread->current;
    struct frame *container = container_of(stack, event);
    uint64_t sp = container ? container->sp : event->sp;
    bool own = container && detail->names_container, exits = event->kind == EVENT_HOOK_EXIT;
    size_t open = exits || detail->may_be_exit ? find_inlined(stack, sp, event->function, 0) : 0;
    if (event->kind == EVENT_HOOK_RESUME) {
        resume(calls, thread, sp, detail->inline_depth);
    } else if (open) {
        unwind_to(calls, thread, open);
        end_top_frame(calls, thread, ENDED_BY_RETURN, event->time_ns);
    } else if (exits) {
        if (own)
            end_with_part(stack, container, event);
    } else if (own && !container->hooked) {
        container->hooked = true;
    } else if (!detail->may_be_exit || !detail->names_container || container || detail->container == NO_FUNCTION) {
        /* One place in one frame cannot have two calls under way. */
        size_t abandoned = find_inlined(stack, sp, event->function, detail->number);
        if (abandoned)
            unwind_to(calls, thread, abandoned - 1);
        begin_inlined_frame(calls, thread, event, sp);
    }
}
