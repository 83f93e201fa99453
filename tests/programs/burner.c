/* Spends CPU time in the way that each line names: "NAME MILLISECONDS". Answers "done". */
#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>

#include "step.h"

#define KEPT __attribute__((noinline))
/* Follows a call, so that it does not become a jump. */
#define STAY() __asm__ volatile("")

static long budget_ms;

static long clock_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#define FOR_MS(ms) for (long end = clock_ms(CLOCK_THREAD_CPUTIME_ID) + (ms); clock_ms(CLOCK_THREAD_CPUTIME_ID) < end;)

static inline __attribute__((always_inline)) void inlined_loop(void)
{
    for (long i = 0; i < 1000000; i++) /* the hot line */
        __asm__ volatile("" : "+r"(i));
}

KEPT void burn(long ms)
{
    FOR_MS(ms)
    inlined_loop();
}

KEPT void heavy(void)
{
    burn(budget_ms * 3 / 4);
    STAY();
}

KEPT void light(void)
{
    burn(budget_ms / 4);
    STAY();
}

KEPT void shares(void)
{
    heavy();
    light();
    STAY();
}

KEPT void plain(void)
{
    burn(budget_ms);
    STAY();
}

KEPT void in_calls(void)
{
    static char block[1 << 16];
    int fd = open("/dev/urandom", O_RDONLY);
    FOR_MS(budget_ms / 2)
    if (read(fd, block, sizeof block) < 0)
        exit(1);
    close(fd);
    burn(budget_ms / 2);
    STAY();
}

KEPT void in_faults(void)
{
    enum {
        SIZE = 1 << 20
    };
    FOR_MS(budget_ms)
    {
        volatile char *pages = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (long at = 0; at < SIZE; at += 4096)
            pages[at] = 1;
        munmap((void *)pages, SIZE);
    }
}

KEPT void in_vdso(void)
{
    FOR_MS(budget_ms)
    for (int i = 0; i < 20000; i++)
        clock_ms(CLOCK_MONOTONIC);
}

KEPT void tiny_calls(void)
{
    const char *volatile empty = "";
    FOR_MS(budget_ms)
    for (int i = 0; i < 200000; i++)
        __asm__ volatile("" : : "r"(strlen(empty)));
}

KEPT void handler(int number)
{
    burn(budget_ms);
    __asm__ volatile("" : : "r"(number));
}

KEPT void in_handler(void)
{
    static char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler}, NULL);
    raise(SIGUSR1);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    STAY();
}

KEPT void recurse(int depth)
{
    depth ? recurse(depth - 1) : burn(budget_ms);
    STAY();
}

KEPT void deep(void)
{
    recurse(3000);
    STAY();
}

KEPT void too_deep(void)
{
    recurse(20000);
    STAY();
}

KEPT void huge_frame(void)
{
    __attribute__((aligned(64))) char block[1 << 20];
    char *grown = alloca(budget_ms);
    __asm__ volatile("" : : "r"(block), "r"(grown) : "memory");
    burn(budget_ms);
    STAY();
}

KEPT void coroutine(void)
{
#ifdef __GLIBC__
    static char stack[1 << 16];
    static ucontext_t home, away;
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    away.uc_link = &home;
    makecontext(&away, plain, 0);
    swapcontext(&home, &away);
#endif
}

static void *worker(void *name)
{
    prctl(PR_SET_NAME, name);
    plain();
    return NULL;
}

KEPT void threads(void)
{
    pthread_t one, two;
    pthread_create(&one, NULL, worker, "one");
    pthread_create(&two, NULL, worker, "<\"t;\n\033[1m&");
    pthread_join(one, NULL);
    pthread_join(two, NULL);
}

static void *blink(void *unused)
{
    inlined_loop();
    return unused;
}

KEPT void short_threads(void)
{
    for (long end = clock_ms(CLOCK_PROCESS_CPUTIME_ID) + budget_ms; clock_ms(CLOCK_PROCESS_CPUTIME_ID) < end;) {
        pthread_t thread;
        pthread_create(&thread, NULL, blink, NULL);
        pthread_join(thread, NULL);
    }
}

KEPT void in_child(void)
{
    if (fork() == 0) {
        plain();
        execl("/proc/self/exe", "burner", "shares", "200", NULL);
    }
    wait(NULL);
}

KEPT void in_library(void)
{
    void *library = dlopen(getenv("LIBRARY"), RTLD_NOW);
    ((void (*)(long))dlsym(library, "burn"))(budget_ms);
    dlclose(library);
}

/* Any interruption is a failure. */
KEPT void *napper(void *unused)
{
    struct epoll_event event;
    char *grown = alloca(budget_ms + 1);
    __asm__ volatile("" : : "r"(grown) : "memory");
    epoll_wait(epoll_create1(0), &event, 1, -1);
    abort();
    return unused;
}

