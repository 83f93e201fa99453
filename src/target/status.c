/* Reads /proc. A task chooses its own name, so that may hold anything, brackets and newlines too. */
#include "target/status.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "base/file.h"

enum kind {
    NAME,
    LETTER,
    NUMBER,
    LAST_NUMBER,
    IDS,
    BOOLEAN,
    MASK,
    FEATURES
};

#define AT(member) offsetof(struct task_status, member)

/* Numbers and ids are all stored as 32 bits. */
static const struct field {
    const char *key;
    enum kind kind;
    size_t offset;
} fields[] = {
    {"Name", NAME, AT(name)},
    {"State", LETTER, AT(state)},
    {"Tgid", NUMBER, AT(tgid)},
    {"Pid", NUMBER, AT(tid)},
    {"PPid", NUMBER, AT(ppid)},
    {"TracerPid", NUMBER, AT(tracer)},
    {"Uid", IDS, AT(uids)},
    {"Gid", IDS, AT(gids)},
    {"NSpid", LAST_NUMBER, AT(inner_tid)},
    {"Kthread", BOOLEAN, AT(kernel_thread)},
    {"Threads", NUMBER, AT(threads)},
    {"SigPnd", MASK, AT(pending_signals)},
    {"ShdPnd", MASK, AT(shared_pending_signals)},
    {"SigBlk", MASK, AT(blocked_signals)},
    {"SigIgn", MASK, AT(ignored_signals)},
    {"SigCgt", MASK, AT(caught_signals)},
    {"CapPrm", MASK, AT(permitted_capabilities)},
    {"CapEff", MASK, AT(effective_capabilities)},
    {"NoNewPrivs", BOOLEAN, AT(no_new_privs)},
    {"Seccomp", NUMBER, AT(seccomp_mode)},
    {"Seccomp_filters", NUMBER, AT(seccomp_filters)},
    {"x86_Thread_features", FEATURES, AT(shadow_stack)},
};

/* Reads the next number on the line, and moves `*cursor` past it. */
static bool next_number(const char **cursor, int base, uint64_t *number)
{
    const char *start = *cursor + strspn(*cursor, " \t");
    if (!strspn(start, base == 16 ? "0123456789abcdef" : "0123456789"))
        return false;
    char *end;
    *number = strtoull(start, &end, base);
    *cursor = end;
    return true;
}

static bool parse_numbers(const char *value, uint32_t *into, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t number;
        if (!next_number(&value, 10, &number) || number > UINT32_MAX)
            return false;
        into[i] = (uint32_t)number;
    }
    return true;
}

/* The kernel writes a newline as \n, and a backslash as \\. */
static void parse_name(const char *value, const char *end, char *name, size_t size)
{
    size_t length = 0;
    for (; value < end && length + 1 < size; value++) {
        bool escaped = *value == '\\' && value + 1 < end;
        value += escaped;
        name[length++] = (char)(escaped && *value == 'n' ? '\n' : *value);
    }
    name[length] = '\0';
}

static bool parse_field(const struct field *field, const char *value, const char *end, struct task_status *status)
{
    void *into = (char *)status + field->offset;
    uint64_t number = 0;
    switch (field->kind) {
    case NAME:
        parse_name(value, end, status->name, sizeof status->name);
        return true;
    case LETTER:
        *(char *)into = *value;
        return value < end;
    case NUMBER:
    case IDS:
        return parse_numbers(value, into, field->kind == IDS ? ID_KINDS : 1);
    case LAST_NUMBER:
        while (next_number(&value, 10, &number))
            *(uint32_t *)into = (uint32_t)number;
        return true;
    case BOOLEAN:
        *(bool *)into = *value == '1';
        return true;
    case MASK:
        return next_number(&value, 16, into);
    case FEATURES:
        *(bool *)into = memmem(value, end - value, "shstk", strlen("shstk")) != NULL;
        return true;
    }
    return false;
}

static const struct field *find_field(const char *key, size_t length)
{
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++)
        if (field->key[0] == key[0] && strncmp(field->key, key, length) == 0 && !field->key[length])
            return field;
    return NULL;
}

bool status_parse(const char *text, struct task_status *status)
{
    *status = (struct task_status){0};
    for (const char *line = text, *end; *line; line = end + (*end != '\0')) {
        end = strchrnul(line, '\n');
        const char *colon = memchr(line, ':', end - line);
        const struct field *field = colon ? find_field(line, colon - line) : NULL;
        if (field && !parse_field(field, colon + 1 + (colon[1] == '\t'), end, status))
            return false;
    }
    if (!status->inner_tid)
        status->inner_tid = status->tid;
    return status->state && status->tid > 0;
}

