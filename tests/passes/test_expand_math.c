/* The inline math functions against long double libm, with and without fused multiply-adds, and
 * with subnormals kept and flushed. */
#include "base/hash.h"
#include "base/integer.h"
#include "base/system/float_mode.h"
#include "passes/expand_math/expand_math.h"
#include "support/rig.h"

#include <criterion/criterion.h>
#include <fenv.h>
#include <float.h>
#include <math.h>

enum { SAMPLES = 1 << 14, LANES = 16, MAX_ULP = 4 };

static long double sech2l(long double x) {
    return powl(coshl(x), -2);
}

static long double (*const references[OP_COUNT])(long double) = {
    [OP_EXP] = expl,     [OP_EXPM1] = expm1l, [OP_LOG] = logl,   [OP_LOG1P] = log1pl,
    [OP_LOG2] = log2l,   [OP_LOG10] = log10l, [OP_SIN] = sinl,   [OP_COS] = cosl,
    [OP_TAN] = tanl,     [OP_ASIN] = asinl,   [OP_ACOS] = acosl, [OP_ATAN] = atanl,
    [OP_SINH] = sinhl,   [OP_COSH] = coshl,   [OP_TANH] = tanhl, [OP_ASINH] = asinhl,
    [OP_ACOSH] = acoshl, [OP_ATANH] = atanhl, [OP_ERF] = erfl,   [OP_SECH2] = sech2l,
};

static long double (*const binary_references[OP_COUNT])(long double, long double) = {
    [OP_POW] = powl, [OP_ATAN2] = atan2l, [OP_HYPOT] = hypotl, [OP_REM] = fmodl};

static const double landmarks[] = {
    0,       1,       2,       3,       0.5,          INFINITY,     NAN,   1e-8,   1e-20,
    50,      1e10,    87.3,    88.7,    88.8,         89.4,         89.5,  103.9,  104,
    708.3,   709.7,   709.8,   710.4,   710.5,        745.1,        745.2, 4096,   0x1p24 - 1,
    FLT_MIN, FLT_MAX, DBL_MIN, DBL_MAX, FLT_TRUE_MIN, DBL_TRUE_MIN, 1e-40, 1e-310,
};

typedef union Numbers {
    float narrow[SAMPLES];
    double wide[SAMPLES];
} Numbers;

static Numbers xs, ys, results;

static double get(const Numbers *numbers, frit_dtype dtype, int i) {
    return dtype == FRIT_FLOAT32 ? numbers->narrow[i] : numbers->wide[i];
}

static void put(Numbers *numbers, frit_dtype dtype, int i, double value) {
    if (dtype == FRIT_FLOAT32)
        numbers->narrow[i] = (float)value;
    else
        numbers->wide[i] = value;
}

/* If it is a number, then `pow` has this constant exponent. */
static double short_exponent = NAN;

static RigCode compile(Rig *rig, const Target *target, Op op, frit_dtype dtype, int lanes) {
    Function *f = rig->f;
    Inst *counter = loop_for(f, index_constant(f, 0), rig->n, index_constant(f, lanes));
    Inst *index = index_add(f, counter, index_lanes(f, lanes));
    Inst *operands[] = {loop_load(f, dtype, rig->a, index, NULL),
                        loop_load(f, dtype, rig->b, index, NULL)};
    Inst *result = isnan(short_exponent)
                       ? expand_math(f, target, op, operands)
                       : expand_short_power(f, target->has_fma, operands[0], short_exponent);
    loop_store(f, rig->out, index, result);
    loop_end(f);
    return rig_load(rig, target);
}

static void evaluate(const Target *target, Op op, frit_dtype dtype, int lanes, Numbers *out) {
    Rig *rig = rig_new();
    compile(rig, target, op, dtype, lanes)(&xs, &ys, out, SAMPLES);
    rig_free(rig);
}

static double landmark(int i) {
    double size = landmarks[i / 2 % COUNT_OF(landmarks)];
    return i % 2 ? -size : size;
}

static double sample(frit_dtype dtype, uint64_t seed) {
    uint64_t bits = hash_mix(hash_mix(hash_mix(1, seed), 2), 3);
    double signed_unit = (double)(int64_t)hash_mix(bits, 4) * 0x1p-63;
    switch (bits % 5) {
    case 0:
        return scalar_to_double(dtype, hash_mix(bits, 5));
    case 1:
        return signed_unit * 4;
    case 2:
        return ldexp(signed_unit, (int)(bits / 5 % 48) - 24);
    case 3:
        return 1 + ldexp(signed_unit, -(int)(bits / 5 % 24));
    default: /* where reducing an angle cancels the most */
        return (double)(M_PI_2l * roundl(ldexpl(signed_unit, (int)(bits / 5 % 21))));
    }
}

