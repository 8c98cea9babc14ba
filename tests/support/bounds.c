/* The rules by which error arises and spreads. See reference.h. */
#include "base/system/float_mode.h"
#include "ir/graph/convolution.h"
#include "ir/graph/layout.h"
#include "ir/interpreter/interpret.h"
#include "ir/routine/routine.h"
#include "support/dice.h"
#include "support/reference.h"

typedef struct Precision {
    double epsilon;
    double tiny; /* the least normal number: a bound on underflow, and on the sign of a zero */
    double huge;
} Precision;

static Precision precision_of(frit_dtype dtype) {
    return (Precision){float_epsilon(dtype), least_normal(dtype), greatest_finite(dtype)};
}

static bool is_float(const Expected *x) {
    return dtype_is(x->value.type.dtype, KIND_INEXACT);
}

static double number(const Expected *x, int64_t i) {
    return array_number(&x->value, i);
}

static int64_t length(const Expected *x) {
    return array_elements(&x->value);
}

static bool is_subnormal(const Expected *x, int64_t i) {
    return is_float(x) && number(x, i) != 0 &&
           fabs(number(x, i)) < precision_of(x->value.type.dtype).tiny;
}

static bool may_be_zero(const Expected *x, int64_t i) {
    return x->errors[i] > 0 && fabs(number(x, i)) <= 2 * x->errors[i];
}

static double *new_doubles(int64_t count) {
    return NEW_ARRAY(test_arena(), double, count);
}

/* Runs the node with float64 in place of its element type, or of that of its parts. */
static double *run_on_doubles(const Node *node, const void *const *operands) {
    Node wide = *node;
    wide.type.dtype = node_is_complex(node) ? FRIT_COMPLEX128 : FRIT_FLOAT64;
    double *result = new_doubles(node_elements(node) << node_is_complex(node));
    interpret_node(&wide, operands, result);
    return result;
}

/* Most ops are monotonic or convex in each operand, so they stray furthest at a corner of their
 * operands' intervals. This finds where that fails: at poles and jumps, and on a NaN's bits. */
static bool defies_corners(Op op, const Expected *a, const Expected *b, int64_t i) {
    bool inexact = a->errors[i] > 0 || b->errors[i] > 0;
    switch (op) {
    case OP_BITCAST:
        return inexact || isnan(number(a, i));
    case OP_COPYSIGN:
        return may_be_zero(b, i) || isnan(number(b, i));
    case OP_DIV:
        return may_be_zero(b, i);
    case OP_REM:
        return inexact || is_subnormal(a, i) || is_subnormal(b, i);
    case OP_POW:
        return inexact && (number(a, i) <= 0 || may_be_zero(a, i));
    case OP_ATAN2:
        return may_be_zero(a, i) || (number(a, i) == 0 && may_be_zero(b, i));
    case OP_TAN:
        return inexact && fabs(cos(number(a, i))) <= 2 * a->errors[i];
    case OP_EQ:
    case OP_NE:
        return inexact && fabs(number(a, i) - number(b, i)) <= 2 * (a->errors[i] + b->errors[i]);
    default:
        return op_has(op, OP_MATH) && a->errors[i] > 0.25;
    }
}

static const char *interval_end(const Expected *x, bool upper) {
    if (x->exact || !is_float(x))
        return x->value.data;
    Array end = array_new(x->value.type);
    for (int64_t i = 0; i < length(x); i++) {
        double reach = (upper ? 1.01 : -1.01) * x->errors[i];
        array_set_number(&end, i, reach == 0 ? number(x, i) : number(x, i) + reach);
    }
    return end.data;
}

