/* Permutations and choices, drawn as jax.random draws them. */
#include "ir/routine/routine.h"
#include "ops/array/array.h"
#include "ops/random/generator.h"
#include "ops/special/special.h"

#include <frit/random.h>

/* Stable sorts by random words, in enough rounds that a tie in all of them is unlikely. */
static Node *shuffled(Node *key, Node *x, int axis) {
    double elements = x ? (double)max64(node_elements(x), 1) : 1;
    for (int rounds = (int)ceil(3 * log(elements) / log(UINT32_MAX)); x && rounds; rounds--) {
        Node *keys[2];
        frit_random_split(key, 2, keys);
        key = keys[0];
        Node *words = frit_random_bits(keys[1], FRIT_UINT32, x->type.shape);
        x = gather_along(x, frit_argsort(words, axis, false), axis);
    }
    return x;
}

static Node *shuffled_positions(Node *key, int64_t count) {
    return shuffled(key, build_iota(key->graph, (Type){FRIT_INT64, FRIT_SHAPE(count)}, 0), 0);
}

frit_value *frit_random_permutation(frit_value *key, frit_value *x, int axis, bool independent) {
    OpCall call = CALL("random_permutation", key, x);
    if (!check_key(&call) || !call_resolve_axis(&call, &axis, node_rank(x)))
        return NULL;
    if (independent)
        return as_made_from(shuffled(key, x, axis), &x, 1);
    Node *order = shuffled_positions(key, x->type.shape.dims[axis]);
    return as_made_from(move_axis(build_gather(move_axis(x, axis, 0), &order, 1), 0, axis), &x, 1);
}

/* JAX's 32-bit randint: two words, as one number, modulo the count. */
static Node *any_positions(Node *key, int64_t count, Shape shape) {
    if (count > INT32_MAX)
        return frit_random_randint(key, FRIT_INT64, shape, frit_int(key->graph, 0),
                                   frit_int(key->graph, count));
    Node *keys[2];
    frit_random_split(key, 2, keys);
    Node *high = frit_random_bits(keys[0], FRIT_UINT32, shape);
    Node *low = frit_random_bits(keys[1], FRIT_UINT32, shape);
    Node *span = build_like(low, (double)count);
    uint32_t half = (uint32_t)(65536 % count);
    Node *sum = add(scale(build_binary(OP_REM, high, span), half * half % (uint32_t)count),
                    build_binary(OP_REM, low, span));
    return build_cast(build_binary(OP_REM, sum, span), FRIT_INT64);
}

/* By inverting the running sum, or without replacement by the greatest of Gumbel's variates. */
static Node *weighted_positions(const OpCall *call, Node *weights, Shape shape, bool replace) {
    Node *key = call->operands[0];
    int64_t count = node_elements(weights);
    int64_t draws = shape_elements(&shape);
    frit_dtype dtype = weights->type.dtype;
    call_assert(call, both(is_finite(weights), is_not(is_negative(weights))), FRIT_ERROR_VALUE,
                "a weight is negative or not finite");
    Node *positive = frit_count_nonzero(weights, FRIT_ALL_AXES, false);
    call_assert(call, less_equal(build_int64(call->graph, replace ? 1 : draws), positive),
                FRIT_ERROR_VALUE, "too few weights are positive");
    if (replace) {
        /* Rounding may let a blocked sum fall, or rise at a weight of 0. */
        Node *sums = masked(is_positive(weights), build_scan(SCAN_ADD, weights, 0));
        sums = build_scan(SCAN_MAX, sums, 0);
        Node *unit = frit_random_uniform(key, dtype, shape, NULL, NULL);
        Node *total = build_reshape(slice_along(sums, 0, count - 1, 1), FRIT_SCALAR);
        Node *levels = multiply(spread_like(total, unit), subtract(ones_like(unit), unit));
        return frit_searchsorted(sums, levels, false);
    }
    Node *scores = add(natural_log(weights), draw_gumbel(key, weights->type));
    return build_reshape(build_sort(scores, SORT_DESCENDS | SORT_GIVES_POSITIONS, draws), shape);
}

frit_value *frit_random_choice(frit_value *key, int64_t count, frit_shape shape, bool replace,
                               frit_value *weights) {
    OpCall call = call_begin_optional("random_choice", (Node *[]){key, weights}, 1, 2);
    Type type = {FRIT_INT64, shape};
    if (!check_key(&call) || !call_check_type(&call, type))
        return NULL;
    int64_t draws = shape_elements(&shape);
    if (count < (replace ? draws > 0 : draws))
        return call_fail(&call, FRIT_ERROR_VALUE, "there are too few elements to choose from");
    if (weights && !shape_equal(&weights->type.shape, &FRIT_SHAPE(count)))
        return call_fail(&call, FRIT_ERROR_VALUE, "the weights must be a vector, one for each");
    if (!draws)
        return build_filled(call.graph, type, 0);
    if (weights) {
        weights = build_cast(weights, choosing_dtype(weights));
        return weights ? weighted_positions(&call, weights, shape, replace) : NULL;
    }
    if (replace)
        return any_positions(key, count, shape);
    return build_reshape(slice_along(shuffled_positions(key, count), 0, 0, draws), shape);
}
