/* Writing to a ring.
 *
 * A ring has one writing thread, but a signal handler may interrupt that thread at any instruction, write records of
 * its own, and return much later or never. So nothing is reserved. A writer fills the slots at `head` as if they were
 * its own, and then moves `head` if it has not moved. A handler that came between has overwritten those slots and
 * moved it, and the writer starts again.
 *
 * What remains is that the writer must not damage the handler's record. So it reads each word, checks that `head` has
 * not moved, and replaces the word only if it is unchanged. The salt in abi/record.h makes sure that a word which was
 * written meanwhile has changed. None of this needs a bus lock, or leaves anything to clean up. */
#include <linux/mman.h>

#include "agent/agent.h"

enum {
    RESERVE = 4 * RECORD_SLOT, /* always kept free, for the records that say "moved" and "lost" */
    LARGEST_BATCH = 128 << 10, /* sonde is woken when so much has gathered */
    SHORTEST_STALL = 500,      /* that is worth a record, in the clock's units */
    MOST_TRIES = 1000,         /* only noise in the ring can use these up */
};

static bool put_word(struct ring *ring, uint64_t head, uint64_t index, uint64_t value)
{
    uint64_t position = head + index * sizeof value;
    uint32_t place = (LOAD(ring->offset) + (position & LOAD(ring->mask))) & (DATA_SIZE - sizeof value);
    uint64_t *word = (uint64_t *)(shared() + SHARED_DATA + place), before = LOAD(*word);
    return LOAD(ring->head) == head && swap_if_equal(word, before, value ^ record_salt(position));
}

/* The caller has seen room for it at `head`. False if a signal handler got there first. */
static bool ring_commit(struct ring *ring, uint64_t head, uint32_t site, uint64_t sp, const uint64_t *words,
                        uint64_t count)
{
    uint64_t time = record_time();
    site |= count ? RECORD_LONG : 0;
    bool ours = put_word(ring, head, 0, time << 8 | site >> 16) &&
                put_word(ring, head, 1, sp << 16 | (site & 0xffff)) && (!count || put_word(ring, head, 2, count));
    for (uint64_t i = 0; ours && i < count; i++)
        ours = put_word(ring, head, 3 + i, words[i]);
    return ours && swap_if_equal(&ring->head, head, head + record_size(count));
}

static uint64_t free_areas(enum area_class class)
{
    return ~LOAD(header()->areas_taken[class - AREA_MEDIUM]) & (UINT64_MAX >> (64 - area_count(class)));
}

static bool can_move_to(const struct ring *ring, enum area_class class)
{
    return area_at(class, 0).size - 1 > LOAD(ring->mask) && free_areas(class);
}

/* An area stays with its ring until the thread ends, since an interrupted writer may still point into it. */
static bool move_to(struct ring *ring, enum area_class class)
{
    if (!can_move_to(ring, class))
        return false;
    uint64_t mask = block_signals(), available = can_move_to(ring, class) ? free_areas(class) : 0;
    uint64_t bit = available & -available;
    if (bit && !(__atomic_fetch_or(&header()->areas_taken[class - AREA_MEDIUM], bit, __ATOMIC_SEQ_CST) & bit)) {
        const uint64_t words[] = {class, __builtin_ctzll(bit)};
        ring_commit(ring, LOAD(ring->head), SITE_MOVED, 0, words, 2);
        struct area area = area_at(class, words[1]);
        STORE(ring->offset, area.offset);
        STORE(ring->mask, area.size - 1);
        STORE(ring->paged_in, 0);
        STORE(ring->limit, 0);
    }
    restore_signals(mask);
    return true;
}

static void tell_losses(struct ring *ring)
{
    uint64_t mask = block_signals(), lost = LOAD(ring->lost), head = LOAD(ring->head);
    if (lost != LOAD(ring->lost_told) && head - LOAD(ring->tail) + RESERVE + record_size(1) <= LOAD(ring->mask)) {
        ring_commit(ring, head, SITE_LOST, EXCHANGE(ring->lost_sp, 0), &lost, 1);
        STORE(ring->lost_told, lost);
    }
    restore_signals(mask);
}

