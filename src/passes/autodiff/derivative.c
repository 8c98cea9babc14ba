/* The derivative of each primitive that can give a float. */
#include "ir/graph/formula.h"
#include "ir/graph/layout.h"
#include "ir/routine/routine.h"
#include "passes/autodiff/autodiff.h"

Node *tangent_add(Node *a, Node *b) {
    return combine_optional(OP_ADD, a, b);
}

Node *tangent_subtract(Node *a, Node *b) {
    if (a && b)
        return subtract(a, b);
    return a ? a : negate(b);
}

Node *tangent_multiply(Node *tangent, Node *factor) {
    return tangent ? multiply(tangent, factor) : NULL;
}

/* Piecewise constant functions, and ops that derivatives do not pass through. */
static Node *derive_constant(Node *node, Node **tangents) {
    (void)node;
    (void)tangents;
    return NULL;
}

static Node *derive_marker(Node *node, Node **tangents) {
    (void)node;
    return tangents[0];
}

/* An op that is linear in all its float operands together. The others are conditions or indices. */
static Node *derive_linear(Node *node, Node **tangents) {
    for (int i = 0; i < node->operand_count; i++) {
        Node *operand = node->operands[i];
        if (!tangents[i])
            tangents[i] = node_is_inexact(operand) ? zeros_like(operand) : operand;
    }
    return graph_clone(node->graph, node, tangents);
}

static Node *derive_composite(Node *node, Node **tangents) {
    return node->composite.rule->derivative(node, tangents);
}

static Node *unit_sign(Node *x) {
    return build_binary(OP_COPYSIGN, ones_like(x), x);
}

/* Factored, so that nothing cancels near 1 and -1. */
static Node *one_minus_square(Node *x) {
    return multiply(subtract(ones_like(x), x), offset_by(x, 1));
}

static Node *one_where(Node *condition, Node *x) {
    return build_select(condition, ones_like(x), x);
}

static Node *derive_abs(Node *node, Node **tangents) {
    Node *x = node->operands[0];
    return masked(not_equal(x, zeros_like(x)), multiply(tangents[0], unit_sign(x)));
}

/* The ops y = f(x, ...) whose tangent is one formula. `t` is the tangent of x. */
static Node *derive_formula(Node *y, Node **tangents) {
    Node *x = y->operands[0];
    Node *t = tangents[0];
    switch (y->op) {
    case OP_ADD:
        return tangent_add(t, tangents[1]);
    case OP_SUB:
        return tangent_subtract(t, tangents[1]);
    case OP_MUL:
        return tangent_add(tangent_multiply(t, y->operands[1]), tangent_multiply(tangents[1], x));
    case OP_FMA:
        return tangent_add(tangent_multiply(t, y->operands[1]),
                           tangent_add(tangent_multiply(tangents[1], x), tangents[2]));
    case OP_DIV:
        return divide(tangent_subtract(t, tangent_multiply(tangents[1], y)), y->operands[1]);
    case OP_SQRT:
        return divide(t, scale(y, 2));
    case OP_EXP:
        return multiply(t, y);
    case OP_EXPM1:
        return multiply(t, build_unary(OP_EXP, x));
    case OP_LOG:
        return divide(t, x);
    case OP_LOG1P:
        return divide(t, offset_by(x, 1));
    case OP_LOG2:
        return divide(t, scale(x, M_LN2));
    case OP_LOG10:
        return divide(scale(t, M_LOG10E), x);
    case OP_SIN:
        return multiply(t, build_unary(OP_COS, x));
    case OP_COS:
        return multiply(t, negate(build_unary(OP_SIN, x)));
    case OP_TAN:
        return multiply(t, offset_by(square(y), 1));
    case OP_ASIN:
        return divide(t, build_unary(OP_SQRT, one_minus_square(x)));
    case OP_ACOS:
        return negate(divide(t, build_unary(OP_SQRT, one_minus_square(x))));
    case OP_SINH:
        return multiply(t, build_unary(OP_COSH, x));
    case OP_COSH:
        return multiply(t, build_unary(OP_SINH, x));
    case OP_TANH: /* 1 - y^2 would cancel as tanh saturates */
        return multiply(t, build_unary(OP_SECH2, x));
    case OP_SECH2:
        return multiply(t, multiply(scale(build_unary(OP_TANH, x), -2), y));
    case OP_ASINH:
        return divide(t, build_binary(OP_HYPOT, x, ones_like(x)));
    case OP_ACOSH:
        return divide(t, multiply(build_unary(OP_SQRT, offset_by(x, -1)),
                                  build_unary(OP_SQRT, offset_by(x, 1))));
    case OP_ATANH:
        return divide(t, one_minus_square(x));
    case OP_ERF:
        return multiply(t, scale(build_unary(OP_EXP, negate(square(x))), M_2_SQRTPI));
    default:
        return graph_fail(y->graph, FRIT_ERROR_INTERNAL, "%s has no derivative", node_name(y));
    }
}

