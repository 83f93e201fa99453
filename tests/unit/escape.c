/* Escaping, with libc's UTF-8 decoder as the judge of what comes out. */
#include <locale.h>
#include <wchar.h>

#include "base/escape.h"
#include "support/unit.h"

#define assert_escapes(escape, input, expected)             \
    do {                                                    \
        AUTO_TEXT struct text text_ = {0};                  \
        escape(&text_, input, sizeof(input) - 1);           \
        assert_string_equal(text_string(&text_), expected); \
    } while (0)

TEST(printable_text_is_unchanged)
{
    assert_escapes(escape_terminal, "", "");
    assert_escapes(escape_terminal, "a<b>\"\\ é 日本 😀", "a<b>\"\\ é 日本 😀");
}

TEST(terminal_controls_become_escapes)
{
    assert_escapes(escape_terminal, "\x1b[2J\n\t\0\x7f", "\\x1b[2J\\n\\t\\x00\\x7f");
    assert_escapes(escape_terminal, "\xc2\x9b", "\\u009b");
    assert_escapes(escape_terminal, "\xe2\x80\xae\xe2\x80\xac", "\\u202e\\u202c");
}

TEST(broken_sequences_are_shown_by_byte)
{
    assert_escapes(escape_terminal, "\xc0\xaf", "\\xc0\\xaf");                   /* too long a form */
    assert_escapes(escape_terminal, "\xed\xa0\x80", "\\xed\\xa0\\x80");          /* a surrogate */
    assert_escapes(escape_terminal, "\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"); /* past U+10FFFF */
    assert_escapes(escape_terminal, "\xe6\x97", "\\xe6\\x97");                   /* cut short */
}

TEST(quoted_forms_escape_their_quotes)
{
    assert_escapes(escape_quoted, "a\"b\\\1", "\"a\\\"b\\\\\\x01\"");
    assert_escapes(escape_json_bytes, "a\"b\\\1\xff", "\"a\\\"b\\\\\\u0001\\ufffd\"");
    AUTO_TEXT struct text text = {0};
    escape_json(&text, NULL);
    assert_string_equal(text_string(&text), "null");
}

static size_t random_bytes(uint64_t *seed, char *bytes, size_t room)
{
    static const char telling[] = "\"\\\n\x1b\xc2\xe2\xf0\xed\x80\x9f\xa8\xbfxu";
    size_t size = random_below(seed, room);
    for (size_t i = 0; i < size; i++)
        bytes[i] =
            (char)(random_below(seed, 4) ? telling[random_below(seed, sizeof telling)] : (char)random_next(seed));
    return size;
}

static void assert_inert_utf8(const struct text *text)
{
    mbstate_t decoder = {0};
    for (size_t at = 0, length; at < text->count; at += length) {
        wchar_t point;
        length = mbrtowc(&point, text->items + at, text->count - at, &decoder);
        assert_in_range(length, 1, 4);
        assert_true(point >= 0x20 && (point < 0x7f || point >= 0xa0) && point != 0x2028 && point != 0x202e);
    }
}

TEST(any_bytes_become_one_inert_line)
{
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    void (*escapes[])(struct text *, const char *, size_t) = {escape_terminal, escape_quoted, escape_json_bytes};
    uint64_t seed = 1;
    for (int round = 0; round < 30000; round++) {
        char bytes[16];
        AUTO_TEXT struct text text = {0};
        escapes[round % 3](&text, bytes, random_bytes(&seed, bytes, sizeof bytes));
        assert_inert_utf8(&text);
    }
}

/* Undoes the escape at `*cursor`, which points after its backslash. */
static void unescape(const char **cursor, struct text *into)
{
    char letter = *(*cursor)++, digits[5] = {0}, encoded[8];
    size_t count = letter == 'x' ? 2 : letter == 'u' ? 4 : 0;
    long number = strtol(memcpy(digits, *cursor, count), NULL, 16);
    *cursor += count;
    if (letter == 'u')
        text_add_bytes(into, encoded, wcrtomb(encoded, (wchar_t)number, &(mbstate_t){0}));
    else
        text_add_char(into, (char)(count           ? number
                                   : letter == 'n' ? '\n'
                                   : letter == 't' ? '\t'
                                   : letter == 'r' ? '\r'
                                                   : letter));
}

TEST(quoting_loses_nothing)
{
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    uint64_t seed = 2;
    for (int round = 0; round < 20000; round++) {
        char bytes[16];
        size_t size = random_bytes(&seed, bytes, sizeof bytes);
        AUTO_TEXT struct text quoted = {0}, back = {0};
        escape_quoted(&quoted, bytes, size);
        const char *cursor = text_string(&quoted) + 1;
        while (*cursor != '"') {
            if (*cursor++ == '\\')
                unescape(&cursor, &back);
            else
                text_add_char(&back, cursor[-1]);
        }
        assert_string_equal(cursor, "\"");
        assert_int_equal(back.count, size);
        assert_memory_equal(text_string(&back), bytes, size);
    }
}

RUN_TESTS(cmocka_unit_test(printable_text_is_unchanged), cmocka_unit_test(terminal_controls_become_escapes),
          cmocka_unit_test(broken_sequences_are_shown_by_byte), cmocka_unit_test(quoted_forms_escape_their_quotes),
          cmocka_unit_test(any_bytes_become_one_inert_line), cmocka_unit_test(quoting_loses_nothing))