static void widen_to_corner(const Node *node, const void *const *corner, bool flush,
                            Expected *result) {
    frit_dtype dtype = node->type.dtype;
    Array other = array_new(node->type);
    FloatMode saved = float_mode_enter(flush);
    interpret_node(node, corner, other.data);
    float_mode_restore(saved);
    for (int64_t i = 0; i < length(result); i++) {
        if (scalars_match(dtype, array_get(&other, i), array_get(&result->value, i)))
            continue;
        double gap = fabs(array_number(&other, i) - number(result, i));
        gap = is_float(result) && isfinite(gap) ? fmax(gap, precision_of(dtype).tiny) : UNKNOWN;
        result->errors[i] = fmax(result->errors[i], gap);
    }
}

/* Compiled code is within 4 ULP of the truth, and the interpreter within 2. Nothing is promised for
 * a subnormal operand. */
static double math_error(Op op, const Expected *a, const Expected *b, const Expected *y,
                         int64_t i) {
    Precision precision = precision_of(y->value.type.dtype);
    if (is_subnormal(a, i) || is_subnormal(b, i))
        return UNKNOWN;
    double spread = op == OP_SIN || op == OP_COS ? a->errors[i] : y->errors[i];
    if (!isfinite(number(y, i)))
        return y->errors[i];
    double least = (op == OP_SECH2 ? 4 : 2) * precision.tiny;
    return spread + 6 * precision.epsilon * (fabs(number(y, i)) + spread) + least;
}

static void bound_elementwise(const Node *node, const Expected *a, const Expected *b, bool flush,
                              Expected *result) {
    Op op = node->op;
    for (int corner = 0; corner < 1 << node->operand_count && !(a->exact && b->exact); corner++)
        widen_to_corner(node,
                        (const void *[]){interval_end(a, corner & 1), interval_end(b, corner & 2)},
                        flush, result);
    bool tests_zero = op == OP_CAST && node->type.dtype == FRIT_BOOL;
    for (int64_t i = 0; i < length(result); i++) {
        double *error = &result->errors[i];
        if (a->errors[i] == UNKNOWN || b->errors[i] == UNKNOWN || defies_corners(op, a, b, i) ||
            (tests_zero && may_be_zero(a, i)))
            *error = UNKNOWN;
        else if (op_has(op, OP_MATH))
            *error = math_error(op, a, b, result, i);
        else if (flush && is_float(result) && number(result, i) == 0 &&
                 (is_subnormal(a, i) || is_subnormal(b, i)))
            /* max(x, y) and x * 1 may hand a subnormal on without doing arithmetic on it. */
            *error = fmax(*error, precision_of(a->value.type.dtype).tiny);
    }
}

static void bound_fma(const Expected *a, const Expected *b, const Expected *c, Expected *result) {
    Precision precision = precision_of(result->value.type.dtype);
    for (int64_t i = 0; i < length(result); i++) {
        if (a->errors[i] == 0 && b->errors[i] == 0 && c->errors[i] == 0)
            continue;
        double spread = (fabs(number(a, i)) + a->errors[i]) * b->errors[i] +
                        fabs(number(b, i)) * a->errors[i] + c->errors[i];
        double size = fabs(number(result, i)) + spread;
        bool may_overflow = !(size < greatest_finite(result->value.type.dtype) / 2);
        result->errors[i] =
            may_overflow ? UNKNOWN : spread + 2 * precision.epsilon * size + precision.tiny;
    }
}

/* A float chosen by an unknown condition is still one of two, which keeps a network's gradients
 * bounded when a few activations lie near zero. */
static void bound_select(const Expected *const *operands, Expected *result) {
    for (int64_t i = 0; i < length(result); i++) {
        bool condition = array_get(&operands[0]->value, i);
        const Expected *chosen = operands[condition ? 1 : 2];
        const Expected *other = operands[condition ? 2 : 1];
        double gap = 1.01 * fabs(number(chosen, i) - number(other, i)) + other->errors[i];
        result->errors[i] = chosen->errors[i];
        if (operands[0]->errors[i] > 0)
            result->errors[i] +=
                is_float(result) ? gap + precision_of(result->value.type.dtype).tiny : UNKNOWN;
    }
}

