/* All that the rest of sonde may know about the processor. One folder beside this file implements it. */
#pragma once

#include "arch/instruction.h"
#include "arch/thread.h"
#include "arch/trampoline.h"
