/* Reads the records of one ring (see abi/record.h). The ring may hold anything, and change at any time: each word is
 * read once, and all that steers the reading is kept here, out of the target's reach. */
#pragma once

#include "abi/record.h"
#include "abi/shared.h"
#include "base/memory.h"

struct ring_reader {
    const uint8_t *data; /* DATA_SIZE bytes */
    struct area area;
    uint64_t position, end;
    uint64_t areas_used[2]; /* as in the header's `areas_taken` */
};

struct record {
    uint64_t time; /* RECORD_TIME_BITS of it */
    uint64_t sp;
    uint32_t site;
    uint32_t count; /* of the words that follow */
};

void reader_init(struct ring_reader *reader, const uint8_t *data, uint32_t index);
/* For the ring's next owner. */
void reader_reset(struct ring_reader *reader, uint32_t index);
/* Sets how far there are records. False if `head` is impossible. */
MUST_CHECK bool reader_extend(struct ring_reader *reader, uint64_t head);

static inline bool reader_is_empty(const struct ring_reader *reader)
{
    return reader->position == reader->end;
}

static inline uint64_t reader_word(const struct ring_reader *reader, uint64_t index)
{
    uint64_t position = reader->position + index * sizeof(uint64_t);
    const uint64_t *word =
        (const uint64_t *)(reader->data + reader->area.offset + (position & (reader->area.size - 1)));
    return __atomic_load_n(word, __ATOMIC_RELAXED) ^ record_salt(position);
}

/* The next record of a reader that is not empty. False if it is damaged. */
static inline MUST_CHECK bool reader_peek(const struct ring_reader *reader, struct record *record)
{
    uint64_t first = reader_word(reader, 0), second = reader_word(reader, 1);
    uint32_t site = (first & 0xff) << 16 | (second & 0xffff);
    *record = (struct record){first >> 8, second >> 16, site & ~RECORD_LONG, 0};
    if (!(site & RECORD_LONG))
        return true;
    uint64_t count = reader_word(reader, 2);
    record->count = count;
    return count && count <= RECORD_MOST_WORDS && record_size(count) <= reader->end - reader->position;
}

/* Steps over the record that was peeked at, and copies its words. False if it is damaged. */
MUST_CHECK bool reader_take(struct ring_reader *reader, const struct record *record, uint64_t words[RECORD_MOST_WORDS]);
