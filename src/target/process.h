/* One live process: its memory and its mappings. Nothing here stops it. */
#pragma once

#include "target/maps.h"

struct process {
    pid_t pid;
    pid_t live_tid; /* a thread whose /proc entries work; not the first one, if that has ended */
    int memory;     /* stays with the address space that it was opened on, so it goes dead at an exec */
    struct maps maps;
    char name[64];
    uint64_t start_time; /* tells it from a later process with the same id */
    bool judged;         /* loan_check() has passed it, when no thread had more than `defences` */
    unsigned defences;
};

/* An error says why access is denied, and has the code ESRCH if the process is gone. */
MUST_CHECK struct error *process_open(struct process *process, pid_t pid);
void process_close(struct process *process);

/* Reads `maps` again. The code is ESRCH if the process is gone. */
MUST_CHECK struct error *process_refresh(struct process *process);

/* False unless all of it could be read. */
MUST_CHECK bool process_read(const struct process *process, uint64_t address, void *bytes, size_t size);
/* Writes whatever the protection, to a private copy of the page. A write within one page happens whole or not at
 * all, even if sonde is killed. */
MUST_CHECK struct error *process_write(const struct process *process, uint64_t address, const void *bytes, size_t size);

enum process_fate {
    PROCESS_LIVES,
    PROCESS_REPLACED, /* by an exec since it was opened */
    PROCESS_ENDED,
};
enum process_fate process_fate(const struct process *process);

bool processes_share_memory(pid_t one, pid_t other);
/* Whether it runs in its parent's memory, as a vfork child does. */
bool process_borrows_memory(pid_t pid);
