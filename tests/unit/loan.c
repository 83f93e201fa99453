/* A tracer dies after each step of a loan. The borrowed thread must find its own way home. */
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "abi/region.h"
#include "base/clock.h"
#include "support/unit.h"
#include "target/loan.h"
#include "tracer/remove.h"

enum {
    DIED = 42,
    NAP_NS = 5 * MILLISECOND
};

static int steps_left;

static void step(void)
{
    if (steps_left && !--steps_left)
        syscall(SYS_exit_group, DIED);
}

/* These take the place of the C library's. */
long ptrace(int request, pid_t tid, long address, long data);
long ptrace(int request, pid_t tid, long address, long data)
{
    step();
    return syscall(SYS_ptrace, request, tid, address, data);
}

ssize_t pwrite(int fd, const void *buf, size_t nbytes, off_t offset)
{
    step();
    return syscall(SYS_pwrite64, fd, buf, nbytes, offset);
}

static volatile struct {
    bool ready, done;
} * flags;
static int bell[2];

static bool nap(void)
{
    uint64_t began_ns = now_ns();
    return nanosleep(&(struct timespec){0, NAP_NS}, NULL) == 0 && now_ns() - began_ns >= NAP_NS;
}

static bool await_bell(void)
{
    int epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(epoll, EPOLL_CTL_ADD, bell[0], &event);
    return epoll_wait(epoll, &event, 1, -1) == 1 && close(epoll) == 0;
}

static bool compute(void)
{
    uint64_t one = 1, other = 1;
    for (int i = 0; i < 100000; i++)
        if (random_next(&one) != random_next((uint64_t *volatile){&other}))
            return false;
    return true;
}

static int count_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 100; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static _Noreturn void be_target(bool (*work)(void))
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    uint64_t mask = 1 << (SIGUSR1 - 1), after = 0;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    int descriptors = count_descriptors();
    bool good = true;
    for (flags->ready = true; good && !flags->done;)
        good = work();
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, NULL, &after, sizeof after);
    _exit(!good ? 1 : after != mask ? 2 : count_descriptors() != descriptors ? 3 : 0);
}

static struct error *borrow(pid_t pid, int steps)
{
    struct process process;
    struct stop stop;
    struct loan loan;
    int theirs, ours;
    TRY(process_open(&process, pid));
    TRY(stop_all(&stop, &process));
    steps_left = steps;
    TRY(loan_begin(&loan, &stop));
    for (int i = 0; i < 2; i++) {
        TRY(loan_create_file(&loan, REGION_FILE_NAME, 4096, &theirs, &ours));
        TRY(LOAN_CALL(&loan, "map", NULL, SYS_mmap, 0, 4096, PROT_READ, MAP_PRIVATE, theirs, 0));
    }
    loan_end(&loan);
    stop_release(&stop);
    return NULL;
}

static int status_of(pid_t child)
{
    int status = -1;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -status;
}

static void clean(pid_t pid)
{
    CLEANUP(process_close) struct process process = {.memory = -1};
    assert_succeeds(process_open(&process, pid));
    assert_succeeds(remove_probes(&process, &(struct removal){0}));
    assert_succeeds(process_refresh(&process));
    assert_false(has_leftovers(&process));
}

/* Returns whether the tracer died before the loan was over. */
static bool try_dying(bool (*work)(void), int steps)
{
    flags->ready = flags->done = false;
    assert_int_equal(pipe(bell), 0);
    pid_t target = fork();
    if (!target)
        be_target(work);
    while (!flags->ready)
        sleep_ns(100 * MICROSECOND);
    pid_t tracer = fork();
    if (!tracer)
        _exit(failed(borrow(target, steps)));
    int status = status_of(tracer);
    assert_true(status == DIED || status == 0);
    clean(target);
    flags->done = true;
    assert_int_equal(write(bell[1], "", 1), 1);
    assert_int_equal(status_of(target), 0);
    close(bell[0]);
    close(bell[1]);
    return status == DIED;
}

static void die_at_every_step(bool (*work)(void))
{
    flags = mmap(NULL, sizeof *flags, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int steps = 1;
    while (try_dying(work, steps))
        steps++;
    assert_true(steps > 30);
}

TEST(a_sleep_goes_on)
{
    die_at_every_step(nap);
}

TEST(epoll_wait_goes_on)
{
    die_at_every_step(await_bell);
}

TEST(a_computation_goes_on)
{
    die_at_every_step(compute);
}

RUN_TESTS(cmocka_unit_test(a_sleep_goes_on), cmocka_unit_test(epoll_wait_goes_on),
          cmocka_unit_test(a_computation_goes_on))
