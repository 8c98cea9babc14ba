/* Every elementwise op, on every type and every pair of awkward values, against plain C. */
#include "base/integer.h"
#include "support/rig.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

enum { VALUES = 20, PAIRS = VALUES * VALUES, MAX_CASES = 128, ROW_BYTES = PAIRS * 8 };

static const double awkward_floats[VALUES] = {
    0,     -0.0,   1,    -1,     0.5,     2.5,    -3.5,   127.9,    -128.9,    255.5,
    65536, 0x1p31, -3e9, 0x1p32, -0x1p63, 0x1p63, 0x1p64, INFINITY, -INFINITY, NAN,
};

static const int64_t awkward_integers[VALUES] = {
    0,  1,  -1, 2,    3,    -7,        7,         8,         16,        31,
    32, 63, 64, -128, 1000, INT16_MIN, INT32_MIN, INT32_MAX, INT64_MIN, INT64_MAX,
};

/* The op on operands a and b; either may be replaced by the constant with this position. */
typedef struct Case {
    Op op;
    frit_dtype result;
    int fixed_a, fixed_b; /* -1 for none */
} Case;

typedef struct Cases {
    Case items[MAX_CASES];
    int count;
} Cases;

static Scalar awkward(frit_dtype dtype, int i) {
    return dtype_is(dtype, KIND_FLOAT) ? scalar_from_double(dtype, awkward_floats[i])
                                       : scalar_from_int(dtype, awkward_integers[i]);
}

static long double exact(frit_dtype dtype, Scalar x) {
    if (dtype_is(dtype, KIND_FLOAT))
        return scalar_to_double(dtype, x);
    return dtype == FRIT_UINT64 ? (long double)x : (long double)scalar_to_int(dtype, x);
}

static Scalar expected_cast(frit_dtype from, Scalar x, frit_dtype to) {
    long double value = exact(from, x);
    if (to == FRIT_BOOL)
        return value != 0;
    if (dtype_is(to, KIND_FLOAT))
        return scalar_from_double(to, to == FRIT_FLOAT32 ? (float)value : (double)value);
    if (!dtype_is(from, KIND_FLOAT))
        return scalar_from_int(to, scalar_to_int(from, x));
    if (value <= exact(to, scalar_lowest(to)))
        return scalar_lowest(to);
    if (value >= exact(to, scalar_highest(to)))
        return scalar_highest(to);
    return isnan(value) ? 0 : scalar_from_double(to, trunc((double)value));
}

/* float64 has over twice the digits of float32, so rounding twice changes nothing. */
static double expected_float(Op op, double a, double b) {
    const double results[OP_COUNT] = {
        [OP_NEG] = -a,
        [OP_ABS] = fabs(a),
        [OP_FLOOR] = floor(a),
        [OP_CEIL] = ceil(a),
        [OP_TRUNC] = trunc(a),
        [OP_ROUND] = rint(a),
        [OP_SQRT] = sqrt(a),
        [OP_ADD] = a + b,
        [OP_SUB] = a - b,
        [OP_MUL] = a * b,
        [OP_DIV] = a / b,
        [OP_REM] = fmod(a, b),
        [OP_COPYSIGN] = copysign(a, b),
    };
    return results[op];
}

static uint64_t expected_division(Op op, bool is_signed, uint64_t a, uint64_t b) {
    if (b == 0)
        return 0;
    if (!is_signed)
        return op == OP_DIV ? a / b : a % b;
    if ((int64_t)b == -1)
        return op == OP_DIV ? -a : 0;
    return (uint64_t)(op == OP_DIV ? (int64_t)a / (int64_t)b : (int64_t)a % (int64_t)b);
}

