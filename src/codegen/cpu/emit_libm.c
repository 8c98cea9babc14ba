/* Calls to the C math library. A vector goes through the stack to a loop over its lanes, of which a
 * module has one for each function, so a call is a few instructions at any width. */
#include "codegen/cpu/emitter.h"

#include <stdio.h>

enum { MAX_OPERANDS = 2, NAME_CAPACITY = 32, SCRATCH_BYTES = MAX_OPERANDS * MAX_LANES * 8 };

static LLVMValueRef libm_function(Emitter *e, Op op, frit_dtype dtype) {
    char name[NAME_CAPACITY];
    snprintf(name, sizeof name, "%s%s", op == OP_REM ? "fmod" : op_table[op].name,
             dtype == FRIT_FLOAT32 ? "f" : "");
    LLVMValueRef function = LLVMGetNamedFunction(e->module, name);
    if (function)
        return function;
    LLVMTypeRef real = register_type(e, dtype, 1);
    LLVMTypeRef parameters[MAX_OPERANDS] = {real, real};
    function = add_function(
        e, name, LLVMFunctionType(real, parameters, (unsigned)op_table[op].operand_count, false));
    add_attribute(e, function, "nobuiltin");
    return function;
}

/* The scratch memory has a row of MAX_LANES elements for each operand. */
static LLVMValueRef row(Emitter *e, LLVMTypeRef real, LLVMValueRef scratch, int position) {
    return advance(e, real, scratch, constant_int(e->int64, (int64_t)position * MAX_LANES));
}

static void define_lane_loop(Emitter *e, LLVMValueRef function, LLVMValueRef libm) {
    LLVMBuilderRef builder = e->builder;
    LLVMTypeRef real = LLVMGetReturnType(LLVMGlobalGetValueType(libm));
    LLVMBasicBlockRef entry = LLVMAppendBasicBlockInContext(e->context, function, "");
    LLVMBasicBlockRef body = LLVMAppendBasicBlockInContext(e->context, function, "");
    LLVMBasicBlockRef done = LLVMAppendBasicBlockInContext(e->context, function, "");
    LLVMPositionBuilderAtEnd(builder, entry);
    LLVMBuildBr(builder, body);

    LLVMPositionBuilderAtEnd(builder, body);
    LLVMValueRef lane = LLVMBuildPhi(builder, e->int64, "");
    LLVMValueRef column = advance(e, real, LLVMGetParam(function, 0), lane);
    LLVMValueRef arguments[MAX_OPERANDS];
    for (int i = 0; i < (int)LLVMCountParams(libm); i++)
        arguments[i] = LLVMBuildLoad2(builder, real, row(e, real, column, i), "");
    LLVMBuildStore(builder, call(e, libm, arguments), column);
    LLVMValueRef next = LLVMBuildAdd(builder, lane, constant_int(e->int64, 1), "");
    LLVMAddIncoming(lane, (LLVMValueRef[]){LLVMConstNull(e->int64), next},
                    (LLVMBasicBlockRef[]){entry, body}, 2);
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntEQ, next, LLVMGetParam(function, 1), ""),
                    done, body);

    LLVMPositionBuilderAtEnd(builder, done);
    LLVMBuildRetVoid(builder);
}

/* void (scratch, lanes): replaces the first row by the results. */
static LLVMValueRef lane_loop(Emitter *e, Op op, frit_dtype dtype) {
    char name[NAME_CAPACITY];
    snprintf(name, sizeof name, "each.%s.%s", op_table[op].name, dtype_table[dtype].name);
    LLVMValueRef function = LLVMGetNamedFunction(e->module, name);
    if (function)
        return function;
    LLVMTypeRef parameters[] = {e->pointer, e->int64};
    function = add_function(
        e, name, LLVMFunctionType(LLVMVoidTypeInContext(e->context), parameters, 2, false));
    LLVMSetLinkage(function, LLVMInternalLinkage);

    LLVMBasicBlockRef caller = LLVMGetInsertBlock(e->builder);
    define_lane_loop(e, function, libm_function(e, op, dtype));
    LLVMPositionBuilderAtEnd(e->builder, caller);
    return function;
}

LLVMValueRef call_libm(Emitter *e, const Inst *inst, Inst *const *operands) {
    int count = op_table[inst->op].operand_count;
    LLVMValueRef arguments[MAX_OPERANDS] = {0};
    for (int i = 0; i < count; i++)
        arguments[i] = value_of(e, operands[i], inst->lanes);
    if (inst->lanes == 1)
        return call(e, libm_function(e, inst->op, inst->dtype), arguments);

    if (!e->scratch)
        e->scratch = stack_bytes(e, SCRATCH_BYTES);
    LLVMTypeRef real = register_type(e, inst->dtype, 1);
    for (int i = 0; i < count; i++)
        LLVMSetAlignment(LLVMBuildStore(e->builder, arguments[i], row(e, real, e->scratch, i)),
                         CACHE_LINE);
    call(e, lane_loop(e, inst->op, inst->dtype),
         (LLVMValueRef[]){e->scratch, constant_int(e->int64, inst->lanes)});
    LLVMValueRef result =
        LLVMBuildLoad2(e->builder, register_type(e, inst->dtype, inst->lanes), e->scratch, "");
    LLVMSetAlignment(result, CACHE_LINE);
    return result;
}

static LLVMValueRef any_live_lane(Emitter *e, LLVMValueRef bools, int lanes) {
    if (lanes == 1)
        return bools;
    LLVMTypeRef type = LLVMIntTypeInContext(e->context, (unsigned)width_of(lanes));
    LLVMValueRef bits = LLVMBuildBitCast(e->builder, bools, type, "");
    LLVMValueRef live = constant_int(type, (int64_t)(UINT64_MAX >> (64 - lanes)));
    return LLVMBuildIsNotNull(e->builder, LLVMBuildAnd(e->builder, bits, live, ""), "");
}

LLVMValueRef emit_patch(Emitter *e, const Inst *inst) {
    enum { USUAL_FOR_EACH_RARE = 1 << 20 };
    LLVMBuilderRef builder = e->builder;
    LLVMValueRef rare = operand(e, inst, 0);
    LLVMValueRef usual = operand(e, inst, 1);
    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder);
    LLVMBasicBlockRef slow = add_block(e);
    LLVMBasicBlockRef after = add_block(e);
    LLVMValueRef test = any_live_lane(e, rare, inst->lanes);
    set_branch_weights(e, LLVMBuildCondBr(builder, test, slow, after), 1, USUAL_FOR_EACH_RARE);

    LLVMPositionBuilderAtEnd(builder, slow);
    LLVMValueRef patched = choose(e, rare, call_libm(e, inst, inst->operands + 2), usual);
    LLVMBuildBr(builder, after);

    LLVMPositionBuilderAtEnd(builder, after);
    LLVMValueRef result = LLVMBuildPhi(builder, LLVMTypeOf(usual), "");
    LLVMAddIncoming(result, (LLVMValueRef[]){usual, patched}, (LLVMBasicBlockRef[]){before, slow},
                    2);
    return result;
}
