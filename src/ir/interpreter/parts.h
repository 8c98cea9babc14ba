/* What the files of the interpreter share. */
#ifndef FRIT_IR_INTERPRETER_PARTS_H
#define FRIT_IR_INTERPRETER_PARTS_H

#include "ir/graph/graph.h"

#include <math.h>

enum { CHUNK_LENGTH = 128, MOST_ELEMENTWISE_OPERANDS = 3 };

/* A run of elements, each widened to 64 bits, so that an op needs one loop for each kind of number
 * and not for each type. */
typedef union Chunk {
    double reals[CHUNK_LENGTH];
    int64_t integers[CHUNK_LENGTH];
    uint64_t bits[CHUNK_LENGTH];
} Chunk;

/* Widens `count` adjacent elements. Bools become 0 or 1. Both this and chunk_store take subnormals
 * as zero if the thread's mode does. */
void chunk_load(Chunk *restrict chunk, frit_dtype dtype, const char *restrict data, int count);
/* Narrows, rounding floats and wrapping integers. */
void chunk_store(const Chunk *restrict chunk, frit_dtype dtype, char *restrict data, int count);

/* The meaning of OP_MAX and OP_MIN. */
static inline double real_max(double a, double b) {
    double larger = a > b ? a : b;
    return isnan(a) ? a : larger;
}

static inline double real_min(double a, double b) {
    double smaller = a < b ? a : b;
    return isnan(a) ? a : smaller;
}

/* An array whose elements lie evenly apart along each axis. Its type is known from elsewhere. */
typedef struct ArrayView {
    const char *data;
    int64_t strides[FRIT_MAX_RANK]; /* in elements */
} ArrayView;

ArrayView view_dense(const void *data, const Shape *shape);
bool view_is_dense(const ArrayView *view, const Shape *shape);
/* The strides of a view op other than a reshape, which is not empty, from those of its operand.
 * Returns how far its first element is from the operand's. */
int64_t view_strides(const Node *node, const int64_t *operand, int64_t *strides);
/* What a view op or a marker makes of its operand, which is dense if the node keeps its order. */
ArrayView view_through(const Node *node, const ArrayView *operand);
/* Writes the elements out in row-major order. */
void view_copy(const ArrayView *view, const Type *type, char *result);

static inline bool node_keeps_order(const Node *node) {
    return node->op == OP_RESHAPE || op_is(node->op, CLASS_MARKER) ||
           op_has(node->op, OP_COLLECTIVE);
}

static inline bool node_is_view(const Node *node) {
    return op_is(node->op, CLASS_VIEW) || node_keeps_order(node);
}

/* Steps through a shape in row-major order, and follows the matching element of a strided array.
 * Start with `position` zero and `offset` at the first element. */
typedef struct Cursor {
    Shape shape;
    int64_t strides[FRIT_MAX_RANK]; /* in elements, as is `offset` */
    int64_t position[FRIT_MAX_RANK];
    int64_t offset;
} Cursor;

/* Visits some axes of a strided array, with each joined to the one before if it continues it. It
 * has at least one axis. */
Cursor cursor_along(const Shape *shape, const int64_t *strides, AxisSet axes);

/* Moves `count` elements on, but not beyond the start of the next row. After the last element it is
 * back at the first. */
static inline void cursor_advance(Cursor *cursor, int64_t count) {
    for (int axis = cursor->shape.rank - 1; axis >= 0; axis--, count = 1) {
        if (cursor->position[axis] + count < cursor->shape.dims[axis]) {
            cursor->position[axis] += count;
            cursor->offset += count * cursor->strides[axis];
            return;
        }
        cursor->offset -= cursor->position[axis] * cursor->strides[axis];
        cursor->position[axis] = 0;
    }
}

/* Stores the offsets of the next elements, and moves past them. */
void cursor_list(Cursor *cursor, int64_t *offsets, int count);

/* chunk_load, of the next elements that a cursor visits in `data`. */
void chunk_read(Chunk *chunk, frit_dtype dtype, const char *data, Cursor *cursor, int count);
/* chunk_load, of the elements at these offsets from `data`. */
void chunk_pick(Chunk *chunk, frit_dtype dtype, const char *data, const int64_t *offsets,
                int count);

/* total[i] = total[i] combine terms[i] */
void interpret_accumulate(Op combine, frit_dtype dtype, char *total, const char *terms,
                          int64_t count);

/* The cases of interpret_node. The result is not empty. */
void interpret_elementwise(const Node *node, const ArrayView *operands, char *result);
void interpret_iota(const Node *node, char *result);
void interpret_complex(const Node *node, const void *const *parts, char *result);
void interpret_part(const Node *node, const void *const *operands, char *result);
void interpret_pad(const Node *node, const void *const *operands, char *result);
void interpret_concat(const Node *node, const void *const *pieces, char *result);
void interpret_gather(const Node *node, const void *const *operands, char *result);
void interpret_scatter(const Node *node, const void *const *operands, char *result);
void interpret_reduce(const Node *node, const void *const *operands, char *result);
void interpret_dot(const Node *node, const void *const *operands, char *result);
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
