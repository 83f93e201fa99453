/* The two formats that hold a call graph: Callgrind's and Graphviz's.
 *
 * Their readers take a function's total to be the sum of the calls to it. So a recursive call is listed with no cost,
 * and no total exceeds the whole. Sampling does not count calls: what is given as their number is that of samples. */
#include "report/profile.h"

/* Callgrind names each string in full once, and then by a number. */
struct dump {
    const struct profile *profile;
    struct text *into;
    struct map objects, files, functions;
};

static void add_position(struct dump *dump, const char *key, struct map *numbers, const char *string)
{
    string = string && string[0] ? string : "???";
    uint64_t number = map_number(numbers, (uintptr_t)string);
    text_add_format(dump->into, "%s=(%lu)", key, number ? number : numbers->count + 1);
    if (!number) {
        map_set_number(numbers, (uintptr_t)string, numbers->count + 1);
        text_add_char(dump->into, ' ');
        profile_add_string(dump->into, string);
    }
    text_add_char(dump->into, '\n');
}

static void add_call(struct dump *dump, const struct line_cost *cost, const char *current_file)
{
    const struct code_function *callee = profile_function(dump->profile, cost->callee);
    add_position(dump, "cob", &dump->objects, callee->module);
    if (callee->file != current_file)
        add_position(dump, "cfi", &dump->files, callee->file);
    add_position(dump, "cfn", &dump->functions, callee->name);
    text_add_format(dump->into, "calls=%lu %u\n%lu %lu\n", cost->weight, callee->line, cost->line, cost->outermost);
}

void profile_write_callgrind(const struct profile *profile, const struct profile_style *style, struct out *out)
{
    (void)style;
    struct dump dump = {.profile = profile, .into = &out->text};
    AUTO_VEC line_cost_vec costs = {0};
    profile_line_costs(profile, &costs);
    text_add(dump.into, "# callgrind format\nversion: 1\ncreator: sonde " SONDE_VERSION "\ncmd: ");
    profile_add_string(dump.into, profile->title);
    text_add_format(dump.into, "\npositions: line\nevents: Samples\nsummary: %lu\n", profile->total);
    vec_each (cost, &costs) {
        const struct code_function *function = profile_function(profile, cost->function);
        if (cost == costs.items || cost[-1].function != cost->function) {
            text_add_char(dump.into, '\n');
            add_position(&dump, "ob", &dump.objects, function->module);
            add_position(&dump, "fl", &dump.files, function->file);
            add_position(&dump, "fn", &dump.functions, function->name);
        }
        /* callgrind_annotate would make a second function of the lines in another file. */
        if (cost->file != function->file || !cost->line)
            cost->line = function->line;
        if (cost->callee)
            add_call(&dump, cost, function->file);
        else
            text_add_format(dump.into, "%lu %lu\n", cost->line, cost->weight);
        out_drain(out);
    }
    text_add_format(dump.into, "\ntotals: %lu\n", profile->total);
    map_deinit(&dump.objects);
    map_deinit(&dump.files);
    map_deinit(&dump.functions);
}

static void add_dot_string(struct text *into, const char *string)
{
    AUTO_TEXT struct text safe = {0};
    profile_add_string(&safe, string);
    vec_each (character, &safe) {
        text_add(into, *character == '"' || *character == '\\' ? "\\" : "");
        text_add_char(into, *character);
        text_add(into, *character == '&' ? "amp;" : "");
    }
}

static void write_dot_edges(const struct profile *profile, const struct map *shown, struct out *out)
{
    AUTO_VEC line_cost_vec costs = {0};
    profile_line_costs(profile, &costs);
    uint64_t weight = 0;
    vec_each (cost, &costs) {
        weight += cost->outermost;
        if (cost != vec_last(&costs) && cost[1].function == cost->function && cost[1].callee == cost->callee)
            continue;
        double percent = profile_percent(profile, weight);
        if (cost->callee && map_number(shown, cost->function) && map_number(shown, cost->callee))
            text_add_format(&out->text, "  f%u -> f%u [label=\" %.1f%%\", penwidth=%.1f];\n", cost->function,
                            cost->callee, percent, 1 + percent / 25);
        weight = 0;
    }
}

void profile_write_dot(const struct profile *profile, const struct profile_style *style, struct out *out)
{
    AUTO_VEC function_cost_vec costs = {0};
    CLEANUP(map_deinit) struct map shown = {0};
    profile_function_costs(profile, &costs);
    text_add(&out->text, "digraph profile {\n  node [shape=box, style=filled, fontname=\"sans-serif\"];\n");
    vec_each (cost, &costs) {
        double total = profile_percent(profile, cost->total), self = profile_percent(profile, cost->self);
        if (total < style->threshold)
            continue;
        map_set_number(&shown, cost->function, 1);
        text_add_format(&out->text, "  f%u [label=\"", cost->function);
        add_dot_string(&out->text, profile_function(profile, cost->function)->name);
        text_add_format(&out->text, "\\n%.1f%% | %.1f%% self\", fillcolor=\"0.07 %.2f 1\"];\n", total, self,
                        self / 120);
    }
    write_dot_edges(profile, &shown, out);
    text_add(&out->text, "}\n");
}
