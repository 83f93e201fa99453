#include "report/source_text.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/escape.h"
#include "base/file.h"

enum {
    LARGEST = 64 << 20,
    WIDEST = 400,
    TAB = 8
};

/* The path comes from the target, and may name a device or a FIFO. */
static bool read_regular(const char *path, struct text *content)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size > LARGEST)
        return false;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    vec_reserve(content, status.st_size);
    content->count = read_at(fd, content->items, status.st_size, 0);
    return content->count;
}

static bool read_remapped(const char *path, const char *remap, struct text *content)
{
    const char *new = strchr(remap, '=') + 1;
    size_t length = new - 1 - remap;
    while (length && remap[length - 1] == '/')
        length--;
    if (length && (strncmp(path, remap, length) != 0 || path[length] != '/'))
        return false;
    AUTO_FREE char *moved = format_string("%s/%s", *new ? new : ".", path + length);
    return read_regular(moved, content);
}

void source_text_load(struct source_text *source, const char *path, const string_vec *remaps)
{
    static const char mark[] = "\xef\xbb\xbf";
    if (source->path && equal(source->path, path))
        return;
    source_text_deinit(source);
    source->path = duplicate(path);
    bool found = false;
    vec_each (remap, remaps)
        found = found || read_remapped(path, *remap, &source->content);
    if (!found && !read_regular(path, &source->content))
        return;
    const char *bytes = text_string(&source->content);
    for (size_t at = starts_with(bytes, mark) ? strlen(mark) : 0; at < source->content.count; at++) {
        vec_push(&source->starts, at);
        while (at < source->content.count && bytes[at] != '\n' && (bytes[at] != '\r' || bytes[at + 1] == '\n'))
            at++;
    }
}

bool source_text_add_line(const struct source_text *source, unsigned number, struct text *into)
{
    if (!number || number > source->starts.count)
        return false;
    AUTO_TEXT struct text line = {0};
    const char *at = source->content.items + source->starts.items[number - 1];
    for (; *at && *at != '\n' && *at != '\r' && line.count < WIDEST; at++)
        text_add_repeated(&line, (char)(*at == '\t' ? ' ' : *at), *at == '\t' ? TAB - line.count % TAB : 1);
    escape_terminal(into, line.items, line.count);
    text_add(into, line.count >= WIDEST ? "..." : "");
    return true;
}

void source_text_deinit(struct source_text *source)
{
    free(TAKE(source->path));
    vec_free(&source->content);
    vec_free(&source->starts);
}