/* Infinities and NaN count as zero, since they decide a sum in any order. */
static double *magnitudes(const Expected *x) {
    double *result = new_doubles(length(x));
    for (int64_t i = 0; i < length(x); i++)
        result[i] = x->errors[i] + (isfinite(number(x, i)) ? fabs(number(x, i)) : 0);
    return result;
}

/* The greatest power of two that divides every element, or 0 if one is inexact or subnormal. */
static double quantum(const Expected *x) {
    double least = 0x1p100;
    for (int64_t i = 0; i < length(x) && x->exact; i++) {
        if (is_subnormal(x, i))
            return 0;
        while (isfinite(number(x, i)) && fmod(number(x, i), least) != 0)
            least /= 2;
    }
    return x->exact ? least : 0;
}

/* Adds the rounding of `terms` terms in any order, where `sizes` bounds the sums of their
 * magnitudes. There is none if they are multiples of `unit` and every partial sum fits. */
static void add_rounding(Expected *result, const double *sizes, int64_t terms, double unit) {
    Precision precision = precision_of(result->value.type.dtype);
    for (int64_t i = 0; i < length(result) && is_float(result); i++) {
        if (!(sizes[i] < precision.huge / 2))
            result->errors[i] = UNKNOWN;
        else if (unit < precision.tiny || sizes[i] > unit / precision.epsilon)
            result->errors[i] +=
                (double)(terms + 2) * (0.51 * precision.epsilon * sizes[i] + 2 * precision.tiny);
    }
}

/* A partial product may overflow, or lose up to `tiny` and then grow by the other factors. */
static void bound_product(const Node *node, const Expected *x, int64_t terms, Expected *result) {
    Precision precision = precision_of(node->type.dtype);
    double *sizes = magnitudes(x);
    double *growths = new_doubles(length(x));
    for (int64_t i = 0; i < length(x); i++)
        growths[i] = isfinite(number(x, i)) ? fmax(1, sizes[i]) : UNKNOWN;
    const double *size = run_on_doubles(node, (const void *[]){sizes});
    const double *growth = run_on_doubles(node, (const void *[]){growths});
    for (int64_t i = 0; i < length(result); i++) {
        double rounding = precision.epsilon * size[i] + precision.tiny * growth[i];
        result->errors[i] =
            growth[i] < precision.huge / 2
                ? fabs(size[i] - fabs(number(result, i))) + 2 * (double)terms * rounding
                : UNKNOWN;
    }
}

/* Of zeros with both signs, the order decides which is the greatest. */
static void bound_extreme(const Expected *x, Expected *result) {
    bool has_odd_zero = false;
    for (int64_t i = 0; i < length(x); i++)
        has_odd_zero |= is_subnormal(x, i) || (number(x, i) == 0 && signbit(number(x, i)));
    for (int64_t i = 0; i < length(result) && has_odd_zero; i++)
        if (number(result, i) == 0)
            result->errors[i] += precision_of(x->value.type.dtype).tiny;
}

static void bound_reduce(const Node *node, const Expected *x, Expected *result) {
    int64_t terms = length(x) / length(result);
    Op combine = node->reduce.combine;
    Node spread = *node;
    spread.reduce.combine = combine == OP_ADD ? OP_ADD : OP_MAX;
    if (!x->exact)
        result->errors = run_on_doubles(&spread, (const void *[]){x->errors});
    if (!is_float(x) || !terms)
        return;
    if (combine == OP_ADD)
        add_rounding(result, run_on_doubles(node, (const void *[]){magnitudes(x)}), terms,
                     quantum(x));
    else if (combine == OP_MUL)
        bound_product(node, x, terms, result);
    else
        bound_extreme(x, result);
}

static void add_doubles(double *total, const double *addend, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        total[i] += addend[i];
}

