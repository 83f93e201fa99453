/* The owners of rings, from their first record to their end. */
#include <errno.h>
#include <signal.h>

#include "base/file.h"
#include "target/status.h"
#include "tracer/state.h"

void thread_tell(struct tracer *tracer, struct feed *feed, enum event_kind kind, uint64_t number, uint64_t sp,
                 uint64_t time_ns)
{
    struct event_detail detail = {.number = number};
    tracer->sink.take(tracer->sink.context, &(struct event){kind, NO_FUNCTION, time_ns, sp, &feed->thread, &detail}, 1);
}

static void learn_outer_ids(struct tracee *tracee)
{
    CLEANUP(map_deinit) struct map known = {0};
    AUTO_VEC pid_vec tids = {0};
    map_each (entry, &tracee->outer_ids)
        map_set_number(&known, entry->number, entry->key);
    error_free(list_threads(tracee->process.pid, &tids));
    map_deinit(&tracee->outer_ids);
    vec_each (tid, &tids) {
        struct task_status status = {.inner_tid = (pid_t)map_number(&known, *tid)};
        if (status.inner_tid || !failed(status_read_brief(tracee->process.pid, *tid, &status)))
            map_set_number(&tracee->outer_ids, status.inner_tid, *tid);
    }
}

/* A listing can skip a thread, so there are two. */
pid_t thread_outer_id(struct tracee *tracee, pid_t inner)
{
    if (tracee->inner_pid == tracee->process.pid)
        return inner;
    if (inner == tracee->inner_pid)
        return tracee->process.pid;
    for (int tries = 0; tries < 2 && !map_number(&tracee->outer_ids, inner); tries++)
        learn_outer_ids(tracee);
    return (pid_t)map_number(&tracee->outer_ids, inner);
}

void thread_begin(struct tracer *tracer, struct feed *feed, const struct thread_record *record, uint64_t time_ns)
{
    struct buffer *buffer = feed->buffer;
    struct tracee *tracee = family_find(tracer, buffer, record);
    pid_t inner = (pid_t)(record->tid & INT32_MAX), outer = tracee ? thread_outer_id(tracee, inner) : 0;
    feed->thread = (struct event_thread){
        .pid = tracee ? tracee->process.pid : (pid_t)(record->pid & INT32_MAX),
        .tid = outer ? outer : inner,
        /* A vfork child runs on its parent's stack, but its frames are its own. */
        .space = (uint64_t)buffer->serial << 32 ^ (record->borrows_memory ? record->pid : record->lineage),
        .signal_stack = {record->signal_stack, record->signal_stack + record->signal_stack_size},
    };
    memcpy(feed->thread.name, record->name, sizeof feed->thread.name - 1);
    feed->tracee = tracee;
    /* A child that sonde may not open can still be asked whether it lives. */
    feed->gone = tracee ? !outer : !buffer->same_namespace;
    feed->live = true;
    feed->name_reads = 0;
    feed->lost = feed->help_since_ns = 0;
    thread_tell(tracer, feed, EVENT_THREAD_BEGINS, 0, 0, time_ns);
}

void thread_report_losses(struct tracer *tracer, struct feed *feed, uint64_t lost, uint64_t sp, uint64_t time_ns)
{
    if (lost <= feed->lost)
        return;
    tracer->lost += lost - feed->lost;
    thread_tell(tracer, feed, EVENT_LOST, lost - feed->lost, sp, time_ns);
    feed->lost = lost;
}

static void end_thread(struct tracer *tracer, struct feed *feed, bool lives_on)
{
    if (!tracer->damaged)
        thread_report_losses(tracer, feed, LOAD(feed->ring->lost), LOAD(feed->ring->lost_sp), feed->last_ns);
    thread_tell(tracer, feed, EVENT_THREAD_ENDS, lives_on, 0,
                lives_on ? MAX(tracer->end_ns, feed->last_ns) : feed->last_ns);
    feed->live = false;
    feed->tracee = NULL;
}

static void free_ring(struct feed *feed)
{
    struct shared_header *header = shared_header(feed->buffer->shared);
    uint64_t position = feed->reader.position;
    memset(feed->ring, 0, sizeof *feed->ring);
    feed->ring->head = feed->ring->tail = position;
    for (size_t i = 0; i < COUNT_OF(header->areas_taken); i++)
        __atomic_and_fetch(&header->areas_taken[i], ~feed->reader.areas_used[i], __ATOMIC_SEQ_CST);
    reader_reset(&feed->reader, feed->index);
    STORE(shared_owners(feed->buffer->shared)[feed->index], 0);
}

/* A thread usually gets its name a moment after it has started. */
static void read_name_again(struct feed *feed)
{
    AUTO_TEXT struct text name = {0};
    if (feed->name_reads++ % 2 == 0 &&
        !failed(read_file(&name, "/proc/%d/task/%d/comm", feed->thread.pid, feed->thread.tid)) && name.count) {
        memset(feed->thread.name, 0, sizeof feed->thread.name);
        memcpy(feed->thread.name, name.items, MIN(name.count, sizeof feed->thread.name) - 1);
    }
}

static bool has_ended(const struct feed *feed)
{
    return feed->gone || (tgkill(feed->thread.pid, feed->thread.tid, 0) < 0 && errno != EPERM);
}

/* With any other tail or size, its thread might wait for ever for room in a ring that is empty. */
static bool ring_is_intact(const struct feed *feed)
{
    uint32_t size = LOAD(feed->ring->mask) + 1;
    bool known = false;
    for (enum area_class class = 0; class < AREA_CLASSES; class ++)
        known |= size == area_at(class, 0).size;
    return known && LOAD(feed->ring->tail) == feed->reader.position;
}

/* Whether a ring is free, or may be once its records have been read. */
static bool has_hope_of_ring(const struct buffer *buffer)
{
    for (size_t i = 0; i < RING_COUNT; i++) {
        const struct feed *feed = i < buffer->feeds.count ? buffer->feeds.items[i] : NULL;
        uint64_t head = LOAD(shared_ring(buffer->shared, i)->head);
        bool unread = feed ? head && head != feed->reader.position : head != 0;
        if (!LOAD(shared_owners(buffer->shared)[i]) || (feed && feed->live ? feed->gone : unread))
            return true;
    }
    return false;
}

void threads_review(struct tracer *tracer, struct buffer *buffer)
{
    vec_each (each, &buffer->feeds) {
        struct feed *feed = *each;
        if (!feed->live)
            continue;
        if (!ring_is_intact(feed))
            tracer_report_damage(tracer);
        feed->gone = has_ended(feed);
        if (feed->gone && LOAD(feed->ring->head) == feed->reader.position) {
            end_thread(tracer, feed, false);
            free_ring(feed);
        } else if (!feed->gone && feed->name_reads < 3 && feed->tracee) {
            read_name_again(feed);
        }
    }
    STORE(shared_header(buffer->shared)->no_room, !has_hope_of_ring(buffer));
    release_waiters(&shared_header(buffer->shared)->ring_wanted);
}

void threads_end(struct tracer *tracer, struct buffer *buffer)
{
    vec_each (feed, &buffer->feeds)
        if ((*feed)->live)
            end_thread(tracer, *feed,
                       !has_ended(*feed) && (*feed)->tracee &&
                           process_fate(&(*feed)->tracee->process) == PROCESS_LIVES);
    if (!tracer->damaged)
        tracer->lost += EXCHANGE(shared_header(buffer->shared)->homeless, 0);
}
