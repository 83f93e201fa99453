#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    LARGEST_FILE = 256 << 20,
    READ_SIZE = 16 << 10
};

void close_pointee(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

bool write_fully(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, size - done));
        if (written < 0)
            return false;
        done += written;
    }
    return true;
}

size_t read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done)));
        if (got <= 0)
            break;
        done += got;
    }
    return done;
}

struct error *read_file(struct text *content, const char *path_format, ...)
{
    AUTO_TEXT struct text path = {0};
    va_list arguments;
    va_start(arguments, path_format);
    text_add_vformat(&path, path_format, arguments);
    va_end(arguments);

    content->count = 0;
    AUTO_CLOSE int fd = open(text_string(&path), O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_system(errno, "cannot open %s", path.items);
    while (content->count <= LARGEST_FILE) {
        vec_reserve(content, content->count + READ_SIZE);
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, content->items + content->count, READ_SIZE));
        if (got < 0)
            return error_system(errno, "cannot read %s", path.items);
        if (got == 0)
            return NULL;
        content->count += got;
    }
    return error_system(EFBIG, "cannot read %s", path.items);
}
