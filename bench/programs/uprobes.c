/* uprobes PID FILE OFFSET...: counts, with the kernel's uprobes, how often one process reaches those offsets in a
 * file, until standard input ends. Nothing is done at a hit but counting it, which is their best case. Needs root. */
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **words)
{
    char type[16] = "";
    FILE *source = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
    if (count < 4 || !source || !fgets(type, sizeof type, source))
        return puts("this kernel has no uprobes");
    for (int i = 3; i < count; i++) {
        struct perf_event_attr event = {.type = strtoul(type, NULL, 10),
                                        .size = sizeof event,
                                        .config1 = (unsigned long)words[2],
                                        .config2 = strtoul(words[i], NULL, 0)};
        if (syscall(SYS_perf_event_open, &event, strtol(words[1], NULL, 10), -1, -1, 0) < 0)
            return puts("uprobes need root");
    }
    puts("ready");
    fflush(stdout);
    return getchar() != EOF;
}
