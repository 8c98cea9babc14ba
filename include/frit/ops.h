/* Array operations, named and defined as in the Python array API standard.
 *
 * Each adds to the graph of its operands and returns a value that the graph owns, or fails the
 * graph and returns NULL, as frit/graph.h describes. Operands are broadcast and promoted as in
 * NumPy 2, except that integers which meet a float take its type, and that a float which is made
 * from integers and host numbers alone is weak: it is held in float64, and takes the type of the
 * float array that it meets.
 * Negative axes and indices count from the end. Arrays passed by pointer are not kept. */
#ifndef FRIT_OPS_H
#define FRIT_OPS_H

#include <frit/graph.h>

/* Host numbers: weakly typed scalars, which take the type of the array that they meet. An integer
 * that does not fit that type is FRIT_ERROR_OVERFLOW, except in a comparison, which is exact. An
 * elementwise function of host numbers alone is computed in 64 bits, and is a host number too. */
FRIT_API frit_value *frit_complex_number(frit_graph *graph, double re, double im);
FRIT_API frit_value *frit_float(frit_graph *graph, double number);
FRIT_API frit_value *frit_int(frit_graph *graph, int64_t number);
FRIT_API frit_value *frit_bool(frit_graph *graph, bool truth);

/* ---- Element types ---- */

/* The result is never weakly typed. Floats become integers toward zero, saturating. A complex
 * value can become only a complex one or a bool. */
FRIT_API frit_value *frit_astype(frit_value *x, frit_dtype dtype);

/* A scalar as a host number: weakly typed, and widened to complex128, float64 or int64 unless it is
 * a bool. */
FRIT_API frit_value *frit_as_number(frit_value *x);

/* An array of any type and rank as a weak float, or a weak complex array if it is complex. */
FRIT_API frit_value *frit_as_weak(frit_value *x);

/* The same bits as another type of number of the same size. */
FRIT_API frit_value *frit_bitcast(frit_value *x, frit_dtype dtype);

/* The type in which arrays of types `a` and `b` are combined. It needs no graph. */
FRIT_API frit_status frit_promote_types(frit_dtype a, frit_dtype b, frit_dtype *result);

/* ---- Creation ---- */

/* A copy of the row-major `data`. */
FRIT_API frit_value *frit_constant(frit_graph *graph, frit_dtype dtype, frit_shape shape,
                                   const void *data);
FRIT_API frit_value *frit_zeros(frit_graph *graph, frit_dtype dtype, frit_shape shape);
FRIT_API frit_value *frit_ones(frit_graph *graph, frit_dtype dtype, frit_shape shape);
/* `filler`, converted and broadcast. */
FRIT_API frit_value *frit_full(frit_value *filler, frit_dtype dtype, frit_shape shape);

/* Each element's position along `axis`. */
FRIT_API frit_value *frit_iota(frit_graph *graph, frit_dtype dtype, frit_shape shape, int axis);
/* For an integer type, `start` and `step` are whole numbers. */
FRIT_API frit_value *frit_arange(frit_graph *graph, frit_dtype dtype, double start, double stop,
                                 double step);
FRIT_API frit_value *frit_linspace(frit_graph *graph, frit_dtype dtype, double start, double stop,
                                   int64_t count, bool endpoint);

/* `diagonal` is 0 for the main one, and positive above it. */
FRIT_API frit_value *frit_eye(frit_graph *graph, frit_dtype dtype, int64_t rows, int64_t columns,
                              int64_t diagonal);
FRIT_API frit_value *frit_tril(frit_value *x, int64_t diagonal);
FRIT_API frit_value *frit_triu(frit_value *x, int64_t diagonal);

/* ---- Elementwise functions ---- */

/* Integers wrap, and give 0 when divided by zero. The remainder has the sign of the divisor. An
 * integer to a negative power is an error. */
