#include "target/loan.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/rseq.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "target/access.h"
#include "target/resume.h"

enum {
    STUB_ROOM = 96,
    MOST_HEADERS = 64,
    MOST_MODULES = 64
};

/* How many bytes of the ELF image at `header` its last page of code uses. The vDSO is mapped whole, up to its section
 * headers; of a file, only the segment counts. */
static bool end_of_code(const struct process *process, uint64_t header_address, bool whole, uint64_t *end)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[MOST_HEADERS];
    if (!process_read(process, header_address, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_phnum > MOST_HEADERS ||
        !process_read(process, header_address + header.e_phoff, segments, header.e_phnum * sizeof *segments))
        return false;
    uint64_t base = UINT64_MAX, last = 0;
    for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        if (segment->p_type == PT_LOAD)
            base = MIN(base, ROUND_DOWN(segment->p_vaddr, ARCH_PAGE_SIZE));
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
            last = segment->p_vaddr + segment->p_memsz - base;
    }
    *end = header_address + (whole ? MAX(last, header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize) : last);
    return last != 0;
}

/* Room for the stub: the last bytes of an image's last page of code, if they are zero or hold the stub already. */
static uint64_t slack_after(const struct process *process, const struct mapping *first, bool whole, bool *holds_stub)
{
    static const uint8_t zeroes[STUB_ROOM];
    uint8_t bytes[STUB_ROOM];
    uint64_t end;
    if (!end_of_code(process, first->start, whole, &end))
        return 0;
    uint64_t address = ROUND_UP(end, ARCH_PAGE_SIZE) - STUB_ROOM;
    const struct mapping *mapping = maps_find(&process->maps, address);
    if (address < end || !mapping || !mapping->executable || mapping->shared ||
        !process_read(process, address, bytes, sizeof bytes))
        return 0;
    *holds_stub = memcmp(bytes, arch_loan_stub().bytes, arch_loan_stub().size) == 0;
    return *holds_stub || memcmp(bytes, zeroes, sizeof bytes) == 0 ? address : 0;
}

/* Always the same place in one process, so that a stub that was left is found again. */
static uint64_t find_stub_place(const struct process *process, bool *holds_stub)
{
    const struct mapping *vdso = maps_find_named(&process->maps, "[vdso]");
    uint64_t address = vdso ? slack_after(process, vdso, true, holds_stub) : 0;
    size_t tried = 0;
    vec_each (first, &process->maps)
        if (!address && first->inode && !first->offset && !first->shared && tried++ < MOST_MODULES)
            address = slack_after(process, first, false, holds_stub);
    return address;
}

bool loan_was_left(const struct process *process)
{
    bool holds_stub = false;
    return find_stub_place(process, &holds_stub) && holds_stub;
}

/* A thread that a dead sonde borrowed may not have run since. The call that it was given is out of date by now: it
 * might unmap what is about to be mapped. So it goes straight home. */
static struct error *cancel_old_calls(struct stop *stop, uint64_t stub, resume_point_vec *points)
{
    uint64_t entries[LOAN_CLOSES + 1];
    for (enum loan_call call = 0; call <= LOAN_CLOSES; call++) {
        struct registers registers =
            arch_loan_registers(&(struct registers){0}, stub, 0, call, 0, (const uint64_t[ARCH_SYSCALL_ARGUMENTS]){0});
        entries[call] = arch_pc(&registers);
    }
    vec_each (point, points)
        if (point->pc == entries[LOAN_OPENS] || point->pc == entries[LOAN_PLAIN])
            TRY(resume_point_move(stop, point, entries[LOAN_CLOSES]));
    return NULL;
}

static struct error *place_stub(struct loan *loan)
{
    struct process *process = loan->stop->process;
    bool present = false;
    uint64_t address = find_stub_place(process, &present);
    if (!address)
        return error_new("%d (%s) has no spare bytes after any of its code", process->pid, process->name);
    if (present) {
        AUTO_VEC resume_point_vec points = {0};
        resume_points_find(loan->stop, &points);
        loan->keep_stub = resume_points_in(&points, (struct span){address, address + STUB_ROOM});
        TRY(cancel_old_calls(loan->stop, address, &points));
    } else {
        TRY(error_remedy(process_write(process, address, arch_loan_stub().bytes, arch_loan_stub().size),
                         "sonde doctor -p %d says whether this kernel allows writes to code", process->pid));
    }
    loan->stub = address;
    return NULL;
}

/* The kernel aborts a restartable sequence when a thread that was stopped in it goes on there. A borrowed thread goes
 * on elsewhere first, which makes the kernel forget the sequence. So it is aborted here. */
