/* One process's way into a trace, and out of it. */
#include <errno.h>

#include "target/access.h"
#include "target/hold.h"
#include "tracer/remove.h"
#include "tracer/state.h"

struct tracee *tracee_add(struct tracer *tracer, struct process *process)
{
    struct task_status status;
    struct tracee *tracee = NEW(struct tracee);
    tracee->process = *process;
    *process = (struct process){.memory = -1};
    pid_t pid = tracee->process.pid;
    tracee->inner_pid = !failed(status_read_brief(pid, 0, &status)) && status.inner_tid ? status.inner_tid : pid;
    vec_push(&tracer->tracees, tracee);
    if (pid == tracer->first_pid)
        memcpy(tracer->name, tracee->process.name, sizeof tracer->name);
    return tracee;
}

struct tracee *tracee_find(const struct tracer *tracer, pid_t pid)
{
    vec_each (tracee, &tracer->tracees)
        if ((*tracee)->process.pid == pid && !(*tracee)->ended)
            return *tracee;
    return NULL;
}

void tracee_end(struct tracee *tracee)
{
    tracee->ended = true;
    for (size_t i = 0; tracee->buffer && i < tracee->buffer->feeds.count; i++)
        tracee->buffer->feeds.items[i]->gone |= tracee->buffer->feeds.items[i]->tracee == tracee;
}

void tracee_free(struct tracee *tracee)
{
    for (size_t i = 0; tracee->buffer && i < tracee->buffer->feeds.count; i++)
        if (tracee->buffer->feeds.items[i]->tracee == tracee)
            tracee->buffer->feeds.items[i]->tracee = NULL;
    process_close(&tracee->process);
    vec_free(&tracee->modules);
    map_deinit(&tracee->outer_ids);
    free(tracee);
}

struct error *tracee_check_program(struct tracer *tracer, struct tracee *tracee)
{
    const struct process *process = &tracee->process;
    process_modules(process, &tracer->files, &tracee->modules);
    vec_each (module, &tracee->modules)
        TRY(module->program ? access_check_module(module->file) : NULL);
    if (tracee->modules.count)
        return NULL;
    return error_new("cannot probe %d (%s): none of its code comes from an ELF file", process->pid, process->name);
}

static struct error *clear_leftovers(struct tracer *tracer, struct process *process)
{
    if (!has_leftovers(process))
        return NULL;
    struct removal removal = {.force = tracer->options.force};
    TRY(remove_probes(process, &removal));
    if (removal.patches)
        note("took out %zu patches that an earlier sonde left in %d (%s)", removal.patches, process->pid,
             process->name);
    return process_refresh(process);
}

/* A wrong pattern is found before anything is put in. Leftovers go first, since a deleted file is read from memory. */
static struct error *enter(struct tracer *tracer, struct tracee *tracee, bool first)
{
    TRY(check_not_traced(&tracee->process, 0));
    TRY(clear_leftovers(tracer, &tracee->process));
    TRY(tracee_check_program(tracer, tracee));
    TRY(loan_check(&tracee->process, tracer->options.force));
    probe_set_visit(tracer->probes, &tracee->modules);
    TRY(first ? probe_set_check(tracer->probes, tracer->options.follow) : NULL);
    struct error *error = install(tracer, tracee, NULL);
    if (error && error->code != EBUSY && !failed(process_refresh(&tracee->process)) && has_leftovers(&tracee->process))
        tracee_restore(tracer, &tracee->process, tracee->buffer);
    return error;
}

struct error *tracee_attach(struct tracer *tracer, pid_t pid, bool first)
{
    enum {
        MOST_PROGRAMS = 8
    };
    await_other_keeper(pid);
    for (int programs = 1;; programs++) {
        struct process process;
        TRY(process_open(&process, pid));
        struct tracee *tracee = tracee_add(tracer, &process);
        struct error *error = enter(tracer, tracee, first);
        if (error)
            tracee_end(tracee);
        /* An exec may have come between. */
        if (!error || programs == MOST_PROGRAMS || process_fate(&tracee->process) != PROCESS_REPLACED)
            return error;
        error_free(error);
    }
}