/* The most that one result adds up. */
static int64_t count_products(const Node *node) {
    if (node->op == OP_DOT)
        return node->operands[0]->type.shape.dims[node_rank(node) - 1];
    Convolution c = convolution_of(node);
    Role summed = c.role == ROLE_FILTER ? ROLE_RESPONSE : ROLE_FILTER;
    Shape terms =
        shape_without(&c.shapes[summed],
                      1U << AXIS_GROUP | 1U << summed_axis(ROLE_COUNT - c.role - summed, summed));
    return shape_elements(&terms);
}

static void bound_dot(const Node *node, const Expected *a, const Expected *b, Expected *result) {
    const double *a_sizes = magnitudes(a);
    const double *b_sizes = magnitudes(b);
    if (!a->exact)
        result->errors = run_on_doubles(node, (const void *[]){a->errors, b_sizes});
    if (!b->exact)
        add_doubles(result->errors, run_on_doubles(node, (const void *[]){a_sizes, b->errors}),
                    length(result));
    if (!is_float(result))
        return;
    add_rounding(result, run_on_doubles(node, (const void *[]){a_sizes, b_sizes}),
                 count_products(node), quantum(a) * quantum(b));
    /* An infinity times an inexact zero could be anything. */
    for (int64_t i = 0; i < length(result) && !(a->exact && b->exact); i++)
        if (!isfinite(number(result, i)))
            result->errors[i] = UNKNOWN;
}

/* Errors move as their elements do. The operands from `first_index` on are indices. */
static void bound_move(const Node *node, const Expected *const *operands, int first_index,
                       Expected *result) {
    const void **moved = NEW_ARRAY(test_arena(), const void *, node->operand_count);
    bool exact = true;
    bool exact_indices = true;
    for (int i = 0; i < node->operand_count; i++) {
        moved[i] = i < first_index ? (void *)operands[i]->errors : (void *)operands[i]->value.data;
        exact &= operands[i]->exact;
        exact_indices &= i < first_index || operands[i]->exact;
    }
    if (!exact)
        result->errors = run_on_doubles(node, moved);
    if (node->op == OP_SCATTER && node->scatter.combine == OP_ADD && is_float(result)) {
        moved[0] = magnitudes(operands[0]);
        moved[1] = magnitudes(operands[1]);
        add_rounding(result, run_on_doubles(node, moved), 2 * length(operands[2]),
                     fmin(quantum(operands[0]), quantum(operands[1])));
    }
    for (int64_t i = 0; i < length(result) && !exact_indices; i++)
        result->errors[i] = UNKNOWN;
}

/* Runs a scan in this mode on float64. Only a linear one has factors. */
static double *scan_doubles(const Node *scan, ScanMode mode, const double *factors,
                            const double *terms) {
    Node operand = {.type = {FRIT_FLOAT64, scan->type.shape}};
    Node wide = *scan;
    wide.routine.mode = (int)mode;
    wide.operand_count = 2;
    wide.operands = (Node *[]){&operand, &operand};
    return run_on_doubles(&wide, (const void *[]){factors ? factors : terms, terms});
}

/* As for a product, with a term for each path from an operand to the result. */
static void bound_running_product(const Node *scan, const Expected *factors, const Expected *terms,
                                  Expected *result) {
    Precision precision = precision_of(scan->type.dtype);
    ScanMode mode = (ScanMode)scan->routine.mode;
    double *sizes[] = {magnitudes(factors), magnitudes(terms)};
    double *growths[] = {new_doubles(length(result)), new_doubles(length(result))};
    for (int64_t i = 0; i < length(result); i++) {
        bool is_known = factors->errors[i] == 0 && terms->errors[i] == 0 &&
                        isfinite(number(factors, i)) && isfinite(number(terms, i));
        for (int k = 0; k < 2; k++)
            growths[k][i] = is_known ? fmax(1, sizes[k][i]) : UNKNOWN;
    }
    const double *size = scan_doubles(scan, mode, sizes[0], sizes[1]);
    const double *growth = scan_doubles(scan, mode, growths[0], growths[1]);
    double steps = 4 * (double)scan->type.shape.dims[scan->routine.axis];
    for (int64_t i = 0; i < length(result); i++)
        result->errors[i] = growth[i] < precision.huge / 2
                                ? steps * (precision.epsilon * size[i] + precision.tiny * growth[i])
                                : UNKNOWN;
}

