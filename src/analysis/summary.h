/* Calls and times by function. Its size follows the number of functions, not of calls. */
#pragma once

#include "analysis/histogram.h"
#include "base/vec.h"

/* How a call ended. Only the first two give its whole duration. */
enum ending {
    ENDED_BY_RETURN,
    ENDED_BY_JUMP,      /* to code whose return cannot be seen: its time runs up to the jump */
    ENDED_BY_UNWINDING, /* by an exception, a longjmp or the end of its thread */
    ENDED_IN_LOSS,      /* among lost events: its time runs up to those */
    ENDED_OPEN,         /* it was still running when the trace or the process ended */
    ENDINGS,
};

struct function_totals {
    uint64_t calls;
    uint64_t total_ns;          /* of its outermost calls only, so recursion counts once */
    uint64_t self_ns;           /* while no other traced call ran inside it */
    struct histogram durations; /* of the calls that returned or jumped */
    uint64_t endings[ENDINGS];
};

/* By function, as far as any has been called. All zeroes is an empty summary. */
typedef VEC(struct function_totals) call_summary;

void summary_grow(call_summary *summary, uint32_t function);

static inline struct function_totals *summary_of(call_summary *summary, uint32_t function)
{
    if (__builtin_expect(function >= summary->count, 0))
        summary_grow(summary, function);
    return &summary->items[function];
}

/* Appends the functions that were called, most total time first. With `least_ns`, only those that have a call, or an
 * unfinished total, of at least that. */
void summary_rank(const call_summary *summary, uint64_t least_ns, u32_vec *functions);
void summary_deinit(call_summary *summary);
