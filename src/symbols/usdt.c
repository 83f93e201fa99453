/* A note holds three addresses and three strings:
 *
 *     site   .stapsdt.base   semaphore   provider\0 name\0 arguments\0
 *
 * A tool that moves a linked file leaves the notes alone. How far .stapsdt.base has moved says how far the rest has. */
#include "symbols/usdt.h"

#include "symbols/debug_file.h"
#include "symbols/notes.h"
#include "symbols/sort.h"

enum {
    NOTE_STAPSDT = 3
};

static bool read_site(struct cursor in, uint64_t base, struct usdt_note *site)
{
    site->address = cursor_unsigned(&in, 8);
    uint64_t noted_base = cursor_unsigned(&in, 8);
    site->semaphore = cursor_unsigned(&in, 8);
    site->provider = cursor_string(&in);
    site->name = cursor_string(&in);
    site->arguments = in.left ? cursor_string(&in) : "";
    uint64_t moved = base && noted_base ? base - noted_base : 0;
    /* A site in code that the linker dropped is left at 0. */
    site->address += site->address ? moved : 0;
    site->semaphore += site->semaphore ? moved : 0;
    return !in.bad && *site->provider && *site->name;
}

bool usdt_parse(struct bytes section, uint64_t base, usdt_note_vec *sites)
{
    struct cursor notes = cursor_over(section, 0);
    bool sound = true;
    for (struct elf_note note; next_note(&notes, 4, &note);) {
        struct usdt_note site;
        if (!note_is(&note, "stapsdt", NOTE_STAPSDT))
            continue;
        if (!read_site(note.content, base, &site))
            sound = false;
        else if (site.address)
            vec_push(sites, site);
    }
    return sound && !notes.bad;
}

const usdt_note_vec *elf_usdt_notes(struct elf_file *file)
{
    if (!first_use(&file->have.usdt_notes))
        return &file->usdt_notes;
    const struct section *base = elf_image_section(file->image, ".stapsdt.base");
    struct elf_image *image = file->image;
    /* A thorough strip moves the notes to the debug file, but has to leave the base, which is loaded. */
    if (base && !elf_image_section(image, ".note.stapsdt"))
        image = debug_image_for_symbols(file) ?: image;
    vec_each (section, &image->sections)
        if (equal(section->name, ".note.stapsdt") &&
            !usdt_parse(section_content(image, section), base ? base->header.sh_addr : 0, &file->usdt_notes))
            add_problem(&file->problems, "the USDT notes of %s are damaged", image->path);
    vec_sort_by_key(&file->usdt_notes);
    return &file->usdt_notes;
}
