/* Stands in for libFuzzer: gives each file on the command line to a fuzz target, once. */
#include "base/file.h"
#include "support/fuzz.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        AUTO_TEXT struct text content = {0};
        struct error *error = read_file(&content, "%s", argv[i]);
        if (error) {
            error_report(error);
            return EXIT_FAILURE;
        }
        /* A block of the exact size, so that a sanitizer sees a read past its end. */
        AUTO_FREE uint8_t *data = allocate(content.count, 1);
        LLVMFuzzerTestOneInput(memcpy(data, content.items, content.count), content.count);
    }
    return EXIT_SUCCESS;
}
