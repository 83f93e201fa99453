/* Each shared memory is mapped right after a private page, which holds its link in sonde's list of robust futexes.
 * So the kernel, and the signal handler, follow no pointer that a target could have written. */
#include "tracer/heartbeat.h"

#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "abi/shared.h"
#include "arch/arch.h"
#include "target/hold.h"

static struct robust_list_head memories;
static volatile sig_atomic_t held_back;
static pid_t owner;

static void beat(void)
{
    for (struct robust_list *link = LOAD(memories.list.next); !held_back && link != &memories.list;
         link = LOAD(link->next))
        __atomic_add_fetch(&shared_header((uint8_t *)link + ARCH_PAGE_SIZE)->heartbeat, 1, __ATOMIC_RELAXED);
}

static void on_alarm(int number)
{
    (void)number;
    beat();
}

void heartbeat_start(void)
{
    owner = getpid();
    memories =
        (struct robust_list_head){{&memories.list}, ARCH_PAGE_SIZE + offsetof(struct shared_header, owner), NULL};
    syscall(SYS_set_robust_list, &memories,
            sizeof memories); /* in place of the C library's, which sonde does not use */
    hold_set_pulse(beat);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &alarm, NULL);
    struct timeval period = {0, HEARTBEAT_NS / 1000};
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

void heartbeat_stop(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    hold_set_pulse(NULL);
}

void heartbeat_hold_back(bool held)
{
    held_back = held;
}

pid_t heartbeat_owner(void)
{
    return owner;
}

uint8_t *heartbeat_map(int fd)
{
    const int access = PROT_READ | PROT_WRITE;
    uint8_t *page =
        mmap(NULL, ARCH_PAGE_SIZE + SHARED_SIZE, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (page == MAP_FAILED)
        return NULL;
    if (mmap(page + ARCH_PAGE_SIZE, SHARED_SIZE, access, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED) {
        munmap(page, ARCH_PAGE_SIZE + SHARED_SIZE);
        return NULL;
    }
    struct robust_list *link = (struct robust_list *)page;
    link->next = memories.list.next;
    STORE(memories.list.next, link);
    return page + ARCH_PAGE_SIZE;
}

void heartbeat_unmap(uint8_t *shared)
{
    struct robust_list *link = (struct robust_list *)(shared - ARCH_PAGE_SIZE), *before = &memories.list;
    while (before->next != link)
        before = before->next;
    STORE(before->next, link->next);
    munmap(link, ARCH_PAGE_SIZE + SHARED_SIZE);
}
