/* A hash map from 64-bit keys to values that are not zero: a pointer, or a number. All zeroes is an empty map. */
#pragma once

#include "base/memory.h"

struct map_entry {
    uint64_t key;
    union {
        uint64_t number; /* 0 in a free entry */
        void *pointer;
    };
};

struct map {
    struct map_entry *entries;
    size_t count, capacity;
};

/* 0, or NULL, if the key is absent. */
uint64_t map_number(const struct map *map, uint64_t key);
void *map_pointer(const struct map *map, uint64_t key);

/* These replace an earlier value. */
void map_set_number(struct map *map, uint64_t key, uint64_t number);
void map_set_pointer(struct map *map, uint64_t key, const void *pointer);

void map_remove(struct map *map, uint64_t key);
void map_deinit(struct map *map);

/* Declares `entry`, a pointer to each entry in no order. The map must not change meanwhile. */
#define map_each(entry, map)                                                                                   \
    for (struct map_entry *entry = (map)->entries; entry && entry < (map)->entries + (map)->capacity; entry++) \
        if (entry->number)

uint64_t hash_bytes(const void *bytes, size_t size);
