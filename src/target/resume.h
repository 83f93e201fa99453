/* The addresses at which stopped threads will go on: their pcs, and those kept in their signal frames.
 *
 * Return addresses are not among them, since no patch ever covers one. */
#pragma once

#include "target/stop.h"

struct resume_point {
    uint64_t pc;
    struct held_thread *thread;
    uint64_t saved_at; /* in a signal frame; 0 for the thread's own pc */
};
typedef VEC(struct resume_point) resume_point_vec;

/* Appends those of all the threads in `stop`. They are valid until it is released. */
void resume_points_find(struct stop *stop, resume_point_vec *points);
MUST_CHECK struct error *resume_point_move(const struct stop *stop, struct resume_point *point, uint64_t pc);
bool resume_points_in(const resume_point_vec *points, struct span span);
