/* What the providers, which each ask for one family of sites, share with the probe set. */
#pragma once

#include "abi/agent.h"
#include "base/map.h"
#include "probe/pattern.h"
#include "probe/probes.h"
#include "splice/exits.h"

/* A name that a function has by being one of the choices of an IFUNC. */
struct alias {
    uint64_t start;
    const struct symbol *symbol;
};

struct export
{
    uint64_t hash;
    const struct symbol *symbol;
};

struct function_state {
    uint32_t id;                   /* in the catalog; NO_FUNCTION unless it is traced */
    uint32_t first_exit, exit_end; /* its exits are among these of the file's sites */
    bool has_exit_sites;
    bool returns_string; /* for itself, or for a function that jumps to it */
    bool entry_refused, exit_refused;
    bool writes_output, ends_output; /* its entry, and its exits, have the sites of --messages */
};

struct probe_file;

/* Makes an event of a record that has operands. See probe_refine(). */
typedef bool site_refiner(struct probe_set *set, const struct site_record *record, struct event *event,
                          struct event_detail *detail);

struct site_origin {
    struct probe_file *file;
    const struct function *function; /* that holds the site */
    site_refiner *refine;
    /* Called once if the planner refuses the site. */
    void (*refused)(struct probe_set *set, const struct site_origin *origin, const struct site *site);
};

/* A FILE is reached from this address in a file, through so many pointers. */
struct stream_way {
    uint64_t address;
    unsigned pointers;
};

/* A direct call of, or jump to, the function at `start`. */
struct way_in {
    uint64_t start, from;
};

/* A function that a hook of -finstrument-functions has named. */
struct hooked_function {
    uint32_t id;      /* NO_FUNCTION unless it is traced */
    const char *name; /* its symbol's, or NULL */
    uint64_t address; /* 0 if its own code is in another file */
};

struct operands {
    struct operand items[MOST_OPERANDS];
    uint8_t count;
    uint16_t strings; /* a bit for each that points to one */
};

struct probe_file {
    struct elf_file *elf;
    const char *name;
    bool program;
    struct arena arena;

    /* After file_analyse(). */
    struct flow *flow;
    bool unreadable;
    struct function_state *functions; /* beside those of the flow */
    VEC(struct alias) aliases;        /* by start */

    VEC(struct export) exports; /* functions, by the hash of their names, once needed */
    struct map caller_lines;    /* by address */
    struct map departures;      /* by the address of a call: where it led out of the program's own code */
    bool holds_libc;
    struct stream_way inline_output; /* to stdout, if the file's code may write to its buffer with no call */

    VEC(struct way_in) ways_in; /* by start, once needed */
    struct map hooked;          /* struct hooked_function, by address */
    struct map hook_places;     /* the addresses of the hooks' sites, by their numbers */
    struct map inline_depths;   /* plus one, likewise, once needed */
    bool resumes;               /* some function with hooks catches exceptions, or calls setjmp() */
    bool types_checked;

    VEC(struct site) sites;
    bool misses_spawns;
    struct plan plan;
    uint64_t planned_for; /* a hash of the edition and the hindrances */
};

struct callee {
    struct probe_file *file;
    const struct function *function;
};

/* A jump out of a function, and the functions that it may lead to. */
struct tail {
    uint32_t site;
    const char *import; /* a name that each process binds in its own way, or NULL */
    bool blind;         /* it may lead to code that is not probed */
    VEC(struct callee) callees;
};

struct probe_set {
    struct probe_request request;
    struct catalog *catalog;
    struct arena arena;
    pattern_vec include, exclude;
    VEC(struct probe_file *) files; /* by the index of their module_file; NULL for one not seen */
    site_meaning_vec meanings;
    VEC(struct site_origin) origins; /* beside the meanings */
    struct map refused_sites;
    struct map enumerations; /* the catalog's copies, by the address of the original */
    VEC(struct tail) tails;
    size_t helpers; /* functions that are probed only as the targets of tail jumps */
    size_t traced;
    struct map subject_numbers, line_numbers; /* in the line catalog, plus one, by a hash of what they are */
    u32_vec lines_before;                     /* for each line step, the line that control probably comes from */
    bool misses_loader;
    bool sees_output;
};

