#include "tracer/records.h"

void reader_init(struct ring_reader *reader, const uint8_t *data, uint32_t index)
{
    *reader = (struct ring_reader){.data = data, .position = ring_origin(index), .end = ring_origin(index)};
    reader_reset(reader, index);
}

void reader_reset(struct ring_reader *reader, uint32_t index)
{
    reader->area = area_at(AREA_SMALL, index % RING_COUNT);
    reader->areas_used[0] = reader->areas_used[1] = 0;
}

bool reader_extend(struct ring_reader *reader, uint64_t head)
{
    if (!head && reader->end % ring_origin(0) == 0) /* its first owner is still setting it up */
        return true;
    if (head % RECORD_SLOT || head - reader->position > area_at(AREA_LARGE, 0).size || head < reader->end)
        return false;
    reader->end = head;
    return true;
}

bool reader_take(struct ring_reader *reader, const struct record *record, uint64_t words[RECORD_MOST_WORDS])
{
    for (uint32_t i = 0; i < record->count; i++)
        words[i] = reader_word(reader, 3 + i);
    reader->position += record_size(record->count);
    if (record->site != SITE_MOVED)
        return true;
    if (record->count != 2 || (words[0] != AREA_MEDIUM && words[0] != AREA_LARGE) || words[1] >= area_count(words[0]))
        return false;
    reader->area = area_at(words[0], words[1]);
    reader->areas_used[words[0] - AREA_MEDIUM] |= UINT64_C(1) << words[1];
    return true;
}
