/* The processes of a trace.
 *
 * A fork copies the probes and keeps the shared memory, and asks sonde for nothing. A followed child introduces itself
 * at its first event. One that is not followed never does, and may have been adopted by init since. So in the end all
 * children are found by the one thing that they surely have: a mapping of the shared memory. */
#include <errno.h>

#include "base/clock.h"
#include "target/status.h"
#include "tracer/heartbeat.h"
#include "tracer/remove.h"
#include "tracer/state.h"

#define SEARCH_PERIOD_NS (500 * MILLISECOND)
enum {
    MOST_IDLE_BUFFERS = 32,
    MOST_ROUNDS = 100
};

static struct buffer *buffer_of(const struct tracer *tracer, const struct mapping *header)
{
    vec_each (buffer, &tracer->buffers)
        if (is_shared_header(header) && (*buffer)->inode == header->inode && (*buffer)->address == header->start)
            return *buffer;
    return NULL;
}

static bool is_of_this_trace(void *tracer, const struct mapping *header)
{
    return buffer_of(tracer, header);
}

static struct buffer *buffer_in(const struct tracer *tracer, const struct process *process)
{
    vec_each (mapping, &process->maps)
        if (buffer_of(tracer, mapping))
            return buffer_of(tracer, mapping);
    return NULL;
}

/* The tracee for a process that has inherited probes; NULL if it has none. */
static struct tracee *adopt(struct tracer *tracer, pid_t pid)
{
    struct tracee *tracee = tracee_find(tracer, pid);
    if (tracee && process_fate(&tracee->process) == PROCESS_LIVES)
        return tracee;
    if (tracee)
        tracee_end(tracee);
    CLEANUP(process_close) struct process process = {.memory = -1};
    struct buffer *buffer = failed(process_open(&process, pid)) ? NULL : buffer_in(tracer, &process);
    if (!buffer)
        return NULL;
    tracee = tracee_add(tracer, &process);
    tracee->buffer = buffer;
    buffer->same_namespace &= tracee->inner_pid == pid;
    tracee->live = true;
    tracee->borrows_memory = process_borrows_memory(pid);
    process_modules(&tracee->process, &tracer->files, &tracee->modules);
    return tracee;
}

static void adopt_heirs(struct tracer *tracer)
{
    AUTO_VEC u32_vec pids = {0};
    find_heirs(tracer->began, is_of_this_trace, tracer, &pids);
    vec_each (pid, &pids)
        adopt(tracer, (pid_t)*pid);
}

/* The record is the target's word. Its pid counts only for a process that has this buffer and this lineage. */
static bool wrote(struct tracee *tracee, const struct buffer *buffer, const struct thread_record *record)
{
    if (!tracee || tracee->ended || tracee->buffer != buffer || (uint64_t)tracee->inner_pid != record->pid)
        return false;
    struct gate gate;
    if (!tracee->lineage && process_read(&tracee->process, buffer->address + SHARED_GATE, &gate, sizeof gate))
        tracee->lineage = gate.lineage;
    return tracee->lineage == record->lineage;
}

static struct tracee *find_writer(struct tracer *tracer, const struct buffer *buffer,
                                  const struct thread_record *record)
{
    vec_each (tracee, &tracer->tracees)
        if (wrote(*tracee, buffer, record))
            return *tracee;
    return NULL;
}

struct tracee *family_find(struct tracer *tracer, struct buffer *buffer, const struct thread_record *record)
{
    struct tracee *tracee = find_writer(tracer, buffer, record);
    if (tracee || !tracer->options.follow)
        return tracee;
    tracer->processes += record->pid == record->tid;
    if (tracer->detached)
        return NULL;
    /* The first processes of a new pid namespace have the smallest ids. */
    if (buffer->same_namespace && record->pid > 64 && record->pid <= INT32_MAX)
        adopt(tracer, (pid_t)record->pid);
    else
        adopt_heirs(tracer);
    return find_writer(tracer, buffer, record);
}

static void report_unless_gone(struct error *error)
{
    if (error && error->code != ESRCH)
        error_report(error);
    else
        error_free(error);
}

void family_attach_children(struct tracer *tracer, pid_t first)
{
    AUTO_VEC pid_vec parents = {0};
    AUTO_VEC pid_vec children = {0};
    vec_push(&parents, first);
    for (size_t i = 0; i < parents.count; i++) {
        if (failed(list_children(parents.items[i], &children)))
            continue;
        vec_each (child, &children) {
            if (*child == heartbeat_owner() || adopt(tracer, *child) || process_borrows_memory(*child))
                continue;
            report_unless_gone(error_prefix(tracee_attach(tracer, *child, false), "a child is not followed"));
            vec_push(&parents, *child);
        }
    }
}

static void notice_end(struct tracer *tracer, struct tracee *tracee)
{
    /* A vfork child's memory lives on in its parent. */
    bool left = tracee->borrows_memory && !process_borrows_memory(tracee->process.pid);
    enum process_fate fate = left ? PROCESS_ENDED : process_fate(&tracee->process);
    if (fate == PROCESS_LIVES)
        return;
    tracee_end(tracee);
    if (fate == PROCESS_ENDED || tracee->expect_exec)
        return;
    const struct process *process = &tracee->process;
    if (!tracer->options.follow) {
        note("%d (%s) has become another program by an exec, so the trace ends; --follow goes on across it",
             process->pid, process->name);
        return;
    }
    note("%d (%s) ran an exec unseen: the first calls of its new program are not counted", process->pid, process->name);
    report_unless_gone(tracee_attach(tracer, process->pid, false));
}