static bool await_reader(struct ring *ring, uint64_t tail)
{
    struct patience patience = {0};
    while (agent_config.wait) {
        EXCHANGE(ring->waiting, 1);
        if (LOAD(ring->tail) != tail)
            return true;
        if (!wait_for_sonde(&patience, &ring->waiting, 1))
            break;
    }
    return false;
}

/* A page fault on the fast path would take microseconds, and be timed as part of the program. */
static void page_in(struct ring *ring, uint64_t position)
{
    uint64_t stretch = (position & LOAD(ring->mask)) / LARGEST_BATCH % 64, paged_in = LOAD(ring->paged_in);
    uint64_t place = (LOAD(ring->offset) + stretch * LARGEST_BATCH) & (DATA_SIZE - LARGEST_BATCH);
    if (LOAD(ring->mask) < LARGEST_BATCH || (paged_in >> stretch & 1))
        return;
    STORE(ring->paged_in, paged_in | UINT64_C(1) << stretch);
    system_call(SYS_madvise, (long)(shared() + SHARED_DATA + place), LARGEST_BATCH, MADV_POPULATE_WRITE, 0, 0, 0);
}

/* Takes one step towards room for `size` bytes. False if the record must be dropped. */
static bool make_room(struct ring *ring, uint64_t size)
{
    uint64_t tail = LOAD(ring->tail), head = LOAD(ring->head), capacity = (uint64_t)LOAD(ring->mask) + 1;
    bool losing = LOAD(ring->lost) != LOAD(ring->lost_told);
    /* After a loss, a long stretch of whole calls is worth more than many scraps. */
    uint64_t used = head - tail, wanted = losing ? capacity / 2 : size;
    if (!sonde_is_there())
        return false;
    if (used + size > capacity / 4 && (move_to(ring, AREA_MEDIUM) || move_to(ring, AREA_LARGE)))
        return true;
    uint64_t batch = capacity / 4 < LARGEST_BATCH ? capacity / 4 : LARGEST_BATCH;
    if (used >= batch && LOAD(header()->asleep))
        wake_sonde();
    if (used + wanted + RESERVE > capacity)
        return await_reader(ring, tail);
    if (losing) {
        tell_losses(ring);
        return true;
    }
    uint64_t end = tail + capacity - RESERVE, step = head + size + batch / 2;
    page_in(ring, head);
    page_in(ring, step);
    STORE(ring->limit, step < end ? step : end);
    return true;
}

static void count_loss(struct ring *ring, uint64_t sp)
{
    STORE(ring->limit, 0); /* the next record must be the one that says so */
    for (uint64_t highest = LOAD(ring->lost_sp); sp > highest && !swap_if_equal(&ring->lost_sp, highest, sp);)
        highest = LOAD(ring->lost_sp);
    __atomic_add_fetch(&ring->lost, 1, __ATOMIC_RELAXED);
}

/* Time that goes into making room is reported first, so that it is not taken for the program's. Site 0 is no record. */
static bool write_record(struct ring *ring, uint32_t site, uint64_t sp, const uint64_t *words, uint64_t count,
                         uint64_t stalled_since)
{
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        uint64_t head = LOAD(ring->head), size = record_size(count) + (stalled_since ? record_size(1) : 0);
        if (head + size > LOAD(ring->limit)) {
            bool dropping = !agent_config.wait && LOAD(ring->lost) != LOAD(ring->lost_told);
            stalled_since = stalled_since || dropping ? stalled_since : record_time();
            if (!make_room(ring, record_size(count) + record_size(1)))
                return false;
        } else if (stalled_since) {
            if (record_time() - stalled_since < SHORTEST_STALL ||
                ring_commit(ring, head, SITE_STALLED, sp, &stalled_since, 1))
                stalled_since = 0;
        } else if (!site || ring_commit(ring, head, site, sp, words, count)) {
            return true;
        }
    }
    return false;
}

void ring_write(struct ring *ring, uint32_t site, uint64_t sp, const uint64_t *words, uint64_t count)
{
    /* If the gate has closed, the trace has ended before this event. */
    if (!write_record(ring, site, sp, words, count, 0) && LOAD(gate()->state) == GATE_OPEN)
        count_loss(ring, sp);
}

void ring_report_stall(struct ring *ring, uint64_t since)
{
    write_record(ring, 0, 0, NULL, 0, since);
}
