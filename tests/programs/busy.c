/* Each argument starts a thread that repeats one kind of work, and checks that every round gives what the first did.
 * "go" sets them going. "rest" waits for one more round of each, stops them, and prints the results. "sleepers" adds
 * threads in calls that a careless stop would fail with EINTR. */
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

#include "step.h"

__attribute__((noipa)) uint64_t mix(uint64_t sum, uint64_t value)
{
    return (sum ^ value) * 0x100000001b3 + (sum >> 29);
}

static uint64_t compute(void)
{
    uint64_t sum = 1;
    for (int i = 0; i < 2000; i++)
        sum = mix(sum, i);
    return sum;
}

static uint64_t allocate(void)
{
    uint64_t sum = 2;
    unsigned char *blocks[64];
    for (int i = 0; i < 64; i++)
        blocks[i] = memset(malloc(1 + i * i * 50), i, 1 + i * 50);
    for (int i = 0; i < 64; i++) {
        sum = mix(sum, blocks[i * 7 % 64][i * 7 % 64 * 50]);
        free(blocks[i * 7 % 64]);
    }
    return sum;
}

static uint64_t load(void)
{
    void *library = dlopen(getenv("PLUGIN"), RTLD_NOW);
    uint64_t result = ((long (*)(long))dlsym(library, "plugin_work"))(5);
    dlclose(library);
    return result;
}

static uint64_t vectors(void)
{
    typedef double lanes __attribute__((vector_size(32)));
    lanes one = {1, 2, 3, 4}, other = {0.5, 0.25, 0.125, 0.75};
    for (int i = 0; i < 100000; i++) {
        one = one * 0.999 + other;
        other = other * 0.5 + one * 0.0001;
    }
    return mix((uint64_t)(1e9 * (one[0] + one[1])), (uint64_t)(1e9 * (one[2] + one[3] + other[3])));
}

static void *short_life(void *number)
{
    return (void *)mix(3, (uintptr_t)number);
}

static uint64_t threads(void)
{
    pthread_t ids[4];
    uint64_t sum = 0;
    for (uintptr_t i = 0; i < 4; i++)
        pthread_create(&ids[i], NULL, short_life, (void *)i);
    for (int i = 0; i < 4; i++) {
        void *result;
        pthread_join(ids[i], &result);
        sum = mix(sum, (uintptr_t)result);
    }
    return sum;
}

static uint64_t status_of(pid_t child)
{
    int status = -1;
    waitpid(child, &status, 0);
    return status;
}

static uint64_t spawn(void)
{
    pid_t child;
    return posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ) ? 1 : status_of(child);
}

static uint64_t forks(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(compute() % 100);
    return status_of(child);
}

enum {
    BURST = 200
};
static int orders[2], arrivals[BURST], arrived;

static void on_numbered(int number, siginfo_t *info, void *context)
{
    __atomic_add_fetch(&arrivals[(unsigned)info->si_value.sival_int % BURST], mix(0, 0) + 1, __ATOMIC_SEQ_CST);
    __atomic_add_fetch(&arrived, 1, __ATOMIC_SEQ_CST);
}

static void allow_numbered(int how)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGRTMIN);
    pthread_sigmask(how, &set, NULL);
}

/* The sender is another process, so that it goes on while this one is stopped. */
static void start_sender(void)
{
    sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = on_numbered, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
    pid_t parent = getpid();
    if (pipe(orders) < 0 || fork() != 0)
        return;
    close(orders[1]);
    for (char order; read(orders[0], &order, 1) == 1;)
        for (int i = 0; i < BURST; i++, usleep(i % 8 ? 0 : 50))
            while (sigqueue(parent, SIGRTMIN, (union sigval){i}) < 0 && errno == EAGAIN)
                continue;
    _exit(0);
}

