/* Logarithms as densities use them. */
#include "ops/composite.h"
#include "ops/special/special.h"
#include "passes/autodiff/autodiff.h"

static Node *times_log(const CompositeRule *rule, Node *x, Node *y, Node *logarithm) {
    Node *value = fixed_where(both(is_zero(x), equal(y, y)), 0, multiply(x, logarithm));
    return with_rule(rule, value, (Node *[]){x, y});
}

/* `logarithm` is that of `base`. Where x is 0 the value is flat in the base, even at 0. */
static Node *derive_times_log(Node *x, Node *base, Node *logarithm, Node *const *tangents) {
    Node *by_base = divide(x, fixed_where(both(is_zero(x), is_zero(base)), 1, base));
    return tangent_add(tangent_multiply(tangents[1], logarithm),
                       tangent_multiply(tangents[2], by_base));
}

Node *compose_xlogy(Node *x, Node *y) {
    return times_log(&xlogy_rule, x, y, natural_log(y));
}

static Node *derive_xlogy(Node *node, Node *const *tangents) {
    Node *y = node->operands[2];
    return derive_times_log(node->operands[1], y, natural_log(y), tangents);
}

const CompositeRule xlogy_rule = {"xlogy", 2, derive_xlogy, NULL};

Node *compose_xlog1py(Node *x, Node *y) {
    return times_log(&xlog1py_rule, x, y, log_one_plus(y));
}

static Node *derive_xlog1py(Node *node, Node *const *tangents) {
    Node *y = node->operands[2];
    return derive_times_log(node->operands[1], offset_by(y, 1), log_one_plus(y), tangents);
}

const CompositeRule xlog1py_rule = {"xlog1py", 2, derive_xlog1py, NULL};

/* The odds, less 1, are exact enough near 1/2. Those of a subnormal are scaled into range. */
Node *compose_logit(Node *p) {
    Node *lead = offset_by(scale(p, 2), -1);
    Node *lesser = smaller(absolute(p), one_minus(p));
    Node *is_tiny = is_below(lesser, least_normal(frit_value_dtype(p)));
    Node *odds = divide(absolute(lead), build_select(is_tiny, scale(lesser, 0x1p52), lesser));
    Node *size = add(log_one_plus(odds), masked(is_tiny, build_like(p, 52 * M_LN2)));
    Node *value = build_binary(OP_COPYSIGN, size, lead);
    return with_rule(&logit_rule, fixed_where(is_negative(smaller(p, lesser)), NAN, value), &p);
}

static Node *derive_logit(Node *node, Node *const *tangents) {
    Node *p = node->operands[1];
    return tangent_multiply(tangents[1], one_over(multiply(p, one_minus(p))));
}

const CompositeRule logit_rule = {"logit", 1, derive_logit, NULL};
