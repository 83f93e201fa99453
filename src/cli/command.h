/* A command of sonde, as data. Each is defined in a file of its own, and listed here and in main.c. */
#pragma once

#include "base/text.h"
#include "cli/options.h"

enum {
    EXIT_USAGE = 2
};

/* One run of a command. */
struct invocation {
    void *settings; /* the defaults, with the options stored over them */
    string_vec operands;
    char **launch;   /* the command after "--", up to a NULL and never empty; or NULL */
    int exit_status; /* what sonde exits with unless the command fails; 0 at first */
};

struct example {
    const char *line, *meaning;
};

struct command {
    const char *name;
    const char *summary;            /* one line, in lower case with no full stop */
    const char *usage;              /* what follows "sonde NAME" */
    const char *details;            /* paragraphs for the help, which wraps them; or NULL */
    struct example examples[8];     /* up to the first empty one */
    struct option_group options[6]; /* likewise */
    size_t settings_size;
    const void *defaults; /* NULL means all zeroes */
    size_t least_operands, most_operands;
    bool launches; /* if not, the words after "--" are operands */
    /* An error is printed, and sonde exits with 1, or with 2 if it went through wrong_usage(). */
    struct error *(*run)(struct invocation *invocation);
};

/* The `code` of an error that is the user's mistake on the command line. It is no errno value. */
enum {
    WRONG_USAGE = -1
};

static inline struct error *wrong_usage(struct error *error)
{
    return error_code(error, WRONG_USAGE);
}

extern const struct command profile_command, calls_command, lines_command, list_command, doctor_command, clean_command;
