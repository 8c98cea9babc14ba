/* Values and arithmetic in CUDA C, with the meaning that op.def gives them. Nothing printed here
 * has undefined behaviour, whatever the operands. */
#include "base/integer.h"
#include "codegen/cuda/printer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *c_type(frit_dtype dtype) {
    static const char *const names[DTYPE_COUNT] = {
        [FRIT_BOOL] = "bool",
        [FRIT_INT8] = "signed char",
        [FRIT_INT16] = "short",
        [FRIT_INT32] = "int",
        [FRIT_INT64] = "long long",
        [FRIT_UINT8] = "unsigned char",
        [FRIT_UINT16] = "unsigned short",
        [FRIT_UINT32] = "unsigned",
        [FRIT_UINT64] = "unsigned long long",
        [FRIT_FLOAT32] = "float",
        [FRIT_FLOAT64] = "double",
        [FRIT_FLOAT16] = "unsigned short",
        [FRIT_BFLOAT16] = "unsigned short",
    };
    return names[dtype];
}

static bool fits_int(Range range) {
    return range.low >= -INT32_MAX && range.high <= INT32_MAX;
}

/* Whether an int can hold it. A counter needs room for one more step past its end. */
static bool is_narrow(const Inst *inst) {
    enum { LONGEST_STEP = 1 << 30 };
    if (inst->kind == INST_COUNTER)
        return inst->range.low >= -LONGEST_STEP && inst->range.high < LONGEST_STEP;
    return inst->dtype == FRIT_INT64 && fits_int(inst->range);
}

const char *declared_type(const Inst *inst) {
    if (inst->is_pointer)
        return "char *";
    return is_narrow(inst) ? "int" : c_type(inst->dtype);
}

/* A float is a whole number, or else is given by its bits. */
static CudaWord constant_word(frit_dtype dtype, Scalar bits) {
    CudaWord word;
    char *chars = word.chars;
    size_t size = sizeof word.chars;
    double number = scalar_to_double(dtype, bits);
    bool is_single = dtype == FRIT_FLOAT32;
    if (dtype == FRIT_BOOL)
        snprintf(chars, size, "%s", bits ? "true" : "false");
    else if (dtype_is(dtype, KIND_SIGNED) && fabs(number) <= INT32_MAX)
        snprintf(chars, size, number < 0 ? "(%d)" : "%d", (int)number);
    else if (dtype_is(dtype, KIND_INTEGER) || dtype_is_half(dtype))
        snprintf(chars, size, "(%s)0x%" PRIx64 "u", c_type(dtype), bits);
    else if (!bits || (number >= 1 && number <= 1e6 && number == floor(number)))
        snprintf(chars, size, "%d.0%s", (int)number, is_single ? "f" : "");
    else
        snprintf(chars, size, "%s(0x%" PRIx64 "u)",
                 is_single ? "__uint_as_float" : "__longlong_as_double", bits);
    return word;
}

CudaWord value_word(const Inst *inst, int lane) {
    CudaWord word;
    if (inst->kind == INST_CONSTANT)
        return constant_word(inst->dtype, (Scalar)inst->number);
    if (inst->kind == INST_LANE)
        snprintf(word.chars, sizeof word.chars, "%d", lane);
    else if (inst->lanes == 1)
        snprintf(word.chars, sizeof word.chars, "v%d", inst->id);
    else
        snprintf(word.chars, sizeof word.chars, "v%d_%d", inst->id, lane);
    return word;
}

/* Whether no order of adding the terms can overflow an int. */
static bool sums_as_int(const Inst *sum) {
    double most = fabs((double)sum->number);
    for (int i = 0; i < sum->operand_count; i++) {
        Range range = sum->operands[i]->range;
        most += fabs((double)sum->coefficients[i]) *
                fmax(fabs((double)range.low), fabs((double)range.high));
    }
    return most <= INT32_MAX;
}

static void print_sum(Text *text, const Inst *sum, int lane) {
    const char *widening = sums_as_int(sum) ? "" : "(long long)";
    for (int i = 0; i < sum->operand_count; i++) {
        int64_t coefficient = sum->coefficients[i];
        text_append(text, "%s%s%s",
                    coefficient < 0 ? " - "
                    : i             ? " + "
                                    : "",
                    widening, value_word(sum->operands[i], lane).chars);
        if (llabs(coefficient) != 1)
            text_append(text, " * %lld", llabs(coefficient));
    }
    if (sum->number)
        text_append(text, " %c %lld", sum->number < 0 ? '-' : '+', llabs(sum->number));
}

static void print_division(Text *text, const Inst *inst, int lane) {
    const Inst *x = inst->operands[0];
    text_append(text, "(%s)%s %c %" PRId64 "u",
                c_type(fits_int(x->range) ? FRIT_UINT32 : FRIT_UINT64), value_word(x, lane).chars,
                inst->kind == INST_QUOTIENT ? '/' : '%', inst->number);
}

