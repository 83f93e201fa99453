/* Works out what a seccomp filter may do with a system call, without making the call. Pure: a filter in, a set out. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "base/vec.h"

typedef VEC(struct sock_filter) seccomp_filter;

enum seccomp_outcome {
    SECCOMP_ALLOWS = 1,
    SECCOMP_FAILS = 2,    /* the call is not made, and gives an error */
    SECCOMP_PRETENDS = 4, /* the call is not made, yet gives 0; or another process decides what it gives */
    SECCOMP_KILLS = 8,    /* or raises SIGSYS */
};

/* The set of all outcomes that are possible, and perhaps more. It is exact if `all_known`; otherwise only the number
 * and the architecture in `call` are used, and the rest may be anything. A malformed filter kills. */
unsigned seccomp_outcomes(const seccomp_filter *filter, const struct seccomp_data *call, bool all_known);
