#include "base/error.h"

#include <unistd.h>

#include "base/escape.h"
#include "base/file.h"

#define FORMATTED(format)                             \
    ({                                                \
        struct text text_ = {0};                      \
        va_list arguments_;                           \
        va_start(arguments_, format);                 \
        text_add_vformat(&text_, format, arguments_); \
        va_end(arguments_);                           \
        text_take(&text_);                            \
    })

struct error *error_new(const char *format, ...)
{
    struct error *error = NEW(struct error);
    error->message = FORMATTED(format);
    return error;
}

struct error *error_system(int code, const char *format, ...)
{
    AUTO_FREE char *what = FORMATTED(format);
    struct error *error = error_new("%s: %s", what, strerror(code));
    error->code = code;
    return error;
}

struct error *error_prefix(struct error *error, const char *format, ...)
{
    if (error) {
        AUTO_FREE char *prefix = FORMATTED(format);
        AUTO_FREE char *cause = error->message;
        error->message = format_string("%s: %s", prefix, cause);
    }
    return error;
}

struct error *error_remedy(struct error *error, const char *format, ...)
{
    if (error)
        vec_push(&error->remedies, FORMATTED(format));
    return error;
}

struct error *error_code(struct error *error, int code)
{
    if (error)
        error->code = code;
    return error;
}

void error_free(struct error *error)
{
    if (!error)
        return;
    vec_each (remedy, &error->remedies)
        free(*remedy);
    vec_free(&error->remedies);
    free(error->message);
    free(error);
}

bool failed(struct error *error)
{
    bool any = error != NULL;
    error_free(error);
    return any;
}

static void print_line(const char *lead, const char *line)
{
    AUTO_TEXT struct text text = {0};
    text_add(&text, lead);
    escape_terminal(&text, line, strlen(line));
    text_add_char(&text, '\n');
    write_fully(STDERR_FILENO, text.items, text.count);
}

void error_report(struct error *error)
{
    print_line("sonde: ", error->message);
    vec_each (remedy, &error->remedies)
        print_line("  ", *remedy);
    error_free(error);
}

void note(const char *format, ...)
{
    AUTO_FREE char *line = FORMATTED(format);
    print_line("sonde: ", line);
}
