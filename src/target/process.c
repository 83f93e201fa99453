#include "target/process.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "target/access.h"
#include "target/status.h"

struct error *process_refresh(struct process *process)
{
    int code = maps_read_live(&process->maps, process->pid, &process->live_tid);
    return code ? access_explain(process->pid, code) : NULL;
}

static struct error *open_memory(struct process *process)
{
    TRY(process_refresh(process));
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", process->live_tid);
    process->memory = open(path, O_RDWR | O_CLOEXEC);
    if (process->memory < 0)
        return access_explain(process->pid, errno == ENOENT ? ESRCH : errno);
    struct task_status status;
    if (failed(status_read(process->pid, 0, &status)))
        return access_explain(process->pid, ESRCH);
    memcpy(process->name, status.name, sizeof process->name);
    process->start_time = status.start_time;
    return NULL;
}

struct error *process_open(struct process *process, pid_t pid)
{
    *process = (struct process){.pid = pid, .live_tid = pid, .memory = -1};
    struct error *error = open_memory(process);
    if (error)
        process_close(process);
    return error;
}

void process_close(struct process *process)
{
    close_pointee(&process->memory);
    maps_deinit(&process->maps);
}

bool process_read(const struct process *process, uint64_t address, void *bytes, size_t size)
{
    return read_at(process->memory, bytes, size, address) == size;
}

struct error *process_write(const struct process *process, uint64_t address, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(process->memory, (const char *)bytes + done, size - done, (off_t)(address + done));
        if (written <= 0)
            return error_system(written ? errno : ESRCH, "cannot write to the memory of %d (%s) at %#lx", process->pid,
                                process->name, address + done);
        done += written;
    }
    return NULL;
}

enum process_fate process_fate(const struct process *process)
{
    /* Address 0 gives an error while the address space lives, and the end of the file afterwards. */
    char byte;
    if (pread(process->memory, &byte, 1, 0) != 0)
        return PROCESS_LIVES;
    CLEANUP(maps_deinit) struct maps maps = {0};
    pid_t tid = process->pid;
    struct task_status status;
    if (failed(status_read(process->pid, 0, &status)) || status.start_time != process->start_time)
        return PROCESS_ENDED;
    return maps_read_live(&maps, process->pid, &tid) == ESRCH ? PROCESS_ENDED : PROCESS_REPLACED;
}

bool processes_share_memory(pid_t one, pid_t other)
{
    return syscall(SYS_kcmp, one, other, KCMP_VM, 0, 0) == 0;
}

bool process_borrows_memory(pid_t pid)
{
    struct task_status status;
    return !failed(status_read_brief(pid, 0, &status)) && processes_share_memory(pid, status.ppid);
}
