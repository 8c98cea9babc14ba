/* Instructions on floats, and conversions.
 *
 * A float32 is worked on as a double and then rounded, which for +, -, *, / and the square root
 * gives the same bits. Approximate instructions give the nearest float, which is better than a GPU
 * does by up to 2 ULP. */
#include "ptx/thread.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <string.h>

enum { ADD, SUB, MUL, DIV, FMA, RCP, SQRT, RSQRT, EX2, LG2, SIN, COS, TANH };

static double from_bits(int width, uint32_t modifiers, uint64_t bits) {
    if (width == 64) {
        double wide = 0;
        memcpy(&wide, &bits, sizeof wide);
        return wide;
    }
    float narrow = 0;
    memcpy(&narrow, &bits, sizeof narrow);
    return modifiers & FLUSH && fabsf(narrow) < FLT_MIN ? copysignf(0, narrow) : narrow;
}

static uint64_t to_bits(int width, uint32_t modifiers, double number) {
    if (modifiers & SATURATE)
        number = number > 0 ? fmin(number, 1) : 0;
    uint64_t bits = 0;
    if (width == 64) {
        memcpy(&bits, &number, sizeof number);
        return bits;
    }
    if (isnan(number))
        return INT32_MAX; /* the one NaN that float32 arithmetic gives on a GPU */
    float narrow = (float)number;
    if (modifiers & FLUSH && fabsf(narrow) < FLT_MIN)
        narrow = copysignf(0, narrow);
    memcpy(&bits, &narrow, sizeof narrow);
    return bits;
}

static double get_float(const Thread *thread, const Instruction *in, int position) {
    return from_bits(in->source_type.bits, in->modifiers, get(thread, in, position));
}

static void put_float(Thread *thread, const Instruction *in, double number) {
    put(thread, in, 0, to_bits(in->type.bits, in->modifiers, number));
}

uint64_t add_float_bits(DataType type, uint64_t a, uint64_t b) {
    return to_bits(type.bits, FLUSH,
                   from_bits(type.bits, FLUSH, a) + from_bits(type.bits, FLUSH, b));
}

/* Operands are read, and the result is stored, between these two, so the compiler cannot move the
 * arithmetic out from under the mode. */
static void begin_rounding(const Instruction *in) {
    if (in->modifiers & DIRECTED)
        fesetround(in->modifiers & TO_ZERO ? FE_TOWARDZERO
                   : in->modifiers & DOWN  ? FE_DOWNWARD
                                           : FE_UPWARD);
}

static void end_rounding(const Instruction *in) {
    if (in->modifiers & DIRECTED)
        fesetround(FE_TONEAREST);
}

static double evaluate(const Thread *thread, const Instruction *in, double a) {
    double b = get_float(thread, in, 2);
    switch (in->variant) {
    case ADD:
        return a + b;
    case SUB:
        return a - b;
    case MUL:
        return a * b;
    case DIV:
        return a / b;
    case FMA:
        return in->type.bits == 64 ? fma(a, b, get_float(thread, in, 3))
                                   : fmaf((float)a, (float)b, (float)get_float(thread, in, 3));
    case RCP:
        return 1 / a;
    case SQRT:
        return sqrt(a);
    case RSQRT:
        return (double)(1 / sqrtl(a));
    case EX2:
        return exp2(a);
    case LG2:
        return log2(a);
    case SIN:
        return sin(a);
    case COS:
        return cos(a);
    default:
        return tanh(a);
    }
}

static void calculate(Thread *thread, const Instruction *in) {
    begin_rounding(in);
    put_float(thread, in, evaluate(thread, in, get_float(thread, in, 1)));
    end_rounding(in);
}

/* The high word of a double, with subnormals as zero. */
static double coarsen(double number) {
    if (isnan(number))
        return NAN;
    if (fabs(number) < DBL_MIN)
        return copysign(0, number);
    return from_bits(64, 0, to_bits(64, 0, number) >> 32 << 32);
}

/* With .approx.ftz.f64, these give only a first guess, which the math library refines. */
static void reciprocal(Thread *thread, const Instruction *in) {
    if (in->type.bits == 64 && in->modifiers & FLUSH)
        put_float(thread, in, coarsen(evaluate(thread, in, coarsen(get_float(thread, in, 1)))));
    else
        calculate(thread, in);
}

static uint64_t sign_bit(const Instruction *in) {
    return UINT64_C(1) << (in->type.bits - 1);
}

/* A GPU need not keep the bits of a float32 NaN through these two, so they are lost here. */
static void negate(Thread *thread, const Instruction *in) {
    put_float(thread, in, -get_float(thread, in, 1));
}

static void absolute(Thread *thread, const Instruction *in) {
    put_float(thread, in, fabs(get_float(thread, in, 1)));
}

static void copy_sign(Thread *thread, const Instruction *in) {
    uint64_t sign = sign_bit(in);
    put(thread, in, 0, (get(thread, in, 1) & sign) | (get(thread, in, 2) & ~sign));
}

static void extreme(Thread *thread, const Instruction *in) {
    double a = get_float(thread, in, 1);
    double b = get_float(thread, in, 2);
    bool less = a < b || (a == b && signbit(a));
    if (isnan(a) || isnan(b))
        put_float(thread, in, in->modifiers & KEEP_NAN ? NAN : isnan(a) ? b : a);
    else
        put_float(thread, in, less == (in->variant == LESS) ? a : b);
}

static void compare(Thread *thread, const Instruction *in) {
    double a = get_float(thread, in, 1);
    double b = get_float(thread, in, 2);
    int outcome = a < b ? LESS : a == b ? EQUAL : a > b ? GREATER : UNORDERED;
    put(thread, in, 0, (in->variant & outcome) != 0);
}

