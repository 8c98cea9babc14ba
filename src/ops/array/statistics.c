/* Covariances, and counts of the elements that fall in bins. */
#include "ops/array/array.h"

#include <inttypes.h>

static Node *observation_weights(const OpCall *call, Node *weights, Type row) {
    if (!weights)
        return NULL;
    if (!shape_equal(&weights->type.shape, &row.shape))
        return call_fail(call, FRIT_ERROR_VALUE, "there must be one weight for each observation");
    weights = convert(call, weights, row.dtype);
    call_assert(call, is_not(is_negative(weights)), FRIT_ERROR_VALUE, "a weight is negative");
    return weights;
}

frit_value *frit_cov(frit_value *x, frit_value *frequencies, frit_value *importances,
                     double correction) {
    OpCall call = call_begin_optional("cov", (Node *[]){x, frequencies, importances}, 1, 3);
    if (!call.graph || !call_require(&call, node_rank(x) == 2, FRIT_ERROR_VALUE,
                                     "the data must be [variables, observations]"))
        return NULL;
    Shape shape = x->type.shape;
    frit_dtype dtype = common_float_dtype(call.operands, call.count);
    Type row = {dtype_real(dtype), FRIT_SHAPE(shape.dims[1])};
    frequencies = observation_weights(&call, frequencies, row);
    importances = observation_weights(&call, importances, row);
    if (frequencies)
        call_assert(&call, equal(build_unary(OP_ROUND, frequencies), frequencies), FRIT_ERROR_TYPE,
                    "a frequency is not a whole number");
    Node *weights = combine_optional(OP_MUL, frequencies, importances);
    Node *each = spread(build_cast(weights, dtype), shape, 1U << 0);
    Node *total = weights
                      ? reduce_all(OP_ADD, weights)
                      : build_like(build_scalar(call.graph, row.dtype, 0), (double)shape.dims[1]);
    x = convert(&call, x, dtype);
    Node *sums = build_reduce(OP_ADD, combine_optional(OP_MUL, x, each), 1U << 1);
    Node *deviations = subtract(x, spread(divide(sums, spread_like(total, sums)), shape, 1U << 1));
    Node *products = build_dot(
        deviations, build_matrix_transpose(conjugate(combine_optional(OP_MUL, deviations, each))));
    Node *lost = importances ? divide(reduce_all(OP_ADD, multiply(weights, importances)), total)
                             : ones_like(total);
    Node *freedom = at_least(subtract(total, scale(lost, correction)), 0);
    return as_result(&call, divide(products, spread_like(freedom, products)));
}

/* The total weight, or the number, of the elements at each of `length` int64 places. */
static Node *tally(const OpCall *call, Node *places, Node *weights, int64_t length) {
    if (!places)
        return NULL;
    if (weights && !shape_equal(&weights->type.shape, &places->type.shape))
        return call_fail(call, FRIT_ERROR_VALUE, "there must be one weight for each element");
    Type totals = {weights ? accumulator_dtype(weights->type.dtype) : FRIT_INT64,
                   FRIT_SHAPE(length)};
    if (!call_check_type(call, totals))
        return NULL;
    Node *amounts = weights ? convert(call, weights, totals.dtype) : ones_like(places);
    Node *zeros = build_filled(call->graph, totals, 0);
    return length ? build_scatter(OP_ADD, zeros, amounts, &places, 1) : zeros;
}

frit_value *frit_bincount(frit_value *x, frit_value *weights, int64_t length) {
    OpCall call = call_begin_optional("bincount", (Node *[]){x, weights}, 1, 2);
    if (!call.graph || !call_require(&call, dtype_is(x->type.dtype, KIND_INTEGER | KIND_BOOL),
                                     FRIT_ERROR_TYPE, "the elements must be integers"))
        return NULL;
    Node *places = build_cast(as_array(x), FRIT_INT64);
    call_assert(&call, is_in_range(places, length), FRIT_ERROR_INDEX,
                "an element is out of range for %" PRId64 " bins", length);
    return as_result(&call, tally(&call, places, weights, length));
}

frit_value *frit_histogram_edges(frit_value *x, int64_t bins, frit_value *low, frit_value *high) {
    OpCall call = call_begin_optional("histogram", (Node *[]){x, low, high}, 1, 3);
    if (!call_require(&call, bins > 0 && bins < MAX_ELEMENTS, FRIT_ERROR_VALUE,
                      "the number of bins must be from 1 to 2^48") ||
        !call_require(&call, low ? high && !node_rank(low) && !node_rank(high) : !high,
                      FRIT_ERROR_VALUE, "the range must be two scalars"))
        return NULL;
    if (!low) {
        bool is_empty = !node_elements(x);
        low = is_empty ? frit_int(call.graph, 0) : frit_min(x, FRIT_ALL_AXES, false);
        high = is_empty ? frit_int(call.graph, 1) : frit_max(x, FRIT_ALL_AXES, false);
    }
    if (!low || !high)
        return NULL;
    Type type = {common_float_dtype((Node *[]){low, high}, 2), FRIT_SHAPE(bins + 1)};
    low = convert(&call, low, type.dtype);
    high = convert(&call, high, type.dtype);
    call_assert(&call, both(less_equal(low, high), is_finite(subtract(high, low))),
                FRIT_ERROR_VALUE, "the range is not finite, or ends before it starts");
    Node *margin = masked(equal(low, high), build_like(low, 0.5));
    low = subtract(low, margin);
    high = add(high, margin);
    Node *numbers = build_iota(call.graph, (Type){FRIT_INT64, type.shape}, 0);
    Node *width = divide(subtract(high, low), build_like(low, (double)bins));
    Node *edges = add(multiply(build_cast(numbers, type.dtype), build_broadcast(width, type.shape)),
                      build_broadcast(low, type.shape));
    edges = build_select(equal(numbers, build_like(numbers, (double)bins)),
                         build_broadcast(high, type.shape), edges);
    return as_result(&call, build_cast(edges, common_float_dtype(call.operands, call.count)));
}

/* What is outside the edges goes to a spare bin at either end. */
frit_value *frit_histogram(frit_value *x, frit_value *edges, frit_value *weights, bool density) {
    OpCall call = call_begin_optional("histogram", (Node *[]){x, edges, weights}, 2, 3);
    if (!call.graph || !call_require(&call, node_rank(edges) == 1 && node_elements(edges),
                                     FRIT_ERROR_VALUE, "the edges must be a vector with elements"))
        return NULL;
    int64_t bins = node_elements(edges) - 1;
    Node *lower = slice_along(edges, 0, 0, bins);
    Node *upper = slice_along(edges, 0, 1, bins);
    call_assert(&call, is_not(less(upper, lower)), FRIT_ERROR_VALUE, "the edges must increase");
    Node *last = as_weak_as(build_reshape(slice_along(edges, 0, bins, 1), FRIT_SCALAR), edges);
    Node *places = frit_searchsorted(edges, x, true);
    places = build_select(as_array(frit_equal(x, last)), build_like(places, (double)bins), places);
    Node *totals = slice_along(tally(&call, places, weights, bins + 2), 0, 1, bins);
    if (weights)
        totals = as_made_from(totals, &weights, 1);
    if (!density)
        return totals;
    Node *widths = build_cast(subtract(as_float_array(upper), as_float_array(lower)), FRIT_FLOAT64);
    return frit_divide(frit_divide(totals, as_made_from(widths, &edges, 1)),
                       frit_sum(totals, FRIT_ALL_AXES, false));
}