/* probes.c */
/* Analyses the file's code, the first time. False, after a note, if it cannot be probed at all. */
bool file_analyse(struct probe_file *file);
/* Replaces the file's plan, and the refusals of its sites. */
void file_plan(struct probe_file *file, const struct hindrances *hindrances);
void file_deinit(struct probe_file *file);
/* Copies the site's operands and loops, and returns its number. */
uint32_t add_site(struct probe_set *set, struct site site, struct site_meaning meaning, struct site_origin origin);
/* NULL for a module that cannot be read. */
struct probe_file *file_of(const struct probe_set *set, const struct module_file *file);

static inline struct function_state *state_of(const struct probe_file *file, const struct function *function)
{
    return &file->functions[function - file->flow->functions.items];
}

/* names.c */
void find_aliases(struct probe_file *file);
/* The names of a function, best first: up to `most` of them. Returns how many. */
size_t function_symbols(const struct probe_file *file, const struct function *function, const struct symbol **symbols,
                        size_t most);
/* How `symbol` is shown, or the function itself if that is NULL. It lies in the file's arena. */
const char *function_name(struct probe_file *file, const struct function *function, const struct symbol *symbol);
/* Whether the pattern matches, and by which symbol, if any. */
bool function_matches(struct probe_file *file, const struct function *function, const struct pattern *pattern,
                      const struct symbol **symbol);
/* The exported function with this name that comes after `previous`, which is NULL at first. There is one a version. */
const struct symbol *next_export(struct probe_file *file, const char *name, const struct symbol *previous);
static inline bool file_exports(struct probe_file *file, const char *name)
{
    return next_export(file, name, NULL);
}
/* Adds the names in these files that are nearest to the pattern's, as a remedy. */
struct error *suggest_names(struct error *error, const struct pattern *pattern, struct probe_file *const *files,
                            size_t count);

/* callers.c: "file:line" of the call that returns to an address in a process, or NULL. It lasts as long as the set. */
const char *caller_line(struct probe_set *set, const module_vec *modules, uint64_t return_address);

/* The same for a call of an output function. If a tail jump led there, it is that jump's, or NULL when in doubt. */
const char *writer_line(struct probe_set *set, const module_vec *modules, uint64_t return_address);

/* messages.c. Sites at one place fire in the order in which they were added, and these must come first. */
void add_message_sites(struct probe_set *set, struct probe_file *file);
/* Looks for new output where `site` is, if the file may have written some with no call. */
void add_look_site(struct probe_set *set, struct probe_file *file, const struct function *function, struct site site);
void note_unseen_output(const struct probe_set *set);

/* arguments.c */
/* Adds what the entry of a traced function must capture, and tells the catalog how to read its values. */
void plan_arguments(struct probe_set *set, struct probe_file *file, const struct function *function,
                    struct operands *operands);
struct operands result_operands(const struct function_state *state);
/* results.c. The function has a signature, whose result is in arch_result_word(word). */
bool result_is_real(struct probe_file *file, const struct function *function, unsigned word);

/* selection.c: traces the functions of a new file that the patterns choose. */
void select_functions(struct probe_set *set, struct probe_file *file);
/* Whether a pattern may choose something in the file. */
bool patterns_cover(const struct probe_set *set, const struct probe_file *file);
/* The entry in the catalog for a function that the file has only inlined, or NO_FUNCTION if it is not chosen. */
uint32_t select_inlined(struct probe_set *set, struct probe_file *file, const char *name);

/* hooks.c. These must come before the sites of functions, since a function may end by jumping to a hook. */
void add_hook_sites(struct probe_set *set, struct probe_file *file);

/* line_subjects.c: does the same for the lines of those functions. */
void select_lines(struct probe_set *set, struct probe_file *file);
/* line_sites.c: where a statement that starts at `address` is probed. False if it is never run. */
bool statement_site(const struct flow *flow, uint64_t address, uint64_t *site);

/* functions.c */
void trace_function(struct probe_set *set, struct probe_file *file, const struct function *function, uint32_t id);
/* Probes the exits of all that traced functions end by jumping to. */
void follow_tails(struct probe_set *set, const module_vec *modules);
void settle_tails(struct probe_set *set);
/* Why a return probe is refused, given one of its sites. It lies in the file's arena. */
const char *exit_refusal(struct probe_file *file, const struct function *function, const struct site *site);

/* upkeep.c: the sites by which sonde keeps up with the process. */
bool needs_upkeep(struct probe_file *file);
void add_upkeep_sites(struct probe_set *set, struct probe_file *file);
