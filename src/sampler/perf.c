/* Samples from cpu-clock events. New threads inherit an event only if it is tied to a processor, so there is one for
 * each processor and each thread that exists at the start, and one ring for each processor. A sample holds the
 * registers and the top of the stack, which is walked where it lies in the ring and then forgotten. */
#include <errno.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "arch/sampling.h"
#include "base/file.h"
#include "sampler/internal.h"

enum {
    ALL_RINGS_SIZE = 8 << 20,
    SMALLEST_RING = 128 << 10,
    USUAL_RING = 512 << 10, /* what any user may lock for each processor */
    LARGEST_RECORD = 1 << 16,
    MOST_LISTINGS = 4,
    CROWD = 8,         /* busy threads for each processor */
    GLIMPSE_SHARE = 8, /* a glimpse comes after one part in so many of a period */
};

struct ring {
    struct perf_event_mmap_page *page; /* NULL until the processor has an event */
    size_t size;
    uint64_t head, tail;
};

struct perf_rings {
    struct perf_event_attr attributes;
    struct ring *rings;
    struct pollfd *polls;
    int *ring_fds;
    size_t count;
    VEC(int) fds, glimpse_fds;
    struct map owners; /* the thread that each event was opened on, by the event's id; none for a glimpse */
    /* Two counts of the samples that found a ring full. The kernel tells its own only with the next record in that
     * ring, which may never come. */
    uint64_t lost, written_off;
    uint64_t whole[LARGEST_RECORD / 8];
};

/* Go runs part of its code on a second stack, which no copy holds, but it always has frame pointers. */
static bool has_frame_pointers(const struct sampler_plan *plan)
{
    AUTO_FREE char *path = plan->command ? duplicate(plan->command) : format_string("/proc/%d/exe", plan->pid);
    struct elf_file *elf;
    if (failed(elf_open(path, &elf)))
        return false;
    bool go = elf_facts(elf)->go;
    elf_close(elf);
    return go;
}

static struct perf_event_attr describe_event(const struct sampler_plan *plan, size_t ring_size)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = plan->period_ns,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_REGS_USER |
                       PERF_SAMPLE_STACK_USER | (has_frame_pointers(plan) ? PERF_SAMPLE_CALLCHAIN : 0),
        .sample_regs_user = arch_perf_register_mask(),
        .sample_stack_user = STACK_COPY_SIZE,
        .disabled = true,
        .enable_on_exec = plan->command != NULL,
        .inherit = true,
        .inherit_thread = !plan->follow,
        .exclude_hv = true,
        .exclude_callchain_kernel = true,
        .mmap = true,
        .sample_id_all = true,
        .watermark = true,
        .wakeup_watermark = ring_size / 3,
    };
}

/* Asks for less until the kernel agrees. */
static int open_event(struct perf_rings *rings, pid_t tid, int cpu)
{
    struct perf_event_attr *attributes = &rings->attributes;
    for (;;) {
        int fd = (int)syscall(SYS_perf_event_open, attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
        if (fd >= 0 || rings->fds.count)
            return fd;
        if ((errno == EACCES || errno == EPERM) && !attributes->exclude_kernel)
            attributes->exclude_kernel = true;
        else if (errno == EINVAL && attributes->inherit_thread)
            attributes->inherit_thread = false;
        else
            return fd;
    }
}

static struct error *explain_refusal(int code, pid_t pid)
{
    struct error *error = error_system(code, "cannot open perf events on %d", pid);
    if (code == EACCES || code == EPERM)
        error_remedy(error, "allow them until the next boot:  sudo sysctl kernel.perf_event_paranoid=2");
    if (code == EMFILE)
        error_remedy(error, "each thread needs a descriptor for each processor: raise the limit with ulimit -n");
    return error_remedy(error, "--sampler ptrace does not need them");
}

static struct error *map_ring(struct perf_rings *rings, size_t cpu, int fd)
{
    struct ring *ring = &rings->rings[cpu];
    for (; ring->size >= SMALLEST_RING; ring->size /= 2) {
        void *memory = mmap(NULL, ARCH_PAGE_SIZE + ring->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (memory != MAP_FAILED) {
            ring->page = memory;
            rings->ring_fds[cpu] = fd;
            rings->polls[cpu] = (struct pollfd){.fd = fd, .events = POLLIN};
            return NULL;
        }
    }
    struct error *error = error_system(errno, "cannot map the ring of a perf event");
    return error_remedy(error, "raise the limit on locked memory with ulimit -l, or use --sampler ptrace");
}

static struct error *watch_thread(struct perf_rings *rings, pid_t pid, pid_t tid)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    for (size_t cpu = 0; cpu < rings->count; cpu++) {
        int fd = open_event(rings, tid, (int)cpu);
        if (fd < 0 && (errno == ESRCH || errno == ENODEV)) /* the thread has ended, or the processor is offline */
            continue;
        if (fd < 0)
            return explain_refusal(errno, pid);
        vec_push(&rings->fds, fd);
        if ((rlim_t)fd > limit.rlim_cur / 4 * 3) /* modules need some too */
            return explain_refusal(EMFILE, pid);
        uint64_t id = 0;
        ioctl(fd, PERF_EVENT_IOC_ID, &id);
        map_set_number(&rings->owners, id, tid);
        if (!rings->rings[cpu].page)
            TRY(map_ring(rings, cpu, fd));
        else if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, rings->ring_fds[cpu]) < 0)
            return explain_refusal(errno, pid);
    }
    return NULL;
}