static void print_call(Text *text, const Inst *call) {
    text_append(text, "%s(", call->callee->name);
    for (int i = 0; i < call->operand_count; i++)
        text_append(text, "%s%s", i ? ", " : "", value_word(call->operands[i], 0).chars);
    text_append(text, ")");
}

/* In a template, $0 to $2 are the operands, $T is their type, $W its width, $U the unsigned type in
 * which it wraps, and $F libm's suffix for it. $N is the op's name, and $I the instruction's
 * number. */
static const char *const inst_templates[INST_KIND_COUNT] = {
    [INST_SLOT] = "in_global(((char **)$0)[$I])",
    [INST_OFFSET] = "$0 + $1",
    [INST_VARIABLE] = "0",
    [INST_BLOCK_INDEX] = "blockIdx.x",
    [INST_BLOCK_COUNT] = "gridDim.x",
    [INST_THREAD_INDEX] = "threadIdx.x",
    [INST_SHUFFLE] = "__shfl_xor_sync(~0u, $0, $I)",
    [INST_VOTE] = "__ballot_sync(~0u, $0)",
    [INST_COUNT_BITS] = "__popc($0)",
};

/* For an op, the first template that has the operands' kind is taken. */
typedef struct Template {
    Op op;
    DtypeKind kinds;
    const char *text;
} Template;

static const Template templates[] = {
    {OP_NEG, KIND_FLOAT, "-$0"},
    {OP_NEG, KIND_ANY, "0 - ($U)$0"},
    {OP_ABS, KIND_FLOAT, "fabs$F($0)"},
    {OP_ABS, KIND_SIGNED, "$0 < 0 ? 0 - ($U)$0 : ($U)$0"},
    {OP_ABS, KIND_UNSIGNED, "$0"},
    {OP_NOT, KIND_BOOL, "!$0"},
    {OP_NOT, KIND_ANY, "~($U)$0"},
    {OP_ROUND, KIND_FLOAT, "rint$F($0)"},
    {OP_ADD, KIND_FLOAT, "$0 + $1"},
    {OP_ADD, KIND_ANY, "($U)$0 + ($U)$1"},
    {OP_SUB, KIND_FLOAT, "$0 - $1"},
    {OP_SUB, KIND_ANY, "($U)$0 - ($U)$1"},
    {OP_MUL, KIND_FLOAT, "$0 * $1"},
    {OP_MUL, KIND_ANY, "($U)$0 * ($U)$1"},
    {OP_FMA, KIND_FLOAT, "fma$F($0, $1, $2)"},
    {OP_DIV, KIND_FLOAT, "$0 / $1"},
    {OP_DIV, KIND_SIGNED, "$1 == 0 ? 0 : $1 == -1 ? 0 - ($U)$0 : ($U)($0 / $1)"},
    {OP_DIV, KIND_UNSIGNED, "$1 == 0 ? 0 : $0 / $1"},
    {OP_REM, KIND_FLOAT, "fmod$F($0, $1)"},
    {OP_REM, KIND_SIGNED, "$1 == 0 || $1 == -1 ? 0 : $0 % $1"},
    {OP_REM, KIND_UNSIGNED, "$1 == 0 ? 0 : $0 % $1"},
    {OP_MAX, KIND_FLOAT, "$0 > $1 || $0 != $0 ? $0 : $1"},
    {OP_MAX, KIND_ANY, "$0 > $1 ? $0 : $1"},
    {OP_MIN, KIND_FLOAT, "$0 < $1 || $0 != $0 ? $0 : $1"},
    {OP_MIN, KIND_ANY, "$0 < $1 ? $0 : $1"},
    {OP_AND, KIND_ANY, "$0 & $1"},
    {OP_OR, KIND_ANY, "$0 | $1"},
    {OP_XOR, KIND_ANY, "$0 ^ $1"},
    {OP_SHL, KIND_ANY, "($U)$1 < $W ? ($U)$0 << $1 : 0"},
    {OP_SHR, KIND_SIGNED, "($T)$0 >> (($U)$1 < $W ? $1 : $W - 1)"},
    {OP_SHR, KIND_UNSIGNED, "($U)$1 < $W ? ($U)$0 >> $1 : 0"},
    {OP_EQ, KIND_ANY, "$0 == $1"},
    {OP_NE, KIND_ANY, "$0 != $1"},
    {OP_LT, KIND_ANY, "$0 < $1"},
    {OP_LE, KIND_ANY, "$0 <= $1"},
    {OP_SECH2, KIND_FLOAT, "1 / (cosh$F($0) * cosh$F($0))"},
    {OP_SELECT, KIND_ANY, "$0 ? $1 : $2"},
};