bool status_parse_stat(const char *text, struct task_status *status)
{
    enum {
        STATE = 3,
        FLAGS = 9,
        START_TIME = 22,
        PF_KTHREAD = 0x200000
    }; /* fields as proc(5) numbers them */
    const char *cursor = strrchr(text, ')');
    for (int field = STATE; cursor && (cursor = strchr(cursor, ' ')); field++) {
        uint64_t flags;
        cursor++;
        if (field == FLAGS && next_number(&cursor, 10, &flags))
            status->kernel_thread = flags & PF_KTHREAD;
        if (field == START_TIME)
            return next_number(&cursor, 10, &status->start_time);
    }
    return false;
}

static struct error *read_and_parse(pid_t pid, pid_t tid, const char *file,
                                    bool (*parse)(const char *text, struct task_status *status),
                                    struct task_status *status)
{
    /* A thread's own `stat` is cheap, while that of the process sums over all its threads. */
    AUTO_FREE char *path = format_string("/proc/%d/task/%d/%s", pid, tid ? tid : pid, file);
    AUTO_TEXT struct text text = {0};
    struct error *error = read_file(&text, "%s", path);
    if (error)
        return error->code == ENOENT ? error_code(error, ESRCH) : error;
    if (!parse(text_string(&text), status))
        return error_code(error_new("cannot read %s: it is not in the form that Linux gives it", path), EINVAL);
    return NULL;
}

struct error *status_read_brief(pid_t pid, pid_t tid, struct task_status *status)
{
    return read_and_parse(pid, tid, "status", status_parse, status);
}

struct error *status_read(pid_t pid, pid_t tid, struct task_status *status)
{
    TRY(status_read_brief(pid, tid, status));
    return read_and_parse(pid, tid, "stat", status_parse_stat, status);
}

static int compare_pids(const void *a, const void *b)
{
    return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

/* Appends the numbers at the start of `text`. */
static void add_pids(const char *text, pid_vec *pids)
{
    for (uint64_t number; next_number(&text, 10, &number) && number <= INT_MAX;)
        vec_push(pids, (pid_t)number);
}

static struct error *list_numbered_entries(const char *path, pid_vec *pids)
{
    pids->count = 0;
    DIR *directory = opendir(path);
    if (!directory)
        return error_system(errno == ENOENT ? ESRCH : errno, "cannot list %s", path);
    for (const struct dirent *entry; (entry = readdir(directory));)
        add_pids(entry->d_name, pids);
    closedir(directory);
    vec_sort(pids, compare_pids);
    return pids->count ? NULL : error_system(ESRCH, "cannot list %s", path);
}

struct error *list_processes(pid_vec *pids)
{
    return list_numbered_entries("/proc", pids);
}

struct error *list_threads(pid_t pid, pid_vec *tids)
{
    AUTO_FREE char *path = format_string("/proc/%d/task", pid);
    return list_numbered_entries(path, tids);
}

struct error *list_children_by_scan(pid_t pid, pid_vec *children)
{
    children->count = 0;
    struct task_status status;
    TRY(status_read_brief(pid, 0, &status));
    AUTO_VEC pid_vec pids = {0};
    TRY(list_processes(&pids));
    vec_each (other, &pids)
        if (!failed(status_read_brief(*other, 0, &status)) && status.ppid == pid)
            vec_push(children, *other);
    return NULL;
}

struct error *list_children(pid_t pid, pid_vec *children)
{
    if (access("/proc/thread-self/children", R_OK) < 0)
        return list_children_by_scan(pid, children);
    children->count = 0;
    AUTO_VEC pid_vec tids = {0}, found = {0};
    AUTO_TEXT struct text text = {0};
    TRY(list_threads(pid, &tids));
    vec_each (tid, &tids)
        if (!failed(read_file(&text, "/proc/%d/task/%d/children", pid, *tid)))
            add_pids(text_string(&text), &found);
    /* A thread that exits meanwhile hands its children to another, so one may have been seen twice. */
    vec_sort(&found, compare_pids);
    vec_each (child, &found)
        if (!children->count || *vec_last(children) != *child)
            vec_push(children, *child);
    return NULL;
}
