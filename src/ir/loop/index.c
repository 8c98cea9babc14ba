/* Indices as canonical affine sums, with quotients and remainders simplified by interval analysis.
 */
#include "ir/loop/index.h"

#include "base/integer.h"

#include <string.h>

typedef struct SumTerm {
    Inst *atom;
    int64_t coefficient;
} SumTerm;

/* A sum being worked on. Its terms are in the order of their atoms' ids, and none is zero. */
typedef struct Sum {
    VEC(SumTerm) terms;
    int64_t constant;
} Sum;

Inst *index_constant(Function *f, int64_t value) {
    return loop_constant(f, FRIT_INT64, (Scalar)value);
}

Inst *index_lanes(Function *f, int lanes) {
    if (lanes == 1)
        return index_constant(f, 0);
    return loop_value(
        f,
        &(Inst){.kind = INST_LANE, .dtype = FRIT_INT64, .lanes = lanes, .range = {0, lanes - 1}});
}

static void add_atom(Function *f, Sum *sum, Inst *atom, int64_t coefficient) {
    int at = 0;
    while (at < sum->terms.count && sum->terms.items[at].atom->id < atom->id)
        at++;
    if (at == sum->terms.count || sum->terms.items[at].atom != atom) {
        size_t moved = (size_t)(sum->terms.count - at) * sizeof(SumTerm);
        (void)VEC_PUSH(f->arena, sum->terms, (SumTerm){0});
        memmove(sum->terms.items + at + 1, sum->terms.items + at, moved);
        sum->terms.items[at] = (SumTerm){atom, 0};
    }
    SumTerm *term = &sum->terms.items[at];
    term->coefficient += coefficient;
    if (!term->coefficient)
        memmove(term, term + 1, (size_t)(--sum->terms.count - at) * sizeof(SumTerm));
}

static void add_index(Function *f, Sum *sum, Inst *index, int64_t factor) {
    if (index_is_known(index)) {
        sum->constant += factor * index->range.low;
    } else if (index->kind == INST_AFFINE) {
        sum->constant += factor * index->number;
        for (int i = 0; i < index->operand_count; i++)
            add_atom(f, sum, index->operands[i], factor * index->coefficients[i]);
    } else {
        add_atom(f, sum, index, factor);
    }
}

static Range sum_range(const Sum *sum) {
    Range range = {sum->constant, sum->constant};
    VEC_EACH (term, sum->terms) {
        int64_t a = 0;
        int64_t b = 0;
        if (__builtin_mul_overflow(term->coefficient, term->atom->range.low, &a) ||
            __builtin_mul_overflow(term->coefficient, term->atom->range.high, &b) ||
            __builtin_add_overflow(range.low, min64(a, b), &range.low) ||
            __builtin_add_overflow(range.high, max64(a, b), &range.high))
            return (Range){INT64_MIN, INT64_MAX};
    }
    return range;
}

/* What `low` and `high` come to as two digits, or NULL: x % d and x / d are x, and x % d and
 * x / d % e are x % (d * e). */
static Inst *join_digits(Function *f, const Inst *low, const Inst *high) {
    Inst *x = low->operands[0];
    Inst *quotient = index_quotient(f, x, low->number);
    if (high == quotient)
        return x;
    return high->kind == INST_REMAINDER && high->operands[0] == quotient
               ? index_remainder(f, x, low->number * high->number)
               : NULL;
}

/* Joins one pair of digits, which undoes a reshape of dense data. */
static bool recombine(Function *f, Sum *sum) {
    VEC_EACH (low, sum->terms) {
        if (low->atom->kind != INST_REMAINDER)
            continue;
        VEC_EACH (high, sum->terms) {
            SumTerm pair[] = {*low, *high};
            Inst *joined = high->coefficient == low->coefficient * low->atom->number
                               ? join_digits(f, low->atom, high->atom)
                               : NULL;
            if (!joined)
                continue;
            add_atom(f, sum, pair[0].atom, -pair[0].coefficient);
            add_atom(f, sum, pair[1].atom, -pair[1].coefficient);
            add_index(f, sum, joined, pair[0].coefficient);
            return true;
        }
    }
    return false;
}

