/* Puts up the defences that its arguments name, then answers each line with its length. */
#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "step.h"

static void must(int succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        exit(1);
    }
}

/* One call gets `action` if its third argument has any of `bits`, or always if `bits` is 0. */
static void filter(unsigned number, unsigned bits, unsigned action)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 3),
        BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET, bits, 0, bits ? 1 : 0),
        BPF_STMT(BPF_RET, action),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof code / sizeof code[0], code};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    must(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0, "seccomp");
}

/* Started as root, it becomes nobody, but stays dumpable and keeps one capability. */
static void keep_capability(void)
{
    enum {
        NOBODY = 65534
    };
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2] = {{.permitted = 1 << CAP_NET_BIND_SERVICE}};
    prctl(PR_SET_KEEPCAPS, 1);
    must(setgid(NOBODY) == 0 && setuid(NOBODY) == 0 && syscall(SYS_capset, &header, sets) == 0, "capset");
    prctl(PR_SET_DUMPABLE, 1);
}

static pthread_barrier_t started;

/* Sleeps in a call that fails with EINTR at any stop, unless the tracer repairs that. */
static void *sleeper(void *filtered)
{
    static int epoll;
    if (!epoll)
        epoll = epoll_create1(0);
    if (filtered)
        filter(SYS_memfd_create, 0, SECCOMP_RET_KILL_PROCESS);
    pthread_barrier_wait(&started);
    epoll_wait(epoll, &(struct epoll_event){0}, 1, -1);
    _exit(103);
}

static void start_sleepers(int count, void *filtered)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    pthread_barrier_init(&started, NULL, 2);
    for (pthread_t thread; count--; pthread_barrier_wait(&started))
        must(pthread_create(&thread, &small, sleeper, filtered) == 0, "pthread_create");
    pthread_barrier_destroy(&started);
}

static void defend(const char *word)
{
    static const struct {
        const char *word;
        unsigned number, bits, action;
    } filters[] = {
        {"harmless", SYS_reboot, 0, SECCOMP_RET_KILL_PROCESS},
        {"deadly", SYS_memfd_create, 0, SECCOMP_RET_KILL_PROCESS},
        {"no-code", SYS_mmap, 4 /* PROT_EXEC */, SECCOMP_RET_TRAP},
        {"no-memfd", SYS_memfd_create, 0, SECCOMP_RET_ERRNO | EPERM},
        {"no-close", SYS_close, 0, SECCOMP_RET_ERRNO | EPERM},
        {"no-readv", SYS_process_vm_readv, 0, SECCOMP_RET_ERRNO | EPERM},
        {"no-ptrace", SYS_ptrace, 0, SECCOMP_RET_ERRNO | EPERM},
        {"no-perf", SYS_perf_event_open, 0, SECCOMP_RET_ERRNO | EPERM},
    };
    for (size_t i = 0; i < sizeof filters / sizeof filters[0]; i++)
        if (strcmp(word, filters[i].word) == 0)
            return filter(filters[i].number, filters[i].bits, filters[i].action);
    if (strcmp(word, "strict") == 0)
        must(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0, word);
    else if (strcmp(word, "undumpable") == 0)
        prctl(PR_SET_DUMPABLE, 0);
    else if (strcmp(word, "capable") == 0)
        keep_capability();
    else if (strcmp(word, "deadly-thread") == 0)
        start_sleepers(1, &started);
    else if (strncmp(word, "threads=", 8) == 0)
        start_sleepers(atoi(word + 8), NULL);
    else
        must(strcmp(word, "leaderless") == 0, word);
}

__attribute__((noinline, noclone)) size_t measure(const char *line)
{
    return strlen(line) + (line[0] == '\t');
}

static void *serve(void *strict)
{
    say("ready");
    for (char line[LINE_SIZE]; hear(line);)
        say("%zu", measure(line));
    syscall(strict ? SYS_exit : SYS_exit_group, 0);
    return NULL;
}

/* After "--" comes a command to run under the defences instead. */
int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--") == 0)
            must(execvp(argv[i + 1], argv + i + 1) == 0, argv[i + 1]);
        defend(argv[i]);
    }
    const char *last = argv[argc - 1];
    if (strcmp(last, "leaderless") == 0) {
        pthread_t thread;
        must(pthread_create(&thread, NULL, serve, NULL) == 0, "pthread_create");
        syscall(SYS_exit, 0);
    }
    serve(strcmp(last, "strict") == 0 ? argv : NULL);
}
