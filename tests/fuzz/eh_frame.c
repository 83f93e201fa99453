/* .eh_frame, its call-frame instructions, and exception tables, which are looked for in the same bytes. */
#include "support/fuzz.h"
#include "symbols/cfi.h"

enum {
    ADDRESS = 0x2000
};

static void run_rows(const struct eh_frame *frame, const struct fde *fde)
{
    static struct cfi cfi;
    uint64_t reached = fde->start;
    for (cfi_start(&cfi, frame, fde); cfi_next_row(&cfi); reached = cfi.end)
        if (cfi.start != reached || cfi.end <= cfi.start || cfi.end > fde->end)
            abort();
    if (!cfi.damaged && reached != fde->end)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct eh_frame frame = {{data, size}, ADDRESS};
    AUTO_VEC fde_vec fdes = {0};
    eh_frame_fdes(&frame, &fdes);
    vec_each (fde, &fdes) {
        if (fde->start >= fde->end || (fde > fdes.items && fde[-1].end > fde->start))
            abort();
        run_rows(&frame, fde);
        struct cursor table = cursor_over(frame.bytes, ADDRESS);
        cursor_skip(&table, (fde->lsda - ADDRESS) % (size + 1));
        AUTO_VEC u64_vec pads = {0};
        lsda_landing_pads(table, fde, &pads);
    }
    return 0;
}
