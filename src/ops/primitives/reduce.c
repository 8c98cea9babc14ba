/* XLA's reduction. A sum, a product, an extreme or the position of one takes frit's own. Any other
 * body is a tree of combinations, of neighbours, so it need not commute. */
#include "ops/primitives/primitives.h"

/* The least index at which the values are the best or NaN. If any is NaN, the best is. */
static void reduce_to_position(Op op, Node **arrays, AxisSet axes) {
    Node *values = arrays[0];
    Node *indices = arrays[1];
    if (!values || !indices)
        return;
    arrays[0] = build_reduce(op, values, axes);
    Node *is_best = equal(values, spread(arrays[0], values->type.shape, axes));
    Node *none = build_filled(indices->graph, indices->type, scalar_highest(indices->type.dtype));
    arrays[1] =
        build_reduce(OP_MIN, build_select(either(is_best, is_nan(values)), indices, none), axes);
}

static Node *every_other(Node *matrix, int64_t start, int64_t count) {
    Spacing spacing = spacing_dense();
    spacing.start[1] = start;
    spacing.step[1] = 2;
    return build_slice(matrix, &spacing, FRIT_SHAPE(frit_value_shape(matrix).dims[0], count));
}

static void reduce_by_tree(const Combiner *combiner, Node **arrays, AxisSet axes) {
    int count = combiner->count;
    Shape shape = frit_value_shape(arrays[0]);
    Node **pairs = call_new_list(combiner->body.call, 2 * count);
    for (int i = 0; i < count; i++)
        arrays[i] = as_matrix(arrays[i], axes);
    for (int64_t n = axes_elements(&shape, axes); pairs && n > 1; n -= n / 2) {
        for (int i = 0; i < 2 * count; i++)
            pairs[i] = every_other(arrays[i % count], i / count, n / 2);
        combine_into(combiner, pairs, pairs + count);
        for (int i = 0; i < count; i++)
            arrays[i] =
                build_concat((Node *[]){pairs[count + i], slice_along(arrays[i], 1, n - 1, 1)},
                             n % 2 ? 2 : 1, 1);
    }
    for (int i = 0; i < count; i++)
        arrays[i] = build_reshape(arrays[i], shape_without(&shape, axes));
}

void reduce_arrays(const Combiner *combiner, Node **arrays, AxisSet axes) {
    if (is_monoid(combiner))
        arrays[0] = build_reduce(combiner->op, arrays[0], axes);
    else if (combiner->count == 2 && combiner->op != OP_COUNT)
        reduce_to_position(combiner->op, arrays, axes);
    else if (axes)
        reduce_by_tree(combiner, arrays, axes);
}

static bool holds(const Node *scalar, Scalar wanted) {
    Scalar value = 0;
    return known_scalar(scalar, &value) && value == wanted;
}

void include_initial(const Combiner *combiner, Node *const *initial, Node **totals) {
    Op op = combiner->op;
    frit_dtype real = dtype_real(initial[0]->type.dtype);
    if (is_monoid(combiner) && holds(initial[0], op_identity(op, real)))
        return;
    Node **firsts = call_new_list(combiner->body.call, combiner->count);
    for (int i = 0; firsts && i < combiner->count; i++)
        firsts[i] = spread_like(initial[i], totals[i]);
    if (firsts)
        combine_into(combiner, firsts, totals);
}

void frit_xla_reduce(frit_value **arrays, frit_value *const *initial, int count, frit_axes axes,
                     frit_xla_body body) {
    OpCall call = call_on_arrays("reduce", arrays, count);
    Combiner combiner;
    if (check_partners(&call, "initial values", initial, &FRIT_SCALAR) &&
        call_resolve_axes(&call, &axes, node_rank(arrays[0])) &&
        combiner_make(&combiner, &call, body, arrays, count)) {
        Shape shape = arrays[0]->type.shape;
        if (shape_elements(&shape)) {
            reduce_arrays(&combiner, arrays, axis_set(&axes));
            include_initial(&combiner, initial, arrays);
        }
        for (int i = 0; !shape_elements(&shape) && i < count; i++)
            arrays[i] = build_broadcast(initial[i], shape_without(&shape, axis_set(&axes)));
    }
    clear_on_failure(&call, arrays, count);
}
