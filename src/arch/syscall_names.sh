#!/bin/sh
# Usage: syscall_names.sh OUTPUT COMPILER...
# Writes arch_syscall_name() from the kernel's headers.
set -eu
output=$1
shift
{
    printf '#include "arch/sampling.h"\n\nstatic const char *const names[] = {\n'
    echo '#include <asm/unistd.h>' | "$@" -E -dM - | sed -n 's/^#define __NR_\([a-z0-9_]*\) \([0-9]*\)$/    [\2] = "\1",/p' | sort
    printf '};\n\nconst char *arch_syscall_name(long number)\n{\n'
    printf '    return (size_t)number < COUNT_OF(names) ? names[number] : NULL;\n}\n'
} >"$output"
