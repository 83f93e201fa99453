/* Sampling goes in ticks, and ticks in batches. A batch that may pause threads runs in a keeper (see target/hold.c), so
 * sonde can be stopped or killed at any moment. Ticks come at random distances, or they would keep meeting the same
 * phase of a program that has a period of its own. */
#include <errno.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/file.h"
#include "sampler/internal.h"
#include "target/access.h"
#include "target/hold.h"
#include "target/host.h"

#define BATCH_NS (100 * MILLISECOND)
#define HURRIED_TICK_NS (5 * MILLISECOND)
#define ABSENCE_NS (500 * MILLISECOND)
/* Perf events need ticks only to keep the books, and to read a new process before it ends. */
#define BUSY_TICK_NS (10 * MILLISECOND)
#define QUIET_TICK_NS (50 * MILLISECOND)

static void allow_many_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* Since Linux 6.12 a task with a short slice takes the processor when it wakes. Without that, a busy machine would let
 * sonde look only once the target has gone to sleep. */
static void ask_for_short_slices(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) < 0 || attributes.policy != SCHED_OTHER)
        return;
    attributes.runtime = 100 * MICROSECOND;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

/* Someone else's ptrace is in the way of the ptrace sampler only. */
static struct error *choose_sampler(struct sampler *sampler)
{
    const struct sampler_plan *plan = &sampler->plan;
    struct process process;
    TRY(process_open(&process, plan->pid));
    process_close(&process);
    if (plan->kind != SAMPLER_PTRACE) {
        struct error *error = perf_open(sampler);
        if (!error || plan->kind == SAMPLER_PERF)
            return error;
        error_free(error);
        perf_close(TAKE(sampler->rings));
    }
    if (access("/proc/self/schedstat", R_OK) < 0)
        return error_remedy(error_new("this kernel does not tell the CPU time of threads (CONFIG_SCHED_INFO)"),
                            "use a kernel that does, or --sampler perf");
    return access_check_attaching(plan->pid);
}

struct error *sampler_create(const struct sampler_plan *plan, struct sampler **result)
{
    struct sampler *sampler = NEW(struct sampler);
    sampler->plan = *plan;
    sampler->code.catalog = plan->catalog;
    sampler->last_pid_fd = -1;
    sampler->own_pid = getpid();
    sampler->random = now_ns();
    sampler->kernel_label = code_label(&sampler->code, "[kernel]");
    sampler->cut_label = code_label(&sampler->code, "[cut]");
    allow_many_descriptors();
    ask_for_short_slices();
    struct error *error = choose_sampler(sampler);
    if (error)
        sampler_destroy(sampler);
    else
        *result = sampler;
    return error;
}

static struct error *check_readable(const struct subject *subject)
{
    vec_each (region, &subject->space.regions)
        if (region->file && region->file->elf)
            return NULL;
    vec_each (file, &subject->space.code->modules)
        if ((*file)->problem)
            return error_prefix(TAKE((*file)->problem), "cannot sample %d (%s)", subject->pid,
                                subject->space.process.name);
    return NULL;
}

struct error *sampler_start(struct sampler *sampler)
{
    TRY(census_start(sampler));
    TRY(check_readable(sampler->subjects.items[0]));
    if (sampler->rings && !sampler->plan.command) {
        perf_prepare_glimpses(sampler);
        perf_enable(sampler->rings, true);
        census_restart(sampler);
    }
    sampler->next_tick_ns = sampler->ticked_ns = now_ns();
    sampler->busy_until_ns = sampler->next_tick_ns + (sampler->plan.command ? SECOND : BATCH_NS);
    return NULL;
}

