/* The parser behind options.h. It prints nothing, and every error that it returns means wrong usage. */
#include "cli/options.h"

#include <errno.h>

#include "base/clock.h"
#include "base/text.h"

const char *nearest_name(const char *typed, const char *const *names, size_t count)
{
    const char *best = NULL;
    size_t length = strlen(typed), limit = length / 3 + 2;
    for (size_t i = 0; i < count; i++) {
        size_t distance = length >= 2 && starts_with(names[i], typed) ? 1 : edit_distance(typed, names[i]);
        if (distance < limit && distance < length) {
            best = names[i];
            limit = distance;
        }
    }
    return best;
}

struct error *store_flag(const struct option_spec *spec, const char *text, void *field)
{
    (void)spec, (void)text;
    *(bool *)field = true;
    return NULL;
}

struct error *store_string(const struct option_spec *spec, const char *text, void *field)
{
    if (!*text)
        return error_new("%s must not be empty", spec->value);
    *(const char **)field = text;
    return NULL;
}

struct error *store_strings(const struct option_spec *spec, const char *text, void *field)
{
    const char *string = NULL;
    TRY(store_string(spec, text, &string));
    vec_push((string_vec *)field, string);
    return NULL;
}

struct error *store_duration(const struct option_spec *spec, const char *text, void *field)
{
    (void)spec;
    return parse_duration(text, field);
}

struct error *store_integer(const struct option_spec *spec, const char *text, void *field)
{
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (end == text || *end || errno || number < spec->least || number > spec->most)
        return error_new("'%s' is not a whole number from %lld to %lld", text, (long long)spec->least,
                         (long long)spec->most);
    *(int *)field = (int)number;
    return NULL;
}

struct error *store_choice(const struct option_spec *spec, const char *text, void *field)
{
    AUTO_TEXT struct text list = {0};
    int count = 0;
    for (; spec->choices[count]; count++) {
        if (equal(text, spec->choices[count])) {
            *(int *)field = count;
            return NULL;
        }
        text_add_format(&list, "%s%s", count ? ", " : "", spec->choices[count]);
    }
    struct error *error = error_new("'%s' is not one of %s", text, text_string(&list));
    const char *nearest = nearest_name(text, spec->choices, count);
    return nearest ? error_remedy(error, "did you mean %s?", nearest) : error;
}

struct parser {
    const struct option_group *groups;
    char **next; /* the first word that is not read yet */
    void *settings;
    struct arguments *arguments;
};

/* The row with that long name, or with that letter if `name` is NULL, and the field in which it stores. */
static const struct option_spec *find(const struct parser *parser, char letter, const char *name, void **field)
{
    for (const struct option_group *group = parser->groups; group->rows; group++) {
        for (const struct option_spec *spec = group->rows; spec->store; spec++) {
            if (name ? spec->name && equal(spec->name, name) : spec->letter == letter) {
                *field = (char *)parser->settings + group->offset + spec->offset;
                return spec;
            }
        }
    }
    return NULL;
}

static struct error *unknown_option(const struct parser *parser, const char *spelling, const char *name)
{
    AUTO_VEC string_vec names = {0};
    vec_push(&names, "help");
    for (const struct option_group *group = parser->groups; group->rows; group++)
        for (const struct option_spec *spec = group->rows; spec->store; spec++)
            if (spec->name)
                vec_push(&names, spec->name);
    struct error *error = error_new("unknown option %s", spelling);
    const char *nearest = nearest_name(name, names.items, names.count);
    return nearest ? error_remedy(error, "did you mean --%s?", nearest) : error;
}

/* `value` is what was joined to the option, if anything. */
static struct error *store(struct parser *parser, const struct option_spec *spec, const char *spelling,
                           const char *value, void *field)
{
    if (!spec->value && value)
        return error_new("%s takes no value", spelling);
    if (spec->value && !value) {
        if (!*parser->next || equal(*parser->next, "--"))
            return error_new("%s needs a value: %s %s", spelling, spelling, spec->value);
        value = *parser->next++;
    }
    return error_prefix(spec->store(spec, value, field), "%s", spelling);
}

static struct error *parse_long(struct parser *parser, const char *word)
{
    const char *equals = strchr(word, '=');
    AUTO_FREE char *spelling = format_string("%.*s", (int)strcspn(word, "="), word);
    void *field;
    const struct option_spec *spec = find(parser, 0, spelling + 2, &field);
    if (spec)
        return store(parser, spec, spelling, equals ? equals + 1 : NULL, field);
    if (!equal(word, "--help"))
        return unknown_option(parser, spelling, spelling + 2);
    parser->arguments->help = true;
    return NULL;
}

static struct error *parse_letters(struct parser *parser, const char *word)
{
    for (const char *letter = word + 1; *letter; letter++) {
        const char spelling[] = {'-', *letter, '\0'};
        void *field;
        const struct option_spec *spec = find(parser, *letter, NULL, &field);
        if (!spec && *letter == 'h') {
            parser->arguments->help = true;
            break;
        }
        if (!spec)
            return unknown_option(parser, letter == word + 1 ? word : spelling, word + 1);
        if (spec->value)
            return store(parser, spec, spelling, letter[1] ? letter + 1 : NULL, field);
        TRY(store(parser, spec, spelling, NULL, field));
    }
    return NULL;
}

struct error *options_parse(const struct option_group *groups, char **words, void *settings,
                            struct arguments *arguments)
{
    struct parser parser = {groups, words, settings, arguments};
    *arguments = (struct arguments){0};
    while (*parser.next && !arguments->launch && !arguments->help) {
        const char *word = *parser.next++;
        if (equal(word, "--"))
            arguments->launch = parser.next;
        else if (starts_with(word, "--"))
            TRY(parse_long(&parser, word));
        else if (word[0] == '-' && word[1])
            TRY(parse_letters(&parser, word));
        else
            vec_push(&arguments->operands, word);
    }
    return NULL;
}

void options_release(const struct option_group *groups, void *settings, struct arguments *arguments)
{
    for (const struct option_group *group = groups; group->rows; group++)
        for (const struct option_spec *spec = group->rows; spec->store; spec++)
            if (spec->store == store_strings)
                vec_free((string_vec *)((char *)settings + group->offset + spec->offset));
    vec_free(&arguments->operands);
}
