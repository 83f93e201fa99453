#!/bin/sh
# embed.sh AGENT.bin OUT.c: writes the definitions that agent/blob.h declares.
set -eu
{
    echo '#include "agent/blob.h"'
    echo 'const uint8_t agent_blob[] = {'
    od -A n -v -t u1 "$1" | sed 's/[0-9][0-9]*/&,/g'
    echo '};'
    echo 'const uint64_t agent_blob_size = sizeof agent_blob;'
} >"$2"
