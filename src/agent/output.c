/* Reports what the process writes to standard output and error, once, at the call that produced it.
 *
 * Nothing is formatted here. A byte either goes into a stream's buffer or straight to write(), and both are watched:
 *
 *     buffer    | reported before | new: reported when the call returns |       |
 *               start             reported                              end
 *
 * If the buffer is flushed first, write() gets bytes that lie in it. Only those from `reported` on are new, and once
 * all have gone the library starts again at `start`. Bytes that lie elsewhere are reported as far as they were written.
 *
 * From that write until the library has moved its pointers, the buffer looks new again. So it is looked at only by the
 * thread whose turn it is (see turn.c), and only outside that thread's calls on the stream. */
#include <sys/uio.h>

#include "agent/output.h"

enum {
    MESSAGE_WORDS = 60,
    MOST_PIECES = 1024,
};

/* One hit, by one thread. */
struct visit {
    struct ring *ring;
    uint32_t thread, site;
    uint64_t sp;
    enum output_role role;
    uint64_t caller;
};

static __attribute__((noinline)) void report(const struct visit *visit, uint32_t descriptor, uint64_t caller,
                                             uint64_t start, uint64_t end)
{
    uint64_t words[MESSAGE_WORDS];
    const uint64_t room = sizeof words - MESSAGE_BYTES * sizeof *words;
    words[MESSAGE_DESCRIPTOR] = descriptor;
    words[MESSAGE_CALLER] = caller;
    while (start < end && LOAD(gate()->state) == GATE_OPEN) {
        uint64_t size = read_safely(words + MESSAGE_BYTES, start, end - start < room ? end - start : room);
        if (!size)
            return;
        words[MESSAGE_SIZE] = size;
        ring_write(visit->ring, visit->site, visit->sp, words,
                   MESSAGE_BYTES + (size + sizeof *words - 1) / sizeof *words);
        start += size;
    }
}

static void report_news(const struct visit *visit, struct stream *stream, const struct stream_view *view,
                        uint64_t caller)
{
    uint64_t reported = EXCHANGE(stream->reported, view->end > view->start ? view->end : 0);
    report(visit, view->descriptor, caller, reported >= view->start && reported <= view->end ? reported : view->start,
           view->end);
}

static void catch_up(const struct visit *visit, struct stream *stream, uint64_t caller)
{
    struct stream_view view;
    if (view_stream(stream, &view))
        report_news(visit, stream, &view, caller);
}

static bool holds(const struct visit *visit, const struct stream *stream)
{
    return LOAD(stream->holder) == visit->thread;
}

/* A call that began below this stack pointer has been left somehow. */
static bool is_inside_call(const struct visit *visit, const struct stream *stream)
{
    return holds(visit, stream) && stream->sp >= visit->sp;
}

static void finish(const struct visit *visit, struct stream *stream, uint64_t caller)
{
    catch_up(visit, stream, caller);
    stream->sp = 0;
    stream->copied = false;
    if (!stream->locks)
        end_turn(stream, visit->thread);
}

/* The call that the program itself made. */
static uint64_t outermost_caller(const struct visit *visit)
{
    uint64_t sp = visit->sp, caller = visit->caller;
    each_stream (stream) {
        if (holds(visit, stream) && stream->sp > sp) {
            sp = stream->sp;
            caller = stream->caller;
        }
    }
    for (const struct pending_write *write = visit->ring->writes; write < visit->ring->writes + PENDING_WRITES; write++)
        if (write->role == OUTPUT_FORMAT && write->sp > sp)
            return write->caller;
    return caller;
}

static void begin_call(const struct visit *visit, struct stream *stream)
{
    stream->caller = outermost_caller(visit);
    stream->sp = visit->sp;
    stream->copied = visit->role == OUTPUT_PERROR;
}

