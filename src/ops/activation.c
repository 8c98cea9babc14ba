/* Elementwise activations. */
#include "ir/formula.h"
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

static Node *compose_relu(Node *const *x) {
    static const CompositeRule rule = {"relu", derive_relu};
    Node *value = build_binary(OP_MAX, x[0], zeros_like(x[0]));
    return dtype_is(x[0]->type.dtype, KIND_FLOAT) ? build_composite(&rule, value, x, 1) : value;
}

static Node *derive_softplus(Node *node, Node *const *tangents) {
    return tangent_multiply(tangents[1], sigmoid(node->operands[1]));
}

static Node *compose_softplus(Node *const *x) {
    static const CompositeRule rule = {"softplus", derive_softplus};
    Node *bend = build_unary(OP_LOG1P, build_unary(OP_EXP, negate(absolute(x[0]))));
    return build_composite(&rule, add(build_binary(OP_MAX, x[0], zeros_like(x[0])), bend), x, 1);
}

static Node *compose_log_sigmoid(Node *const *x) {
    return negate(compose_softplus((Node *[]){negate(x[0])}));
}

static Node *compose_silu(Node *const *x) {
    return multiply(x[0], sigmoid(x[0]));
}

static Node *compose_gelu_erf(Node *const *x) {
    return multiply(scale(x[0], 0.5), offset_by(build_unary(OP_ERF, scale(x[0], M_SQRT1_2)), 1));
}

/* (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel for negative u. */
static Node *compose_gelu_tanh(Node *const *x) {
    double slope = M_SQRT2 * M_2_SQRTPI;
    Node *twice_u = multiply(x[0], offset_by(scale(square(x[0]), 0.044715 * slope), slope));
    return multiply(x[0], sigmoid(twice_u));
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
