/* What the files of the interpreter share. */
#ifndef FRIT_IR_INTERPRET_PARTS_H
#define FRIT_IR_INTERPRET_PARTS_H

#include "ir/graph.h"

enum { CHUNK_LENGTH = 128 };

/* A run of elements, each widened to 64 bits, so that an op needs one loop for each kind of number
 * and not for each type. */
typedef union Chunk {
    double reals[CHUNK_LENGTH];
    int64_t integers[CHUNK_LENGTH];
    uint64_t bits[CHUNK_LENGTH];
} Chunk;

/* Widens `count` elements that lie `stride` elements apart. Bools become 0 or 1. Both this and
 * chunk_store take subnormals as zero if the thread's mode does. */
void chunk_load(Chunk *chunk, frit_dtype dtype, const char *data, int64_t stride, int count);
/* Narrows, rounding floats and wrapping integers, and spends the chunk. */
void chunk_store(Chunk *chunk, frit_dtype dtype, char *data, int count);

/* Steps through a shape in row-major order, and follows the matching element of a strided array.
 * Start with `position` zero and `offset` at the first element. */
typedef struct Cursor {
    Shape shape;
    int64_t strides[FRIT_MAX_RANK]; /* in elements, as is `offset` */
    int64_t position[FRIT_MAX_RANK];
    int64_t offset;
} Cursor;

/* After the last element it is back at the first. */
static inline void cursor_advance(Cursor *cursor) {
    for (int axis = cursor->shape.rank - 1; axis >= 0; axis--) {
        if (++cursor->position[axis] < cursor->shape.dims[axis]) {
            cursor->offset += cursor->strides[axis];
            return;
        }
        cursor->position[axis] = 0;
        cursor->offset -= (cursor->shape.dims[axis] - 1) * cursor->strides[axis];
    }
}

/* Takes the last axis from a cursor, which then steps from row to row. A scalar is a row of one. */
static inline int64_t cursor_take_row(Cursor *cursor, int64_t *stride) {
    if (!cursor->shape.rank) {
        *stride = 0;
        return 1;
    }
    int last = --cursor->shape.rank;
    *stride = cursor->strides[last];
    return cursor->shape.dims[last];
}

/* total[i] += addend[i] */
void interpret_accumulate(frit_dtype dtype, char *total, const char *addend, int64_t count);

/* The cases of interpret_node. The result is not empty. */
void interpret_elementwise(const Node *node, const void *const *operands, char *result);
void interpret_iota(const Node *node, char *result);
void interpret_view(const Node *node, const char *x, char *result);
void interpret_pad(const Node *node, const char *x, const char *filler, char *result);
void interpret_concat(const Node *node, const void *const *pieces, char *result);
void interpret_gather(const Node *node, const void *const *operands, char *result);
void interpret_scatter(const Node *node, const void *const *operands, char *result);
void interpret_reduce(const Node *node, const char *x, char *result);
void interpret_dot(const Node *node, const char *a, const char *b, char *result);
void interpret_convolve(const Node *node, const void *const *operands, char *result);

/* What a loop leaves: by position, and by the number of an output. They live in the arena. */
typedef struct LoopValues {
    Arena arena;
    void **results;
    void **histories;
} LoopValues;

frit_status interpret_loop(const Node *loop, const void *const *operands, LoopValues *values);

/* interpret_graph, in the thread's current floating-point mode. */
frit_status interpret_body(const Graph *graph, const void *const *inputs, void *const *outputs);

#endif
