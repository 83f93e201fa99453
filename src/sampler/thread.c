/* The two files that are read all the time stay open, as long as there are descriptors to spare. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "sampler/internal.h"

enum {
    FIELD_KERNEL = 15,
    FIELD_REAPED_USER,
    FIELD_REAPED_KERNEL,
};
enum {
    STARVED_RATIO = 20
};
#define STARVED_WAIT_NS (100 * MILLISECOND)

bool can_spare_descriptor(int fd)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd < limit.rlim_cur / 2;
}

/* Reads a terminated line, through `*kept` if that is open. False with errno set on failure. */
static bool read_kept_line(const struct sampled_thread *thread, const char *name, int *kept, char *line, size_t size)
{
    bool fresh = *kept < 0;
    if (fresh) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/task/%d/%s", thread->subject->pid, thread->tid, name);
        *kept = open(path, O_RDONLY | O_CLOEXEC);
        if (*kept < 0)
            return false;
    }
    ssize_t length = TEMP_FAILURE_RETRY(pread(*kept, line, size - 1, 0));
    line[MAX(length, 0)] = '\0';
    if (fresh && !can_spare_descriptor(*kept))
        close_pointee(kept);
    return length >= 0;
}

static bool read_line(const struct sampled_thread *thread, const char *name, char *line, size_t size)
{
    AUTO_CLOSE int fd = -1;
    return read_kept_line(thread, name, &fd, line, size);
}

bool thread_read_schedule(struct sampled_thread *thread, struct schedule *schedule)
{
    char line[80], *at = line;
    if (!read_kept_line(thread, "schedstat", &thread->schedule_fd, line, sizeof line))
        return false;
    schedule->run_ns = strtoull(at, &at, 10);
    schedule->queued_ns = strtoull(at, &at, 10);
    schedule->turns = strtoull(at, &at, 10);
    return true;
}

bool schedule_is_starved(const struct schedule *schedule)
{
    return schedule->queued_ns > STARVED_RATIO * schedule->run_ns &&
           schedule->queued_ns > schedule->turns * STARVED_WAIT_NS;
}

bool sonde_is_starved(void)
{
    struct subject self = {.pid = getpid()};
    struct sampled_thread thread = {.subject = &self, .tid = self.pid, .schedule_fd = -1};
    bool known = thread_read_schedule(&thread, &thread.schedule);
    close_pointee(&thread.schedule_fd);
    return known && thread.schedule.queued_ns > STARVED_RATIO * thread.schedule.run_ns;
}

bool thread_is_dead(const struct sampled_thread *thread)
{
    struct task_status status;
    return !failed(status_read_brief(thread->subject->pid, thread->tid, &status)) && status_is_dead(&status);
}

void thread_read_name(struct sampled_thread *thread)
{
    char line[sizeof thread->name + 1];
    if (read_line(thread, "comm", line, sizeof line) && line[0])
        snprintf(thread->name, sizeof thread->name, "%.*s", (int)strlen(line) - 1, line);
}

/* A field of a `stat` file that holds a time. The second field is a name, which ends at the last parenthesis. */
static uint64_t time_field(const char *line, int number)
{
    const char *at = strrchr(line, ')');
    for (int field = 2; at && field < number; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) * (SECOND / sysconf(_SC_CLK_TCK)) : 0;
}

uint64_t thread_kernel_ns(const struct sampled_thread *thread)
{
    char line[512];
    return read_line(thread, "stat", line, sizeof line) ? time_field(line, FIELD_KERNEL) : 0;
}

uint64_t process_reaped_ns(pid_t pid)
{
    AUTO_TEXT struct text text = {0};
    if (failed(read_file(&text, "/proc/%d/stat", pid)))
        return 0;
    return time_field(text_string(&text), FIELD_REAPED_USER) + time_field(text_string(&text), FIELD_REAPED_KERNEL);
}

/* "running", or the call's number, its arguments if there is a call, the stack pointer and the pc. */
struct sighting thread_look(struct sampled_thread *thread)
{
    char line[256], *at = line;
    if (!read_kept_line(thread, "syscall", &thread->call_fd, line, sizeof line))
        return (struct sighting){.how = errno == EPERM || errno == EACCES ? SEEN_DENIED : SEEN_NOTHING};
    if (starts_with(line, "running"))
        return (struct sighting){.how = SEEN_RUNNING};
    struct sighting sighting = {.call = strtol(at, &at, 10)};
    for (unsigned i = 0; i < ARCH_SYSCALL_ARGUMENTS + 2 && *at == ' '; i++) {
        sighting.sp = sighting.pc;
        sighting.pc = strtoull(at, &at, 16);
    }
    sighting.how = sighting.pc ? SEEN_ASLEEP : SEEN_NOTHING; /* a zombie has no pc */
    return sighting;
}
