/* Finds the files that hold what was stripped from a program. Each is checked to belong to it before it is used. */
#pragma once

#include "symbols/internal.h"

/* These three give NULL if there is no such file. What they give belongs to `file`. */

/* The separate debug file. A server is asked only if the program has no symbol table of its own. */
struct elf_image *debug_image_for_symbols(struct elf_file *file);
/* The program itself if it has DWARF, else its debug file if that has. */
struct elf_image *debug_image_for_dwarf(struct elf_file *file);
/* The image inside .gnu_debugdata (MiniDebugInfo). */
struct elf_image *mini_debug_image(struct elf_file *file);

/* The file into which dwz moved what `debug` shares with others, or NULL. The caller closes it. */
struct elf_image *open_shared_image(struct elf_file *file, struct elf_image *debug);
/* Any ELF file inside `root`, unchecked, or NULL. The caller closes it. */
struct elf_image *open_image_in_root(struct elf_file *file, const char *root, const char *path);
/* Where `image` lies inside its root, with no slash at the end. Belongs to `file`. */
const char *elf_image_directory(struct elf_file *file, const struct elf_image *image);
/* The name in .gnu_debuglink, or NULL. */
const char *debug_link_name(struct elf_file *file);
