/* What .eh_frame and the exception tables say about a file's code. */
#pragma once

#include "symbols/elf.h"

struct fde {
    uint64_t start, end;
    uint64_t lsda;     /* the address of its exception table, or 0 */
    uint32_t order;    /* its place in .eh_frame, from 0: a cold part directly follows its function */
    uint32_t offset;   /* in .eh_frame */
    bool signal_frame; /* a signal restorer's. glibc's starts one byte before the code */
};
typedef VEC(struct fde) fde_vec;
/* By address, with no overlaps. Belongs to the file. */
const fde_vec *elf_fdes(struct elf_file *file);

/* The canonical frame address is a register, by its DWARF number, plus an offset. */
struct cfa_rule {
    bool known; /* false for an expression, or after damage */
    unsigned reg;
    int64_t offset;
};
/* The rule before the instruction at `address` runs. Calls for one FDE with rising addresses take linear time in all.
 */
struct cfa_rule fde_cfa_at(struct elf_file *file, const struct fde *fde, uint64_t address);

/* Appends the FDE's landing pads. False if its exception table cannot be read, so that some may be unknown. */
bool fde_landing_pads(struct elf_file *file, const struct fde *fde, u64_vec *pads);
