/* Looks for a debug file by build id. */
#include "symbols/debug_file.h"

#include <fcntl.h>

#include "symbols/inflate.h"
#include "symbols/notes.h"

enum {
    LARGEST_MINI_DEBUG = 256 << 20
};

struct image *debug_image_for_symbols(struct elf_file *file)
{
    const char *id = file->facts.build_id;
    if (!first_use(&file->have.debug_image) || !id)
        return file->debug_image;
    const char *path = arena_format(&file->arena, "/usr/lib/debug/.build-id/%.2s/%s.debug", id, id + 2);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct image *image;
    if (fd < 0 || failed(image_open(fd, path, &file->problems, &image)))
        return NULL;
    if (equal(build_id_text(&file->arena, image_note(image, "GNU", NT_GNU_BUILD_ID)) ?: "", id))
        file->debug_image = image;
    else
        image_close(image);
    return file->debug_image;
}

struct image *mini_debug_image(struct elf_file *file)
{
    struct section *section = image_section(file->image, ".gnu_debugdata");
    if (!section || file->mini_image)
        return file->mini_image;
    const char *name = arena_format(&file->arena, "the MiniDebugInfo of %s", file->facts.path);
    byte_vec content = {0};
    if (!inflate_bytes(COMPRESSION_XZ, section_content(file->image, section), LARGEST_MINI_DEBUG, &content))
        vec_free(&content);
    if (failed(image_from_memory(content, name, &file->problems, &file->mini_image)))
        problem(&file->problems, "%s is damaged", name);
    return file->mini_image;
}
