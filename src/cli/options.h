/* Command lines, described by tables. A row says how an option is spelled, and where in a structure it is stored:
 *
 *     static const struct option_spec rows[] = {
 *         {'m', "max-depth", "N", "show at most N levels", STORE_INTEGER(struct settings, max_depth, 1, 1024)},
 *         {0, "summary", NULL, "print a table", STORE_FLAG(struct settings, summary)},
 *         {0},
 *     };
 *
 * Stored strings point into argv. */
#pragma once

#include "base/error.h"

struct option_spec {
    char letter;       /* or 0 */
    const char *name;  /* without the dashes, or NULL */
    const char *value; /* what the help calls its value; NULL if it takes none */
    const char *help;
    /* Checks `text`, which is NULL for a flag, and stores it in `field`. NULL in the row that ends a table. */
    struct error *(*store)(const struct option_spec *spec, const char *text, void *field);
    size_t offset;
    int64_t least, most;
    const char *const *choices;
};

/* Rows that store into one structure, which lies `offset` bytes into the settings. Commands may share rows. */
struct option_group {
    const char *title;
    const struct option_spec *rows; /* NULL in the group that ends a list */
    size_t offset;
};

/* offsetof(), but it does not compile unless the member has the type `wanted`. */
#define TYPED_OFFSET(type, member, wanted) _Generic(((type *)0)->member, wanted : offsetof(type, member))

#define STORE_FLAG(type, member) .store = store_flag, .offset = TYPED_OFFSET(type, member, bool)
#define STORE_STRING(type, member) .store = store_string, .offset = TYPED_OFFSET(type, member, const char *)
/* The option may be repeated. */
#define STORE_STRINGS(type, member) .store = store_strings, .offset = TYPED_OFFSET(type, member, string_vec)
/* In nanoseconds. */
#define STORE_DURATION(type, member) .store = store_duration, .offset = TYPED_OFFSET(type, member, uint64_t)
#define STORE_INTEGER(type, member, low, high) \
    .store = store_integer, .offset = TYPED_OFFSET(type, member, int), .least = (low), .most = (high)
/* The index of the value in `names`, an array that ends with NULL. */
#define STORE_CHOICE(type, member, names) \
    .store = store_choice, .offset = TYPED_OFFSET(type, member, int), .choices = (names)

struct error *store_flag(const struct option_spec *spec, const char *text, void *field);
struct error *store_string(const struct option_spec *spec, const char *text, void *field);
struct error *store_strings(const struct option_spec *spec, const char *text, void *field);
struct error *store_duration(const struct option_spec *spec, const char *text, void *field);
struct error *store_integer(const struct option_spec *spec, const char *text, void *field);
struct error *store_choice(const struct option_spec *spec, const char *text, void *field);

/* What is on a command line besides its options. */
struct arguments {
    string_vec operands;
    char **launch; /* the words after "--", up to a NULL; NULL without "--" */
    bool help;     /* -h or --help was given, and what follows it was not read */
};

/* Reads `words` up to a NULL. Options and operands come in any order, as -abc, -xVALUE, -x VALUE, --name=VALUE or
 * --name VALUE. Call options_release() afterwards, after a failure too. */
MUST_CHECK struct error *options_parse(const struct option_group *groups, char **words, void *settings,
                                       struct arguments *arguments);
void options_release(const struct option_group *groups, void *settings, struct arguments *arguments);

/* The name that `typed` most likely stands for, or NULL if none is close. */
const char *nearest_name(const char *typed, const char *const *names, size_t count);
