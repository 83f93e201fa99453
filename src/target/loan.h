/* Borrows a stopped thread to make system calls in its process.
 *
 * If sonde dies at any point, the thread finds its own way home (see arch/thread.h). Only the stub stays behind, in
 * bytes that nothing else uses, and the next loan in that process removes it. */
#pragma once

#include "target/stop.h"

struct loan {
    struct stop *stop;
    struct held_thread *thread; /* NULL unless one is on loan */
    uint64_t stub, frame;
    uint64_t signal_mask;
    bool keep_stub; /* a thread of an earlier loan has yet to come home */
    bool has_descriptor;
};

/* As access_check_probing(), which must pass before a loan. Not for use in a hold_run() job. */
MUST_CHECK struct error *loan_check(struct process *process, bool force);

/* loan_end() is needed even if this fails. The code is EAGAIN, and the process is no longer `judged`, if it has added
 * to its defences since loan_check(). */
MUST_CHECK struct error *loan_begin(struct loan *loan, struct stop *stop);
void loan_end(struct loan *loan);

/* `what` completes "cannot ... in the process" if the call fails. `result` may be NULL. */
MUST_CHECK struct error *loan_call(struct loan *loan, const char *what, uint64_t *result, long number,
                                   const uint64_t arguments[ARCH_SYSCALL_ARGUMENTS]);
#define LOAN_CALL(loan, what, result, number, ...) \
    loan_call(loan, what, result, number, (const uint64_t[ARCH_SYSCALL_ARGUMENTS]){__VA_ARGS__})

/* A few bytes of the process's memory for a call to read or write. */
enum {
    LOAN_SCRATCH_SIZE = 32
};
uint64_t loan_scratch(const struct loan *loan);

/* Makes a memfd of `size` bytes, sealed at that size. `theirs` is its number in the process until the next such call
 * or the loan's end. The caller closes `ours`. */
MUST_CHECK struct error *loan_create_file(struct loan *loan, const char *name, uint64_t size, int *theirs, int *ours);

/* Whether a sonde that was killed has left the stub in the process. */
bool loan_was_left(const struct process *process);
