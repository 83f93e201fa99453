/* The parsers of /proc/PID/status and stat, in which a target chooses the name. */
#include "target/status.h"
#include "base/text.h"
#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = memcpy(allocate(size + 1, 1), data, size);
    struct task_status status;
    status_parse(text, &status);
    status_parse_stat(text, &status);
    if (!memchr(status.name, '\0', sizeof status.name))
        abort();
    return 0;
}
