/* Decompression of untrusted bytes. Memory grows with what really comes out, whatever size a header claims. */
#pragma once

#include "symbols/cursor.h"

enum compression {
    COMPRESSION_ZLIB,
    COMPRESSION_ZSTD,
    COMPRESSION_XZ
};

/* Appends to `into`. False if the stream is damaged or holds more than `limit` bytes. */
bool inflate_bytes(enum compression compression, struct bytes packed, size_t limit, byte_vec *into);
