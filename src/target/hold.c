/* A tracer that is stopped keeps its tracees stopped, and SIGSTOP cannot be blocked. So sonde itself never traces.
 * A job runs in a keeper: a child process in a session of its own, made as by vfork. A signal for sonde or its
 * process group does not reach the keeper, which finishes its few milliseconds of work even if sonde has been killed.
 * The keeper's end also detaches whatever could not be detached by request, such as a thread that never stopped.
 *
 * Yama lets a process trace its descendants, and a command that sonde launched is no descendant of the keeper. There
 * the keeper is a thread of sonde instead, which is safe against all but SIGSTOP.
 *
 * The keeper runs on part of the caller's stack and uses its thread-local storage. That is sound because sonde has
 * no other thread, and the caller sleeps until the keeper ends. */
#include "target/hold.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    KEEPER_STACK = 2 << 20,
    TICK_NS = 10 * MILLISECOND,
    WATCHDOG_TICKS = 30
};

struct errand {
    struct error *(*job)(void *context);
    void *context;
    bool own_process;
    pid_t caller;
    bool done;
    struct error *result;
};

static void (*pulse_function)(void);
static volatile sig_atomic_t watchdog; /* ticks left, or 0 */
static volatile sig_atomic_t abandoned;
static volatile int timer = -1;

void hold_set_pulse(void (*pulse)(void))
{
    pulse_function = pulse;
}

void hold_arm_watchdog(bool armed)
{
    watchdog = armed ? WATCHDOG_TICKS : 0;
}

static void end_keeper(void)
{
    if (timer >= 0)
        syscall(SYS_timer_delete, timer);
    syscall(SYS_exit, 0);
}

static void on_tick(int number)
{
    (void)number;
    if (pulse_function)
        pulse_function();
    if (watchdog && --watchdog == 0) {
        abandoned = true;
        end_keeper();
    }
}

static void start_ticks(void)
{
    struct sigaction action = {.sa_handler = on_tick};
    sigaction(SIGRTMIN, &action, NULL);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN, ._sigev_un._tid = gettid()};
    struct itimerspec period = {{0, TICK_NS}, {0, TICK_NS}};
    int id = -1;
    if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &id) == 0)
        syscall(SYS_timer_settime, id, 0, &period, NULL);
    timer = id;
    sigset_t tick;
    sigemptyset(&tick);
    sigaddset(&tick, SIGRTMIN);
    sigprocmask(SIG_UNBLOCK, &tick, NULL);
}

static int keeper(void *argument)
{
    struct errand *errand = argument;
    if (errand->own_process)
        setsid();
    prctl(PR_SET_NAME, KEEPER_NAME);
    start_ticks();
    /* If sonde is dead already, its user may have moved on to what comes after it. */
    if (!errand->own_process || getppid() == errand->caller)
        errand->result = errand->job(errand->context);
    errand->done = true;
    end_keeper();
    return 0;
}

static void await_keeper(pid_t tid, bool own_process)
{
    if (own_process) {
        TEMP_FAILURE_RETRY(waitpid(tid, NULL, __WCLONE));
        return;
    }
    /* The caller wakes before the thread has let go of its tracees. */
    while (tgkill(getpid(), tid, 0) == 0)
        sched_yield();
}

static struct error *run_errand(struct errand *errand)
{
    _Alignas(16) char stack[KEEPER_STACK];
    int flags = CLONE_VM | CLONE_VFORK | CLONE_FILES | (errand->own_process ? 0 : CLONE_THREAD | CLONE_SIGHAND);
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    watchdog = abandoned = 0;
    pid_t tid = clone(keeper, stack + sizeof stack, flags, errand);
    int code = errno;
    if (tid > 0)
        await_keeper(tid, errand->own_process);
    sigprocmask(SIG_SETMASK, &before, NULL);

    if (tid < 0)
        return error_system(code, "cannot start a helper task");
    if (abandoned)
        return error_code(error_new("the process is in the middle of an exec"), EAGAIN);
    if (!errand->done) {
        /* Our memory may be half way through any change. The target is safe, as after any kill. */
        static const char last_words[] = "sonde: its helper task was killed\n  run sonde clean -p PID\n";
        (void)!write(STDERR_FILENO, last_words, sizeof last_words - 1);
        _exit(1);
    }
    return errand->result;
}

struct error *hold_run(struct error *(*job)(void *context), void *context)
{
    struct error *error =
        run_errand(&(struct errand){.job = job, .context = context, .own_process = true, .caller = getpid()});
    if (!error || error->code != EPERM)
        return error;
    error_free(error);
    return run_errand(&(struct errand){.job = job, .context = context});
}
