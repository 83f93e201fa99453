/* Where it can, a check tries the thing out on sonde itself, and reads a setting only to explain a failure. */
#include "target/host.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch/arch.h"
#include "base/file.h"
#include "target/status.h"

/* 0 if the kernel has no such setting. */
static int read_sysctl(const char *name)
{
    AUTO_TEXT struct text text = {0};
    return failed(read_file(&text, "/proc/sys/%s", name)) ? 0 : (int)strtol(text_string(&text), NULL, 10);
}

int host_yama_scope(void)
{
    return read_sysctl("kernel/yama/ptrace_scope");
}

uint64_t host_capabilities(void)
{
    struct task_status self;
    return failed(status_read_brief(getpid(), 0, &self)) ? 0 : self.effective_capabilities;
}

bool host_capable(int capability)
{
    return host_capabilities() >> capability & 1;
}

struct error *host_offer_privilege(struct error *error, const char *lead)
{
    if (geteuid() != 0)
        return error_remedy(error, "%srun with sudo", lead);
    return error_remedy(error, "%sgive sonde CAP_SYS_PTRACE, which this root lacks (in Docker: --cap-add SYS_PTRACE)",
                        lead);
}

struct error *host_check_yama(const char *program)
{
    int scope = host_yama_scope();
    if (scope >= 3)
        return error_remedy(error_new("kernel.yama.ptrace_scope is 3, which forbids all tracing, even by root"),
                            "set it to 0 or 1 in /etc/sysctl.d and reboot: it cannot be lowered while Linux runs");
    if (scope == 0 || host_capable(CAP_SYS_PTRACE))
        return NULL;
    struct error *error = error_new("kernel.yama.ptrace_scope is %d, which allows only %s", scope,
                                    scope == 1 ? "your own children" : "root to trace");
    if (scope == 1)
        error_remedy(error, "launch it with:  sonde calls -- %s ...", program);
    host_offer_privilege(error, scope == 1 ? "or " : "");
    return error_remedy(error, "or allow it until the next boot:  sudo sysctl kernel.yama.ptrace_scope=0");
}

/* No thread has the id 0, so a ptrace() that reaches the kernel's own code fails with ESRCH. */
struct error *host_check_ptrace(void)
{
    if (ptrace(PTRACE_SEIZE, 0, NULL, NULL) == 0 || errno == ESRCH)
        return NULL;
    return error_remedy(error_new("sonde runs in a sandbox that forbids ptrace"),
                        "run it outside the sandbox, or allow ptrace there (in Docker: --cap-add SYS_PTRACE)");
}

struct error *host_check_code_writes(void)
{
    AUTO_CLOSE int memory = open("/proc/self/mem", O_WRONLY | O_CLOEXEC);
    void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return NULL;
    bool refused = memory >= 0 && pwrite(memory, "", 1, (off_t)page) < 0;
    munmap(page, 1);
    if (!refused)
        return NULL;
    return error_remedy(error_new("this kernel does not let code be written through /proc/PID/mem"),
                        "boot with proc_mem.force_override=always on the kernel's command line");
}

struct error *host_check_perf_events(void)
{
    struct perf_event_attr event = {
        .size = sizeof event,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .disabled = 1,
        .exclude_kernel = 1,
    };
    AUTO_CLOSE int fd = (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd >= 0)
        return NULL;
    int code = errno, paranoia = read_sysctl("kernel/perf_event_paranoid");
    if (code == EACCES && paranoia > 2) {
        struct error *error =
            error_new("kernel.perf_event_paranoid is %d, which denies perf events to users", paranoia);
        error_remedy(error, "allow them until the next boot:  sudo sysctl kernel.perf_event_paranoid=2");
        return error_remedy(error, "or run with sudo");
    }
    struct error *error = error_system(code, "perf events are not available");
    if (code == EPERM || code == EACCES)
        return error_remedy(error, "allow perf_event_open in the sandbox around sonde (in Docker: --cap-add PERFMON)");
    return error_remedy(error, "use a kernel with CONFIG_PERF_EVENTS");
}

struct error *host_check_clock(void)
{
    if (arch_cycles_are_sound())
        return NULL;
    AUTO_TEXT struct text source = {0};
    if (failed(read_file(&source, "/sys/devices/system/clocksource/clocksource0/current_clocksource")))
        return error_remedy(error_new("the kernel's clock source is unknown"), "mount /sys, where it is shown");
    const char *name = text_string(&source);
    return error_remedy(error_new("the cycle counter cannot be trusted (the kernel's clock source is %.*s)",
                                  (int)strcspn(name, "\n"), name),
                        "see what the kernel has against it:  sudo dmesg | grep -i clocksource");
}
