/* The state of one frit_evaluate. */
#ifndef FRIT_JIT_EAGER_EVALUATION_H
#define FRIT_JIT_EAGER_EVALUATION_H

#include "ir/graph/graph.h"
#include "runtime/buffer.h"
#include "runtime/program.h"

typedef struct Evaluation {
    Arena arena;
    Graph *graph;
    frit_buffer *const *arguments;
    Node *const *values;
    int count;
    frit_buffer **results;
    Device *device;

    Graph part;      /* the graph's nodes, with the values as outputs and only the known checks */
    const int *uses; /* in `part`, by node id */

    Graph *structure;            /* the live nodes of `part`, with inputs in place of constants */
    VEC(frit_buffer *) operands; /* a handle of our own for each of its inputs */
} Evaluation;

static inline void require_made(Evaluation *e, const void *handle) {
    if (!handle)
        arena_escape(&e->arena, frit_last_status());
}

/* Whether node_holds is true of any node that is needed. */
bool evaluation_holds(const Evaluation *e, unsigned flags);

/* Computes the results of `part` on the device, by the program for its structure. */
void evaluate_compiled(Evaluation *e);

#endif
