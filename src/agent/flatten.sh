#!/bin/sh
# flatten.sh AGENT.elf AGENT.bin: checks the linked agent, and writes its bytes.
set -eu
code=$(objdump --disassemble --no-show-raw-insn "$1")
# Probes keep only the general registers.
if printf '%s\n' "$code" | grep -E '%([xyz]?mm[0-9]|st|k[0-7])|vzero|^ *[0-9a-f]+:[[:space:]]+(f[a-z]{2}|emms|v?(ld|st)mxcsr|x(save|rstor))' >&2; then
    echo "the agent must not hold a vector, mask or x87 instruction" >&2
    exit 1
fi
if readelf --relocs --wide "$1" | grep -E 'R_X86_64_(64|32|32S|RELATIVE) ' >&2; then
    echo "the agent must not hold an absolute address" >&2
    exit 1
fi
objcopy --output-target binary --only-section .text "$1" "$2"
