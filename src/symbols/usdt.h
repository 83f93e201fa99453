/* The static probes (USDT) that a file declares in .note.stapsdt. */
#pragma once

#include "symbols/cursor.h"
#include "symbols/elf.h"

/* One site. Several may share a name and a semaphore. Nothing here is checked against the file's segments. */
struct usdt_note {
    uint64_t address;
    uint64_t semaphore; /* the address of a 16-bit counter, or 0 */
    const char *provider, *name;
    const char *arguments; /* as the assembler wrote them, such as "-4@%edi 8@16(%rsp)"; "" if there are none */
};
typedef VEC(struct usdt_note) usdt_note_vec;
/* By address. Belongs to the file. */
const usdt_note_vec *elf_usdt_notes(struct elf_file *file);

/* Appends the sites in a section's bytes, into which their strings point. `base` is the address that .stapsdt.base has
 * now, or 0 if that is unknown. False if some were left out as damaged. */
bool usdt_parse(struct bytes section, uint64_t base, usdt_note_vec *sites);