static void enter_stream(const struct visit *visit, uint64_t address)
{
    struct stream_view view;
    struct stream *stream = find_stream(address);
    if (stream && is_inside_call(visit, stream))
        return;
    bool standard = visit->role == OUTPUT_OSTREAM ? view_ostream(address, &view) : view_file(address, &view);
    stream = standard ? adopt_stream(&view) : NULL;
    if (!stream || is_inside_call(visit, stream))
        return;
    bool orderly = await_turn(stream, visit->thread);
    begin_call(visit, stream);
    if (orderly && may_have_news(stream))
        catch_up(visit, stream, 0);
    if (visit->role == OUTPUT_LOCK) {
        stream->locks++;
        stream->sp = 0;
    }
}

/* fflush(NULL) empties every FILE. Standard error is left alone: its holder may be waiting for standard output. */
static void enter_every_stream(const struct visit *visit)
{
    each_stream (stream)
        if (stream->descriptor == 1 && stream->layout != LAYOUT_FILEBUF)
            enter_stream(visit, LOAD(stream->address));
}

static void unlock_stream(const struct visit *visit, struct stream *stream)
{
    if (!stream || !holds(visit, stream) || !stream->locks)
        return;
    stream->locks--;
    if (!is_inside_call(visit, stream))
        finish(visit, stream, 0);
}

/* It never waits: the holder may be waiting for the stream's lock, which this thread has. */
static void enter_flush(const struct visit *visit, struct stream *stream)
{
    if (stream && !is_inside_call(visit, stream) && try_turn(stream, visit->thread))
        begin_call(visit, stream);
}

static void look(const struct visit *visit, uint64_t address, unsigned pointers)
{
    bool known = false;
    each_stream (stream) {
        if (!LOAD(stream->address))
            break;
        if (stream->layout == LAYOUT_FILEBUF)
            continue;
        known |= stream->descriptor == 1;
        if (may_have_news(stream) && !is_inside_call(visit, stream) && try_turn(stream, visit->thread)) {
            begin_call(visit, stream);
            finish(visit, stream, 0);
        }
    }
    struct stream_view view;
    if (!known && view_file(follow_pointers(address, pointers), &view))
        adopt_stream(&view);
}

static void mark_writing(const struct visit *visit, bool writing)
{
    each_stream (stream)
        if (holds(visit, stream))
            STORE(stream->writing, writing);
}

/* A signal handler may write while a write is under way, so the ring has room for a few, told apart by their depth. */
static void begin_write(const struct visit *visit, uint32_t descriptor, uint64_t address, uint64_t count)
{
    struct pending_write *vacant = NULL, *writes = visit->ring->writes;
    for (struct pending_write *write = writes + PENDING_WRITES; write-- > writes;) {
        if (write->sp <= visit->sp) {
            write->sp = 0;
            vacant = write;
        }
    }
    each_stream (stream)
        if (is_inside_call(visit, stream) && stream->copied && !is_standard(descriptor))
            descriptor = stream->descriptor;
    if (!is_standard(descriptor))
        return;
    struct pending_write *write = vacant ? vacant : &writes[PENDING_WRITES - 1];
    uint64_t caller = outermost_caller(visit);
    STORE(write->sp, visit->sp);
    *write = (struct pending_write){visit->sp, caller, address, count, descriptor, visit->role};
    mark_writing(visit, true);
}

/* musl's function writes all of the buffer and then the bytes given, or else drops both. */
static void enter_transfer(const struct visit *visit, uint64_t address, uint64_t bytes, uint64_t size)
{
    struct stream_view view;
    if (!view_file(address, &view))
        return;
    struct stream *stream = find_stream(address);
    enter_flush(visit, stream);
    if (stream) {
        report_news(visit, stream, &view, outermost_caller(visit));
        STORE(stream->reported, 0);
    } else {
        report(visit, view.descriptor, outermost_caller(visit), view.start, view.end);
    }
    begin_write(visit, view.descriptor, bytes, size);
}

