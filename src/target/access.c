/* The kernel answers a dozen different refusals with EPERM. This file tells them apart by going through the kernel's
 * own checks, on what /proc shows. Opening /proc/PID/mem makes the same permission check as attaching, Yama's
 * included, and does nothing to the process: so whether sonde is allowed is asked, and only the reason is inferred. */
#include "target/access.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <pwd.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "target/host.h"
#include "target/module.h"

static struct error *missing(pid_t pid)
{
    if (access("/proc/self/status", R_OK) < 0)
        return error_remedy(error_new("/proc is not mounted"), "mount it with:  sudo mount -t proc proc /proc");
    if (pid > 0 && kill(pid, 0) < 0 && errno == EPERM)
        return host_offer_privilege(error_new("it belongs to another user, and /proc hides it (hidepid)"), "");
    return error_remedy(error_new("there is no such process"), "list the running processes with:  ps -e");
}

static struct error *not_a_program(const struct task_status *task)
{
    if (task->kernel_thread)
        return error_remedy(error_new("it is a kernel thread, which runs no user code"), "choose a user process");
    if (status_is_dead(task))
        return error_remedy(error_new("it has exited, and is a zombie until its parent (%d) reaps it", task->ppid),
                            "start it again, or launch it with:  sonde calls -- %s ...", task->name);
    return NULL;
}

static struct error *another_user(const struct task_status *task, uid_t uid)
{
    const struct passwd *entry = getpwuid(uid);
    AUTO_FREE char *user = entry ? duplicate(entry->pw_name) : format_string("#%u", uid);
    if (task->uids[ID_REAL] == getuid())
        return host_offer_privilege(error_new("it is set-user-ID, and has the rights of another user, %s", user), "");
    struct error *error = host_offer_privilege(error_new("it belongs to another user, %s", user), "");
    return uid ? error_remedy(error, "or run as that user:  sudo -u %s sonde ...", user) : error;
}

static struct error *other_identity(const struct task_status *task)
{
    for (int kind = ID_REAL; kind <= ID_SAVED; kind++)
        if (task->uids[kind] != getuid())
            return another_user(task, task->uids[kind]);
    for (int kind = ID_REAL; kind <= ID_SAVED; kind++)
        if (task->gids[kind] != getgid())
            return host_offer_privilege(
                error_new("it runs with group %u, and sonde with group %u", task->gids[kind], getgid()), "");
    return NULL;
}

static struct error *more_capable(const struct task_status *task)
{
    unsigned long long extra = task->permitted_capabilities & ~host_capabilities();
    if (!extra)
        return NULL;
    return host_offer_privilege(
        error_new("it has capabilities that sonde lacks (capsh --decode=%llx names them)", extra), "");
}

/* The kernel gives the /proc files of a process that is not dumpable to root. */
static struct error *not_dumpable(const struct task_status *task)
{
    AUTO_FREE char *path = format_string("/proc/%d/status", task->tid);
    struct stat file;
    if (stat(path, &file) < 0 || file.st_uid == task->uids[ID_EFFECTIVE])
        return NULL;
    struct error *error = error_new("it is not dumpable: it changed its user, called prctl(PR_SET_DUMPABLE, 0), or "
                                    "runs a program that you cannot read");
    return error_remedy(host_offer_privilege(error, ""), "or have it call prctl(PR_SET_DUMPABLE, 1)");
}

/* An errno value, or 0. */
static int try_opening_memory(pid_t tid)
{
    AUTO_FREE char *path = format_string("/proc/%d/mem", tid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? errno : 0;
}

static struct error *not_permitted(const struct task_status *task)
{
    if (!try_opening_memory(task->tid))
        return NULL;
    if (!host_capable(CAP_SYS_PTRACE) && host_yama_scope() < 3) {
        TRY(other_identity(task));
        TRY(more_capable(task));
        TRY(not_dumpable(task));
    }
    return host_check_yama(task->name);
}

/* A tracer may hold just one thread, so all are looked at. */
static struct error *already_traced(pid_t pid)
{
    AUTO_VEC pid_vec tids = {0};
    error_free(list_threads(pid, &tids));
    vec_each (tid, &tids) {
        struct task_status thread, tracer;
        if (failed(status_read_brief(pid, *tid, &thread)) || !thread.tracer ||
            failed(status_read_brief(thread.tracer, 0, &tracer)) || tracer.tgid == getpid())
            continue;
        return error_remedy(error_new("it is already traced by %d (%s), and Linux allows one tracer at a time",
                                      tracer.tgid, tracer.name),
                            "detach or end %s, then try again", tracer.name);
    }
    return NULL;
}

/* A main thread may exit before the others. Then one of those stands for the process. */
static void prefer_live_thread(struct task_status *task)
{
    AUTO_VEC pid_vec tids = {0};
    if (!status_is_dead(task) || failed(list_threads(task->tgid, &tids)))
        return;
    vec_each (tid, &tids) {
        struct task_status thread;
        if (!failed(status_read(task->tgid, *tid, &thread)) && !status_is_dead(&thread)) {
            *task = thread;
            return;
        }
    }
}

static struct error *find_cause(const struct task_status *task, int code)
{
    TRY(not_a_program(task));
    if (code && code != EPERM && code != EACCES && code != ENOSYS)
        return NULL;
    TRY(not_permitted(task));
    TRY(already_traced(task->tgid));
    return host_check_ptrace();
}

/* With `code` 0 nothing has failed yet, and there may be nothing to say. */
static struct error *diagnose(pid_t pid, int code)
{
    struct task_status task;
    if (failed(status_read(pid, 0, &task)))
        return error_code(error_prefix(missing(pid), "cannot attach to %d", pid), code ? code : ESRCH);
    prefer_live_thread(&task);
    struct error *error = find_cause(&task, code);
    if (!code)
        code = error ? EPERM : try_opening_memory(task.tid);
    if (!error && code)
        error = error_new("%s", strerror(code));
    if (error && !error->remedies.count && (code == EPERM || code == EACCES))
        error_remedy(error, "AppArmor, SELinux or a user namespace may be in the way: see the kernel's log");
    return error_code(error_prefix(error, "cannot attach to %d (%s)", task.tgid, task.name), code);
}

struct error *access_explain(pid_t pid, int code)
{
    struct error *error = diagnose(pid, code);
    return error ? error : error_new("cannot attach to %d", pid);
}

struct error *access_check_attaching(pid_t pid)
{
    return diagnose(pid, 0);
}

struct error *access_check_module(const struct module_file *file)
{
    if (!file->elf) {
        struct error *error = error_new("%s", file->problem->message);
        vec_each (remedy, &file->problem->remedies)
            error_remedy(error, "%s", *remedy);
        return error;
    }
    if (!elf_facts(file->elf)->go)
        return NULL;
    return error_remedy(
        error_new("cannot probe %s: it is written in Go, whose small, moving stacks a probe would break", file->path),
        "sample it, which injects nothing:  sonde profile PID");
}
