/* The records of .eh_frame and of exception tables. Pure: untrusted bytes in, plain values out. */
#pragma once

#include "symbols/cursor.h"
#include "symbols/unwind.h"

struct eh_frame {
    struct bytes bytes; /* under 4 GB */
    uint64_t address;
};
/* Empty if the file has none. */
const struct eh_frame *elf_eh_frame(struct elf_file *file);

/* What several FDEs have in common. */
struct cie {
    uint64_t code_alignment;
    int64_t data_alignment;
    uint64_t return_column;
    uint8_t address_encoding, lsda_encoding;
    bool has_data, signal_frame;
    struct cursor instructions;
};

/* Fills `fdes` by address, with no overlaps. False if something was left out as damaged. */
bool eh_frame_fdes(const struct eh_frame *frame, fde_vec *fdes);
/* The CIE and the instructions of one of those. */
bool eh_frame_program(const struct eh_frame *frame, const struct fde *fde, struct cie *cie,
                      struct cursor *instructions);

/* A pointer in one of the DW_EH_PE encodings. One that needs more than its own address to resolve fails the cursor. */
uint64_t read_encoded(struct cursor *cursor, uint8_t encoding);

/* Appends the landing pads of the exception table at `table`. False if it is damaged. */
bool lsda_landing_pads(struct cursor table, const struct fde *fde, u64_vec *pads);
