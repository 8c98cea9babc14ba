/* Running totals along an axis. */
#include "ir/routine/routine.h"
#include "ops/array/array.h"

static void multiply_into(Node *const *earlier, Node **later, int count, void *user) {
    (void)count;
    (void)user;
    *later = multiply(*earlier, *later);
}

static Node *scan_complex(ScanMode mode, Node *z, int axis) {
    if (mode == SCAN_ADD) {
        Node *re = build_scan(mode, real_part(z), axis);
        return build_complex(re, build_scan(mode, imag_part(z), axis));
    }
    frit_associative_scan(multiply_into, NULL, &z, 1, axis, false);
    return z;
}

static Node *running_total(const char *name, ScanMode mode, Node *x, int axis,
                           bool include_initial) {
    OpCall call = CALL(name, x);
    if (!call.graph || !call_resolve_axis(&call, &axis, node_rank(x)))
        return NULL;
    frit_dtype dtype = accumulator_dtype(x->type.dtype);
    Node *totals =
        (node_is_complex(x) ? scan_complex : build_scan)(mode, build_cast(x, dtype), axis);
    if (include_initial)
        totals = pad_along(totals, scalar_from_int(dtype, mode == SCAN_MUL), axis, 1,
                           x->type.shape.dims[axis] + 1);
    return as_result(&call, totals);
}

frit_value *frit_cumulative_sum(frit_value *x, int axis, bool include_initial) {
    return running_total("cumulative_sum", SCAN_ADD, x, axis, include_initial);
}

frit_value *frit_cumulative_prod(frit_value *x, int axis, bool include_initial) {
    return running_total("cumulative_prod", SCAN_MUL, x, axis, include_initial);
}

static Node *running_extreme(const char *name, ScanMode mode, Node *x, int axis) {
    OpCall call = CALL(name, x);
    if (!call.graph || !call_resolve_axis(&call, &axis, node_rank(x)))
        return NULL;
    return as_result(&call, build_scan(mode, x, axis));
}

frit_value *frit_cummax(frit_value *x, int axis) {
    return running_extreme("cummax", SCAN_MAX, x, axis);
}

frit_value *frit_cummin(frit_value *x, int axis) {
    return running_extreme("cummin", SCAN_MIN, x, axis);
}

/* The sum is kept in units of exp(shift), where the shift follows the greatest element so far. It
 * is a whole number, so that the sum is seldom rescaled, and rounding errors do not build up. */
frit_value *frit_logcumsumexp(frit_value *x, int axis) {
    OpCall call = CALL("logcumsumexp", x);
    if (!call.graph || !call_resolve_axis(&call, &axis, node_rank(x)))
        return NULL;
    x = as_float_array(x);
    Node *shift = build_unary(OP_ROUND, build_scan(SCAN_MAX, stop_gradient(x), axis));
    if (!shift)
        return NULL;
    Node *before =
        frame_along(shift, scalar_lowest(x->type.dtype), axis, -1, x->type.shape.dims[axis]);
    Node *factors = build_unary(OP_EXP, masked(is_finite(shift), subtract(before, shift)));
    Node *terms = build_unary(OP_EXP, masked(is_finite(shift), subtract(x, shift)));
    Node *sums = build_linear_scan(factors, terms, axis);
    return as_result(&call, add(shift, build_unary(OP_LOG, sums)));
}

/* ---- Any associative operator ---- */

typedef struct AssociativeScan {
    const OpCall *call;
    frit_scan_operator combine;
    void *user;
    int *axes; /* of each array */
} AssociativeScan;

static Spacing every_other(int axis, int64_t start) {
    Spacing spacing = spacing_dense();
    spacing.start[axis] = start;
    spacing.step[axis] = 2;
    return spacing;
}

static Shape with_extent(const Node *x, int axis, int64_t extent) {
    Shape shape = x->type.shape;
    shape.dims[axis] = extent;
    return shape;
}

/* Here and below, a list is NULL once the graph has failed. */
static Node **slices(const AssociativeScan *s, Node *const *arrays, int64_t start, int64_t step,
                     int64_t length) {
    Node **parts = arrays ? call_new_list(s->call, s->call->count) : NULL;
    for (int i = 0; parts && i < s->call->count; i++) {
        Spacing spacing = every_other(s->axes[i], start);
        spacing.step[s->axes[i]] = step;
        parts[i] = build_slice(arrays[i], &spacing, with_extent(arrays[i], s->axes[i], length));
    }
    return s->call->graph->status ? NULL : parts;
}

