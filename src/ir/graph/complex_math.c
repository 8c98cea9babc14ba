/* The elementary functions of a complex number, with the branch cuts and special values of C's
 * Annex G. The formulas follow Kahan, "Branch cuts for complex elementary functions" (1987), with
 * selects in place of branches.
 *
 * A formula has cases, in which its own derivative would be wrong, as on the real axis. So each
 * function is a composite, whose rule multiplies by its complex derivative. */
#include "ir/graph/complex.h"
#include "ir/graph/formula.h"

static Node *apply(Op op, Node *x) {
    return build_unary(op, x);
}

static Node *with_sign(Node *x, Node *sign) {
    return build_binary(OP_COPYSIGN, x, sign);
}

static Node *number_where(Node *condition, double number, Node *otherwise) {
    return build_select(condition, build_like(otherwise, number), otherwise);
}

static Node *exceeds(Node *x, double bound) {
    return less(build_like(x, bound), x);
}

static Node *is_below(Node *x, double bound) {
    return less(x, build_like(x, bound));
}

static Parts choose(Node *condition, Parts a, Parts b) {
    return (Parts){build_select(condition, a.re, b.re), build_select(condition, a.im, b.im)};
}

static Parts times_i(Parts z) {
    return (Parts){negate(z.im), z.re};
}

static Parts over_i(Parts z) {
    return (Parts){z.im, negate(z.re)};
}

/* The size of the larger part. */
static Node *extent(Parts z) {
    return larger(absolute(z.re), absolute(z.im));
}

/* Squares of numbers between this and its inverse are far from overflow and underflow. */
static double safe_size(const Node *x) {
    return epsilon_of(x) / sqrt(least_normal(frit_value_dtype(x)));
}

/* An even power of two that brings a huge or a tiny number toward 1, or else 1. */
static const double rescaling = 0x1p54;

static Node *unit_for(Parts z) {
    Node *size = extent(z);
    double safe = safe_size(size);
    return number_where(exceeds(size, safe), 1 / rescaling,
                        number_where(is_below(size, 1 / safe), rescaling, ones_like(size)));
}

/* ---- Roots and logarithms ---- */

static Parts square_root(Parts z) {
    Node *unit = unit_for(z);
    Node *x = absolute(multiply(z.re, unit));
    Node *radius = build_binary(OP_HYPOT, x, multiply(z.im, unit));
    Node *large = divide(apply(OP_SQRT, scale(add(radius, x), 0.5)), apply(OP_SQRT, unit));
    Node *small = divide(absolute(z.im), number_where(is_zero(large), 1, scale(large, 2)));
    large = number_where(is_infinite(z.im), INFINITY, large);
    small = number_where(is_infinite(z.im), INFINITY, small);
    Parts root = choose(is_negative(z.re), (Parts){small, large}, (Parts){large, small});
    return (Parts){root.re, with_sign(root.im, z.im)};
}

/* A number as a rounded value and what rounding took from it. */
typedef struct Exact {
    Node *value, *error;
} Exact;

/* Knuth's two-sum. */
static Exact exact_sum(Node *a, Node *b) {
    Node *sum = add(a, b);
    Node *taken = subtract(sum, a);
    return (Exact){sum, add(subtract(a, subtract(sum, taken)), subtract(b, taken))};
}

/* Dekker's product, by halves whose products are exact. */
static Exact exact_square(Node *x) {
    Node *spread_out = scale(x, frit_value_dtype(x) == FRIT_FLOAT64 ? 0x1p27 + 1 : 0x1p12 + 1);
    Node *high = subtract(spread_out, subtract(spread_out, x));
    Node *low = subtract(x, high);
    Node *error = add(subtract(square(high), square(x)), scale(multiply(high, low), 2));
    return (Exact){square(x), add(error, square(low))};
}

/* x^2 + y^2 + term, where they nearly cancel. */
static Node *squares_plus(Parts z, Node *term) {
    Exact xx = exact_square(z.re);
    Exact yy = exact_square(z.im);
    Exact first = exact_sum(xx.value, term);
    Exact sum = exact_sum(first.value, yy.value);
    return add(sum.value, add(add(first.error, sum.error), add(xx.error, yy.error)));
}

