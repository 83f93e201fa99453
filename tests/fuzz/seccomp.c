/* The seccomp interpreter, on any bytes. What it finds with known arguments, it must also find without them. */
#include "target/seccomp.h"
#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_VEC seccomp_filter filter = {0};
    vec_append(&filter, data, size / sizeof(struct sock_filter));
    const struct seccomp_data call = {.nr = 9, .args = {0, 4096, 5, 1, 3, UINT64_MAX}};
    unsigned exact = seccomp_outcomes(&filter, &call, true), possible = seccomp_outcomes(&filter, &call, false);
    if (!(exact & possible) || (exact & (exact - 1)))
        abort();
    return 0;
}