/* Every pair of landmarks comes first. */
static void fill_samples(frit_dtype dtype) {
    int count = 2 * COUNT_OF(landmarks);
    for (int i = 0; i < SAMPLES; i++) {
        put(&xs, dtype, i, i < count * count ? landmark(i) : sample(dtype, (uint64_t)i));
        put(&ys, dtype, i, i < count * count ? landmark(i / count) : sample(dtype, ~(uint64_t)i));
    }
}

static long double reference(Op op, long double x, long double y) {
    return references[op] ? references[op](x) : binary_references[op](x, y);
}

static bool is_subnormal(frit_dtype dtype, double x) {
    return x != 0 && fabs(x) < least_normal(dtype);
}

static bool is_close(frit_dtype dtype, double got, long double wanted, int max_ulp, bool flush) {
    double rounded = dtype == FRIT_FLOAT32 ? (float)wanted : (double)wanted;
    if (isnan(rounded) || isnan(got))
        return isnan(rounded) && isnan(got);
    if (!signbit(got) != !signbit(rounded))
        return false;
    if (isinf(rounded) || wanted == 0)
        return got == rounded;
    if (flush && got == 0 && fabsl(wanted) < least_normal(dtype))
        return true;
    int exponent = ilogbl(fmaxl(fabsl(wanted), least_normal(dtype)));
    long double ulp = ldexpl(dtype == FRIT_FLOAT32 ? FLT_EPSILON : DBL_EPSILON, exponent);
    return fabsl(got - wanted) <= max_ulp * ulp;
}

static void check_accuracy(const Target *target, Op op, frit_dtype dtype, const long double *wanted,
                           int max_ulp) {
    Rig *rig = rig_new();
    RigCode code = compile(rig, target, op, dtype, LANES);
    for (int flush = 0; flush <= 1; flush++) {
        FloatMode mode = float_mode_enter(flush);
        code(&xs, &ys, &results, SAMPLES);
        float_mode_restore(mode);
        for (int i = 0; i < SAMPLES; i++) {
            double x = get(&xs, dtype, i);
            double y = get(&ys, dtype, i);
            double got = get(&results, dtype, i);
            bool is_flushed = flush && (is_subnormal(dtype, x) || is_subnormal(dtype, y));
            is_flushed |= op == OP_SECH2 && got == 0 && wanted[i] < 4 * least_normal(dtype);
            if (!is_flushed && !is_close(dtype, got, wanted[i], max_ulp, flush))
                cr_assert_fail("%s %s(%a, %a) is %a, not %La (%s, flush %d)",
                               frit_dtype_name(dtype), op_table[op].name, x, y, got, wanted[i],
                               target->cpu, flush);
        }
    }
    rig_free(rig);
}

static void check_function(Op op, frit_dtype dtype, int max_ulp) {
    static long double wanted[SAMPLES];
    Target fused = named_target("cpu");
    Target unfused = fused;
    unfused.has_fma = false;
    for (int i = 0; i < SAMPLES; i++)
        wanted[i] = reference(op, get(&xs, dtype, i), get(&ys, dtype, i));
    check_accuracy(&fused, op, dtype, wanted, max_ulp);
    check_accuracy(&unfused, op, dtype, wanted, max_ulp);
}

static void check_every_function(frit_dtype dtype) {
    fill_samples(dtype);
    for (Op op = 0; op < OP_COUNT; op++)
        if (op_is_in_libm(op, dtype))
            check_function(op, dtype, op == OP_REM ? 0 : MAX_ULP);
}

Test(expand_math, float32_is_within_4_ulp) {
    check_every_function(FRIT_FLOAT32);
}

Test(expand_math, float64_is_within_4_ulp) {
    check_every_function(FRIT_FLOAT64);
}

/* Dividends within an ULP of a multiple, at every scale and on both sides of the largest quotient.
 */
