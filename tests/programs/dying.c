/* Preloaded into sonde. Before its Nth step in a target, a ptrace call or a write to memory, it sends a signal to
 * sonde, and if that is SIGKILL to the keeper as well. DYING is "N SIGNAL". With signal 0 it says "paused", and
 * waits for input. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int steps_left, number;
static pid_t sonde;

__attribute__((constructor)) static void read_orders(void)
{
    sonde = getpid();
    sscanf(getenv("DYING"), "%d %d", &steps_left, &number);
}

static void step(void)
{
    if (--steps_left)
        return;
    if (!number)
        dprintf(STDERR_FILENO, "paused\n");
    while (!number && read(STDIN_FILENO, &(char){0}, 1) < 0)
        continue;
    kill(sonde, number);
    if (number == SIGKILL)
        kill(getpid(), number);
}

long ptrace(long request, long tid, long address, long data)
{
    step();
    return syscall(SYS_ptrace, (int)request, (int)tid, address, data);
}

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    step();
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}

ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset) __attribute__((alias("pwrite")));
