/* What a C library would give. */
#include <signal.h>
#include <sys/uio.h>
#include <time.h>

#include "agent/agent.h"

uint64_t monotonic_ns(void)
{
    struct timespec now = {0};
    system_call(SYS_clock_gettime, CLOCK_MONOTONIC, (long)&now, 0, 0, 0, 0);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

uint64_t block_signals(void)
{
    uint64_t all = UINT64_MAX, before = 0;
    system_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&all, (long)&before, sizeof all, 0, 0);
    return before;
}

void restore_signals(uint64_t mask)
{
    system_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&mask, 0, sizeof mask, 0, 0);
}

uint64_t read_safely(void *into, uint64_t address, uint64_t size)
{
    struct iovec ours = {into, size}, theirs = {(void *)address, size};
    /* By thread id: the process id names no memory once the first thread has ended. */
    long tid = system_call(SYS_gettid, 0, 0, 0, 0, 0, 0);
    long got = system_call(SYS_process_vm_readv, tid, (long)&ours, 1, (long)&theirs, 1, 0);
    return got > 0 ? got : 0;
}
