/* Sorts, and the statistics and sets that rest on them. */
#include "ir/routine/routine.h"
#include "ops/array/array.h"

/* The first `count` along the axis, which is in range. */
static Node *sorted_along(Node *x, int axis, int mode, int64_t count) {
    int last = node_rank(x) - 1;
    return move_axis(build_sort(move_axis(x, axis, last), mode, count), last, axis);
}

static Node *sort(const char *name, Node *x, int axis, int mode) {
    OpCall call = CALL(name, x);
    if (!call.graph || !call_resolve_axis(&call, &axis, node_rank(x)))
        return NULL;
    return as_result(&call, sorted_along(x, axis, mode, x->type.shape.dims[axis]));
}

frit_value *frit_sort(frit_value *x, int axis, bool descending) {
    return sort("sort", x, axis, descending ? SORT_DESCENDS : 0);
}

frit_value *frit_argsort(frit_value *x, int axis, bool descending) {
    return sort("argsort", x, axis, SORT_GIVES_POSITIONS | (descending ? SORT_DESCENDS : 0));
}

frit_value *frit_top_k(frit_value *x, int64_t k, int axis, frit_value **positions) {
    OpCall call = CALL("top_k", x);
    Node *best = NULL;
    if (call.graph && call_resolve_axis(&call, &axis, node_rank(x)) &&
        call_require(&call, k >= 0 && k <= x->type.shape.dims[axis], FRIT_ERROR_VALUE,
                     "k must be between 0 and the length of the axis"))
        best = sorted_along(x, axis, SORT_DESCENDS | SORT_GIVES_POSITIONS, k);
    if (positions)
        *positions = best;
    return best ? as_result(&call, gather_along(x, best, axis)) : NULL;
}

/* ---- Quantiles ---- */

/* Begins a statistic of the call's first operand. Returns the sorted floats, with a column for
 * each result. */
static Node *sorted_columns(const OpCall *call, frit_axes axes, bool keepdims,
                            ReducedAxes *reduction) {
    if (!reduction_begin(call, axes, keepdims, reduction) ||
        !call_require(call, reduction->count, FRIT_ERROR_VALUE, "there is no element to choose"))
        return NULL;
    Node *rows = as_matrix(as_float_array(call->operands[0]), reduction->axes);
    return build_matrix_transpose(build_sort(rows, 0, reduction->count));
}

/* Ends one, whose `values` have a row for each position in `leading`. A NaN sorts last. */
static Node *statistic_end(const OpCall *call, const ReducedAxes *reduction, Node *columns,
                           Node *values, Shape leading) {
    Shape kept = reduction->keepdims ? shape_with_units(reduction->shape, reduction->axes)
                                     : shape_without(&reduction->shape, reduction->axes);
    if (!values || !call_check_rank(call, leading.rank + kept.rank))
        return NULL;
    Node *last =
        build_broadcast(slice_along(columns, 0, reduction->count - 1, 1), values->type.shape);
    for (int axis = 0; axis < kept.rank; axis++)
        leading.dims[leading.rank++] = kept.dims[axis];
    values = build_reshape(build_select(is_nan(last), last, values), leading);
    return as_made_from(values, call->operands, 1);
}

/* Halved first only where the sum overflows, since halving rounds a subnormal. */
static Node *midpoint(Node *a, Node *b) {
    Node *sum = add(a, b);
    return build_select(is_infinite(sum), add(scale(a, 0.5), scale(b, 0.5)), scale(sum, 0.5));
}

/* From the nearer end, so that it is exact at both and monotonic. Where the gap is not finite, a
 * weighted mean gives what is due. */
static Node *interpolated(Node *a, Node *b, Node *share) {
    Node *rest = subtract(ones_like(share), share);
    Node *gap = subtract(b, a);
    Node *usual = build_select(less(share, rest), add(a, multiply(gap, share)),
                               subtract(b, multiply(gap, rest)));
    Node *mean = add(masked(is_positive(rest), multiply(a, rest)),
                     masked(is_positive(share), multiply(b, share)));
    return build_select(is_finite(gap), usual, mean);
}

static Node *row_at(Node *columns, Op rounding, Node *place) {
    Node *index = build_cast(build_unary(rounding, place), FRIT_INT64);
    return build_gather(columns, &index, 1);
}

frit_value *frit_quantile(frit_value *x, frit_value *q, frit_axes axes, bool keepdims,
                          frit_quantile_method method) {
    OpCall call = CALL("quantile", x, q);
    ReducedAxes reduction;
    Node *columns = sorted_columns(&call, axes, keepdims, &reduction);
    if (!columns)
        return NULL;
    if ((unsigned)method > FRIT_QUANTILE_NEAREST)
        return call_fail(&call, FRIT_ERROR_VALUE, "no method has the number %d", (int)method);
    Node *levels = build_reshape(build_cast(q, FRIT_FLOAT64), FRIT_SHAPE(node_elements(q)));
    call_assert(&call,
                both(less_equal(zeros_like(levels), levels), less_equal(levels, ones_like(levels))),
                FRIT_ERROR_VALUE, "q is outside [0, 1]");
    Node *place = scale(levels, (double)(reduction.count - 1));
    Op rounding = method == FRIT_QUANTILE_HIGHER    ? OP_CEIL
                  : method == FRIT_QUANTILE_NEAREST ? OP_ROUND
                                                    : OP_FLOOR;
    Node *values = row_at(columns, rounding, place);
    if (method == FRIT_QUANTILE_MIDPOINT)
        values = midpoint(values, row_at(columns, OP_CEIL, place));
    if (method == FRIT_QUANTILE_LINEAR && values) {
        Node *share = build_cast(subtract(place, build_unary(OP_FLOOR, place)), values->type.dtype);
        values = interpolated(values, row_at(columns, OP_FLOOR, offset_by(place, 1)),
                              spread(share, values->type.shape, 1U << 1));
    }
    return statistic_end(&call, &reduction, columns, values, q->type.shape);
}

