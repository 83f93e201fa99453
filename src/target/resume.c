#include "target/resume.h"

#include <errno.h>
#include <sys/uio.h>

#include "base/file.h"

enum {
    DEEPEST_STACK = 16 << 20, /* searched above a stack pointer */
    MOST_STACKS = 8,          /* of one thread: each signal frame may lead to another */
};

struct search {
    const struct process *process;
    byte_vec copy;
    signal_frame_vec frames;
};

/* The live part of the stack at `sp`. It ends at the thread's control block, if that is in the same mapping: the
 * stacks of neighbouring threads may be in it too. */
static struct span live_stack(const struct process *process, const struct held_thread *thread, uint64_t sp)
{
    /* Just after a handler's `ret`, the frame starts below the stack pointer. */
    const struct mapping *mapping = maps_find(&process->maps, sp);
    if (!mapping)
        return (struct span){0};
    struct span span = {MAX(mapping->start, sp - sizeof(uint64_t)), MIN(mapping->end, sp + DEEPEST_STACK)};
    uint64_t control_block = arch_thread_pointer(&thread->registers);
    if (span_holds(span, control_block))
        span.end = control_block;
    return span;
}

static void search_stack(struct search *search, struct span span)
{
    size_t size = span.end - span.start;
    vec_reserve(&search->copy, size);
    struct iovec ours = {search->copy.items, size}, theirs = {(void *)span.start, size};
    ssize_t got = process_vm_readv(search->process->live_tid, &ours, 1, &theirs, 1, 0);
    if (got < 0)
        got = (ssize_t)read_at(search->process->memory, search->copy.items, size, span.start);
    arch_find_signal_frames(search->copy.items, got, span.start, &search->frames);
}

static void search_thread(struct search *search, const struct held_thread *thread)
{
    struct span searched[MOST_STACKS] = {live_stack(search->process, thread, arch_sp(&thread->registers))};
    size_t count = 1;
    search->frames.count = 0;
    search_stack(search, searched[0]);
    for (size_t i = 0; i < search->frames.count && count < MOST_STACKS; i++) {
        uint64_t sp = search->frames.items[i].sp;
        bool known = false;
        for (size_t j = 0; j < count; j++)
            known |= span_holds(searched[j], sp);
        if (!known) {
            searched[count] = live_stack(search->process, thread, sp);
            search_stack(search, searched[count++]);
        }
    }
}

void resume_points_find(struct stop *stop, resume_point_vec *points)
{
    struct search search = {.process = stop->process};
    vec_each (thread, &stop->threads) {
        vec_push(points, (struct resume_point){arch_pc(&thread->registers), thread, 0});
        search_thread(&search, thread);
        vec_each (frame, &search.frames)
            vec_push(points, (struct resume_point){frame->pc, thread, frame->pc_address});
    }
    vec_free(&search.copy);
    vec_free(&search.frames);
}

struct error *resume_point_move(const struct stop *stop, struct resume_point *point, uint64_t pc)
{
    point->pc = pc;
    if (point->saved_at)
        return process_write(stop->process, point->saved_at, &pc, sizeof pc);
    arch_set_pc(&point->thread->registers, pc);
    if (!thread_store_registers(point->thread, &point->thread->registers))
        return error_system(errno, "cannot set the registers of thread %d", point->thread->tid);
    return NULL;
}

bool resume_points_in(const resume_point_vec *points, struct span span)
{
    vec_each (point, points)
        if (span_holds(span, point->pc))
            return true;
    return false;
}
