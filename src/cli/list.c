/* sonde list */
#include "cli/common.h"
#include "report/probe_list.h"
#include "symbols/source.h"
#include "target/lookup.h"
#include "tracer/remove.h"

struct settings {
    const char *process, *file;
    string_vec kinds;
    bool refused;
    struct output_settings output;
};

static const struct option_spec options[] = {
    {'p', "pid", "PID", "look at this process and its libraries", STORE_STRING(struct settings, process)},
    {0, "file", "ELF", "look at this program or library", STORE_STRING(struct settings, file)},
    {'k', "kind", "KIND", "entry, return, usdt or line; may be repeated (default: all but line)",
     STORE_STRINGS(struct settings, kinds)},
    {0, "refused", NULL, "only what cannot be probed", STORE_FLAG(struct settings, refused)},
    {0},
};

static struct error *parse_kinds(const string_vec *names, unsigned *kinds)
{
    *kinds = names->count ? 0 : LIST_ENTRY | LIST_RETURN | LIST_USDT;
    vec_each (name, names) {
        unsigned kind = probe_kind_named(*name);
        if (!kind)
            return wrong_usage(error_remedy(error_new("there is no kind of probe '%s'", *name),
                                            "the kinds are entry, return, usdt and line"));
        *kinds |= kind;
    }
    return NULL;
}

static bool is_wanted(const struct listing *listing, const struct elf_file *elf, bool program)
{
    return !listing->pattern ||
           pattern_covers_module(listing->pattern, elf_facts(elf)->path, elf_facts(elf)->soname, program);
}

static struct error *list_file(const struct listing *listing, const char *path)
{
    struct elf_file *elf;
    TRY(elf_open(path, &elf));
    struct error *error = listing->kinds == LIST_LINE ? elf_require_dwarf(elf) : NULL;
    if (!error && is_wanted(listing, elf, true))
        list_probes(listing, elf, &(span_vec){0});
    if (!error && listing->pattern && !listing->pattern->matched)
        error = listing_no_match(listing->pattern, &elf, 1);
    elf_close(elf);
    return error;
}

static struct error *list_modules(const struct listing *listing, const struct process *process,
                                  const module_vec *modules)
{
    AUTO_VEC VEC(struct elf_file *) files = {0};
    vec_each (module, modules) {
        if (module->file->problem && module->program)
            return error_new("%s", module->file->problem->message);
        if (module->file->problem) {
            note("%s", module->file->problem->message);
            continue;
        }
        vec_push(&files, module->file->elf);
        if (!is_wanted(listing, module->file->elf, module->program))
            continue;
        if (listing->kinds == LIST_LINE && !elf_debug_path(module->file->elf)) {
            if (module->program || (listing->pattern && listing->pattern->module))
                error_report(elf_require_dwarf(module->file->elf));
            continue;
        }
        AUTO_VEC span_vec foreign = {0};
        module_foreign_code(process, module, NULL, NULL, &foreign);
        list_probes(listing, module->file->elf, &foreign);
    }
    return listing->pattern && !listing->pattern->matched ? listing_no_match(listing->pattern, files.items, files.count)
                                                          : NULL;
}

static struct error *list_process(const struct listing *listing, const char *name)
{
    pid_t pid;
    CLEANUP(process_close) struct process process = {.memory = -1};
    CLEANUP(module_cache_deinit) module_cache cache = {0};
    AUTO_VEC module_vec modules = {0};
    TRY(lookup_process(name, &pid));
    TRY(process_open(&process, pid));
    if (has_leftovers(&process))
        note("%d (%s) has a sonde's probes in it: what they cover is listed as changed", pid, process.name);
    process_modules(&process, &cache, &modules);
    return list_modules(listing, &process, &modules);
}

static struct error *run(struct invocation *invocation)
{
    static const char *const formats[] = {"text", "json", NULL};
    const struct settings *settings = invocation->settings;
    if (!settings->process == !settings->file)
        return wrong_usage(
            error_remedy(error_new("there must be one thing to list"), "give either -p PID or --file ELF"));
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct pattern pattern;
    struct out out;
    struct probe_list list = {.out = &out, .only_refused = settings->refused};
    struct listing listing = {invocation->operands.count ? &pattern : NULL, 0, probe_list_add, &list};
    int format;
    TRY(choose_format(&settings->output, formats, &format));
    TRY(parse_kinds(&settings->kinds, &listing.kinds));
    TRY(listing.pattern ? wrong_usage(pattern_parse(&pattern, invocation->operands.items[0], &arena)) : NULL);
    if (listing.pattern && pattern.file && !settings->kinds.count)
        listing.kinds = LIST_LINE;
    TRY(out_open(&out, settings->output.path));
    list.json = format == 1;
    struct error *error =
        settings->file ? list_file(&listing, settings->file) : list_process(&listing, settings->process);
    if (error) {
        out_abandon(&out);
        return error;
    }
    probe_list_end(&list);
    TRY(out_close(&out));
    note("%zu probe%s, of which %zu %s refused", list.count, plural(list.count), list.refused,
         list.refused == 1 ? "is" : "are");
    return NULL;
}

const struct command list_command = {
    .name = "list",
    .summary = "what can be probed in a process or a file, and why not",
    .usage = "[PATTERN] (-p PID | --file ELF) [OPTIONS]",
    .details =
        "A PATTERN is as for sonde calls; with none, everything is listed. The process is not stopped or changed.\n"
        "The formats are text and json.",
    .examples = {{"sonde list -p 4054 'libc:str*'", "the string functions of a process's C library"},
                 {"sonde list --file /usr/bin/python3.11 --refused", "what cannot be probed in a file, and why"}},
    .options = {{"What to list", options, 0}, {"Output", output_options, offsetof(struct settings, output)}},
    .settings_size = sizeof(struct settings),
    .most_operands = 1,
    .run = run,
};
