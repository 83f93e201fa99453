/* Keeps a test program in step with its test, a line at a time:
 *
 *     say("ready");
 *     for (char line[LINE_SIZE]; hear(line);)
 *         say("%ld", work(atol(line)));
 *
 * It uses no stdio stream, so that nothing is buffered across a fork. For C and C++, with any libc. */
#pragma once

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STEP_FUNCTION static __attribute__((unused, no_instrument_function))

enum {
    LINE_SIZE = 256
};

/* Writes one line to standard output, in one piece. */
STEP_FUNCTION __attribute__((format(printf, 1, 2))) void say(const char *format, ...)
{
    char line[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line - 1, format, arguments);
    va_end(arguments);
    size_t length = strlen(line);
    line[length++] = '\n';
    if (write(STDOUT_FILENO, line, length) != (ssize_t)length)
        _exit(100);
}

/* Waits for a line, and stores it without its newline. 0 at the end of the input. Any failure ends the program, EINTR
 * too: a tracer must not cause one. */
STEP_FUNCTION int hear(char line[LINE_SIZE])
{
    for (size_t length = 0; length < LINE_SIZE; length++) {
        ssize_t got = read(STDIN_FILENO, &line[length], 1);
        if (got < 0)
            _exit(101);
        if (got == 0)
            return 0;
        if (line[length] == '\n') {
            line[length] = '\0';
            return 1;
        }
    }
    _exit(102);
}
