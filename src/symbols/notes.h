/* The notes of an ELF file, such as its build id. */
#pragma once

#include "symbols/image.h"

struct elf_note {
    uint32_t type;
    struct cursor owner, content;
};
/* False at the end, and then `notes->bad` says whether that was damage. */
bool next_note(struct cursor *notes, uint64_t alignment, struct elf_note *note);
bool note_is(const struct elf_note *note, const char *owner, uint32_t type);

/* Empty if there is none. `address` is where the bytes are loaded, or 0. */
struct cursor elf_image_note(struct elf_image *image, const char *owner, uint32_t type);
/* In hex; NULL if `id` is too short or too long for a build id. */
const char *build_id_text(struct arena *arena, struct cursor id);
