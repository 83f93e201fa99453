/* The agent's code, as sonde carries it. See abi/agent.h for its layout. */
#pragma once

#include <stdint.h>

extern const uint8_t agent_blob[];
extern const uint64_t agent_blob_size;
