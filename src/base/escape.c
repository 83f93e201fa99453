#include "base/escape.h"

enum {
    BROKEN = -1
};

/* Decodes one character. A byte that starts no valid sequence gives BROKEN, with a length of 1. */
static int32_t decode(const uint8_t *bytes, size_t size, size_t *length)
{
    static const int32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    *length = 1;
    if (bytes[0] < 0x80)
        return bytes[0];
    size_t wanted = bytes[0] >= 0xf8 ? 0 : bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : bytes[0] >= 0xc0 ? 2 : 0;
    if (!wanted || wanted > size)
        return BROKEN;
    int32_t point = bytes[0] & (0x7f >> wanted);
    for (size_t i = 1; i < wanted; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return BROKEN;
        point = point << 6 | (bytes[i] & 0x3f);
    }
    if (point < smallest[wanted] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
        return BROKEN;
    *length = wanted;
    return point;
}

static bool printable(int32_t point)
{
    bool control = point < 0x20 || (point >= 0x7f && point < 0xa0);
    bool breaks_or_reorders = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    return !control && !breaks_or_reorders;
}

enum dialect {
    TERMINAL,
    QUOTED,
    JSON
};

static void add_escape(struct text *into, enum dialect dialect, int32_t point, uint8_t byte)
{
    static const char plain[] = "\n\t\r\"\\", letters[] = "ntr\"\\";
    const char *known = point > 0 && point < 0x80 ? strchr(plain, point) : NULL;
    if (known)
        text_add_format(into, "\\%c", letters[known - plain]);
    else if (dialect == JSON)
        text_add_format(into, "\\u%04x", point == BROKEN ? 0xfffd : point);
    else if (point < 0x80)
        text_add_format(into, "\\x%02x", byte);
    else
        text_add_format(into, "\\u%04x", point);
}

static void escape(struct text *into, enum dialect dialect, const char *bytes, size_t size)
{
    size_t copied = 0, length;
    if (dialect != TERMINAL)
        text_add_char(into, '"');
    for (size_t at = 0; at < size; at += length) {
        int32_t point = decode((const uint8_t *)bytes + at, size - at, &length);
        if (printable(point) && (dialect == TERMINAL || (point != '"' && point != '\\')))
            continue;
        text_add_bytes(into, bytes + copied, at - copied);
        add_escape(into, dialect, point, bytes[at]);
        copied = at + length;
    }
    if (size > copied)
        text_add_bytes(into, bytes + copied, size - copied);
    if (dialect != TERMINAL)
        text_add_char(into, '"');
}

void escape_terminal(struct text *into, const char *bytes, size_t size)
{
    escape(into, TERMINAL, bytes, size);
}

void escape_quoted(struct text *into, const char *bytes, size_t size)
{
    escape(into, QUOTED, bytes, size);
}

void escape_json_bytes(struct text *into, const char *bytes, size_t size)
{
    escape(into, JSON, bytes, size);
}

void escape_json(struct text *into, const char *string)
{
    if (string)
        escape(into, JSON, string, strlen(string));
    else
        text_add(into, "null");
}
