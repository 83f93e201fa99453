#include "tracer/remove.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/map.h"
#include "symbols/sort.h"
#include "target/access.h"
#include "target/hold.h"
#include "tracer/buffer.h"
#include "tracer/region.h"

enum {
    MOST_STOPS = 7
};

static bool is_ours(const struct mapping *mapping)
{
    return equal(mapping->path, "/memfd:" SHARED_FILE_NAME) || equal(mapping->path, "/memfd:" REGION_FILE_NAME);
}

bool has_leftovers(const struct process *process)
{
    vec_each (mapping, &process->maps)
        if (is_ours(mapping))
            return true;
    return loan_was_left(process);
}

struct error *check_not_traced(const struct process *process, uint64_t own_inode)
{
    vec_each (mapping, &process->maps) {
        pid_t owner =
            is_shared_header(mapping) && mapping->inode != own_inode ? shared_memory_owner(process, mapping) : 0;
        if (!owner)
            continue;
        struct error *error =
            error_new("%d (%s) has the probes of another sonde, whose pid is %d", process->pid, process->name, owner);
        return error_code(error_remedy(error, "end that one first, with Ctrl-C or: kill %d", owner), EBUSY);
    }
    return NULL;
}

struct job {
    struct process *process;
    struct removal *removal;
    bool off;
    struct stop stop;
    struct loan loan;
    resume_point_vec points;
    region_vec regions;
    span_vec unwanted;
};

/* Returns in `needed` the shared memories of the regions that stay. */
static struct error *undo_regions(struct job *job, u64_vec *needed)
{
    struct removal *removal = job->removal;
    removal->stuck = removal->left = 0;
    regions_find(job->process, &job->regions);
    vec_each (region, &job->regions) {
        size_t stuck = 0;
        removal->patches += !job->off && !region->header.undone && region_has_module(job->process, region)
                                ? region->header.patch_count
                                : 0;
        TRY(region_undo(&job->stop, region, &job->points, &stuck));
        removal->stuck += stuck;
        if (stuck || resume_points_in(&job->points, region->span)) {
            vec_push(needed, region->header.shared);
            removal->left++;
        } else {
            vec_push(&job->unwanted, region->span);
        }
    }
    return NULL;
}

static void list_unneeded_memories(struct job *job, const u64_vec *needed)
{
    vec_each (mapping, &job->process->maps) {
        bool keep = !is_shared_header(mapping);
        vec_each (address, needed)
            keep |= *address == mapping->start;
        if (!keep)
            vec_push(&job->unwanted, shared_memory_span(&job->process->maps, mapping));
    }
}

/* Regions go first: should sonde die in between, none is left without its shared memory. */
static struct error *unmap_unwanted(struct job *job)
{
    if (job->removal->sandboxed) {
        job->removal->left += job->unwanted.count;
        return NULL;
    }
    if (!job->unwanted.count && !loan_was_left(job->process))
        return NULL;
    TRY(loan_begin(&job->loan, &job->stop));
    job->removal->left += job->loan.keep_stub;
    vec_each (span, &job->unwanted) {
        TRY(LOAN_CALL(&job->loan, "unmap the probes' memory", NULL, SYS_munmap, span->start, span->end - span->start));
        job->removal->mappings++;
    }
    return NULL;
}

static struct error *remove_while_stopped(struct job *job)
{
    struct process *process = job->process;
    TRY(stop_all(&job->stop, process));
    TRY(check_not_traced(process, job->removal->own_inode));
    vec_each (mapping, &process->maps)
        if (is_shared_header(mapping) && mapping->end == mapping->start + SHARED_GATE)
            TRY(gate_close(process, mapping->start));
    if (!job->off && job->removal->on_off)
        job->removal->on_off(job->removal->context);
    AUTO_VEC u64_vec needed = {0};
    resume_points_find(&job->stop, &job->points);
    TRY(undo_regions(job, &needed));
    job->off = true;
    list_unneeded_memories(job, &needed);
    return unmap_unwanted(job);
}

static struct error *remove_job(void *context)
{
    struct job *job = context;
    job->points.count = job->unwanted.count = 0;
    struct error *error = remove_while_stopped(job);
    loan_end(&job->loan);
    stop_release(&job->stop);
    return error;
}

static struct error *attempt_removal(void *context)
{
    struct job *job = context;
    if (!job->process->judged)
        job->removal->sandboxed = failed(loan_check(job->process, job->removal->force));
    return hold_run(remove_job, context);
}

