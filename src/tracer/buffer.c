#include "tracer/buffer.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "target/status.h"
#include "tracer/heartbeat.h"

static uint64_t own_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

static void sign_header(struct shared_header *header)
{
    struct task_status self = {0};
    error_free(status_read(heartbeat_owner(), 0, &self));
    header->owner = header->owner_pid = heartbeat_owner();
    header->owner_start_time = self.start_time;
    header->owner_namespace = own_pid_namespace();
    STORE(header->magic, SHARED_MAGIC);
}

pid_t shared_memory_owner(const struct process *process, const struct mapping *mapping)
{
    struct shared_header header;
    if (!process_read(process, mapping->start, &header, sizeof header) || header.magic != SHARED_MAGIC ||
        header.closed || header.owner != header.owner_pid || header.owner > INT_MAX)
        return 0;
    /* The kernel marks the futex only if it was registered when its owner died. */
    struct task_status status;
    pid_t pid = (pid_t)header.owner;
    bool gone = header.owner_namespace == own_pid_namespace() &&
                (failed(status_read(pid, 0, &status)) || status_is_dead(&status) ||
                 status.start_time != header.owner_start_time);
    return gone ? 0 : pid;
}

struct span shared_memory_span(const struct maps *maps, const struct mapping *header)
{
    struct span span = {header->start, header->end};
    for (const struct mapping *next = header + 1; next < maps->items + maps->count && next->start == span.end; next++) {
        bool more = next->inode == header->inode && next->device == header->device &&
                    next->offset == next->start - header->start;
        bool gate =
            next->start == header->start + SHARED_GATE && next->end == next->start + ARCH_PAGE_SIZE && !next->inode;
        if (!more && !gate)
            break;
        span.end = next->end;
    }
    return span;
}

struct error *gate_write(const struct process *process, uint64_t shared_address, const struct gate *gate)
{
    return process_write(process, shared_address + SHARED_GATE, gate, sizeof *gate);
}

struct error *gate_close(const struct process *process, uint64_t shared_address)
{
    /* The rest stays, for a thread that is half way through a probe. */
    const struct gate closed = {.state = GATE_CLOSED};
    return process_write(process, shared_address + SHARED_GATE, &closed, offsetof(struct gate, lineage));
}

static struct error *map_in_process(struct loan *loan, int descriptor, uint64_t *address)
{
    const int access = PROT_READ | PROT_WRITE;
    struct error *error = LOAN_CALL(loan, "map 68 MB of shared memory", address, SYS_mmap, 0, SHARED_SIZE, access,
                                    MAP_SHARED | MAP_NORESERVE, descriptor, 0);
    TRY(error_remedy(error, "check its limits on address space and locked memory, in /proc/%d/limits",
                     loan->stop->process->pid));
    uint64_t gate = *address + SHARED_GATE;
    TRY(LOAN_CALL(loan, "map a page", NULL, SYS_mmap, gate, ARCH_PAGE_SIZE, access,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
    TRY(LOAN_CALL(loan, "keep a page from children", NULL, SYS_madvise, gate, ARCH_PAGE_SIZE, MADV_WIPEONFORK));
    return LOAN_CALL(loan, "keep events out of core files", NULL, SYS_madvise, *address, SHARED_SIZE, MADV_DONTDUMP);
}

/* A process can ask to be killed if it reads the counter. */
static bool may_read_cycles(struct loan *loan)
{
    int mode = PR_TSC_ENABLE;
    return failed(LOAN_CALL(loan, "ask about the clock", NULL, SYS_prctl, PR_GET_TSC, loan_scratch(loan))) ||
           !process_read(loan->stop->process, loan_scratch(loan), &mode, sizeof mode) || mode == PR_TSC_ENABLE;
}

struct error *buffer_create(struct loan *loan, const struct timebase *timebase, struct buffer **result)
{
    static uint32_t serial;
    int theirs;
    AUTO_CLOSE int ours = -1;
    uint64_t address;
    struct stat status;
    TRY(loan_create_file(loan, SHARED_FILE_NAME, SHARED_SIZE, &theirs, &ours));
    TRY(map_in_process(loan, theirs, &address));
    TRY(gate_close(loan->stop->process, address));
    uint8_t *shared = fstat(ours, &status) == 0 ? heartbeat_map(ours) : NULL;
    if (!shared)
        return error_system(errno, "cannot map the memory that is shared with %d", loan->stop->process->pid);
    sign_header(shared_header(shared));

    struct buffer *buffer = *result = NEW(struct buffer);
    *buffer = (struct buffer){.shared = shared, .inode = status.st_ino, .address = address, .serial = ++serial};
    buffer->timebase = timebase->cycles && !may_read_cycles(loan) ? timebase_monotonic(timebase) : *timebase;
    return NULL;
}

void release_waiters(uint32_t *word)
{
    if (LOAD(*word) && EXCHANGE(*word, 0))
        syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

bool buffer_is_intact(const struct buffer *buffer)
{
    const struct shared_header *header = shared_header(buffer->shared);
    return LOAD(header->magic) == SHARED_MAGIC && LOAD(header->owner) == (uint32_t)heartbeat_owner() &&
           (buffer->dismissed || !(LOAD(header->closed) | LOAD(header->leaving)));
}

void buffer_dismiss(struct buffer *buffer)
{
    buffer->dismissed = true;
    STORE(shared_header(buffer->shared)->leaving, 1);
    release_waiters(&shared_header(buffer->shared)->ring_wanted);
    vec_each (feed, &buffer->feeds) {
        release_waiters(&(*feed)->ring->waiting);
        release_waiters(&(*feed)->ring->help);
    }
}

void buffer_close(struct buffer *buffer)
{
    STORE(shared_header(buffer->shared)->closed, 1);
    buffer_dismiss(buffer);
}

void buffer_destroy(struct buffer *buffer)
{
    buffer_close(buffer);
    /* A process that has to keep the mapping need not keep the memory. */
    madvise(buffer->shared + SHARED_DATA, DATA_SIZE, MADV_REMOVE);
    heartbeat_unmap(buffer->shared);
    vec_each (feed, &buffer->feeds)
        free(*feed);
    vec_free(&buffer->feeds);
    free(buffer);
}
