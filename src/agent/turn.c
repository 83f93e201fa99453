/* Threads take turns at a stream, so that what a call adds to the buffer is still the newest there when it returns.
 *
 * A turn is not a lock. Its holder may have been cancelled, have left by longjmp, or wait for the thread that waits for
 * it. So it is taken away after a while, and the worst that follows is a message under the wrong call. */
#include <linux/futex.h>
#include <time.h>

#include "agent/output.h"

#define PATIENCE_NS UINT64_C(100000000)
/* While the holder is blocked in a write, the stream's own lock would make others wait too. */
#define PATIENCE_WITH_WRITER_NS UINT64_C(1000000000)

static bool replace_holder(struct stream *stream, uint32_t holder, uint32_t thread)
{
    if (!__atomic_compare_exchange_n(&stream->holder, &holder, thread, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        return false;
    __atomic_add_fetch(&stream->turns, 1, __ATOMIC_SEQ_CST);
    stream->sp = stream->locks = 0;
    stream->copied = stream->writing = false;
    return true;
}

bool try_turn(struct stream *stream, uint32_t thread)
{
    return LOAD(stream->holder) == thread || replace_holder(stream, 0, thread);
}

bool await_turn(struct stream *stream, uint32_t thread)
{
    uint64_t since_ns = 0;
    uint32_t turns = 0;
    while (!try_turn(stream, thread)) {
        uint32_t holder = LOAD(stream->holder);
        uint64_t now_ns = monotonic_ns();
        if (!since_ns || turns != LOAD(stream->turns)) {
            turns = LOAD(stream->turns);
            since_ns = now_ns;
        }
        bool overdue = now_ns - since_ns > (LOAD(stream->writing) ? PATIENCE_WITH_WRITER_NS : PATIENCE_NS);
        if ((overdue || !sonde_is_there()) && replace_holder(stream, holder, thread))
            return false;
        struct timespec nap = {0, PATIENCE_NS / 10};
        EXCHANGE(stream->awaited, 1);
        if (holder)
            system_call(SYS_futex, (long)&stream->holder, FUTEX_WAIT, holder, (long)&nap, 0, 0);
    }
    return true;
}

void end_turn(struct stream *stream, uint32_t thread)
{
    if (__atomic_compare_exchange_n(&stream->holder, &thread, 0, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST) &&
        LOAD(stream->awaited) && EXCHANGE(stream->awaited, 0))
        system_call(SYS_futex, (long)&stream->holder, FUTEX_WAKE, INT32_MAX, 0, 0, 0);
}
