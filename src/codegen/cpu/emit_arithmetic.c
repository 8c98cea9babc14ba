/* Elementwise ops as op.def defines them. Where LLVM's instruction would trap or give poison, the
 * operands are made safe or the result is replaced. Nothing has a fast-math flag. */
#include "codegen/cpu/emitter.h"

#include <math.h>
#include <stdio.h>

static LLVMValueRef compare(Emitter *e, Op op, frit_dtype dtype, LLVMValueRef a, LLVMValueRef b) {
    static const struct {
        LLVMRealPredicate floats;
        LLVMIntPredicate with_sign, without_sign;
    } predicates[OP_COUNT] = {
        [OP_EQ] = {LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ},
        [OP_NE] = {LLVMRealUNE, LLVMIntNE, LLVMIntNE},
        [OP_LT] = {LLVMRealOLT, LLVMIntSLT, LLVMIntULT},
        [OP_LE] = {LLVMRealOLE, LLVMIntSLE, LLVMIntULE},
    };
    if (dtype_is(dtype, KIND_FLOAT))
        return LLVMBuildFCmp(e->builder, predicates[op].floats, a, b, "");
    LLVMIntPredicate predicate =
        dtype_is(dtype, KIND_SIGNED) ? predicates[op].with_sign : predicates[op].without_sign;
    return LLVMBuildICmp(e->builder, predicate, a, b, "");
}

static LLVMValueRef equals(Emitter *e, LLVMValueRef x, int64_t number) {
    return LLVMBuildICmp(e->builder, LLVMIntEQ, x, constant_int(LLVMTypeOf(x), number), "");
}

static LLVMValueRef is_nan(Emitter *e, LLVMValueRef x) {
    return LLVMBuildFCmp(e->builder, LLVMRealUNO, x, x, "");
}

/* `a` if it is strictly the greater (or lesser), else `b`, NaN or not: one x86 instruction. */
static LLVMValueRef strict_extreme(Emitter *e, Op op, LLVMValueRef a, LLVMValueRef b) {
    LLVMRealPredicate beats = op == OP_MAX ? LLVMRealOGT : LLVMRealOLT;
    return choose(e, LLVMBuildFCmp(e->builder, beats, a, b, ""), a, b);
}

static bool is_constant_number(Emitter *e, LLVMValueRef x) {
    return LLVMIsConstant(x) && LLVMIsNull(is_nan(e, x));
}

static bool is_constant_nonzero(Emitter *e, LLVMValueRef x) {
    return LLVMIsConstant(x) &&
           LLVMIsNull(LLVMBuildFCmp(e->builder, LLVMRealUEQ, x, LLVMConstNull(LLVMTypeOf(x)), ""));
}

static LLVMValueRef float_extreme(Emitter *e, Op op, LLVMValueRef a, LLVMValueRef b) {
    /* Which operand wins a tie shows only between zeros of two signs. */
    bool ties_are_equal = is_constant_nonzero(e, a) || is_constant_nonzero(e, b);
    if (ties_are_equal && !target_is_x86(e->target))
        return call_intrinsic(e, op == OP_MAX ? "llvm.maximum" : "llvm.minimum",
                              (LLVMValueRef[]){a, b});
    if (is_constant_number(e, a))
        return strict_extreme(e, op, a, b);
    if (ties_are_equal)
        return strict_extreme(e, op, b, a);
    if (is_constant_number(e, b)) {
        LLVMRealPredicate beats_or_nan = op == OP_MAX ? LLVMRealUGT : LLVMRealULT;
        return choose(e, LLVMBuildFCmp(e->builder, beats_or_nan, a, b, ""), a, b);
    }
    return choose(e, is_nan(e, a), a, strict_extreme(e, op, a, b));
}