static uint64_t draw_gap(struct sampler *sampler, uint64_t now)
{
    uint64_t mean = sampler->plan.period_ns;
    if (sampler->rings && !sampler->plan.wall_clock)
        mean = sampler->plan.follow || now < sampler->busy_until_ns ? BUSY_TICK_NS : QUIET_TICK_NS;
    mean = sampler->hurried ? MIN(mean, HURRIED_TICK_NS) : mean;
    sampler->hurried = false;
    sampler->random = sampler->random * UINT64_C(6364136223846793005) + 1;
    return mean / 2 + (sampler->random >> 24) % mean;
}

/* On a busy machine each pause waits for its thread's turn, so a round can outlast the batch. The next one then goes
 * on from there. */
static void visit_threads(struct sampler *sampler)
{
    sampler->turn++;
    for (size_t left = sampler->threads.count; left; left--) {
        struct sampled_thread *thread = sampler->threads.items[sampler->turn++ % sampler->threads.count];
        if (!thread->polled)
            continue;
        thread->polled = false;
        books_visit(sampler, thread);
        if (sampler->stuck || now_ns() > sampler->batch_end_ns + BATCH_NS)
            break;
    }
}

static void tick(struct sampler *sampler, uint64_t now)
{
    census_poll(sampler, now, false);
    if (sampler->rings)
        perf_drain(sampler);
    visit_threads(sampler);
    census_reap(sampler, false);
    sampler->ticked_ns = now_ns();
    if (sampler->wants_keeper)
        sampler->busy_until_ns = now + BATCH_NS;
    sampler->next_tick_ns += draw_gap(sampler, now);
    sampler->next_tick_ns = MAX(sampler->next_tick_ns, sampler->ticked_ns);
}

static bool is_over(const struct sampler *sampler)
{
    return sampler->subjects.count == 1 && sampler->subjects.items[0]->space.ended;
}

static void run_batch(struct sampler *sampler)
{
    for (uint64_t now; (now = now_ns()) < sampler->batch_end_ns && !is_over(sampler);) {
        if (sampler->in_keeper ? sampler->stuck || (sampler->denied && sampler->may_retry) : sampler->wants_keeper)
            return;
        if (now >= sampler->next_tick_ns) {
            tick(sampler, now);
        } else if (sampler->rings) {
            perf_wait(sampler->rings, MIN(sampler->next_tick_ns, sampler->batch_end_ns) - now);
            if (now_ns() < sampler->next_tick_ns)
                perf_drain(sampler);
        } else {
            sleep_ns(MIN(sampler->next_tick_ns, sampler->batch_end_ns) - now);
        }
    }
}

static struct error *run_batch_in_keeper(void *context)
{
    struct sampler *sampler = context;
    sampler->may_retry = getpid() != sampler->own_pid && host_yama_scope() > 0;
    sampler->denied = sampler->stuck = false;
    run_batch(sampler);
    return sampler->denied && sampler->may_retry ? error_system(EPERM, "cannot sample") : NULL;
}

/* If sonde was stopped or busy, what is sampled from now on says nothing about the time in between. */
static void drop_absence(struct sampler *sampler)
{
    uint64_t now = now_ns();
    if (sampler->rings || now < sampler->ticked_ns + MAX(ABSENCE_NS, 2 * sampler->plan.period_ns))
        return;
    census_poll(sampler, now, true);
    sampler->dropped += books_write_off(sampler);
    sampler->ticked_ns = now;
}

struct error *sampler_run(struct sampler *sampler, uint64_t most_ns, bool *over)
{
    drop_absence(sampler);
    sampler->batch_end_ns = now_ns() + MIN(most_ns, BATCH_NS);
    sampler->in_keeper = !sampler->rings || sampler->wants_keeper;
    sampler->wants_keeper = sampler->stuck = false;
    struct error *error = NULL;
    if (sampler->in_keeper)
        error = hold_run(run_batch_in_keeper, sampler);
    else
        run_batch(sampler);
    sampler->in_keeper = false;
    if (error && error->code == EAGAIN) /* an exec was in the way */
        error_free(TAKE(error));
    if (!sampler->subjects.items[0]->space.ended)
        space_check(&sampler->subjects.items[0]->space, now_ns());
    *over = is_over(sampler);
    return error;
}

