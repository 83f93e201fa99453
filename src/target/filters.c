/* Each thread has its own stack of filters, and the harshest answer among them wins. Judging the union of all their
 * possible answers can only err towards refusing. */
#include "target/filters.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "target/hold.h"
#include "target/host.h"
#include "target/stop.h"

/* Bounds how long a hostile process can make its own stop last. Real ones have a few dozen at most. */
enum {
    MOST_FILTERS = 128
};

enum need {
    OPENS,     /* always made; it may fail for some arguments, and then attaching fails cleanly */
    ESSENTIAL, /* a failure would leave a trace, or disturb the target */
    OPTIONAL,  /* a failure costs only a feature */
};

#define CALL(name, need)        \
    {                           \
#name, SYS_##name, need \
    }

/* Every system call that sonde or its agent makes in a target. */
static const struct call {
    const char *name;
    int number;
    enum need need;
} calls[] = {
    CALL(memfd_create, OPENS),        CALL(mmap, OPENS),
    CALL(munmap, ESSENTIAL),          CALL(madvise, ESSENTIAL),
    CALL(close, ESSENTIAL),           CALL(rt_sigprocmask, ESSENTIAL),
    CALL(sigaltstack, ESSENTIAL),     CALL(gettid, ESSENTIAL),
    CALL(getpid, ESSENTIAL),          CALL(futex, ESSENTIAL),
    CALL(clock_gettime, ESSENTIAL),   CALL(arch_prctl, ESSENTIAL),
    CALL(restart_syscall, ESSENTIAL), CALL(prctl, OPTIONAL),
    CALL(process_vm_readv, OPTIONAL),
};

void filter_set_deinit(filter_set *filters)
{
    vec_each (filter, filters)
        vec_free(filter);
    vec_free(filters);
}

bool filters_are_readable(void)
{
    return host_capable(CAP_SYS_ADMIN) && prctl(PR_GET_SECCOMP) == SECCOMP_MODE_DISABLED;
}

static void add_distinct(filter_set *filters, const struct sock_filter *code, size_t count)
{
    vec_each (known, filters)
        if (known->count == count && memcmp(known->items, code, count * sizeof *code) == 0)
            return;
    vec_push(filters, (seccomp_filter){0});
    vec_append(vec_last(filters), code, count);
}

static struct error *read_thread(pid_t tid, filter_set *filters)
{
    struct sock_filter code[BPF_MAXINSNS];
    for (unsigned long index = 0; index < MOST_FILTERS && filters->count < MOST_FILTERS; index++) {
        long count = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, code);
        /* EINVAL is for a thread with no filter, but also for a kernel that shows none: the caller tells which. */
        if (count < 0 && (errno == ENOENT || errno == EINVAL || errno == ESRCH))
            return NULL;
        if (count < 0)
            return error_code(error_system(errno, "the kernel does not show it"), EOPNOTSUPP);
        add_distinct(filters, code, count);
    }
    return error_code(error_new("it has %d parts or more", MOST_FILTERS), EOPNOTSUPP);
}

struct reading {
    struct process process;
    filter_set *filters;
};

static struct error *read_while_held(void *context)
{
    struct reading *reading = context;
    CLEANUP(stop_release) struct stop stop;
    TRY(stop_all(&stop, &reading->process));
    vec_each (thread, &stop.threads)
        TRY(read_thread(thread->tid, reading->filters));
    return NULL;
}

struct error *filters_read(pid_t pid, filter_set *filters)
{
    struct reading reading = {.filters = filters};
    TRY(process_open(&reading.process, pid));
    struct error *error = hold_run(read_while_held, &reading);
    process_close(&reading.process);
    if (!error && !filters->count)
        return error_code(error_new("this kernel shows no filters, as it lacks CONFIG_CHECKPOINT_RESTORE"), EOPNOTSUPP);
    return error;
}

/* What the filter would do wrong with the call, or NULL. */
static const char *objection(const seccomp_filter *filter, const struct call *call, bool only_certain)
{
    unsigned outcomes =
        seccomp_outcomes(filter, &(struct seccomp_data){.nr = call->number, .arch = AUDIT_ARCH_X86_64}, false);
    if (only_certain && !(outcomes == SECCOMP_KILLS && call->need == OPENS))
        return NULL;
    if (outcomes & SECCOMP_KILLS)
        return outcomes == SECCOMP_KILLS ? "would kill it for" : "may kill it for";
    if (outcomes & SECCOMP_PRETENDS)
        return "may fake the result of";
    if (outcomes == SECCOMP_FAILS && call->need != OPTIONAL)
        return "denies";
    return outcomes & SECCOMP_FAILS && call->need == ESSENTIAL ? "may deny" : NULL;
}

struct error *filters_judge(const filter_set *filters, bool only_certain)
{
    for (const struct call *call = calls; call < calls + COUNT_OF(calls); call++) {
        vec_each (filter, filters) {
            const char *wrong = objection(filter, call, only_certain);
            if (wrong)
                return error_remedy(error_new("its seccomp filter %s %s, which sonde calls in it", wrong, call->name),
                                    "allow that call and restart it (in systemd: SystemCallFilter=%s)", call->name);
        }
    }
    return NULL;
}
