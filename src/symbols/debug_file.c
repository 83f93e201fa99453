/* The search for debug files. A path that comes from a file is opened only inside that file's own root. Sonde's root
 * and the servers are asked by build id alone, which is hex digits and can lead nowhere else. */
#include "symbols/debug_file.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "symbols/debuginfod.h"
#include "symbols/inflate.h"
#include "symbols/notes.h"
#include "symbols/rooted.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define LARGEST_CHECKSUMMED (UINT64_C(4) << 30)
enum {
    LARGEST_MINI_DEBUG = 256 << 20,
    CHECKSUM_STEP = 256 << 10
};

/* What tells the right file from a namesake. */
struct wanted {
    const char *build_id; /* or NULL */
    bool has_crc;
    uint32_t crc;
    bool shared; /* a dwz file, which may hold nothing but strings */
};

static struct elf_image *open_image(struct elf_file *file, int fd, const char *root, const char *path)
{
    AUTO_FREE char *whole = format_string("%s%s", root, path);
    struct elf_image *image = NULL;
    struct error *error = elf_image_open(fd, whole, &file->problems, &image);
    if (error)
        add_problem(&file->problems, "cannot read the debug file %s: %s", whole, error->message);
    if (failed(error))
        return NULL;
    image->root = root;
    image->inner_path = image->path + strlen(root);
    return image;
}

struct elf_image *open_image_in_root(struct elf_file *file, const char *root, const char *path)
{
    int fd = open_in_root(root, path);
    return fd < 0 ? NULL : open_image(file, fd, root, path);
}

/* The descriptor knows the place without symbolic links. For another root, it gives that either as the target sees it
 * or, after a mere chroot, behind the root's own place. */
const char *elf_image_directory(struct elf_file *file, const struct elf_image *image)
{
    AUTO_FREE char *link = format_string("/proc/self/fd/%d", image->fd);
    char real[PATH_MAX] = "", top[PATH_MAX] = "";
    const char *path = image->inner_path;
    if (readlink(link, real, sizeof real - 1) > 0 && real[0] == '/' && !starts_with(real, "/memfd:")) {
        if (!*image->root)
            path = real;
        else if (realpath(image->root, top) && starts_with(real, top) && real[strlen(top)] == '/')
            path = real + strlen(top);
    }
    const char *slash = strrchr(path, '/');
    return slash ? arena_copy(&file->arena, path, slash - path) : ".";
}

static bool crc_is(const struct elf_image *image, uint32_t expected)
{
    if (image->size > LARGEST_CHECKSUMMED)
        return false;
    AUTO_FREE uint8_t *buffer = NEW_ARRAY(uint8_t, CHECKSUM_STEP);
    uLong crc = 0;
    for (uint64_t offset = 0; offset < image->size; offset += CHECKSUM_STEP)
        crc = crc32(crc, buffer, read_at(image->fd, buffer, CHECKSUM_STEP, offset));
    return crc == expected;
}

/* DWARF 5's .debug_sup holds a version, whether this is the shared file, that file's name, and a checksum. */
static struct cursor read_supplement(struct elf_image *image, const char **name)
{
    struct cursor cursor = cursor_over(section_content(image, elf_image_section(image, ".debug_sup")), 0);
    cursor_skip(&cursor, 3);
    *name = cursor_string(&cursor);
    return cursor_take(&cursor, cursor_uleb(&cursor));
}

static bool belongs(struct elf_file *file, struct elf_image *image, const struct wanted *wanted)
{
    const char *name;
    struct cursor id = elf_image_note(image, "GNU", NT_GNU_BUILD_ID);
    const char *build_id = build_id_text(&file->arena, id.left || !wanted->shared ? id : read_supplement(image, &name));
    if (build_id && wanted->build_id)
        return equal(build_id, wanted->build_id);
    return wanted->has_crc && crc_is(image, wanted->crc);
}

static bool has_dwarf(const struct elf_image *image)
{
    return elf_image_section(image, ".debug_info") || elf_image_section(image, ".zdebug_info");
}

static bool has_symtab(const struct elf_image *image)
{
    return elf_image_section_of_type(image, SHT_SYMTAB) != NULL;
}

/* Takes `image`, and gives it back if it is the wanted one. A link may name the program itself, which adds nothing. */
static struct elf_image *checked(struct elf_file *file, struct elf_image *image, const struct wanted *wanted)
{
    if (!image)
        return NULL;
    if (wanted->shared || has_dwarf(image) || (has_symtab(image) && !has_symtab(file->image))) {
        if (belongs(file, image, wanted))
            return image;
        add_problem(&file->problems, "the debug file %s is not used: it is from another build than %s", image->path,
                    file->facts.path);
    }
    elf_image_close(image);
    return NULL;
}

static struct elf_image *try_path(struct elf_file *file, const char *root, const char *path,
                                  const struct wanted *wanted)
{
    return checked(file, open_image_in_root(file, root, path), wanted);
}

