/* What the agent must know of before it happens: new tasks, new programs, and new limits on what it may do. */
#include <linux/prctl.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <signal.h>

#include "agent/agent.h"

static bool installs_filter(uint64_t number, const uint64_t *arguments)
{
    /* Libraries pass no filter, or a flag that strict mode refuses, to learn what the kernel supports. */
    if (number == SYS_seccomp)
        return (uint32_t)arguments[0] == SECCOMP_SET_MODE_STRICT
                   ? !(uint32_t)arguments[1]
                   : (uint32_t)arguments[0] == SECCOMP_SET_MODE_FILTER && arguments[2];
    return number == SYS_prctl && (uint32_t)arguments[0] == PR_SET_SECCOMP &&
           (arguments[1] == SECCOMP_MODE_STRICT || arguments[2]);
}

static bool endangers_probes(uint64_t number, const uint64_t *arguments)
{
    bool forbids_clock = number == SYS_prctl && (uint32_t)arguments[0] == PR_SET_TSC && arguments[1] != PR_TSC_ENABLE;
    return (installs_filter(number, arguments) && !agent_config.force) || (forbids_clock && agent_config.cycles) ||
           enables_shadow_stack(number, arguments);
}

static uint64_t clone3_flags(uint64_t arguments)
{
    uint64_t flags = 0; /* if they cannot be read, the call fails */
    read_safely(&flags, arguments, sizeof flags);
    return flags;
}

static void report_signal_stack(uint64_t argument)
{
    stack_t stack;
    bool homeless;
    struct ring *ring =
        argument && read_safely(&stack, argument, sizeof stack) == sizeof stack ? own_ring(&homeless) : NULL;
    if (ring)
        ring_write(ring, SITE_SIGNAL_STACK, 0,
                   (const uint64_t[]){(uint64_t)stack.ss_sp, stack.ss_flags & SS_DISABLE ? 0 : stack.ss_size}, 2);
}

void before_syscall(uint64_t number, const uint64_t *arguments)
{
    number = (uint32_t)number;
    if (number == SYS_vfork) {
        prepare_for_spawn(CLONE_VM | CLONE_VFORK);
    } else if (number == SYS_clone || number == SYS_clone3) {
        prepare_for_spawn(number == SYS_clone ? arguments[0] : clone3_flags(arguments[0]));
    } else if ((number == SYS_execve || number == SYS_execveat) && agent_config.follow) {
        ask_for_help(HELP_EXEC, 0);
    } else if (number == SYS_sigaltstack) {
        report_signal_stack(arguments[0]);
    } else if (sets_thread_pointer(number, arguments) && LOAD(gate()->fast_key)) {
        /* A loader moves the first thread's control block. The new one is checked as the old one was. */
        STORE(gate()->fast_key, 0);
        if (LOAD(gate()->threaded))
            end_fast_path();
    } else if (endangers_probes(number, arguments) && system_call(SYS_getpid, 0, 0, 0, 0, 0, 0) == gate()->pid) {
        ask_for_help(HELP_SANDBOX, 0);
        close_gate();
    }
}
