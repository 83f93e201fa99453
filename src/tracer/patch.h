/* Writes patches to a stopped process, and takes them out again. Either can be cut short at any point, and leave a
 * program that works. */
#pragma once

#include "abi/region.h"
#include "target/process.h"

typedef VEC(struct patch) patch_vec;

/* The code is EAGAIN if the bytes are not those that the patches were planned for. Some may have been written. */
MUST_CHECK struct error *patches_apply(const struct process *process, uint64_t module_start, const patch_vec *patches);
/* Restores each that is still as it was written. `stuck` counts those that something else has written over. */
MUST_CHECK struct error *patches_undo(const struct process *process, uint64_t module_start, const patch_vec *patches,
                                      size_t *stuck);

bool patch_is_applied(const struct process *process, uint64_t module_start, const struct patch *patch);
/* Takes the patches out of a copy of the process's memory at `span`. */
void patches_hide(uint64_t module_start, const patch_vec *patches, struct span span, uint8_t *bytes);
/* Whether a log from a process has the order and sizes that the functions above rely on. */
bool patches_are_sound(const patch_vec *patches);
