/* A region: one mapping of read-only code in the process, with the trampolines of one module.
 *
 *     | header | undo log | agent | trampolines |
 *
 * The undo log is whole before the first patch is written, and the magic is written after the log. So whoever finds a
 * region can undo it, whatever became of the sonde that made it. Later versions must go on reading this layout. */
#pragma once

#include <stdint.h>

#define REGION_FILE_NAME "sonde-code"
#define REGION_MAGIC UINT64_C(0x31766365646e6f73)

struct region_header {
    uint64_t magic;
    uint64_t module_start; /* where the module is mapped */
    uint64_t module_inode;
    uint64_t shared; /* the shared memory that its agent uses */
    uint64_t patch_count;
    uint64_t edition; /* which set of probes it holds, for the sonde that made it */
    uint64_t undone;  /* none of its patches is left */
};

/* Patches are written in this order, and undone in the opposite one, so a jump never leads to what is not there. */
enum patch_kind {
    PATCH_JUMP,        /* from the start of a window to its trampoline */
    PATCH_SPRINGBOARD, /* the same from spare bytes near a window that is too small */
    PATCH_SHORT_JUMP,  /* from the start of such a window to its springboard */
    PATCH_KINDS,
};

enum {
    PATCH_MOST_BYTES = 5
};

/* Places are offsets from `module_start`. A patch never crosses a page boundary. The log is sorted by kind, then place.
 */
struct patch {
    uint32_t place;
    uint32_t window_start, window_end;
    uint8_t kind, size;
    uint8_t before[PATCH_MOST_BYTES], after[PATCH_MOST_BYTES];
};
