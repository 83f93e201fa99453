/* Calls functions of the C library that have several implementations, versions or names, `number` times each. */
#include <pthread.h>

#include "serve.h"

static pthread_mutex_t lock;
static pthread_cond_t condition;

static long work(const char *word, long number)
{
    static size_t (*volatile length)(const char *) = strlen;
    static char buffer[1 << 14];
    pthread_mutexattr_t checked;
    pthread_mutexattr_init(&checked);
    pthread_mutexattr_settype(&checked, PTHREAD_MUTEX_ERRORCHECK);
    pthread_mutex_init(&lock, &checked);
    long sum = 0;
    for (long i = 0; i < number; i++) {
        sum += strlen(word) + length(word); /* twice */
        memcpy(buffer, buffer + 8192, i * 37 % 8192);
        sum += pthread_cond_wait(&condition, &lock); /* fails at once, since the lock is not held */
    }
    return sum;
}
