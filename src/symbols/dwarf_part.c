/* libdw never sees a target's file. It gets a small ELF file built in memory from the sections that it needs.
 *
 * That has several uses. Sections are unpacked here, within bounds, and zstd works with any libdw. Each is followed by
 * zeroes, so a string cannot run off its end. And with no descriptor and no .gnu_debugaltlink, libdw has no cause to
 * open a dwz file by itself, which it would do outside the target's root, unchecked, and by mapping it. */
#include "symbols/dwarf_part.h"

#include "base/text.h"

static const char *const shown[] = {"info", "abbrev", "str", "line", "line_str", "str_offsets", "types"};
static const char *const kept_back[OWN_SECTIONS] = {"addr", "ranges", "rnglists", "loc", "loclists"};
enum {
    PADDING = 32
};

struct builder {
    byte_vec *bytes;
    VEC(Elf64_Shdr) headers;
    struct text names;
};

static bool is_named(const struct dwarf_part *part, const struct section *section, const char *name)
{
    const char *rest = section->name;
    if (section->header.sh_type == SHT_NOBITS || !(starts_with(rest, ".debug_") || starts_with(rest, ".zdebug_")))
        return false;
    rest = strchr(rest, '_') + 1;
    return starts_with(rest, name) && equal(rest + strlen(name), part->split ? ".dwo" : "");
}

static void pad(byte_vec *bytes, size_t size)
{
    vec_reserve(bytes, bytes->count + size);
    memset(bytes->items + bytes->count, 0, size);
    bytes->count += size;
}

/* Makes a section of the bytes from `start` on. */
static void end_section(struct builder *builder, size_t start, const char *name, bool split)
{
    byte_vec *bytes = builder->bytes;
    if (bytes->count == start)
        return;
    vec_push(&builder->headers, (Elf64_Shdr){.sh_name = builder->names.count,
                                             .sh_type = SHT_PROGBITS,
                                             .sh_offset = start,
                                             .sh_size = bytes->count - start,
                                             .sh_addralign = 1});
    text_add_format(&builder->names, ".debug_%s%s", name, split ? ".dwo" : "");
    text_add_char(&builder->names, '\0');
    pad(bytes, PADDING);
}

static void add_headers(struct builder *builder)
{
    byte_vec *bytes = builder->bytes;
    vec_push(&builder->headers,
             (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_offset = bytes->count, .sh_size = builder->names.count});
    vec_append(bytes, builder->names.items, builder->names.count);
    pad(bytes, ROUND_UP(bytes->count, 8) - bytes->count);
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_version = EV_CURRENT,
        .e_ehsize = sizeof header,
        .e_shoff = bytes->count,
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = builder->headers.count,
        .e_shstrndx = builder->headers.count - 1,
    };
    vec_append(bytes, builder->headers.items, builder->headers.count * sizeof(Elf64_Shdr));
    memcpy(bytes->items, &header, sizeof header);
}

static void build_copy(struct dwarf_part *part)
{
    struct builder builder = {.bytes = &part->copy};
    pad(builder.bytes, sizeof(Elf64_Ehdr));
    vec_push(&builder.headers, (Elf64_Shdr){0});
    text_add_char(&builder.names, '\0');
    for (size_t i = 0; i < COUNT_OF(shown); i++) {
        size_t start = part->copy.count;
        /* A .dwo file has a section for each of its type units. */
        vec_each (section, &part->image->sections)
            if (is_named(part, section, shown[i]))
                section_append(part->image, section, &part->copy);
        end_section(&builder, start, shown[i], part->split);
    }
    /* libdw refuses a file of strings alone, as a dwz file can be, unless it has some such section too. */
    pad(builder.bytes, 4);
    end_section(&builder, part->copy.count - 4, "frame", part->split);
    add_headers(&builder);
    vec_free(&builder.headers);
    vec_free(&builder.names);
}

void dwarf_part_init(struct dwarf_part *part)
{
    for (size_t i = 0; i < OWN_SECTIONS; i++)
        vec_each (section, &part->image->sections)
            if (is_named(part, section, kept_back[i]))
                part->own[i] = section;
    build_copy(part);
    elf_version(EV_CURRENT);
    part->elf = elf_memory((char *)part->copy.items, part->copy.count);
    part->dwarf = part->elf ? dwarf_begin_elf(part->elf, DWARF_C_READ, NULL) : NULL;
    if (!part->dwarf)
        add_problem(part->image->problems, "the DWARF in %s is damaged: %s", part->image->path, dwarf_errmsg(-1));
}

void dwarf_part_deinit(struct dwarf_part *part)
{
    dwarf_end(part->dwarf);
    elf_end(part->elf);
    vec_free(&part->copy);
    *part = (struct dwarf_part){0};
}

struct bytes dwarf_part_section(const struct dwarf_part *part, enum own_section which)
{
    return section_content(part->image, part->own[which]);
}

struct cursor dwarf_part_cursor(const struct dwarf_part *part, const Dwarf_Attribute *attribute)
{
    struct cursor cursor = cursor_over((struct bytes){part->copy.items, part->copy.count}, 0);
    cursor_skip(&cursor, (uintptr_t)attribute->valp - (uintptr_t)part->copy.items);
    return cursor;
}