static Node *log_of_size(Parts z) {
    Node *unit = unit_for(z);
    Node *radius = build_binary(OP_HYPOT, multiply(z.re, unit), multiply(z.im, unit));
    Node *shift = number_where(exceeds(unit, 1), -log(rescaling),
                               number_where(is_below(unit, 1), log(rescaling), zeros_like(unit)));
    return add(apply(OP_LOG, radius), shift);
}

/* `excess` is |z|^2 - 1, which near the unit circle has digits that |z| has lost. */
static Parts logarithm_given(Parts z, Node *excess) {
    Node *is_near = is_below(absolute(excess), 0.75);
    return (Parts){build_select(is_near, scale(apply(OP_LOG1P, excess), 0.5), log_of_size(z)),
                   build_binary(OP_ATAN2, z.im, z.re)};
}

static Parts logarithm(Parts z) {
    return logarithm_given(z, squares_plus(z, build_like(z.re, -1)));
}

static Parts logarithm_of_one_plus(Parts z) {
    return logarithm_given((Parts){offset_by(z.re, 1), z.im}, squares_plus(z, scale(z.re, 2)));
}

static Parts scaled(Parts z, double factor) {
    return (Parts){scale(z.re, factor), scale(z.im, factor)};
}

/* ---- Exponentials ---- */

/* f(x) * factor, for an exp, cosh or sinh. The product may be finite where f(x) is not, so past
 * that it is taken as (e^(|x|/2) * factor) * e^(|x|/2). A zero factor gives zero whatever x is. */
static Node *grown(Op f, Node *x, Node *factor) {
    Node *size = f == OP_EXP ? x : absolute(x);
    Node *is_huge = exceeds(size, -log(least_normal(frit_value_dtype(x))));
    Node *first = apply(f, build_select(is_huge, scale(x, 0.5), x));
    Node *second = number_where(is_not(is_huge), 1, scale(absolute(first), f == OP_EXP ? 1 : 2));
    Node *zero = f == OP_SINH ? multiply(factor, with_sign(ones_like(x), x)) : factor;
    return build_select(is_zero(factor), zero, multiply(multiply(first, factor), second));
}

/* cos y + i sin y, by which e^x or the like is to be multiplied. With an infinite x and no angle,
 * the product is still a zero or an infinity. */
static Parts direction(Parts z, bool decays) {
    Node *has_no_angle = both(is_infinite(z.re), is_not(is_finite(z.im)));
    Parts unit = {number_where(has_no_angle, 1, apply(OP_COS, z.im)), apply(OP_SIN, z.im)};
    if (decays)
        unit.im = number_where(both(has_no_angle, is_negative(z.re)), 0, unit.im);
    return unit;
}

static Parts exponential(Parts z) {
    Parts unit = direction(z, true);
    return (Parts){grown(OP_EXP, z.re, unit.re), grown(OP_EXP, z.re, unit.im)};
}

/* Near 0, e^x cos y - 1 is expm1(x) cos y - 2 sin(y/2)^2. */
static Parts exponential_minus_one(Parts z) {
    Parts power = exponential(z);
    Node *near = subtract(multiply(apply(OP_EXPM1, z.re), apply(OP_COS, z.im)),
                          scale(square(apply(OP_SIN, scale(z.im, 0.5))), 2));
    return (Parts){build_select(is_below(absolute(z.re), 1), near, offset_by(power.re, -1)),
                   power.im};
}

/* sinh(x) * factor is zero at x = 0, even if the factor is NaN. */
static Node *sinh_times(Node *x, Node *factor) {
    return grown(OP_SINH, x, number_where(both(is_zero(x), is_nan(factor)), 1, factor));
}

static Parts hyperbolic_sine(Parts z) {
    Parts unit = direction(z, false);
    return (Parts){sinh_times(z.re, unit.re), grown(OP_COSH, z.re, unit.im)};
}

