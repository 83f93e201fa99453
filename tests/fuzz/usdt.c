/* The notes of .note.stapsdt. */
#include "symbols/usdt.h"
#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_VEC usdt_note_vec sites = {0};
    usdt_parse((struct bytes){data, size}, 0x2000, &sites);
    vec_each (site, &sites)
        if (!*site->provider || !*site->name ||
            strlen(site->provider) + strlen(site->name) + strlen(site->arguments) > size)
            abort();
    return 0;
}
