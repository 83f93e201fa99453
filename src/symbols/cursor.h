/* Reads little-endian values from untrusted bytes. A read past the end gives 0 and sets `bad`, which sticks, so a
 * parser may read a whole record and check once. */
#pragma once

#include "base/vec.h"

struct bytes {
    const uint8_t *data;
    size_t size;
};

struct cursor {
    const uint8_t *at;
    size_t left;
    uint64_t address; /* of `at`, for values that are relative to their own place */
    bool bad;
};

static inline struct cursor cursor_over(struct bytes bytes, uint64_t address)
{
    return (struct cursor){.at = bytes.data, .left = bytes.size, .address = address};
}

static inline uint64_t cursor_fail(struct cursor *cursor)
{
    cursor->bad = true;
    cursor->left = 0;
    return 0;
}

static inline bool cursor_skip(struct cursor *cursor, uint64_t size)
{
    if (cursor->bad || size > cursor->left)
        return cursor_fail(cursor);
    if (size)
        cursor->at += size;
    cursor->left -= size;
    cursor->address += size;
    return true;
}

/* Splits off the next `size` bytes. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
    struct cursor part = {.at = cursor->at, .left = size, .address = cursor->address};
    if (!cursor_skip(cursor, size))
        cursor_fail(&part);
    return part;
}

/* `size` is from 1 to 8. */
static inline uint64_t cursor_unsigned(struct cursor *cursor, size_t size)
{
    uint64_t value = 0;
    const uint8_t *from = cursor->at;
    if (cursor_skip(cursor, size))
        memcpy(&value, from, size);
    return value;
}

static inline int64_t cursor_signed(struct cursor *cursor, size_t size)
{
    size_t spare = (64 - 8 * size) % 64;
    return (int64_t)(cursor_unsigned(cursor, size) << spare) >> spare;
}

static inline uint64_t cursor_leb(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    /* Assemblers pad these numbers to align what follows, so a few bytes more than 64 bits need are in order. */
    for (unsigned shift = 0; shift < 16 * 7; shift += 7) {
        uint64_t byte = cursor_unsigned(cursor, 1);
        if (shift < 64)
            value |= (byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return is_signed && (byte & 0x40) && shift + 7 < 64 ? value | UINT64_MAX << (shift + 7) : value;
    }
    return cursor_fail(cursor);
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
    return cursor_leb(cursor, false);
}

static inline int64_t cursor_sleb(struct cursor *cursor)
{
    return (int64_t)cursor_leb(cursor, true);
}

/* "" if it has no terminator. */
static inline const char *cursor_string(struct cursor *cursor)
{
    const char *string = (const char *)cursor->at;
    size_t length = cursor->left ? strnlen(string, cursor->left) : 0;
    return cursor_skip(cursor, length + 1) ? string : "";
}

/* Copies entry `index` of a table, which need not be aligned. False if the table is too short. */
static inline bool table_entry(struct bytes table, uint64_t index, void *entry, size_t size)
{
    if (index >= table.size / size)
        return false;
    memcpy(entry, table.data + index * size, size);
    return true;
}

/* In a table whose last byte is a terminator: the string at `offset`, or "". */
static inline const char *table_string(struct bytes table, uint64_t offset)
{
    return offset < table.size ? (const char *)table.data + offset : "";
}

/* Drops whatever follows the last terminator, as table_string() needs. */
static inline struct bytes terminated(struct bytes table)
{
    while (table.size && table.data[table.size - 1])
        table.size--;
    return table;
}