static uint64_t expected_integer(Op op, frit_dtype dtype, uint64_t a, uint64_t b) {
    bool is_signed = dtype_is(dtype, KIND_SIGNED);
    if (op == OP_DIV || op == OP_REM)
        return expected_division(op, is_signed, a, b);
    uint64_t sign = is_signed && (int64_t)a < 0 ? UINT64_MAX : 0;
    bool shifts_out = b >= (uint64_t)dtype_size(dtype) * 8;
    const uint64_t results[OP_COUNT] = {
        [OP_NEG] = -a,
        [OP_ABS] = sign ? -a : a,
        [OP_NOT] = dtype == FRIT_BOOL ? !a : ~a,
        [OP_ADD] = a + b,
        [OP_SUB] = a - b,
        [OP_MUL] = a * b,
        [OP_AND] = a & b,
        [OP_OR] = a | b,
        [OP_XOR] = a ^ b,
        [OP_SHL] = shifts_out ? 0 : a << b,
        [OP_SHR] = shifts_out ? sign : ((a ^ sign) >> b) ^ sign,
    };
    return results[op];
}

static Scalar expected(const Case *c, frit_dtype dtype, Scalar a, Scalar b) {
    long double x = exact(dtype, a);
    long double y = exact(dtype, b);
    switch (c->op) {
    case OP_EQ:
        return x == y;
    case OP_NE:
        return x != y;
    case OP_LT:
        return x < y;
    case OP_LE:
        return x <= y;
    case OP_MAX:
        return isnan(x) || x > y ? a : b;
    case OP_MIN:
        return isnan(x) || x < y ? a : b;
    case OP_SELECT:
        return x != 0 ? b : a;
    case OP_FMA: /* what the rounding of a product loses */
        return scalar_from_double(dtype, dtype == FRIT_FLOAT32
                                             ? fmaf((float)x, (float)y, -((float)x * (float)y))
                                             : fma((double)x, (double)y, -((double)x * (double)y)));
    case OP_CAST:
        return expected_cast(dtype, a, c->result);
    case OP_BITCAST:
        return a;
    default:
        break;
    }
    if (dtype_is(dtype, KIND_FLOAT))
        return scalar_from_double(dtype, expected_float(c->op, (double)x, (double)y));
    return scalar_from_int(dtype, (int64_t)expected_integer(c->op, dtype,
                                                            (uint64_t)scalar_to_int(dtype, a),
                                                            (uint64_t)scalar_to_int(dtype, b)));
}

static void add_case(Cases *cases, Case c) {
    cr_assert_lt(cases->count, MAX_CASES);
    cases->items[cases->count++] = c;
}

/* These ops take other paths when an operand is a constant. */
static void add_constant_cases(Cases *cases, Op op, frit_dtype dtype) {
    static const int positions[] = {0, 1, 2, 5, VALUES - 1};
    bool is_extreme = op == OP_MAX || op == OP_MIN;
    bool may_trap = op == OP_DIV || op == OP_REM || op == OP_SHL || op == OP_SHR;
    if (dtype_is(dtype, KIND_FLOAT) ? !is_extreme : !may_trap)
        return;
    for (int i = 0; i < COUNT_OF(positions); i++) {
        add_case(cases, (Case){op, dtype, -1, positions[i]});
        if (is_extreme)
            add_case(cases, (Case){op, dtype, positions[i], -1});
    }
}

static Cases cases_for(frit_dtype dtype) {
    Cases cases = {0};
    for (Op op = 0; op < OP_COUNT; op++) {
        if (!op_is(op, CLASS_ELEMENTWISE) || op_has(op, OP_MATH) || op == OP_CAST ||
            op == OP_BITCAST || !dtype_is(dtype, op_table[op].kinds))
            continue;
        add_case(&cases, (Case){op, op_has(op, OP_COMPARES) ? FRIT_BOOL : dtype, -1, -1});
        add_constant_cases(&cases, op, dtype);
    }
    for (frit_dtype to = 0; to <= FRIT_FLOAT64; to++) {
        add_case(&cases, (Case){OP_CAST, to, -1, -1});
        if (dtype != FRIT_BOOL && to != FRIT_BOOL && dtype_size(to) == dtype_size(dtype))
            add_case(&cases, (Case){OP_BITCAST, to, -1, -1});
    }
    return cases;
}

