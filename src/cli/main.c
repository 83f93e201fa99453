/* Picks the command, reads its options, runs it, and turns the outcome into an exit status. */
#include "base/out.h"
#include "cli/help.h"

/* In the order of the help. */
static const struct command *const commands[] = {
    &profile_command, &calls_command, &lines_command, &list_command, &doctor_command, &clean_command, NULL,
};

static struct error *print(const struct text *text)
{
    struct out out;
    TRY(out_open(&out, NULL));
    text_add_bytes(&out.text, text->items, text->count);
    return out_close(&out);
}

/* `command` NULL gives the overview. */
static struct error *print_help(const struct command *command)
{
    AUTO_TEXT struct text text = {0};
    if (command)
        help_command(&text, command);
    else
        help_overview(&text, commands);
    return print(&text);
}

static struct error *print_version(void)
{
    AUTO_TEXT struct text text = {0};
    text_add(&text, "sonde " SONDE_VERSION "\n");
    return print(&text);
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; commands[i]; i++)
        if (equal(commands[i]->name, name))
            return commands[i];
    return NULL;
}

/* `typed` is NULL if the command line is empty. */
static struct error *no_such_command(const char *typed)
{
    AUTO_VEC string_vec names = {0};
    AUTO_TEXT struct text list = {0};
    for (size_t i = 0; commands[i]; i++) {
        vec_push(&names, commands[i]->name);
        text_add_format(&list, "%s%s", i ? ", " : "", commands[i]->name);
    }
    vec_push(&names, "--help");
    vec_push(&names, "--version");
    struct error *error = typed ? error_new("unknown command '%s'", typed) : error_new("no command given");
    const char *nearest = typed ? nearest_name(typed, names.items, names.count) : NULL;
    if (nearest)
        error_remedy(error, "did you mean %s?", nearest);
    error_remedy(error, "the commands are: %s", text_string(&list));
    return wrong_usage(error_remedy(error, "for examples, see:  sonde --help"));
}

static struct error *check_operands(const struct command *command, struct arguments *arguments)
{
    if (!command->launches)
        for (char **word = TAKE(arguments->launch); word && *word; word++)
            vec_push(&arguments->operands, *word);
    if (arguments->launch && !arguments->launch[0])
        return error_new("-- must be followed by the command to launch");
    if (arguments->operands.count < command->least_operands)
        return error_new("an operand is missing");
    if (arguments->operands.count <= command->most_operands)
        return NULL;
    const char *extra = arguments->operands.items[command->most_operands];
    struct error *error = error_new("unexpected operand '%s'", extra);
    if (*extra && !extra[strspn(extra, "0123456789")])
        return error_remedy(error, "to name a process, write:  -p %s", extra);
    if (command->launches && !arguments->launch)
        return error_remedy(error, "to launch it, write:  sonde %s -- %s ...", command->name, extra);
    return error;
}

static struct error *run_parsed(const struct command *command, void *settings, struct arguments *arguments, int *status)
{
    if (arguments->help)
        return print_help(command);
    TRY(wrong_usage(check_operands(command, arguments)));
    struct invocation invocation = {settings, arguments->operands, arguments->launch, EXIT_SUCCESS};
    TRY(command->run(&invocation));
    *status = invocation.exit_status;
    return NULL;
}

static struct error *run_command(const struct command *command, char **words, int *status)
{
    AUTO_FREE void *settings = allocate(1, command->settings_size);
    if (command->defaults)
        memcpy(settings, command->defaults, command->settings_size);
    struct arguments arguments;
    struct error *error = wrong_usage(options_parse(command->options, words, settings, &arguments));
    if (!error)
        error = run_parsed(command, settings, &arguments, status);
    options_release(command->options, settings, &arguments);
    if (error && error->code == WRONG_USAGE) {
        error_remedy(error, "usage:  sonde %s %s", command->name, command->usage);
        error_remedy(error, "for examples, see:  sonde %s --help", command->name);
    }
    return error;
}

static struct error *dispatch(char **words, int *status)
{
    if (!words[0])
        return no_such_command(NULL);
    if (equal(words[0], "--version") || equal(words[0], "-V"))
        return print_version();
    bool help = equal(words[0], "--help") || equal(words[0], "-h") || equal(words[0], "help");
    const char *name = words[help];
    if (!name)
        return print_help(NULL);
    const struct command *command = find_command(name);
    if (!command)
        return no_such_command(name);
    return help ? print_help(command) : run_command(command, words + 1, status);
}

int main(int argc, char **argv)
{
    int status = EXIT_SUCCESS;
    struct error *error = dispatch(argv + (argc > 0), &status);
    if (error) {
        status = error->code == WRONG_USAGE ? EXIT_USAGE : EXIT_FAILURE;
        error_report(error);
    }
    return status;
}