static void abort_restartable_sequence(const struct process *process, struct held_thread *thread)
{
    struct __ptrace_rseq_configuration configuration = {0};
    uint64_t pointer;
    struct rseq_cs sequence;
    if (ptrace(PTRACE_GET_RSEQ_CONFIGURATION, thread->tid, sizeof configuration, &configuration) > 0 &&
        configuration.rseq_abi_pointer &&
        process_read(process, configuration.rseq_abi_pointer + offsetof(struct rseq, rseq_cs), &pointer,
                     sizeof pointer) &&
        pointer && process_read(process, pointer, &sequence, sizeof sequence) &&
        arch_pc(&thread->registers) - sequence.start_ip < sequence.post_commit_offset) {
        arch_set_pc(&thread->registers, sequence.abort_ip);
        thread_store_registers(thread, &thread->registers);
    }
}

static bool prepare_frame(struct loan *loan, struct held_thread *thread)
{
    const struct process *process = loan->stop->process;
    if (!arch_pc(&thread->registers) ||
        ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof loan->signal_mask, &loan->signal_mask) < 0)
        return false;
    abort_restartable_sequence(process, thread);
    uint8_t frame[ARCH_LOAN_FRAME_SIZE];
    loan->frame = arch_loan_frame(&thread->registers, loan->signal_mask, frame);
    /* A forced write would go through a guard page. Below the main stack there is no mapping, and it grows. */
    const struct mapping *below = maps_find(&process->maps, loan_scratch(loan));
    const struct mapping *stack = maps_find(&process->maps, arch_sp(&thread->registers) - 1);
    bool room = stack && stack->writable && (below == stack || (!below && equal(stack->path, "[stack]")));
    return room && !failed(process_write(process, loan->frame, frame, sizeof frame));
}

/* A number that grows with each seccomp filter, and the like, that a thread takes on. */
static unsigned defences_of(pid_t pid, pid_t tid)
{
    struct task_status status;
    if (failed(status_read_brief(pid, tid, &status)))
        return 0;
    return status.seccomp_filters + (status.seccomp_mode != 0) + status.shadow_stack;
}

struct error *loan_check(struct process *process, bool force)
{
    AUTO_VEC pid_vec tids = {0};
    error_free(list_threads(process->pid, &tids));
    process->defences = 0;
    vec_each (tid, &tids) {
        unsigned defences = defences_of(process->pid, *tid);
        process->defences = MAX(process->defences, defences);
    }
    struct error *error = access_check_probing(process->pid, force);
    process->judged = !error;
    return error;
}

/* The process has run since it was judged. Asking costs time in the stop, so only some threads are asked. */
static struct error *check_still_judged(struct process *process, const struct held_thread *thread)
{
    if (!process->judged || defences_of(thread->tid, thread->tid) <= process->defences)
        return NULL;
    process->judged = false;
    return error_code(error_new("%d (%s) keeps adding seccomp filters", process->pid, process->name), EAGAIN);
}

struct error *loan_begin(struct loan *loan, struct stop *stop)
{
    enum {
        MOST_ASKED = 8
    };
    *loan = (struct loan){.stop = stop};
    for (size_t i = 0; i < MIN(stop->threads.count, MOST_ASKED); i++)
        TRY(check_still_judged(stop->process, &stop->threads.items[i]));
    TRY(place_stub(loan));
    vec_each (thread, &stop->threads) {
        if (prepare_frame(loan, thread)) {
            TRY(thread < stop->threads.items + MOST_ASKED ? NULL : check_still_judged(stop->process, thread));
            loan->thread = thread;
            return NULL;
        }
    }
    return error_code(error_new("no thread of %d (%s) has room on its stack", stop->process->pid, stop->process->name),
                      EAGAIN);
}

uint64_t loan_scratch(const struct loan *loan)
{
    return loan->frame - LOAN_SCRATCH_SIZE;
}

/* With every signal blocked, only SIGSTOP and the signal of a seccomp filter can come between. */
static struct error *run_to_syscall_stop(struct loan *loan)
{
    struct held_thread *thread = loan->thread;
    int report = 0;
    do {
        ptrace(PTRACE_SYSCALL, thread->tid, 0, report_signal(report));
        if (!thread_await(thread, now_ns() + 10 * SECOND, &report) || report == SIGSYS || report == SIGSEGV) {
            /* It is dead or on its own now. A signal that our call caused is not passed on. */
            bool ended = thread->state == THREAD_GONE;
            loan->keep_stub = thread->state == THREAD_RUNNING;
            return error_code(error_new("thread %d %s in a system call made for sonde", thread->tid,
                                        ended ? "ended" : "did not get through"),
                              ended ? ESRCH : 0);
        }
    } while (report != REPORT_SYSCALL);
    return NULL;
}

