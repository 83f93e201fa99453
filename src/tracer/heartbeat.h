/* Shows every agent that sonde is running, and, at once, that it has died.
 *
 * A timer signal beats in each shared memory, so the beat goes on through long work and stops when sonde is stopped.
 * The same signal interrupts blocking calls every HEARTBEAT_NS. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define HEARTBEAT_NS UINT64_C(20000000)

void heartbeat_start(void);
void heartbeat_stop(void);
/* While it is held back, agents come to take sonde for stalled, and stop waiting for it. */
void heartbeat_hold_back(bool held);

/* sonde's pid, also when asked from its keeper. */
pid_t heartbeat_owner(void);

/* Maps a shared memory, and adds it to those that get the beat. NULL, with errno set, on failure. */
uint8_t *heartbeat_map(int fd);
void heartbeat_unmap(uint8_t *shared);