static bool has_live_feeds(const struct buffer *buffer, const struct tracee *tracee)
{
    for (size_t i = 0; buffer && i < buffer->feeds.count; i++) {
        const struct feed *feed = buffer->feeds.items[i];
        if (tracee ? feed->live && feed->tracee == tracee : feed->live || LOAD(shared_owners(buffer->shared)[i]))
            return true;
    }
    return buffer && !tracee && LOAD(shared_header(buffer->shared)->rings_used) > buffer->feeds.count;
}

/* An ended tracee stays until its last events have been read, for the sake of its modules. */
static void free_ended_tracees(struct tracer *tracer)
{
    for (size_t i = tracer->tracees.count; i-- > 0;) {
        struct tracee *tracee = tracer->tracees.items[i];
        if (tracee->ended && !has_live_feeds(tracee->buffer, tracee)) {
            tracee_free(tracee);
            vec_remove(&tracer->tracees, i);
        }
    }
}

static bool is_idle(const struct tracer *tracer, const struct buffer *buffer)
{
    vec_each (tracee, &tracer->tracees)
        if ((*tracee)->buffer == buffer)
            return false;
    return !has_live_feeds(buffer, NULL);
}

bool family_lives(const struct tracer *tracer)
{
    vec_each (tracee, &tracer->tracees)
        if (!(*tracee)->ended)
            return true;
    return false;
}

/* A buffer that no tracee has may still be that of a child which has been silent so far. Searching is dear, so it is
 * done for many buffers at once. */
static void free_idle_buffers(struct tracer *tracer)
{
    size_t idle = 0;
    vec_each (buffer, &tracer->buffers)
        idle += is_idle(tracer, *buffer);
    bool due = idle > MOST_IDLE_BUFFERS || (idle && now_ns() >= tracer->next_search_ns) || !family_lives(tracer);
    if (!due)
        return;
    tracer->next_search_ns = now_ns() + SEARCH_PERIOD_NS;
    adopt_heirs(tracer);
    if (!family_lives(tracer))
        adopt_heirs(tracer); /* one may have forked and ended during the first search, as a daemon does */
    for (size_t i = tracer->buffers.count; i-- > 0;) {
        if (is_idle(tracer, tracer->buffers.items[i])) {
            threads_end(tracer, tracer->buffers.items[i]);
            buffer_destroy(tracer->buffers.items[i]);
            vec_remove(&tracer->buffers, i);
        }
    }
}

void family_review(struct tracer *tracer)
{
    for (size_t i = 0; i < tracer->tracees.count; i++) {
        struct tracee *tracee = tracer->tracees.items[i];
        if (!tracee->ended)
            notice_end(tracer, tracee);
        bool outdated = tracee->outdated;
        tracee->outdated = false;
        if (!tracee->ended && outdated && !tracee->borrows_memory)
            report_unless_gone(install(tracer, tracee, NULL));
    }
    free_ended_tracees(tracer);
    if (tracer->options.follow)
        free_idle_buffers(tracer);
}

/* Returns whether there was one that had not been tried. */
static bool restore_heirs(struct tracer *tracer, struct map *tried)
{
    AUTO_VEC u32_vec pids = {0};
    find_heirs(tracer->began, is_of_this_trace, tracer, &pids);
    bool any = false;
    vec_each (pid, &pids) {
        CLEANUP(process_close) struct process process = {.memory = -1};
        if (map_number(tried, *pid) || process_borrows_memory((pid_t)*pid))
            continue;
        map_set_number(tried, *pid, 1);
        any = true;
        struct error *error = process_open(&process, (pid_t)*pid);
        if (!error && buffer_in(tracer, &process))
            tracee_restore(tracer, &process, buffer_in(tracer, &process));
        report_unless_gone(error_prefix(error, "a child keeps its copy of the probes, switched off"));
    }
    return any;
}

/* Whether `child` was forked during the trace, and has not become another program, as far as can be told from outside.
 */
static bool seems_forked(const struct tracer *tracer, const struct process *parent, pid_t child)
{
    struct task_status status;
    return !failed(status_read(child, 0, &status)) && status.start_time >= tracer->began && !status_is_dead(&status) &&
           equal(status.name, parent->name);
}

/* The mappings of a child that has changed its user, or turned non-dumpable, cannot be searched. */
static void mention_hidden_heirs(const struct tracer *tracer, const struct process *parent, const struct map *tried)
{
    AUTO_VEC pid_vec children = {0};
    CLEANUP(maps_deinit) struct maps maps = {0};
    error_free(list_children(parent->pid, &children));
    vec_each (child, &children) {
        pid_t tid = *child;
        if (!map_number(tried, *child) && seems_forked(tracer, parent, *child) &&
            maps_read_live(&maps, *child, &tid) == EACCES)
            note(
                "%d, a child of %d (%s), is closed to sonde and may keep its copy of the probes, switched off. To take "
                "them out: sudo sonde clean -p %d",
                *child, parent->pid, parent->name, *child);
    }
}

void family_restore(struct tracer *tracer)
{
    CLEANUP(map_deinit) struct map tried = {0};
    vec_each (each, &tracer->tracees) {
        struct tracee *tracee = *each;
        if (!tracee->ended && tracee->buffer && !tracee->borrows_memory &&
            process_fate(&tracee->process) == PROCESS_LIVES) {
            map_set_number(&tried, tracee->process.pid, 1);
            tracee_restore(tracer, &tracee->process, tracee->buffer);
        }
    }
    /* Each may have forked again before it was restored. */
    for (int round = 0; round < MOST_ROUNDS && tracer->buffers.count && restore_heirs(tracer, &tried); round++)
        continue;
    vec_each (tracee, &tracer->tracees)
        if (!(*tracee)->ended && (*tracee)->buffer)
            mention_hidden_heirs(tracer, &(*tracee)->process, &tried);
}
