/* What the agent's files about standard output and error share. See output.c. */
#pragma once

#include "abi/output.h"
#include "agent/agent.h"

#pragma GCC visibility push(hidden)

enum stream_layout {
    LAYOUT_GLIBC,
    LAYOUT_MUSL,
    LAYOUT_FILEBUF, /* of libstdc++ */
};

/* A stream of the target's, as it was when it was read. */
struct stream_view {
    uint64_t address;
    uint64_t start, end; /* what waits in its buffer */
    enum stream_layout layout;
    uint32_t descriptor;
    bool lasting; /* it is never freed */
};

/* What the agent remembers of a stream. */
struct stream {
    uint64_t address;  /* 0 if this is free */
    uint64_t reported; /* its buffer has been, up to this address; 0 if none of it has */
    uint64_t sp;       /* of the holder's outermost call on it, or 0 */
    uint64_t caller;
    uint32_t holder; /* a futex: the thread whose turn it is, or 0 */
    uint32_t turns;  /* how many have begun */
    uint32_t locks;  /* the holder's calls of flockfile() */
    uint32_t awaited;
    uint8_t layout, descriptor;
    bool lasting;
    bool copied;  /* the holder writes to a copy of the descriptor */
    bool writing; /* the holder is in a system call, which may block */
};

enum {
    STREAM_COUNT = 16,
    STREAMS_AT = 2048,
};
_Static_assert(sizeof(struct gate) <= STREAMS_AT &&
                   STREAMS_AT + STREAM_COUNT * sizeof(struct stream) <= SHARED_OWNERS - SHARED_GATE,
               "the streams must fit in the gate's page");

/* They are in the gate's page, so each process has its own, and a child starts with none. */
static inline struct stream *streams(void)
{
    return (struct stream *)(shared() + SHARED_GATE + STREAMS_AT);
}
#define each_stream(stream) for (struct stream *stream = streams(); stream < streams() + STREAM_COUNT; stream++)

static inline bool is_standard(uint32_t descriptor)
{
    return descriptor == 1 || descriptor == 2;
}

/* streams.c. The views are false unless the stream is on standard output or error. */
uint64_t follow_pointers(uint64_t address, unsigned count);
bool view_file(uint64_t address, struct stream_view *view);
bool view_ostream(uint64_t address, struct stream_view *view);
bool view_stream(const struct stream *stream, struct stream_view *view);
/* False if there is surely nothing to report. Makes no system call for the usual streams. */
bool may_have_news(const struct stream *stream);
/* NULL if it is not known. */
struct stream *find_stream(uint64_t address);
/* What a stream holds when it is first seen was written before the trace, or by the parent. NULL if there is no room.
 */
struct stream *adopt_stream(const struct stream_view *view);

/* turn.c. `thread` is any number but 0 that tells the threads of a process apart. */
bool try_turn(struct stream *stream, uint32_t thread);
/* Always gets the turn. False if it had to be taken from its holder, who may be in the middle of anything. */
bool await_turn(struct stream *stream, uint32_t thread);
void end_turn(struct stream *stream, uint32_t thread);

#pragma GCC visibility pop