static const char *template_of(Op op, frit_dtype dtype) {
    for (int i = 0; i < COUNT_OF(templates); i++)
        if (templates[i].op == op && dtype_is(dtype, templates[i].kinds))
            return templates[i].text;
    return op_table[op].operand_count == 1 ? "$N$F($0)" : "$N$F($0, $1)";
}

static void print_template(Text *text, const char *template, const Inst *inst,
                           const CudaWord *operands) {
    frit_dtype dtype = inst->operand_count ? inst->operands[0]->dtype : inst->dtype;
    for (const char *mark = strchr(template, '$'); mark;
         template = mark + 2, mark = strchr(template, '$')) {
        text_append(text, "%.*s", (int)(mark - template), template);
        if (mark[1] == 'T')
            text_append(text, "%s", c_type(dtype));
        else if (mark[1] == 'U')
            text_append(text, "%s", c_type(dtype_size(dtype) == 8 ? FRIT_UINT64 : FRIT_UINT32));
        else if (mark[1] == 'W')
            text_append(text, "%d", 8 * dtype_size(dtype));
        else if (mark[1] == 'F')
            text_append(text, "%s", dtype == FRIT_FLOAT32 ? "f" : "");
        else if (mark[1] == 'N')
            text_append(text, "%s", op_table[inst->op].name);
        else if (mark[1] == 'I')
            text_append(text, "%" PRId64, inst->number);
        else
            text_append(text, "%s", operands[mark[1] - '0'].chars);
    }
    text_append(text, "%s", template);
}

void print_combination(Text *text, const Inst *fold, CudaWord a, CudaWord b) {
    print_template(text, template_of(fold->op, fold->dtype), fold, (CudaWord[]){a, b, b});
}

static const char *bitcast_template(frit_dtype from, frit_dtype to) {
    if (dtype_is(from, KIND_FLOAT) == dtype_is(to, KIND_FLOAT) || dtype_size(to) == 2)
        return "$0";
    if (dtype_is(from, KIND_FLOAT))
        return from == FRIT_FLOAT32 ? "__float_as_uint($0)" : "__double_as_longlong($0)";
    return to == FRIT_FLOAT32 ? "__uint_as_float($0)" : "__longlong_as_double($0)";
}

/* A float saturates where it becomes an integer, and a NaN gives 0. */
static void print_cast(Text *text, frit_dtype from, frit_dtype to, const char *x) {
    if (from == FRIT_FLOAT16 || to == FRIT_FLOAT16) {
        text_append(text, "%s_float16(%s)", to == FRIT_FLOAT16 ? "to" : "from", x);
        return;
    }
    if (dtype_is(from, KIND_FLOAT) && dtype_is(to, KIND_INTEGER)) {
        Scalar limits[] = {scalar_lowest(to), scalar_highest(to)};
        text_append(text, "%s != %s ? 0 : ", x, x);
        for (int i = 0; i < 2; i++) {
            Scalar bound = scalar_from_double(from, scalar_to_double(to, limits[i]));
            text_append(text, "%s %s %s ? %s : ", x,
                        i ? ">=" : "<=", constant_word(from, bound).chars,
                        constant_word(to, limits[i]).chars);
        }
    }
    text_append(text, "(%s)%s", c_type(to), x);
}

static const char *inst_template(const Inst *inst) {
    if (inst->kind == INST_FMA)
        return dtype_is(inst->dtype, KIND_FLOAT) ? "fma$F($0, $1, $2)" : "($U)$0 * ($U)$1 + ($U)$2";
    if (inst->kind != INST_APPLY)
        return inst_templates[inst->kind];
    frit_dtype dtype = inst->operands[0]->dtype;
    return inst->op == OP_BITCAST ? bitcast_template(dtype, inst->dtype)
                                  : template_of(inst->op, dtype);
}

static void print_by_template(Text *text, const Inst *inst, int lane) {
    const char *template = inst_template(inst);
    if (!template)
        arena_fail(text->arena, FRIT_ERROR_INTERNAL, "CUDA has no instruction like %%%d", inst->id);
    CudaWord operands[3] = {0};
    for (int i = 0; i < inst->operand_count; i++)
        operands[i] = value_word(inst->operands[i], lane);
    print_template(text, template, inst, operands);
}

void print_expression(Text *text, const Inst *inst, int lane) {
    if (inst->kind == INST_AFFINE)
        print_sum(text, inst, lane);
    else if (inst->kind == INST_QUOTIENT || inst->kind == INST_REMAINDER)
        print_division(text, inst, lane);
    else if (inst->kind == INST_GET || inst->kind == INST_EXTRACT)
        text_append(text, "%s", value_word(inst->operands[0], lane + (int)inst->number).chars);
    else if (inst->kind == INST_CALL)
        print_call(text, inst);
    else if (inst->kind == INST_APPLY && inst->op == OP_CAST)
        print_cast(text, inst->operands[0]->dtype, inst->dtype,
                   value_word(inst->operands[0], lane).chars);
    else
        print_by_template(text, inst, lane);
}
