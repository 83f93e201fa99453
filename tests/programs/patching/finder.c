/* The loader judges dlopen() and dlsym() by their return address. Built with -DLIBRARY, this is the library that calls
 * them, and finds another by its own run path. */
#include <dlfcn.h>
#include <stdlib.h>

long find(void);

#ifdef LIBRARY
/* Hides the C library's. */
long a64l(const char *text)
{
    long (*next)(const char *) = (long (*)(const char *))dlsym(RTLD_NEXT, "a64l");
    return next == a64l ? -1 : next(text);
}

long find(void)
{
    void *by_origin = dlopen("$ORIGIN/plugins/one.so", RTLD_NOW), *by_path = dlopen("two.so", RTLD_NOW);
    long (*volatile hiding)(const char *) = a64l;
    if (!by_origin || !by_path || hiding("1") != 3)
        abort();
    return dlclose(by_origin) + dlclose(by_path);
}
#else
#include "serve.h"

static long work(const char *word, long number)
{
    for (long i = 0; i < number; i++)
        find();
    return number;
}
#endif
