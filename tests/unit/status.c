/* /proc's status files, canned and live, and the refusals that follow from one. */
#include <errno.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/unit.h"
#include "target/access.h"

#define CANNED                                                                                                      \
    "Name:\tweb\\nPid:\t1\\\\\nUmask:\t0022\nState:\tS (sleeping)\nTgid:\t4054\nNgid:\t0\nPid:\t4060\nPPid:\t900\n" \
    "TracerPid:\t77\nUid:\t1000\t0\t1\t4294967294\nGid:\t5\t6\t7\t8\nGroups:\t \nNSpid:\t4060\t30\t3\n"             \
    "Threads:\t12\nSigPnd:\t0000000000000100\nShdPnd:\t8000000000000000\nSigBlk:\t0000000000010000\n"               \
    "CapPrm:\t000001ffffffffff\nCapEff:\t0000000000080000\nNoNewPrivs:\t1\n"

TEST(canned_status_gives_every_field)
{
    struct task_status status;
    assert_true(status_parse(CANNED "Seccomp:\t2\nSeccomp_filters:\t3", &status));
    assert_string_equal(status.name, "web\nPid:\t1\\");
    assert_int_equal(status.state, 'S');
    assert_true(status.tgid == 4054 && status.tid == 4060 && status.ppid == 900 && status.tracer == 77);
    assert_int_equal(status.inner_tid, 3);
    assert_true(status.uids[ID_REAL] == 1000 && status.uids[ID_FILESYSTEM] == 4294967294 && status.gids[ID_SAVED] == 7);
    assert_int_equal(status.threads, 12);
    assert_true(status.pending_signals == 0x100 && status.shared_pending_signals == UINT64_C(1) << 63);
    assert_true(status.permitted_capabilities == 0x1ffffffffff && status.effective_capabilities == 0x80000);
    assert_true(status.no_new_privs && status.seccomp_mode == 2 && status.seccomp_filters == 3);
    assert_false(status.shadow_stack || status.kernel_thread);
}

TEST(malformed_status_is_rejected)
{
    struct task_status status;
    assert_false(status_parse("", &status));
    assert_false(status_parse(CANNED "Uid:\t1\t2\n3\t4\n", &status));
    assert_false(status_parse(CANNED "Threads:\t-1\n", &status));
    assert_false(status_parse_stat("7 (cut) S 1 7", &status));
    assert_false(status_parse_stat("", &status));
}

TEST(a_name_cannot_shift_the_fields_of_stat)
{
    struct task_status status = {0};
    assert_true(status_parse_stat("2 (a) R 1 (b) S 0 0 0 0 -1 2129984 0 0 0 0 0 0 0 0 20 0 1 0 4711 0 0\n", &status));
    assert_true(status.kernel_thread);
    assert_int_equal(status.start_time, 4711);
}

TEST(a_shadow_stack_is_refused)
{
    struct task_status status;
    assert_true(status_parse(CANNED "x86_Thread_features:\tshstk wrss \nx86_Thread_features_locked:\t\n", &status));
    assert_fails_with(access_check_thread(&status), "shadow stack");
    assert_fails_with(access_check_thread(&status), "sonde profile 4054");
}

TEST(a_shadow_stack_that_is_locked_off_is_none)
{
    struct task_status status;
    assert_true(status_parse(CANNED "x86_Thread_features:\t\nx86_Thread_features_locked:\tshstk wrss \n", &status));
    assert_succeeds(access_check_thread(&status));
}

TEST(own_status_agrees_with_the_system_calls)
{
    struct task_status status;
    prctl(PR_SET_NAME, "a) \\\nb");
    assert_succeeds(status_read(getpid(), 0, &status));
    assert_string_equal(status.name, "a) \\\nb");
    assert_true(status.tgid == getpid() && status.ppid == getppid() && status.uids[ID_REAL] == getuid());
    assert_true(status.state == 'R' && status.start_time > 0 && !status.kernel_thread);
}

TEST(a_missing_task_gives_esrch)
{
    struct task_status status;
    AUTO_VEC pid_vec pids = {0};
    struct error *errors[] = {status_read(INT32_MAX, 0, &status), status_read(getpid(), getppid(), &status),
                              list_threads(INT32_MAX, &pids), list_children(INT32_MAX, &pids)};
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        assert_non_null(errors[i]);
        assert_int_equal(errors[i]->code, ESRCH);
        error_free(errors[i]);
    }
}

struct family {
    pthread_barrier_t step;
    pid_t tid, child;
};

/* The child stays, as a zombie, until it is waited for. */
static pid_t spawn(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    return child;
}

static void *spawn_and_stay(void *argument)
{
    struct family *family = argument;
    family->tid = gettid();
    family->child = spawn();
    pthread_barrier_wait(&family->step);
    pthread_barrier_wait(&family->step);
    return NULL;
}

static void assert_pair(const pid_vec *pids, pid_t a, pid_t b)
{
    assert_int_equal(pids->count, 2);
    assert_int_equal(pids->items[0], MIN(a, b));
    assert_int_equal(pids->items[1], MAX(a, b));
}

TEST(children_of_all_threads_are_listed_both_ways)
{
    struct family family;
    pthread_t thread;
    pid_t first = spawn();
    pthread_barrier_init(&family.step, NULL, 2);
    assert_int_equal(pthread_create(&thread, NULL, spawn_and_stay, &family), 0);
    pthread_barrier_wait(&family.step);

    AUTO_VEC pid_vec pids = {0};
    assert_succeeds(list_threads(getpid(), &pids));
    assert_pair(&pids, getpid(), family.tid);
    assert_succeeds(list_children(getpid(), &pids));
    assert_pair(&pids, first, family.child);
    assert_succeeds(list_children_by_scan(getpid(), &pids));
    assert_pair(&pids, first, family.child);

    pthread_barrier_wait(&family.step);
    pthread_join(thread, NULL);
    waitpid(first, NULL, 0);
    waitpid(family.child, NULL, 0);
}

TEST(an_unexplained_failure_keeps_its_errno)
{
    struct error *error = access_explain(getpid(), EIO);
    assert_int_equal(error->code, EIO);
    assert_fails_with(error, "Input/output error");
}

RUN_TESTS(cmocka_unit_test(canned_status_gives_every_field), cmocka_unit_test(malformed_status_is_rejected),
          cmocka_unit_test(a_name_cannot_shift_the_fields_of_stat), cmocka_unit_test(a_shadow_stack_is_refused),
          cmocka_unit_test(a_shadow_stack_that_is_locked_off_is_none),
          cmocka_unit_test(own_status_agrees_with_the_system_calls), cmocka_unit_test(a_missing_task_gives_esrch),
          cmocka_unit_test(children_of_all_threads_are_listed_both_ways),
          cmocka_unit_test(an_unexplained_failure_keeps_its_errno))