KEPT void nap(void)
{
    pthread_t thread;
    for (long i = 0; i < budget_ms; i++)
        pthread_create(&thread, NULL, napper, NULL);
}

/* Computes and waits in turn, so that a sampler keeps meeting the start and the end of a time-out. */
KEPT void fidget(void)
{
    struct epoll_event event;
    int poll = epoll_create1(0);
    sigset_t never;
    sigemptyset(&never);
    FOR_MS(budget_ms)
    {
        inlined_loop();
        if (epoll_wait(poll, &event, 1, 1) != 0 || usleep(50) != 0)
            abort();
    }
    close(poll);
}

static bool timed_out(int way, int poll, int socket, long ms)
{
    struct epoll_event event;
    sigset_t never;
    sigemptyset(&never);
    if (way == 0)
        return epoll_wait(poll, &event, 1, (int)ms) == 0;
    if (way == 1)
        return sigtimedwait(&never, NULL, &(struct timespec){0, ms * 1000000}) < 0 && errno == EAGAIN;
    return recv(socket, &event, 1, 0) < 0 && errno == EAGAIN;
}

static long sleeps(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

/* A clock that stands still while the thread waits for a processor. */
static long unqueued_ms(void)
{
    char line[80] = "";
    int fd = open("/proc/thread-self/schedstat", O_RDONLY);
    if (read(fd, line, sizeof line - 1) <= 0)
        abort();
    close(fd);
    return clock_ms(CLOCK_MONOTONIC) - strtol(strchr(line, ' '), NULL, 10) / 1000000;
}

/* Works and waits in turn, and says how many waits started over. Those sleep, stop and sleep again, and take twice as
 * long. Load alone does not do both. */
KEPT void time_outs(void)
{
    enum {
        WAIT_MS = 40
    };
    int poll = epoll_create1(0), pair[2], restarted = 0;
    socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, WAIT_MS * 1000L}, sizeof(struct timeval));
    for (int i = 0; i < budget_ms / WAIT_MS; i++) {
        burn(2);
        long began_ms = unqueued_ms(), before = sleeps();
        if (!timed_out(i % 3, poll, pair[0], WAIT_MS))
            abort();
        restarted += sleeps() - before >= 3 && unqueued_ms() - began_ms >= 2 * WAIT_MS - 2;
    }
    say("%d", restarted);
}

static void *jostle(void *barrier)
{
    pthread_barrier_wait(barrier);
    for (;;)
        inlined_loop();
    return NULL;
}

/* That many threads compute until the process ends. */
KEPT void crowd(void)
{
    static pthread_barrier_t barrier;
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, budget_ms + 1);
    for (long i = 0; i < budget_ms; i++)
        pthread_create(&thread, NULL, jostle, &barrier);
    pthread_barrier_wait(&barrier);
}

KEPT void first_thread_ends(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, worker, "heir");
    pthread_exit(NULL);
}

static volatile long signal_sum;

static void add_payload(int number, siginfo_t *info, void *context)
{
    __atomic_add_fetch(&signal_sum, info->si_value.sival_int, __ATOMIC_RELAXED);
    (void)number, (void)context;
}

KEPT void signals(void)
{
    long sent = signal_sum = 0;
    sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = add_payload, .sa_flags = SA_SIGINFO}, NULL);
    FOR_MS(budget_ms)
    for (int i = 1; i < 50; sent += i++)
        sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = i});
    if (sent != signal_sum)
        abort();
}

/* From here on, any system call but these three kills. */
KEPT void sandbox(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_read, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_write, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_clock_gettime, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof code / sizeof *code, code}) != 0)
        abort();
}

KEPT void perform(const char *name, long ms)
{
#define WAY(function)       \
    {                       \
#function, function \
    }
    static const struct {
        const char *name;
        void (*function)(void);
    } ways[] = {WAY(shares),     WAY(plain),
                WAY(in_calls),   WAY(in_faults),
                WAY(in_vdso),    WAY(tiny_calls),
                WAY(in_handler), WAY(deep),
                WAY(too_deep),   WAY(huge_frame),
                WAY(coroutine),  WAY(threads),
                WAY(in_child),   WAY(short_threads),
                WAY(in_library), WAY(nap),
                WAY(fidget),     WAY(signals),
                WAY(sandbox),    WAY(time_outs),
                WAY(crowd),      WAY(first_thread_ends)};
    budget_ms = ms;
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        if (strcmp(ways[i].name, name) == 0)
            ways[i].function();
}

int main(int argc, char **argv)
{
    if (argc == 3) {
        perform(argv[1], strtol(argv[2], NULL, 10));
        return 7;
    }
    say("ready");
    for (char line[LINE_SIZE]; hear(line); say("done")) {
        char *space = strchr(line, ' ');
        *space = '\0';
        perform(line, strtol(space + 1, NULL, 10));
    }
}
