/* The generator's steps, which between them use every primitive. */
#include "ir/routine/spectral.h"
#include "support/generator.h"

/* A complex math function is a hundred real ops, which would crowd out the rest. */
static bool takes(Op op, frit_dtype dtype) {
    if (dtype_is(dtype, KIND_COMPLEX))
        return op_has(op, OP_EXTENDS) && (!op_has(op, OP_MATH) || op == OP_EXP);
    return dtype_is(dtype, op_table[op].kinds);
}

static Op random_op(Generator *g, int operand_count, frit_dtype dtype) {
    for (;;) {
        Op op = (Op)roll(g->dice, 0, OP_COUNT - 1);
        if (op_is(op, CLASS_ELEMENTWISE) && op_table[op].operand_count == operand_count &&
            op != OP_CAST && op != OP_BITCAST && takes(op, dtype) &&
            (!op_has(op, OP_MATH) || chance(g->dice, 40)))
            return op;
    }
}

static Node *as_number(Generator *g, Node *x) {
    return x->type.dtype == FRIT_BOOL ? build_cast(x, random_dtype(g, KIND_NUMBER)) : x;
}

Node *step_unary(Generator *g, Node *x) {
    return build_unary(random_op(g, 1, x->type.dtype), x);
}

Node *step_binary(Generator *g, Node *x) {
    static const Op common[] = {OP_ADD, OP_SUB, OP_MUL};
    frit_dtype dtype = x->type.dtype;
    Op op = dtype != FRIT_BOOL && chance(g->dice, 45) ? ONE_OF(g->dice, common)
                                                      : random_op(g, 2, dtype);
    Node *y = value_of_type(g, x->type);
    Node *result = chance(g->dice, 50) ? build_binary(op, x, y) : build_binary(op, y, x);
    if (op_has(op, OP_COMPARES) && chance(g->dice, 70))
        return build_select(result, x, value_of_type(g, x->type));
    if (op == OP_MUL && node_is_float(x) && chance(g->dice, 15))
        return build_fma(x, y, value_of_type(g, x->type));
    if (!chance(g->dice, 8))
        return result;
    return build_select(value_of_type(g, (Type){FRIT_BOOL, x->type.shape}), y, x);
}

Node *step_convert(Generator *g, Node *x) {
    frit_dtype dtype = random_dtype(g, KIND_ANY);
    if (node_is_complex(x) || dtype_is(dtype, KIND_COMPLEX))
        return cast_value(x, dtype);
    bool same_size = dtype != FRIT_BOOL && x->type.dtype != FRIT_BOOL &&
                     dtype_size(dtype) == dtype_size(x->type.dtype);
    return same_size && chance(g->dice, 60) ? build_bitcast(x, dtype) : build_cast(x, dtype);
}

static Node *derive_opaque(Node *composite, Node *const *tangents) {
    (void)composite;
    return tangents[0];
}

static bool takes_anything(const Node *composite) {
    (void)composite;
    return true;
}

Node *step_mark(Generator *g, Node *x) {
    static const Op markers[] = {OP_BARRIER, OP_BARRIER, OP_STOP_GRADIENT, OP_VARIABLE, OP_WEAK};
    static const CompositeRule rule = {"opaque", 1, derive_opaque, takes_anything};
    if (dtype_is(x->type.dtype, KIND_FLOAT) && chance(g->dice, 25))
        return build_composite(&rule, x, (Node *[]){pick_value(g)}, 1);
    return build_unary(ONE_OF(g->dice, markers), x);
}

Shape with_axis(Shape shape, int axis, int64_t extent) {
    for (int i = shape.rank++; i > axis; i--)
        shape.dims[i] = shape.dims[i - 1];
    shape.dims[axis] = extent;
    return shape;
}

static int64_t random_divisor(Generator *g, int64_t number) {
    int64_t divisor = roll(g->dice, 1, clamp64(number, 1, 40));
    while (number % divisor)
        divisor--;
    return chance(g->dice, 50) || !number ? divisor : number / divisor;
}

