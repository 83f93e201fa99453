/* The views for a terminal, and folded stacks. The tree is laid out as crxprof's is. */
#include "base/escape.h"
#include "report/profile.h"

enum {
    DEEPEST_INDENT = 100
};

void profile_tree_for(const struct profile *profile, const struct profile_style *style, bool skip_startup,
                      profile_tree *tree)
{
    profile_tree_build(
        profile, (struct tree_shape){style->view == VIEW_THREADS, style->view == VIEW_CALLERS, skip_startup}, tree);
}

void profile_add_string(struct text *into, const char *string)
{
    escape_terminal(into, string, strlen(string));
}

void profile_add_name(struct text *into, const struct profile *profile, const struct profile_branch *branch)
{
    const struct profile_thread *thread = branch->thread;
    if (!thread) {
        profile_add_string(into, profile_function(profile, branch->function)->name);
        return;
    }
    profile_add_string(into, thread->name);
    text_add(into, thread->name[0] ? " " : "");
    if (thread->tid)
        text_add_format(into, "[%d/%d]", thread->pid, thread->tid);
    else
        text_add(into, "[other threads]");
}

void profile_add_summary(struct text *into, const struct profile *profile)
{
    static const char *const states[SAMPLE_STATES] = {"in user code", "in the kernel", "waiting for a CPU", "asleep",
                                                      "not sampled"};
    for (int state = 0; state < SAMPLE_STATES; state++)
        if (state <= SAMPLE_KERNEL || profile->by_state[state])
            text_add_format(into, "%s%.1f%% %s", state ? ", " : "", profile_percent(profile, profile->by_state[state]),
                            states[state]);
    text_add_format(into, "; %.1f%% of stacks cut", profile_percent(profile, profile->cut));
}

static bool is_shown(const struct profile *profile, const struct profile_style *style, uint64_t weight)
{
    return profile_percent(profile, weight) >= style->threshold;
}

static void add_branch(struct text *into, const struct profile *profile, const struct profile_style *style,
                       const struct profile_branch *branch)
{
    if (branch->depth > 1) {
        text_add_repeated(into, ' ', 2 * MIN(branch->depth, (uint32_t)DEEPEST_INDENT) - 3);
        text_add(into, "\\_ ");
    }
    if (branch->depth > DEEPEST_INDENT)
        text_add_format(into, "%u: ", branch->depth);
    profile_add_name(into, profile, branch);
    text_add_format(into, " (%.0f%%", profile_percent(profile, branch->total));
    if (style->view == VIEW_CALLERS)
        text_add(into, branch->depth == 1 ? " self" : "");
    else if (!branch->thread)
        text_add_format(into, " | %.0f%% self", profile_percent(profile, branch->self));
    text_add(into, ")\n");
}

/* Returns how many nodes it wrote. */
static size_t write_tree(const struct profile *profile, const struct profile_style *style, struct out *out)
{
    AUTO_VEC profile_tree tree = {0};
    profile_tree_for(profile, style, !style->full_stack, &tree);
    size_t written = 0;
    bool shown = true;
    for (uint32_t node = 0; (node = profile_tree_next(&tree, node, shown));) {
        const struct profile_branch *branch = &tree.items[node];
        uint32_t level = branch->depth - (style->view == VIEW_THREADS);
        shown = is_shown(profile, style, branch->total) && (!style->max_depth || level <= style->max_depth);
        if (shown)
            add_branch(&out->text, profile, style, branch);
        written += shown;
        out_drain(out);
    }
    return written;
}

static size_t write_flat(const struct profile *profile, const struct profile_style *style, struct out *out)
{
    AUTO_VEC function_cost_vec costs = {0};
    profile_function_costs(profile, &costs);
    text_add(&out->text, "  self   total   samples  function\n");
    size_t written = 0;
    vec_each (cost, &costs) {
        const struct code_function *function = profile_function(profile, cost->function);
        if (!is_shown(profile, style, cost->self))
            break;
        text_add_format(&out->text, "%5.1f%%  %5.1f%%  %8lu  ", profile_percent(profile, cost->self),
                        profile_percent(profile, cost->total), cost->self);
        profile_add_string(&out->text, function->name);
        if (function->module[0]) {
            text_add(&out->text, "  (");
            profile_add_string(&out->text, path_name(function->module));
            text_add_char(&out->text, ')');
        }
        text_add_char(&out->text, '\n');
        written++;
        out_drain(out);
    }
    return written;
}

void profile_write_text(const struct profile *profile, const struct profile_style *style, struct out *out)
{
    text_add_format(&out->text, "%lu sample%s (%lu dropped)\n", profile->total, plural(profile->total),
                    profile->dropped);
    if (!profile->total)
        return;
    if (!(style->view == VIEW_FLAT ? write_flat : write_tree)(profile, style, out))
        text_add_format(&out->text, "nothing takes %g%% of the time: lower --threshold\n", style->threshold);
    profile_add_summary(&out->text, profile);
    text_add_char(&out->text, '\n');
}

/* `ends[N]` is where the path of the current node's ancestor at depth N ends. */
void profile_write_folded(const struct profile *profile, const struct profile_style *style, struct out *out)
{
    AUTO_VEC profile_tree tree = {0};
    AUTO_VEC u64_vec ends = {0};
    AUTO_TEXT struct text path = {0};
    profile_tree_for(profile, style, false, &tree);
    vec_push(&ends, 0);
    for (uint32_t node = 0; (node = profile_tree_next(&tree, node, true));) {
        const struct profile_branch *branch = &tree.items[node];
        ends.count = branch->depth;
        path.count = *vec_last(&ends);
        text_add(&path, branch->depth > 1 ? ";" : "");
        size_t start = path.count;
        profile_add_name(&path, profile, branch);
        for (size_t i = start; i < path.count; i++)
            if (path.items[i] == ';') /* the format has no escapes */
                path.items[i] = ':';
        vec_push(&ends, path.count);
        if (branch->self)
            text_add_format(&out->text, "%s %lu\n", text_string(&path), branch->self);
        out_drain(out);
    }
}
