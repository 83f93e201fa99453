/* A flame graph. Each box is an inner <svg>, which clips its name, and is placed in percent, so that the picture fills
 * any window and zooming needs to change only two attributes. The script is the same for every profile. */
#include "report/profile.h"

enum {
    ROW = 17,
    HEADING = 54,
    NARROWEST = 5000, /* a box below one part in so many of the whole is left out */
};

static const char style_and_script[] =
    "<style>text{font:12px sans-serif;fill:#111} .box{cursor:pointer} .box rect{stroke:#fff;stroke-width:1}\n"
    ".box:hover rect{stroke:#111} #title{font-size:16px;font-weight:bold}</style>\n"
    "<script>document.addEventListener('click', event => {\n"
    "  const chosen = event.target.closest('.box');\n"
    "  if (!chosen) return;\n"
    "  const from = +chosen.dataset.at, size = +chosen.dataset.size;\n"
    "  for (const box of document.querySelectorAll('.box')) {\n"
    "    const left = Math.max(box.dataset.at - from, 0);\n"
    "    const right = Math.min(box.dataset.at - from + +box.dataset.size, size);\n"
    "    box.setAttribute('x', 100 * left / size + '%');\n"
    "    box.setAttribute('width', 100 * Math.max(right - left, 0) / size + '%');\n"
    "  }\n"
    "});</script>\n";

/* `safe` is printable UTF-8 already. XML also forbids U+FFFE and U+FFFF. */
static void add_xml(struct text *into, struct text *safe)
{
    for (const char *at = text_string(safe); *at; at++) {
        if (strchr("<>&\"", *at)) {
            text_add_format(into, "&#%d;", *at);
        } else if (starts_with(at, "\xef\xbf\xbe") || starts_with(at, "\xef\xbf\xbf")) {
            text_add_char(into, '?');
            at += 2;
        } else {
            text_add_char(into, *at);
        }
    }
}

/* Code is warm, with a hue for each module. Labels are blue, and threads and the whole are grey. */
static void add_colour(struct text *into, const struct profile *profile, const struct profile_branch *branch)
{
    const struct code_function *function = profile_function(profile, branch->function);
    unsigned shade = hash_bytes(function->name, strlen(function->name)) % 14;
    unsigned hue = hash_bytes(function->module, strlen(function->module)) % 48;
    if (!branch->function)
        text_add(into, "#d0d0d0");
    else
        text_add_format(into, "hsl(%u,85%%,%u%%)", function->role == CODE_LABEL ? 205 : 5 + hue, 62 + shade);
}

static void add_box(struct text *into, const struct profile *profile, const struct profile_branch *branch,
                    uint64_t offset, unsigned y)
{
    AUTO_TEXT struct text name = {0};
    double percent = profile_percent(profile, branch->total);
    if (branch->depth)
        profile_add_name(&name, profile, branch);
    else
        text_add(&name, "all");
    text_add_format(into, "<svg class=\"box\" x=\"%.3f%%\" y=\"%u\" width=\"%.3f%%\" height=\"%d\" data-at=\"%lu\" ",
                    profile_percent(profile, offset), y, percent, ROW, offset);
    text_add_format(into, "data-size=\"%lu\"><title>", branch->total);
    add_xml(into, &name);
    text_add_format(into, " (%lu sample%s, %.1f%%)</title><rect width=\"100%%\" height=\"100%%\" fill=\"",
                    branch->total, plural(branch->total), percent);
    add_colour(into, profile, branch);
    text_add(into, "\"/><text x=\"4\" y=\"13\">");
    add_xml(into, &name);
    text_add(into, "</text></svg>\n");
}

static void add_heading(struct text *into, const struct profile *profile, unsigned height)
{
    AUTO_TEXT struct text title = {0};
    profile_add_string(&title, profile->title);
    text_add_format(into,
                    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                    "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%u\">\n%s"
                    "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n<text id=\"title\" x=\"6\" y=\"20\">",
                    height, style_and_script);
    add_xml(into, &title);
    text_add_format(into, "</text>\n<text x=\"6\" y=\"40\">%lu sample%s of %s time (%lu dropped): ", profile->total,
                    plural(profile->total), profile->measure, profile->dropped);
    profile_add_summary(into, profile);
    text_add(into, ". Click a box to zoom.</text>\n");
}

static bool is_wide(const struct profile *profile, const struct profile_branch *branch)
{
    return branch->total >= profile->total / NARROWEST;
}

void profile_write_svg(const struct profile *profile, const struct profile_style *style, struct out *out)
{
    AUTO_VEC profile_tree tree = {0};
    profile_tree_for(profile, style, false, &tree);
    unsigned deepest = 0;
    vec_each (branch, &tree)
        deepest = is_wide(profile, branch) ? MAX(deepest, branch->depth) : deepest;
    add_heading(&out->text, profile, HEADING + (deepest + 1) * ROW);
    add_box(&out->text, profile, tree.items, 0, HEADING + deepest * ROW);
    AUTO_FREE uint64_t *next_offset = NEW_ARRAY(uint64_t, tree.count); /* of each node's next child */
    for (uint32_t node = 0; (node = profile_tree_next(&tree, node, is_wide(profile, &tree.items[node])));) {
        const struct profile_branch *branch = &tree.items[node];
        next_offset[node] = next_offset[branch->parent];
        next_offset[branch->parent] += branch->total;
        if (is_wide(profile, branch))
            add_box(&out->text, profile, branch, next_offset[node], HEADING + (deepest - branch->depth) * ROW);
        out_drain(out);
    }
    text_add(&out->text, "</svg>\n");
}