static struct error *watch_new_threads(struct sampler *sampler, struct map *seen)
{
    AUTO_VEC pid_vec pids = {0}, tids = {0};
    vec_push(&pids, sampler->plan.pid);
    if (sampler->plan.follow)
        census_descendants(sampler->plan.pid, &pids);
    vec_each (pid, &pids) {
        if (failed(list_threads(*pid, &tids)))
            continue;
        vec_each (tid, &tids) {
            struct error *error = map_number(seen, *tid) ? NULL : watch_thread(sampler->rings, *pid, *tid);
            map_set_number(seen, *tid, 1);
            if (error && (pid == pids.items || error->code != EACCES)) /* a child may have become another user */
                return error;
            error_free(error);
        }
    }
    return NULL;
}

/* Room for a second of samples, if that much may be locked: among many busy threads, sonde waits as long for its turn.
 */
static size_t choose_ring_size(uint64_t period_ns, size_t count)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    size_t allowed = geteuid() ? MIN(limit.rlim_cur, (rlim_t)ALL_RINGS_SIZE) : ALL_RINGS_SIZE, size = USUAL_RING;
    while (size < STACK_COPY_SIZE * (SECOND / period_ns) && 2 * size * count <= allowed)
        size *= 2;
    return size;
}

struct error *perf_open(struct sampler *sampler)
{
    struct perf_rings *rings = sampler->rings = NEW(struct perf_rings);
    rings->count = get_nprocs_conf();
    rings->rings = NEW_ARRAY(struct ring, rings->count);
    rings->polls = NEW_ARRAY(struct pollfd, rings->count);
    rings->ring_fds = NEW_ARRAY(int, rings->count);
    size_t size = choose_ring_size(sampler->plan.period_ns, rings->count);
    for (size_t cpu = 0; cpu < rings->count; cpu++) {
        rings->rings[cpu].size = size;
        rings->polls[cpu].fd = -1;
    }
    rings->attributes = describe_event(&sampler->plan, size);
    /* A thread that starts meanwhile may or may not inherit events, so it gets its own as well. */
    CLEANUP(map_deinit) struct map seen = {0};
    for (size_t i = 0, before = SIZE_MAX; i < MOST_LISTINGS && seen.count != before; i++) {
        before = seen.count;
        TRY(watch_new_threads(sampler, &seen));
    }
    return rings->fds.count ? NULL : explain_refusal(ESRCH, sampler->plan.pid);
}

