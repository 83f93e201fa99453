/* Decides whether code that sonde injects could get a process killed by the process's own defences.
 *
 * A seccomp filter can answer any system call with death, and only root may read one. But filters are inherited and
 * can never be removed. So if a common ancestor of sonde and the target has as many filters as the target, then the
 * target has added none, and sonde runs under all of them too. Equal counts alone prove nothing: two services may each
 * have one filter of their own. */
#include <errno.h>
#include <linux/seccomp.h>
#include <unistd.h>

#include "target/access.h"
#include "target/filters.h"
#include "target/host.h"

enum {
    DEEPEST_ANCESTRY = 4096
};

static struct error *offer_sampling(struct error *error, pid_t pid, const char *lead)
{
    return error_remedy(error, "%ssample it, which injects nothing:  sonde profile %d", lead, pid);
}

struct error *access_check_thread(const struct task_status *thread)
{
    if (thread->shadow_stack) {
        struct error *error = error_new("it runs with a shadow stack, which would take a probe for an attack");
        error_remedy(error, "start it without one:  GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK %s ...", thread->name);
        return offer_sampling(error, thread->tgid, "or ");
    }
    if (thread->seccomp_mode == SECCOMP_MODE_STRICT)
        return offer_sampling(error_new("it runs in strict seccomp mode, where the system calls that sonde must make "
                                        "in it would kill it"),
                              thread->tgid, "");
    return NULL;
}

/* `pid` and its ancestors, nearest first. */
static void list_ancestry(pid_t pid, pid_vec *line)
{
    struct task_status status;
    while (pid > 0 && line->count < DEEPEST_ANCESTRY && !failed(status_read_brief(pid, 0, &status))) {
        vec_push(line, pid);
        pid = status.ppid;
    }
}

/* A process that was put into a container from outside has no parent there, but gets the filters of its process 1. */
static pid_t common_ancestor(pid_t a, pid_t b)
{
    AUTO_VEC pid_vec line_a = {0}, line_b = {0};
    list_ancestry(a, &line_a);
    list_ancestry(b, &line_b);
    vec_each (in_a, &line_a)
        vec_each (in_b, &line_b)
            if (*in_a == *in_b)
                return *in_a;
    return 1;
}

/* How many of the target's filters sonde runs under as well. */
static unsigned count_shared_filters(pid_t pid)
{
    struct task_status self, ancestor;
    if (failed(status_read_brief(getpid(), 0, &self)) || !self.seccomp_filters ||
        failed(status_read_brief(common_ancestor(getpid(), pid), 0, &ancestor)))
        return 0;
    return ancestor.seccomp_filters <= self.seccomp_filters ? ancestor.seccomp_filters : 0;
}

static struct error *offer_force(struct error *error)
{
    return error_remedy(error, "or go in at your own risk with --force");
}

/* `why` is NULL if sonde lacks the privilege. */
static struct error *unreadable_filter(pid_t pid, const char *why)
{
    struct error *error =
        error_new("it has a seccomp filter that sonde cannot read (%s), which may kill it for a system "
                  "call that sonde makes in it",
                  why ? why : "that takes CAP_SYS_ADMIN, outside any sandbox");
    offer_sampling(error, pid, "");
    if (!why && geteuid() != 0)
        error_remedy(error, "or run with sudo, so that sonde can check the filter");
    return offer_force(error);
}

static struct error *check_own_filters(pid_t pid, bool force)
{
    if (!filters_are_readable())
        return force ? NULL : unreadable_filter(pid, NULL);
    CLEANUP(filter_set_deinit) filter_set filters = {0};
    struct error *error = filters_read(pid, &filters);
    if (error && error->code == EOPNOTSUPP) {
        struct error *refusal = force ? NULL : unreadable_filter(pid, error->message);
        error_free(error);
        return refusal;
    }
    TRY(error);
    TRY(offer_sampling(filters_judge(&filters, true), pid, "or "));
    return force ? NULL : offer_force(offer_sampling(filters_judge(&filters, false), pid, "or "));
}

static struct error *check_threads(pid_t pid, bool force)
{
    AUTO_VEC pid_vec tids = {0};
    TRY(list_threads(pid, &tids));
    unsigned shared = count_shared_filters(pid);
    bool own_filters = false;
    vec_each (tid, &tids) {
        struct task_status thread;
        if (failed(status_read_brief(pid, *tid, &thread)) || status_is_dead(&thread))
            continue;
        TRY(access_check_thread(&thread));
        own_filters |= thread.seccomp_mode == SECCOMP_MODE_FILTER && (!shared || thread.seccomp_filters != shared);
    }
    return own_filters ? check_own_filters(pid, force) : NULL;
}

struct error *access_check_probing(pid_t pid, bool force)
{
    struct task_status process;
    if (failed(status_read_brief(pid, 0, &process)))
        return access_explain(pid, ESRCH);
    struct error *error = host_check_code_writes();
    if (!error)
        error = check_threads(process.tgid, force);
    /* An error with a code is a failure to look, and names the process already. */
    return error && error->code ? error : error_prefix(error, "cannot probe %d (%s)", process.tgid, process.name);
}
