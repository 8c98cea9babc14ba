/* Instructions on integers, bits and predicates. */
#include "ptx/thread.h"

__extension__ typedef __int128 Wide;
__extension__ typedef unsigned __int128 UnsignedWide;

enum { LOW_HALF, HIGH_HALF, BOTH_HALVES, CARRY_IN = 4 };
enum { TO_LEFT = 1, CLAMPED = 2 };

static void move(Thread *thread, const Instruction *in) {
    put(thread, in, 0, get(thread, in, 1));
}

static void pack(Thread *thread, const Instruction *in) {
    DataType part = {BITS, (uint8_t)(in->type.bits / in->lanes)};
    uint64_t whole = 0;
    for (int i = 0; i < in->lanes; i++)
        whole |= extend(part, get(thread, in, 1 + i)) << (i * part.bits);
    put(thread, in, 0, whole);
}

static void unpack(Thread *thread, const Instruction *in) {
    uint64_t whole = get(thread, in, in->lanes);
    for (int i = 0; i < in->lanes; i++)
        put(thread, in, i, whole >> (i * in->type.bits / in->lanes));
}

static void choose(Thread *thread, const Instruction *in) {
    put(thread, in, 0, get(thread, in, get(thread, in, 3) & 1 ? 1 : 2));
}

static void compare(Thread *thread, const Instruction *in) {
    uint64_t a = get_integer(thread, in, 1);
    uint64_t b = get_integer(thread, in, 2);
    int outcome = a == b ? EQUAL : integer_less(in->type, a, b) ? LESS : GREATER;
    put(thread, in, 0, (in->variant & outcome) != 0);
}

/* Stores a + b or a - b, taking and leaving the carry, or the borrow, if the instruction asks. */
static void put_sum(Thread *thread, const Instruction *in, uint64_t a, uint64_t b, bool subtract) {
    if (!(in->variant & CARRY_IN) && !(in->modifiers & CARRY_OUT)) {
        put(thread, in, 0, subtract ? a - b : a + b);
        return;
    }
    DataType type = {UNSIGNED, in->type.bits};
    UnsignedWide term = (UnsignedWide)extend(type, b) + (in->variant & CARRY_IN && thread->carry);
    UnsignedWide sum = subtract ? extend(type, a) - term : extend(type, a) + term;
    if (in->modifiers & CARRY_OUT)
        thread->carry = sum >> type.bits & 1;
    put(thread, in, 0, (uint64_t)sum);
}

static void add(Thread *thread, const Instruction *in) {
    put_sum(thread, in, get(thread, in, 1), get(thread, in, 2), false);
}

static void subtract(Thread *thread, const Instruction *in) {
    put_sum(thread, in, get(thread, in, 1), get(thread, in, 2), true);
}

static uint64_t product(const Thread *thread, const Instruction *in) {
    uint64_t a = get_integer(thread, in, 1);
    uint64_t b = get_integer(thread, in, 2);
    if (!(in->variant & HIGH_HALF))
        return a * b;
    if (in->type.kind == SIGNED)
        return (uint64_t)((Wide)(int64_t)a * (int64_t)b >> in->type.bits);
    return (uint64_t)((UnsignedWide)a * b >> in->type.bits);
}

static void multiply(Thread *thread, const Instruction *in) {
    put(thread, in, 0, product(thread, in));
}

static void multiply_add(Thread *thread, const Instruction *in) {
    put_sum(thread, in, product(thread, in), get(thread, in, 3), false);
}

/* The variant is the number of terms, and with HIGH_HALF they use the upper bytes of the second. */
static void dot_product(Thread *thread, const Instruction *in) {
    int terms = in->variant & ~HIGH_HALF;
    DataType left = {in->type.kind, (uint8_t)(32 / terms)};
    DataType right = {in->source_type.kind, 8};
    uint64_t bytes = get(thread, in, 2) >> (in->variant & HIGH_HALF ? 16 : 0);
    uint64_t sum = get(thread, in, 3);
    for (int i = 0; i < terms; i++)
        sum +=
            extend(left, get(thread, in, 1) >> (i * left.bits)) * extend(right, bytes >> (8 * i));
    put(thread, in, 0, sum);
}

/* The variant is 1 for the remainder. */
static void divide(Thread *thread, const Instruction *in) {
    uint64_t a = get_integer(thread, in, 1);
    uint64_t b = get_integer(thread, in, 2);
    if (b == 0) {
        thread_fault(thread, "an integer is divided by zero, which has no defined result");
        return;
    }
    uint64_t quotient = in->type.kind == SIGNED ? (uint64_t)((Wide)(int64_t)a / (int64_t)b) : a / b;
    put(thread, in, 0, in->variant ? a - quotient * b : quotient);
}

