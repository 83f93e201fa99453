/* ELF notes. Any size in one may be wrong. */
#include "symbols/notes.h"

#include "base/text.h"

enum {
    LARGEST_NOTES = 64 << 10
};

static void skip_padding(struct cursor *notes, uint64_t used, uint64_t alignment)
{
    cursor_skip(notes, MIN(ROUND_UP(used, alignment) - used, notes->left));
}

bool next_note(struct cursor *notes, uint64_t alignment, struct elf_note *note)
{
    if (!notes->left)
        return false;
    alignment = alignment == 8 ? 8 : 4;
    uint64_t owner_size = cursor_unsigned(notes, 4), content_size = cursor_unsigned(notes, 4);
    note->type = cursor_unsigned(notes, 4);
    note->owner = cursor_take(notes, owner_size);
    skip_padding(notes, sizeof(Elf64_Nhdr) + owner_size, alignment);
    note->content = cursor_take(notes, content_size);
    skip_padding(notes, content_size, alignment);
    return !notes->bad;
}

bool note_is(const struct elf_note *note, const char *owner, uint32_t type)
{
    struct cursor name = note->owner;
    return note->type == type && equal(cursor_string(&name), owner);
}

static struct cursor note_in(struct elf_image *image, const Elf64_Phdr *where, const char *owner, uint32_t type)
{
    struct bytes bytes = elf_image_read(image, where->p_offset, MIN(where->p_filesz, (uint64_t)LARGEST_NOTES));
    struct cursor notes = cursor_over(bytes, where->p_vaddr);
    for (struct elf_note note; next_note(&notes, where->p_align, &note);)
        if (note_is(&note, owner, type)) {
            note.content.address = where->p_vaddr ? note.content.address : 0;
            return note.content;
        }
    return (struct cursor){0};
}

/* Sections come first because the program headers of a debug file describe another file's layout. */
struct cursor elf_image_note(struct elf_image *image, const char *owner, uint32_t type)
{
    struct cursor found = {0};
    vec_each (section, &image->sections) {
        const Elf64_Shdr *header = &section->header;
        Elf64_Phdr where = {.p_offset = header->sh_offset,
                            .p_filesz = header->sh_size,
                            .p_vaddr = header->sh_addr,
                            .p_align = header->sh_addralign};
        if (header->sh_type == SHT_NOTE && !found.left)
            found = note_in(image, &where, owner, type);
    }
    vec_each (program, &image->programs)
        if (program->p_type == PT_NOTE && !found.left)
            found = note_in(image, program, owner, type);
    return found;
}

const char *build_id_text(struct arena *arena, struct cursor id)
{
    static const char digits[] = "0123456789abcdef";
    if (id.left < 2 || id.left > 64)
        return NULL;
    char *text = arena_allocate(arena, 2 * id.left + 1);
    for (size_t i = 0; i < id.left; i++) {
        text[2 * i] = digits[id.at[i] >> 4];
        text[2 * i + 1] = digits[id.at[i] & 15];
    }
    return text;
}
