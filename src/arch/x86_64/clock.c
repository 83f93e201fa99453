#include <cpuid.h>
#include <sys/prctl.h>

#include "arch/thread.h"
#include "base/file.h"

uint64_t arch_cycles(void)
{
    __builtin_ia32_lfence(); /* not before the loads that precede it */
    uint64_t cycles = __builtin_ia32_rdtsc();
    __builtin_ia32_lfence();
    return cycles;
}

static bool lists_tsc(const char *name)
{
    AUTO_TEXT struct text sources = {0};
    if (failed(read_file(&sources, "/sys/devices/system/clocksource/clocksource0/%s", name)))
        return false;
    char *rest = (char *)text_string(&sources);
    for (const char *source; (source = strsep(&rest, " \n"));)
        if (equal(source, "tsc"))
            return true;
    return false;
}

/* The kernel checks that the processors' counters agree, and withdraws the clock source if they do not. */
bool arch_cycles_are_sound(void)
{
    enum {
        POWER_LEAF = 0x80000007u,
        INVARIANT = 1 << 8
    };
    int mode = PR_TSC_ENABLE;
    prctl(PR_GET_TSC, &mode);
    unsigned eax, ebx, ecx, edx;
    return mode == PR_TSC_ENABLE &&
           (lists_tsc("current_clocksource") || (__get_cpuid(POWER_LEAF, &eax, &ebx, &ecx, &edx) && (edx & INVARIANT) &&
                                                 lists_tsc("available_clocksource")));
}
