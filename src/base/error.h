/* Errors are objects. A fallible function returns NULL, or an error that its caller then owns.
 *
 * A message says what failed, on what, and why. Remedies say what to do, a line each. Both may hold text from a
 * target: it is made safe when it is printed. */
#pragma once

#include "base/vec.h"

struct error {
    int code; /* an errno value, or 0 */
    char *message;
    VEC(char *) remedies;
};

struct error *error_new(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));
/* Appends ": " and the description of `code`. */
struct error *error_system(int code, const char *format, ...) PRINTF_LIKE(2, 3) __attribute__((returns_nonnull));

/* These change `error` and return it. NULL passes through. */
struct error *error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
struct error *error_remedy(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
struct error *error_code(struct error *error, int code);

void error_free(struct error *error);
/* Frees `error`, and says whether there was one: for failures whose cause does not matter. */
bool failed(struct error *error);
/* Prints `error` to standard error, and frees it. */
void error_report(struct error *error);

/* Prints "sonde: " and one line to standard error. */
void note(const char *format, ...) PRINTF_LIKE(1, 2);

#define TRY(call)                      \
    do {                               \
        struct error *error_ = (call); \
        if (error_)                    \
            return error_;             \
    } while (0)
