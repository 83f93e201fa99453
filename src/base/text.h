/* A string that grows, and small helpers for strings. All zeroes is an empty text. */
#pragma once

#include <stdarg.h>

#include "base/vec.h"

struct text {
    char *items; /* terminated only by text_string() and text_take() */
    size_t count, capacity;
};

#define AUTO_TEXT CLEANUP(free_pointee)

static inline void text_add_bytes(struct text *text, const void *bytes, size_t size)
{
    vec_append(text, bytes, size);
}

static inline void text_add(struct text *text, const char *string)
{
    text_add_bytes(text, string, strlen(string));
}

static inline void text_add_char(struct text *text, char character)
{
    vec_push(text, character);
}

static inline void text_add_repeated(struct text *text, char character, size_t times)
{
    vec_reserve(text, text->count + times);
    memset(text->items + text->count, character, times);
    text->count += times;
}

void text_add_format(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void text_add_vformat(struct text *text, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
/* In decimal, right-aligned in at least `width` columns. */
void text_add_number(struct text *text, uint64_t number, size_t width);
/* As "812 ns", "1.25 us", "40.1 ms" or "2.00 s", right-aligned in at least `width` columns. */
void text_add_duration(struct text *text, uint64_t ns, size_t width);

/* Valid until the text changes. */
const char *text_string(struct text *text);
/* The caller frees the result. The text is left empty. */
char *text_take(struct text *text);

/* The caller frees the result. */
char *format_string(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));

static inline bool equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static inline bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *string, const char *suffix);
/* What follows the last slash. */
const char *path_name(const char *path);
/* "s" unless `count` is 1. */
const char *plural(uint64_t count);
/* Insertions, deletions, changes and swaps of neighbours from `a` to `b`. Only their first 127 bytes count. */
unsigned edit_distance(const char *a, const char *b);
