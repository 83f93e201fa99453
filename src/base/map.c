/* Open addressing with linear probing, at most half full. Removal shifts entries back, so there are no tombstones. */
#include "base/map.h"

static size_t home_of(const struct map *map, uint64_t key)
{
    return (key * 0x9e3779b97f4a7c15) >> (64 - __builtin_ctzll(map->capacity));
}

/* The key's entry, or the free one where it would go. */
static struct map_entry *find(const struct map *map, uint64_t key)
{
    size_t at = home_of(map, key);
    while (map->entries[at].number && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

uint64_t map_number(const struct map *map, uint64_t key)
{
    return map->count ? find(map, key)->number : 0;
}

void *map_pointer(const struct map *map, uint64_t key)
{
    return map->count ? find(map, key)->pointer : NULL;
}

static void grow(struct map *map)
{
    struct map old = *map;
    map->capacity = MAX(2 * old.capacity, 16);
    map->entries = NEW_ARRAY(struct map_entry, map->capacity);
    map_each (entry, &old)
        *find(map, entry->key) = *entry;
    free(old.entries);
}

static void set(struct map *map, struct map_entry fresh)
{
    if (2 * (map->count + 1) > map->capacity)
        grow(map);
    struct map_entry *entry = find(map, fresh.key);
    map->count += !entry->number;
    *entry = fresh;
}

void map_set_number(struct map *map, uint64_t key, uint64_t number)
{
    set(map, (struct map_entry){.key = key, .number = number});
}

void map_set_pointer(struct map *map, uint64_t key, const void *pointer)
{
    set(map, (struct map_entry){.key = key, .pointer = (void *)pointer});
}

void map_remove(struct map *map, uint64_t key)
{
    if (!map_number(map, key))
        return;
    size_t mask = map->capacity - 1, hole = find(map, key) - map->entries;
    for (size_t at = (hole + 1) & mask; map->entries[at].number; at = (at + 1) & mask) {
        size_t displacement = (at - home_of(map, map->entries[at].key)) & mask;
        if (displacement >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].number = 0;
    map->count--;
}

void map_deinit(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}

uint64_t hash_bytes(const void *bytes, size_t size)
{
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
    return hash;
}