/* A square that overflows is divided by one factor at a time. */
static Node *derive_atan(Node *node, Node **tangents) {
    Node *x = node->operands[0];
    Node *overflows = is_infinite(square(x));
    Node *first = build_select(overflows, x, ones_like(x));
    Node *rest = offset_by(square(one_where(overflows, x)), 1);
    return divide(divide(tangents[0], first), build_select(overflows, x, rest));
}

static Node *derive_rem(Node *node, Node **tangents) {
    Node *multiple = subtract(node->operands[0], node);
    Node *quotient = build_unary(OP_ROUND, divide(multiple, node->operands[1]));
    return tangent_subtract(tangents[0], tangent_multiply(tangents[1], quotient));
}

/* Where the slope is zero, each formula would multiply zero by infinity: at a base whose inverse
 * overflows, and at a base of 0 or infinity. */
static Node *derive_pow(Node *node, Node **tangents) {
    Node *base = node->operands[0];
    Node *exponent = node->operands[1];
    Node *is_tiny = less(absolute(base), build_like(base, least_normal(node->type.dtype)));
    Node *safe_base = one_where(both(is_tiny, is_zero(exponent)), base);
    Node *by_base = multiply(exponent, build_binary(OP_POW, safe_base, offset_by(exponent, -1)));
    Node *is_flat = either(is_zero(base), both(is_zero(node), is_infinite(base)));
    Node *by_exponent = multiply(node, build_unary(OP_LOG, one_where(is_flat, base)));
    return tangent_add(tangent_multiply(tangents[0], by_base),
                       tangent_multiply(tangents[1], by_exponent));
}

/* The cosine of the angle between a point at this radius and the axis of its coordinate `x`. */
static Node *direction(Node *x, Node *radius) {
    return build_select(is_infinite(x), unit_sign(x), divide(x, radius));
}

/* Dividing twice by the radius avoids its square, which may overflow. */
static Node *derive_atan2(Node *node, Node **tangents) {
    Node *y = node->operands[0];
    Node *x = node->operands[1];
    Node *radius = build_binary(OP_HYPOT, y, x);
    Node *arc = tangent_subtract(tangent_multiply(tangents[0], direction(x, radius)),
                                 tangent_multiply(tangents[1], direction(y, radius)));
    return divide(arc, radius);
}

static Node *derive_hypot(Node *node, Node **tangents) {
    Node *radius = one_where(is_zero(node), node);
    return tangent_add(tangent_multiply(tangents[0], direction(node->operands[0], radius)),
                       tangent_multiply(tangents[1], direction(node->operands[1], radius)));
}

static Node *derive_copysign(Node *node, Node **tangents) {
    if (!tangents[0])
        return NULL;
    return multiply(derive_abs(node, tangents), unit_sign(node->operands[1]));
}

/* Whether `x` is what a maximum or minimum chose. If `x` is NaN, so is the choice. */
static Node *is_chosen(Node *x, Node *choice) {
    return either(equal(x, choice), is_nan(x));
}

/* Operands that tie have half each, and so do two NaNs. */
static Node *derive_extreme(Node *node, Node **tangents) {
    Node *sum = NULL;
    for (int i = 0; i < 2; i++)
        if (tangents[i])
            sum = tangent_add(sum, masked(is_chosen(node->operands[i], node), tangents[i]));
    Node *tie = both(is_chosen(node->operands[0], node), is_chosen(node->operands[1], node));
    return multiply(sum, build_select(tie, build_like(node, 0.5), ones_like(node)));
}

/* Elements that tie have equal shares. */
static Node *derive_reduce_extreme(Node *node, Node *tangent) {
    Node *x = node->operands[0];
    AxisSet axes = node->reduce.axes;
    Node *chosen = is_chosen(x, spread(node, x->type.shape, axes));
    return divide(build_reduce(OP_ADD, masked(chosen, tangent), axes),
                  build_reduce(OP_ADD, build_cast(chosen, x->type.dtype), axes));
}