/* Of the `size` bytes at `start`, `written` have been, or a negative number if the write failed. */
static void report_piece(const struct visit *visit, const struct pending_write *write, uint64_t start, uint64_t size,
                         int64_t written)
{
    uint64_t end = start + (written > 0 ? written : 0), from = start;
    each_stream (stream) {
        struct stream_view view;
        if (stream->descriptor != write->descriptor || stream->layout == LAYOUT_MUSL || !view_stream(stream, &view) ||
            start < view.start || start >= view.end)
            continue;
        uint64_t reported = LOAD(stream->reported);
        from = reported > start && reported <= view.end ? reported : start;
        /* After a failure glibc drops what is in the buffer, and libstdc++ keeps it. */
        bool emptied = end == start + size || (written < 0 && stream->layout == LAYOUT_GLIBC);
        STORE(stream->reported, emptied ? 0 : from > end ? from : end);
        break;
    }
    report(visit, write->descriptor, write->caller, from, end);
}

static void end_write(const struct visit *visit, const struct pending_write *write, int64_t written)
{
    mark_writing(visit, false);
    if (write->role == OUTPUT_WRITE || write->role == OUTPUT_TRANSFER)
        report_piece(visit, write, write->address, write->count,
                     written > 0 && (uint64_t)written > write->count ? 0 : written);
    for (uint64_t i = 0; write->role == OUTPUT_WRITEV && written > 0 && i < write->count && i < MOST_PIECES; i++) {
        struct iovec piece;
        if (read_safely(&piece, write->address + i * sizeof piece, sizeof piece) != sizeof piece)
            return;
        int64_t part = piece.iov_len < (uint64_t)written ? (int64_t)piece.iov_len : written;
        report_piece(visit, write, (uint64_t)piece.iov_base, piece.iov_len, part);
        written -= part;
    }
}

static void leave(const struct visit *visit, int64_t result)
{
    for (struct pending_write *write = visit->ring->writes; write < visit->ring->writes + PENDING_WRITES; write++) {
        if (LOAD(write->sp) != visit->sp)
            continue;
        struct pending_write copy = *write;
        STORE(write->sp, 0);
        if (is_standard(copy.descriptor))
            end_write(visit, &copy, result);
    }
    each_stream (stream)
        if (holds(visit, stream) && stream->sp && stream->sp <= visit->sp)
            finish(visit, stream, stream->sp == visit->sp ? stream->caller : 0);
}

void watch_output(const struct hit *hit)
{
    bool homeless = false;
    struct ring *ring = own_ring(&homeless);
    const uint64_t *operands = hit->operands;
    struct visit visit = {ring, 0, hit->site, hit->sp, hit->detail & 0xff, operands[0]};
    if (homeless && visit.role < OUTPUT_EXIT && visit.role != OUTPUT_LOOK)
        __atomic_add_fetch(&header()->homeless, 1, __ATOMIC_RELAXED);
    if (!ring)
        return;
    visit.thread = ring - shared_ring(shared(), 0) + 1;
    unsigned pointers = hit->detail >> OUTPUT_POINTERS_SHIFT;
    if (visit.role == OUTPUT_EXIT)
        leave(&visit, (int64_t)operands[0]);
    else if (visit.role == OUTPUT_LOOK)
        look(&visit, operands[1], pointers);
    else if (visit.role >= OUTPUT_WRITE)
        begin_write(&visit, operands[1], operands[2], operands[3]);
    else if (visit.role == OUTPUT_FLUSH)
        enter_flush(&visit, find_stream(operands[1]));
    else if (visit.role == OUTPUT_TRANSFER)
        enter_transfer(&visit, operands[1], operands[2], operands[3]);
    else if (visit.role == OUTPUT_UNLOCK)
        unlock_stream(&visit, find_stream(operands[1]));
    else if (visit.role == OUTPUT_FILE && !operands[1] && !pointers)
        enter_every_stream(&visit);
    else
        enter_stream(&visit, follow_pointers(operands[1], pointers));
}