static LLVMValueRef extreme(Emitter *e, Op op, frit_dtype dtype, LLVMValueRef a, LLVMValueRef b) {
    if (dtype_is(dtype, KIND_FLOAT))
        return float_extreme(e, op, a, b);
    if (dtype == FRIT_BOOL)
        return LLVMBuildBinOp(e->builder, op == OP_MAX ? LLVMOr : LLVMAnd, a, b, "");
    LLVMValueRef operands[] = {a, b};
    if (dtype_is(dtype, KIND_SIGNED))
        return call_intrinsic(e, op == OP_MAX ? "llvm.smax" : "llvm.smin", operands);
    return call_intrinsic(e, op == OP_MAX ? "llvm.umax" : "llvm.umin", operands);
}

static LLVMValueRef convert(Emitter *e, LLVMOpcode opcode, LLVMValueRef x, LLVMTypeRef type) {
    return LLVMBuildCast(e->builder, opcode, x, type, "");
}

/* No vector unit divides integers, but float64 division is exact enough for 32 bits. */
static LLVMValueRef quotient(Emitter *e, frit_dtype dtype, LLVMValueRef a, LLVMValueRef b) {
    bool is_signed = dtype_is(dtype, KIND_SIGNED);
    LLVMTypeRef type = LLVMTypeOf(a);
    if (LLVMGetTypeKind(type) != LLVMVectorTypeKind || dtype_size(dtype) > 4 || LLVMIsConstant(b))
        return LLVMBuildBinOp(e->builder, is_signed ? LLVMSDiv : LLVMUDiv, a, b, "");
    LLVMTypeRef real = with_element(type, register_type(e, FRIT_FLOAT64, 1));
    a = convert(e, is_signed ? LLVMSIToFP : LLVMUIToFP, a, real);
    b = convert(e, is_signed ? LLVMSIToFP : LLVMUIToFP, b, real);
    return convert(e, is_signed ? LLVMFPToSI : LLVMFPToUI, LLVMBuildFDiv(e->builder, a, b, ""),
                   type);
}

/* The divisors that can trap, 0 and -1, are replaced by 1. That leaves the right remainder, and a
 * quotient that is right once multiplied by the true divisor. */
static LLVMValueRef divide(Emitter *e, Op op, frit_dtype dtype, LLVMValueRef a, LLVMValueRef b) {
    LLVMBuilderRef builder = e->builder;
    LLVMValueRef traps = equals(e, b, 0);
    if (dtype_is(dtype, KIND_SIGNED))
        traps = LLVMBuildOr(builder, traps, equals(e, b, -1), "");
    LLVMValueRef divisor = choose(e, traps, constant_int(LLVMTypeOf(b), 1), b);
    LLVMValueRef whole = quotient(e, dtype, a, divisor);
    if (op == OP_REM)
        return LLVMBuildSub(builder, a, LLVMBuildMul(builder, whole, divisor, ""), "");
    return choose(e, traps, LLVMBuildMul(builder, a, b, ""), whole);
}

static LLVMValueRef shift(Emitter *e, Op op, frit_dtype dtype, LLVMValueRef x, LLVMValueRef count) {
    LLVMTypeRef type = LLVMTypeOf(x);
    LLVMValueRef most = constant_int(type, 8 * dtype_size(dtype) - 1);
    LLVMValueRef in_range = LLVMBuildICmp(e->builder, LLVMIntULE, count, most, "");
    if (op == OP_SHR && dtype_is(dtype, KIND_SIGNED))
        return LLVMBuildAShr(e->builder, x, choose(e, in_range, count, most), "");
    LLVMValueRef shifted =
        LLVMBuildBinOp(e->builder, op == OP_SHL ? LLVMShl : LLVMLShr, x, count, "");
    return choose(e, in_range, shifted, LLVMConstNull(type));
}

