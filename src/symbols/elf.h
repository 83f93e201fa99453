/* One ELF file, as the loader sees it: segments, bytes, symbols and relocations.
 *
 * The file is untrusted, and may change while it is open, so it is read and never mapped. Addresses are the file's
 * own (link-time) ones. All that an accessor returns is read on first use and belongs to the file. A table that is
 * damaged comes back empty or cut short, and elf_problems() says so. */
#pragma once

#include "base/error.h"

struct elf_file;

/* Takes `fd`, also on failure. `path` is the file's name as its process knows it, and `root` that process's root
 * directory as sonde reaches it ("" for sonde's own): both serve to find debug files. Only 64-bit x86 executables and
 * shared objects open; anything else gets an error that says what it is. */
MUST_CHECK struct error *elf_open_fd(int fd, const char *path, const char *root, struct elf_file **file);
MUST_CHECK struct error *elf_open(const char *path, struct elf_file **file);
void elf_close(struct elf_file *file);

struct elf_facts {
    const char *path;
    const char *soname;        /* or NULL */
    const char *interpreter;   /* or NULL */
    const char *build_id;      /* in hex, or NULL */
    uint64_t build_id_address; /* where a process has the id's bytes, or 0 */
    uint64_t entry;
    struct span extent;    /* of all loaded segments */
    bool fixed_address;    /* not position-independent, so pointers in its data have no relocations */
    bool text_relocations; /* the loader writes to its code */
    bool go;               /* built by the Go toolchain */
};
/* Gives a file that has no soname one: for a program, the name that it was started by. The string is copied. */
void elf_offer_soname(struct elf_file *file, const char *name);
const struct elf_facts *elf_facts(const struct elf_file *file);

/* What was found damaged or missing so far, a sentence each. */
const string_vec *elf_problems(const struct elf_file *file);

struct elf_segment {
    uint64_t start, end; /* in memory */
    uint64_t offset, file_size;
    bool executable, writable;
};
typedef VEC(struct elf_segment) elf_segment_vec;
/* The loaded ones, by address, with no overlaps. */
const elf_segment_vec *elf_segments(const struct elf_file *file);

/* The file's bytes for `address`, and how many follow it in that segment. NULL if the file has none there. */
const uint8_t *elf_bytes(struct elf_file *file, uint64_t address, size_t *available);

struct elf_area {
    uint64_t start, end;
    bool stubs; /* a PLT */
};
typedef VEC(struct elf_area) elf_area_vec;
/* Where instructions are: the executable sections, or the executable segments of a file with no section headers. By
 * address, with no overlaps, each wholly backed by elf_bytes(). */
const elf_area_vec *elf_code_areas(struct elf_file *file);
/* The same for the program's initialised data, without the loader's and the unwinder's tables. */
const elf_area_vec *elf_data_areas(struct elf_file *file);

enum symbol_kind {
    SYMBOL_FUNCTION,
    SYMBOL_IFUNC, /* the address is its resolver's */
    SYMBOL_LABEL, /* no type, in code */
    SYMBOL_OBJECT,
};

struct symbol {
    uint64_t address, size;
    const char *name;        /* mangled, without a version */
    const char *old_version; /* such as "GLIBC_2.2.5" if this is not the name's default version; else NULL */
    enum symbol_kind kind;
    bool exported; /* in the dynamic symbol table */
    bool local, weak;
};
typedef VEC(struct symbol) symbol_vec;
/* The defined symbols of symtab, dynsym, a separate debug file and MiniDebugInfo, merged. By address; at one address
 * the name that a programmer would expect comes first ("malloc" before "__libc_malloc"). */
const symbol_vec *elf_symbols(struct elf_file *file);
/* The symbol with this name, exported and of the default version if there is a choice, or NULL. */
const struct symbol *elf_find_symbol(struct elf_file *file, const char *name);

/* A word of data that the loader sets to an address. */
struct relocation {
    uint64_t slot;
    uint64_t target;  /* the address in this file that it gets, unless another file overrides `name`; or 0 */
    const char *name; /* the symbol that it is bound to, or NULL */
    bool ifunc;       /* `target` is a resolver, and the slot gets its result */
    bool linkage;     /* the slot is the linker's own, in the GOT, and not a variable that the program may change */
};
typedef VEC(struct relocation) relocation_vec;
/* By slot. Packed (RELR) relocations are included, and so are a static program's. */
const relocation_vec *elf_relocations(struct elf_file *file);