static Inst *build_case(Function *f, const Case *c, Inst *a, Inst *b) {
    if (c->fixed_a >= 0)
        a = loop_constant(f, a->dtype, awkward(a->dtype, c->fixed_a));
    if (c->fixed_b >= 0)
        b = loop_constant(f, b->dtype, awkward(b->dtype, c->fixed_b));
    if (c->op == OP_SELECT)
        return loop_select(f, loop_cast(f, a, FRIT_BOOL), b, a);
    Inst *third = c->op == OP_FMA ? loop_unary(f, OP_NEG, loop_binary(f, OP_MUL, a, b)) : NULL;
    return loop_apply(f, c->op, c->result, (Inst *[]){a, b, third});
}

/* Case i writes row i of the output. */
static Rig *build_cases(const Cases *cases, frit_dtype dtype, int lanes) {
    Rig *rig = rig_new();
    Function *f = rig->f;
    Inst *counter = loop_for(f, index_constant(f, 0), rig->n, index_constant(f, lanes));
    Inst *index = index_add(f, counter, index_lanes(f, lanes));
    Inst *a = loop_load(f, dtype, rig->a, index, NULL);
    Inst *b = loop_load(f, dtype, rig->b, index, NULL);
    for (int i = 0; i < cases->count; i++)
        loop_store(f, loop_offset(f, rig->out, index_constant(f, (int64_t)i * ROW_BYTES)), index,
                   build_case(f, &cases->items[i], a, b));
    loop_end(f);
    return rig;
}

static void check_row(const Case *c, frit_dtype dtype, const char *row, const Target *target) {
    for (int i = 0; i < PAIRS; i++) {
        Scalar a = awkward(dtype, c->fixed_a >= 0 ? c->fixed_a : i / VALUES);
        Scalar b = awkward(dtype, c->fixed_b >= 0 ? c->fixed_b : i % VALUES);
        Scalar wanted = expected(c, dtype, a, b);
        Scalar got = 0;
        memcpy(&got, row + (ptrdiff_t)i * dtype_size(c->result), (size_t)dtype_size(c->result));
        if (got != wanted && !(isnan(exact(c->result, got)) && isnan(exact(c->result, wanted))))
            cr_assert_fail("%s: %s %s(%s, %s) is the %s %s, not %s", target->cpu,
                           frit_dtype_name(dtype), op_table[c->op].name,
                           scalar_text(dtype, a).chars, scalar_text(dtype, b).chars,
                           frit_dtype_name(c->result), scalar_text(c->result, got).chars,
                           scalar_text(c->result, wanted).chars);
    }
}

static void check_type(const Target *target, frit_dtype dtype, int lanes) {
    static _Alignas(8) char a[ROW_BYTES];
    static _Alignas(8) char b[ROW_BYTES];
    static _Alignas(8) char out[MAX_CASES][ROW_BYTES];
    size_t size = (size_t)dtype_size(dtype);
    for (int i = 0; i < PAIRS; i++) {
        memcpy(a + i * size, &(Scalar){awkward(dtype, i / VALUES)}, size);
        memcpy(b + i * size, &(Scalar){awkward(dtype, i % VALUES)}, size);
    }
    memset(out, 0x5a, sizeof out);
    Cases cases = cases_for(dtype);
    Rig *rig = build_cases(&cases, dtype, lanes);
    rig_load(rig, target)(a, b, out, PAIRS);
    for (int i = 0; i < cases.count; i++)
        check_row(&cases.items[i], dtype, out[i], target);
    rig_free(rig);
}

static void check_every_type(int lanes) {
    Target targets[MAX_RIG_TARGETS];
    for (int t = runnable_targets(targets) - 1; t >= 0; t--)
        for (frit_dtype dtype = 0; dtype <= FRIT_FLOAT64; dtype++)
            check_type(&targets[t], dtype, lanes);
}