/* LLVM's saturating conversions go one lane at a time on x86. */
static LLVMValueRef saturate(Emitter *e, LLVMValueRef x, frit_dtype to, LLVMTypeRef type) {
    bool is_signed = dtype_is(to, KIND_SIGNED);
    double limit = ldexp(1, 8 * dtype_size(to) - is_signed);
    LLVMValueRef low = constant_float(LLVMTypeOf(x), is_signed ? -limit : 0);
    LLVMValueRef high = constant_float(LLVMTypeOf(x), limit);

    LLVMValueRef result = constant_int(type, (int64_t)scalar_lowest(to));
    if (is_signed)
        result = choose(e, is_nan(e, x), LLVMConstNull(type), result);
    result = choose(e, LLVMBuildFCmp(e->builder, LLVMRealOGT, x, low, ""),
                    convert(e, is_signed ? LLVMFPToSI : LLVMFPToUI, x, type), result);
    return choose(e, LLVMBuildFCmp(e->builder, LLVMRealOGE, x, high, ""),
                  constant_int(type, (int64_t)scalar_highest(to)), result);
}

/* A float of 16 bits is held as an integer. */
static LLVMValueRef convert_float16(Emitter *e, LLVMValueRef x, frit_dtype to, LLVMTypeRef type) {
    LLVMTypeRef half = with_element(type, LLVMHalfTypeInContext(e->context));
    if (to == FRIT_FLOAT16)
        return convert(e, LLVMBitCast, convert(e, LLVMFPTrunc, x, half), type);
    return convert(e, LLVMFPExt, convert(e, LLVMBitCast, x, half), type);
}

static LLVMValueRef emit_cast(Emitter *e, const Inst *inst) {
    const Inst *source = inst->operands[0];
    LLVMTypeRef type = register_type(e, inst->dtype, inst->lanes);
    LLVMValueRef x = index_operand(e, inst, 0, inst->lanes > 1 && fits_int32(source));
    bool is_signed = dtype_is(source->dtype, KIND_SIGNED);
    bool to_float = dtype_is(inst->dtype, KIND_FLOAT);
    if (inst->dtype == FRIT_FLOAT16 || source->dtype == FRIT_FLOAT16)
        return convert_float16(e, x, inst->dtype, type);
    if (inst->dtype == FRIT_BOOL)
        return compare(e, OP_NE, source->dtype, x, LLVMConstNull(LLVMTypeOf(x)));
    if (dtype_is(source->dtype, KIND_FLOAT))
        return to_float ? LLVMBuildFPCast(e->builder, x, type, "")
                        : saturate(e, x, inst->dtype, type);
    if (to_float)
        return convert(e, is_signed ? LLVMSIToFP : LLVMUIToFP, x, type);
    return LLVMBuildIntCast2(e->builder, x, type, is_signed, "");
}

static LLVMValueRef emit_comparison(Emitter *e, const Inst *inst) {
    const Inst *a = inst->operands[0];
    bool narrow = inst->lanes > 1 && fits_int32(a) && fits_int32(inst->operands[1]);
    LLVMValueRef left = index_operand(e, inst, 0, narrow);
    return compare(e, inst->op, a->dtype, left, index_operand(e, inst, 1, narrow));
}

static LLVMValueRef unary(Emitter *e, Op op, frit_dtype dtype, LLVMValueRef x) {
    static const char *const float_intrinsics[OP_COUNT] = {
        [OP_ABS] = "llvm.fabs",    [OP_FLOOR] = "llvm.floor",     [OP_CEIL] = "llvm.ceil",
        [OP_TRUNC] = "llvm.trunc", [OP_ROUND] = "llvm.nearbyint", [OP_SQRT] = "llvm.sqrt",
    };
    if (dtype_is(dtype, KIND_FLOAT))
        return op == OP_NEG ? LLVMBuildFNeg(e->builder, x, "")
                            : call_intrinsic(e, float_intrinsics[op], &x);
    if (op == OP_NEG)
        return LLVMBuildNeg(e->builder, x, "");
    if (op == OP_NOT)
        return LLVMBuildNot(e->builder, x, "");
    if (dtype_is(dtype, KIND_UNSIGNED)) /* only OP_ABS is left */
        return x;
    LLVMValueRef lowest_is_poison = LLVMConstNull(register_type(e, FRIT_BOOL, 1));
    return call_intrinsic(e, "llvm.abs", (LLVMValueRef[]){x, lowest_is_poison});
}

