#include "base/text.h"

#include <stdio.h>

void text_add_vformat(struct text *text, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    vec_reserve(text, text->count + 64);
    size_t room = text->capacity - text->count;
    int length = vsnprintf(text->items + text->count, room, format, arguments);
    if (length > 0 && (size_t)length >= room) {
        vec_reserve(text, text->count + length + 1);
        vsnprintf(text->items + text->count, (size_t)length + 1, format, again);
    }
    va_end(again);
    text->count += MAX(length, 0);
}

void text_add_format(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_add_vformat(text, format, arguments);
    va_end(arguments);
}

/* Writes backwards from `end`, with a point before the last `decimals` digits. */
static void put_digits(char *end, uint64_t number, int decimals)
{
    do {
        *--end = (char)('0' + number % 10);
        number /= 10;
        if (--decimals == 0)
            *--end = '.';
    } while (number || decimals >= 0);
}

/* Fills a field from its end, in place: reading back bytes that were just written one by one would stall. */
static char *add_field(struct text *text, size_t length, size_t width)
{
    text_add_repeated(text, ' ', MAX(length, width));
    return text->items + text->count;
}

static size_t count_digits(uint64_t number)
{
    size_t count = 1;
    for (; number >= 10; number /= 10)
        count++;
    return count;
}

void text_add_number(struct text *text, uint64_t number, size_t width)
{
    put_digits(add_field(text, count_digits(number), width), number, 0);
}

void text_add_duration(struct text *text, uint64_t ns, size_t width)
{
    int dropped = 0; /* digits, to leave three */
    uint64_t kept = ns;
    for (uint64_t scale = 10; kept >= 1000 && dropped < 9; scale *= 10, dropped++)
        kept = ns / scale + (ns % scale >= scale / 2);
    int unit = (dropped + 2) / 3, decimals = (3 - dropped % 3) % 3;
    char *end = add_field(text, count_digits(kept) + (decimals > 0) + (unit < 3 ? 3 : 2), width);
    *--end = 's';
    if (unit < 3)
        *--end = "num"[unit];
    put_digits(end - 1, kept, decimals);
}

const char *text_string(struct text *text)
{
    vec_reserve(text, text->count + 1);
    text->items[text->count] = '\0';
    return text->items;
}

char *text_take(struct text *text)
{
    text_string(text);
    text->count = text->capacity = 0;
    return TAKE(text->items);
}

char *format_string(const char *format, ...)
{
    struct text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_add_vformat(&text, format, arguments);
    va_end(arguments);
    return text_take(&text);
}

bool ends_with(const char *string, const char *suffix)
{
    size_t length = strlen(string), tail = strlen(suffix);
    return length >= tail && equal(string + length - tail, suffix);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

unsigned edit_distance(const char *a, const char *b)
{
    enum {
        LONGEST = 127
    };
    size_t height = strnlen(a, LONGEST), width = strnlen(b, LONGEST);
    unsigned rows[3][LONGEST + 1] = {{0}};
    for (size_t j = 0; j <= width; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= height; i++) {
        unsigned *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= width; j++) {
            row[j] = MIN(MIN(above[j], row[j - 1]) + 1, above[j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[height % 3][width];
}
