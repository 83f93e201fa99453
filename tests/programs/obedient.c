/* Does what each line says, a word and its argument, and answers with a number. Most words call tick() N times in some
 * task. Its arguments are obeyed in the same way, before it is ready; after "quit" it exits. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "step.h"

#define WORD(name) static long name(char *text, long number)

static char *self;

__attribute__((noipa)) long tick(long value)
{
    return value * 3 + 1;
}

WORD(work)
{
    long sum = 0;
    for (long i = 0; i < number; i++)
        sum += tick(i);
    return sum;
}

static void *work_in_thread(void *number)
{
    return (void *)work(NULL, (long)number);
}

/* Blocks in a function of its own until the next line comes. */
__attribute__((noipa)) long await_line(void)
{
    char line[LINE_SIZE];
    return hear(line) ? atol(line) + 1 : -1;
}

WORD(block)
{
    say("blocking");
    return await_line();
}

/* Children */

static long status_of(pid_t child)
{
    int status = -1;
    waitpid(child, &status, 0);
    return status;
}

WORD(forked)
{
    pid_t child = fork();
    if (child == 0)
        _exit(work(text, number) % 100);
    return status_of(child);
}

WORD(vforked)
{
    pid_t child = vfork();
    if (child == 0) {
        work(text, number);
        execl(self, self, "work", text, "quit", "0", NULL);
        _exit(99);
    }
    return status_of(child);
}

WORD(spawned)
{
    pid_t child;
    int code = posix_spawn(&child, self, NULL, NULL, (char *[]){self, "work", text, "quit", "0", NULL}, environ);
    return code ? -code : status_of(child);
}

WORD(shell)
{
    return system(text);
}

/* The child takes over the conversation, and the parent waits for it. */
WORD(handed_down)
{
    pid_t child = fork();
    if (child)
        _exit(WEXITSTATUS(status_of(child)));
    return 0;
}

/* The grandchild takes it over, once the others have gone. */
WORD(daemonized)
{
    int ends[2];
    if (pipe(ends) < 0 || fork() != 0 || setsid() < 0 || fork() != 0)
        _exit(0);
    close(ends[1]);
    return read(ends[0], text, 1) + close(ends[0]);
}

WORD(executed)
{
    execl(*text ? text : self, self, NULL);
    return errno;
}

static void *execute_in_thread(void *text)
{
    return (void *)executed(text, 0);
}

static long in_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    void *result = NULL;
    return pthread_create(&thread, NULL, function, argument) || pthread_join(thread, &result) ? -1 : (long)result;
}

WORD(executed_by_thread)
{
    return in_thread(execute_in_thread, text);
}

/* Threads */

/* A few at a time, so that a busy machine does not make it wait for each. */
WORD(short_threads)
{
    pthread_t threads[25];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    long sum = 0;
    while (number > 0) {
        int count = 0;
        for (; count < 25 && number > 0; count++, number--)
            pthread_create(&threads[count], &small, work_in_thread, (void *)2);
        for (void *result; count--; sum += (long)result)
            pthread_join(threads[count], &result);
    }
    return sum;
}

static pthread_barrier_t crowd;

static void *crowd_member(void *unused)
{
    for (;;) {
        pthread_barrier_wait(&crowd);
        work(NULL, 10);
        pthread_barrier_wait(&crowd);
    }
}

WORD(gather_crowd)
{
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    pthread_barrier_init(&crowd, NULL, number + 1);
    while (number && pthread_create(&thread, &small, crowd_member, NULL) == 0)
        number--;
    return number;
}

WORD(stir_crowd)
{
    pthread_barrier_wait(&crowd);
    pthread_barrier_wait(&crowd);
    return 0;
}

static void *serve(void *first_thread);

WORD(first_thread_exits)
{
    pthread_t thread;
    pthread_create(&thread, NULL, serve, (void *)pthread_self());
    pthread_exit(NULL);
}

/* Re-entry: tick() runs under a 10 kHz timer, whose handler calls it too. Counts go to standard error. */

static volatile long handled;

static void on_timer(int number)
{
    handled += tick(0);
}

WORD(reenter)
{
    size_t size = getauxval(AT_MINSIGSTKSZ) + 1024, page = 4096;
    char *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory, page, PROT_NONE);
    sigaltstack(&(stack_t){.ss_sp = memory + page, .ss_size = size}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer, .sa_flags = SA_ONSTACK | SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    long calls = 0, wrong = 0;
    for (handled = 0; handled < number; calls++)
        wrong += tick(calls) != calls * 3 + 1;
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    signal(SIGALRM, SIG_DFL);
    dprintf(STDERR_FILENO, "ticks %ld\n", calls + handled);
    return wrong;
}