/* Merges neighbouring axes and splits others, a few times over. */
static Node *reshape(Generator *g, Node *x) {
    Shape shape = x->type.shape;
    for (int changes = roll(g->dice, 1, 3); changes > 0; changes--) {
        int axis = roll(g->dice, 0, max64(0, shape.rank - 1));
        if (axis > 0 && (shape.rank == FRIT_MAX_RANK || chance(g->dice, 60))) {
            shape.dims[axis - 1] *= shape.dims[axis];
            shape = shape_without(&shape, 1U << axis);
        } else if (shape.rank < FRIT_MAX_RANK) {
            int64_t outer = shape.rank ? random_divisor(g, shape.dims[axis]) : 1;
            shape.dims[axis] /= outer;
            shape = with_axis(shape, axis, outer);
        }
    }
    return build_reshape(x, shape);
}

static Node *slice(Generator *g, Node *x) {
    static const int steps[] = {1, 1, 1, -1, -1, 2, -2, 3, -5};
    Shape shape = x->type.shape;
    Spacing spacing = {{0}, {1, 1, 1, 1, 1, 1, 1, 1}};
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t extent = shape.dims[axis];
        if (!extent || chance(g->dice, 40))
            continue;
        int64_t step = ONE_OF(g->dice, steps);
        int64_t skipped = roll(g->dice, 0, chance(g->dice, 70) ? extent > 1 : extent - 1);
        int64_t most = ceil_div(extent - skipped, step < 0 ? -step : step);
        spacing.step[axis] = step;
        spacing.start[axis] = step > 0 ? skipped : extent - 1 - skipped;
        shape.dims[axis] = chance(g->dice, 65) ? most : roll(g->dice, !chance(g->dice, 10), most);
    }
    return build_slice(x, &spacing, shape);
}

static Node *broadcast(Generator *g, Node *x) {
    int64_t extent = random_extent(g);
    if (node_rank(x) == FRIT_MAX_RANK || extent * node_elements(x) > g->max_elements)
        return x;
    int axis = roll(g->dice, 0, node_rank(x));
    Shape shape = with_axis(x->type.shape, axis, extent);
    return axis ? broadcast_back(x, &shape, 1U << axis) : build_broadcast(x, shape);
}

static Node *transpose(Generator *g, Node *x) {
    int permutation[FRIT_MAX_RANK];
    random_permutation(g, node_rank(x), permutation);
    return build_transpose(x, permutation);
}

Node *step_view(Generator *g, Node *x) {
    static const Step views[] = {reshape, slice, broadcast, transpose};
    do
        x = ONE_OF(g->dice, views)(g, x);
    while (chance(g->dice, 45));
    return x;
}

Node *step_pad(Generator *g, Node *x) {
    Spacing spacing;
    Shape shape = random_spacing(g, &x->type.shape, &spacing);
    return build_pad(x, value_of_type(g, (Type){.dtype = x->type.dtype}), &spacing, shape);
}

Node *step_concat(Generator *g, Node *x) {
    enum { MOST_PIECES = 40 };
    if (!node_rank(x))
        x = build_reshape(x, FRIT_SHAPE(1));
    int axis = roll(g->dice, 0, node_rank(x) - 1);
    int count = chance(g->dice, 12) ? roll(g->dice, 5, MOST_PIECES) : roll(g->dice, 2, 4);
    Shape across = shape_without(&x->type.shape, 1U << axis);
    int64_t longest = g->max_elements / count / max64(1, shape_elements(&across));
    Node *pieces[MOST_PIECES];
    for (int i = 0; i < count; i++) {
        Type type = x->type;
        if (chance(g->dice, 60))
            type.shape.dims[axis] = random_extent(g);
        type.shape.dims[axis] = min64(type.shape.dims[axis], longest);
        pieces[i] = value_of_type(g, type);
    }
    pieces[roll(g->dice, 0, count - 1)] = x;
    return build_concat(pieces, count, axis);
}

