/* Writes to standard output and error in every way that C has. The argument chooses what it does. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "step.h"

#define CALLED __attribute__((noinline, used))

static volatile int seven = 7;
static char long_line[20001];

CALLED void by_printf(void)
{
    printf("printf %d\n", seven);
}

CALLED void by_puts(void)
{
    puts("puts"); /* a tail jump */
}

CALLED void by_pieces(void)
{
    putchar('a');
    fputc('b', stdout);
    fputs_unlocked("cd", stdout);
    fwrite("ef\n", 1, 3, stdout);
}

CALLED void by_inline_putc(void)
{
    for (const char *at = "inline\n"; *at; at++)
        putc_unlocked(*at, stdout);
}

CALLED void by_perror(void)
{
    errno = ENOENT;
    perror("perror");
}

CALLED void by_stderr(void)
{
    fprintf(stderr, "stderr %d\n", seven);
}

CALLED void at_length(void)
{
    memset(long_line, 'x', sizeof long_line - 1);
    printf("<%s>\n", long_line);
}

CALLED void by_flush(void)
{
    fflush(stdout);
}

CALLED void by_descriptor(void)
{
    struct iovec pieces[] = {{"wri", 3}, {"tev\n", 4}};
    if (write(1, "write\n", 6) != 6 || writev(1, pieces, 2) != 7 || dprintf(1, "dprintf %d\n", seven) < 0)
        abort();
}

CALLED void elsewhere(void)
{
    FILE *file = fopen("/dev/null", "w");
    fprintf(file, "hidden %d\n", seven);
    fclose(file);
}

CALLED void count(long thread, int line)
{
    if (line % 2) {
        printf("%ld %d\n", thread, line);
        return;
    }
    flockfile(stdout);
    printf("%ld %d", thread, line);
    putc_unlocked('\n', stdout);
    funlockfile(stdout);
}

static void *counter(void *thread)
{
    for (int line = 0; line < 500; line++) {
        count((long)thread, line);
        if (!thread)
            fflush(NULL);
    }
    return NULL;
}

static void in_threads(void)
{
    pthread_t threads[4];
    for (long i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, counter, (void *)i);
    for (long i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

static void *doomed(void *unused)
{
    pthread_cancel(pthread_self());
    fputs("never written\n", stderr);
    return unused;
}

static void after_cancellation(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, doomed, NULL);
    pthread_join(thread, NULL);
    by_stderr();
}

static void *on_borrowed_stack(void *unused)
{
    dprintf(1, "%c%d\n", 'x', seven);
    return unused;
}

/* The FILE that dprintf() made on that stack goes with it. */
static void after_unmapping(void)
{
    const size_t size = 1 << 20;
    void *stack = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, size);
    pthread_create(&thread, &attributes, on_borrowed_stack, NULL);
    pthread_join(thread, NULL);
    munmap(stack, size);
    by_inline_putc();
}

static void in_child(void)
{
    by_puts();
    by_flush();
    if (fork())
        wait(NULL);
    else
        by_printf();
}

/* Standard output becomes a pipe with room for a part of the line. */
CALLED void in_part(void)
{
    int ends[2];
    memset(long_line, 'x', sizeof long_line);
    if (pipe2(ends, O_NONBLOCK) || fcntl(ends[1], F_SETPIPE_SZ, 4096) < 0 || dup2(ends[1], 1) < 0 ||
        write(1, long_line, sizeof long_line) != 4096 || write(1, "refused", 7) != -1)
        abort();
}

static void on_request(void)
{
    puts("before");
    say("ready");
    for (char line[LINE_SIZE]; hear(line);) {
        by_inline_putc();
        by_printf();
        say("done");
    }
}

static void in_every_way(void)
{
    by_printf();
    by_puts();
    by_pieces();
    by_inline_putc();
    by_perror();
    by_stderr();
    at_length();
    elsewhere();
    by_flush();
    by_descriptor();
    by_printf();
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";
    if (!strcmp(mode, "lines") || !strcmp(mode, "unbuffered"))
        setvbuf(stdout, NULL, mode[0] == 'l' ? _IOLBF : _IONBF, BUFSIZ);
    if (!strcmp(mode, "threads"))
        in_threads();
    else if (!strcmp(mode, "cancel"))
        after_cancellation();
    else if (!strcmp(mode, "unmap"))
        after_unmapping();
    else if (!strcmp(mode, "fork"))
        in_child();
    else if (!strcmp(mode, "part"))
        in_part();
    else if (!strcmp(mode, "steps"))
        on_request();
    else
        in_every_way();
    return 0;
}
