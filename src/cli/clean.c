/* sonde clean */
#include <errno.h>

#include "abi/shared.h"
#include "cli/command.h"
#include "target/lookup.h"
#include "target/status.h"
#include "tracer/remove.h"

struct settings {
    const char *process;
    bool force;
};

static const struct option_spec options[] = {
    {'p', "pid", "PID", "the process, by id or by a name that only it has", STORE_STRING(struct settings, process)},
    {0, "force", NULL, "also unmap memory under a seccomp filter that sonde cannot judge",
     STORE_FLAG(struct settings, force)},
    {0},
};

static void tell(const struct process *process, const struct removal *removal)
{
    note("%d (%s) is restored: %zu patch%s undone, %zu mapping%s removed", process->pid, process->name,
         removal->patches, removal->patches == 1 ? "" : "es", removal->mappings, plural(removal->mappings));
    if (removal->left)
        note("%zu mapping%s must stay, unused: %s", removal->left, plural(removal->left),
             removal->sandboxed ? "a seccomp filter may forbid unmapping; --force tries"
                                : "a thread may still return into them");
}

/* Counts the process in `cleaned` if it needed it. */
static struct error *clean(pid_t pid, bool force, size_t *cleaned)
{
    CLEANUP(process_close) struct process process = {.memory = -1};
    TRY(process_open(&process, pid));
    TRY(check_not_traced(&process, 0));
    if (!has_leftovers(&process))
        return NULL;
    struct removal removal = {.force = force};
    TRY(remove_probes(&process, &removal));
    ++*cleaned;
    if (removal.stuck)
        return error_remedy(
            error_new("%zu patches in %d (%s) must stay, switched off: something else has written over them",
                      removal.stuck, pid, process.name),
            "take out that tool's breakpoints, and run sonde clean again");
    tell(&process, &removal);
    return NULL;
}

static bool is_among(void *inodes, const struct mapping *header)
{
    vec_each (inode, (const u64_vec *)inodes)
        if (*inode == header->inode)
            return true;
    return false;
}

/* Its descendants, and whatever else was forked while it had the probes. */
static void find_relatives(pid_t pid, u32_vec *relatives)
{
    AUTO_VEC u64_vec inodes = {0};
    AUTO_VEC pid_vec children = {0};
    CLEANUP(maps_deinit) struct maps maps = {0};
    struct task_status status;
    pid_t tid = pid;
    vec_push(relatives, pid);
    for (size_t i = 0; i < relatives->count; i++)
        if (!failed(list_children((pid_t)relatives->items[i], &children)))
            vec_append(relatives, children.items, children.count);
    if (maps_read_live(&maps, pid, &tid) || failed(status_read(pid, 0, &status)))
        return;
    vec_each (mapping, &maps)
        if (equal(mapping->path, "/memfd:" SHARED_FILE_NAME))
            vec_push(&inodes, mapping->inode);
    if (inodes.count)
        find_heirs(status.start_time, is_among, &inodes, relatives);
}

static struct error *run(struct invocation *invocation)
{
    const struct settings *settings = invocation->settings;
    if (!settings->process)
        return wrong_usage(error_remedy(error_new("there is no process to clean"), "give -p PID"));
    pid_t pid;
    size_t cleaned = 0;
    AUTO_VEC u32_vec relatives = {0};
    TRY(lookup_process(settings->process, &pid));
    await_other_keeper(pid);
    find_relatives(pid, &relatives);
    TRY(clean(pid, settings->force, &cleaned));
    vec_each (relative, &relatives) {
        pid_t other = (pid_t)*relative;
        struct error *error =
            other == pid || process_borrows_memory(other) ? NULL : clean(other, settings->force, &cleaned);
        /* A child that sonde may not enter, or that another sonde traces, is not this command's concern. */
        if (error && error->code != ESRCH && error->code != EACCES && error->code != EBUSY) {
            error_report(TAKE(error));
            invocation->exit_status = EXIT_FAILURE;
        }
        error_free(error);
    }
    if (!cleaned)
        note("there is nothing of sonde's in %d", pid);
    return NULL;
}

const struct command clean_command = {
    .name = "clean",
    .summary = "undo what a killed sonde left in a process",
    .usage = "-p PID",
    .details = "A sonde that is killed leaves its probes in the process. They do no harm and switch themselves off, "
               "but cost a few "
               "nanoseconds each. This takes them out, of the process and of its children. The next trace does the "
               "same by itself.",
    .examples = {{"sonde clean -p 4054", "restore process 4054"}},
    .options = {{"Options", options, 0}},
    .settings_size = sizeof(struct settings),
    .run = run,
};