/* Indices repeat, and now and then lie outside the axis. */
static Node *random_indices(Generator *g, Shape shape, int64_t extent) {
    Type type = {FRIT_INT64, shape};
    if (chance(g->dice, 20))
        return value_of_type(g, type);
    if (shape.rank && chance(g->dice, 15))
        return build_iota(g->graph, type, roll(g->dice, 0, shape.rank - 1));
    Array indices = array_new(type);
    int64_t margin = chance(g->dice, 25) || !extent ? 2 : 0;
    for (int64_t i = 0; i < array_elements(&indices); i++)
        array_set(&indices, i, (Scalar)(int64_t)roll(g->dice, -margin, extent - 1 + margin));
    return chance(g->dice, 20) ? build_constant(g->graph, type, indices.data)
                               : reference_input(g->reference, indices);
}

Node *step_gather(Generator *g, Node *x) {
    if (!node_rank(x))
        return NULL;
    int count = chance(g->dice, 50) ? 1 : roll(g->dice, 1, node_rank(x));
    Shape window = shape_without(&x->type.shape, all_axes(count));
    int rank = roll(g->dice, 0, min64(3, FRIT_MAX_RANK - window.rank));
    Shape positions = random_shape(g, rank, g->max_elements / max64(1, shape_elements(&window)));
    Node *indices[FRIT_MAX_RANK];
    for (int axis = 0; axis < count; axis++)
        indices[axis] = random_indices(g, positions, x->type.shape.dims[axis]);
    return build_gather(x, indices, count);
}

/* A gather supplies the indices, the shape of the updates, and at times their values. */
Node *step_scatter(Generator *g, Node *x) {
    static const Op rarer[] = {OP_MUL, OP_MAX, OP_MIN};
    Node *gather = step_gather(g, x);
    if (!gather)
        return NULL;
    Op combine = x->type.dtype != FRIT_BOOL && chance(g->dice, 55) ? OP_ADD : OP_SELECT;
    if (dtype_is(x->type.dtype, KIND_NUMBER) && chance(g->dice, 20))
        combine = ONE_OF(g->dice, rarer);
    Node *updates = chance(g->dice, 20) ? step_unary(g, gather) : value_of_type(g, gather->type);
    return build_scatter(combine, x, build_cast(updates, x->type.dtype), gather->operands + 1,
                         gather->operand_count - 1);
}

static Node *reduce(Generator *g, Node *x, AxisSet axes) {
    static const Op combines[] = {OP_MAX, OP_MIN, OP_MUL, OP_ADD, OP_ADD, OP_ADD, OP_ADD};
    int last = x->type.dtype == FRIT_BOOL ? 1 : COUNT_OF(combines) - 1;
    return build_reduce(combines[roll(g->dice, node_is_complex(x) ? 2 : 0, last)], x, axes);
}

Node *step_reduce(Generator *g, Node *x) {
    AxisSet axes = random_axes(g, node_rank(x));
    Shape kept = shape_without(&x->type.shape, axes);
    if (shape_elements(&kept) > 2 * g->max_elements)
        return NULL;
    while (chance(g->dice, 30)) {
        AxisSet sibling_axes = chance(g->dice, 70) ? axes : random_axes(g, node_rank(x));
        offer_value(g, reduce(g, step_binary(g, x), sibling_axes));
    }
    Node *result = reduce(g, x, axes);
    if (x->type.dtype == FRIT_BOOL || chance(g->dice, 55))
        return result;
    if (chance(g->dice, 30))
        offer_value(g, result);
    return build_binary(OP_SUB, x, broadcast_back(result, &x->type.shape, axes));
}

/* Totals of the last axes, each fed back into its rows, as in softmax and normalisation. */
Node *step_sweep(Generator *g, Node *x) {
    int rank = node_rank(x);
    if (!rank || !node_elements(x))
        return NULL;
    AxisSet axes =
        all_axes(rank) & ~all_axes(chance(g->dice, 70) ? rank - 1 : roll(g->dice, 0, rank - 1));
    x = as_number(g, real_part(x));
    do {
        Node *terms = chance(g->dice, 40) ? step_binary(g, x) : x;
        Node *total = reduce(g, terms, axes);
        while (chance(g->dice, 35))
            total = chance(g->dice, 50) ? step_binary(g, total) : step_unary(g, total);
        if (chance(g->dice, 25))
            offer_value(g, chance(g->dice, 50) ? total : terms);
        total = broadcast_back(build_cast(total, x->type.dtype), &x->type.shape, axes);
        x = build_binary(chance(g->dice, 70) ? OP_SUB : OP_MAX, x, total);
        while (chance(g->dice, 40))
            x = as_number(g, chance(g->dice, 50) ? step_binary(g, x) : step_unary(g, x));
    } while (chance(g->dice, 55));
    return chance(g->dice, 25) ? reduce(g, x, axes) : x;
}

