/* What happened in a target. An analysis gets nothing but these and the catalog.
 *
 * Events come in order of time, except that one may come a little late if its thread was preempted while reporting
 * it. Those of one thread are always in order. Their content comes from the target, and may make no sense. */
#pragma once

#include <sys/types.h>

#include "event/catalog.h"

/* Valid from its EVENT_THREAD_BEGINS until its EVENT_THREAD_ENDS has been taken. */
struct event_thread {
    pid_t pid, tid;
    uint64_t space;           /* the same for the threads of one address space */
    struct span signal_stack; /* may change, and so may the name */
    char name[16];
    void *state; /* the analysis's own */
};

enum event_kind {
    /* `sp` is the stack pointer, which is the same at a function's entry and at its exits. The function is
     * NO_FUNCTION at an exit of one that is probed only because a traced function ends by jumping to it. */
    EVENT_ENTER,
    EVENT_RETURN,
    EVENT_TAIL_JUMP, /* it will return when the function that it jumps to does */
    EVENT_JUMP_AWAY, /* it ends in a jump to code whose return cannot be seen */
    EVENT_RESTART,   /* it jumps back to its entry, so the EVENT_ENTER that follows is no call */

    EVENT_LINE, /* `function` is one of the catalog's line stops instead */

    /* From the hooks of -finstrument-functions in the code of `container`, also for that function itself. `sp` is
     * the container's at its entry, if the unwind table tells, and `number` tells the calls of the hooks apart. */
    EVENT_HOOK_ENTER,
    EVENT_HOOK_EXIT,
    EVENT_HOOK_RESUME, /* the container goes on after an exception or longjmp, and there is no function */

    /* The stack pointer goes from `sp` to `number`. */
    EVENT_UNWIND,
    EVENT_SWITCH,

    EVENT_MESSAGE, /* the thread wrote `bytes` to the descriptor `number` */
    EVENT_LOST,    /* `number` events were dropped, none with a stack pointer above `sp` */
    EVENT_STALL,   /* the thread has spent the last `number` nanoseconds on sonde, mostly waiting for it */
    EVENT_THREAD_BEGINS,
    EVENT_THREAD_ENDS, /* `number` is 1 if it is only the trace that ends */
};

struct event {
    enum event_kind kind;
    uint32_t function;
    uint64_t time_ns; /* since the trace began */
    uint64_t sp;
    struct event_thread *thread;
    const struct event_detail *detail; /* NULL for a plain entry or exit */
};

/* Valid only while its event is being taken. */
struct event_detail {
    uint64_t number;
    uint32_t container;
    uint8_t inline_depth;   /* of the hook's place in the container, as DWARF has it; 0 if that is not known */
    bool names_container;   /* the hook is about the container, or the function of which that is a clone */
    bool may_be_exit;       /* the two hooks are one function, so only the order tells entries from exits */
    const char *caller;     /* "file:line" of the call that made an entry or a message, if asked for and known */
    const uint64_t *values; /* the arguments or the result, if they were asked for */
    size_t value_count;
    const char *bytes;
    size_t size;
};

struct event_sink {
    void (*take)(void *context, const struct event *events, size_t count);
    void *context;
};
