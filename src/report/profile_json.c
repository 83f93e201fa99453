/* Stacks are lists and not nested objects, since parsers limit how deep those may be. */
#include "base/escape.h"
#include "report/profile.h"

static void add_member(struct text *into, const char *before, const char *key, const char *value)
{
    text_add_format(into, "%s\"%s\": ", before, key);
    escape_json(into, value);
}

static void write_head(const struct profile *profile, struct text *into)
{
    static const char *const states[SAMPLE_STATES] = {"user", "kernel", "queued", "asleep", "not_sampled"};
    add_member(into, "{", "title", profile->title);
    add_member(into, ", ", "clock", profile->measure);
    add_member(into, ", ", "sampler", profile->source);
    text_add_format(into,
                    ", \"period_ns\": %lu, \"duration_ns\": %lu,\n \"samples\": %lu, \"dropped\": %lu, \"cut\": %lu",
                    profile->weight_ns, profile->duration_ns, profile->total, profile->dropped, profile->cut);
    for (int state = 0; state < SAMPLE_STATES; state++)
        text_add_format(into, ", \"%s\": %lu", states[state], profile->by_state[state]);
}

static void write_threads(const struct profile *profile, struct out *out)
{
    text_add(&out->text, ",\n \"threads\": [");
    vec_each (thread, &profile->threads) {
        add_member(&out->text, thread == profile->threads.items ? "\n  {" : ",\n  {", "name", thread->name);
        text_add_format(&out->text, ", \"pid\": %d, \"tid\": %d, \"samples\": %lu}", thread->pid, thread->tid,
                        thread->weight);
    }
    text_add_char(&out->text, ']');
}

static void write_functions(const struct profile *profile, struct out *out)
{
    AUTO_VEC function_cost_vec costs = {0};
    profile_function_costs(profile, &costs);
    text_add(&out->text, ",\n \"functions\": [");
    vec_each (cost, &costs) {
        const struct code_function *function = profile_function(profile, cost->function);
        add_member(&out->text, cost == costs.items ? "\n  {" : ",\n  {", "name", function->name);
        add_member(&out->text, ", ", "module", function->module[0] ? function->module : NULL);
        add_member(&out->text, ", ", "file", function->file);
        text_add_format(
            &out->text, ", \"line\": %u, \"self\": %lu, \"total\": %lu, \"self_ns\": %lu, \"total_ns\": %lu}",
            function->line, cost->self, cost->total, cost->self * profile->weight_ns, cost->total * profile->weight_ns);
        out_drain(out);
    }
    text_add_char(&out->text, ']');
}

static void write_stack(const struct profile *profile, const profile_tree *tree, uint32_t node, struct text *into)
{
    AUTO_VEC u32_vec functions = {0};
    uint64_t weight = tree->items[node].self;
    for (; !tree->items[node].thread; node = tree->items[node].parent)
        vec_push(&functions, tree->items[node].function);
    const struct profile_thread *thread = tree->items[node].thread;
    text_add_format(into, "\n  {\"pid\": %d, \"tid\": %d, \"samples\": %lu, \"frames\": [", thread->pid, thread->tid,
                    weight);
    for (size_t i = functions.count; i-- > 0;) {
        escape_json(into, profile_function(profile, functions.items[i])->name);
        text_add(into, i ? ", " : "");
    }
    text_add(into, "]}");
}

void profile_write_json(const struct profile *profile, const struct profile_style *style, struct out *out)
{
    (void)style;
    write_head(profile, &out->text);
    write_threads(profile, out);
    write_functions(profile, out);
    AUTO_VEC profile_tree tree = {0};
    profile_tree_build(profile, (struct tree_shape){.by_thread = true}, &tree);
    text_add(&out->text, ",\n \"stacks\": [");
    const char *separator = "";
    for (uint32_t node = 0; (node = profile_tree_next(&tree, node, true));) {
        if (!tree.items[node].self)
            continue;
        text_add(&out->text, separator);
        write_stack(profile, &tree, node, &out->text);
        separator = ",";
        out_drain(out);
    }
    text_add(&out->text, "]}\n");
}