void perf_enable(struct perf_rings *rings, bool enabled)
{
    vec_each (fd, &rings->fds)
        ioctl(*fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
    vec_each (fd, &rings->glimpse_fds)
        ioctl(*fd, enabled ? PERF_EVENT_IOC_REFRESH : PERF_EVENT_IOC_DISABLE, enabled);
}

static void ask_for_glimpse(struct perf_rings *rings, pid_t tid)
{
    struct perf_event_attr attributes = rings->attributes;
    attributes.sample_period /= GLIMPSE_SHARE;
    attributes.inherit = attributes.inherit_thread = attributes.mmap = false;
    attributes.exclude_kernel = true;
    for (size_t cpu = 0; cpu < rings->count; cpu++) {
        int fd = (int)syscall(SYS_perf_event_open, &attributes, tid, (int)cpu, -1, PERF_FLAG_FD_CLOEXEC);
        if (fd >= 0 && can_spare_descriptor(fd) && rings->rings[cpu].page &&
            ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, rings->ring_fds[cpu]) == 0)
            vec_push(&rings->glimpse_fds, fd);
        else
            close_pointee(&fd);
    }
}

void perf_prepare_glimpses(struct sampler *sampler)
{
    AUTO_VEC pid_vec busy = {0};
    if (sampler->threads.count < CROWD * sampler->rings->count || sampler->plan.period_ns < 2 * MILLISECOND)
        return;
    vec_each (thread, &sampler->threads)
        if (thread_look(*thread).how == SEEN_RUNNING)
            vec_push(&busy, (*thread)->tid);
    if (busy.count >= CROWD * sampler->rings->count)
        vec_each (tid, &busy)
            ask_for_glimpse(sampler->rings, *tid);
}

bool perf_sees_kernel(const struct perf_rings *rings)
{
    return !rings->attributes.exclude_kernel;
}

void perf_wait(struct perf_rings *rings, uint64_t ns)
{
    const struct timespec time = {(time_t)(ns / SECOND), (long)(ns % SECOND)};
    if (ppoll(rings->polls, rings->count, &time, NULL) <= 0)
        return;
    /* Once its thread has ended, an event is always ready. Its ring goes on serving the others. */
    for (size_t cpu = 0; cpu < rings->count; cpu++)
        if (rings->polls[cpu].revents & POLLHUP)
            rings->polls[cpu].fd = -1;
}

static const uint8_t *ring_data(const struct ring *ring)
{
    return (const uint8_t *)ring->page + ARCH_PAGE_SIZE;
}

/* Records are aligned, so a word never wraps. */
static uint64_t ring_word(const struct ring *ring, uint64_t offset)
{
    uint64_t word;
    memcpy(&word, ring_data(ring) + (ring->tail + offset) % ring->size, sizeof word);
    return word;
}

static struct perf_event_header next_header(const struct ring *ring)
{
    struct perf_event_header header;
    memcpy(&header, ring_data(ring) + ring->tail % ring->size, sizeof header);
    return header;
}

/* A sample starts with the thread, the time and the id. Other records end with them. */
static uint64_t next_time(const struct ring *ring)
{
    struct perf_event_header header = next_header(ring);
    return ring_word(ring, header.type == PERF_RECORD_SAMPLE ? 16 : header.size - 16);
}

static struct cursor next_body(struct perf_rings *rings, const struct ring *ring, size_t size)
{
    size_t offset = ring->tail % ring->size, first = MIN(size, ring->size - offset);
    const uint8_t *bytes = ring_data(ring) + offset;
    if (first < size) {
        memcpy(rings->whole, bytes, first);
        memcpy((uint8_t *)rings->whole + first, ring_data(ring), size - first);
        bytes = (const uint8_t *)rings->whole;
    }
    struct cursor body = cursor_over((struct bytes){bytes, size}, 0);
    cursor_skip(&body, sizeof(struct perf_event_header));
    return body;
}

static struct subject *subject_of(struct sampler *sampler, pid_t pid)
{
    return pid > 0 && (sampler->plan.follow || pid == sampler->plan.pid) ? census_subject(sampler, pid) : NULL;
}