static struct elf_image *by_build_id(struct elf_file *file, const struct wanted *wanted)
{
    const char *id = wanted->build_id;
    if (!id)
        return NULL;
    AUTO_FREE char *path = format_string(DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", id, id + 2);
    struct elf_image *image = *file->root ? try_path(file, file->root, path, wanted) : NULL;
    return image ?: try_path(file, "", path, wanted);
}

static struct elf_image *from_server(struct elf_file *file, const struct wanted *wanted)
{
    if (!wanted->build_id || !debuginfod_wanted())
        return NULL;
    int fd = -1;
    AUTO_FREE char *path = NULL;
    struct error *error = debuginfod_fetch(wanted->build_id, &fd, &path);
    if (error && error->code != ENOENT)
        add_problem(&file->problems, "cannot ask debuginfod about %s: %s", file->facts.path, error->message);
    return failed(error) ? NULL : checked(file, open_image(file, fd, "", path), wanted);
}

static const char *read_debug_link(struct elf_file *file, struct wanted *wanted)
{
    struct cursor link = cursor_over(section_content(file->image, elf_image_section(file->image, ".gnu_debuglink")), 0);
    const char *name = cursor_string(&link);
    cursor_skip(&link, ROUND_UP(link.address, 4) - link.address);
    wanted->crc = cursor_unsigned(&link, 4);
    wanted->has_crc = !link.bad;
    return link.bad || !*name ? NULL : name;
}

const char *debug_link_name(struct elf_file *file)
{
    return read_debug_link(file, &(struct wanted){0});
}

static struct elf_image *by_debug_link(struct elf_file *file)
{
    static const struct {
        const char *before, *after;
    } places[] = {{"", ""}, {"", "/.debug"}, {DEBUG_DIRECTORY, ""}};
    struct wanted wanted = {.build_id = file->facts.build_id};
    const char *name = read_debug_link(file, &wanted);
    if (!name)
        return NULL;
    const char *directory = elf_image_directory(file, file->image);
    struct elf_image *image = NULL;
    for (size_t i = 0; i < COUNT_OF(places) && !image; i++) {
        AUTO_FREE char *path = format_string("%s%s%s/%s", places[i].before, directory, places[i].after, name);
        image = try_path(file, file->root, path, &wanted);
    }
    return image;
}

static struct elf_image *find_debug_image(struct elf_file *file, bool ask_server)
{
    struct wanted wanted = {.build_id = file->facts.build_id};
    if (first_use(&file->have.debug_image))
        file->debug_image = by_build_id(file, &wanted) ?: by_debug_link(file);
    if (!file->debug_image && ask_server && first_use(&file->have.server_answer))
        file->debug_image = from_server(file, &wanted);
    return file->debug_image;
}

struct elf_image *debug_image_for_symbols(struct elf_file *file)
{
    bool own = has_symtab(file->image);
    return own && has_dwarf(file->image) ? NULL : find_debug_image(file, !own);
}

struct elf_image *debug_image_for_dwarf(struct elf_file *file)
{
    if (has_dwarf(file->image))
        return file->image;
    struct elf_image *image = find_debug_image(file, true);
    if (!image && debug_link_name(file))
        add_problem(&file->problems, "the debug file %s, which %s names, is missing", debug_link_name(file),
                    file->facts.path);
    return image && has_dwarf(image) ? image : NULL;
}

struct elf_image *open_shared_image(struct elf_file *file, struct elf_image *debug)
{
    struct cursor id = cursor_over(section_content(debug, elf_image_section(debug, ".gnu_debugaltlink")), 0);
    const char *name = cursor_string(&id);
    if (!*name)
        id = read_supplement(debug, &name);
    if (!*name)
        return NULL;
    struct wanted wanted = {.build_id = build_id_text(&file->arena, id), .shared = true};
    const char *path =
        *name == '/' ? name : arena_format(&file->arena, "%s/%s", elf_image_directory(file, debug), name);
    struct elf_image *image = try_path(file, debug->root, path, &wanted) ?: by_build_id(file, &wanted);
    if (!image)
        image = from_server(file, &wanted);
    if (!image)
        add_problem(&file->problems, "the dwz file %s, which holds part of the debug information of %s, is missing",
                    name, file->facts.path);
    return image;
}

struct elf_image *mini_debug_image(struct elf_file *file)
{
    struct section *section = elf_image_section(file->image, ".gnu_debugdata");
    if (!section || file->mini_image)
        return file->mini_image;
    const char *name = arena_format(&file->arena, "the MiniDebugInfo of %s", file->facts.path);
    byte_vec content = {0};
    if (!inflate_bytes(COMPRESSION_XZ, section_content(file->image, section), LARGEST_MINI_DEBUG, &content))
        vec_free(&content);
    if (failed(elf_image_from_memory(content, name, &file->problems, &file->mini_image)))
        add_problem(&file->problems, "%s is damaged", name);
    return file->mini_image;
}
