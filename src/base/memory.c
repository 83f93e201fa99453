#include "base/memory.h"

#include <stdio.h>
#include <string.h>

static void *or_die(void *block)
{
    if (!block) {
        fputs("sonde: out of memory\n", stderr);
        abort();
    }
    return block;
}

void *allocate(size_t count, size_t size)
{
    return or_die(calloc(MAX(count, 1), MAX(size, 1)));
}

void *reallocate(void *block, size_t count, size_t size)
{
    return or_die(reallocarray(block, MAX(count, 1), MAX(size, 1)));
}

char *duplicate(const char *string)
{
    return or_die(strdup(string));
}
