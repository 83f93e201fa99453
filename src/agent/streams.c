/* Reads the streams of glibc, musl and libstdc++. The fields used are fixed by their ABIs, since macros and inline
 * functions reach into them, except for musl's descriptor. Any address may be wrong. */
#include "agent/output.h"

/* Indexes of 64-bit words. */
enum {
    PUT_POINTER = 5, /* the same in all three */
    GLIBC_PUT_BASE = 4,
    GLIBC_DESCRIPTOR = 14,
    GLIBC_LOCK = 17,
    GLIBC_FILE_WORDS = 28, /* in a FILE on the heap, its lock comes next */
    MUSL_ZERO = 6,
    MUSL_PUT_BASE = 7,
    MUSL_WRITE = 9,
    MUSL_DESCRIPTOR = 15,
    FILEBUF_PUT_BASE = 4,
    SYNC_FILEBUF_FILE = 8,
    FILEBUF_FILE = 13,
    IOS_STREAMBUF = 29,
    VTABLE_BASE_OFFSET = -3,
    WORDS_READ = 18,
};

#define GLIBC_FLAG_MASK 0xffff2000U
#define GLIBC_FILE_FLAGS 0xfbad2000U /* the magic number, and "is a file" */
enum {
    WORD = sizeof(uint64_t),
    MUSL_PERMANENT = 1,
    MUSL_FLAGS = 0xff,
    LARGEST_BUFFER = 1 << 30,
};

uint64_t follow_pointers(uint64_t address, unsigned count)
{
    for (; count && address; count--) {
        uint64_t next = 0;
        address = read_safely(&next, address, WORD) == WORD ? next : 0;
    }
    return address;
}

static bool read_words(uint64_t words[WORDS_READ], uint64_t address)
{
    return address && read_safely(words, address, WORDS_READ * sizeof *words) == WORDS_READ * sizeof *words;
}

static void set_buffer(struct stream_view *view, uint64_t start, uint64_t end)
{
    view->start = start;
    view->end = start && end - start <= LARGEST_BUFFER ? end : start;
}

bool view_file(uint64_t address, struct stream_view *view)
{
    uint64_t words[WORDS_READ];
    if (!read_words(words, address))
        return false;
    uint32_t flags = words[0];
    bool glibc = (flags & GLIBC_FLAG_MASK) == GLIBC_FILE_FLAGS;
    if (!glibc && (flags > MUSL_FLAGS || words[MUSL_ZERO] || !words[MUSL_WRITE]))
        return false;
    /* dprintf() makes one with no lock on its stack, and always writes it out before it returns. */
    if (glibc && !words[GLIBC_LOCK])
        return false;
    view->address = address;
    view->layout = glibc ? LAYOUT_GLIBC : LAYOUT_MUSL;
    view->descriptor = words[glibc ? GLIBC_DESCRIPTOR : MUSL_DESCRIPTOR];
    view->lasting = glibc ? words[GLIBC_LOCK] != address + GLIBC_FILE_WORDS * sizeof *words : flags & MUSL_PERMANENT;
    set_buffer(view, words[glibc ? GLIBC_PUT_BASE : MUSL_PUT_BASE], words[PUT_POINTER]);
    return is_standard(view->descriptor);
}

/* One that is synchronised with stdio has no buffer, and stands for its FILE. */
static bool view_streambuf(uint64_t address, struct stream_view *view)
{
    uint64_t words[WORDS_READ];
    if (!read_words(words, address))
        return false;
    if (words[SYNC_FILEBUF_FILE])
        return !words[FILEBUF_PUT_BASE] && view_file(words[SYNC_FILEBUF_FILE], view);
    if (!view_file(words[FILEBUF_FILE], view))
        return false;
    view->address = address;
    view->layout = LAYOUT_FILEBUF;
    view->lasting = false;
    set_buffer(view, words[FILEBUF_PUT_BASE], words[PUT_POINTER]);
    return true;
}

bool view_ostream(uint64_t address, struct stream_view *view)
{
    uint64_t ios = address + follow_pointers(follow_pointers(address, 1) + (int64_t)VTABLE_BASE_OFFSET * WORD, 1);
    return view_streambuf(follow_pointers(ios + (uint64_t)IOS_STREAMBUF * WORD, 1), view);
}

bool view_stream(const struct stream *stream, struct stream_view *view)
{
    uint64_t address = LOAD(stream->address);
    return (stream->layout == LAYOUT_FILEBUF ? view_streambuf(address, view) : view_file(address, view)) &&
           view->address == address;
}

bool may_have_news(const struct stream *stream)
{
    const uint64_t *words = (const uint64_t *)LOAD(stream->address);
    if (!LOAD(stream->lasting))
        return true;
    uint64_t end = LOAD(words[PUT_POINTER]);
    return end != LOAD(stream->reported) &&
           end != LOAD(words[stream->layout == LAYOUT_MUSL ? MUSL_PUT_BASE : GLIBC_PUT_BASE]);
}

struct stream *find_stream(uint64_t address)
{
    each_stream (stream)
        if (address && LOAD(stream->address) == address)
            return stream;
    return NULL;
}

/* A place is never given up, so threads that adopt one stream at once agree on it. */
struct stream *adopt_stream(const struct stream_view *view)
{
    each_stream (stream) {
        uint64_t known = LOAD(stream->address), none = 0;
        if (!known && __atomic_compare_exchange_n(&stream->address, &known, view->address, false, __ATOMIC_SEQ_CST,
                                                  __ATOMIC_SEQ_CST)) {
            if (view->end > view->start)
                __atomic_compare_exchange_n(&stream->reported, &none, view->end, false, __ATOMIC_SEQ_CST,
                                            __ATOMIC_SEQ_CST);
        } else if (known != view->address) {
            continue;
        }
        stream->layout = view->layout;
        stream->descriptor = view->descriptor;
        STORE(stream->lasting, view->lasting);
        return stream;
    }
    return NULL;
}
