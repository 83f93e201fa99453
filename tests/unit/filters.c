/* Which seccomp filters keep sonde out, with and without --force. */
#include <errno.h>
#include <sys/syscall.h>

#include "support/unit.h"
#include "target/filters.h"

/* Judges a filter that gives one call `action`, always or only for some arguments. */
static struct error *judge(uint32_t number, uint32_t action, bool always, bool force)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, number, always ? 2 : 0, 3),
        BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, 7, 0, 1),
        BPF_STMT(BPF_RET, action),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    seccomp_filter filter = {code, COUNT_OF(code), 0};
    return filters_judge(&(filter_set){&filter, 1, 0}, force);
}

TEST(a_possible_kill_is_refused)
{
    assert_succeeds(judge(SYS_reboot, SECCOMP_RET_KILL_PROCESS, true, false));
    assert_fails_with(judge(SYS_prctl, SECCOMP_RET_TRAP, false, false), "may kill it for prctl");
    assert_fails_with(judge(SYS_restart_syscall, SECCOMP_RET_KILL_THREAD, true, false), "would kill it");
}

TEST(a_failure_is_refused_only_where_it_matters)
{
    assert_succeeds(judge(SYS_mmap, SECCOMP_RET_ERRNO | EPERM, false, false));
    assert_succeeds(judge(SYS_process_vm_readv, SECCOMP_RET_ERRNO | EPERM, true, false));
    assert_fails_with(judge(SYS_munmap, SECCOMP_RET_ERRNO | EPERM, false, false), "may deny munmap");
    assert_fails_with(judge(SYS_mmap, SECCOMP_RET_ERRNO, false, false), "may fake the result of mmap");
}

TEST(force_passes_all_but_a_certain_kill)
{
    assert_succeeds(judge(SYS_mmap, SECCOMP_RET_KILL_PROCESS, false, true));
    assert_succeeds(judge(SYS_process_vm_readv, SECCOMP_RET_KILL_PROCESS, true, true));
    assert_fails_with(judge(SYS_memfd_create, SECCOMP_RET_KILL_PROCESS, true, true), "would kill it for memfd_create");
}

RUN_TESTS(cmocka_unit_test(a_possible_kill_is_refused), cmocka_unit_test(a_failure_is_refused_only_where_it_matters),
          cmocka_unit_test(force_passes_all_but_a_certain_kill))
