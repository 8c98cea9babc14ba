/* Elementwise activations. */
#include "ir/graph/stand_in.h"
#include "ops/composite.h"
#include "ops/nn/nn.h"
#include "ops/random/gaussian.h"
#include "passes/autodiff/autodiff.h"

/* exp(-|x|), which cannot overflow. */
static Node *decay(Node *x) {
    return build_unary(OP_EXP, negate(absolute(x)));
}

/* sigmoid(|x|) and sigmoid(-|x|). Neither is taken from the other, which would cancel. */
typedef struct Shares {
    Node *greater, *lesser;
} Shares;

static Shares shares_of(Node *x) {
    Node *greater = divide(ones_like(x), offset_by(decay(x), 1));
    return (Shares){greater, multiply(greater, decay(x))};
}

Node *sigmoid(Node *x) {
    Shares shares = shares_of(x);
    return build_composite(&sigmoid_rule,
                           build_select(is_negative(x), shares.lesser, shares.greater), &x, 1);
}

/* `y` is sigmoid(x). */
static Node *sigmoid_slope(Node *x, Node *y) {
    Shares shares = shares_of(x);
    return differentiated_as(multiply(shares.greater, shares.lesser),
                             multiply(y, subtract(ones_like(y), y)));
}

static Node *derive_sigmoid(Node *node, Node *const *tangents) {
    return tangent_multiply(tangents[1], sigmoid_slope(node->operands[1], node));
}

const CompositeRule sigmoid_rule = {"sigmoid", 1, derive_sigmoid, NULL};

/* It tests the result, which the next layer needs anyway, so the operand need not be stored. */
static Node *derive_relu(Node *node, Node *const *tangents) {
    return tangents[1] ? masked(is_positive(node), tangents[1]) : NULL;
}

const CompositeRule relu_rule = {"relu", 1, derive_relu, NULL};

static Node *compose_relu(Node *x) {
    Node *value = larger(x, zeros_like(x));
    return node_is_float(x) ? build_composite(&relu_rule, value, &x, 1) : value;
}

static Node *derive_softplus(Node *node, Node *const *tangents) {
    return tangent_multiply(tangents[1], sigmoid(node->operands[1]));
}

const CompositeRule softplus_rule = {"softplus", 1, derive_softplus, NULL};

static Node *compose_softplus(Node *x) {
    Node *bend = build_unary(OP_LOG1P, decay(x));
    return build_composite(&softplus_rule, add(larger(x, zeros_like(x)), bend), &x, 1);
}

static Node *compose_log_sigmoid(Node *x) {
    return negate(compose_softplus(negate(x)));
}

/* SiLU and GELU are x times a gate. Their rules multiply the tangent by one slope, so that a
 * gradient need keep only that array.
 *
 * This far from 0 every gate is 0 or 1, even in float64. Formulas take x no further where they can,
 * or they would multiply that 0 by an infinity. */
enum { SATURATED = 1000 };

static Node *bounded(Node *x) {
    return at_most(at_least(x, -SATURATED), SATURATED);
}

static Node *gated(const CompositeRule *rule, Node *x, Node *gate) {
    return build_composite(rule, multiply(at_least(x, -SATURATED), gate), &x, 1);
}

/* The slope of x sigmoid(u). `leverage` is x times the slope of u. */
static Node *gated_slope(Node *u, Node *leverage) {
    Node *gate = sigmoid(u);
    return add(gate, multiply(sigmoid_slope(u, gate), leverage));
}

static Node *derive_silu(Node *node, Node *const *tangents) {
    Node *x = node->operands[1];
    return tangent_multiply(tangents[1], gated_slope(x, bounded(x)));
}

const CompositeRule silu_rule = {"silu", 1, derive_silu, NULL};

static Node *compose_silu(Node *x) {
    return gated(&silu_rule, x, sigmoid(x));
}

static Node *derive_gelu_erf(Node *node, Node *const *tangents) {
    Node *x = bounded(node->operands[1]);
    return tangent_multiply(tangents[1], add(normal_cdf(x), multiply(x, normal_density(x))));
}

const CompositeRule gelu_erf_rule = {"gelu_erf", 1, derive_gelu_erf, NULL};

static Node *compose_gelu_erf(Node *x) {
    return gated(&gelu_erf_rule, x, normal_cdf(bounded(x)));
}

/* With a `power` of 1, this is twice the argument of GELU's tanh; with 3, it is x times the slope
 * of that. */
static Node *gelu_cubic(Node *x, double power) {
    double slope = M_SQRT2 * M_2_SQRTPI;
    x = bounded(x);
    return multiply(x, offset_by(scale(square(x), power * 0.044715 * slope), slope));
}

static Node *derive_gelu_tanh(Node *node, Node *const *tangents) {
    Node *x = node->operands[1];
    return tangent_multiply(tangents[1], gated_slope(gelu_cubic(x, 1), gelu_cubic(x, 3)));
}

const CompositeRule gelu_tanh_rule = {"gelu_tanh", 1, derive_gelu_tanh, NULL};

/* (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel for negative u. */
static Node *compose_gelu_tanh(Node *x) {
    return gated(&gelu_tanh_rule, x, sigmoid(gelu_cubic(x, 1)));
}

static Node *activate(const char *name, Promotion promotion, Node *(*formula)(Node *x), Node *x) {
    return elementwise_apply(&(Elementwise){name, 1, promotion, KIND_REAL, .unary = formula}, &x);
}

frit_value *frit_relu(frit_value *x) {
    return activate("relu", PROMOTE_COMMON, compose_relu, x);
}

frit_value *frit_sigmoid(frit_value *x) {
    return activate("sigmoid", PROMOTE_FLOAT, sigmoid, x);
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

/* The product is fed zeros where it is not chosen, or an infinity would reach the gradient. */
static Node *compose_leaky_relu(Node *x, Node *slope) {
    Node *negative = is_negative(x);
    return build_select(negative, multiply(slope, masked(negative, x)), x);
}

frit_value *frit_leaky_relu(frit_value *x, frit_value *slope) {
    static const Elementwise leaky_relu = {"leaky_relu", 2, PROMOTE_FLOAT, KIND_REAL,
                                           .binary = compose_leaky_relu};
    return elementwise_apply(&leaky_relu, (Node *[]){x, slope});
}

/* The exponential is fed zeros where it is not chosen, or its overflow would reach the gradient. */
static Node *compose_elu(Node *x, Node *alpha) {
    Node *positive = is_positive(x);
    Node *curve = build_unary(OP_EXPM1, build_select(positive, zeros_like(x), x));
    return build_select(positive, x, multiply(alpha, curve));
}

frit_value *frit_elu(frit_value *x, frit_value *alpha) {
    static const Elementwise elu = {"elu", 2, PROMOTE_FLOAT, KIND_REAL, .binary = compose_elu};
    return elementwise_apply(&elu, (Node *[]){x, alpha});
}
