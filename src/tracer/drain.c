/* Merges the records of all rings by time, and hands them on as events.
 *
 * A record is read only if it is older than a time taken before any ring's head was. So whatever caused an event, in
 * any thread, has been handed on before it: a coroutine's entry on one thread comes before its return on another. */
#include "base/clock.h"
#include "tracer/state.h"

enum {
    MOST_AT_ONCE = 1 << 15,
    BATCH = 128,
};

struct drain {
    struct tracer *tracer;
    const site_meaning_vec *meanings;
    uint64_t horizon_ns;
    size_t taken;
    struct event batch[BATCH];
    size_t batched;
};

static void hand_on(struct drain *drain)
{
    struct tracer *tracer = drain->tracer;
    tracer->sink.take(tracer->sink.context, drain->batch, drain->batched);
    tracer->events += drain->batched;
    drain->taken += drain->batched;
    drain->batched = 0;
}

/* Looks at the feed's next record. False if it has none that may be read now. */
static inline bool look_ahead(struct drain *drain, struct feed *feed)
{
    if (reader_is_empty(&feed->reader))
        return false;
    const struct timebase *timebase = &feed->buffer->timebase;
    bool sound = reader_peek(&feed->reader, &feed->next);
    uint64_t time_ns = timebase_to_ns(timebase, timebase_since_start(timebase, feed->next.time));
    feed->next_ns = MAX(time_ns, feed->last_ns);
    if (sound && time_ns <= drain->horizon_ns)
        return true;
    if (!sound || time_ns > tracer_now_ns(drain->tracer) + SECOND + drain->horizon_ns / 1000)
        tracer_report_damage(drain->tracer);
    return false;
}

static bool take_agent_record(struct drain *drain, struct feed *feed, const uint64_t *words)
{
    const struct record *record = &feed->next;
    struct thread_record thread;
    if (record->site == SITE_THREAD && !feed->live && record->count * sizeof *words == sizeof thread) {
        memcpy(&thread, words, sizeof thread);
        thread_begin(drain->tracer, feed, &thread, feed->next_ns);
        return true;
    }
    if (record->site == SITE_LOST && feed->live && record->count == 1) {
        thread_report_losses(drain->tracer, feed, words[0], record->sp, feed->next_ns);
        return true;
    }
    if (record->site == SITE_SIGNAL_STACK && record->count == 2) {
        feed->thread.signal_stack = (struct span){words[0], words[0] + words[1]};
        return true;
    }
    if (record->site == SITE_STALLED && feed->live && record->count == 1) {
        const struct timebase *timebase = &feed->buffer->timebase;
        uint64_t since_ns = timebase_to_ns(timebase, timebase_since_start(timebase, words[0]));
        thread_tell(drain->tracer, feed, EVENT_STALL, feed->next_ns - MIN(since_ns, feed->next_ns), 0, feed->next_ns);
        return true;
    }
    return record->site == SITE_MOVED || record->site == SITE_STALLED;
}

static __attribute__((noinline)) void take_long_record(struct drain *drain, struct feed *feed)
{
    struct tracer *tracer = drain->tracer;
    const struct record *record = &feed->next;
    uint64_t words[RECORD_MOST_WORDS];
    bool from_probe = record->site >= FIRST_PROBE_SITE;
    if (!reader_take(&feed->reader, record, words) ||
        !(from_probe ? feed->live && record->site < drain->meanings->count : take_agent_record(drain, feed, words))) {
        tracer_report_damage(tracer);
        return;
    }
    if (!from_probe || drain->meanings->items[record->site].silent)
        return;
    struct site_meaning meaning = drain->meanings->items[record->site];
    struct event_detail detail = {0};
    struct event event = {meaning.kind, meaning.function, feed->next_ns, record->sp, &feed->thread, &detail};
    struct site_record given = {record->site, words, record->count, feed->tracee ? &feed->tracee->modules : NULL};
    if (probe_refine(tracer->probes, &given, &event, &detail)) {
        tracer->events++;
        tracer->sink.take(tracer->sink.context, &event, 1);
    }
}

/* Nearly all records are plain, and this loop is what sonde's speed comes to. So it works on a copy of the reader,
 * which stays in registers, and stops at the first record that needs any thought. */