Test(expand_math, a_remainder_is_exact_where_its_quotient_rounds_up) {
    for (frit_dtype dtype = FRIT_FLOAT32; dtype <= FRIT_FLOAT64; dtype++) {
        for (int i = 0; i < SAMPLES; i++) {
            uint64_t bits = hash_mix(hash_mix(1, (uint64_t)i), 2);
            put(&ys, dtype, i, scalar_to_double(dtype, hash_mix(bits, 3)));
            put(&xs, dtype, i, get(&ys, dtype, i) * (double)(bits >> (8 + i % 56)));
        }
        check_function(OP_REM, dtype, 0);
    }
}

/* A large result magnifies the error of the logarithm most for a base near sqrt(2) or sqrt(1/2). */
Test(expand_math, float64_pow_is_accurate_over_its_whole_range) {
    for (int i = 0; i < SAMPLES; i++) {
        xs.wide[i] = 0.69 + 0.75 * i / SAMPLES;
        ys.wide[i] = (i % 1451 - 742) / log(xs.wide[i]);
    }
    check_function(OP_POW, FRIT_FLOAT64, 2);
}

/* After the landmarks come bases whose powers are all over the range, and around its two ends.
 * None is within a few ULP of overflow, which a rounding may carry it over. */
static void check_short_power(frit_dtype dtype, double y) {
    double reach = dtype == FRIT_FLOAT32 ? FLT_MAX_EXP : DBL_MAX_EXP;
    for (int i = 0; i < SAMPLES; i++) {
        double unit = (double)(int64_t)hash_mix(hash_mix(1, (uint64_t)i), 2) * 0x1p-63;
        double binade = i % 4 < 2 ? reach * unit : copysign(reach, i % 4 - 2.5) + 60 * pow(unit, 3);
        binade -= fabs(binade - reach) < 1e-4 ? 2e-4 : 0;
        double base = copysign(exp2(binade / y), i % 7 - 0.5);
        put(&xs, dtype, i, i < 2 * COUNT_OF(landmarks) ? landmark(i) : base);
        put(&ys, dtype, i, y);
    }
    short_exponent = y;
    check_function(OP_POW, dtype, MAX_ULP);
}

Test(expand_math, short_powers_are_within_4_ulp) {
    static const double sizes[] = {0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 13, 255.5, 256};
    for (frit_dtype dtype = FRIT_FLOAT32; dtype <= FRIT_FLOAT64; dtype++)
        for (int i = 0; i < 2 * COUNT_OF(sizes); i++)
            check_short_power(dtype, i % 2 ? -sizes[i / 2] : sizes[i / 2]);
}

Test(expand_math, powers_that_are_floats_are_exact) {
    for (frit_dtype dtype = FRIT_FLOAT32; dtype <= FRIT_FLOAT64; dtype++) {
        int count = 0;
        for (int base = 3; count < SAMPLES; base += 2) {
            double limit = 2 / (dtype == FRIT_FLOAT32 ? FLT_EPSILON : DBL_EPSILON);
            for (int n = 1; count < SAMPLES && powl(base, n) < limit; n++, count++) {
                put(&xs, dtype, count, ldexp(base, count % 9 - 4));
                put(&ys, dtype, count, n);
            }
        }
        check_function(OP_POW, dtype, 0);
    }
}

Test(expand_math, a_lane_does_not_depend_on_its_neighbours) {
    static const Op ops[] = {OP_EXP, OP_TANH, OP_LOG1P, OP_SIN, OP_COSH,
                             OP_ERF, OP_POW,  OP_ATAN2, OP_REM};
    static Numbers scalars;
    Target targets[MAX_RIG_TARGETS];
    fill_samples(FRIT_FLOAT32);
    for (int t = runnable_targets(targets) - 1; t >= 0; t--) {
        for (int i = 0; i < COUNT_OF(ops); i++) {
            evaluate(&targets[t], ops[i], FRIT_FLOAT32, 1, &scalars);
            evaluate(&targets[t], ops[i], FRIT_FLOAT32, LANES, &results);
            int differences = 0;
            for (int j = 0; j < SAMPLES; j++)
                differences += results.narrow[j] != scalars.narrow[j] &&
                               !(isnan(results.narrow[j]) && isnan(scalars.narrow[j]));
            cr_expect_eq(differences, 0, "%s on %s", op_table[ops[i]].name, targets[t].cpu);
        }
    }
}

