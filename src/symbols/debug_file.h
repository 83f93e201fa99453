/* Finds the files that hold what was stripped from a program. Each is checked to belong to it before it is used. */
#pragma once

#include "symbols/internal.h"

/* The separate debug file, if the program may lack symbols and there is one. Belongs to `file`. */
struct image *debug_image_for_symbols(struct elf_file *file);
/* The image inside .gnu_debugdata (MiniDebugInfo), or NULL. Belongs to `file`. */
struct image *mini_debug_image(struct elf_file *file);