/* Where a lane of both vectors is known to be 0, LLVM 19 to 22 take the quotient's for 0 too, and
 * drop a selection that should clear its NaN. The fence hides that lane, and is no instruction. */
static LLVMValueRef divide_floats(Emitter *e, LLVMValueRef a, LLVMValueRef b) {
    LLVMValueRef ratio = LLVMBuildFDiv(e->builder, a, b, "");
    return call_intrinsic(e, "llvm.arithmetic.fence", &ratio);
}

static LLVMValueRef binary(Emitter *e, Op op, frit_dtype dtype, LLVMValueRef a, LLVMValueRef b) {
    static const struct {
        LLVMOpcode integers, floats;
    } opcodes[OP_COUNT] = {
        [OP_ADD] = {LLVMAdd, LLVMFAdd}, [OP_SUB] = {LLVMSub, LLVMFSub},
        [OP_MUL] = {LLVMMul, LLVMFMul}, [OP_AND] = {.integers = LLVMAnd},
        [OP_OR] = {.integers = LLVMOr}, [OP_XOR] = {.integers = LLVMXor},
    };
    bool is_float = dtype_is(dtype, KIND_FLOAT);
    if (op == OP_MAX || op == OP_MIN)
        return extreme(e, op, dtype, a, b);
    if (op == OP_SHL || op == OP_SHR)
        return shift(e, op, dtype, a, b);
    if (op == OP_COPYSIGN)
        return call_intrinsic(e, "llvm.copysign", (LLVMValueRef[]){a, b});
    if ((op == OP_DIV || op == OP_REM) && !is_float)
        return divide(e, op, dtype, a, b);
    if (op == OP_DIV)
        return divide_floats(e, a, b);
    return LLVMBuildBinOp(e->builder, is_float ? opcodes[op].floats : opcodes[op].integers, a, b,
                          "");
}

/* Whether the condition is made from just these two values. */
static bool tests_pair(const Inst *condition, const Inst *x, const Inst *y) {
    if (condition->kind != INST_APPLY)
        return false;
    Inst *const *tested = condition->operands;
    if (condition->operand_count == 1)
        return tests_pair(tested[0], x, y);
    return (tested[0] == x && tested[1] == y) || (tested[0] == y && tested[1] == x);
}

/* LLVM would turn `x < y ? x : y` into a minimum instruction. Where subnormals are flushed, that
 * gives zero for one that a select must pass on. So such floats are selected as integers. */
static LLVMValueRef emit_select(Emitter *e, const Inst *inst, LLVMValueRef condition) {
    LLVMValueRef x = operand(e, inst, 1);
    LLVMValueRef y = operand(e, inst, 2);
    if (!dtype_is(inst->dtype, KIND_FLOAT) ||
        !tests_pair(inst->operands[0], inst->operands[1], inst->operands[2]))
        return choose(e, condition, x, y);
    frit_dtype integer = dtype_with(KIND_SIGNED, dtype_size(inst->dtype));
    LLVMTypeRef bits = register_type(e, integer, inst->lanes);
    LLVMValueRef chosen =
        choose(e, condition, convert(e, LLVMBitCast, x, bits), convert(e, LLVMBitCast, y, bits));
    return convert(e, LLVMBitCast, chosen, LLVMTypeOf(x));
}

LLVMValueRef emit_apply(Emitter *e, const Inst *inst) {
    Op op = inst->op;
    if (op_is_in_libm(op, inst->dtype))
        return call_libm(e, inst, inst->operands);
    if (op_has(op, OP_COMPARES))
        return emit_comparison(e, inst);
    if (op == OP_CAST)
        return emit_cast(e, inst);

    LLVMValueRef a = operand(e, inst, 0);
    if (op == OP_BITCAST)
        return convert(e, LLVMBitCast, a, register_type(e, inst->dtype, inst->lanes));
    if (inst->operand_count == 1)
        return unary(e, op, inst->dtype, a);
    if (op == OP_SELECT)
        return emit_select(e, inst, a);
    if (op == OP_FMA)
        return call_intrinsic(e, "llvm.fma",
                              (LLVMValueRef[]){a, operand(e, inst, 1), operand(e, inst, 2)});
    return binary(e, op, inst->dtype, a, operand(e, inst, 1));
}