static uint64_t to_float16(double number) {
    if (isnan(number))
        return INT16_MAX;
    double size = fmin(fabs(number), 0x1p16);
    int exponent = ilogb(fmax(size, 0x1p-14));
    return (signbit(number) ? 0x8000 : 0) + ((uint64_t)(exponent + 14) << 10) +
           (uint64_t)nearbyint(ldexp(size, 10 - exponent));
}

/* A long double holds every value of every type exactly. */
static long double get_number(const Thread *thread, const Instruction *in) {
    if (in->source_type.kind == HALF)
        return from_float16(get(thread, in, 1));
    if (in->source_type.kind == FLOAT) {
        double number = get_float(thread, in, 1);
        return in->modifiers & TO_INTEGER ? nearbyint(number) : number;
    }
    uint64_t bits = get_integer(thread, in, 1);
    return in->source_type.kind == SIGNED ? (long double)(int64_t)bits : (long double)bits;
}

static uint64_t saturate(const Instruction *in, long double number) {
    if (isnan(number))
        return in->source_type.bits == 64 || in->type.bits == 64 ? sign_bit(in) : 0;
    bool is_signed = in->type.kind == SIGNED;
    uint64_t highest = is_signed ? sign_bit(in) - 1 : 2 * (sign_bit(in) - 1) + 1;
    long double lowest = is_signed ? -(long double)sign_bit(in) : 0;
    if (number >= (long double)highest)
        return highest;
    return number < 0 ? (uint64_t)(int64_t)fmaxl(number, lowest) : (uint64_t)number;
}

static void convert(Thread *thread, const Instruction *in) {
    begin_rounding(in);
    if (in->type.kind == HALF)
        put(thread, in, 0, to_float16((double)get_number(thread, in)));
    else if (in->type.kind == FLOAT && in->type.bits == 32)
        put_float(thread, in, (float)get_number(thread, in));
    else if (in->type.kind == FLOAT)
        put_float(thread, in, (double)get_number(thread, in));
    else if (in->source_type.kind == FLOAT || in->modifiers & SATURATE)
        put(thread, in, 0, extend(in->type, saturate(in, get_number(thread, in))));
    else
        put(thread, in, 0, extend(in->type, get_integer(thread, in, 1)));
    end_rounding(in);
}

enum { EXACT = ROUNDING | FLUSH | SATURATE, ROUGH = APPROXIMATE | FLUSH };

/* clang-format off */
const Opcode float_opcodes[] = {
    {"add",      FLOAT, 3, EXACT,            calculate, ADD},
    {"sub",      FLOAT, 3, EXACT,            calculate, SUB},
    {"mul",      FLOAT, 3, EXACT,            calculate, MUL},
    {"fma",      FLOAT, 4, EXACT,            calculate, FMA},
    {"div",      FLOAT, 3, ROUNDING | ROUGH, calculate, DIV},
    {"sqrt",     FLOAT, 2, ROUNDING | ROUGH, calculate, SQRT},
    {"rcp",      FLOAT, 2, ROUNDING | ROUGH, reciprocal, RCP},
    {"rsqrt",    FLOAT, 2, ROUGH,            reciprocal, RSQRT},
    {"ex2",      FLOAT, 2, ROUGH,            calculate, EX2},
    {"lg2",      FLOAT, 2, ROUGH,            calculate, LG2},
    {"sin",      FLOAT, 2, ROUGH,            calculate, SIN},
    {"cos",      FLOAT, 2, ROUGH,            calculate, COS},
    {"tanh",     FLOAT, 2, APPROXIMATE,      calculate, TANH},
    {"neg",      FLOAT, 2, FLUSH,            negate, 0},
    {"abs",      FLOAT, 2, FLUSH,            absolute, 0},
    {"copysign", FLOAT, 3, 0,                copy_sign, 0},
    {"min",      FLOAT, 3, FLUSH | KEEP_NAN, extreme, LESS},
    {"max",      FLOAT, 3, FLUSH | KEEP_NAN, extreme, GREATER},
    {"setp.eq",  FLOAT, 3, FLUSH,            compare, EQUAL},
    {"setp.ne",  FLOAT, 3, FLUSH,            compare, LESS | GREATER},
    {"setp.lt",  FLOAT, 3, FLUSH,            compare, LESS},
    {"setp.le",  FLOAT, 3, FLUSH,            compare, LESS | EQUAL},
    {"setp.gt",  FLOAT, 3, FLUSH,            compare, GREATER},
    {"setp.ge",  FLOAT, 3, FLUSH,            compare, GREATER | EQUAL},
    {"setp.equ", FLOAT, 3, FLUSH,            compare, UNORDERED | EQUAL},
    {"setp.neu", FLOAT, 3, FLUSH,            compare, UNORDERED | LESS | GREATER},
    {"setp.ltu", FLOAT, 3, FLUSH,            compare, UNORDERED | LESS},
    {"setp.leu", FLOAT, 3, FLUSH,            compare, UNORDERED | LESS | EQUAL},
    {"setp.gtu", FLOAT, 3, FLUSH,            compare, UNORDERED | GREATER},
    {"setp.geu", FLOAT, 3, FLUSH,            compare, UNORDERED | GREATER | EQUAL},
    {"setp.num", FLOAT, 3, FLUSH,            compare, LESS | EQUAL | GREATER},
    {"setp.nan", FLOAT, 3, FLUSH,            compare, UNORDERED},
    {"cvt",      FLOAT | HALF | INTEGER, 2, EXACT | TO_INTEGER, convert, 0},
    {0},
};
/* clang-format on */