static void take_sample(struct sampler *sampler, struct cursor in, bool in_kernel)
{
    struct subject *subject = subject_of(sampler, (pid_t)cursor_unsigned(&in, 4));
    pid_t tid = (pid_t)cursor_unsigned(&in, 4);
    cursor_skip(&in, 8);
    pid_t owner = (pid_t)map_number(&sampler->rings->owners, cursor_unsigned(&in, 8));
    bool chained = sampler->rings->attributes.sample_type & PERF_SAMPLE_CALLCHAIN;
    struct cursor chain = cursor_take(&in, chained ? 8 * cursor_unsigned(&in, 8) : 0);
    cursor_skip(&chain, 8); /* PERF_CONTEXT_USER */
    if (!subject || tid <= 0 || cursor_unsigned(&in, 8) != PERF_SAMPLE_REGS_ABI_64)
        return;
    struct sampled_thread *thread = census_thread(sampler, subject, tid);
    thread->event_owner = thread->event_owner ? thread->event_owner : owner;
    if (owner && thread->event_owner != owner)
        return;
    uint64_t words[ARCH_PERF_REGISTERS];
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = cursor_unsigned(&in, 8);
    struct cursor stack = cursor_take(&in, cursor_unsigned(&in, 8));
    uint64_t filled = cursor_unsigned(&in, 8);
    if (subject->stale)
        space_refresh(&subject->space);
    subject->stale = false;
    struct walk start;
    arch_walk_from_perf(words, &start);
    trace_walk_patiently(&sampler->trace, &subject->space, &start, &(struct bytes){stack.at, MIN(stack.left, filled)});
    if (!sampler->trace.whole)
        trace_join_chain(&sampler->trace, chain);
    if (owner)
        books_take_event(sampler, thread, in_kernel);
    else
        trace_to_stack(&sampler->trace, &thread->last);
}

static void take_record(struct sampler *sampler, struct perf_event_header header, struct cursor body)
{
    if (header.type == PERF_RECORD_SAMPLE) {
        take_sample(sampler, body, (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL);
    } else if (header.type == PERF_RECORD_LOST) {
        cursor_skip(&body, 8);
        sampler->rings->lost += cursor_unsigned(&body, 8);
    } else if (header.type == PERF_RECORD_MMAP) {
        struct subject *subject = subject_of(sampler, (pid_t)cursor_unsigned(&body, 4));
        if (subject)
            subject->stale = true;
    }
}

static struct ring *earliest_ring(struct perf_rings *rings)
{
    struct ring *earliest = NULL;
    for (struct ring *ring = rings->rings; ring < rings->rings + rings->count; ring++)
        if (ring->tail < ring->head && (!earliest || next_time(ring) < next_time(earliest)))
            earliest = ring;
    return earliest;
}

static uint64_t read_head(const struct ring *ring)
{
    return ring->page ? __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE) : 0;
}

/* Takes what the rings hold now. True if one was full, which it can also become while sonde is held up in here. */
static bool take_records(struct sampler *sampler)
{
    struct perf_rings *rings = sampler->rings;
    bool full = false;
    for (struct ring *ring = rings->rings; ring < rings->rings + rings->count; ring++)
        ring->head = read_head(ring);
    for (struct ring *ring; (ring = earliest_ring(rings));) {
        struct perf_event_header header = next_header(ring);
        take_record(sampler, header, next_body(rings, ring, header.size));
        full |= read_head(ring) - ring->tail + STACK_COPY_SIZE + ARCH_PAGE_SIZE > ring->size;
        ring->tail += header.size;
        __atomic_store_n(&ring->page->data_tail, ring->tail, __ATOMIC_RELEASE);
    }
    return full;
}

void perf_drain(struct sampler *sampler)
{
    struct perf_rings *rings = sampler->rings;
    if (take_records(sampler)) { /* the samples that were lost must not pass for time in the kernel */
        census_poll(sampler, now_ns(), true);
        take_records(sampler);
        rings->written_off += books_write_off(sampler);
    }
    sampler->dropped = MAX(rings->lost, rings->written_off);
    /* While the process is there to be read: its next sample may be drained after its end. */
    vec_each (subject, &sampler->subjects) {
        if ((*subject)->stale)
            space_refresh(&(*subject)->space);
        (*subject)->stale = false;
    }
}

void perf_close(struct perf_rings *rings)
{
    if (!rings)
        return;
    for (struct ring *ring = rings->rings; ring < rings->rings + rings->count; ring++)
        if (ring->page)
            munmap(ring->page, ARCH_PAGE_SIZE + ring->size);
    vec_each (fd, &rings->fds)
        close(*fd);
    vec_each (fd, &rings->glimpse_fds)
        close(*fd);
    vec_free(&rings->fds);
    vec_free(&rings->glimpse_fds);
    map_deinit(&rings->owners);
    free(rings->rings);
    free(rings->polls);
    free(rings->ring_fds);
    free(rings);
}