/* Libraries */

static void *library;

WORD(load)
{
    library = dlopen(text, RTLD_NOW);
    return !library;
}

WORD(use)
{
    return ((long (*)(long))dlsym(library, "plugin_work"))(number);
}

WORD(unload)
{
    return dlclose(library);
}

/* Ends */

WORD(quit)
{
    exit((int)number);
}

WORD(die)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    return number == SIGSEGV ? *(volatile long *)(number - SIGSEGV) : raise((int)number);
}

/* Limits and defences */

WORD(exhaust)
{
    int resource = strcmp(text, "files") == 0 ? RLIMIT_NOFILE : RLIMIT_AS;
    struct rlimit limit;
    getrlimit(resource, &limit);
    return setrlimit(resource, &(struct rlimit){resource == RLIMIT_AS ? 32 << 20 : 3, limit.rlim_max});
}

WORD(lock_memory)
{
    return mlockall(MCL_FUTURE);
}

WORD(set_dumpable)
{
    return prctl(PR_SET_DUMPABLE, number);
}

WORD(become)
{
    return setgid(number) || setuid(number);
}

/* Kills for every call that this program does not need. The filter is in numbers, since musl has no kernel headers. */
WORD(sandbox)
{
    struct {
        uint16_t code;
        uint8_t yes, no;
        uint32_t value;
    } code[] = {{0x20, 0, 0, 0},        {0x15, 3, 0, SYS_read},  {0x15, 2, 0, SYS_write}, {0x15, 1, 0, SYS_exit_group},
                {0x06, 0, 0, 1u << 31}, {0x06, 0, 0, 0x7fff0000}};
    struct {
        unsigned short count;
        void *code;
    } program = {6, code};
    if (strcmp(text, "mild") == 0)
        code[4] = code[5];
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &program);
}

/* "FROM TO SEED": fills that part of the memory that it shares with sonde with noise. */
WORD(scribble)
{
    char row[512];
    uint64_t start = 0, from, to, state;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (!start && fgets(row, sizeof row, maps))
        start = strstr(row, "sonde-events") ? strtoull(row, NULL, 16) : 0;
    fclose(maps);
    if (sscanf(text, "%lx %lx %lu", &from, &to, &state) != 3)
        return 1;
    /* Through the kernel, since sonde may unmap it at any moment. */
    int memory = open("/proc/self/mem", O_WRONLY);
    for (uint64_t noise[512]; start && from < to; from += sizeof noise) {
        for (int i = 0; i < 512; i++)
            noise[i] = (state = state * 6364136223846793005 + 1442695040888963407) ^ state >> 32;
        if (pwrite(memory, noise, to - from < sizeof noise ? to - from : sizeof noise, (off_t)(start + from)) < 0)
            break;
    }
    return close(memory);
}

static long obey(const char *word, char *text)
{
    static const struct {
        const char *word;
        long (*function)(char *text, long number);
    } words[] = {
        {"work", work},
        {"block", block},
        {"fork", forked},
        {"vfork", vforked},
        {"spawn", spawned},
        {"shell", shell},
        {"child", handed_down},
        {"daemon", daemonized},
        {"exec", executed},
        {"thread-exec", executed_by_thread},
        {"threads", short_threads},
        {"crowd", gather_crowd},
        {"stir", stir_crowd},
        {"leave", first_thread_exits},
        {"reenter", reenter},
        {"load", load},
        {"use", use},
        {"unload", unload},
        {"quit", quit},
        {"die", die},
        {"exhaust", exhaust},
        {"lock", lock_memory},
        {"dumpable", set_dumpable},
        {"become", become},
        {"sandbox", sandbox},
        {"scribble", scribble},
    };
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strcmp(word, words[i].word) == 0)
            return words[i].function(text, atol(text));
    exit(104);
}

static void *serve(void *first_thread)
{
    if (first_thread)
        pthread_join((pthread_t)first_thread, NULL);
    say("ready");
    for (char line[LINE_SIZE]; hear(line);) {
        char *text = line + strcspn(line, " ");
        if (*text)
            *text++ = '\0';
        say("%ld", obey(line, text));
    }
    exit(7);
}

int main(int argc, char **argv)
{
    self = argv[0];
    in_thread(work_in_thread, NULL); /* the C library sets up signals for the first thread */
    for (int i = 1; i + 1 < argc; i += 2)
        obey(argv[i], argv[i + 1]);
    serve(NULL);
}