static Inst *finish(Function *f, Sum *sum) {
    while (recombine(f, sum))
        continue;
    int count = sum->terms.count;
    if (!count)
        return index_constant(f, sum->constant);
    if (count == 1 && !sum->constant && sum->terms.items[0].coefficient == 1)
        return sum->terms.items[0].atom;
    Inst **atoms = NEW_ARRAY(f->arena, Inst *, count);
    int64_t *coefficients = NEW_ARRAY(f->arena, int64_t, count);
    for (int i = 0; i < count; i++) {
        atoms[i] = sum->terms.items[i].atom;
        coefficients[i] = sum->terms.items[i].coefficient;
    }
    return loop_value(f, &(Inst){.kind = INST_AFFINE,
                                 .dtype = FRIT_INT64,
                                 .number = sum->constant,
                                 .operand_count = count,
                                 .operands = atoms,
                                 .coefficients = coefficients,
                                 .range = sum_range(sum)});
}

Inst *index_sum(Function *f, Inst *const *terms, const int64_t *coefficients, int count,
                int64_t constant) {
    Sum sum = {.constant = constant};
    for (int i = 0; i < count; i++)
        add_index(f, &sum, terms[i], coefficients[i]);
    return finish(f, &sum);
}

Inst *index_add(Function *f, Inst *a, Inst *b) {
    return index_scale_add(f, a, 1, b);
}

Inst *index_plus(Function *f, Inst *a, int64_t constant) {
    return index_sum(f, &a, (int64_t[]){1}, 1, constant);
}

Inst *index_times(Function *f, Inst *a, int64_t factor) {
    return index_sum(f, &a, &factor, 1, 0);
}

Inst *index_scale_add(Function *f, Inst *a, int64_t factor, Inst *b) {
    return index_sum(f, (Inst *[]){a, b}, (int64_t[]){factor, 1}, 2, 0);
}

Inst *index_min(Function *f, Inst *a, Inst *b) {
    return loop_binary(f, OP_MIN, a, b);
}

/* Writes x as divisor * whole + rest, where the least value of rest is in [0, divisor). */
static void separate(Function *f, const Sum *x, int64_t divisor, Sum *whole, Sum *rest) {
    VEC_EACH (term, x->terms)
        if (term->coefficient % divisor == 0)
            add_atom(f, whole, term->atom, term->coefficient / divisor);
        else
            add_atom(f, rest, term->atom, term->coefficient);
    rest->constant = x->constant;
    whole->constant = floor_div(sum_range(rest).low, divisor);
    rest->constant -= whole->constant * divisor;
}

typedef struct Division {
    Inst *quotient, *remainder;
} Division;

static Inst *division_atom(Function *f, InstKind kind, Inst *x, int64_t divisor, Range range) {
    return loop_value(f, &(Inst){.kind = kind,
                                 .dtype = FRIT_INT64,
                                 .number = divisor,
                                 .operand_count = 1,
                                 .operands = &x,
                                 .range = range});
}

static Division divide(Function *f, Inst *x, int64_t divisor);

/* Divides a sum that is not negative. If it is g * a + b, with g a factor of the divisor and b in
 * [0, g), then b cannot affect the quotient: this is what keeps lanes out of divisions. */
