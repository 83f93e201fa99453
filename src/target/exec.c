#include "target/exec.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

#define PATIENCE_NS (10 * SECOND)

/* The file that an execve or execveat is about to run, by a path that works for sonde. */
static char *program_path(pid_t tid, const struct __ptrace_syscall_info *call)
{
    bool at = call->entry.nr == SYS_execveat;
    int directory = at ? (int)call->entry.args[0] : AT_FDCWD;
    AUTO_FREE char *memory_path = format_string("/proc/%d/mem", tid);
    AUTO_CLOSE int memory = open(memory_path, O_RDONLY | O_CLOEXEC);
    char name[PATH_MAX] = "";
    read_at(memory, name, sizeof name - 1, call->entry.args[at]);
    if (starts_with(name, "/proc/self/"))
        return format_string("/proc/%d/%s", tid, name + strlen("/proc/self/"));
    if (name[0] == '/')
        return format_string("/proc/%d/root%s", tid, name);
    if (directory == AT_FDCWD)
        return format_string("/proc/%d/cwd/%s", tid, name);
    return format_string("/proc/%d/fd/%d%s%s", tid, directory, name[0] ? "/" : "", name);
}

static struct error *check_privileges(pid_t tid, const struct __ptrace_syscall_info *call)
{
    AUTO_FREE char *path = program_path(tid, call);
    struct stat status;
    if (geteuid() == 0 || stat(path, &status) < 0)
        return NULL;
    if (!(status.st_mode & (S_ISUID | S_ISGID)) && getxattr(path, "security.capability", NULL, 0) <= 0)
        return NULL;
    struct error *error = error_new("%s gains privileges when it starts, so only root can trace it", path_name(path));
    return error_code(error_remedy(error, "run sonde with sudo"), EACCES);
}

/* During an exec, a thread takes the id of its process, and a wait for the old id is never answered. */
static bool await_report(struct held_thread *thread, int *report)
{
    uint64_t deadline_ns = now_ns() + PATIENCE_NS;
    siginfo_t info = {0};
    while (waitid(P_ALL, 0, &info, WSTOPPED | WEXITED | WNOWAIT | __WALL | __WNOTHREAD) < 0)
        if (errno != EINTR || now_ns() > deadline_ns)
            return false;
    thread->tid = info.si_pid;
    if (!thread_await(thread, deadline_ns, report))
        return false;
    /* The kernel takes no request under the new id until this report has been taken. It holds no signal. */
    if (*report >> 8 == PTRACE_EVENT_EXEC)
        waitid(P_PID, thread->tid, &info, WSTOPPED | WNOHANG | __WALL);
    return true;
}

/* Runs the thread from one system call to the next, until it leaves an exec. */
static struct error *run_through_exec(struct held_thread *thread, void (*let_go)(void *context), void *context)
{
    enum {
        MOST_REPORTS = 10000
    };
    bool in_exec = false;
    int report = 0;
    ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
    for (int count = 0; count < MOST_REPORTS && await_report(thread, &report); count++) {
        struct __ptrace_syscall_info call = {0};
        if (count == 0)
            let_go(context);
        if (report == REPORT_SYSCALL)
            ptrace(PTRACE_GET_SYSCALL_INFO, thread->tid, sizeof call, &call);
        if (call.op == PTRACE_SYSCALL_INFO_EXIT && in_exec)
            return call.exit.is_error ? error_code(error_new("the exec failed"), ENOEXEC) : NULL;
        if (call.op == PTRACE_SYSCALL_INFO_ENTRY) {
            in_exec = call.entry.nr == SYS_execve || call.entry.nr == SYS_execveat;
            TRY(in_exec ? check_privileges(thread->tid, &call) : NULL);
        }
        ptrace(PTRACE_SYSCALL, thread->tid, 0, report_signal(report));
        thread->state = THREAD_RUNNING;
    }
    return error_code(error_new("the exec never came"), thread->state == THREAD_GONE ? ESRCH : ENOEXEC);
}

struct error *stop_after_exec(struct stop *stop, struct process *process, pid_t pid, pid_t tid,
                              void (*let_go)(void *context), void *context)
{
    struct held_thread thread = {.tid = tid};
    TRY(thread_seize(&thread, pid, PTRACE_O_TRACEEXEC));
    struct error *error = run_through_exec(&thread, let_go, context);
    *stop = (struct stop){.process = process};
    if (!error && !thread_fetch_registers(&thread))
        thread.registers = (struct registers){0};
    vec_push(&stop->threads, thread);
    if (!error)
        error = process_open(process, pid);
    if (error)
        stop_release(stop);
    return error;
}