/* The product rule over a tree of pairs. It divides by nothing, so it holds at zeros to any order.
 */
static Node *derive_product(Node *node, Node *tangent) {
    AxisSet axes = node->reduce.axes;
    Scalar one = scalar_from_int(node->type.dtype, 1);
    Node *factors = as_matrix(node->operands[0], axes);
    tangent = as_matrix(tangent, axes);
    for (int64_t count = axes_elements(&node->operands[0]->type.shape, axes); count > 1;) {
        count = (count + 1) / 2;
        factors = pad_along(factors, one, 1, 0, 2 * count);
        tangent = pad_along(tangent, 0, 1, 0, 2 * count);
        Node *left = slice_along(factors, 1, 0, count);
        Node *right = slice_along(factors, 1, count, count);
        tangent = add(multiply(slice_along(tangent, 1, 0, count), right),
                      multiply(slice_along(tangent, 1, count, count), left));
        factors = multiply(left, right);
    }
    return build_reshape(tangent, node->type.shape);
}

static Node *derive_reduce(Node *node, Node **tangents) {
    if (!node_elements(node->operands[0]))
        return NULL;
    if (node->reduce.combine == OP_ADD)
        return derive_linear(node, tangents);
    return node->reduce.combine == OP_MUL ? derive_product(node, tangents[0])
                                          : derive_reduce_extreme(node, tangents[0]);
}

/* Whatever ties for an element has an equal share, as in a reduction. */
static Node *derive_scatter_extreme(Node *node, Node **tangents) {
    Node *const *indices = node->operands + 2;
    int count = node->operand_count - 2;
    Node *chosen[] = {is_chosen(node->operands[0], node),
                      is_chosen(node->operands[1], build_gather(node, indices, count))};
    Node *shares[2];
    for (int i = 0; i < 2; i++)
        shares[i] = tangents[i] ? masked(chosen[i], tangents[i]) : zeros_like(node->operands[i]);
    return divide(build_scatter(OP_ADD, shares[0], shares[1], indices, count),
                  build_scatter(OP_ADD, build_cast(chosen[0], node->type.dtype),
                                build_cast(chosen[1], node->type.dtype), indices, count));
}

/* The tangent of the product of each place's updates. They are sorted by place, and the product
 * rule is applied in a segmented Hillis-Steele scan, so it too holds at zeros to any order. */
static Node *derive_scattered_products(Node *node, Node *tangent) {
    int count = node->operand_count - 2;
    int64_t updates = node_elements(node->operands[2]);
    Shape rows = FRIT_SHAPE(updates, node_elements(tangent) / updates);
    Shape places = shape_without(&node->type.shape, ~all_axes(count));
    Node *numbers = flat_positions(node->graph, (Type){FRIT_INT64, places}, all_axes(count));
    Node *targets =
        build_reshape(build_gather(numbers, node->operands + 2, count), FRIT_SHAPE(updates));
    Node *order = build_sort(targets, SORT_GIVES_POSITIONS, updates);
    targets = build_gather(targets, &order, 1);
    Node *factors = build_gather(build_reshape(node->operands[1], rows), &order, 1);
    tangent = build_gather(build_reshape(tangent, rows), &order, 1);
    for (int64_t reach = 1; reach < updates; reach *= 2) {
        Node *joins = equal(frame_along(targets, (Scalar)-1, 0, -reach, updates), targets);
        joins = spread(joins, rows, 1U << 1);
        Node *before =
            build_select(joins, frame_along(factors, 0, 0, -reach, updates), ones_like(factors));
        Node *change = masked(joins, frame_along(tangent, 0, 0, -reach, updates));
        tangent = add(multiply(tangent, before), multiply(change, masked(joins, factors)));
        factors = multiply(factors, before);
    }
    rows.dims[0] = shape_elements(&places);
    Node *blank = build_reshape(zeros_like(node), rows);
    return build_reshape(build_scatter(OP_SELECT, blank, tangent, &targets, 1), node->type.shape);
}

