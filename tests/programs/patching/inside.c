/* Holds a thread inside the bytes that a probe displaces. The first request says where:
 *     fault, altstack  in the handler of a fault at the second instruction of loads()
 *     call             in a function that calls_early() calls at once
 *     spin             in a loop through tiny functions, wherever it happens to be
 * The request "free" lets it go on, and gives its result. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>

#include "serve.h"

long loads(long *address), calls_early(void (*callee)(void)), cramped(long x);
__asm__(
    ".text; .p2align 4; .type loads, @function; loads: push %rbx; mov (%rdi), %ebx; lea 1(%rbx), %eax; pop %rbx; ret;"
    ".size loads, . - loads\n"
    ".type calls_early, @function; calls_early: push %rbx; call *%rdi; mov $42, %eax; pop %rbx; ret;"
    ".size calls_early, . - calls_early\n"
    ".type cramped, @function; cramped: xor %eax, %eax; 1: inc %eax; cltd; cltd; shr %edi; jnz 1b; pause; pause; ret;"
    ".size cramped, . - cramped; .fill 16, 1, 0xcc");

static sem_t held, freed;
static long *page;
static volatile int spinning;
static char mode[LINE_SIZE];

static void wait_to_be_freed(void)
{
    sem_post(&held);
    while (sem_wait(&freed))
        continue;
}

static void on_fault(int number)
{
    wait_to_be_freed();
    mprotect(page, 4096, PROT_READ);
}

static void *run(void *unused)
{
    static char other_stack[1 << 16];
    if (is(mode, "call"))
        return (void *)calls_early(wait_to_be_freed);
    if (is(mode, "spin")) {
        sem_post(&held);
        while (spinning)
            if (cramped(5) != 3)
                abort();
        return NULL;
    }
    if (is(mode, "altstack"))
        sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    return (void *)loads(page);
}

static long work(const char *word, long number)
{
    static pthread_t thread;
    void *result = NULL;
    spinning = !is(word, "free");
    if (is(word, "free")) {
        sem_post(&freed);
        pthread_join(thread, &result);
        return (long)result;
    }
    snprintf(mode, sizeof mode, "%s", word);
    page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_ONSTACK | SA_RESETHAND}, NULL);
    pthread_create(&thread, NULL, run, NULL);
    return sem_wait(&held);
}
