/* What sample.c and other.c share, so that dwz has something to move. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KEEP __attribute__((noinline))

enum colour {
    RED = -1,
    GREEN,
    BLUE = 200
};
struct point {
    float x, y;
    long id;
};
union either {
    double real;
    int whole[2];
};
struct flags {
    unsigned low : 3, high : 9;
    float weight;
};
struct __attribute__((packed)) tight {
    char tag;
    int value;
};
struct large {
    long words[20];
};
typedef float quad __attribute__((vector_size(16)));

extern volatile long sink;
long elsewhere(struct point point, union either either, enum colour colour);

static inline __attribute__((always_inline)) void mark(long value)
{
    sink = value; /* in mark */
}
