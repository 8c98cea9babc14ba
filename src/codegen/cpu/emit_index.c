/* Index arithmetic. A vector of indices is computed in 32 bits where its range allows: it then
 * takes half the registers, and has multiplications, which vectors of int64 mostly lack. */
#include "codegen/cpu/emitter.h"

bool fits_int32(const Inst *inst) {
    return inst->dtype == FRIT_INT64 && inst->range.low >= INT32_MIN &&
           inst->range.high <= INT32_MAX;
}

LLVMValueRef index_operand(Emitter *e, const Inst *inst, int position, bool narrow) {
    if (!narrow)
        return operand(e, inst, position);
    const Inst *index = inst->operands[position];
    LLVMTypeRef type = register_type(e, FRIT_INT32, index->lanes);
    LLVMValueRef value = value_of(e, index, index->lanes);
    bool was_widened = LLVMIsASExtInst(value) && LLVMTypeOf(LLVMGetOperand(value, 0)) == type;
    value = was_widened ? LLVMGetOperand(value, 0) : LLVMBuildTrunc(e->builder, value, type, "");
    return index->lanes == 1 ? splat(e, value, inst->lanes) : value;
}

static LLVMValueRef widen(Emitter *e, LLVMValueRef value) {
    return LLVMBuildSExtOrBitCast(e->builder, value, with_element(LLVMTypeOf(value), e->int64), "");
}

static LLVMValueRef add_term(Emitter *e, LLVMValueRef sum, int64_t coefficient, LLVMValueRef x) {
    LLVMTypeRef type = LLVMTypeOf(x);
    if (coefficient != 1)
        x = LLVMBuildMul(e->builder, x, constant_int(type, coefficient), "");
    return sum == LLVMConstNull(type) ? x : LLVMBuildAdd(e->builder, x, sum, "");
}

LLVMValueRef scalar_terms(Emitter *e, const Inst *inst) {
    LLVMValueRef sum = constant_int(e->int64, inst->number);
    for (int i = 0; i < inst->operand_count; i++)
        if (inst->operands[i]->lanes == 1)
            sum = add_term(e, sum, inst->coefficients[i], value_of(e, inst->operands[i], 1));
    return sum;
}

int64_t lane_stride(const Inst *index) {
    if (index->kind != INST_AFFINE)
        return 0;
    int64_t stride = 0;
    for (int i = 0; i < index->operand_count; i++) {
        if (index->operands[i]->kind == INST_LANE)
            stride += index->coefficients[i];
        else if (index->operands[i]->lanes > 1)
            return 0;
    }
    return stride;
}

LLVMValueRef emit_affine(Emitter *e, const Inst *inst) {
    LLVMValueRef sum = scalar_terms(e, inst);
    if (inst->lanes == 1)
        return sum;

    /* Terms may wrap in 32 bits: if the sum fits, it is right all the same. */
    bool narrow = fits_int32(inst);
    sum = splat(e, narrow ? LLVMBuildTrunc(e->builder, sum, e->int32, "") : sum, inst->lanes);
    for (int i = 0; i < inst->operand_count; i++)
        if (inst->operands[i]->lanes > 1)
            sum = add_term(e, sum, inst->coefficients[i], index_operand(e, inst, i, narrow));
    return widen(e, sum);
}

LLVMValueRef emit_index_division(Emitter *e, const Inst *inst) {
    bool narrow = inst->lanes > 1 && fits_int32(inst->operands[0]) && inst->number <= INT32_MAX;
    LLVMValueRef x = index_operand(e, inst, 0, narrow);
    return widen(e, LLVMBuildBinOp(e->builder, inst->kind == INST_QUOTIENT ? LLVMUDiv : LLVMURem, x,
                                   constant_int(LLVMTypeOf(x), inst->number), ""));
}
