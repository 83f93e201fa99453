#include "target/module.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "arch/arch.h"
#include "base/file.h"
#include "base/map.h"
#include "target/rebuild.h"

/* Opens a regular file without the side effects that opening a device or a FIFO has. */
static int open_regular(const char *path, struct stat *status)
{
    AUTO_CLOSE int handle = open(path, O_PATH | O_CLOEXEC);
    if (handle < 0 || fstat(handle, status) < 0 || !S_ISREG(status->st_mode))
        return -1;
    AUTO_FREE char *again = format_string("/proc/self/fd/%d", handle);
    return open(again, O_RDONLY | O_CLOEXEC);
}

static bool is_program(const struct process *process, const struct mapping *first)
{
    AUTO_FREE char *link = format_string("/proc/%d/exe", process->live_tid);
    AUTO_FREE char *wanted = format_string("%s%s", first->path, first->deleted ? " (deleted)" : "");
    char path[PATH_MAX + 16];
    ssize_t length = readlink(link, path, sizeof path);
    return length == (ssize_t)strlen(wanted) && memcmp(path, wanted, length) == 0;
}

/* The kernel's own links come first. A name is believed only if it leads to the mapped inode. */
static int open_mapped(const struct process *process, const struct mapping *first, bool program, struct stat *status)
{
    pid_t tid = process->live_tid;
    AUTO_FREE char *link = program ? format_string("/proc/%d/exe", tid)
                                   : format_string("/proc/%d/map_files/%lx-%lx", tid, first->start, first->end);
    int fd = open_regular(link, status);
    AUTO_FREE char *inside = format_string("/proc/%d/root%s", tid, first->path);
    const char *names[] = {inside, first->path}; /* after a chroot, paths are given as sonde sees them */
    for (size_t i = 0; fd < 0 && !first->deleted && i < COUNT_OF(names); i++) {
        fd = open_regular(names[i], status);
        if (fd >= 0 && status->st_ino != first->inode)
            close_pointee(&fd);
    }
    return fd;
}

static uint64_t bias_of(const struct elf_file *elf, const struct mapping *first)
{
    return first->start - ROUND_DOWN(elf_facts(elf)->extent.start, ARCH_PAGE_SIZE);
}

static bool has_same_build_id(const struct process *process, struct elf_file *elf, uint64_t bias)
{
    const struct elf_facts *facts = elf_facts(elf);
    uint8_t mapped[64];
    size_t available, size = facts->build_id ? MIN(strlen(facts->build_id) / 2, sizeof mapped) : 0;
    const uint8_t *own = facts->build_id_address ? elf_bytes(elf, facts->build_id_address, &available) : NULL;
    if (!own || available < size || !process_read(process, facts->build_id_address + bias, mapped, size))
        return true;
    return memcmp(own, mapped, size) == 0;
}

/* Takes `fd`, which is negative if the file cannot be reached. */
static struct error *open_elf(const struct process *process, const struct mapping *first, int fd, struct elf_file **elf)
{
    AUTO_FREE char *root = format_string("/proc/%d/root", process->live_tid);
    if (fd >= 0) {
        TRY(elf_open_fd(fd, first->path, root, elf));
        if (has_same_build_id(process, *elf, bias_of(*elf, first)))
            return NULL;
        elf_close(TAKE(*elf));
    }
    TRY(error_prefix(rebuild_elf(process, first->start, &fd), "the mapped %s cannot be opened", first->path));
    return elf_open_fd(fd, first->path, root, elf);
}

