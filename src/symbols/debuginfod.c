/* libdebuginfod is loaded on demand: it brings curl and dozens of other libraries, and need not be installed. */
#include "symbols/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>

bool debuginfod_wanted(void)
{
    const char *urls = getenv("DEBUGINFOD_URLS");
    return urls && urls[strspn(urls, " ")];
}

struct error *debuginfod_fetch(const char *build_id, int *fd, char **path)
{
    /* Never closed, since curl does not survive being unloaded. */
    void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return error_new("%s", dlerror());
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    int (*find)(void *, const char *, int, char **) = dlsym(library, "debuginfod_find_debuginfo");
    void (*end)(void *) = dlsym(library, "debuginfod_end");
    void *client = begin && find && end ? begin() : NULL;
    if (!client)
        return error_new("libdebuginfod did not start");
    /* A length of 0 says that the id is in hex. */
    *fd = find(client, build_id, 0, path);
    end(client);
    if (*fd == -ENOENT)
        return error_code(error_new("no server has it"), ENOENT);
    if (*fd < 0)
        return error_system(-*fd, "the request failed");
    fcntl(*fd, F_SETFD, FD_CLOEXEC);
    return NULL;
}
