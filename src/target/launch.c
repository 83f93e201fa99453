/* Starts a command as a child that waits, just before its exec, until it is traced. */
#include <errno.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "target/exec.h"

static bool is_runnable(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static char *find_command(const char *name)
{
    if (strchr(name, '/'))
        return duplicate(name);
    AUTO_FREE char *folders = duplicate(getenv("PATH") ? getenv("PATH") : "/usr/local/bin:/usr/bin:/bin");
    char *rest = folders;
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        char *path = format_string("%s/%s", folder[0] ? folder : ".", name);
        if (is_runnable(path))
            return path;
        free(path);
    }
    return NULL;
}

static struct error *no_such_command(const char *name)
{
    struct error *error = error_new("cannot run %s: there is no such command on PATH", name);
    if (is_runnable(name))
        error_remedy(error, "for the file in this folder, write ./%s", name);
    else
        error_remedy(error, "check the name, or give its path");
    return error;
}

static _Noreturn void run_child(const struct launch *launch, int channel, pid_t parent, char *const *argv)
{
    prctl(PR_SET_PTRACER, parent); /* under Yama, for sonde's keeper */
    char go;
    if (TEMP_FAILURE_RETRY(read(channel, &go, 1)) == 1) {
        execv(launch->path, argv);
        int code = errno;
        write_fully(channel, &code, sizeof code);
    }
    _exit(127);
}

struct error *launch_prepare(struct launch *launch, char *const *argv)
{
    *launch = (struct launch){.path = find_command(argv[0]), .channel = -1};
    if (!launch->path)
        return no_such_command(argv[0]);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(errno, "cannot run %s", launch->path);
    launch->channel = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    pid_t parent = getpid(), child = fork();
    if (child < 0)
        return error_system(errno, "cannot run %s", launch->path);
    if (child == 0) {
        close(launch->channel);
        run_child(launch, theirs, parent, argv);
    }
    launch->pid = child;
    signal(SIGCHLD, SIG_DFL); /* if it was ignored, the exit status would be lost */
    return NULL;
}

void launch_let_go(void *launch)
{
    send(((struct launch *)launch)->channel, "", 1, MSG_NOSIGNAL);
}

struct error *launch_failure(struct launch *launch)
{
    int code;
    if (TEMP_FAILURE_RETRY(read(launch->channel, &code, sizeof code)) != sizeof code)
        return error_new("cannot run %s: it ended before it started", launch->path);
    struct error *error = error_system(code, "cannot run %s", launch->path);
    if (code == ENOEXEC)
        return error_remedy(error, "it is neither an ELF program for this machine nor a script that starts with #!");
    if (code == ENOENT && access(launch->path, F_OK) == 0)
        return error_remedy(error, "the file exists, so its interpreter does not: check its #! line or its loader");
    return error_remedy(error, code == EACCES ? "check that it is a file with execute permission" : "check the path");
}

int launch_wait(struct launch *launch)
{
    int status;
    if (waitpid(launch->pid, &status, 0) < 0)
        return errno == EINTR ? -1 : 1;
    launch->pid = 0;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void launch_deinit(struct launch *launch)
{
    if (launch->pid > 0) {
        kill(launch->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(launch->pid, NULL, 0));
    }
    close_pointee(&launch->channel);
    free(TAKE(launch->path));
}