FRIT_API frit_value *frit_add(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_subtract(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_multiply(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_floor_divide(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_remainder(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_pow(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_negative(frit_value *x);
FRIT_API frit_value *frit_positive(frit_value *x);
FRIT_API frit_value *frit_abs(frit_value *x);
FRIT_API frit_value *frit_sign(frit_value *x);
FRIT_API frit_value *frit_square(frit_value *x);

/* NaN if an operand is. Either bound of frit_clip may be NULL, for none. */
FRIT_API frit_value *frit_maximum(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_minimum(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_clip(frit_value *x, frit_value *low, frit_value *high);

/* Integers are returned as they are. frit_round takes ties to even. */
FRIT_API frit_value *frit_floor(frit_value *x);
FRIT_API frit_value *frit_ceil(frit_value *x);
FRIT_API frit_value *frit_trunc(frit_value *x);
FRIT_API frit_value *frit_round(frit_value *x);

/* These give a weak float for integers and bools. */
FRIT_API frit_value *frit_divide(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_reciprocal(frit_value *x);
FRIT_API frit_value *frit_sqrt(frit_value *x);
FRIT_API frit_value *frit_exp(frit_value *x);
FRIT_API frit_value *frit_expm1(frit_value *x);
FRIT_API frit_value *frit_log(frit_value *x);
FRIT_API frit_value *frit_log1p(frit_value *x);
FRIT_API frit_value *frit_log2(frit_value *x);
FRIT_API frit_value *frit_log10(frit_value *x);
FRIT_API frit_value *frit_sin(frit_value *x);
FRIT_API frit_value *frit_cos(frit_value *x);
FRIT_API frit_value *frit_tan(frit_value *x);
FRIT_API frit_value *frit_asin(frit_value *x);
FRIT_API frit_value *frit_acos(frit_value *x);
FRIT_API frit_value *frit_atan(frit_value *x);
FRIT_API frit_value *frit_sinh(frit_value *x);
FRIT_API frit_value *frit_cosh(frit_value *x);
FRIT_API frit_value *frit_tanh(frit_value *x);
FRIT_API frit_value *frit_asinh(frit_value *x);
FRIT_API frit_value *frit_acosh(frit_value *x);
FRIT_API frit_value *frit_atanh(frit_value *x);
FRIT_API frit_value *frit_erf(frit_value *x);
FRIT_API frit_value *frit_atan2(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_hypot(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_logaddexp(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_copysign(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_nextafter(frit_value *a, frit_value *b);

/* The first joins two real parts. The others take real arrays too, and frit_angle is atan2 of the
 * parts. The functions above that the standard defines for complex numbers take those as well, with
 * the branch cuts of C; frit_abs then gives a real array. */
FRIT_API frit_value *frit_complex(frit_value *re, frit_value *im);
FRIT_API frit_value *frit_real(frit_value *z);
FRIT_API frit_value *frit_imag(frit_value *z);
FRIT_API frit_value *frit_conj(frit_value *z);
FRIT_API frit_value *frit_angle(frit_value *z);

/* These give bools. */
FRIT_API frit_value *frit_equal(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_not_equal(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_less(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_less_equal(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_greater(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_greater_equal(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_isnan(frit_value *x);
FRIT_API frit_value *frit_isinf(frit_value *x);
FRIT_API frit_value *frit_isfinite(frit_value *x);
FRIT_API frit_value *frit_signbit(frit_value *x);
FRIT_API frit_value *frit_logical_not(frit_value *x);
FRIT_API frit_value *frit_logical_and(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_logical_or(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_logical_xor(frit_value *a, frit_value *b);

/* A shift by a negative count, or by the width or more, moves every bit out. */
FRIT_API frit_value *frit_bitwise_invert(frit_value *x);
FRIT_API frit_value *frit_bitwise_and(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_bitwise_or(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_bitwise_xor(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_bitwise_left_shift(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_bitwise_right_shift(frit_value *a, frit_value *b);

FRIT_API frit_value *frit_where(frit_value *condition, frit_value *if_true, frit_value *if_false);

/* The functions of this section but frit_clip, by number, for bindings. Names lack the prefix
 * "frit_". Numbers run from 0 and may change between versions. For a number or name that is no
 * function's, the name is NULL, the arity 0 and the number -1. Any thread may look them up. */
FRIT_API int frit_elementwise_count(void);
FRIT_API const char *frit_elementwise_name(int function);
FRIT_API int frit_elementwise_arity(int function);
FRIT_API int frit_elementwise_find(const char *name);
FRIT_API frit_value *frit_elementwise_apply(int function, frit_value *const *operands, int count);

/* ---- Shapes ---- */

FRIT_API frit_value *frit_broadcast_to(frit_value *x, frit_shape shape);
/* The shape that `a` and `b` broadcast to. It needs no graph. */
FRIT_API frit_status frit_broadcast_shapes(frit_shape a, frit_shape b, frit_shape *result);

/* One extent may be -1, for whatever is left. */
FRIT_API frit_value *frit_reshape(frit_value *x, frit_shape shape);
/* `axes` are positions in the result. */
FRIT_API frit_value *frit_expand_dims(frit_value *x, frit_axes axes);
/* FRIT_ALL_AXES removes every axis of extent 1. */
FRIT_API frit_value *frit_squeeze(frit_value *x, frit_axes axes);

/* FRIT_ALL_AXES reverses the order of the axes. */
FRIT_API frit_value *frit_permute_dims(frit_value *x, frit_axes axes);
FRIT_API frit_value *frit_moveaxis(frit_value *x, frit_axes source, frit_axes destination);
FRIT_API frit_value *frit_matrix_transpose(frit_value *x);

FRIT_API frit_value *frit_flip(frit_value *x, frit_axes axes);
/* One shift for each of `axes`. FRIT_ALL_AXES takes one shift, and rolls `x` as if it were flat. */
FRIT_API frit_value *frit_roll(frit_value *x, const int64_t *shifts, frit_axes axes);
FRIT_API frit_value *frit_tile(frit_value *x, frit_shape repetitions);
FRIT_API frit_value *frit_repeat(frit_value *x, int64_t repetitions, int axis);

FRIT_API frit_value *frit_concat(frit_value *const *pieces, int count, int axis);
FRIT_API frit_value *frit_stack(frit_value *const *pieces, int count, int axis);
/* `before` and `after` have a width for each axis. `filler` is a scalar. */
FRIT_API frit_value *frit_pad(frit_value *x, frit_shape before, frit_shape after,
                              frit_value *filler);

/* How frit_extend continues 1 2 3. */
typedef enum frit_border {
    FRIT_BORDER_EDGE,      /* 1 1 | 1 2 3 | 3 3 */
    FRIT_BORDER_REFLECT,   /* 3 2 | 1 2 3 | 2 1 */
    FRIT_BORDER_SYMMETRIC, /* 2 1 | 1 2 3 | 3 2 */
    FRIT_BORDER_WRAP,      /* 2 3 | 1 2 3 | 1 2 */
} frit_border;

/* Pads `x` with its own elements, to any width. An empty axis cannot be extended. */
FRIT_API frit_value *frit_extend(frit_value *x, frit_shape before, frit_shape after,
                                 frit_border border);

/* ---- Indexing ---- */

/* Python's start:stop:step. Bounds past an end are moved to it, so INT64_MIN and INT64_MAX serve as
 * open ends. */
typedef struct frit_range {
    int64_t start;
    int64_t stop;
    int64_t step;
} frit_range;

/* `ranges` apply to the first `count` axes. The second and third give a copy of `x` in which
 * `values`, broadcast and converted to the type of `x`, replace or are added to that part. */
FRIT_API frit_value *frit_slice(frit_value *x, const frit_range *ranges, int count);
FRIT_API frit_value *frit_slice_set(frit_value *x, const frit_range *ranges, int count,
                                    frit_value *values);
FRIT_API frit_value *frit_slice_add(frit_value *x, const frit_range *ranges, int count,
                                    frit_value *values);

/* In the rest, indices have any integer type. One that is out of range makes the call of the
 * compiled program fail with FRIT_ERROR_INDEX. */
FRIT_API frit_value *frit_take(frit_value *x, frit_value *indices, int axis);
FRIT_API frit_value *frit_take_along_axis(frit_value *x, frit_value *indices, int axis);

/* NumPy's x[i, j, ...], where `count` arrays, broadcast together, index the first axes. The
 * scatters give a changed copy of `x`, as above. Of values set at one position, the last wins. */
FRIT_API frit_value *frit_gather(frit_value *x, frit_value *const *indices, int count);
FRIT_API frit_value *frit_scatter_set(frit_value *x, frit_value *const *indices, int count,
                                      frit_value *values);
FRIT_API frit_value *frit_scatter_add(frit_value *x, frit_value *const *indices, int count,
                                      frit_value *values);

/* One entry between the brackets of NumPy's x[...]. */
typedef enum frit_subscript_kind {
    FRIT_SUBSCRIPT_POSITION, /* an integer known now; one out of range fails the graph */
    FRIT_SUBSCRIPT_RANGE,
    FRIT_SUBSCRIPT_ARRAY, /* integers of any rank, or a mask of bools */
    FRIT_SUBSCRIPT_NEW_AXIS,
    FRIT_SUBSCRIPT_ELLIPSIS,
} frit_subscript_kind;

/* Only the field that `kind` names is read. */
typedef struct frit_subscript {
    frit_subscript_kind kind;
    int64_t position;
    frit_range range;
    frit_value *array;
} frit_subscript;

/* NumPy's x[subscripts]. The arrays are broadcast together, and their axes take their place in the
 * result if arrays and positions are all adjacent, or else come first. A mask is
 * FRIT_ERROR_UNSUPPORTED, since the shape would depend on the data. */
FRIT_API frit_value *frit_index(frit_value *x, const frit_subscript *subscripts, int count);

typedef enum frit_change {
    FRIT_CHANGE_SET,
    FRIT_CHANGE_ADD,
    FRIT_CHANGE_MULTIPLY,
    FRIT_CHANGE_MIN,
    FRIT_CHANGE_MAX,
} frit_change;

/* A copy of `x` in which x[subscripts] is combined with `values`, broadcast and converted to the
 * type of `x`. Of duplicate indices each is combined in turn, so the last that is set wins. A
 * mask must be the only array, and `values` may not vary over the elements that it picks. */
FRIT_API frit_value *frit_index_change(frit_value *x, const frit_subscript *subscripts, int count,
                                       frit_change change, frit_value *values);

/* ---- Searching ---- */

/* The int64 places at which `values` would go into the ascending vector `sorted`: before equal
 * elements, or with `after_equal` behind them. NaN sorts last. */
FRIT_API frit_value *frit_searchsorted(frit_value *sorted, frit_value *values, bool after_equal);

/* Whether each element of `x` equals one of `members`. Every pair is compared. */
FRIT_API frit_value *frit_isin(frit_value *x, frit_value *members);

/* The int64[rank, size] indices of the first `size` elements that are not zero, in row-major order.
 * If there are fewer, the rest are `filler`. */
FRIT_API frit_value *frit_nonzero(frit_value *x, int64_t size, int64_t filler);

/* The least `size` distinct elements of `x`, ascending. Each NaN is distinct. If there are fewer,
 * the rest have a count of 0, and repeat the first value and index. */
typedef struct frit_unique_parts {
    frit_value *values;
    frit_value *indices; /* the row-major position at which each first occurs */
    frit_value *inverse; /* for each element of `x`, its place among all the distinct ones */
    frit_value *counts;
} frit_unique_parts;

FRIT_API frit_unique_parts frit_unique(frit_value *x, int64_t size);

/* ---- Sorting ---- */

/* Sorts are stable in both directions. NaN is above every number, and the zeros are equal. */
FRIT_API frit_value *frit_sort(frit_value *x, int axis, bool descending);
/* The int64 positions in `x` of what frit_sort gives. */
FRIT_API frit_value *frit_argsort(frit_value *x, int axis, bool descending);
/* The first `k` of a descending sort. Unless `positions` is NULL, it receives theirs. */
FRIT_API frit_value *frit_top_k(frit_value *x, int64_t k, int axis, frit_value **positions);

/* What a quantile is that falls between two elements. */
typedef enum frit_quantile_method {
    FRIT_QUANTILE_LINEAR,
    FRIT_QUANTILE_LOWER,
    FRIT_QUANTILE_HIGHER,
    FRIT_QUANTILE_MIDPOINT,
    FRIT_QUANTILE_NEAREST,
} frit_quantile_method;

/* Floats, which are NaN where an element is. The axes of `q` come first in the result. A `q`
 * outside [0, 1] makes the call of the compiled program fail. */
FRIT_API frit_value *frit_quantile(frit_value *x, frit_value *q, frit_axes axes, bool keepdims,
                                   frit_quantile_method method);
FRIT_API frit_value *frit_median(frit_value *x, frit_axes axes, bool keepdims);

/* ---- Reductions ---- */

/* With `keepdims`, the reduced axes stay, with extent 1. Sums and products of integers and bools
 * have 64 bits. The greatest or least of nothing is an error. */
FRIT_API frit_value *frit_sum(frit_value *x, frit_axes axes, bool keepdims);
FRIT_API frit_value *frit_prod(frit_value *x, frit_axes axes, bool keepdims);
FRIT_API frit_value *frit_max(frit_value *x, frit_axes axes, bool keepdims);
FRIT_API frit_value *frit_min(frit_value *x, frit_axes axes, bool keepdims);
FRIT_API frit_value *frit_mean(frit_value *x, frit_axes axes, bool keepdims);
FRIT_API frit_value *frit_all(frit_value *x, frit_axes axes, bool keepdims);
FRIT_API frit_value *frit_any(frit_value *x, frit_axes axes, bool keepdims);
FRIT_API frit_value *frit_count_nonzero(frit_value *x, frit_axes axes, bool keepdims);

/* These divide by the number of elements less `correction`. */
FRIT_API frit_value *frit_var(frit_value *x, frit_axes axes, bool keepdims, double correction);
FRIT_API frit_value *frit_std(frit_value *x, frit_axes axes, bool keepdims, double correction);

/* The int64 position of the first extreme element or NaN, counted row-major over `axes`. */
FRIT_API frit_value *frit_argmax(frit_value *x, frit_axes axes, bool keepdims);
FRIT_API frit_value *frit_argmin(frit_value *x, frit_axes axes, bool keepdims);

/* With `include_initial`, the result starts with 0 or 1 and is one longer. */
FRIT_API frit_value *frit_cumulative_sum(frit_value *x, int axis, bool include_initial);
FRIT_API frit_value *frit_cumulative_prod(frit_value *x, int axis, bool include_initial);
/* These keep the type. From a NaN on, all is NaN. */
FRIT_API frit_value *frit_cummax(frit_value *x, int axis);
FRIT_API frit_value *frit_cummin(frit_value *x, int axis);
/* log(cumulative_sum(exp(x))), with no overflow. */
FRIT_API frit_value *frit_logcumsumexp(frit_value *x, int axis);

/* Replaces each of the `later` arrays by its combination with the `earlier` ones. All have the same
 * extent along the scan's axis, and each must keep its type. */
typedef void (*frit_scan_operator)(frit_value *const *earlier, frit_value **later, int count,
                                   void *user);

/* Replaces the arrays by their running combination under an associative operator, which is called
 * about 2 log2(n) times. With `reverse` it runs from the end. After a failure all are NULL. */
FRIT_API void frit_associative_scan(frit_scan_operator combine, void *user, frit_value **arrays,
                                    int count, int axis, bool reverse);

/* Differences of neighbours, taken `order` times. */
FRIT_API frit_value *frit_diff(frit_value *x, int axis, int order);

/* NumPy's `gradient` along one axis: the slope at each sample, to second order inside, and to
 * `edge_order`, 1 or 2, at the ends. `spacing` is a scalar, or a vector of the samples' places. */
FRIT_API frit_value *frit_finite_difference(frit_value *x, frit_value *spacing, int axis,
                                            int edge_order);

/* ---- Statistics. Weights may be NULL ---- */

/* The covariances of the rows of a matrix, whose columns are observations. The two kinds of weight
 * are NumPy's `fweights` and `aweights`, and `correction` is as for frit_var. */
FRIT_API frit_value *frit_cov(frit_value *x, frit_value *frequencies, frit_value *importances,
                              double correction);

/* How often each integer from 0 to below `length` occurs in `x`, as int64; or the sum of its
 * weights, which have the shape of `x`. Any other integer is FRIT_ERROR_INDEX in the call. */
FRIT_API frit_value *frit_bincount(frit_value *x, frit_value *weights, int64_t length);

/* The same for the bins between ascending `edges`. A bin has its lower edge, and the last has both.
 * Other elements are left out. With `density`, the result is scaled to have an integral of 1. */
FRIT_API frit_value *frit_histogram(frit_value *x, frit_value *edges, frit_value *weights,
                                    bool density);

/* The edges of equal bins between two scalars, or if both are NULL, between the extremes of `x`. */
FRIT_API frit_value *frit_histogram_edges(frit_value *x, int64_t bins, frit_value *low,
                                          frit_value *high);

/* ---- Products ---- */

FRIT_API frit_value *frit_matmul(frit_value *a, frit_value *b);
FRIT_API frit_value *frit_vecdot(frit_value *a, frit_value *b, int axis);
/* Of square matrices. A negative power is one of frit_inv. */
FRIT_API frit_value *frit_matrix_power(frit_value *x, int64_t power);

/* Of two vectors: result[p] is the sum of x[p + t - before] * taps[t], over the t that fall inside
 * `x`. The taps start `before` elements ahead of it, and stop `after` past its end. Each margin is
 * below the number of taps, which is at most the length of `x`. */
FRIT_API frit_value *frit_correlate(frit_value *x, frit_value *taps, int64_t before, int64_t after);
/* Sums over pairs of axes. The result has the other axes of `a`, then those of `b`. */
FRIT_API frit_value *frit_tensordot(frit_value *a, frit_value *b, frit_axes a_axes,
                                    frit_axes b_axes);

/* NumPy's einsum of up to 64 operands, as in "bij,bjk->bik", "ii" or "...i,...i". They are
 * contracted in pairs, the pair that saves the most memory first. */
FRIT_API frit_value *frit_einsum(const char *equation, frit_value *const *operands, int count);

#endif
