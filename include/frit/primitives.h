/* Ops with XLA's meaning, for programs from JAX and Nx. StableHLO's specification defines each.
 *
 * Unlike those of frit/ops.h, they do not promote, broadcast or wrap indices, and none can fail a
 * call. Ownership, errors and threads are as there. A list of values that an op replaces is set to
 * NULL by a failure. */
#ifndef FRIT_PRIMITIVES_H
#define FRIT_PRIMITIVES_H

#include <frit/graph.h>

/* A function that an op traces, perhaps several times, and in the graph of its operands. It may use
 * values from outside, and must store every result. */
typedef struct frit_xla_body {
    void (*trace)(frit_value *const *arguments, frit_value **results, void *user);
    void *user;
} frit_xla_body;

/* ---- Elementwise ---- */

/* By StableHLO's name, such as "add", "shift_right_logical" or "clamp"; or by CHLO's, for acos,
 * acosh, asin, asinh, atan, atanh, cosh, digamma, erf, erf_inv, erfc, lgamma and sinh. The operands
 * have one shape, but the bounds of "clamp" and the condition of "select" may be scalars. An
 * integer divided by zero has all bits set, and is its own remainder. */
FRIT_API frit_value *frit_xla_elementwise(const char *name, frit_value *const *operands, int count);

typedef enum frit_xla_relation {
    FRIT_XLA_EQ,
    FRIT_XLA_NE,
    FRIT_XLA_GE,
    FRIT_XLA_GT,
    FRIT_XLA_LE,
    FRIT_XLA_LT,
} frit_xla_relation;

/* The total order of floats is -NaN, -inf, ..., -0, 0, ..., inf, NaN. Complex numbers are ordered
 * by their real parts, and then their imaginary ones. */
FRIT_API frit_value *frit_xla_compare(frit_value *a, frit_value *b, frit_xla_relation relation,
                                      bool in_total_order);

/* A complex number that becomes real loses its imaginary part. */
FRIT_API frit_value *frit_xla_convert(frit_value *x, frit_dtype dtype);
/* A narrower type adds a last axis, and a wider one takes it away. */
FRIT_API frit_value *frit_xla_bitcast_convert(frit_value *x, frit_dtype dtype);
FRIT_API frit_value *frit_xla_reduce_precision(frit_value *x, int exponent_bits, int mantissa_bits);

/* ---- Layout and indexing. A plain array has an entry for each axis of `x`. ---- */

/* Axis i of `x` becomes `axes.axes[i]`. */
FRIT_API frit_value *frit_xla_broadcast_in_dim(frit_value *x, frit_shape shape, frit_axes axes);
/* Padding at an edge may be negative, and then cuts. */
FRIT_API frit_value *frit_xla_pad(frit_value *x, frit_value *filler, const int64_t *low,
                                  const int64_t *high, const int64_t *interior);

/* The starts are integer scalars, which are clamped so that the whole slice is inside `x`. */
FRIT_API frit_value *frit_xla_dynamic_slice(frit_value *x, frit_value *const *starts,
                                            frit_shape sizes);
FRIT_API frit_value *frit_xla_dynamic_update_slice(frit_value *x, frit_value *update,
                                                   frit_value *const *starts);

/* How indices pick windows of an array. The comments give StableHLO's names for a gather. */
typedef struct frit_xla_indexing {
    frit_axes window_axes;      /* offset_dims: of the result, or of the updates */
    frit_axes collapsed_axes;   /* collapsed_slice_dims */
    frit_axes indexed_axes;     /* start_index_map */
    frit_axes array_batch_axes; /* operand_batching_dims */
    frit_axes index_batch_axes; /* start_indices_batching_dims */
    int index_vector_axis;      /* index_vector_dim */
    bool is_unique;             /* a promise that no two windows of a scatter overlap */
} frit_xla_indexing;

/* The start of each window is clamped, as for a dynamic slice. */
FRIT_API frit_value *frit_xla_gather(frit_value *x, frit_value *indices,
                                     const frit_xla_indexing *indexing, frit_shape sizes);

