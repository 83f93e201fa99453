/* Brings the probes in a process up to date: at attach, after an exec, and whenever libraries come or go.
 *
 * All that takes time is done while the process runs. One stop then maps and fills the new regions, undoes the stale
 * ones, writes the patches, and last of all opens the gate. */
#include <errno.h>
#include <sys/syscall.h>

#include "target/hold.h"
#include "tracer/region.h"
#include "tracer/remove.h"
#include "tracer/state.h"

struct job {
    struct tracer *tracer;
    struct tracee *tracee;
    const struct feed *loader;
    VEC(struct draft) drafts;
    region_vec stale;
    bool touches_running_code;
    uint64_t code_mark; /* of the mappings that the drafts were made for */
    struct loan loan;
    resume_point_vec points;
};

static void job_clear(struct job *job)
{
    vec_each (draft, &job->drafts)
        vec_free(&draft->patches);
    vec_free(&job->drafts);
    vec_free(&job->stale);
    vec_free(&job->points);
}

static bool is_for(const struct region *region, const struct module *module)
{
    return region->header.module_start == module->start && region->header.module_inode == module->file->inode;
}

struct older_patches {
    uint64_t module_start;
    patch_vec patches;
};

static void hide_older_patches(void *context, struct span span, uint8_t *bytes)
{
    const struct older_patches *older = context;
    patches_hide(older->module_start, &older->patches, span, bytes);
}

/* A thread may still be in an older trampoline, and come back to the end of that trampoline's window. */
static struct error *plan_module(struct job *job, const struct module *module, const region_vec *regions,
                                 const struct plan **plan)
{
    struct process *process = &job->tracee->process;
    struct older_patches older = {.module_start = module->start};
    struct hindrances hindrances = {0};
    AUTO_VEC patch_vec log = {0};
    vec_each (region, regions) {
        if (!is_for(region, module))
            continue;
        region_read_log(process, region, &log);
        vec_append(&older.patches, log.items, log.count);
        vec_each (patch, &log)
            vec_push(&hindrances.pinned, module->start - module->bias + patch->window_end);
        job->touches_running_code = true;
    }
    module_foreign_code(process, module, hide_older_patches, &older, &hindrances.foreign);
    /* Changed code may be the work of a sonde that has just got in first. */
    struct error *error = hindrances.foreign.count ? process_refresh(process) : NULL;
    if (!error && hindrances.foreign.count)
        error = check_not_traced(process, job->tracee->buffer ? job->tracee->buffer->inode : 0);
    if (!error)
        *plan = probe_plan(job->tracer->probes, module->file, &hindrances);
    vec_free(&older.patches);
    vec_free(&hindrances.foreign);
    vec_free(&hindrances.pinned);
    return error;
}

static bool is_current(const struct job *job, const struct region *region, const struct module *module)
{
    const struct buffer *buffer = job->tracee->buffer;
    return buffer && region->header.shared == buffer->address && is_for(region, module) && !region->header.undone &&
           region->header.edition == probe_edition(job->tracer->probes, module->file) &&
           region_is_applied(&job->tracee->process, region);
}

static bool was_loaded(const module_vec *before, const struct module *module)
{
    const struct module *old = vec_find_range(before, module->start);
    return old && old->start == module->start && old->file == module->file;
}

/* A file that is loaded twice, in different states, would need two plans at once. */
static bool is_drafted(const struct job *job, const struct module *module)
{
    vec_each (draft, &job->drafts)
        if (draft->module.file == module->file)
            return true;
    return false;
}

static struct error *draft_module(struct job *job, const struct module *module, const region_vec *regions,
                                  const module_vec *before)
{
    uint64_t edition = probe_edition(job->tracer->probes, module->file);
    vec_each (region, regions)
        if (is_current(job, region, module))
            return NULL;
    if (!edition)
        return NULL;
    const struct plan *plan = probe_last_plan(job->tracer->probes, module->file);
    TRY(is_drafted(job, module) ? NULL : plan_module(job, module, regions, &plan));
    if (plan->patches.count) {
        vec_push(&job->drafts, (struct draft){.module = *module, .plan = plan, .edition = edition});
        job->touches_running_code |= was_loaded(before, module);
    }
    return NULL;
}