static void bound_scan(const Node *scan, const Expected *first, const Expected *x,
                       Expected *result) {
    ScanMode mode = (ScanMode)scan->routine.mode;
    result->errors = scan_doubles(scan, mode == SCAN_ADD ? mode : SCAN_MAX, NULL, x->errors);
    if (!is_float(x))
        return;
    if (mode == SCAN_ADD)
        add_rounding(result, scan_doubles(scan, mode, NULL, magnitudes(x)),
                     scan->type.shape.dims[scan->routine.axis], quantum(x));
    else if (mode == SCAN_MUL || mode == SCAN_LINEAR)
        bound_running_product(scan, first, x, result);
    else
        bound_extreme(x, result);
}

/* Each operand's elements in float64, moved at random by more than they and rounding could be out.
 * Seeds that differ in the last bit move them in opposite ways, so a tie between pivots shows. */
static const double *shaken(const Expected *x, int64_t rows, uint64_t seed) {
    Precision precision = precision_of(x->value.type.dtype);
    int64_t count = length(x) / rows;
    double *moved = new_doubles(length(x));
    Dice dice = {seed / 2};
    for (int64_t start = 0; start < length(x); start += count) {
        double size = 0;
        for (int64_t i = start; i < start + count; i++)
            size = isnan(number(x, i)) ? INFINITY : fmax(size, fabs(number(x, i)));
        bool is_tame = size < sqrt(precision.huge) && (size == 0 || size > sqrt(precision.tiny));
        for (int64_t i = start; i < start + count; i++) {
            double reach = x->errors[i] + 8 * precision.epsilon * size + precision.tiny;
            reach *= roll_real(&dice, 1, 2) * (chance(&dice, 50) == seed % 2 ? 1 : -1);
            moved[i] = is_tame ? number(x, i) + reach : NAN;
        }
    }
    return moved;
}

/* A factorisation is backward stable, so its error is what a small change of its operands makes.
 * An element that no change moves, such as a pivot or a zero outside a triangle, is exact. */
static void bound_matrices(const Node *node, const Expected *const *operands, Expected *result) {
    enum { TRIALS = 4 };
    int64_t rows = routine_rows(node);
    int64_t count = length(result) / rows;
    int last = node->operand_count - 1;
    Node wide[] = {*node->operands[0], *node->operands[last]};
    wide[0].type.dtype = wide[1].type.dtype =
        node_is_complex(wide) ? FRIT_COMPLEX128 : FRIT_FLOAT64;
    Node routine = *node;
    routine.operands = (Node *[]){&wide[0], &wide[1]};
    double *greatest = new_doubles(rows);
    for (uint64_t trial = 0; trial < TRIALS; trial++) {
        const double *other = run_on_doubles(
            &routine, (const void *[]){shaken(operands[0], rows, trial),
                                       shaken(operands[last], rows, TRIALS + trial)});
        for (int64_t i = 0; i < length(result); i++) {
            double gap = fabs(other[i] - number(result, i));
            result->errors[i] += gap != 0;
            greatest[i / count] = isfinite(gap) ? fmax(greatest[i / count], gap) : UNKNOWN;
        }
    }
    for (int64_t i = 0; i < length(result); i++)
        if (result->errors[i] > 0 || greatest[i / count] == UNKNOWN)
            result->errors[i] = 4 * greatest[i / count];
}

/* The line of a transform that part `i` of its operand or its result is in. */
static int64_t line_of(const Node *fft, const Node *side, int64_t i) {
    const Shape *shape = &side->type.shape;
    int64_t columns = axes_elements(shape, ~all_axes(fft->routine.axis + 1));
    i >>= node_is_complex(side);
    return i / (columns * shape->dims[fft->routine.axis]) * columns + i % columns;
}