Node *step_sort(Generator *g, Node *x) {
    if (!node_rank(x))
        return NULL;
    int64_t count = x->type.shape.dims[node_rank(x) - 1];
    count = chance(g->dice, 30) ? roll(g->dice, 0, min64(count, 3)) : count;
    return build_sort(real_part(x), roll(g->dice, 0, SORT_DESCENDS | SORT_GIVES_POSITIONS), count);
}

Node *step_scan(Generator *g, Node *x) {
    if (!node_rank(x))
        return NULL;
    int axis = roll(g->dice, 0, node_rank(x) - 1);
    if (node_is_float(x) && chance(g->dice, 25))
        return build_linear_scan(value_of_type(g, x->type), x, axis);
    ScanMode mode = chance(g->dice, 40) ? SCAN_ADD : (ScanMode)roll(g->dice, SCAN_MUL, SCAN_MIN);
    return build_scan(mode, as_number(g, real_part(x)), axis);
}

Node *step_fft(Generator *g, Node *x) {
    if (!node_rank(x) || !node_elements(x))
        return NULL;
    int axis = chance(g->dice, 50) ? node_rank(x) - 1 : roll(g->dice, 0, node_rank(x) - 1);
    int mode = roll(g->dice, 0, FFT_BACKWARD | FFT_REAL | FFT_DIVIDES);
    int64_t n = x->type.shape.dims[axis];
    frit_dtype real = dtype_real(x->type.dtype) == FRIT_FLOAT64 ? FRIT_FLOAT64 : FRIT_FLOAT32;
    x = cast_value(x, fft_takes_reals(mode) ? real : dtype_complex(real));
    if (fft_gives_reals(mode))
        n = 2 * n - (n > 1 ? roll(g->dice, 1, 2) : 1);
    return build_fft(x, axis, mode, n);
}

/* The matrices have a dominant diagonal, so that errors stay small. LU gets their rows reversed. */
Node *step_solve(Generator *g, Node *x) {
    static const int sides[] = {1, 2, 2, 3, 3, 4, 5, 9, 12, 35};
    if (!node_elements(x))
        return NULL;
    int64_t side = ONE_OF(g->dice, sides);
    int64_t batch = max64(1, min64(random_extent(g), g->max_elements / (side * side)));
    Type type = {x->type.dtype == FRIT_FLOAT64 ? FRIT_FLOAT64 : FRIT_FLOAT32,
                 chance(g->dice, 30) ? FRIT_SHAPE(side, side) : FRIT_SHAPE(batch, side, side)};
    Node *a = at_most(at_least(fit_value(x, type), -1), 1);
    a = add(a, scale(identity_like(a), 2 * (double)side));
    a = chance(g->dice, 30) ? transposed(a) : a;
    if (chance(g->dice, 30))
        return build_cholesky(a);
    type.shape = with_sides(a, side, chance(g->dice, 50) ? 1 : min64(random_extent(g), 2 * side));
    Node *b = value_of_type(g, type);
    if (chance(g->dice, 50)) {
        LuFactors lu = build_lu(reverse_along(a, node_rank(a) - 2));
        a = lu.factors;
        b = take_rows(b, lu.sources);
    }
    int mode = roll(g->dice, 0, TRIANGLE_UPPER | TRIANGLE_UNIT | TRIANGLE_TRANSPOSED);
    return build_substitute(mode & TRIANGLE_UNIT ? scale(a, 0.25 / (double)side) : a, b, mode);
}

/* The diagonal keeps the values apart. The sign of a vector is the method's own, so it is dropped.
 */