frit_value *frit_median(frit_value *x, frit_axes axes, bool keepdims) {
    OpCall call = CALL("median", x);
    ReducedAxes reduction;
    Node *columns = sorted_columns(&call, axes, keepdims, &reduction);
    if (!columns)
        return NULL;
    Node *middle = slice_along(columns, 0, reduction.count / 2, 1);
    if (reduction.count % 2 == 0)
        middle = midpoint(slice_along(columns, 0, reduction.count / 2 - 1, 1), middle);
    return statistic_end(&call, &reduction, columns, middle, FRIT_SCALAR);
}

/* ---- Results of a given size ---- */

static bool check_size(const OpCall *call, int64_t size) {
    return call_require(call, size >= 0 && size < MAX_ELEMENTS, FRIT_ERROR_VALUE,
                        "the size is negative or too large");
}

static Node *running_count(Node *flags) {
    return build_scan(SCAN_ADD, build_cast(flags, FRIT_INT64), 0);
}

/* The positions of the first `size` true flags of a vector, and after them its length. The others
 * are scattered to one spare place. */
static Node *true_positions(Node *flags, int64_t size) {
    Node *places = offset_by(running_count(flags), -1);
    if (!places)
        return NULL;
    places = build_select(flags, places, build_like(places, (double)size));
    Type type = {FRIT_INT64, FRIT_SHAPE(size + 1)};
    Node *blank = build_filled(flags->graph, type, (Scalar)node_elements(flags));
    Node *positions = build_iota(flags->graph, (Type){FRIT_INT64, flags->type.shape}, 0);
    return slice_along(build_scatter(OP_SELECT, blank, positions, &places, 1), 0, 0, size);
}

frit_value *frit_nonzero(frit_value *x, int64_t size, int64_t filler) {
    OpCall call = CALL("nonzero", x);
    if (!check_size(&call, size) ||
        !call_require(&call, node_rank(x), FRIT_ERROR_VALUE, "a scalar has no indices"))
        return NULL;
    Node *flags = build_reshape(build_cast(x, FRIT_BOOL), FRIT_SHAPE(node_elements(x)));
    Node *rest = true_positions(flags, size);
    Node *exists = less(rest, build_like(rest, (double)node_elements(x)));
    Node *fillers = build_filled(call.graph, (Type){FRIT_INT64, FRIT_SHAPE(size)}, (Scalar)filler);
    Node *indices[FRIT_MAX_RANK];
    for (int axis = node_rank(x) - 1; axis >= 0; axis--) {
        Node *extent = build_like(rest, (double)x->type.shape.dims[axis]);
        indices[axis] =
            build_select(exists, axis ? build_binary(OP_REM, rest, extent) : rest, fillers);
        rest = divide(rest, extent);
    }
    return frit_stack(indices, node_rank(x), 0);
}

/* By the real parts, and among equal ones by the imaginary parts. */
static Node *lexical_order(Node *z, int64_t length) {
    Node *minor = build_sort(imag_part(z), SORT_GIVES_POSITIONS, length);
    Node *major = build_sort(build_gather(real_part(z), &minor, 1), SORT_GIVES_POSITIONS, length);
    return build_gather(minor, &major, 1);
}

frit_unique_parts frit_unique(frit_value *x, int64_t size) {
    OpCall call = CALL("unique", x);
    if (!check_size(&call, size))
        return (frit_unique_parts){0};
    int64_t length = node_elements(x);
    Node *flat = build_reshape(x, FRIT_SHAPE(length));
    Node *order = node_is_complex(x) ? lexical_order(flat, length)
                                     : build_sort(flat, SORT_GIVES_POSITIONS, length);
    Node *sorted = node_is_complex(x) ? build_gather(flat, &order, 1) : build_sort(flat, 0, length);
    int64_t gaps = max64(length - 1, 0);
    Node *differs = not_equal(slice_along(sorted, 0, 0, gaps), slice_along(sorted, 0, 1, gaps));
    Node *is_first = pad_along(differs, true, 0, 1, length);

    Node *bounds = true_positions(is_first, size + 1);
    Node *starts = slice_along(bounds, 0, 0, size);
    Node *counts = subtract(slice_along(bounds, 0, 1, size), starts);
    starts = masked(is_positive(counts), starts);
    Node *inverse = build_scatter(OP_SELECT, zeros_like(order),
                                  offset_by(running_count(is_first), -1), &order, 1);
    frit_unique_parts parts = {as_result(&call, build_gather(sorted, &starts, 1)),
                               build_gather(order, &starts, 1),
                               build_reshape(inverse, x->type.shape), counts};
    return call.graph->status ? (frit_unique_parts){0} : parts;
}
