/* Runs a job that holds a target under ptrace, where nothing that happens to sonde can leave the target held. */
#pragma once

#include "base/error.h"

/* Of the task that runs a job. `pkill sonde` does not match it. */
#define KEEPER_NAME "trace-keeper"

/* Calls `job` in a task of its own that shares sonde's memory and descriptors, and waits for it. All ptrace calls
 * belong in such a job. Whatever the job still traces when it returns is let go. Jobs do not nest.
 *
 * In the job, a timer interrupts blocking calls every few milliseconds. A job that fails with the code EPERM is run
 * once more in another way, so it must not have changed anything by then. */
MUST_CHECK struct error *hold_run(struct error *(*job)(void *context), void *context);

/* Names a function that the timer calls, from a signal handler, while any job runs. */
void hold_set_pulse(void (*pulse)(void));

/* While `armed`, the job is abandoned, with the code EAGAIN, if it blocks for long. For calls that cannot be
 * interrupted otherwise, made before anything is changed. */
void hold_arm_watchdog(bool armed);