static void take_plain_records(struct drain *drain, struct feed *feed, uint64_t until_ns)
{
    struct ring_reader reader = feed->reader;
    const struct timebase timebase = feed->buffer->timebase;
    const site_meaning_vec meanings = *drain->meanings;
    struct event *event = drain->batch + drain->batched, *end = drain->batch + BATCH;
    uint64_t last_ns = feed->last_ns;
    until_ns = MIN(until_ns, drain->horizon_ns);
    for (struct record record; event < end && !reader_is_empty(&reader); reader.position += RECORD_SLOT) {
        if (!reader_peek(&reader, &record) || record.count || record.site >= meanings.count ||
            !meanings.items[record.site].plain)
            break;
        uint64_t time_ns = timebase_to_ns(&timebase, timebase_since_start(&timebase, record.time));
        if (time_ns > until_ns)
            break;
        last_ns = MAX(last_ns, time_ns);
        struct site_meaning meaning = meanings.items[record.site];
        *event++ = (struct event){meaning.kind, meaning.function, last_ns, record.sp, &feed->thread, NULL};
    }
    feed->reader.position = reader.position;
    feed->last_ns = last_ns;
    drain->batched = event - drain->batch;
}

/* Takes the feed's records up to a time. Returns whether it has more that may be read now. */
static bool take_records(struct drain *drain, struct feed *feed, uint64_t until_ns)
{
    do {
        uint64_t position = feed->reader.position;
        if (feed->live)
            take_plain_records(drain, feed, until_ns);
        if (drain->batched == BATCH || feed->reader.position == position)
            hand_on(drain);
        if (feed->reader.position == position) {
            feed->last_ns = feed->next_ns;
            take_long_record(drain, feed);
            drain->taken++;
        }
        if (drain->tracer->damaged || !look_ahead(drain, feed))
            return false;
    } while (feed->next_ns <= until_ns && drain->taken < MOST_AT_ONCE);
    return true;
}

static void sift_down(struct feed **heap, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1]->next_ns < heap[child]->next_ns;
        if (heap[at]->next_ns <= heap[child]->next_ns)
            return;
        struct feed *later = heap[at];
        heap[at] = heap[child];
        heap[child] = later;
    }
}

static void add_feeds(struct buffer *buffer)
{
    uint32_t used = LOAD(shared_header(buffer->shared)->rings_used);
    while (buffer->feeds.count < MIN(used, RING_COUNT)) {
        struct feed *feed = NEW(struct feed);
        *feed = (struct feed){
            .buffer = buffer, .index = buffer->feeds.count, .ring = shared_ring(buffer->shared, buffer->feeds.count)};
        reader_init(&feed->reader, buffer->shared + SHARED_DATA, feed->index);
        vec_push(&buffer->feeds, feed);
    }
}

static void queue_feeds(struct drain *drain, struct buffer *buffer)
{
    struct tracer *tracer = drain->tracer;
    if (!buffer_is_intact(buffer))
        tracer_report_damage(tracer);
    add_feeds(buffer);
    for (size_t i = 0; i < buffer->feeds.count && !tracer->damaged; i++) {
        struct feed *feed = buffer->feeds.items[i];
        if (!reader_extend(&feed->reader, LOAD(feed->ring->head)))
            tracer_report_damage(tracer);
        else if (look_ahead(drain, feed))
            vec_push(&tracer->queue, feed);
    }
}

static void give_room(struct feed *feed)
{
    EXCHANGE(feed->ring->tail, feed->reader.position);
    release_waiters(&feed->ring->waiting);
}

bool drain(struct tracer *tracer)
{
    struct drain drain = {
        .tracer = tracer, .meanings = probe_meanings(tracer->probes), .horizon_ns = tracer_now_ns(tracer)};
    tracer->queue.count = 0;
    for (size_t i = 0; i < tracer->buffers.count && !tracer->damaged; i++)
        queue_feeds(&drain, tracer->buffers.items[i]);
    struct feed **heap = tracer->queue.items;
    size_t count = tracer->queue.count;
    for (size_t i = count / 2; i-- > 0;)
        sift_down(heap, count, i);
    while (count && drain.taken < MOST_AT_ONCE && !tracer->damaged) {
        uint64_t until_ns = count == 1   ? UINT64_MAX
                            : count == 2 ? heap[1]->next_ns
                                         : MIN(heap[1]->next_ns, heap[2]->next_ns);
        if (!take_records(&drain, heap[0], until_ns)) {
            give_room(heap[0]);
            heap[0] = heap[--count];
        }
        sift_down(heap, count, 0);
    }
    for (size_t i = 0; i < count; i++)
        give_room(heap[i]);
    hand_on(&drain);
    tracer->backlog = count;
    tracer->read_ns = count ? heap[0]->next_ns : drain.horizon_ns;
    return drain.taken && !tracer->damaged;
}
