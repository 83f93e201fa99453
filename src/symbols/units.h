/* A file's DWARF, indexed by address: first its compilation units, then, in a unit that is asked about, its functions.
 */
#pragma once

#include "symbols/die.h"
#include "symbols/dwarf_part.h"
#include "symbols/internal.h"

struct unit {
    Dwarf_Die head;                /* in the main file: has the lines, and says where the code is */
    Dwarf_Die body;                /* has the functions. The same as `head`, unless the unit is split */
    const struct dwarf_part *main; /* where `head` is */
    const struct dwarf_part *part; /* where `body` is; NULL if that is missing */
    struct dwarf_part dwo;
    uint64_t base; /* the address that its lists count from */
    Dwarf_Half version;
    uint8_t offset_size;
    bool indexed;
    bool typed;           /* it says more than names and lines */
    struct map functions; /* by the start of each of their pieces */
};

struct dwarf_function {
    Dwarf_Die die;
    struct unit *unit;
    uint64_t entry;
    bool have_signature;
    const struct signature *signature;
};

struct unit_range {
    uint64_t start, end;
    struct unit *unit;
};

struct debug_info {
    struct dwarf_part main, shared;
    VEC(struct unit *) units;
    VEC(struct unit_range) ranges; /* by address, with no overlaps */
    uint64_t budget;               /* list entries that may still be read: every entry might name the same long list */
    struct map paths, types;       /* answers given before */
    struct map unique_paths, paths_by_name; /* see debug_unique_path() */
    struct map sources;                     /* by the address of their entries */
    u64_vec definitions;                    /* see statements.c */
};

/* NULL if the file has no DWARF that can be read. */
struct debug_info *debug_info(struct elf_file *file);
void debug_info_destroy(struct debug_info *info);

/* The path for a name in the file table of the unit with this head. NULL for NULL. */
const char *debug_whole_path(struct elf_file *file, Dwarf_Die *head, const char *name);
/* The same pointer for all equal paths. */
const char *debug_unique_path(struct elf_file *file, const char *path);

/* These give NULL if there is none. */
struct unit *debug_unit_at(struct elf_file *file, uint64_t address);
/* The function of which a piece, hot or cold, starts at `address`. */
struct dwarf_function *debug_function_at(struct elf_file *file, uint64_t address);

/* The path of the source file that attribute `name` of an entry in the unit's body gives by number, or NULL. */
const char *debug_file_named(struct elf_file *file, struct unit *unit, Dwarf_Die *die, unsigned name);

/* Moves `scope` to the block or inlined call inside it that holds the address. False if there is none. */
bool debug_enter_scope(struct elf_file *file, const struct unit *unit, Dwarf_Die *scope, uint64_t address);

/* Notes as a problem that the DWARF is damaged. */
void dwarf_damaged(struct elf_file *file);
/* statements.c: the first of the rows at an address, where elf_line_at() gives the last. */
struct source_line debug_first_line_at(struct elf_file *file, struct unit *unit, uint64_t address);
