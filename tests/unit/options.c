/* The command-line parser and the help, on a made-up command. */
#include "cli/help.h"
#include "support/unit.h"

struct shared {
    uint64_t duration;
    int mode;
};

struct settings {
    bool summary, verbose;
    const char *output;
    string_vec patterns;
    int depth;
    struct shared shared;
};

static const char *const modes[] = {"wait", "drop", NULL};

static const struct option_spec own_rows[] = {
    {'s', "summary", NULL, "print a table", STORE_FLAG(struct settings, summary)},
    {'v', NULL, NULL, "say more", STORE_FLAG(struct settings, verbose)},
    {'o', "output", "FILE", "write there", STORE_STRING(struct settings, output)},
    {'F', "function", "PATTERN", "a sentence that is far too long for the rest of one line, and so goes on in the next",
     STORE_STRINGS(struct settings, patterns)},
    {'m', "max-depth", "N", "levels", STORE_INTEGER(struct settings, depth, -1, 100)},
    {0},
};

static const struct option_spec shared_rows[] = {
    {0, "duration", "TIME", "stop by itself", STORE_DURATION(struct shared, duration)},
    {0, "on-full", "MODE", "when full", STORE_CHOICE(struct shared, mode, modes)},
    {0},
};

static const struct command command = {
    .name = "try",
    .summary = "made up",
    .usage = "[FILE]",
    .examples = {{"sonde try -s", "a table"}},
    .options = {{"Options", own_rows, 0}, {"Shared", shared_rows, offsetof(struct settings, shared)}},
};

static struct settings settings;
static struct arguments arguments;

static struct error *parse(char **words)
{
    options_release(command.options, &settings, &arguments);
    settings = (struct settings){0};
    return options_parse(command.options, words, &settings, &arguments);
}

#define PARSE(...)                                   \
    ({                                               \
        static char *words_[] = {__VA_ARGS__, NULL}; \
        parse(words_);                               \
    })

TEST(every_spelling_of_a_value_works)
{
    assert_succeeds(PARSE("-Fa", "-F", "b", "--function=c=d", "--function", "-e", "-svFf"));
    const char *expected[] = {"a", "b", "c=d", "-e", "f"};
    assert_int_equal(settings.patterns.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(settings.patterns.items[i], expected[i]);
    assert_true(settings.summary && settings.verbose);
}

TEST(operands_and_options_mix)
{
    assert_succeeds(PARSE("one", "-m", "-1", "-", "--duration", "2ms", "--on-full=drop", "two", "-o", "a", "-ob"));
    assert_int_equal(arguments.operands.count, 3);
    assert_string_equal(arguments.operands.items[1], "-");
    assert_int_equal(settings.depth, -1);
    assert_int_equal(settings.shared.duration, 2000000);
    assert_int_equal(settings.shared.mode, 1);
    assert_string_equal(settings.output, "b");
    assert_null(arguments.launch);
}

TEST(what_follows_two_dashes_is_left_alone)
{
    assert_succeeds(PARSE("-v", "--", "ls", "-s", "--help", "--"));
    assert_false(settings.summary || arguments.help);
    assert_string_equal(arguments.launch[0], "ls");
    assert_string_equal(arguments.launch[3], "--");
    assert_null(arguments.launch[4]);
}

TEST(help_ends_the_parse)
{
    assert_succeeds(PARSE("-sh", "--nonsense"));
    assert_true(arguments.help);
}

TEST(bad_values_name_their_option)
{
    assert_fails_with(PARSE("-m", "101"), "-m: '101' is not a whole number from -1 to 100");
    assert_fails_with(PARSE("--max-depth=3x"), "--max-depth: '3x' is not");
    assert_fails_with(PARSE("--max-depth="), "'' is not");
    assert_fails_with(PARSE("-m99999999999999999999"), "is not a whole number");
    assert_fails_with(PARSE("--duration", "soon"), "--duration: 'soon' is not a duration");
    assert_fails_with(PARSE("--on-full", "dorp"), "not one of wait, drop\ndid you mean drop?");
    assert_fails_with(PARSE("-o", ""), "-o: FILE must not be empty");
    assert_fails_with(PARSE("--summary=yes"), "--summary takes no value");
    assert_fails_with(PARSE("-o"), "-o needs a value");
    assert_fails_with(PARSE("-o", "--", "ls"), "-o needs a value");
}

TEST(unknown_options_get_a_suggestion_only_if_one_is_close)
{
    assert_fails_with(PARSE("--sumary"), "did you mean --summary?");
    assert_fails_with(PARSE("--dur=1s"), "unknown option --dur\ndid you mean --duration?");
    assert_fails_with(PARSE("-duration"), "did you mean --duration?");
    AUTO_FREE char *said = error_take_text(PARSE("--zebra"));
    assert_string_equal(said, "unknown option --zebra");
}

TEST(help_is_laid_out_from_the_tables)
{
    AUTO_TEXT struct text text = {0};
    help_command(&text, &command);
    assert_string_equal(text_string(&text),
                        "sonde try: made up\n\nExamples:\n  sonde try -s\n      a table\n\n"
                        "Usage: sonde try [FILE]\n\nOptions:\n"
                        "  -s, --summary             print a table\n"
                        "  -v                        say more\n"
                        "  -o, --output FILE         write there\n"
                        "  -F, --function PATTERN    a sentence that is far too long for the rest of one\n"
                        "                            line, and so goes on in the next\n"
                        "  -m, --max-depth N         levels\n\nShared:\n"
                        "      --duration TIME       stop by itself\n"
                        "      --on-full MODE        when full (wait, drop)\n");
}

RUN_TESTS(cmocka_unit_test(every_spelling_of_a_value_works), cmocka_unit_test(operands_and_options_mix),
          cmocka_unit_test(what_follows_two_dashes_is_left_alone), cmocka_unit_test(help_ends_the_parse),
          cmocka_unit_test(bad_values_name_their_option),
          cmocka_unit_test(unknown_options_get_a_suggestion_only_if_one_is_close),
          cmocka_unit_test(help_is_laid_out_from_the_tables))