Node *step_factor(Generator *g, Node *x) {
    static const int sides[] = {1, 2, 2, 3, 3, 4, 9, 12};
    if (!node_elements(x))
        return NULL;
    bool is_general = !g->is_for_gpu && chance(g->dice, 25);
    int method = is_general ? 0 : roll(g->dice, 0, 2);
    int64_t rows = ONE_OF(g->dice, sides);
    int64_t columns = method ? ONE_OF(g->dice, sides) : rows;
    int64_t batch = max64(1, min64(random_extent(g), g->max_elements / (rows * columns)));
    Type type = {x->type.dtype == FRIT_FLOAT64 ? FRIT_FLOAT64 : FRIT_FLOAT32,
                 chance(g->dice, 30) ? FRIT_SHAPE(rows, columns)
                                     : FRIT_SHAPE(batch, rows, columns)};
    Node *a = at_most(at_least(fit_value(x, type), -1), 1);
    Node *ramp = offset_by(build_cast(row_numbers(a), type.dtype), 1);
    a = add(a, multiply(identity_like(a), scale(ramp, 4 * (double)max64(rows, columns))));
    if (is_general)
        return real_part(build_eig(a).values);
    SpectralMode mode = chance(g->dice, 60) ? WITH_VECTORS : NO_VECTORS;
    bool gives_vectors = mode == WITH_VECTORS && chance(g->dice, 70);
    if (method == 1)
        return absolute(gives_vectors ? build_qr(a, mode).q : build_qr(a, mode).r);
    Spectrum s = method ? build_svd(a, mode) : build_eigh(a, mode);
    return gives_vectors ? absolute(chance(g->dice, 50) ? s.left : s.right) : s.values;
}

static Node *matrix_operand(Generator *g, Type type) {
    if (chance(g->dice, 60))
        return value_of_type(g, type);
    Type stored = type;
    int last = type.shape.rank - 1;
    stored.shape.dims[last] = type.shape.dims[last - 1];
    stored.shape.dims[last - 1] = type.shape.dims[last];
    return build_matrix_transpose(value_of_type(g, stored));
}

Node *step_dot(Generator *g, Node *x) {
    enum { MOST_PRODUCTS = 1 << 22 };
    x = as_number(g, x);
    if (node_rank(x) < 2)
        x = build_reshape(x, FRIT_SHAPE(node_elements(x), 1));
    if (chance(g->dice, 35))
        x = build_matrix_transpose(x);
    bool on_left = chance(g->dice, 60);
    int free_axis = node_rank(x) - (on_left ? 1 : 2);
    int other_axis = node_rank(x) - (on_left ? 2 : 1);
    Type type = x->type;
    Shape lines = shape_without(&type.shape, 1U << free_axis);
    Shape depths = shape_without(&type.shape, 1U << other_axis);
    int64_t widest = max64(shape_elements(&lines), shape_elements(&depths));
    int64_t room =
        min64(2 * g->max_elements / max64(1, widest), MOST_PRODUCTS / max64(1, node_elements(x)));
    type.shape.dims[other_axis] = x->type.shape.dims[free_axis];
    type.shape.dims[free_axis] = min64(random_extent(g), room);
    Node *y = matrix_operand(g, type);
    Node *result = on_left ? build_dot(x, y) : build_dot(y, x);
    while (chance(g->dice, 45))
        result = chance(g->dice, 75) ? step_binary(g, result) : step_unary(g, result);
    return result;
}

/* Most checks hold, in a way that the compiler cannot foresee. */
Node *step_check(Generator *g, Node *x) {
    static const frit_status statuses[] = {FRIT_ERROR_VALUE, FRIT_ERROR_INDEX};
    x = real_part(x);
    const Array *known = &reference_value(g->reference, x)->value;
    Node *other =
        chance(g->dice, 85) ? reference_input(g->reference, *known) : value_of_type(g, x->type);
    /* Only the first step of a loop is known, and the others would seldom pass. */
    if (g->repeats > 1 && chance(g->dice, 70))
        other = build_binary(OP_MAX, other, x);
    Node *differs = build_binary(OP_LT, other, x);
    build_check(build_unary(OP_NOT, differs), ONE_OF(g->dice, statuses),
                test_format("check %d.", g->graph->effects.count));
    return NULL;
}
