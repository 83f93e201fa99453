/* Parses CIEs and FDEs. Every record takes bounded time, however many FDEs share a CIE. */
#include "symbols/eh_frame.h"

#include <dwarf.h>

#include "symbols/sort.h"

enum {
    FORMAT_BITS = 0x0f,
    LONGEST_CIE = 1024
};

static uint64_t read_number(struct cursor *cursor, uint8_t format)
{
    switch (format) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_unsigned(cursor, 8);
    case DW_EH_PE_udata4:
        return cursor_unsigned(cursor, 4);
    case DW_EH_PE_sdata4:
        return cursor_signed(cursor, 4);
    case DW_EH_PE_udata2:
        return cursor_unsigned(cursor, 2);
    case DW_EH_PE_sdata2:
        return cursor_signed(cursor, 2);
    case DW_EH_PE_uleb128:
        return cursor_uleb(cursor);
    case DW_EH_PE_sleb128:
        return cursor_sleb(cursor);
    default:
        return cursor_fail(cursor);
    }
}

uint64_t read_encoded(struct cursor *cursor, uint8_t encoding)
{
    uint64_t here = cursor->address, value = read_number(cursor, encoding & FORMAT_BITS);
    switch (encoding & ~FORMAT_BITS) {
    case DW_EH_PE_absptr:
        return value;
    case DW_EH_PE_pcrel:
        return value ? here + value : 0;
    default:
        return cursor_fail(cursor);
    }
}

static struct cursor next_record(struct cursor *records)
{
    uint64_t length = cursor_unsigned(records, 4);
    return cursor_take(records, length == UINT32_MAX ? cursor_unsigned(records, 8) : length);
}

static struct cursor record_at(const struct eh_frame *frame, uint64_t address)
{
    struct cursor records = cursor_over(frame->bytes, frame->address);
    cursor_skip(&records, address - frame->address);
    return next_record(&records);
}

static bool read_augmentation(const char *letters, struct cursor data, struct cie *cie)
{
    for (; *letters; letters++) {
        if (*letters == 'R')
            cie->address_encoding = cursor_unsigned(&data, 1);
        else if (*letters == 'L')
            cie->lsda_encoding = cursor_unsigned(&data, 1);
        else if (*letters == 'P')
            read_number(&data, cursor_unsigned(&data, 1) & FORMAT_BITS);
        else if (*letters == 'S')
            cie->signal_frame = true;
        else
            return false;
    }
    return !data.bad;
}

static bool read_cie(struct cursor record, struct cie *cie)
{
    if (record.left > LONGEST_CIE || cursor_unsigned(&record, 4) != 0)
        return false;
    *cie = (struct cie){.address_encoding = DW_EH_PE_absptr, .lsda_encoding = DW_EH_PE_omit};
    uint64_t version = cursor_unsigned(&record, 1);
    const char *letters = cursor_string(&record);
    if (version == 4)
        cursor_skip(&record, 2); /* the sizes of an address and of a segment selector */
    cie->code_alignment = cursor_uleb(&record);
    cie->data_alignment = cursor_sleb(&record);
    cie->return_column = version == 1 ? cursor_unsigned(&record, 1) : cursor_uleb(&record);
    cie->has_data = *letters == 'z';
    if (cie->has_data ? !read_augmentation(letters + 1, cursor_take(&record, cursor_uleb(&record)), cie) : *letters)
        return false;
    cie->instructions = record;
    return !record.bad && (version == 1 || version == 3 || version == 4);
}

/* The address of the record's CIE, or 0 if it is one itself. */
static uint64_t read_cie_pointer(struct cursor *record)
{
    uint64_t here = record->address, distance = cursor_unsigned(record, 4);
    return distance ? here - distance : 0;
}

/* Leaves `record` at the instructions. */
static bool read_fde(struct cursor *record, const struct cie *cie, struct fde *fde)
{
    fde->start = read_encoded(record, cie->address_encoding);
    fde->end = fde->start + read_number(record, cie->address_encoding & FORMAT_BITS);
    fde->signal_frame = cie->signal_frame;
    if (cie->has_data) {
        struct cursor data = cursor_take(record, cursor_uleb(record));
        fde->lsda = cie->lsda_encoding == DW_EH_PE_omit ? 0 : read_encoded(&data, cie->lsda_encoding);
        /* There is a table, but nobody can read it: no file has bytes at this address. */
        if (data.bad)
            fde->lsda = UINT64_MAX;
    }
    return !record->bad && fde->start <= fde->end;
}

static bool drop_overlaps(fde_vec *fdes)
{
    size_t kept = 0, all = fdes->count;
    vec_each (fde, fdes)
        if (!kept || fde->start >= fdes->items[kept - 1].end)
            fdes->items[kept++] = *fde;
    fdes->count = kept;
    return kept == all;
}

bool eh_frame_fdes(const struct eh_frame *frame, fde_vec *fdes)
{
    struct cursor records = cursor_over(frame->bytes, frame->address);
    struct cie cie = {0};
    uint64_t cie_address = 0;
    bool sound = true, cie_sound = false;
    for (uint32_t order = 0; records.left;) {
        struct fde fde = {.offset = records.address - frame->address};
        struct cursor record = next_record(&records);
        uint64_t wanted = read_cie_pointer(&record);
        if (!wanted) /* a CIE, or a terminator, which a careless link can leave in the middle */
            continue;
        if (wanted != cie_address)
            cie_sound = read_cie(record_at(frame, wanted), &cie);
        cie_address = wanted;
        fde.order = order;
        if (!cie_sound || !read_fde(&record, &cie, &fde)) {
            sound = false;
        } else if (fde.start && fde.start < fde.end) {
            vec_push(fdes, fde);
            order++;
        }
    }
    vec_sort_by_key(fdes);
    return drop_overlaps(fdes) && sound && !records.bad;
}

bool eh_frame_program(const struct eh_frame *frame, const struct fde *fde, struct cie *cie, struct cursor *instructions)
{
    struct fde again;
    *instructions = record_at(frame, frame->address + fde->offset);
    return read_cie(record_at(frame, read_cie_pointer(instructions)), cie) && read_fde(instructions, cie, &again);
}