static uint64_t signals(void)
{
    uint64_t sum = write(orders[1], "", 1);
    allow_numbered(SIG_UNBLOCK);
    while (__atomic_load_n(&arrived, __ATOMIC_SEQ_CST) < BURST)
        usleep(100);
    for (int i = 0; i < BURST; i++)
        sum = mix(sum, __atomic_exchange_n(&arrivals[i], 0, __ATOMIC_SEQ_CST));
    __atomic_sub_fetch(&arrived, BURST, __ATOMIC_SEQ_CST);
    return sum;
}

static int semaphore = -1;

static void remove_semaphore(void)
{
    semctl(semaphore, 0, IPC_RMID);
}

/* None of these calls ever ends. */
static void *sleeper(void *kind)
{
    struct timespec hour = {3600};
    sigset_t none, one;
    int ends[2];
    sigemptyset(&none);
    sigemptyset(&one);
    sigaddset(&one, SIGUSR2);
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &hour, sizeof hour);
    int epoll = epoll_create1(0), number = (int)(uintptr_t)kind;
    int result = number == 0   ? epoll_wait(epoll, &(struct epoll_event){0}, 1, 3600000)
                 : number == 1 ? sigtimedwait(&one, NULL, &hour)
                 : number == 2 ? semop(semaphore, &(struct sembuf){0, -1, 0}, 1)
                 : number == 3 ? (int)recv(ends[0], &none, 1, 0)
                 : number == 4 ? nanosleep(&hour, NULL)
                 : number == 5 ? ppoll(NULL, 0, &hour, &one)
                               : epoll_pwait(epoll, &(struct epoll_event){0}, 1, -1, &one);
    if (errno != EIDRM)
        say("sleeper %d woke with %d, errno %d", number, result, errno);
    return NULL;
}

static struct work {
    const char *name;
    uint64_t (*round)(void);
    uint64_t first, faults, rounds;
    int chosen, resting;
} works[] = {{"compute", compute}, {"malloc", allocate}, {"dlopen", load}, {"vectors", vectors},
             {"threads", threads}, {"spawn", spawn},     {"fork", forks},  {"signals", signals}};
static struct work *const end_of_works = works + sizeof works / sizeof *works;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int going;

static void *repeat(void *argument)
{
    struct work *work = argument;
    for (work->first = work->round();; work->faults += work->round() != work->first) {
        if (__atomic_load_n(&going, __ATOMIC_SEQ_CST))
            continue;
        pthread_mutex_lock(&lock);
        work->resting = 1;
        pthread_cond_broadcast(&changed);
        while (work->resting)
            pthread_cond_wait(&changed, &lock);
        pthread_mutex_unlock(&lock);
    }
}

static void set_going(int wanted)
{
    pthread_mutex_lock(&lock);
    __atomic_store_n(&going, wanted, __ATOMIC_SEQ_CST);
    for (struct work *work = works; work < end_of_works; work++) {
        work->resting &= !wanted;
        while (!wanted && work->chosen && !work->resting)
            pthread_cond_wait(&changed, &lock);
    }
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

static void start(const char *word)
{
    pthread_t thread;
    if (strcmp(word, "signals") == 0)
        start_sender();
    if (strcmp(word, "sleepers") == 0) {
        semaphore = semget(IPC_PRIVATE, 1, 0600);
        atexit(remove_semaphore);
        for (uintptr_t kind = 0; kind < 7; kind++)
            pthread_create(&thread, NULL, sleeper, (void *)kind);
    }
    for (struct work *work = works; work < end_of_works; work++)
        if (strcmp(word, work->name) == 0)
            work->chosen = pthread_create(&thread, NULL, repeat, work) == 0;
}

int main(int argc, char **argv)
{
    allow_numbered(SIG_BLOCK);
    for (int i = 1; i < argc; i++)
        start(argv[i]);
    allow_numbered(SIG_UNBLOCK);
    set_going(0);
    say("ready");
    for (char line[LINE_SIZE]; hear(line);) {
        uint64_t sum = 0, faults = 0;
        set_going(strcmp(line, "go") == 0);
        for (struct work *work = works; work < end_of_works && !going; work++) {
            sum = sum * 31 + work->first;
            faults += work->faults;
        }
        say(going ? "going" : "%lu faults, %lx", faults, sum);
    }
}
