/* Looks through /proc, where processes come and go meanwhile: one that cannot be read does not match. */
#include "target/lookup.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "base/file.h"
#include "target/access.h"
#include "target/status.h"

enum {
    LISTED_CANDIDATES = 12,
    SHOWN_COMMAND_LINE = 60
};

static struct error *lookup_number(const char *digits, pid_t *pid)
{
    unsigned long long number = strtoull(digits, NULL, 10);
    if (number == 0 || number > INT_MAX)
        return error_code(error_remedy(error_new("cannot attach to %s: there is no such process", digits),
                                       "list the running processes with:  ps -e"),
                          ESRCH);
    struct task_status status;
    struct error *error = status_read_brief((pid_t)number, 0, &status);
    if (error) {
        int code = error->code;
        error_free(error);
        return access_explain((pid_t)number, code);
    }
    if (status.tgid == getpid())
        return error_remedy(error_new("cannot attach to %s: that is sonde itself", digits), "name another process");
    *pid = status.tgid;
    return NULL;
}

static bool names_program(const char *name, const char *path)
{
    return equal(name, path) || equal(name, path_name(path));
}

/* The name in /proc is cut to 15 bytes and may be changed, so the program and the first argument count too. */
static bool is_named(const struct task_status *status, const char *name)
{
    if (equal(status->name, name))
        return true;
    char program[PATH_MAX];
    AUTO_FREE char *link = format_string("/proc/%d/exe", status->tgid);
    ssize_t length = readlink(link, program, sizeof program - 1);
    program[MAX(length, 0)] = '\0';
    if (ends_with(program, " (deleted)"))
        program[length - strlen(" (deleted)")] = '\0';
    if (length > 0 && names_program(name, program))
        return true;
    AUTO_TEXT struct text line = {0};
    return !failed(read_file(&line, "/proc/%d/cmdline", status->tgid)) && line.count &&
           names_program(name, text_string(&line));
}

static bool is_candidate(pid_t pid, struct task_status *status)
{
    return pid != getpid() && !failed(status_read_brief(pid, 0, status)) &&
           (!status_is_dead(status) || status->threads > 1);
}

static struct error *none_named(const char *name, const pid_vec *pids)
{
    struct task_status status, nearest = {0};
    size_t limit = strlen(name) / 3 + 1;
    vec_each (pid, pids) {
        if (!is_candidate(*pid, &status))
            continue;
        size_t distance = strstr(status.name, name) ? 0 : edit_distance(name, status.name);
        if (distance < limit) {
            nearest = status;
            limit = distance;
        }
    }
    struct error *error = error_code(error_new("there is no process named '%s'", name), ESRCH);
    if (nearest.tgid)
        error_remedy(error, "did you mean %s (%d)?", nearest.name, nearest.tgid);
    return error_remedy(error, "list the running processes with:  ps -e");
}

static void add_candidate(struct error *error, pid_t pid)
{
    AUTO_TEXT struct text line = {0};
    error_free(read_file(&line, "/proc/%d/cmdline", pid));
    vec_each (byte, &line)
        if (!*byte)
            *byte = ' ';
    while (line.count && *vec_last(&line) == ' ')
        line.count--;
    error_remedy(error, "  -p %-7d  %.*s%s", pid, SHOWN_COMMAND_LINE, text_string(&line),
                 line.count > SHOWN_COMMAND_LINE ? "..." : "");
}

static struct error *several_named(const char *name, const pid_vec *matches)
{
    struct error *error = error_remedy(error_new("%zu processes are named '%s'", matches->count, name), "choose one:");
    for (size_t i = 0; i < MIN(matches->count, LISTED_CANDIDATES); i++)
        add_candidate(error, matches->items[i]);
    if (matches->count > LISTED_CANDIDATES)
        error_remedy(error, "  and %zu more", matches->count - LISTED_CANDIDATES);
    return error;
}

struct error *lookup_process(const char *text, pid_t *pid)
{
    if (*text && !text[strspn(text, "0123456789")])
        return lookup_number(text, pid);
    AUTO_VEC pid_vec pids = {0}, matches = {0};
    TRY(list_processes(&pids));
    vec_each (other, &pids) {
        struct task_status status;
        if (is_candidate(*other, &status) && is_named(&status, text))
            vec_push(&matches, *other);
    }
    if (matches.count != 1)
        return matches.count ? several_named(text, &matches) : none_named(text, &pids);
    *pid = matches.items[0];
    return NULL;
}
