/* Lays help out for a terminal of 80 columns. The tables that it reads are ASCII. */
#include "cli/help.h"

enum {
    WIDTH = 80,
    COMMAND_COLUMN = 12,
    OPTION_COLUMN = 28,
    MEANING_COLUMN = 6
};

static size_t current_column(const struct text *text)
{
    const char *newline = text->count ? memrchr(text->items, '\n', text->count) : NULL;
    return newline ? (size_t)(text->items + text->count - newline - 1) : text->count;
}

/* Adds `words` and a newline, wrapped between column `indent` and the right margin. Keeps their own newlines. */
static void add_wrapped(struct text *into, const char *words, size_t indent)
{
    if (current_column(into) && current_column(into) + 2 > indent)
        text_add_char(into, '\n');
    while (*words) {
        size_t length = strcspn(words, " \n"), column = current_column(into);
        if (column > indent && column + 1 + length > WIDTH) {
            text_add_char(into, '\n');
            column = 0;
        }
        if (length)
            text_add_repeated(into, ' ', column > indent ? 1 : indent - column);
        text_add_bytes(into, words, length);
        words += length;
        if (*words && *words++ == '\n')
            text_add_char(into, '\n');
    }
    text_add_char(into, '\n');
}

static void add_example(struct text *into, const struct example *example)
{
    text_add_format(into, "  %s\n", example->line);
    add_wrapped(into, example->meaning, MEANING_COLUMN);
}

static void add_option(struct text *into, const struct option_spec *spec)
{
    if (spec->letter)
        text_add_format(into, "  -%c%s", spec->letter, spec->name ? ", " : "");
    if (spec->name)
        text_add_format(into, "%s--%s", spec->letter ? "" : "      ", spec->name);
    if (spec->value)
        text_add_format(into, " %s", spec->value);
    AUTO_TEXT struct text help = {0};
    text_add(&help, spec->help);
    for (size_t i = 0; spec->choices && spec->choices[i]; i++)
        text_add_format(&help, "%s%s%s", i ? ", " : " (", spec->choices[i], spec->choices[i + 1] ? "" : ")");
    add_wrapped(into, text_string(&help), OPTION_COLUMN);
}

void help_command(struct text *into, const struct command *command)
{
    text_add_format(into, "sonde %s: %s\n\nExamples:\n", command->name, command->summary);
    for (size_t i = 0; i < COUNT_OF(command->examples) && command->examples[i].line; i++)
        add_example(into, &command->examples[i]);
    text_add_format(into, "\nUsage: sonde %s %s\n", command->name, command->usage);
    if (command->details) {
        text_add_char(into, '\n');
        add_wrapped(into, command->details, 0);
    }
    for (const struct option_group *group = command->options; group->rows; group++) {
        text_add_format(into, "\n%s:\n", group->title ? group->title : "Options");
        for (const struct option_spec *spec = group->rows; spec->store; spec++)
            add_option(into, spec);
    }
}

void help_overview(struct text *into, const struct command *const *commands)
{
    text_add(into, "sonde: look inside a running process, without root, a rebuild or a restart\n\nExamples:\n");
    for (size_t i = 0; commands[i]; i++)
        add_example(into, &commands[i]->examples[0]);
    text_add(into, "\nUsage: sonde COMMAND [OPTIONS]\n\nCommands:\n");
    for (size_t i = 0; commands[i]; i++) {
        text_add_format(into, "  %s", commands[i]->name);
        add_wrapped(into, commands[i]->summary, COMMAND_COLUMN);
    }
    text_add(into, "\n'sonde COMMAND --help' explains a command. 'sonde --version' gives the version.\n"
                   "Exit status: 0 done, 1 failed, 2 wrong usage; after --, the command's own.\n");
}
