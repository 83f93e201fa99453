/* What this machine lets sonde do, whatever the target. Each check gives NULL, or the obstacle and its remedies. */
#pragma once

#include "base/error.h"

/* kernel.yama.ptrace_scope, or 0 on a kernel without Yama. */
int host_yama_scope(void);
/* sonde's effective capabilities: bit N is capability N. */
uint64_t host_capabilities(void);
bool host_capable(int capability);
/* Adds the remedy for a lack of CAP_SYS_PTRACE, which starts with `lead`. */
struct error *host_offer_privilege(struct error *error, const char *lead);

/* Whether Yama lets sonde attach to a process that is not its child. `program` is the name to use in the remedy. */
MUST_CHECK struct error *host_check_yama(const char *program);
/* Whether a sandbox around sonde blocks ptrace() itself. */
MUST_CHECK struct error *host_check_ptrace(void);
/* Whether read-only code can be written through /proc/PID/mem. */
MUST_CHECK struct error *host_check_code_writes(void);
/* Whether sonde can sample its own user's processes with perf events. */
MUST_CHECK struct error *host_check_perf_events(void);
/* Whether probes can take the time from the processor's cycle counter. */
MUST_CHECK struct error *host_check_clock(void);
