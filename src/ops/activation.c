/* Elementwise activations. */
#include "ir/formula.h"
#include "ops/composite.h"
#include "ops/elementwise.h"
#include "passes/autodiff.h"

#include <frit/nn.h>

static Node *sigmoid(Node *x) {
    return compose_sigmoid(&x);
}

/* It tests the result, which the next layer needs anyway, so the operand need not be stored. */
static Node *derive_relu(Node *node, Node *const *tangents) {
    return tangents[1] ? masked(is_positive(node), tangents[1]) : NULL;
}

const CompositeRule relu_rule = {"relu", 1, derive_relu, NULL};

static Node *compose_relu(Node *const *x) {
    Node *value = build_binary(OP_MAX, x[0], zeros_like(x[0]));
    return dtype_is(x[0]->type.dtype, KIND_FLOAT) ? build_composite(&relu_rule, value, x, 1)
                                                  : value;
}

static Node *derive_softplus(Node *node, Node *const *tangents) {
    return tangent_multiply(tangents[1], sigmoid(node->operands[1]));
}

const CompositeRule softplus_rule = {"softplus", 1, derive_softplus, NULL};

static Node *compose_softplus(Node *const *x) {
    Node *bend = build_unary(OP_LOG1P, build_unary(OP_EXP, negate(absolute(x[0]))));
    return build_composite(&softplus_rule, add(build_binary(OP_MAX, x[0], zeros_like(x[0])), bend),
                           x, 1);
}

static Node *compose_log_sigmoid(Node *const *x) {
    return negate(compose_softplus((Node *[]){negate(x[0])}));
}

/* The rules of SiLU and GELU multiply the tangent by one slope, so that a gradient need keep only
 * that array. This is the slope of x sigmoid(u). `rate` is that of u, and is unused if u is x. */
static Node *gated_slope(Node *u, Node *x, Node *rate) {
    Node *gate = sigmoid(u);
    Node *bend = multiply(multiply(gate, subtract(ones_like(gate), gate)), x);
    return add(gate, u == x ? bend : multiply(bend, rate));
}

static Node *derive_silu(Node *node, Node *const *tangents) {
    return tangent_multiply(tangents[1], gated_slope(node->operands[1], node->operands[1], NULL));
}

const CompositeRule silu_rule = {"silu", 1, derive_silu, NULL};

static Node *compose_silu(Node *const *x) {
    return build_composite(&silu_rule, multiply(x[0], sigmoid(x[0])), x, 1);
}

static Node *twice_normal_cdf(Node *x) {
    return offset_by(build_unary(OP_ERF, scale(x, M_SQRT1_2)), 1);
}

static Node *derive_gelu_erf(Node *node, Node *const *tangents) {
    Node *x = node->operands[1];
    Node *bell = build_unary(OP_EXP, scale(square(x), -0.5));
    Node *slope = add(twice_normal_cdf(x), multiply(scale(x, M_2_SQRTPI * M_SQRT1_2), bell));
    return tangent_multiply(tangents[1], scale(slope, 0.5));
}

const CompositeRule gelu_erf_rule = {"gelu_erf", 1, derive_gelu_erf, NULL};

static Node *compose_gelu_erf(Node *const *x) {
    return build_composite(&gelu_erf_rule, multiply(scale(x[0], 0.5), twice_normal_cdf(x[0])), x,
                           1);
}

/* With a `power` of 1, x times this is twice the argument of GELU's tanh; with 3, it is the slope
 * of that. */
static Node *gelu_quadratic(Node *x, double power) {
    double slope = M_SQRT2 * M_2_SQRTPI;
    return offset_by(scale(square(x), power * 0.044715 * slope), slope);
}

static Node *derive_gelu_tanh(Node *node, Node *const *tangents) {
    Node *x = node->operands[1];
    Node *slope = gated_slope(multiply(x, gelu_quadratic(x, 1)), x, gelu_quadratic(x, 3));
    return tangent_multiply(tangents[1], slope);
}

const CompositeRule gelu_tanh_rule = {"gelu_tanh", 1, derive_gelu_tanh, NULL};

/* (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel for negative u. */
static Node *compose_gelu_tanh(Node *const *x) {
    return build_composite(&gelu_tanh_rule,
                           multiply(x[0], sigmoid(multiply(x[0], gelu_quadratic(x[0], 1)))), x, 1);
}

static Node *activate(const char *name, Promotion promotion, Composition compose, Node *x) {
    return elementwise_apply(&(Elementwise){name, 1, promotion, KIND_ANY, .compose = compose}, &x);
}

frit_value *frit_relu(frit_value *x) {
    return activate("relu", PROMOTE_COMMON, compose_relu, x);
}

frit_value *frit_sigmoid(frit_value *x) {
    return activate("sigmoid", PROMOTE_FLOAT, compose_sigmoid, x);
}

frit_value *frit_log_sigmoid(frit_value *x) {
    return activate("log_sigmoid", PROMOTE_FLOAT, compose_log_sigmoid, x);
}

frit_value *frit_softplus(frit_value *x) {
    return activate("softplus", PROMOTE_FLOAT, compose_softplus, x);
}

frit_value *frit_silu(frit_value *x) {
    return activate("silu", PROMOTE_FLOAT, compose_silu, x);
}

frit_value *frit_gelu(frit_value *x, bool approximate) {
    return activate("gelu", PROMOTE_FLOAT, approximate ? compose_gelu_tanh : compose_gelu_erf, x);
}

static Node *compose_leaky_relu(Node *const *x) {
    return build_select(is_negative(x[0]), multiply(x[1], x[0]), x[0]);
}

frit_value *frit_leaky_relu(frit_value *x, frit_value *slope) {
    static const Elementwise leaky_relu = {"leaky_relu", 2, PROMOTE_FLOAT, KIND_ANY,
                                           .compose = compose_leaky_relu};
    return elementwise_apply(&leaky_relu, (Node *[]){x, slope});
}

/* The exponential is fed zeros where it is not chosen, or its overflow would reach the gradient. */
static Node *compose_elu(Node *const *x) {
    Node *positive = is_positive(x[0]);
    Node *curve = build_unary(OP_EXPM1, build_select(positive, zeros_like(x[0]), x[0]));
    return build_select(positive, x[0], multiply(x[1], curve));
}

frit_value *frit_elu(frit_value *x, frit_value *alpha) {
    static const Elementwise elu = {"elu", 2, PROMOTE_FLOAT, KIND_ANY, .compose = compose_elu};
    return elementwise_apply(&elu, (Node *[]){x, alpha});
}