static Parts hyperbolic_cosine(Parts z) {
    Parts unit = direction(z, false);
    return (Parts){grown(OP_COSH, z.re, unit.re), sinh_times(z.re, unit.im)};
}

/* (tanh x + i sin y cos y sech^2 x) / (1 - sin^2 y sech^2 x). The divisor is taken as tanh^2 x +
 * cos^2 y sech^2 x, in which nothing overflows or cancels. */
static Parts hyperbolic_tangent(Parts z) {
    Node *y = number_where(both(is_infinite(z.re), is_not(is_finite(z.im))), 0, z.im);
    Node *slope = apply(OP_SECH2, z.re);
    Node *t = apply(OP_TANH, z.re);
    Node *cosine = apply(OP_COS, y);
    Node *size = add(square(t), multiply(square(cosine), slope));
    Node *im = divide(multiply(multiply(apply(OP_SIN, y), cosine), slope), size);
    return (Parts){build_select(is_zero(z.re), z.re, divide(t, size)),
                   build_select(is_zero(y), y, im)};
}

/* ---- Inverse functions ---- */

/* acos and asin of |x| + i|y| share their imaginary part, and their real parts are the angles of
 * one triangle. From this size of z on, those are log(2z), and the angles of z itself. */
typedef struct Triangle {
    Node *opposite, *adjacent; /* to the angle of asin */
    Node *height;              /* the size of the imaginary part */
} Triangle;

static Triangle triangle_of(Parts z) {
    Parts w = {absolute(z.re), absolute(z.im)};
    Parts below = square_root((Parts){subtract(ones_like(w.re), w.re), w.im});
    Parts above = square_root((Parts){offset_by(w.re, 1), w.im});
    Node *adjacent = add(multiply(below.re, above.re), multiply(below.im, above.im));
    Node *sine = add(multiply(below.re, above.im), multiply(below.im, above.re));
    Node *is_far = either(exceeds(w.re, safe_size(w.re)), exceeds(w.im, safe_size(w.re)));
    return (Triangle){
        w.re, build_select(is_far, w.im, adjacent),
        build_select(is_far, offset_by(log_of_size(w), M_LN2), apply(OP_ASINH, sine))};
}

static Parts arc_sine(Parts z) {
    Triangle t = triangle_of(z);
    Node *angle = number_where(is_zero(z.re), 0, build_binary(OP_ATAN2, t.opposite, t.adjacent));
    return (Parts){with_sign(angle, z.re), with_sign(t.height, z.im)};
}

static Parts arc_cosine(Parts z) {
    Triangle t = triangle_of(z);
    Node *angle = number_where(is_zero(z.re), M_PI_2, build_binary(OP_ATAN2, t.adjacent, z.re));
    return (Parts){angle, with_sign(t.height, negate(z.im))};
}

static Parts area_cosine(Parts z) {
    Parts arc = arc_cosine(z);
    return (Parts){absolute(arc.im), with_sign(arc.re, z.im)};
}

/* For x >= 0, the real part is log1p(4x / |1 - z|^2) / 4. Far out that is x / |z|^2, and so close
 * to 1 that the square underflows, it is log(2 / |y|) / 2. */
static Parts area_tangent(Parts z) {
    Parts w = {absolute(z.re), absolute(z.im)};
    double safe = safe_size(w.re);
    Node *gap = subtract(ones_like(w.re), w.re);
    Node *distance = add(square(gap), square(w.im));
    Node *re = scale(apply(OP_LOG1P, divide(scale(w.re, 4), distance)), 0.25);
    Node *at_pole = scale(offset_by(apply(OP_LOG, w.im), -M_LN2), -0.5);
    re = build_select(both(is_zero(gap), is_below(w.im, 1 / safe)), at_pole, re);
    Node *cosine = subtract(multiply(gap, offset_by(w.re, 1)), square(w.im));
    Node *im = scale(build_binary(OP_ATAN2, scale(w.im, 2), cosine), 0.5);

    Node *radius = build_binary(OP_HYPOT, scale(w.re, 0.5), scale(w.im, 0.5));
    Parts far = {divide(divide(scale(w.re, 0.25), radius), radius),
                 number_where(either(is_nan(radius), is_nan(w.im)), NAN, build_like(im, M_PI_2))};
    Parts area = choose(either(exceeds(w.re, safe), exceeds(w.im, safe)), far, (Parts){re, im});
    area.re = number_where(either(is_zero(w.re), is_infinite(radius)), 0, area.re);
    return (Parts){with_sign(area.re, z.re), with_sign(area.im, z.im)};
}

