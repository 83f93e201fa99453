/* Takes probes out of a process: sonde's own at the end of a trace, or those that a dead sonde left. */
#pragma once

#include "target/process.h"

struct removal {
    /* Given. */
    uint64_t own_inode; /* of the caller's shared memory, or 0. That of any other live sonde is refused */
    bool force;         /* as for access_check_probing() */
    /* Found. */
    size_t patches;  /* that were in the log of what was undone */
    size_t stuck;    /* patches that something else has written over */
    size_t mappings; /* that were removed */
    size_t left;     /* mappings that have to stay, inert, since a thread may still return into them */
    bool sandboxed;  /* they stay because the process may make no system call for sonde */
    /* If set, called while the process is stopped, once its probes are off. */
    void (*on_off)(void *context);
    void *context;
};

/* The keeper of a sonde that has just been killed may still be at work in the process. This waits a moment for it. */
void await_other_keeper(pid_t pid);
/* Whether anything of any sonde's is in the process, by its current `maps`. */
bool has_leftovers(const struct process *process);
/* An error if another sonde is tracing the process. */
MUST_CHECK struct error *check_not_traced(const struct process *process, uint64_t own_inode);

/* All probes end in one stop. A few more may follow, to unmap code that threads were still in. */
MUST_CHECK struct error *remove_probes(struct process *process, struct removal *removal);

/* Calls `attempt` again for a moment while it fails for a passing cause, such as another sonde's brief stop. */
MUST_CHECK struct error *with_retries(pid_t pid, struct error *(*attempt)(void *context), void *context);

/* Appends the processes that started at `since` (as task_status has it) or later, and that map a shared memory for
 * which `wanted` is true; parents come before their children. */
void find_heirs(uint64_t since, bool (*wanted)(void *context, const struct mapping *header), void *context,
                u32_vec *pids);
