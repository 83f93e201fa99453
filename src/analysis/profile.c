#include "analysis/profile.h"

enum {
    /* Later threads are grouped by name, or a server with a thread for each request would fill memory. */
    MOST_THREADS = 4096
};

void profile_init(struct profile *profile, struct frame_catalog *catalog)
{
    *profile = (struct profile){.catalog = catalog, .title = "", .measure = "", .source = "", .weight_ns = 1};
    vec_push(&profile->nodes, (struct profile_node){0});
}

void profile_deinit(struct profile *profile)
{
    vec_free(&profile->nodes);
    vec_free(&profile->threads);
    vec_free(&profile->latest);
    map_deinit(&profile->children);
    map_deinit(&profile->weights);
    map_deinit(&profile->thread_indexes);
}

static uint32_t find_thread(struct profile *profile, const struct sample *sample)
{
    struct profile_thread thread = {.pid = sample->pid, .tid = sample->tid};
    uint64_t key = (uint64_t)sample->pid << 32 | (uint32_t)sample->tid;
    const char *name = sample->thread_name;
    if (!map_number(&profile->thread_indexes, key) && profile->threads.count >= MOST_THREADS) {
        name = profile->threads.count < 2 * MOST_THREADS ? name : "";
        key = hash_bytes(name, strlen(name)) | UINT64_C(1) << 63;
        thread.tid = 0;
    }
    if (!map_number(&profile->thread_indexes, key)) {
        vec_push(&profile->threads, thread);
        map_set_number(&profile->thread_indexes, key, profile->threads.count);
    }
    uint32_t index = map_number(&profile->thread_indexes, key) - 1;
    struct profile_thread *known = &profile->threads.items[index];
    if (!known->name || strcmp(known->name, name) != 0)
        known->name = frame_catalog_string(profile->catalog, name);
    return index;
}

static uint32_t find_child(struct profile *profile, uint32_t caller, uint32_t frame)
{
    uint64_t key = (uint64_t)caller << 32 | frame;
    uint32_t node = map_number(&profile->children, key);
    if (!node) {
        node = profile->nodes.count;
        vec_push(&profile->nodes, (struct profile_node){caller, frame});
        map_set_number(&profile->children, key, node);
    }
    return node;
}

/* A stack mostly starts as the one before it did, which saves looking those nodes up. */
static uint32_t find_stack(struct profile *profile, const uint32_t *frames, size_t depth)
{
    u32_vec *path = &profile->latest;
    size_t shared = 0;
    while (shared < MIN(depth, path->count) &&
           profile->nodes.items[path->items[shared]].frame == frames[depth - 1 - shared])
        shared++;
    for (path->count = shared; path->count < depth;)
        vec_push(path, find_child(profile, path->count ? *vec_last(path) : 0, frames[depth - 1 - path->count]));
    return *vec_last(path);
}

void profile_take(void *context, const struct sample *sample)
{
    struct profile *profile = context;
    if (!sample->depth || !sample->weight)
        return;
    uint32_t thread = find_thread(profile, sample);
    uint64_t key = (uint64_t)thread << 32 | find_stack(profile, sample->frames, sample->depth);
    map_set_number(&profile->weights, key, map_number(&profile->weights, key) + sample->weight);
    profile->threads.items[thread].weight += sample->weight;
    profile->total += sample->weight;
    profile->by_state[sample->state] += sample->weight;
    profile->cut += sample->cut ? sample->weight : 0;
}

bool profile_next_stack(const struct profile *profile, struct profile_stack *stack)
{
    const struct map *weights = &profile->weights;
    while (stack->position < weights->capacity && !weights->entries[stack->position].number)
        stack->position++;
    if (stack->position >= weights->capacity) {
        vec_free(&stack->frames);
        return false;
    }
    const struct map_entry *entry = &weights->entries[stack->position++];
    stack->thread = &profile->threads.items[entry->key >> 32];
    stack->weight = entry->number;
    u32_vec *frames = &stack->frames;
    frames->count = 0;
    for (uint32_t node = (uint32_t)entry->key; node; node = profile->nodes.items[node].caller)
        for (uint32_t frame = profile->nodes.items[node].frame; frame;
             frame = profile->catalog->frames.items[frame].inlined_into)
            vec_push(frames, frame);
    for (size_t i = 0; i < frames->count / 2; i++) {
        uint32_t inner = frames->items[i];
        frames->items[i] = frames->items[frames->count - 1 - i];
        frames->items[frames->count - 1 - i] = inner;
    }
    return true;
}
