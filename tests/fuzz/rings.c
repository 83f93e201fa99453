/* The reader of rings, the merge, the threads' bookkeeping and the call tree. The input is what a target writes: a
 * series of 12-byte orders, most of which append a record that is sound enough to get past the first checks. */
#include <sys/mman.h>

#include "analysis/calls.h"
#include "probe/provider.h"
#include "support/fuzz.h"
#include "tracer/heartbeat.h"
#include "tracer/state.h"

enum {
    RINGS = 3,
    FUNCTIONS = 4,
    SITES = FIRST_PROBE_SITE + FUNCTIONS * (EVENT_JUMP_AWAY + 1)
};

struct __attribute__((packed)) order {
    uint8_t kind, ring, site, count;
    uint64_t value;
};

static void append(uint8_t *shared, uint32_t index, uint32_t site, uint64_t time, uint64_t count, uint64_t value)
{
    struct ring *ring = shared_ring(shared, index);
    struct area area = area_at(AREA_SMALL, index);
    site |= count ? RECORD_LONG : 0;
    const uint64_t first[] = {time << 8 | site >> 16, value << 16 | (site & 0xffff), count};
    for (uint64_t i = 0, position = ring->head & ~UINT64_C(7); i < record_size(count) / 8; i++, position += 8) {
        uint64_t word = (i < 3 ? first[i] : (uint8_t)(value >> (i - 3) % 8 * 8)) ^ record_salt(position);
        memcpy(shared + SHARED_DATA + area.offset + position % area.size, &word, sizeof word);
    }
    ring->head += record_size(count);
}

static void obey(struct tracer *tracer, struct buffer *buffer, struct order order, uint64_t time)
{
    uint32_t index = order.ring % RINGS;
    uint8_t *ring = (uint8_t *)shared_ring(buffer->shared, index);
    if (order.kind == 0xff) {
        memcpy(ring + order.site % 32 * 8, &(uint64_t){order.value}, 8);
    } else if (order.kind == 0xfe) {
        memcpy(buffer->shared + order.site % 32 * 8, &(uint64_t){order.value}, 8);
    } else if (order.kind >= 0xf0) {
        drain(tracer);
        if (order.kind % 2)
            threads_review(tracer, buffer);
    } else if (order.kind >= 0xc0) {
        append(buffer->shared, index, order.site, order.kind % 2 ? order.value : time, order.count, order.value);
    } else {
        append(buffer->shared, index, FIRST_PROBE_SITE + order.site % (SITES - FIRST_PROBE_SITE), time, 0, order.value);
    }
}

static void add_meanings(struct probe_set *probes, struct catalog *catalog)
{
    struct probe_file file = {0};
    for (uint32_t function = 0; function < FUNCTIONS; function++) {
        vec_push(&catalog->functions, (struct traced_function){.name = "function", .module = "module"});
        for (int kind = EVENT_ENTER; kind <= EVENT_JUMP_AWAY; kind++)
            add_site(probes, (struct site){0}, (struct site_meaning){.function = function, .kind = kind},
                     (struct site_origin){.file = &file});
    }
    vec_free(&file.sites);
}

static void take_row(void *context, const struct tree_row *row)
{
    (void)context;
    if (row->kind == ROW_LEAF && row->function >= FUNCTIONS)
        abort();
}

static void run(struct tracer *tracer, const uint8_t *data, size_t size)
{
    struct buffer buffer = {.timebase = {.scale = UINT64_C(1) << 32}};
    buffer.shared = mmap(NULL, SHARED_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *shared_header(buffer.shared) =
        (struct shared_header){.magic = SHARED_MAGIC, .owner = heartbeat_owner(), .rings_used = RINGS};
    vec_push(&tracer->buffers, &buffer);
    for (uint32_t i = 0; i < RINGS; i++) {
        *shared_ring(buffer.shared, i) = (struct ring){.head = ring_origin(i), .mask = area_at(AREA_SMALL, i).size - 1};
        append(buffer.shared, i, SITE_THREAD, 0, sizeof(struct thread_record) / 8, i << 8);
    }
    struct order order;
    for (size_t at = 0; at + sizeof order <= size && !tracer->damaged; at += sizeof order)
        obey(tracer, &buffer, *(struct order *)memcpy(&order, data + at, sizeof order), at);
    while (drain(tracer))
        continue;
    threads_end(tracer, &buffer);
    vec_each (feed, &buffer.feeds)
        free(*feed);
    vec_free(&buffer.feeds);
    vec_free(&tracer->buffers);
    munmap(buffer.shared, SHARED_SIZE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(catalog_deinit) struct catalog catalog = {0};
    struct tracer tracer = {.timebase = {.scale = UINT64_C(1) << 32}};
    if (failed(probe_set_create(&(struct probe_request){0}, &catalog, &tracer.probes)))
        abort();
    add_meanings(tracer.probes, &catalog);
    struct calls *calls = calls_create(&catalog, (struct call_options){.take_row = take_row});
    tracer.sink = calls_sink(calls);
    run(&tracer, data, size);
    calls_finish(calls, size);
    calls_destroy(calls);
    probe_set_destroy(tracer.probes);
    vec_free(&tracer.queue);
    error_free(tracer.failure);
    return 0;
}