/* The heartbeat cuts a plain sleep short. */
static void sleep_fully(uint64_t ns)
{
    for (uint64_t now = now_ns(), until = now + ns; now < until; now = now_ns())
        sleep_ns(until - now);
}

struct error *remove_probes(struct process *process, struct removal *removal)
{
    struct job job = {.process = process, .removal = removal};
    process->judged = false;
    struct error *error = with_retries(process->pid, attempt_removal, &job);
    for (int stops = 1; !error && stops < MOST_STOPS && removal->left && !removal->stuck && !removal->sandboxed;
         stops++) {
        sleep_fully(200 * MICROSECOND << 2 * (stops - 1));
        error = with_retries(process->pid, attempt_removal, &job);
    }
    vec_free(&job.points);
    vec_free(&job.regions);
    vec_free(&job.unwanted);
    return error;
}

static bool is_held_by_sonde(pid_t pid)
{
    AUTO_VEC pid_vec tids = {0};
    error_free(list_threads(pid, &tids));
    /* Threads are seized from the last, and let go from the first. */
    struct task_status thread, tracer;
    return tids.count && !failed(status_read_brief(pid, *vec_last(&tids), &thread)) && thread.tracer &&
           !failed(status_read_brief(thread.tracer, 0, &tracer)) && equal(tracer.name, KEEPER_NAME);
}

void await_other_keeper(pid_t pid)
{
    for (uint64_t deadline_ns = now_ns() + 5 * SECOND; is_held_by_sonde(pid) && now_ns() < deadline_ns;)
        sleep_ns(MILLISECOND);
}

/* A sonde holds a process only for moments. So may others, such as a sampler. */
static bool is_passing(pid_t pid, const struct error *error, uint64_t waited_ns)
{
    if (error->code != EPERM)
        return error->code == EAGAIN && waited_ns < 2 * SECOND;
    return waited_ns < (is_held_by_sonde(pid) ? 5 * SECOND : 100 * MILLISECOND);
}

struct error *with_retries(pid_t pid, struct error *(*attempt)(void *context), void *context)
{
    uint64_t began_ns = now_ns();
    for (uint64_t pause_ns = MILLISECOND;; pause_ns = MIN(2 * pause_ns, 200 * MILLISECOND)) {
        struct error *error = attempt(context);
        if (!error || !is_passing(pid, error, now_ns() - began_ns))
            return error;
        error_free(error);
        sleep_fully(pause_ns);
    }
}

struct heir {
    uint64_t start_time;
    uint64_t pid;
};

struct heir_search {
    uint64_t since;
    bool (*wanted)(void *context, const struct mapping *header);
    void *context;
    VEC(struct heir) heirs;
};

/* Returns false if the process has ended since it was listed. */
static bool examine(struct heir_search *search, pid_t pid)
{
    struct task_status status;
    CLEANUP(maps_deinit) struct maps maps = {0};
    if (failed(status_read(pid, 0, &status)))
        return false;
    if (pid == getpid() || status.start_time < search->since || status.kernel_thread)
        return true;
    pid_t tid = pid;
    int code = maps_read_live(&maps, pid, &tid);
    bool heir = false;
    vec_each (mapping, &maps)
        heir |= is_shared_header(mapping) && search->wanted(search->context, mapping);
    /* A sonde maps the memory too, but has no gate in it. */
    vec_each (mapping, &maps)
        heir &= !is_shared_header(mapping) || mapping->end - mapping->start != SHARED_SIZE;
    if (heir)
        vec_push(&search->heirs, (struct heir){status.start_time, pid});
    return code != ESRCH;
}

/* A process that has ended may have forked first, as a daemon does, too late for the listing. So there is another. */
void find_heirs(uint64_t since, bool (*wanted)(void *context, const struct mapping *header), void *context,
                u32_vec *pids)
{
    enum {
        MOST_LISTINGS = 8
    };
    struct heir_search search = {since, wanted, context, {0}};
    CLEANUP(map_deinit) struct map seen = {0};
    AUTO_VEC pid_vec all = {0};
    bool complete = false;
    for (int listing = 0; !complete && listing < MOST_LISTINGS; listing++) {
        error_free(list_processes(&all));
        complete = true;
        vec_each (pid, &all) {
            complete &= map_number(&seen, *pid) || examine(&search, *pid);
            map_set_number(&seen, *pid, 1);
        }
    }
    vec_sort_by_key(&search.heirs);
    vec_each (heir, &search.heirs)
        vec_push(pids, heir->pid);
    vec_free(&search.heirs);
}