/* Changes when code is mapped from a file, or unmapped. */
static uint64_t mark_code(const struct maps *maps)
{
    uint64_t mark = 0;
    vec_each (mapping, maps)
        if (mapping->executable && mapping->inode)
            mark = hash_bytes((const uint64_t[]){mark, mapping->start, mapping->inode}, 3 * sizeof mark);
    return mark;
}

static struct error *prepare(struct job *job)
{
    struct tracee *tracee = job->tracee;
    AUTO_VEC module_vec before = tracee->modules;
    AUTO_VEC region_vec regions = {0};
    tracee->modules = (module_vec){0};
    TRY(process_refresh(&tracee->process));
    job->code_mark = mark_code(&tracee->process.maps);
    process_modules(&tracee->process, &job->tracer->files, &tracee->modules);
    probe_set_visit(job->tracer->probes, &tracee->modules);
    regions_find(&tracee->process, &regions);
    vec_each (module, &tracee->modules)
        TRY(draft_module(job, module, &regions, &before));
    probe_set_settle(job->tracer->probes);
    vec_each (region, &regions) {
        const struct module *module = vec_find_range(&tracee->modules, region->header.module_start);
        bool orphan = !region_has_module(&tracee->process, region);
        if (orphan || (!region->header.undone && !(module && is_current(job, region, module))))
            vec_push(&job->stale, *region);
        job->touches_running_code |=
            !orphan && job->stale.count && vec_last(&job->stale)->span.start == region->span.start;
    }
    return NULL;
}

/* The agent reads the thread id through the thread pointer, so each thread must have one of its own. */
static bool threads_have_control_blocks(const struct stop *stop)
{
    CLEANUP(map_deinit) struct map seen = {0};
    vec_each (thread, &stop->threads) {
        uint64_t pointer = arch_thread_pointer(&thread->registers);
        const struct mapping *mapping = maps_find(&stop->process->maps, pointer);
        if (stop->threads.count > 1 && (!mapping || !mapping->readable || map_number(&seen, pointer)))
            return false;
        map_set_number(&seen, pointer, 1);
    }
    return true;
}

static struct error *open_gate(struct job *job, const struct stop *stop)
{
    struct tracee *tracee = job->tracee;
    bool fast = threads_have_control_blocks(stop);
    vec_each (module, &tracee->modules)
        fast &= probe_sees_spawns(job->tracer->probes, module->file);
    struct gate gate = {.state = GATE_OPEN,
                        .lineage = 1,
                        .pid = tracee->inner_pid,
                        .fast_tries = fast ? FAST_TRIES : 0,
                        .threaded = stop->threads.count > 1};
    tracee->live = true;
    tracee->lineage = gate.lineage;
    if (!job->tracer->processes++)
        job->tracer->live_ns = tracer_now_ns(job->tracer);
    return gate_write(&tracee->process, tracee->buffer->address, &gate);
}

static struct error *check_modules_unchanged(const struct job *job)
{
    vec_each (draft, &job->drafts) {
        struct region region = {.header = {REGION_MAGIC, draft->module.start, draft->module.file->inode, 0, 0, 0, 0}};
        if (!region_has_module(&job->tracee->process, &region))
            return error_code(error_new("%s keeps being unloaded", draft->module.file->name), EAGAIN);
    }
    return NULL;
}