static Node *derive_scatter(Node *node, Node **tangents) {
    Op combine = node->scatter.combine;
    if (combine == OP_ADD || combine == OP_SELECT)
        return derive_linear(node, tangents);
    if (!node_elements(node) || !node_elements(node->operands[1]))
        return tangents[0];
    if (combine != OP_MUL)
        return derive_scatter_extreme(node, tangents);
    Node *products = build_scatter(OP_MUL, ones_like(node), node->operands[1], node->operands + 2,
                                   node->operand_count - 2);
    Node *changes = tangents[1] ? derive_scattered_products(node, tangents[1]) : NULL;
    Node *is_hit = build_scatter(OP_SELECT, zeros_like(node), ones_like(node->operands[1]),
                                 node->operands + 2, node->operand_count - 2);
    return tangent_add(tangent_multiply(tangents[0], products),
                       tangent_multiply(changes, masked(is_positive(is_hit), node->operands[0])));
}

static Node *derive_bilinear(Node *node, Node **tangents) {
    Node *by_first[] = {tangents[0], node->operands[1]};
    Node *by_second[] = {node->operands[0], tangents[1]};
    return tangent_add(tangents[0] ? graph_clone(node->graph, node, by_first) : NULL,
                       tangents[1] ? graph_clone(node->graph, node, by_second) : NULL);
}

static Node *derive_all_reduce(Node *node, Node **tangents) {
    if (node->collective.combine == OP_ADD)
        return derive_linear(node, tangents);
    Node *chosen = is_chosen(node->operands[0], node);
    Node *ties = build_all_reduce(OP_ADD, build_cast(chosen, node->type.dtype));
    return divide(build_all_reduce(OP_ADD, masked(chosen, tangents[0])), ties);
}

/* Any of the tangents serves to show that its replies vary. */
static Node *derive_callback(Node *node, Node **tangents) {
    int i = node->operand_count - 1;
    while (!tangents[i])
        i--;
    return tangents[i];
}

/* Without the barrier, the tangent would be taken for a constant. */
static Node *derive_reply(Node *node, Node **tangents) {
    Node *operands[] = {build_unary(OP_BARRIER, build_like(node, NAN)),
                        tangents[node->operand_count - 1]};
    return build_node(&(Node){.op = OP_UNDERIVED}, node->type, operands, 2);
}

static const DerivativeRule rules[OP_COUNT] = {
    [OP_FLOOR] = derive_constant,    [OP_CEIL] = derive_constant,
    [OP_TRUNC] = derive_constant,    [OP_ROUND] = derive_constant,
    [OP_BITCAST] = derive_constant,  [OP_STOP_GRADIENT] = derive_constant,
    [OP_WEAK] = derive_marker,       [OP_VARIABLE] = derive_marker,
    [OP_BARRIER] = derive_marker,    [OP_NEG] = derive_linear,
    [OP_CAST] = derive_linear,       [OP_SCATTER] = derive_scatter,
    [OP_SELECT] = derive_linear,     [OP_ABS] = derive_abs,
    [OP_SQRT] = derive_formula,      [OP_ATAN] = derive_atan,
    [OP_ADD] = derive_formula,       [OP_SUB] = derive_formula,
    [OP_MUL] = derive_formula,       [OP_FMA] = derive_formula,
    [OP_DIV] = derive_formula,       [OP_REM] = derive_rem,
    [OP_POW] = derive_pow,           [OP_ATAN2] = derive_atan2,
    [OP_HYPOT] = derive_hypot,       [OP_COPYSIGN] = derive_copysign,
    [OP_MAX] = derive_extreme,       [OP_MIN] = derive_extreme,
    [OP_REDUCE] = derive_reduce,     [OP_DOT] = derive_bilinear,
    [OP_CONVOLVE] = derive_bilinear, [OP_ALL_REDUCE] = derive_all_reduce,
    [OP_FROM_ROOT] = derive_linear,  [OP_TO_ROOT] = derive_linear,
    [OP_CALLBACK] = derive_callback, [OP_REPLY] = derive_reply,
    [OP_UNDERIVED] = derive_reply,   [OP_COMPOSITE] = derive_composite,
    [OP_RULE] = derive_rule,         [OP_CUSTOM] = derive_custom,
    [OP_LOOP] = derive_loop,         [OP_RESULT] = derive_result,
    [OP_HISTORY] = derive_history,
};

DerivativeRule derivative_rule(Op op) {
    if (op_has(op, OP_ROUTINE))
        return routine_rules(op)->derive;
    if (op_is(op, CLASS_VIEW) || op_is(op, CLASS_INDEXING) || op_is(op, CLASS_COMPLEX))
        return derive_linear;
    return !rules[op] && op_has(op, OP_MATH) ? derive_formula : rules[op];
}

bool is_linear_op(Op op) {
    return op == OP_ADD || op == OP_SUB || derivative_rule(op) == derive_linear;
}