/* Replaces `count` arrays. A window that is not wholly inside them is dropped. The body takes a
 * scalar of each array and then one of each update, and gives the new scalars. */
FRIT_API void frit_xla_scatter(frit_value **arrays, frit_value *const *updates, int count,
                               frit_value *indices, const frit_xla_indexing *indexing,
                               frit_xla_body body);

/* ---- Products. `dtype` is that of the result, and the operands may have others. ---- */

typedef struct frit_xla_contraction {
    frit_axes batch_axes[2], summed_axes[2]; /* of the left operand, and of the right */
} frit_xla_contraction;

FRIT_API frit_value *frit_xla_dot_general(frit_value *a, frit_value *b,
                                          const frit_xla_contraction *contraction,
                                          frit_dtype dtype);

/* A window along one axis. The array is dilated, and then padded. Nothing has a default. */
typedef struct frit_xla_window {
    int64_t size, stride, dilation, base_dilation, low, high;
} frit_xla_window;

/* Each list has the batch axis, the feature axis and then the spatial ones. The kernel's output
 * features stand for its batch. */
typedef struct frit_xla_convolving {
    frit_axes input_axes, kernel_axes, output_axes;
    frit_xla_window windows[FRIT_MAX_RANK]; /* by spatial axis; the kernel gives their sizes */
    int64_t feature_groups, batch_groups;
} frit_xla_convolving;

FRIT_API frit_value *frit_xla_convolution(frit_value *x, frit_value *kernel,
                                          const frit_xla_convolving *convolving, frit_dtype dtype);

/* ---- Reductions ----
 *
 * They replace `count` arrays of one shape, each with an initial scalar of its type. The body takes
 * a scalar for each array, twice over, and gives one for each. It must be associative. */

FRIT_API void frit_xla_reduce(frit_value **arrays, frit_value *const *initial, int count,
                              frit_axes axes, frit_xla_body body);
/* With a window for each axis. Padding and holes hold the initial values. */
FRIT_API void frit_xla_reduce_window(frit_value **arrays, frit_value *const *initial, int count,
                                     const frit_xla_window *windows, frit_xla_body body);

/* In each window of `x`, `select` takes the element chosen so far and the next, and says whether to
 * keep the first. `scatter` then combines that window's element of `source` into the chosen place
 * of an array that starts as `initial`. No window has a base dilation. */
FRIT_API frit_value *frit_xla_select_and_scatter(frit_value *x, frit_value *source,
                                                 frit_value *initial,
                                                 const frit_xla_window *windows,
                                                 frit_xla_body select, frit_xla_body scatter);

/* ---- Order ---- */

/* Replaces `count` arrays of one shape, stably. The comparator takes two scalars of each array in
 * turn, and says whether the first ones go before the second. */
FRIT_API void frit_xla_sort(frit_value **arrays, int count, int axis, frit_xla_body comparator);

/* The `k` greatest along the last axis in the total order, and their int32 positions. */
FRIT_API frit_value *frit_xla_top_k(frit_value *x, int64_t k, frit_value **positions);

/* ---- Control flow ---- */

/* Replaces the carry. Both bodies take it: the condition gives a bool scalar, and the step the next
 * carry. A loop that counts up to a constant becomes a scan, with the results that it stacks. */
FRIT_API void frit_xla_while(frit_graph *graph, frit_value **carry, int count,
                             frit_xla_body condition, frit_xla_body step);

/* Runs one branch, or the last if the integer scalar is out of range. They take no arguments. */
FRIT_API void frit_xla_case(frit_value *index, const frit_xla_body *branches, int branch_count,
                            frit_value **results, int result_count);

/* ---- Random bits ---- */

typedef enum frit_xla_generator { FRIT_XLA_PHILOX, FRIT_XLA_THREEFRY } frit_xla_generator;

/* Integers with XLA's bits. It replaces the state, which is a uint64[2] or a uint64[3]. */
FRIT_API frit_value *frit_xla_rng_bit_generator(frit_value **state, frit_xla_generator generator,
                                                frit_dtype dtype, frit_shape shape);

#endif