static void negate(Thread *thread, const Instruction *in) {
    put(thread, in, 0, -get(thread, in, 1));
}

static void absolute(Thread *thread, const Instruction *in) {
    uint64_t a = get_integer(thread, in, 1);
    put(thread, in, 0, (int64_t)a < 0 ? -a : a);
}

static void extreme(Thread *thread, const Instruction *in) {
    uint64_t a = get_integer(thread, in, 1);
    uint64_t b = get_integer(thread, in, 2);
    put(thread, in, 0, integer_less(in->type, a, b) == (in->variant == LESS) ? a : b);
}

static void bit_and(Thread *thread, const Instruction *in) {
    put(thread, in, 0, get(thread, in, 1) & get(thread, in, 2));
}

static void bit_or(Thread *thread, const Instruction *in) {
    put(thread, in, 0, get(thread, in, 1) | get(thread, in, 2));
}

static void bit_xor(Thread *thread, const Instruction *in) {
    put(thread, in, 0, get(thread, in, 1) ^ get(thread, in, 2));
}

static void bit_not(Thread *thread, const Instruction *in) {
    put(thread, in, 0, ~get(thread, in, 1));
}

static void shift_left(Thread *thread, const Instruction *in) {
    uint32_t count = (uint32_t)get(thread, in, 2);
    put(thread, in, 0, count < 64 ? get(thread, in, 1) << count : 0);
}

static void shift_right(Thread *thread, const Instruction *in) {
    uint64_t a = get_integer(thread, in, 1);
    uint32_t count = (uint32_t)get(thread, in, 2);
    if (in->type.kind == SIGNED)
        put(thread, in, 0, (uint64_t)((int64_t)a >> (count < 64 ? count : 63)));
    else
        put(thread, in, 0, count < 64 ? a >> count : 0);
}

/* The second and third operands, as the low and high halves of one number. */
static uint64_t joined(const Thread *thread, const Instruction *in) {
    return get_integer(thread, in, 2) << 32 | get_integer(thread, in, 1);
}

static void funnel_shift(Thread *thread, const Instruction *in) {
    uint64_t count = get_integer(thread, in, 3);
    count = !(in->variant & CLAMPED) ? count % 32 : count < 32 ? count : 32;
    uint64_t both = joined(thread, in);
    put(thread, in, 0, in->variant & TO_LEFT ? both << count >> 32 : both >> count);
}

static void permute_bytes(Thread *thread, const Instruction *in) {
    uint64_t result = 0;
    for (int i = 0; i < 4; i++) {
        uint64_t selector = get(thread, in, 3) >> (4 * i);
        uint64_t byte = joined(thread, in) >> (8 * (selector & 7)) & 0xff;
        if (selector & 8)
            byte = byte & 0x80 ? 0xff : 0;
        result |= byte << (8 * i);
    }
    put(thread, in, 0, result);
}

static void extract_field(Thread *thread, const Instruction *in) {
    uint64_t a = get_integer(thread, in, 1);
    unsigned start = get(thread, in, 2) & 0xff;
    unsigned length = get(thread, in, 3) & 0xff;
    Wide whole = in->type.kind == SIGNED ? (Wide)(int64_t)a : (Wide)a;
    uint64_t shifted = (uint64_t)(whole >> (start < 64 ? start : 64));
    DataType field = {in->type.kind, (uint8_t)(length < 64 ? length : 64)};
    put(thread, in, 0, length ? extend(field, shifted) : 0);
}

static void insert_field(Thread *thread, const Instruction *in) {
    unsigned start = get(thread, in, 3) & 0xff;
    unsigned length = get(thread, in, 4) & 0xff;
    uint64_t result = get(thread, in, 2);
    if (start < 64) {
        uint64_t mask = (length < 64 ? (UINT64_C(1) << length) - 1 : UINT64_MAX) << start;
        result = (result & ~mask) | (get(thread, in, 1) << start & mask);
    }
    put(thread, in, 0, result);
}

static void count_ones(Thread *thread, const Instruction *in) {
    put(thread, in, 0, (uint64_t)__builtin_popcountll(get_integer(thread, in, 1)));
}

static void count_leading_zeros(Thread *thread, const Instruction *in) {
    uint64_t a = get_integer(thread, in, 1);
    put(thread, in, 0, (uint64_t)((a ? __builtin_clzll(a) : 64) - (64 - in->type.bits)));
}

static void reverse_bits(Thread *thread, const Instruction *in) {
    uint64_t result = 0;
    for (int i = 0; i < in->type.bits; i++)
        result = result << 1 | (get(thread, in, 1) >> i & 1);
    put(thread, in, 0, result);
}