LLVMValueRef emit_fma(Emitter *e, const Inst *inst) {
    LLVMValueRef x[3];
    for (int i = 0; i < 3; i++)
        x[i] = operand(e, inst, i);
    if (e->target->has_fma && dtype_is(inst->dtype, KIND_FLOAT))
        return call_intrinsic(e, "llvm.fma", x);
    return binary(e, OP_ADD, inst->dtype, binary(e, OP_MUL, inst->dtype, x[0], x[1]), x[2]);
}

static LLVMValueRef half_of_pair(Emitter *e, const Inst *inst, int position, bool is_high) {
    LLVMTypeRef type = register_type(e, FRIT_UINT32, inst->lanes);
    LLVMValueRef bits = convert(e, LLVMBitCast, operand(e, inst, position), type);
    bits = is_high ? LLVMBuildAnd(e->builder, bits, constant_int(type, 0xffff0000), "")
                   : LLVMBuildShl(e->builder, bits, constant_int(type, 16), "");
    return convert(e, LLVMBitCast, bits, register_type(e, FRIT_FLOAT32, inst->lanes));
}

/* The instruction has no form for under four lanes, which take its steps one by one. */
LLVMValueRef emit_pair_fma(Emitter *e, const Inst *inst) {
    int width = width_of(inst->lanes);
    LLVMValueRef sum = operand(e, inst, 2);
    if (width >= 4 && target_has(e->target, "+avx512bf16")) {
        char name[64];
        snprintf(name, sizeof name, "llvm.x86.avx512bf16.dpbf16ps.%d", 32 * width);
        LLVMValueRef function = intrinsic(e, name, NULL, 0);
        LLVMTypeRef pairs = LLVMTypeOf(LLVMGetParam(function, 1));
        LLVMValueRef a = convert(e, LLVMBitCast, operand(e, inst, 0), pairs);
        LLVMValueRef b = convert(e, LLVMBitCast, operand(e, inst, 1), pairs);
        return call(e, function, (LLVMValueRef[]){sum, a, b});
    }
    for (int is_high = 1; is_high >= 0; is_high--) {
        LLVMValueRef a = half_of_pair(e, inst, 0, is_high);
        LLVMValueRef b = half_of_pair(e, inst, 1, is_high);
        sum = call_intrinsic(e, "llvm.fma", (LLVMValueRef[]){a, b, sum});
    }
    return sum;
}

/* A tree reduction: each step combines the low half of the lanes with the high half. A lane whose
 * partner is spare stays as it is. */
LLVMValueRef emit_fold(Emitter *e, const Inst *inst) {
    int live = inst->operands[0]->lanes;
    LLVMValueRef x = value_of(e, inst->operands[0], live);
    while (live > 1) {
        int half = width_of(live) / 2;
        LLVMValueRef low = take_lanes(e, x, 0, half);
        LLVMValueRef both = binary(e, inst->op, inst->dtype, low, take_lanes(e, x, half, half));
        x = choose(e, lane_mask(e, live - half, half), both, low);
        live = half;
    }
    return x;
}

LLVMValueRef emit_interleave(Emitter *e, const Inst *inst) {
    int first = inst->number ? inst->lanes / 2 : 0;
    int picks[MAX_LANES];
    for (int i = 0; i < inst->lanes; i++)
        picks[i] = first + i / 2 + (i % 2 ? inst->lanes : 0);
    LLVMValueRef a = operand(e, inst, 0);
    return shuffle(e, a, operand(e, inst, 1), picks, inst->lanes);
}