/* A result takes from all of its line, and twice over from half a spectrum. */
static void bound_fft(const Node *fft, const Expected *x, Expected *result) {
    Precision precision = precision_of(dtype_real(fft->type.dtype));
    double n = (double)routine_call(fft).job.length;
    double *sizes = new_doubles(length(x));
    double *errors = new_doubles(length(x));
    for (int64_t i = 0; i < length(x); i++) {
        sizes[line_of(fft, fft->operands[0], i)] += 2 * fabs(number(x, i));
        errors[line_of(fft, fft->operands[0], i)] += 2 * x->errors[i];
    }
    for (int64_t i = 0; i < length(result); i++) {
        int64_t line = line_of(fft, fft, i);
        double error = errors[line] + (4 + log2(n)) * precision.epsilon * sizes[line];
        error = (fft->routine.mode & FFT_DIVIDES ? error / n : error) + 16 * n * precision.tiny;
        result->errors[i] = 4 * n * sizes[line] < precision.huge ? error : UNKNOWN;
    }
}

/* No order statistic moves further than the element that moves furthest. */
static void bound_sort(const Expected *x, Expected *result) {
    double most = 0;
    for (int64_t i = 0; i < length(x); i++)
        most = fmax(most, x->errors[i]);
    for (int64_t i = 0; i < length(result) && most > 0; i++)
        result->errors[i] = is_float(result) ? most : UNKNOWN;
}

/* Such a scatter combines in order, so exact operands give an exact result. */
static void bound_ordered_scatter(const Node *node, const Expected *const *operands,
                                  Expected *result) {
    Node greatest = *node;
    greatest.scatter.combine = OP_MAX;
    bound_move(&greatest, operands, 2, result);
    bool has_subnormal = false;
    for (int k = 0; k < 2; k++)
        for (int64_t i = 0; i < length(operands[k]); i++)
            has_subnormal |= is_subnormal(operands[k], i);
    for (int64_t i = 0; i < length(result); i++) {
        if (node->scatter.combine == OP_MUL && (result->errors[i] > 0 || has_subnormal))
            result->errors[i] = UNKNOWN;
        else if (has_subnormal)
            result->errors[i] += precision_of(node->type.dtype).tiny;
    }
}

void bound_errors(const Node *node, const Expected *const *operands, bool flush_subnormals,
                  Expected *result) {
    int count = node->operand_count;
    if (!count || !length(result))
        return;
    if (node->op == OP_SELECT)
        bound_select(operands, result);
    else if (node->op == OP_FMA)
        bound_fma(operands[0], operands[1], operands[2], result);
    else if (op_is(node->op, CLASS_ELEMENTWISE))
        bound_elementwise(node, operands[0], operands[count - 1], flush_subnormals, result);
    else if (node->op == OP_REDUCE)
        bound_reduce(node, operands[0], result);
    else if (node->op == OP_DOT || node->op == OP_CONVOLVE)
        bound_dot(node, operands[0], operands[1], result);
    else if (node->op == OP_SORT)
        bound_sort(operands[0], result);
    else if (node->op == OP_SCAN)
        bound_scan(node, operands[0], operands[count - 1], result);
    else if (node->op == OP_FFT)
        bound_fft(node, operands[0], result);
    else if (op_has(node->op, OP_ROUTINE))
        bound_matrices(node, operands, result);
    else if (node->op == OP_SCATTER && node->scatter.combine != OP_ADD &&
             node->scatter.combine != OP_SELECT)
        bound_ordered_scatter(node, operands, result);
    else if (node->op == OP_GATHER || node->op == OP_SCATTER)
        bound_move(node, operands, node->op == OP_GATHER ? 1 : 2, result);
    else
        bound_move(node, operands, count, result);
}