Test(cpu_arithmetic, scalars) {
    check_every_type(1);
}

Test(cpu_arithmetic, vectors_with_spare_lanes) {
    check_every_type(5);
}

Test(cpu_arithmetic, vectors_wider_than_a_register) {
    Target target = named_target("cpu");
    for (frit_dtype dtype = 0; dtype <= FRIT_FLOAT64; dtype++)
        check_type(&target, dtype, 16);
}

Test(cpu_arithmetic, every_op_translates_for_aarch64) {
    Target target = named_target("cpu:aarch64");
    for (frit_dtype dtype = 0; dtype <= FRIT_FLOAT64; dtype++) {
        Cases cases = cases_for(dtype);
        Rig *rig = build_cases(&cases, dtype, 5);
        cr_expect_not_null(strstr(rig_text(rig, &target, CPU_ASSEMBLY), "\tret"));
        rig_free(rig);
    }
}

Test(cpu_arithmetic, only_an_fma_fuses) {
    /* The square is 1 + 2^-12 + 2^-26, and float32 has no room for the last term. */
    const float x[] = {1 + 0x1p-13F, -1};
    Target targets[MAX_RIG_TARGETS];
    for (int t = runnable_targets(targets) - 1; t >= 0; t--) {
        Rig *rig = rig_new();
        Function *f = rig->f;
        Inst *a = loop_load(f, FRIT_FLOAT32, rig->a, index_constant(f, 0), NULL);
        Inst *c = loop_load(f, FRIT_FLOAT32, rig->a, index_constant(f, 1), NULL);
        loop_store(f, rig->out, index_constant(f, 0), loop_fma(f, a, a, c));
        loop_store(f, rig->out, index_constant(f, 1),
                   loop_binary(f, OP_ADD, loop_binary(f, OP_MUL, a, a), c));
        loop_return(f, loop_fma(f, rig->n, rig->n, index_constant(f, 2)));
        float out[2];
        cr_expect_eq(rig_load(rig, &targets[t])(x, NULL, out, 7), 51);
        cr_expect_eq(out[0], targets[t].has_fma ? 0x1p-12F + 0x1p-26F : 0x1p-12F);
        cr_expect_eq(out[1], 0x1p-12F);
        rig_free(rig);
    }
}

/* Spare lanes that were loaded as 0 would change the minimum and the product, and after the
 * subtraction the sum and the maximum. */
Test(cpu_arithmetic, folds_ignore_spare_lanes) {
    static const Op ops[] = {OP_ADD, OP_MAX, OP_MIN, OP_MUL};
    static const int lane_counts[] = {2, 3, 7, 13, 16, 33, 64};
    double x[MAX_LANES];
    for (int i = 0; i < MAX_LANES; i++)
        x[i] = 1 << (i * 3 % 5);
    Target targets[MAX_RIG_TARGETS];
    for (int t = runnable_targets(targets) - 1; t >= 0; t--) {
        Rig *rig = rig_new();
        Function *f = rig->f;
        for (int n = 0; n < COUNT_OF(lane_counts); n++) {
            Inst *v = loop_load(f, FRIT_FLOAT64, rig->a, rig_span(rig, 0, lane_counts[n]), NULL);
            Inst *w = loop_binary(f, OP_SUB, loop_number(f, FRIT_FLOAT64, 100), v);
            for (int i = 0; i < COUNT_OF(ops); i++)
                loop_store(f, rig->out, index_constant(f, n * COUNT_OF(ops) + i),
                           loop_fold(f, ops[i], i < 2 ? w : v));
        }
        double out[COUNT_OF(lane_counts)][COUNT_OF(ops)];
        rig_load(rig, &targets[t])(x, NULL, out, 0);
        for (int n = 0; n < COUNT_OF(lane_counts); n++) {
            double wanted[] = {0, 99, 1, 1};
            for (int i = 0; i < lane_counts[n]; i++) {
                wanted[0] += 100 - x[i];
                wanted[3] *= x[i];
            }
            cr_expect_arr_eq(out[n], wanted, sizeof wanted, "%d lanes", lane_counts[n]);
        }
        rig_free(rig);
    }
}

