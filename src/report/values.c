#include "report/values.h"

#include <math.h>
#include <stdio.h>

#include "abi/agent.h"
#include "base/escape.h"

enum {
    WORD = sizeof(uint64_t),
    STRING_BITS = 16,
};

struct captured_string {
    const char *bytes;
    size_t size;
    uint64_t flags;
};

bool row_has_arguments(const struct call_format *call, const struct tree_row *row)
{
    return call && !row->inlined && (row->kind == ROW_OPEN || row->kind == ROW_LEAF) &&
           row->arguments.count >= call->at_entry.words;
}

bool row_has_result(const struct call_format *call, const struct tree_row *row)
{
    return call && !row->inlined && call->result.kind != VALUE_NONE && row->result.count &&
           row->result.count >= call->at_return.words;
}

static bool find_string(struct shown_value value, struct captured_string *string)
{
    size_t at = value.layout.words;
    for (unsigned word = 0; word <= value.format->word && word < STRING_BITS && at < value.values.count; word++) {
        if (!(value.layout.strings >> word & 1))
            continue;
        uint64_t heading = value.values.words[at++];
        *string =
            (struct captured_string){(const char *)(value.values.words + at), heading & STRING_LENGTH_MASK, heading};
        at += (string->size + WORD - 1) / WORD;
        if (word == value.format->word)
            return at <= value.values.count;
    }
    return false;
}

/* What a register holds beyond the size of the type is arbitrary. */
static uint64_t bits_of(struct shown_value value)
{
    uint64_t word = value.values.words[value.format->word];
    return value.format->size < WORD ? word & ((UINT64_C(1) << 8 * value.format->size) - 1) : word;
}

static void add_integer(struct text *text, struct shown_value value)
{
    unsigned width = 8 * value.format->size;
    unsigned __int128 number = bits_of(value), sign = (unsigned __int128)1 << (width - 1);
    if (value.format->size > WORD)
        number |= (unsigned __int128)value.values.words[value.format->word + 1] << 8 * WORD;
    if (value.format->kind == VALUE_SIGNED && (number & sign)) {
        text_add_char(text, '-');
        number = sign - (number ^ sign);
    }
    char digits[40], *first = digits + sizeof digits;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    text_add_bytes(text, first, digits + sizeof digits - first);
}

static double float_of(struct shown_value value)
{
    union {
        uint64_t bits;
        float single;
        double full;
    } as = {bits_of(value)};
    return value.format->size == sizeof as.single ? as.single : as.full;
}

/* With no more digits than it takes to read the same number back. */
static void add_float(struct text *text, struct shown_value value)
{
    bool single = value.format->size == sizeof(float);
    double number = float_of(value);
    char digits[32];
    for (int precision = single ? 6 : 15; precision <= 17; precision++)
        if (snprintf(digits, sizeof digits, "%.*g", precision, number) < 0 ||
            (single ? strtof(digits, NULL) : strtod(digits, NULL)) == number)
            break;
    text_add(text, digits);
    if (!digits[strspn(digits, "-0123456789")])
        text_add(text, ".0");
}

static void add_character(struct text *text, char character)
{
    text_add_char(text, '\'');
    if (character == '\'' || character == '\\')
        text_add_format(text, "\\%c", character);
    else
        escape_terminal(text, &character, 1);
    text_add_char(text, '\'');
}

static void add_pointer(struct text *text, struct shown_value value)
{
    struct captured_string string;
    bool captured = value.format->kind == VALUE_STRING && find_string(value, &string);
    if (!bits_of(value)) {
        text_add(text, "NULL");
    } else if (captured && !(string.flags & STRING_UNREADABLE)) {
        escape_quoted(text, string.bytes, string.size);
        text_add(text, string.flags & STRING_CUT ? "..." : "");
    } else {
        text_add_format(text, "%s0x%lx%s", value.format->kind == VALUE_REFERENCE ? "@" : "", bits_of(value),
                        captured ? " <unreadable>" : "");
    }
}

static bool add_enumerator(struct text *text, struct shown_value value)
{
    for (const struct value_name *name = value.format->names;
         name && name < value.format->names + value.format->name_count; name++) {
        if (name->value == bits_of(value)) {
            escape_terminal(text, name->name, strlen(name->name));
            return true;
        }
    }
    return false;
}

void add_value_text(struct text *text, struct shown_value value)
{
    const char *type = value.format->type ? value.format->type : "?";
    switch (value.format->kind) {
    case VALUE_NONE:
    case VALUE_MISSING:
        text_add(text, "<optimised out>");
        break;
    case VALUE_ELIDED:
        text_add_char(text, '<');
        escape_terminal(text, type, strlen(type));
        text_add_char(text, '>');
        break;
    case VALUE_SIGNED:
    case VALUE_UNSIGNED:
        if (!add_enumerator(text, value))
            add_integer(text, value);
        break;
    case VALUE_BOOL:
        text_add(text, bits_of(value) & 1 ? "true" : "false");
        break;
    case VALUE_CHAR:
        add_character(text, (char)bits_of(value));
        break;
    case VALUE_FLOAT:
        add_float(text, value);
        break;
    case VALUE_POINTER:
    case VALUE_REFERENCE:
    case VALUE_STRING:
        add_pointer(text, value);
        break;
    }
}

static void add_plain_json(struct text *text, struct shown_value value)
{
    enum value_kind kind = value.format->kind;
    struct captured_string string;
    if (kind <= VALUE_ELIDED || (kind == VALUE_FLOAT && !isfinite(float_of(value))))
        return;
    if (kind == VALUE_STRING && bits_of(value) && (!find_string(value, &string) || (string.flags & STRING_UNREADABLE)))
        return;
    text_add(text, ", \"value\": ");
    if (kind == VALUE_FLOAT || kind == VALUE_BOOL) {
        add_value_text(text, value);
    } else if (kind != VALUE_STRING) {
        add_integer(text, value);
    } else if (!bits_of(value)) {
        text_add(text, "null");
    } else {
        escape_json_bytes(text, string.bytes, string.size);
        text_add(text, string.flags & STRING_CUT ? ", \"cut\": true" : "");
    }
}

void add_value_json(struct text *text, struct shown_value value)
{
    AUTO_TEXT struct text shown = {0};
    add_value_text(&shown, value);
    text_add_char(text, '{');
    if (value.format->name) {
        text_add(text, "\"name\": ");
        escape_json(text, value.format->name);
        text_add(text, ", ");
    }
    text_add(text, "\"type\": ");
    escape_json(text, value.format->type);
    text_add(text, ", \"text\": ");
    escape_json_bytes(text, shown.items, shown.count);
    add_plain_json(text, value);
    text_add_char(text, '}');
}