/* ---- Powers ---- */

static Parts widened(Node *z) {
    return parts_of(build_cast(z, FRIT_COMPLEX128));
}

/* exp(b log a), which magnifies the logarithm's error, so that is taken in complex128. As in NumPy,
 * anything to the power 0 is 1, and 0 to a power with a positive real part is 0. */
static Parts power(Node *base, Node *exponent) {
    Parts b = widened(exponent);
    Parts log = logarithm(widened(base));
    Node *product = multiply(build_complex(b.re, b.im), build_complex(log.re, log.im));
    Parts result = exponential(parts_of(product));
    Node *zero = zeros_like(b.re);
    Node *at_zero = number_where(is_positive(b.re), 0, build_like(zero, NAN));
    result = choose(is_zero(base), (Parts){at_zero, at_zero}, result);
    return choose(is_zero(exponent), (Parts){ones_like(zero), zero}, result);
}

/* ---- The functions and their derivatives ---- */

static Parts value_of(Op op, Node *const *operands) {
    Parts z = parts_of(operands[0]);
    /* clang-format off */
    switch (op) {
    case OP_SQRT:  return square_root(z);
    case OP_EXP:   return exponential(z);
    case OP_EXPM1: return exponential_minus_one(z);
    case OP_LOG:   return logarithm(z);
    case OP_LOG1P: return logarithm_of_one_plus(z);
    case OP_LOG2:  return scaled(logarithm(z), M_LOG2E);
    case OP_LOG10: return scaled(logarithm(z), M_LOG10E);
    case OP_SINH:  return hyperbolic_sine(z);
    case OP_COSH:  return hyperbolic_cosine(z);
    case OP_TANH:  return hyperbolic_tangent(z);
    case OP_SIN:   return over_i(hyperbolic_sine(times_i(z)));
    case OP_COS:   return hyperbolic_cosine(times_i(z));
    case OP_TAN:   return over_i(hyperbolic_tangent(times_i(z)));
    case OP_ASIN:  return arc_sine(z);
    case OP_ACOS:  return arc_cosine(z);
    case OP_ATAN:  return over_i(area_tangent(times_i(z)));
    case OP_ASINH: return over_i(arc_sine(times_i(z)));
    case OP_ACOSH: return area_cosine(z);
    case OP_ATANH: return area_tangent(z);
    default:       return power(operands[0], operands[1]);
    }
    /* clang-format on */
}

Node *complex_function(Op op, Node *const *operands) {
    Parts parts = value_of(op, operands);
    Node *value = build_cast(build_complex(parts.re, parts.im), operands[0]->type.dtype);
    return build_composite(&complex_rules[op], stop_gradient(value), operands,
                           op_table[op].operand_count);
}

/* 1 + z, with the sign of a zero imaginary part kept, since that picks the side of a cut. */
static Node *one_plus(Parts z) {
    return build_complex(offset_by(z.re, 1), z.im);
}

static Node *one_minus(Parts z) {
    return one_plus((Parts){negate(z.re), negate(z.im)});
}

/* t / (1 - z^2), or t / sqrt(1 - z^2), one factor at a time. */
static Node *over_one_minus_square(Node *t, Parts z, bool takes_root) {
    Node *factors[] = {one_minus(z), one_plus(z)};
    for (int i = 0; i < 2; i++)
        t = divide(t, takes_root ? apply(OP_SQRT, factors[i]) : factors[i]);
    return t;
}

