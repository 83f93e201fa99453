/* Answers each line, "WORD NUMBER", with the result of the program's work(). */
#pragma once

#include "../step.h"

/* The function keeps its name and is really called. */
#ifdef __clang__
#define KEPT __attribute__((noinline, used))
#else
#define KEPT __attribute__((noipa, used))
#endif

/* Stops a call from becoming a jump, and a result from being known. */
#define OPAQUE(value)                        \
    ({                                       \
        long value_ = (value);               \
        __asm__ volatile("" : "+r"(value_)); \
        value_;                              \
    })

static long work(const char *word, long number);

static inline int is(const char *word, const char *wanted)
{
    return strcmp(word, wanted) == 0;
}

int main(void)
{
    say("ready");
    for (char line[LINE_SIZE]; hear(line);) {
        char *space = strchr(line, ' ');
        *space = '\0';
        say("%ld", work(line, strtol(space + 1, NULL, 10)));
    }
    return 0;
}
