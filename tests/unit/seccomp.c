/* The seccomp interpreter, with the kernel as its oracle: random filters are installed in children, which call getppid.
 */
#include <errno.h>
#include <linux/audit.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/unit.h"
#include "target/seccomp.h"

#define ADD(filter, ...) vec_push(filter, (struct sock_filter)__VA_ARGS__)
#define PICK(seed, array) (array)[random_below(seed, COUNT_OF(array))]

enum {
    SCRATCH_WORDS = 3,
    REJECTED = 100
};

static uint32_t random_constant(uint64_t *seed)
{
    return (uint32_t)(random_below(seed, 3) ? random_below(seed, 40) : random_next(seed));
}

/* Any word of the call but its address, which the test does not know. */
static uint32_t random_offset(uint64_t *seed)
{
    uint32_t word = random_below(seed, 14);
    return 4 * (word < 2 ? word : word + 2);
}

static void add_arithmetic(seccomp_filter *filter, uint64_t *seed)
{
    static const uint16_t operations[] = {BPF_ADD, BPF_SUB, BPF_MUL, BPF_DIV, BPF_OR,
                                          BPF_AND, BPF_XOR, BPF_LSH, BPF_RSH, BPF_NEG};
    uint16_t operation = PICK(seed, operations), source = operation != BPF_NEG && random_below(seed, 2) ? BPF_X : BPF_K;
    uint32_t k = operation == BPF_LSH || operation == BPF_RSH ? random_below(seed, 32) : random_constant(seed) | 1;
    ADD(filter, BPF_STMT(BPF_ALU | operation | source, k));
}

/* `room` instructions follow it. */
static void add_jump(seccomp_filter *filter, uint64_t *seed, size_t room)
{
    static const uint16_t operations[] = {BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET};
    uint16_t operation = PICK(seed, operations), source = random_below(seed, 2) ? BPF_X : BPF_K;
    uint8_t taken = random_below(seed, room), not_taken = random_below(seed, MIN(room, 2));
    if (random_below(seed, 8))
        ADD(filter, BPF_JUMP(BPF_JMP | operation | source, random_constant(seed), taken, not_taken));
    else
        ADD(filter, BPF_STMT(BPF_JMP | BPF_JA, taken));
}

static void add_move(seccomp_filter *filter, uint64_t *seed)
{
    uint32_t constant = random_constant(seed), slot = random_below(seed, SCRATCH_WORDS), offset = random_offset(seed);
    const struct sock_filter moves[] = {
        BPF_STMT(BPF_LD | BPF_ABS, offset),
        BPF_STMT(BPF_LD | BPF_ABS, offset),
        BPF_STMT(BPF_LD | BPF_IMM, constant),
        BPF_STMT(BPF_LDX | BPF_IMM, constant),
        BPF_STMT(BPF_LD | BPF_MEM, slot),
        BPF_STMT(BPF_LDX | BPF_MEM, slot),
        BPF_STMT(BPF_LD | BPF_LEN, 0),
        BPF_STMT(BPF_LDX | BPF_LEN, 0),
        BPF_STMT(BPF_ST, slot),
        BPF_STMT(BPF_STX, slot),
        BPF_STMT(BPF_MISC | BPF_TAX, 0),
        BPF_STMT(BPF_MISC | BPF_TXA, 0),
    };
    vec_push(filter, PICK(seed, moves));
}

/* The ending lets the accumulator's low bits choose the outcome, so that a slip in any calculation shows. */
static void add_ending(seccomp_filter *filter, uint64_t *seed)
{
    static const uint32_t actions[] = {SECCOMP_RET_ALLOW,       SECCOMP_RET_ERRNO | EDOM, SECCOMP_RET_ERRNO,
                                       SECCOMP_RET_TRACE,       SECCOMP_RET_USER_NOTIF,   SECCOMP_RET_KILL_PROCESS,
                                       SECCOMP_RET_KILL_THREAD, SECCOMP_RET_TRAP,         0x12340000};
    ADD(filter, BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 1U << random_below(seed, 4), 3, 0));
    ADD(filter, BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 1U << random_below(seed, 4)));
    ADD(filter, BPF_STMT(BPF_ALU | BPF_OR | BPF_K, SECCOMP_RET_ERRNO));
    ADD(filter, BPF_STMT(BPF_RET | BPF_A, 0));
    ADD(filter, BPF_STMT(BPF_RET | BPF_K, random_below(seed, 2) ? SECCOMP_RET_ALLOW : PICK(seed, actions)));
}

static void make_filter(seccomp_filter *filter, uint64_t *seed)
{
    ADD(filter, BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, nr)));
    ADD(filter, BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 1, 0));
    ADD(filter, BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    for (uint32_t slot = 0; slot < SCRATCH_WORDS; slot++)
        ADD(filter, BPF_STMT(BPF_ST, slot));
    for (size_t room = 1 + random_below(seed, 14); room; room--) {
        uint64_t kind = random_below(seed, 5);
        if (kind == 0)
            add_jump(filter, seed, room);
        else if (kind <= 2)
            add_arithmetic(filter, seed);
        else
            add_move(filter, seed);
    }
    add_ending(filter, seed);
}