static Node **combined(const AssociativeScan *s, Node *const *earlier, Node **later) {
    if (!earlier || !later)
        return NULL;
    s->combine(earlier, later, s->call->count, s->user);
    if (!call_check_list(s->call, "operator's results", later, s->call->count))
        return NULL;
    for (int i = 0; i < s->call->count; i++)
        if (!type_equal(&later[i]->type, &earlier[i]->type))
            return (Node **)call_fail(s->call, FRIT_ERROR_TYPE, "the operator turns %s into %s",
                                      type_text(&earlier[i]->type).chars,
                                      type_text(&later[i]->type).chars);
    return later;
}

/* The first element of `x`, and then those of `odd` and `even` in turn. */
static Node *interleaved(Node *x, Node *odd, Node *even, int axis) {
    Node *zero = build_scalar(x->graph, x->type.dtype, 0);
    Spacing odd_places = every_other(axis, 1);
    Spacing even_places = every_other(axis, 0);
    Node *first = slice_along(x, axis, 0, 1);
    even = even ? build_concat((Node *[]){first, even}, 2, axis) : first;
    Node *places = build_iota(x->graph, (Type){FRIT_INT64, x->type.shape}, axis);
    return build_select(is_zero(both(places, ones_like(places))),
                        build_pad(even, zero, &even_places, x->type.shape),
                        build_pad(odd, zero, &odd_places, x->type.shape));
}

/* Ladner and Fischer's recursion: a scan of the combined pairs gives the results at odd places, and
 * one more combination those at even places. */
static Node **scan_by_pairs(const AssociativeScan *s, Node **x, int64_t length) {
    if (!x || length < 2)
        return x;
    int64_t pairs = length / 2;
    int64_t rest = (length - 1) / 2;
    Node **firsts = slices(s, x, 0, 2, pairs);
    Node **odd = scan_by_pairs(s, combined(s, firsts, slices(s, x, 1, 2, pairs)), pairs);
    Node **before = rest ? slices(s, odd, 0, 1, rest) : NULL;
    Node **even = before ? combined(s, before, slices(s, x, 2, 2, rest)) : NULL;
    for (int i = 0; odd && i < s->call->count; i++)
        odd[i] = interleaved(x[i], odd[i], even ? even[i] : NULL, s->axes[i]);
    return s->call->graph->status ? NULL : odd;
}

/* Returns the extent that all the arrays have along the axis, or -1 if the call has failed. */
static int64_t find_axes(AssociativeScan *s, int axis) {
    const OpCall *call = s->call;
    s->axes = arena_alloc(&call->graph->arena, (size_t)call->count, sizeof *s->axes);
    if (!s->axes)
        graph_adopt_failure(call->graph);
    int64_t length = 0;
    for (int i = 0; s->axes && i < call->count; i++) {
        s->axes[i] = axis;
        if (!call_resolve_axis(call, &s->axes[i], node_rank(call->operands[i])))
            return -1;
        int64_t own = call->operands[i]->type.shape.dims[s->axes[i]];
        if (!call_require(call, !i || own == length, FRIT_ERROR_VALUE,
                          "the arrays differ in length along the axis"))
            return -1;
        length = own;
    }
    return s->axes ? length : -1;
}

void frit_associative_scan(frit_scan_operator combine, void *user, frit_value **arrays, int count,
                           int axis, bool reverse) {
    OpCall call = call_begin("associative_scan", arrays, count);
    AssociativeScan s = {&call, combine, user, NULL};
    bool is_sound = call_require(&call, combine, FRIT_ERROR_VALUE, "the operator is NULL");
    int64_t length = is_sound ? find_axes(&s, axis) : -1;
    int64_t first = reverse ? length - 1 : 0;
    int64_t step = reverse ? -1 : 1;
    Node **totals = NULL;
    if (length > 1) {
        totals = scan_by_pairs(&s, slices(&s, arrays, first, step, length), length);
        totals = slices(&s, totals, first, step, length);
    }
    for (int i = 0; totals && i < count; i++)
        arrays[i] = as_weak_as(totals[i], arrays[i]);
    clear_on_failure(&call, arrays, count);
}
