/* Rebuilds an ELF file from a process's memory, for a library that was deleted or replaced after it was loaded. */
#pragma once

#include "target/process.h"

/* `start` is where the ELF header is mapped. `fd` gets a file that holds the loaded segments and no sections, so it
 * has the dynamic symbols, the unwind tables and the build id. */
MUST_CHECK struct error *rebuild_elf(const struct process *process, uint64_t start, int *fd);
