/* The report of `sonde list`. */
#pragma once

#include "base/out.h"
#include "probe/listing.h"

struct probe_list {
    struct out *out;
    bool json;
    bool only_refused;
    size_t count, refused, written;
};

/* A `take` of struct listing, with the list as its context. */
void probe_list_add(void *context, const struct listed_probe *probe);
void probe_list_end(struct probe_list *list);
