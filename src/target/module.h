/* The ELF files that a process has loaded. */
#pragma once

#include "symbols/elf.h"
#include "target/process.h"

/* A file that some process maps. It is opened once, however many do. */
struct module_file {
    uint64_t device, inode; /* as the mappings give them */
    char *path;             /* as the process knows it */
    const char *name;       /* the last part of `path` */
    struct elf_file *elf;   /* NULL if it cannot be read */
    struct error *problem;  /* then why */
    size_t index;           /* in its cache */
    uint64_t stamp;         /* of the file's size and time of change */
};

/* Owns the files. All zeroes is an empty cache. */
typedef VEC(struct module_file *) module_cache;
void module_cache_deinit(module_cache *cache);

struct module {
    uint64_t start, end; /* in the process */
    uint64_t bias;       /* what the loader added to the file's addresses */
    struct module_file *file;
    bool program; /* the executable, not a library */
};
typedef VEC(struct module) module_vec;

/* Appends the module's code that is not what its file holds, in the file's addresses. `restore`, if not NULL, first
 * takes sonde's own changes out of each piece of the code that was read. */
void module_foreign_code(const struct process *process, const struct module *module,
                         void (*restore)(void *context, struct span span, uint8_t *bytes), void *context,
                         span_vec *foreign);

/* Replaces `modules` with those in the process's current `maps`, by address. The file that is mapped is used, never a
 * namesake: if it has been deleted or replaced, and cannot be reached, it is rebuilt from the process's memory. */
void process_modules(const struct process *process, module_cache *cache, module_vec *modules);
