/* Writes a profile, in each of its formats. Names come from the target, and stay text in all of them. */
#pragma once

#include "analysis/profile_views.h"
#include "base/out.h"

enum profile_view {
    VIEW_TREE,
    VIEW_FLAT,
    VIEW_CALLERS,
    VIEW_THREADS,
};

/* The threshold and the depth apply to text and dot. The view applies to text, folded and svg. */
struct profile_style {
    enum profile_view view;
    double threshold;   /* in percent */
    unsigned max_depth; /* 0 for any */
    bool full_stack;
};

typedef void profile_writer(const struct profile *profile, const struct profile_style *style, struct out *out);
profile_writer profile_write_text, profile_write_json, profile_write_folded, profile_write_callgrind,
    profile_write_pprof, profile_write_svg, profile_write_dot;

/* For the writers. */

/* The whole stacks, in the shape that the view asks for. */
void profile_tree_for(const struct profile *profile, const struct profile_style *style, bool skip_startup,
                      profile_tree *tree);
/* Appends the name of a node's function or thread, as one line that is safe on a terminal. */
void profile_add_name(struct text *into, const struct profile *profile, const struct profile_branch *branch);
/* The same for any string. */
void profile_add_string(struct text *into, const char *string);
/* Appends one line, with no newline, on where the time went apart from user code, and on what is missing. */
void profile_add_summary(struct text *into, const struct profile *profile);
