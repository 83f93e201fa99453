/* Is the tracer of a child, which waits for the end of the input. Says "ready", and then the child's pid. */
#include <sys/ptrace.h>

#include "step.h"

int main(void)
{
    char line[LINE_SIZE];
    pid_t child = fork();
    if (child > 0) {
        if (ptrace(PTRACE_SEIZE, child, 0, 0) < 0)
            return 1;
        say("ready");
        say("%d", child);
    }
    while (hear(line))
        continue;
}