static struct error *run_call(struct loan *loan, enum loan_call call, long number, const uint64_t *arguments,
                              int64_t *result)
{
    static const uint64_t all_signals = UINT64_MAX;
    struct held_thread *thread = loan->thread;
    struct registers registers =
        arch_loan_registers(&thread->registers, loan->stub, loan->frame, call, number, arguments);
    /* In this order: once signals are blocked, the thread must be on a path that unblocks them. */
    if (!thread_store_registers(thread, &registers) ||
        ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof all_signals, &all_signals) < 0)
        return error_system(errno, "cannot borrow thread %d", thread->tid);
    TRY(run_to_syscall_stop(loan));
    TRY(run_to_syscall_stop(loan));
    struct held_thread after = {.tid = thread->tid};
    if (!thread_fetch_registers(&after))
        return error_system(ESRCH, "cannot read the registers of thread %d", thread->tid);
    *result = arch_syscall_result(&after.registers);
    return NULL;
}

static struct error *checked_call(struct loan *loan, enum loan_call call, const char *what, uint64_t *result,
                                  long number, const uint64_t *arguments)
{
    const struct process *process = loan->stop->process;
    int64_t value = 0;
    TRY(run_call(loan, call, number, arguments, &value));
    if (value < 0 && value > -4096) {
        /* The code is the target's, and must not pass for one of sonde's own. */
        struct error *error = error_system((int)-value, "cannot %s in %d (%s)", what, process->pid, process->name);
        if (value == -EMFILE)
            error_remedy(error,
                         "sonde needs one descriptor for a moment:  prlimit --pid %d --nofile=MORE:", process->pid);
        return error_code(error, value == -EEXIST ? EAGAIN : 0);
    }
    if (result)
        *result = value;
    return NULL;
}

struct error *loan_call(struct loan *loan, const char *what, uint64_t *result, long number,
                        const uint64_t arguments[ARCH_SYSCALL_ARGUMENTS])
{
    return checked_call(loan, LOAN_PLAIN, what, result, number, arguments);
}

static struct error *set_descriptor(struct loan *loan, int64_t descriptor)
{
    loan->has_descriptor = descriptor >= 0;
    return process_write(loan->stop->process, loan->frame, &descriptor, sizeof descriptor);
}

static struct error *close_descriptor(struct loan *loan)
{
    if (!loan->has_descriptor)
        return NULL;
    TRY(checked_call(loan, LOAN_CLOSES, "close a file", NULL, 0, (const uint64_t[ARCH_SYSCALL_ARGUMENTS]){0}));
    return set_descriptor(loan, -1);
}

/* Another task may have put anything under that number, and merely opening a device can do harm. */
static int open_their_file(pid_t tid, int descriptor)
{
    AUTO_FREE char *path = format_string("/proc/%d/fd/%d", tid, descriptor);
    AUTO_CLOSE int handle = open(path, O_PATH | O_CLOEXEC);
    struct stat status;
    if (handle < 0 || fstat(handle, &status) < 0)
        return -1;
    AUTO_FREE char *again = format_string("/proc/self/fd/%d", handle);
    errno = EBADF;
    return S_ISREG(status.st_mode) && !status.st_nlink ? open(again, O_RDWR | O_CLOEXEC | O_NONBLOCK) : -1;
}

struct error *loan_create_file(struct loan *loan, const char *name, uint64_t size, int *theirs, int *ours)
{
    const struct process *process = loan->stop->process;
    TRY(close_descriptor(loan));
    TRY(process_write(process, loan_scratch(loan), name, MIN(strlen(name) + 1, LOAN_SCRATCH_SIZE)));
    uint64_t descriptor = 0;
    const uint64_t arguments[ARCH_SYSCALL_ARGUMENTS] = {loan_scratch(loan), MFD_CLOEXEC | MFD_ALLOW_SEALING};
    TRY(checked_call(loan, LOAN_OPENS, "create a memory file", &descriptor, SYS_memfd_create, arguments));
    TRY(set_descriptor(loan, (int64_t)descriptor));
    *theirs = (int)descriptor;

    /* Sized from here: past its own limit on file sizes, the process would get SIGXFSZ. */
    *ours = open_their_file(loan->thread->tid, *theirs);
    if (*ours >= 0 && fcntl(*ours, F_GET_SEALS) == 0 && ftruncate(*ours, (off_t)size) == 0 &&
        fcntl(*ours, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        return NULL;
    int code = errno;
    close_pointee(ours);
    struct error *error =
        error_code(error_system(code, "cannot share memory with %d (%s)", process->pid, process->name), 0);
    return code == EFBIG ? error_remedy(error, "raise the limit on file sizes: ulimit -f unlimited") : error;
}

void loan_end(struct loan *loan)
{
    static const uint8_t zeroes[STUB_ROOM];
    struct held_thread *thread = loan->thread;
    if (thread && thread->state == THREAD_STOPPED) {
        error_free(close_descriptor(loan));
        ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof loan->signal_mask, &loan->signal_mask);
        thread_store_registers(thread, &thread->registers);
    }
    if (loan->stub && !loan->keep_stub)
        error_free(process_write(loan->stop->process, loan->stub, zeroes, arch_loan_stub().size));
    *loan = (struct loan){0};
}