static struct module_file *find_or_open(const struct process *process, module_cache *cache, const struct mapping *first,
                                        bool program)
{
    struct stat status = {0};
    AUTO_CLOSE int fd = open_mapped(process, first, program, &status);
    const uint64_t marks[] = {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
    uint64_t stamp = hash_bytes(marks, sizeof marks); /* inode numbers are reused */
    for (size_t i = cache->count; i-- > 0;) {
        struct module_file *known = cache->items[i];
        if (known->device == first->device && known->inode == first->inode && (fd < 0 || known->stamp == stamp))
            return known;
    }
    struct module_file *file = NEW(struct module_file);
    *file = (struct module_file){.device = first->device,
                                 .inode = first->inode,
                                 .path = duplicate(first->path),
                                 .index = cache->count,
                                 .stamp = stamp};
    file->name = path_name(file->path);
    file->problem = open_elf(process, first, fd >= 0 ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1, &file->elf);
    if (program && file->elf) /* it may have been started through a link */
        elf_offer_soname(file->elf, process->name);
    vec_push(cache, file);
    return file;
}

static bool same_file(const struct mapping *a, const struct mapping *b)
{
    return a->device == b->device && a->inode == b->inode;
}

/* A module starts with its file's first page, and has code before the file is next mapped from its start. */
static bool starts_module(const struct process *process, const struct mapping *first)
{
    enum {
        MOST_MAPPINGS = 32
    };
    if (first->offset || !first->inode || first->shared || first->path[0] != '/')
        return false;
    const struct mapping *end = MIN(first + MOST_MAPPINGS, process->maps.items + process->maps.count);
    bool has_code = false;
    for (const struct mapping *next = first;
         next < end && !has_code && (next == first || !next->inode || same_file(next, first)); next++)
        has_code = same_file(next, first) && next->executable;
    char magic[4];
    return has_code && process_read(process, first->start, magic, sizeof magic) && !memcmp(magic, "\177ELF", 4);
}

/* Tells a loaded file from one that a program has only mapped to read it. */
static bool is_laid_out(const struct process *process, const struct elf_file *elf, uint64_t bias)
{
    vec_each (segment, elf_segments(elf)) {
        const struct mapping *mapping = maps_find(&process->maps, segment->start + bias);
        if (segment->executable && !(mapping && mapping->executable))
            return false;
    }
    return true;
}

void process_modules(const struct process *process, module_cache *cache, module_vec *modules)
{
    modules->count = 0;
    vec_each (first, &process->maps) {
        if ((modules->count && first->start < vec_last(modules)->end) || !starts_module(process, first))
            continue;
        struct module module = {.start = first->start, .end = first->end, .program = is_program(process, first)};
        module.file = find_or_open(process, cache, first, module.program);
        if (module.file->elf) {
            module.bias = bias_of(module.file->elf, first);
            module.end = MAX(module.end, elf_facts(module.file->elf)->extent.end + module.bias);
        }
        if (!module.file->elf || is_laid_out(process, module.file->elf, module.bias))
            vec_push(modules, module);
    }
}

static void add_differences(const uint8_t *one, const uint8_t *other, struct span span, span_vec *differences)
{
    if (memcmp(one, other, span.end - span.start) == 0)
        return;
    for (uint64_t at = span.start; at < span.end; at++) {
        if (one[at - span.start] == other[at - span.start])
            continue;
        if (differences->count && vec_last(differences)->end == at)
            vec_last(differences)->end++;
        else
            vec_push(differences, (struct span){at, at + 1});
    }
}

void module_foreign_code(const struct process *process, const struct module *module,
                         void (*restore)(void *context, struct span span, uint8_t *bytes), void *context,
                         span_vec *foreign)
{
    enum {
        CHUNK = 256 << 10
    };
    AUTO_FREE uint8_t *mapped = allocate(CHUNK, 1);
    vec_each (area, elf_code_areas(module->file->elf)) {
        for (uint64_t at = area->start; at < area->end; at = ROUND_DOWN(at, CHUNK) + CHUNK) {
            struct span span = {at, MIN(area->end, ROUND_DOWN(at, CHUNK) + CHUNK)};
            size_t available;
            const uint8_t *own = elf_bytes(module->file->elf, at, &available);
            const struct mapping *mapping = maps_find(&process->maps, at + module->bias);
            /* A write to a shared mapping would change the file, and every process that has it. */
            if (!own || !mapping || mapping->shared ||
                !process_read(process, at + module->bias, mapped, span.end - at)) {
                vec_push(foreign, span);
                continue;
            }
            if (restore)
                restore(context, (struct span){at + module->bias, span.end + module->bias}, mapped);
            add_differences(own, mapped, span, foreign);
        }
    }
}

void module_cache_deinit(module_cache *cache)
{
    vec_each (file, cache) {
        if ((*file)->elf)
            elf_close((*file)->elf);
        error_free((*file)->problem);
        free((*file)->path);
        free(*file);
    }
    vec_free(cache);
}