static Division divide_rest(Function *f, Sum *rest, int64_t divisor) {
    if (sum_range(rest).high < divisor)
        return (Division){index_constant(f, 0), finish(f, rest)};
    VEC_EACH (term, rest->terms) {
        int64_t factor = gcd64(divisor, term->coefficient);
        Sum coarse = {0};
        Sum fine = {0};
        separate(f, rest, factor, &coarse, &fine);
        if (factor > 1 && sum_range(&fine).high < factor) {
            Division part = divide(f, finish(f, &coarse), divisor / factor);
            return (Division){part.quotient,
                              index_scale_add(f, part.remainder, factor, finish(f, &fine))};
        }
    }
    Range quotients = {0, sum_range(rest).high / divisor};
    Inst *x = finish(f, rest);
    /* One division for two, so that 768 * j + k can lose its k in x / 512 / 3. */
    Inst *quotient = x->kind == INST_QUOTIENT
                         ? index_quotient(f, x->operands[0], x->number * divisor)
                         : division_atom(f, INST_QUOTIENT, x, divisor, quotients);
    return (Division){quotient,
                      division_atom(f, INST_REMAINDER, x, divisor, (Range){0, divisor - 1})};
}

static Division divide(Function *f, Inst *x, int64_t divisor) {
    Sum sum = {0};
    Sum whole = {0};
    Sum rest = {0};
    add_index(f, &sum, x, 1);
    separate(f, &sum, divisor, &whole, &rest);
    Division division = divide_rest(f, &rest, divisor);
    add_index(f, &whole, division.quotient, 1);
    return (Division){finish(f, &whole), division.remainder};
}

Inst *index_quotient(Function *f, Inst *x, int64_t divisor) {
    return divide(f, x, divisor).quotient;
}

Inst *index_remainder(Function *f, Inst *x, int64_t divisor) {
    return divide(f, x, divisor).remainder;
}

Inst *index_flatten(Function *f, Inst *const *position, const int64_t *extents, int rank) {
    Sum sum = {0};
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (extents[axis] > 1)
            add_index(f, &sum, position[axis], stride);
        stride *= extents[axis];
    }
    return finish(f, &sum);
}

void index_unflatten(Function *f, Inst *offset, const int64_t *extents, int rank, Inst **position) {
    int outermost = 0;
    for (; outermost < rank && extents[outermost] == 1; outermost++)
        position[outermost] = index_constant(f, 0);
    for (int axis = rank - 1; axis > outermost; axis--) {
        Division division = divide(f, offset, extents[axis]);
        position[axis] = division.remainder;
        offset = division.quotient;
    }
    if (outermost < rank)
        position[outermost] = offset;
}

int64_t index_coefficient(const Inst *index, const Inst *atom) {
    for (int i = 0; index->kind == INST_AFFINE && i < index->operand_count; i++)
        if (index->operands[i] == atom)
            return index->coefficients[i];
    return index == atom;
}

/* False if the index depends on anything but the lane. */
static bool value_in_lane(const Inst *index, int lane, int64_t *value) {
    int64_t term = 0;
    *value = index->kind == INST_LANE ? lane : index->number;
    if (index->kind == INST_QUOTIENT || index->kind == INST_REMAINDER) {
        if (!value_in_lane(index->operands[0], lane, &term))
            return false;
        *value = index->kind == INST_QUOTIENT ? term / index->number : term % index->number;
        return true;
    }
    for (int i = 0; index->kind == INST_AFFINE && i < index->operand_count; i++) {
        if (!value_in_lane(index->operands[i], lane, &term))
            return false;
        *value += index->coefficients[i] * term;
    }
    return index->kind == INST_LANE || index->kind == INST_AFFINE;
}

bool index_lane_offsets(const Inst *index, int64_t offsets[MAX_LANES]) {
    bool is_known = true;
    for (int lane = 0; lane < index->lanes && is_known; lane++) {
        offsets[lane] = 0;
        if (index->kind != INST_AFFINE)
            is_known = value_in_lane(index, lane, &offsets[lane]);
        for (int i = 0; index->kind == INST_AFFINE && i < index->operand_count; i++) {
            int64_t term = 0;
            if (index->operands[i]->lanes > 1)
                is_known &= value_in_lane(index->operands[i], lane, &term);
            offsets[lane] += index->coefficients[i] * term;
        }
    }
    return is_known;
}