Test(expand_math, well_known_values_are_exact) {
    static const struct {
        Op op;
        double x, y, wanted;
    } cases[] = {
        {OP_TANH, 50, 0, 1},         {OP_TANH, -50, 0, -1},
        {OP_TANH, 1e-20, 0, 1e-20},  {OP_EXP, 0, 0, 1},
        {OP_EXP, -1e9, 0, 0},        {OP_EXPM1, -1e9, 0, -1},
        {OP_COS, 0, 0, 1},           {OP_COSH, 0, 0, 1},
        {OP_ERF, 7, 0, 1},           {OP_LOG2, 8, 0, 3},
        {OP_LOG10, 10, 0, 1},        {OP_LOG10, 1000, 0, 3},
        {OP_POW, -3, 3, -27},        {OP_POW, 49, 0.5, 7},
        {OP_POW, 10, 7, 1e7},        {OP_POW, -1, -INFINITY, 1},
        {OP_POW, 2, -126, 0x1p-126}, {OP_ASIN, 1, 0, M_PI_2},
        {OP_ACOS, 0, 0, M_PI_2},     {OP_ACOS, -1, 0, M_PI},
        {OP_ATAN, 1, 0, M_PI_4},     {OP_ATAN, INFINITY, 0, M_PI_2},
        {OP_ATAN2, 0, -0.0, M_PI},   {OP_ATAN2, 2, -2, 3 * M_PI_4},
        {OP_HYPOT, 3, -4, 5},
    };
    Target target = named_target("cpu");
    for (frit_dtype dtype = FRIT_FLOAT32; dtype <= FRIT_FLOAT64; dtype++) {
        for (int i = 0; i < COUNT_OF(cases); i++) {
            put(&xs, dtype, 0, cases[i].x);
            put(&ys, dtype, 0, cases[i].y);
            evaluate(&target, cases[i].op, dtype, LANES, &results);
            cr_expect_eq(scalar_load(dtype, &results), scalar_from_double(dtype, cases[i].wanted),
                         "%s(%g) is %a", op_table[cases[i].op].name, cases[i].x,
                         get(&results, dtype, 0));
        }
    }
}

Test(expand_math, tanh_is_odd_bounded_and_the_identity_near_zero) {
    Target target = named_target("cpu");
    for (int i = 0; i < SAMPLES; i++)
        xs.narrow[i] = i % 2 ? -xs.narrow[i - 1] : 1e-8F + (float)i * 12 / SAMPLES;
    evaluate(&target, OP_TANH, FRIT_FLOAT32, LANES, &results);
    cr_expect_eq(results.narrow[0], 1e-8F);
    for (int i = 0; i < SAMPLES; i += 2)
        cr_assert(results.narrow[i] <= 1 && results.narrow[i] == -results.narrow[i + 1]);
}

Test(expand_math, the_exponential_of_a_mask_does_not_underflow) {
    static const double masks[] = {-INFINITY, -FLT_MAX, -1e9, -1e4};
    Target target = named_target("cpu");
    for (frit_dtype dtype = FRIT_FLOAT32; dtype <= FRIT_FLOAT64; dtype++) {
        for (int i = 0; i < SAMPLES; i++)
            put(&xs, dtype, i, masks[i % COUNT_OF(masks)]);
        Rig *rig = rig_new();
        RigCode code = compile(rig, &target, OP_EXP, dtype, LANES);
        feclearexcept(FE_ALL_EXCEPT);
        code(&xs, &ys, &results, SAMPLES);
        cr_expect(!fetestexcept(FE_UNDERFLOW));
        for (int i = 0; i < COUNT_OF(masks); i++)
            cr_expect_eq(get(&results, dtype, i), 0);
        rig_free(rig);
    }
}

Test(expand_math, flushed_subnormals_count_as_zero) {
    static const struct {
        Op op;
        float wanted;
    } cases[] = {{OP_LOG, -INFINITY}, {OP_EXP, 1},  {OP_TANH, 0},  {OP_LOG1P, 0}, {OP_SIN, 0},
                 {OP_ASIN, 0},        {OP_ATAN, 0}, {OP_ASINH, 0}, {OP_ATANH, 0}, {OP_HYPOT, 0}};
    Target target = named_target("cpu");
    xs.narrow[0] = 1e-40F;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        FloatMode mode = float_mode_enter(true);
        evaluate(&target, cases[i].op, FRIT_FLOAT32, LANES, &results);
        float_mode_restore(mode);
        cr_expect_eq(results.narrow[0], cases[i].wanted, "%s", op_table[cases[i].op].name);
    }
}