/* clang-format off */
const Opcode integer_opcodes[] = {
    {"mov",         PREDICATE | BITS | INTEGER | FLOAT, 2, 0, move, 0},
    {"mov.pack",    BITS,                   2, 0,         pack, 0},
    {"mov.unpack",  BITS,                   2, 0,         unpack, 0},
    {"selp",        BITS | INTEGER | FLOAT, 4, 0,         choose, 0},
    {"setp.eq",     BITS | INTEGER,         3, 0,         compare, EQUAL},
    {"setp.ne",     BITS | INTEGER,         3, 0,         compare, LESS | GREATER},
    {"setp.lt",     INTEGER,                3, 0,         compare, LESS},
    {"setp.le",     INTEGER,                3, 0,         compare, LESS | EQUAL},
    {"setp.gt",     INTEGER,                3, 0,         compare, GREATER},
    {"setp.ge",     INTEGER,                3, 0,         compare, GREATER | EQUAL},
    {"setp.lo",     UNSIGNED,               3, 0,         compare, LESS},
    {"setp.ls",     UNSIGNED,               3, 0,         compare, LESS | EQUAL},
    {"setp.hi",     UNSIGNED,               3, 0,         compare, GREATER},
    {"setp.hs",     UNSIGNED,               3, 0,         compare, GREATER | EQUAL},
    {"add",         INTEGER,                3, CARRY_OUT, add, 0},
    {"addc",        INTEGER,                3, CARRY_OUT, add, CARRY_IN},
    {"sub",         INTEGER,                3, CARRY_OUT, subtract, 0},
    {"subc",        INTEGER,                3, CARRY_OUT, subtract, CARRY_IN},
    {"mul.lo",      INTEGER,                3, 0,         multiply, LOW_HALF},
    {"mul.hi",      INTEGER,                3, 0,         multiply, HIGH_HALF},
    {"mul.wide",    INTEGER,                3, 0,         multiply, BOTH_HALVES},
    {"mad.lo",      INTEGER,                4, CARRY_OUT, multiply_add, LOW_HALF},
    {"mad.hi",      INTEGER,                4, CARRY_OUT, multiply_add, HIGH_HALF},
    {"mad.wide",    INTEGER,                4, 0,         multiply_add, BOTH_HALVES},
    {"madc.lo",     INTEGER,                4, CARRY_OUT, multiply_add, LOW_HALF | CARRY_IN},
    {"madc.hi",     INTEGER,                4, CARRY_OUT, multiply_add, HIGH_HALF | CARRY_IN},
    {"dp4a",        INTEGER,                4, 0,         dot_product, 4},
    {"dp2a.lo",     INTEGER,                4, 0,         dot_product, 2 | LOW_HALF},
    {"dp2a.hi",     INTEGER,                4, 0,         dot_product, 2 | HIGH_HALF},
    {"div",         INTEGER,                3, 0,         divide, 0},
    {"rem",         INTEGER,                3, 0,         divide, 1},
    {"neg",         SIGNED,                 2, 0,         negate, 0},
    {"abs",         SIGNED,                 2, 0,         absolute, 0},
    {"min",         INTEGER,                3, 0,         extreme, LESS},
    {"max",         INTEGER,                3, 0,         extreme, GREATER},
    {"and",         PREDICATE | BITS,       3, 0,         bit_and, 0},
    {"or",          PREDICATE | BITS,       3, 0,         bit_or, 0},
    {"xor",         PREDICATE | BITS,       3, 0,         bit_xor, 0},
    {"not",         PREDICATE | BITS,       2, 0,         bit_not, 0},
    {"shl",         BITS,                   3, 0,         shift_left, 0},
    {"shr",         BITS | INTEGER,         3, 0,         shift_right, 0},
    {"shf.l.wrap",  BITS,                   4, 0,         funnel_shift, TO_LEFT},
    {"shf.r.wrap",  BITS,                   4, 0,         funnel_shift, 0},
    {"shf.l.clamp", BITS,                   4, 0,         funnel_shift, TO_LEFT | CLAMPED},
    {"shf.r.clamp", BITS,                   4, 0,         funnel_shift, CLAMPED},
    {"prmt",        BITS,                   4, 0,         permute_bytes, 0},
    {"bfe",         INTEGER,                4, 0,         extract_field, 0},
    {"bfi",         BITS,                   5, 0,         insert_field, 0},
    {"popc",        BITS,                   2, 0,         count_ones, 0},
    {"clz",         BITS,                   2, 0,         count_leading_zeros, 0},
    {"brev",        BITS,                   2, 0,         reverse_bits, 0},
    {0},
};
/* clang-format on */