void sampler_finish(struct sampler *sampler)
{
    drop_absence(sampler);
    census_poll(sampler, now_ns(), true);
    int64_t used = census_cpu_ns(sampler) / (int64_t)sampler->plan.period_ns;
    if (sampler->rings) { /* only now, or what ran in between would pass for time in the kernel */
        perf_enable(sampler->rings, false);
        perf_drain(sampler);
    }
    census_reap(sampler, true);
    /* Threads and processes can come and go between two ticks. A little is only rounding. */
    int64_t missed = used - (int64_t)(sampler->cpu_samples + sampler->dropped);
    if (missed > 2 + used / 100)
        books_emit(sampler, NULL, &(struct stack){0}, SAMPLE_MISSED, missed);
}

static struct error *name_frames_in_keeper(void *code)
{
    code_name_frames(code);
    return NULL;
}

/* Where the scheduler shares the processors among sessions, a keeper does not compete with the threads of a target in
 * sonde's own. But no Ctrl-C reaches it, so it must not download. */
void sampler_name_frames(struct sampler *sampler)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    if (sonde_is_starved() && !(servers && *servers))
        error_free(hold_run(name_frames_in_keeper, &sampler->code));
    code_name_frames(&sampler->code);
    vec_each (subject, &sampler->subjects)
        sampler->nameless_code |= !space_name_frames(&(*subject)->space);
}

struct sampler_facts sampler_facts(const struct sampler *sampler)
{
    return (struct sampler_facts){.kind = sampler->rings ? SAMPLER_PERF : SAMPLER_PTRACE,
                                  .name = sampler->subjects.items[0]->space.process.name,
                                  .dropped = sampler->dropped,
                                  .nameless_code = sampler->nameless_code};
}

/* Nearly every packaged module names a debug file that is not installed. */
static bool is_usual(const char *problem)
{
    return starts_with(problem, "the debug file") && ends_with(problem, "is missing");
}

void sampler_note_problems(const struct sampler *sampler)
{
    vec_each (module, &sampler->code.modules) {
        const struct code_file *file = map_pointer(&sampler->code.by_module, (*module)->index);
        if (!file || !file->frames.count)
            continue;
        if ((*module)->problem)
            note("%s", (*module)->problem->message);
        if (file->elf)
            vec_each (sentence, elf_problems(file->elf))
                if (!is_usual(*sentence))
                    note("%s", *sentence);
    }
}

static void discard(void *context, const struct sample *sample)
{
    (void)context;
    (void)sample;
}

void sampler_destroy(struct sampler *sampler)
{
    if (!sampler)
        return;
    sampler->plan.sink.take = discard;
    census_reap(sampler, true);
    vec_each (subject, &sampler->subjects) {
        space_close(&(*subject)->space);
        free(*subject);
    }
    perf_close(sampler->rings);
    code_deinit(&sampler->code);
    close_pointee(&sampler->last_pid_fd);
    vec_free(&sampler->subjects);
    vec_free(&sampler->threads);
    vec_free(&sampler->frames);
    map_deinit(&sampler->subjects_by_pid);
    map_deinit(&sampler->threads_by_tid);
    free(sampler);
}

struct error *sampler_list_functions(pid_t pid, struct text *into)
{
    CLEANUP(code_deinit) struct code code = {0};
    CLEANUP(space_close) struct space space;
    TRY(space_open(&space, &code, pid));
    const struct code_file *latest = NULL;
    vec_each (region, &space.regions) {
        if (!region->file || region->file == latest)
            continue;
        text_add(into, latest ? "\n" : "");
        escape_terminal(into, region->file->path, strlen(region->file->path));
        text_add(into, ":\n");
        code_list_functions(region->file, region->bias, into);
        latest = region->file;
    }
    return NULL;
}
