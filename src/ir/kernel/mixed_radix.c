#include "ir/kernel/mixed_radix.h"

#include "base/integer.h"
#include "ir/loop/index.h"

enum { MOST_DIGITS = 2 * MAX_AXES };

/* Some terms of an index, as digits of one axis that do not overlap, the lowest first. */
typedef struct Expansion {
    const Kernel *kernel;
    int axis;
    int64_t extent;
    Digit digits[MOST_DIGITS];
    int count;
} Expansion;

static int term_count(const Inst *index) {
    return index->kind == INST_AFFINE ? index->operand_count : 1;
}

static const Inst *term_atom(const Inst *index, int i) {
    return index->kind == INST_AFFINE ? index->operands[i] : index;
}

static int64_t term_coefficient(const Inst *index, int i) {
    return index->kind == INST_AFFINE ? index->coefficients[i] : 1;
}

static int64_t constant_term(const Inst *index) {
    return index->kind == INST_AFFINE ? index->number : 0;
}

/* The atom as a digit of the axis, or one of size 0. */
static Digit as_digit(const Expansion *e, const Inst *atom) {
    if (atom == e->kernel->axes[e->axis])
        return (Digit){1, e->extent, 1};
    if (atom->kind != INST_QUOTIENT && atom->kind != INST_REMAINDER)
        return (Digit){0};
    Digit whole = as_digit(e, atom->operands[0]);
    if (!whole.size || whole.size % atom->number)
        return (Digit){0};
    if (atom->kind == INST_REMAINDER)
        return (Digit){whole.unit, atom->number, 1};
    return (Digit){whole.unit * atom->number, whole.size / atom->number, 1};
}

/* Makes a digit begin at `unit`, if one can. */
static bool cut_at(Expansion *e, int64_t unit) {
    for (int i = 0; i < e->count; i++) {
        Digit digit = e->digits[i];
        if (unit <= digit.unit || unit >= digit.unit * digit.size)
            continue;
        int64_t low = unit / digit.unit;
        if (unit % digit.unit || digit.size % low || e->count == MOST_DIGITS)
            return false;
        for (int j = e->count++; j > i; j--)
            e->digits[j] = e->digits[j - 1];
        e->digits[i].size = low;
        e->digits[i + 1] = (Digit){unit, digit.size / low, digit.stride * low};
    }
    return true;
}

static bool add_term(Expansion *e, const Inst *atom, int64_t coefficient) {
    Digit term = as_digit(e, atom);
    if (!term.size || !cut_at(e, term.unit) || !cut_at(e, term.unit * term.size))
        return false;
    for (Digit *digit = e->digits; digit < e->digits + e->count; digit++)
        if (digit->unit >= term.unit && digit->unit < term.unit * term.size)
            digit->stride += coefficient * (digit->unit / term.unit);
    return true;
}

static void join_linear_digits(Expansion *e) {
    Digit *last = e->digits;
    for (int i = 1; i < e->count; i++) {
        if (e->digits[i].stride == last->stride * last->size)
            last->size *= e->digits[i].size;
        else
            *++last = e->digits[i];
    }
    e->count = (int)(last - e->digits) + 1;
}

static Expansion no_terms(const Kernel *kernel, int axis, int64_t extent) {
    return (Expansion){kernel, axis, extent, {{1, extent, 0}}, 1};
}

/* An axis may end inside a run, as 1,000 columns in panels of 16 do. */
static int64_t extent_in_whole_runs(const Kernel *kernel, const Inst *index, int axis) {
    for (int i = 0; i < term_count(index); i++) {
        const Inst *atom = term_atom(index, i);
        if (atom->kind == INST_QUOTIENT && atom->operands[0] == kernel->axes[axis])
            return round_up(kernel->extents[axis], atom->number);
    }
    return kernel->extents[axis];
}

Digit kernel_lowest_digit(const Kernel *kernel, const Inst *index, int axis) {
    Expansion e = no_terms(kernel, axis, extent_in_whole_runs(kernel, index, axis));
    for (int i = 0; i < term_count(index); i++) {
        const Inst *atom = term_atom(index, i);
        if (axis_in(kernel->varies[atom->id], axis) &&
            !add_term(&e, atom, term_coefficient(index, i)))
            return (Digit){0};
    }
    join_linear_digits(&e);
    return e.digits[0];
}

/* What is left of the atom's range where the guard holds. Only bounds on atom + constant count. */
static Range narrow(Range range, const Inst *atom, const Inst *guard) {
    if (!guard || guard->kind != INST_APPLY)
        return range;
    if (guard->op == OP_AND)
        return narrow(narrow(range, atom, guard->operands[0]), atom, guard->operands[1]);
    if (guard->op != OP_LE && guard->op != OP_LT)
        return range;
    for (int side = 0; side < 2; side++) {
        const Inst *bounded = guard->operands[side];
        const Inst *bound = guard->operands[!side];
        if (!index_is_known(bound) || term_count(bounded) != 1 ||
            index_coefficient(bounded, atom) != 1)
            continue;
        int64_t gap = guard->op == OP_LT;
        if (side == 0)
            range.high = min64(range.high, bound->range.high - gap - constant_term(bounded));
        else
            range.low = max64(range.low, bound->range.low + gap - constant_term(bounded));
    }
    return range;
}

static Range guarded_range(const Inst *atom, const Inst *guard) {
    if (atom->kind != INST_QUOTIENT)
        return narrow(atom->range, atom, guard);
    Range dividend = guarded_range(atom->operands[0], guard);
    return narrow((Range){dividend.low / atom->number, dividend.high / atom->number}, atom, guard);
}

/* Widens a range of offsets within a period by a multiple of a value. */
static void widen(Range *offsets, int64_t period, int64_t coefficient, Range value) {
    if (coefficient % period) {
        offsets->low += min64(coefficient * value.low, coefficient * value.high);
        offsets->high += max64(coefficient * value.low, coefficient * value.high);
    }
}

RowMap kernel_row_map(const Kernel *kernel, const Access *access, int axis) {
    const Inst *index = access->index;
    Expansion e = no_terms(kernel, axis, kernel->extents[axis]);
    for (int i = 0; i < term_count(index); i++)
        if (as_digit(&e, term_atom(index, i)).size &&
            !add_term(&e, term_atom(index, i), term_coefficient(index, i)))
            return (RowMap){0};
    join_linear_digits(&e);
    Digit top = e.digits[e.count - 1];
    if (top.stride <= 0)
        return (RowMap){0};

    int64_t period = top.stride * top.size;
    const Inst *guard = access_guard(access);
    Range rest = {constant_term(index), constant_term(index)};
    for (int i = 0; i < e.count - 1; i++)
        widen(&rest, period, e.digits[i].stride, (Range){0, e.digits[i].size - 1});
    for (int i = 0; i < term_count(index); i++) {
        const Inst *atom = term_atom(index, i);
        if (!as_digit(&e, atom).size)
            widen(&rest, period, term_coefficient(index, i), guarded_range(atom, guard));
    }
    bool keeps_to_part = floor_mod(rest.low, period) + rest.high - rest.low < top.stride;
    return keeps_to_part ? (RowMap){period, top.size} : (RowMap){0};
}
