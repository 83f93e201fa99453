/* How to read the values in the events of a function. It is all that is needed to print them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum value_kind {
    VALUE_NONE,    /* the result of a function that has none */
    VALUE_MISSING, /* the compiler has left it nowhere that is known */
    VALUE_ELIDED,  /* it is not captured: only its type is shown */
    VALUE_SIGNED,
    VALUE_UNSIGNED,
    VALUE_BOOL,
    VALUE_CHAR,
    VALUE_FLOAT,
    VALUE_POINTER,
    VALUE_REFERENCE,
    VALUE_STRING,
};

struct value_name {
    const char *name;
    uint64_t value; /* cut to the size of its type */
};

struct value_format {
    const char *name; /* of a parameter, or NULL */
    const char *type; /* or NULL */
    enum value_kind kind;
    uint8_t size;                   /* in bytes: at most 8, or 16 for an integer in two words */
    uint8_t word;                   /* its first, among the event's values */
    const struct value_name *names; /* of an enumeration */
    size_t name_count;
};

/* An event's values are so many words, and then strings, as HANDLER_VALUES records them (see abi/agent.h). */
struct value_layout {
    uint8_t words;
    uint16_t strings; /* a bit for each word that points to one */
};

struct call_format {
    const char *name; /* the function's, without its parameters */
    const struct value_format *parameters;
    size_t parameter_count;
    bool variadic;
    struct value_format result;
    struct value_layout at_entry, at_return;
};