static unsigned call_under_filter(const seccomp_filter *filter, const struct seccomp_data *call)
{
    struct sock_fprog program = {filter->count, filter->items};
    signal(SIGSYS, SIG_DFL);
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
        return REJECTED;
    const __u64 *args = call->args;
    long result = syscall(call->nr, args[0], args[1], args[2], args[3], args[4], args[5]);
    /* With no tracer and no listener, a call that is left to one gives ENOSYS. */
    return result > 0 ? SECCOMP_ALLOWS : result == 0 || errno == ENOSYS ? SECCOMP_PRETENDS : SECCOMP_FAILS;
}

static unsigned ask_the_kernel(const seccomp_filter *filter, const struct seccomp_data *call)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit((int)call_under_filter(filter, call));
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS ? SECCOMP_KILLS : WEXITSTATUS(status);
}

TEST(random_filters_do_what_the_kernel_does)
{
    unsigned seen = 0;
    for (uint64_t round = 0; round < 1500; round++) {
        uint64_t seed = round;
        AUTO_VEC seccomp_filter filter = {0};
        make_filter(&filter, &seed);
        struct seccomp_data call = {.nr = SYS_getppid, .arch = AUDIT_ARCH_X86_64}, blank = call;
        for (size_t i = 0; i < COUNT_OF(call.args); i++)
            call.args[i] = (uint64_t)random_constant(&seed) << 32 | random_constant(&seed);
        unsigned truth = ask_the_kernel(&filter, &call);
        if (seccomp_outcomes(&filter, &call, true) != truth || !(seccomp_outcomes(&filter, &blank, false) & truth))
            fail_msg("filter %d: the kernel's outcome is %u", (int)round, truth);
        seen |= truth;
    }
    assert_int_equal(seen, SECCOMP_ALLOWS | SECCOMP_FAILS | SECCOMP_PRETENDS | SECCOMP_KILLS);
}

static unsigned outcomes_for(const seccomp_filter *filter, int number)
{
    return seccomp_outcomes(filter, &(struct seccomp_data){.nr = number}, false);
}

TEST(unknown_arguments_blur_only_the_calls_that_depend_on_them)
{
    AUTO_VEC seccomp_filter filter = {0};
    ADD(&filter, BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, nr)));
    ADD(&filter, BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 3));
    ADD(&filter, BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, args[2])));
    ADD(&filter, BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 4, 0, 1));
    ADD(&filter, BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS));
    ADD(&filter, BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_LOG));
    assert_int_equal(outcomes_for(&filter, SYS_mmap), SECCOMP_ALLOWS | SECCOMP_KILLS);
    assert_int_equal(outcomes_for(&filter, SYS_close), SECCOMP_ALLOWS);
}

TEST(the_longest_filter_with_the_most_paths_ends)
{
    AUTO_VEC seccomp_filter filter = {0};
    ADD(&filter, BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, args)));
    while (filter.count < BPF_MAXINSNS - 2)
        ADD(&filter, BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, filter.count, 0, 1));
    ADD(&filter, BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM));
    ADD(&filter, BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    assert_int_equal(outcomes_for(&filter, SYS_close), SECCOMP_ALLOWS | SECCOMP_FAILS);
}

TEST(malformed_filters_kill)
{
    static const struct sock_filter faults[] = {
        BPF_STMT(BPF_JMP | BPF_JA, UINT32_MAX), BPF_STMT(BPF_LD | BPF_ABS, 64), BPF_STMT(BPF_LD | BPF_ABS, 1),
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 0),  BPF_STMT(BPF_LD | BPF_MEM, 16), BPF_STMT(BPF_ST, 16),
        BPF_STMT(BPF_ALU | BPF_DIV, 0),         BPF_STMT(BPF_ALU | 0xf0, 0),    BPF_STMT(BPF_JMP | 0xf0, 0),
    };
    AUTO_VEC seccomp_filter filter = {0};
    assert_int_equal(outcomes_for(&filter, 0), SECCOMP_KILLS);
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        filter.count = 0;
        vec_push(&filter, faults[i]);
        ADD(&filter, BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
        assert_int_equal(outcomes_for(&filter, 0), SECCOMP_KILLS);
    }
}

RUN_TESTS(cmocka_unit_test(random_filters_do_what_the_kernel_does),
          cmocka_unit_test(unknown_arguments_blur_only_the_calls_that_depend_on_them),
          cmocka_unit_test(the_longest_filter_with_the_most_paths_ends), cmocka_unit_test(malformed_filters_kill))