/* t / cosh(z)^2, which is zero where the cosine would overflow. */
static Node *over_cosh_squared(Node *t, Parts z) {
    double most = -log(least_normal(frit_value_dtype(z.re)));
    Node *x = number_where(exceeds(absolute(z.re), most), most, z.re);
    Node *cosine = apply(OP_COSH, build_complex(x, z.im));
    return divide(divide(t, cosine), cosine);
}

/* At a base of 0, each formula would multiply zero by infinity. */
static Node *derive_power(Node *y, Node *const *tangents) {
    Node *base = y->operands[1];
    Node *exponent = y->operands[2];
    Node *sum = NULL;
    if (tangents[1]) {
        Node *safe = number_where(both(is_zero(base), is_zero(exponent)), 1, base);
        Node *lower = build_binary(OP_POW, safe, offset_by(exponent, -1));
        sum = multiply(tangents[1], multiply(exponent, lower));
    }
    if (!tangents[2])
        return sum;
    Node *log = apply(OP_LOG, number_where(is_zero(base), 1, base));
    return combine_optional(OP_ADD, sum, multiply(tangents[2], multiply(y, log)));
}

static Node *derive(Node *y, Node *const *tangents) {
    Op op = (Op)(y->composite.rule - complex_rules);
    Node *x = y->operands[1];
    Node *t = tangents[1];
    Parts z = parts_of(x);
    if (op == OP_POW || !t)
        return op == OP_POW ? derive_power(y, tangents) : NULL;
    /* clang-format off */
    switch (op) {
    case OP_SQRT:  return divide(t, add(y, y));
    case OP_EXP:   return multiply(t, y);
    case OP_EXPM1: return multiply(t, apply(OP_EXP, x));
    case OP_LOG:   return divide(t, x);
    case OP_LOG1P: return divide(t, one_plus(z));
    case OP_LOG2:  return divide(scale(t, M_LOG2E), x);
    case OP_LOG10: return divide(scale(t, M_LOG10E), x);
    case OP_SINH:  return multiply(t, apply(OP_COSH, x));
    case OP_COSH:  return multiply(t, apply(OP_SINH, x));
    case OP_TANH:  return over_cosh_squared(t, z);
    case OP_SIN:   return multiply(t, apply(OP_COS, x));
    case OP_COS:   return multiply(t, negate(apply(OP_SIN, x)));
    case OP_TAN:   return over_cosh_squared(t, times_i(z));
    case OP_ASIN:  return over_one_minus_square(t, z, true);
    case OP_ACOS:  return negate(over_one_minus_square(t, z, true));
    case OP_ATAN:  return over_one_minus_square(t, times_i(z), false);
    case OP_ASINH: return over_one_minus_square(t, times_i(z), true);
    case OP_ATANH: return over_one_minus_square(t, z, false);
    default:       break; /* acosh */
    }
    /* clang-format on */
    t = divide(t, apply(OP_SQRT, build_complex(offset_by(z.re, -1), z.im)));
    return divide(t, apply(OP_SQRT, one_plus(z)));
}

static bool takes(const Node *composite) {
    for (int i = 1; i < composite->operand_count; i++)
        if (!type_equal(&composite->operands[i]->type, &composite->type))
            return false;
    return node_is_complex(composite);
}

#define RULE(op, name) [OP_##op] = {"complex_" name, 1, derive, takes}

const CompositeRule complex_rules[OP_COUNT] = {
    RULE(SQRT, "sqrt"),   RULE(EXP, "exp"),
    RULE(EXPM1, "expm1"), RULE(LOG, "log"),
    RULE(LOG1P, "log1p"), RULE(LOG2, "log2"),
    RULE(LOG10, "log10"), RULE(SIN, "sin"),
    RULE(COS, "cos"),     RULE(TAN, "tan"),
    RULE(ASIN, "asin"),   RULE(ACOS, "acos"),
    RULE(ATAN, "atan"),   RULE(SINH, "sinh"),
    RULE(COSH, "cosh"),   RULE(TANH, "tanh"),
    RULE(ASINH, "asinh"), RULE(ACOSH, "acosh"),
    RULE(ATANH, "atanh"), [OP_POW] = {"complex_pow", 2, derive, takes},
};
