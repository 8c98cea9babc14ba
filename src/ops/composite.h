/* The rules of composites, each defined beside its op. A graph file finds them by name. */
#ifndef FRIT_OPS_COMPOSITE_H
#define FRIT_OPS_COMPOSITE_H

#include "ir/graph/graph.h"

#define COMPOSITE_RULES(X) \
    X(betainc)             \
    X(betaln)              \
    X(decision)            \
    X(determinant)         \
    X(digamma)             \
    X(eig_values)          \
    X(eig_vectors)         \
    X(eigh_values)         \
    X(eigh_vectors)        \
    X(erfc)                \
    X(erfcx)               \
    X(erfinv)              \
    X(gamma_draw_slope)    \
    X(gammainc)            \
    X(gammainc_by_a)       \
    X(gammaincc)           \
    X(gammaln)             \
    X(gelu_erf)            \
    X(gelu_tanh)           \
    X(inverse)             \
    X(log_determinant)     \
    X(log_gamma_draw)      \
    X(log_ndtr)            \
    X(logaddexp)           \
    X(logit)               \
    X(lu_factors)          \
    X(max_pool)            \
    X(ndtr)                \
    X(ndtri)               \
    X(normalization)       \
    X(padded_max_pool)     \
    X(pinv)                \
    X(qr_q)                \
    X(qr_r)                \
    X(relu)                \
    X(remainder)           \
    X(rms_norm)            \
    X(sigmoid)             \
    X(silu)                \
    X(softmax)             \
    X(softplus)            \
    X(solve)               \
    X(stand_in)            \
    X(step_error)          \
    X(svd_left)            \
    X(svd_right)           \
    X(svd_values)          \
    X(xlog1py)             \
    X(xlogy)

#define DECLARE_RULE(name) extern const CompositeRule name##_rule;
COMPOSITE_RULES(DECLARE_RULE)
#undef DECLARE_RULE

#endif
