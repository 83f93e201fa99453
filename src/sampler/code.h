/* Turns addresses in files into frames of the catalog. A frame gets its number at once, and its name only when
 * code_name_frames() is called, since reading debug information takes far longer than a sampling period. */
#pragma once

#include "abi/unwind.h"
#include "event/sample.h"
#include "symbols/go.h"
#include "target/module.h"

struct code_file {
    struct elf_file *elf; /* NULL if it cannot be read */
    const char *path;
    struct unwind_table *table; /* NULL until code_prepare() */
    bool ranged;                /* its code ranges have been read */
    bool listed;                /* `go_functions` has been filled */
    go_function_vec go_functions;
    struct map frames; /* by address */
};

struct unnamed_frame {
    struct code_file *file;
    uint64_t address;
    uint32_t frame;
};

/* All zeroes, with the catalog set, is an empty one. */
struct code {
    struct frame_catalog *catalog;
    module_cache modules;
    VEC(struct code_file *) files;
    struct map by_module, vdsos, labels;
    VEC(struct unnamed_frame) unnamed;
};
void code_deinit(struct code *code);

struct code_file *code_file_of(struct code *code, const struct module_file *module);
/* The vDSO, which the process has at `span`. NULL if it cannot be read. */
struct code_file *code_vdso(struct code *code, const struct process *process, struct span span);
/* Builds the file's unwind table unless it has one. */
void code_prepare(struct code_file *file);

uint32_t code_frame_at(struct code *code, struct code_file *file, uint64_t address);
/* The frame of a statement such as "[kernel]". */
uint32_t code_label(struct code *code, const char *text);
void code_name_frames(struct code *code);

/* Appends a line for each function of the file: its address in the process, its size and its name. */
void code_list_functions(struct code_file *file, uint64_t bias, struct text *into);