static struct error *map_all(struct job *job, struct stop *stop)
{
    struct tracer *tracer = job->tracer;
    struct tracee *tracee = job->tracee;
    TRY(loan_begin(&job->loan, stop));
    if (!tracee->buffer) {
        TRY(buffer_create(&job->loan, &tracer->timebase, &tracee->buffer));
        tracee->buffer->same_namespace = tracee->inner_pid == tracee->process.pid;
        vec_push(&tracer->buffers, tracee->buffer);
    }
    /* Nothing runs in the trampolines of a library that has been unloaded. */
    vec_each (region, &job->stale)
        if (!region_has_module(&tracee->process, region) && !resume_points_in(&job->points, region->span))
            TRY(LOAN_CALL(&job->loan, "unmap the probes' code", NULL, SYS_munmap, region->span.start,
                          region->span.end - region->span.start));
    return job->drafts.count ? drafts_map(&job->loan, job->drafts.items, job->drafts.count) : NULL;
}

static struct error *change(struct job *job, struct stop *stop)
{
    struct tracee *tracee = job->tracee;
    TRY(check_not_traced(&tracee->process, tracee->buffer ? tracee->buffer->inode : 0));
    TRY(check_modules_unchanged(job));
    if (mark_code(&tracee->process.maps) != job->code_mark) /* a library may have come before the loader's probe */
        tracee->missed_help = tracee->outdated = true;
    resume_points_find(stop, &job->points);
    struct error *error = map_all(job, stop);
    loan_end(&job->loan);
    TRY(error);
    vec_each (point, &job->points) /* a loan may have aborted a restartable sequence */
        point->pc = point->saved_at ? point->pc : arch_pc(&point->thread->registers);

    const struct tracer_options *options = &job->tracer->options;
    struct agent_config config = {tracee->buffer->address, options->follow, options->wait, options->force,
                                  tracee->buffer->timebase.cycles};
    size_t stuck = 0;
    vec_each (draft, &job->drafts)
        TRY(draft_fill(&tracee->process, draft, &config));
    vec_each (region, &job->stale)
        TRY(region_undo(stop, region, &job->points, &stuck));
    vec_each (draft, &job->drafts)
        TRY(draft_apply(stop, draft, &job->points));
    return tracee->live ? NULL : open_gate(job, stop);
}

/* New modules need no stop but that of the thread which loads them, so sleepers elsewhere keep their time-outs. */
static struct error *stop_and_change(void *context)
{
    struct job *job = context;
    struct process *process = &job->tracee->process;
    CLEANUP(stop_release) struct stop stop = {0};
    if (job->loader && !job->touches_running_code && !job->tracee->missed_help) {
        TRY(stop_one(&stop, process, job->loader->thread.tid));
        if (LOAD(job->loader->ring->help) == HELP_LOADER)
            return change(job, &stop);
        stop_release(&stop); /* it has given up waiting */
    }
    TRY(stop_all(&stop, process));
    job->tracee->missed_help = false;
    return change(job, &stop);
}

static struct error *attempt(void *context)
{
    struct job *job = context;
    job_clear(job);
    TRY(prepare(job));
    if (!job->drafts.count && !job->stale.count && job->tracee->live)
        return NULL;
    if (job->tracee->live || !job->tracee->process.judged)
        TRY(loan_check(&job->tracee->process, job->tracer->options.force));
    if (!job->tracee->live && !job->tracer->options.follow)
        TRY(probe_set_check_planned(job->tracer->probes));
    timebase_calibrate(&job->tracer->timebase);
    return hold_run(stop_and_change, job);
}

struct error *install(struct tracer *tracer, struct tracee *tracee, const struct feed *loader)
{
    CLEANUP(job_clear) struct job job = {.tracer = tracer, .tracee = tracee, .loader = loader};
    return with_retries(tracee->process.pid, attempt, &job);
}

struct error *install_stopped(struct tracer *tracer, struct tracee *tracee, struct stop *stop)
{
    CLEANUP(job_clear) struct job job = {.tracer = tracer, .tracee = tracee};
    TRY(prepare(&job));
    timebase_calibrate(&tracer->timebase);
    return change(&job, stop);
}
