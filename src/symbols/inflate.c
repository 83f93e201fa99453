/* One streaming loop for each library. Each is allowed one byte beyond the limit, to tell "full" from "too long". */
#include "symbols/inflate.h"

#define ZLIB_CONST
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

enum {
    STEP = 1 << 20,
    XZ_MEMORY = 128 << 20
};

/* How many bytes may be written next at the end of `into`, which must not pass `end`. */
static size_t make_room(byte_vec *into, size_t end)
{
    size_t room = MIN(end - into->count, (size_t)STEP);
    vec_reserve(into, into->count + room);
    return room;
}

static bool from_zlib(struct bytes packed, size_t end, byte_vec *into)
{
    z_stream stream = {.next_in = packed.data, .avail_in = packed.size};
    int status = inflateInit(&stream);
    while (status == Z_OK && into->count < end) {
        stream.avail_out = make_room(into, end);
        stream.next_out = into->items + into->count;
        status = inflate(&stream, Z_NO_FLUSH);
        into->count = stream.next_out - into->items;
    }
    inflateEnd(&stream);
    return status == Z_STREAM_END;
}

/* A linker that compresses in parallel writes several frames. */
static bool from_zstd(struct bytes packed, size_t end, byte_vec *into)
{
    ZSTD_DStream *stream = ZSTD_createDStream();
    ZSTD_inBuffer in = {.src = packed.data, .size = packed.size};
    bool done = false;
    while (stream && !done && into->count < end) {
        size_t room = make_room(into, end), before = in.pos;
        ZSTD_outBuffer out = {.dst = into->items + into->count, .size = room};
        size_t status = ZSTD_decompressStream(stream, &out, &in);
        if (ZSTD_isError(status) || (!out.pos && in.pos == before))
            break;
        into->count += out.pos;
        done = status == 0 && in.pos == in.size;
    }
    ZSTD_freeDStream(stream);
    return done;
}

static bool from_xz(struct bytes packed, size_t end, byte_vec *into)
{
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret status = lzma_stream_decoder(&stream, XZ_MEMORY, 0);
    stream.next_in = packed.data;
    stream.avail_in = packed.size;
    while (status == LZMA_OK && into->count < end) {
        stream.avail_out = make_room(into, end);
        stream.next_out = into->items + into->count;
        status = lzma_code(&stream, LZMA_FINISH);
        into->count = stream.next_out - into->items;
    }
    lzma_end(&stream);
    return status == LZMA_STREAM_END;
}

bool inflate_bytes(enum compression compression, struct bytes packed, size_t limit, byte_vec *into)
{
    static bool (*const readers[])(struct bytes, size_t, byte_vec *) = {
        [COMPRESSION_ZLIB] = from_zlib, [COMPRESSION_ZSTD] = from_zstd, [COMPRESSION_XZ] = from_xz};
    size_t end = into->count + limit + 1;
    return readers[compression](packed, end, into) && into->count < end;
}