Test(cpu_arithmetic, interleave) {
    const int32_t a[] = {0, 1, 2, 3};
    const int32_t b[] = {10, 11, 12, 13};
    Rig *rig = rig_new();
    Function *f = rig->f;
    Inst *x = loop_load(f, FRIT_INT32, rig->a, rig_span(rig, 0, 4), NULL);
    Inst *y = loop_load(f, FRIT_INT32, rig->b, rig_span(rig, 0, 4), NULL);
    loop_store(f, rig->out, rig_span(rig, 0, 4), loop_interleave(f, x, y, 4, false));
    loop_store(f, rig->out, rig_span(rig, 4, 4), loop_interleave(f, x, y, 4, true));
    loop_store(f, rig->out, rig_span(rig, 8, 4),
               loop_interleave(f, loop_number(f, FRIT_INT32, 7), y, 4, true));
    Target target = named_target("cpu");
    int32_t out[12];
    rig_load(rig, &target)(a, b, out, 0);
    const int32_t wanted[] = {0, 10, 1, 11, 2, 12, 3, 13, 7, 12, 7, 13};
    cr_expect_arr_eq(out, wanted, sizeof wanted);
    rig_free(rig);
}

Test(cpu_arithmetic, a_patch_replaces_only_rare_lanes) {
    const double x[] = {1, 200, 3, 4, 5, 6};
    Rig *rig = rig_new();
    Function *f = rig->f;
    for (int first = 0; first < 6; first += 3) {
        Inst *v = loop_load(f, FRIT_FLOAT64, rig->a, rig_span(rig, first, 3), NULL);
        Inst *rare = loop_binary(f, OP_LT, loop_number(f, FRIT_FLOAT64, 100), v);
        loop_store(f, rig->out, rig_span(rig, first, 3),
                   loop_patch(f, OP_SIN, rare, loop_unary(f, OP_NEG, v), &v));
    }
    Target target = named_target("cpu");
    double out[6];
    rig_load(rig, &target)(x, NULL, out, 0);
    const double wanted[] = {-1, sin(200), -3, -4, -5, -6};
    cr_expect_arr_eq(out, wanted, sizeof wanted);
    rig_free(rig);
}

/* The small step keeps every value within 32 bits, and the large one does not. */
Test(cpu_arithmetic, index_vectors_of_both_widths) {
    enum { LANES = 11, N = 2000000 };
    static const int64_t steps[] = {1001, (int64_t)1 << 33};
    Target target = named_target("cpu");
    for (int s = 0; s < COUNT_OF(steps); s++) {
        Rig *rig = rig_new();
        Function *f = rig->f;
        Inst *x = index_scale_add(f, index_lanes(f, LANES), steps[s], rig->n);
        Inst *mixed = index_scale_add(f, index_quotient(f, x, 37), -3, index_remainder(f, x, 10));
        loop_store(f, rig->out, rig_span(rig, 0, LANES), mixed);
        loop_store(f, rig->out, rig_span(rig, LANES, LANES),
                   loop_cast(f, loop_binary(f, OP_LT, x, index_constant(f, N + 2500)), FRIT_INT64));
        loop_return(f, index_add(f, index_quotient(f, rig->n, 7), index_remainder(f, rig->n, 9)));
        int64_t out[2][LANES];
        cr_expect_eq(rig_load(rig, &target)(NULL, NULL, out, N), N / 7 + N % 9);
        for (int i = 0; i < LANES; i++) {
            int64_t value = N + i * steps[s];
            cr_expect_eq(out[0][i], value / 37 * -3 + value % 10);
            cr_expect_eq(out[1][i], value < N + 2500);
        }
        rig_free(rig);
    }
}
