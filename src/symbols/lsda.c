/* The call-site table of an exception table, in the layout that C, C++ and Rust share:
 *
 *     encoding, [base of the pads]   encoding, [offset of the types]   encoding, size   {start, length, pad, action}...
 */
#include <dwarf.h>

#include "symbols/eh_frame.h"

bool lsda_landing_pads(struct cursor table, const struct fde *fde, u64_vec *pads)
{
    uint8_t base_encoding = cursor_unsigned(&table, 1);
    uint64_t base = base_encoding == DW_EH_PE_omit ? fde->start : read_encoded(&table, base_encoding);
    if (cursor_unsigned(&table, 1) != DW_EH_PE_omit)
        cursor_uleb(&table);
    uint8_t encoding = cursor_unsigned(&table, 1);
    struct cursor sites = cursor_take(&table, cursor_uleb(&table));
    /* Sites do not overlap, so there are no more of them than the function has bytes. */
    for (uint64_t allowed = fde->end - fde->start; sites.left && allowed; allowed--) {
        read_encoded(&sites, encoding);
        read_encoded(&sites, encoding);
        uint64_t pad = read_encoded(&sites, encoding);
        cursor_uleb(&sites);
        if (pad && !sites.bad && (!pads->count || *vec_last(pads) != base + pad))
            vec_push(pads, base + pad);
    }
    return !sites.bad && !sites.left;
}
