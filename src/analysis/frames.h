/* What the files of the call analysis share. */
#pragma once

#include "analysis/calls.h"
#include "base/map.h"
#include "base/text.h"

struct frame {
    uint64_t sp;
    uint64_t start_ns, self_ns;
    uint64_t stalled_ns; /* the stack's, at its start */
    uint32_t function;
    uint32_t same_bucket; /* the next frame in its bucket of `outermost`, plus one */
    bool tail;            /* it has jumped, and returns when the frame above it, or a helper, does */
    bool restarting;      /* it has jumped to its own entry */
    bool inlined;
    bool hooked;    /* its own -finstrument-functions hook has been seen */
    bool outermost; /* no frame below it is of the same function */
    bool hidden;    /* it is deeper than the limit */
    bool adopted;   /* it was under way when its first line was seen, so `sp` is only the highest seen since */
    uint8_t inline_depth;
    uint32_t hook;      /* if it is inlined: which call of the hook began it */
    uint32_t values_at; /* its arguments for the tree, or its lines under way, in the stack's `values` */
    const char *caller;
};

enum {
    OUTERMOST_BUCKETS = 128
};

/* The traced calls on one stack, outermost first. */
struct call_stack {
    VEC(struct frame) frames;
    uint32_t outermost[OUTERMOST_BUCKETS]; /* by function, the newest such frame plus one */
    uint64_t last_sp;
    uint64_t stalled_ns;         /* time that has gone to sonde, and counts for no frame */
    struct call_thread *home_of; /* the thread that was first seen on it */
    uint64_t keys[2];            /* while it is parked */
    uint64_t parked_ns;
    uint64_t probes; /* for lines: how many have fired on it */
    size_t shown;    /* for the tree: so many of the frames have their opening row */
    u64_vec values;
};

struct call_thread {
    const struct event_thread *thread;
    size_t index;                   /* in `threads` */
    struct call_stack *current;     /* is parked nowhere */
    struct call_stack *home;        /* or NULL */
    struct call_stack *signal;      /* its alternate stack for signals, once it has been on it */
    struct call_stack *interrupted; /* while it is on that one */
    uint64_t last_ns;
    /* For the tree. */
    bool introduced;
    const struct call_stack *last_shown;
    struct text message; /* an unfinished line */
    struct tree_row message_row;
};

struct calls {
    const struct catalog *catalog;
    struct call_options options;
    call_summary summary;
    VEC(struct call_thread *) threads;
    struct map parked; /* stacks that no thread is on, by the places where they may be resumed */
};

static inline struct frame *top_of(const struct call_stack *stack)
{
    return stack->frames.count ? vec_last(&stack->frames) : NULL;
}

/* How many traced calls are around the outermost one on the thread's current stack. */
static inline size_t base_depth(const struct call_thread *thread)
{
    size_t depth = thread->home && thread->home != thread->current ? thread->home->frames.count : 0;
    return depth + (thread->interrupted && thread->interrupted != thread->home ? thread->interrupted->frames.count : 0);
}

/* frames.c */
/* Ends the frames whose stack pointer is at most `sp`. `thread` is NULL unless it is on that stack. */
void end_frames(struct calls *calls, struct call_thread *thread, struct call_stack *stack, uint64_t sp,
                enum ending ending, uint64_t time_ns);

/* These two work on the thread's current stack. */
void begin_inlined_frame(struct calls *calls, struct call_thread *thread, const struct event *event, uint64_t sp);
void end_top_frame(struct calls *calls, struct call_thread *thread, enum ending ending, uint64_t time_ns);

/* inlined.c: for the events of hooks, once the frames below their stack pointer have ended. */
void take_hook(struct calls *calls, struct call_thread *thread, const struct event *event);

/* stacks.c */
/* Two stack pointers are taken to be on one stack if they are this near, unless an event has said otherwise. */
enum {
    SAME_STACK = 8 << 20
};
void stacks_relocate(struct calls *calls, struct call_thread *thread, uint64_t sp);
/* Moves the thread to the parked stack whose top frame has this stack pointer, if there is one. */
void stacks_resume(struct calls *calls, struct call_thread *thread, uint64_t sp);
/* For EVENT_UNWIND and EVENT_SWITCH. */
void stacks_jump(struct calls *calls, struct call_thread *thread, const struct event *event);
void stacks_end_thread(struct calls *calls, struct call_thread *thread, enum ending ending, uint64_t time_ns);
void stacks_end_parked(struct calls *calls, enum ending ending, uint64_t time_ns);

/* Makes the stack that holds `sp` the thread's current one. */
static inline struct call_stack *stack_at(struct calls *calls, struct call_thread *thread, uint64_t sp)
{
    const struct call_stack *stack = thread->current;
    if (__builtin_expect(!stack || sp - stack->last_sp + SAME_STACK > 2 * (uint64_t)SAME_STACK ||
                             span_holds(thread->thread->signal_stack, sp) != (stack == thread->signal),
                         0))
        stacks_relocate(calls, thread, sp);
    thread->current->last_sp = sp;
    return thread->current;
}

/* lines.c: these are called only if lines are timed, and concern the top frame. */
void lines_enter(struct calls *calls, struct call_stack *stack, bool called);
/* Takes `event`, and perhaps more of those up to `end`. Returns the first that it has not taken. */
const struct event *lines_step(struct calls *calls, struct call_stack *stack, const struct event *event,
                               const struct event *end);
void lines_leave(struct calls *calls, struct call_stack *stack, enum ending ending, uint64_t time_ns);

/* tree.c: these are called only if there is a tree. */
void tree_enter(struct calls *calls, struct call_thread *thread, const struct event *event);
/* Before the top frame of the current stack is removed. `detail` has its result, or is NULL. */
void tree_leave(struct calls *calls, struct call_thread *thread, enum ending ending, uint64_t time_ns,
                uint64_t duration_ns, const struct event_detail *detail);
void tree_stray(struct calls *calls, struct call_thread *thread, const struct event *event);
void tree_message(struct calls *calls, struct call_thread *thread, const struct event *event);
void tree_lost(struct calls *calls, struct call_thread *thread, const struct event *event);
/* Gives the opening rows of the calls that began by `time_ns`. */
void tree_show_open(struct calls *calls, struct call_thread *thread, uint64_t time_ns);
void tree_end_message(struct calls *calls, struct call_thread *thread);