struct exec_job {
    struct tracer *tracer;
    pid_t pid, tid;
    void (*let_go)(void *context);
    void *context;
    struct tracee *tracee;
};

static bool has_loader(const struct tracee *tracee)
{
    vec_each (module, &tracee->modules)
        if (module->program && module->file->elf)
            return elf_facts(module->file->elf)->interpreter;
    return false;
}

static struct error *follow_exec_job(void *context)
{
    struct exec_job *job = context;
    struct process process;
    struct stop stop;
    TRY(stop_after_exec(&stop, &process, job->pid, job->tid, job->let_go, job->context));
    struct tracee *before = tracee_find(job->tracer, job->pid);
    if (before)
        tracee_end(before);
    struct tracee *tracee = job->tracee = tracee_add(job->tracer, &process);
    stop.process = &tracee->process;
    struct error *error = tracee_check_program(job->tracer, tracee);
    tracee->starting = has_loader(tracee);
    error = error ? error : install_stopped(job->tracer, tracee, &stop);
    /* The first program runs none of its code unless it can be traced as asked. */
    if (!error && job->tracer->launching && !tracee->starting)
        error = tracer_check_launch(job->tracer);
    if (error && job->tracer->launching)
        kill(job->pid, SIGKILL);
    stop_release(&stop);
    return error && error->code == EPERM ? error_code(error, 0) : error;
}

struct error *tracee_follow_exec(struct tracer *tracer, pid_t pid, pid_t tid, void (*let_go)(void *context),
                                 void *context)
{
    struct exec_job job = {tracer, pid, tid, let_go, context, NULL};
    TRY(access_check_probing(pid, tracer->options.force));
    struct error *error = hold_run(follow_exec_job, &job);
    if (error && job.tracee) {
        if (job.tracee->buffer && !tracer->launching)
            tracee_restore(tracer, &job.tracee->process, job.tracee->buffer);
        tracee_end(job.tracee);
    }
    return error;
}

struct leaving {
    struct tracer *tracer;
    const struct buffer *buffer;
};

/* A thread that waits in the agent keeps the code mapped. Once woken, it finds its gate closed, or waits again. */
static void on_probes_off(void *context)
{
    const struct leaving *leaving = context;
    leaving->tracer->end_ns = tracer_now_ns(leaving->tracer);
    for (size_t i = 0; leaving->buffer && i < leaving->buffer->feeds.count; i++)
        release_waiters(&leaving->buffer->feeds.items[i]->ring->waiting);
}

void tracee_restore(struct tracer *tracer, struct process *process, const struct buffer *buffer)
{
    struct leaving leaving = {tracer, buffer};
    struct removal removal = {.own_inode = buffer ? buffer->inode : 0,
                              .force = tracer->options.force,
                              .on_off = on_probes_off,
                              .context = &leaving};
    struct error *error = remove_probes(process, &removal);
    if (error && error->code != ESRCH && process_fate(process) == PROCESS_LIVES) {
        if (buffer)
            error_free(gate_close(process, buffer->address));
        error_prefix(error, "the probes in %d (%s) are off, but still in its code", process->pid, process->name);
        error_report(error_remedy(error, "then take them out with: sonde clean -p %d", process->pid));
        tracer->left_probes = true;
        return;
    }
    if (!error && removal.sandboxed && removal.left)
        note("the code of %d (%s) is restored, but sonde's memory stays mapped, unused: a seccomp filter may forbid "
             "unmapping it",
             process->pid, process->name);
    error_free(error);
    if (removal.stuck)
        note("%zu patch%s in %d (%s) must stay, switched off: something else has written over them. Later, run: sonde "
             "clean -p %d",
             removal.stuck, removal.stuck == 1 ? "" : "es", process->pid, process->name, process->pid);
}
