/* Cancels `number` threads, and counts their clean-ups. With -fexceptions those run by unwinding, as destructors do. */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>

#include "serve.h"

static long cleaned;
static sem_t started, never;
static int pipe_ends[2];
static const char *mode;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;

KEPT void clean_up(void *held)
{
    cleaned++;
    if (held)
        pthread_mutex_unlock(held);
}

KEPT long spin(long x)
{
    return OPAQUE(x + 1);
}

KEPT void block(long turn)
{
    char byte;
    if (is(mode, "spin")) {
        pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
        sem_post(&started);
        for (long x = 0; x >= 0;)
            x = spin(x);
    }
    sem_post(&started);
    for (;;) {
        switch (turn % 6) {
        case 0:
            OPAQUE(read(pipe_ends[0], &byte, 1));
            break;
        case 1:
            OPAQUE(read(pipe_ends[0], &byte, 0));
            break;
        case 2:
            poll(NULL, 0, 0);
            break;
        case 3:
            sem_wait(&never);
            break;
        case 4:
            usleep(1);
            break;
        default:
            pthread_cond_wait(&condition, &lock);
        }
    }
}

static void *victim(void *turn)
{
    void (*volatile call)(long) = block; /* the compiler must think that it can throw */
    pthread_mutex_lock(&lock);
    pthread_cleanup_push(clean_up, &lock);
    pthread_cleanup_push(clean_up, NULL);
    call((long)turn);
    pthread_cleanup_pop(0);
    pthread_cleanup_pop(0);
    return NULL;
}

static void *leave(void *unused)
{
    return (void *)(long)sem_post(&started);
}

static long work(const char *word, long number)
{
    mode = word;
    cleaned = 0;
    if (sem_init(&started, 0, 0) || sem_init(&never, 0, 0) || pipe(pipe_ends))
        return -1;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, is(word, "detached") ? PTHREAD_CREATE_DETACHED : PTHREAD_CREATE_JOINABLE);
    for (long turn = 0; turn < number; turn++) {
        pthread_t thread;
        pthread_create(&thread, &attributes, is(word, "detached") ? leave : victim, (void *)turn);
        sem_wait(&started);
        if (is(word, "detached"))
            continue;
        pthread_cancel(thread);
        pthread_join(thread, NULL);
        if (cleaned != 2 * (turn + 1))
            break;
    }
    close(pipe_ends[0]);
    close(pipe_ends[1]);
    return cleaned;
}
