/* The dependence graph of an ordered list of kernels, which every scheduler follows.
 *
 * It is bipartite, so that its size is linear in the list's. An edge joins a kernel to an event,
 * such as "this buffer has been written": some kernels bring the event about, and later ones wait
 * for it. An edge carries a row map, which tells what rows of the buffer a range of the kernel's
 * axis touches. Two kernels whose maps agree can run side by side, range by range.
 *
 * | A kernel that              | waits until                                                 |
 * |----------------------------|-------------------------------------------------------------|
 * | reads or modifies a buffer | the buffer is written                                       |
 * | writes one with versions   | its earlier readers have read it                            |
 * | overwrites an input        | the input has been read, and the call has passed every exit |
 *
 * An exit is a check, a loop or an exchange, in any of which a call may fail or be cancelled. So a
 * call that ends early leaves its arguments as they were. */
#ifndef FRIT_PASSES_SCHEDULE_DEPENDENCE_H
#define FRIT_PASSES_SCHEDULE_DEPENDENCE_H

#include "ir/kernel/mixed_radix.h"

enum { NO_AXIS = -1 };

/* The events of buffers are numbered after these. */
enum { EVENT_CHECKS_STORED, EVENT_EXITS_PASSED, EVENT_FIRST_OF_BUFFERS };

typedef struct Edge {
    int event;
    bool waits; /* or else the kernel is one of those that bring the event about */
    RowMap rows;
} Edge;

typedef VEC(Edge) EdgeVec;

/* Replaces `edges` with those of a phase of the kernel. Their row maps are along `axis`. */
void find_edges(EdgeVec *edges, const KernelList *list, const Kernel *kernel, Phase phase,
                int axis);

/* Adds the edges for reading all of a buffer. */
void add_read_edges(Arena *arena, EdgeVec *edges, const Buffer *buffer);

bool overwrites_input(EdgeVec edges);

/* The latest of the kernels that a scheduler has placed so far, of some set. */
typedef struct Frontier {
    int time;    /* a stage or a launch; -1 if the set is empty */
    void *group; /* the scheduler's name for where they are, if all at that time are together */
    RowMap rows; /* that holds for all of those */
} Frontier;

/* By event, the kernels that bring it about. */
Frontier *new_frontiers(const KernelList *list);

/* Records that the kernel with these edges has been placed. */
void advance_frontiers(Frontier *frontiers, EdgeVec edges, int time, void *group);

/* What a kernel waits for. It can run at any later time. It can also run in `group`, a range of
 * rows at a time, if `parts` is not 0 and the number of rows divides it. */
typedef struct Wait {
    int time;
    void *group;
    int64_t parts;
} Wait;

Wait find_wait(const Frontier *frontiers, EdgeVec edges);

#endif
