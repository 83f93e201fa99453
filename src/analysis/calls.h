/* Pairs entries with exits, and makes of them a summary and, if wanted, the rows of a call tree. */
#pragma once

#include "analysis/summary.h"
#include "event/event.h"

enum row_kind {
    ROW_THREAD,  /* a thread's first row follows */
    ROW_OPEN,    /* a call begins, and has rows inside it */
    ROW_CLOSE,   /* that call ends */
    ROW_LEAF,    /* a whole call */
    ROW_STRAY,   /* the return of a call whose entry was not seen */
    ROW_MESSAGE, /* one line, without its end, that the thread wrote to the descriptor `number` */
    ROW_LOST,    /* `number` events are missing here */
    ROW_SWITCH,  /* the rows that follow are of another stack: a coroutine's, or the thread's own again */
};

struct call_values {
    const uint64_t *words;
    size_t count;
};

/* Valid while it is being taken. Those of one thread come in order; those of different threads need not. */
struct tree_row {
    enum row_kind kind;
    const struct event_thread *thread;
    size_t depth;
    uint64_t time_ns; /* for ROW_LEAF, the call's start */
    uint32_t function;
    bool inlined;
    enum ending ending;
    uint64_t duration_ns; /* without the time spent waiting for sonde */
    const char *caller;
    struct call_values arguments, result;
    uint64_t number;
    const char *bytes;
    size_t size;
    bool partial; /* the message stops short of the end of its line */
};

struct call_options {
    size_t max_depth;     /* deeper calls count as their caller's own time. 0 means no limit */
    uint64_t min_time_ns; /* shorter calls get no row */
    void (*take_row)(void *context, const struct tree_row *row); /* NULL for no tree */
    void *context;
    struct line_table *lines; /* to fill, in place of a tree; or NULL */
};

struct calls;

struct calls *calls_create(const struct catalog *catalog, struct call_options options);
void calls_destroy(struct calls *calls);

struct event_sink calls_sink(struct calls *calls);
/* Gives the rows of calls that have been running for a while, so that the tree keeps up with a slow program. */
void calls_catch_up(struct calls *calls, uint64_t now_ns);
/* After the last event: ends the calls of suspended coroutines. */
void calls_finish(struct calls *calls, uint64_t end_ns);
const call_summary *calls_summary(const struct calls *calls);
