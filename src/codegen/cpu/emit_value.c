/* Types, constants, operands and the small builders that the rest of the emitter is written in. */
#include "codegen/cpu/emitter.h"

#include <string.h>

static bool is_vector(LLVMTypeRef type) {
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind;
}

static int lanes_of(LLVMTypeRef type) {
    return is_vector(type) ? (int)LLVMGetVectorSize(type) : 1;
}

static LLVMTypeRef element_of(LLVMTypeRef type) {
    return is_vector(type) ? LLVMGetElementType(type) : type;
}

LLVMTypeRef vector_type(LLVMTypeRef element, int lanes) {
    return lanes == 1 ? element : LLVMVectorType(element, (unsigned)lanes);
}

LLVMTypeRef with_element(LLVMTypeRef type, LLVMTypeRef element) {
    return vector_type(element, lanes_of(type));
}

static LLVMTypeRef bits_type(Emitter *e, frit_dtype dtype) {
    return LLVMIntTypeInContext(e->context, dtype == FRIT_BOOL ? 1 : 8 * dtype_size(dtype));
}

LLVMTypeRef register_type(Emitter *e, frit_dtype dtype, int lanes) {
    LLVMTypeRef element = dtype == FRIT_FLOAT32   ? LLVMFloatTypeInContext(e->context)
                          : dtype == FRIT_FLOAT64 ? LLVMDoubleTypeInContext(e->context)
                                                  : bits_type(e, dtype);
    return vector_type(element, width_of(lanes));
}

static LLVMValueRef constant_splat(LLVMValueRef scalar, int width) {
    if (width == 1)
        return scalar;
    LLVMValueRef elements[MAX_LANES];
    for (int i = 0; i < width; i++)
        elements[i] = scalar;
    return LLVMConstVector(elements, (unsigned)width);
}

LLVMValueRef constant_int(LLVMTypeRef type, int64_t number) {
    LLVMTypeRef element = element_of(type);
    uint64_t mask = UINT64_MAX >> (64 - LLVMGetIntTypeWidth(element));
    return constant_splat(LLVMConstInt(element, (uint64_t)number & mask, false), lanes_of(type));
}

LLVMValueRef constant_float(LLVMTypeRef type, double number) {
    return constant_splat(LLVMConstReal(element_of(type), number), lanes_of(type));
}

LLVMValueRef lane_mask(Emitter *e, int live, int width) {
    LLVMValueRef elements[MAX_LANES];
    for (int i = 0; i < width; i++)
        elements[i] = LLVMConstInt(bits_type(e, FRIT_BOOL), i < live, false);
    return width == 1 ? elements[0] : LLVMConstVector(elements, (unsigned)width);
}

LLVMValueRef splat(Emitter *e, LLVMValueRef scalar, int lanes) {
    int width = width_of(lanes);
    if (width == 1 || LLVMIsConstant(scalar))
        return constant_splat(scalar, width);
    LLVMValueRef empty = LLVMGetPoison(vector_type(LLVMTypeOf(scalar), width));
    LLVMValueRef first =
        LLVMBuildInsertElement(e->builder, empty, scalar, LLVMConstNull(e->int32), "");
    return LLVMBuildShuffleVector(e->builder, first, empty,
                                  LLVMConstNull(vector_type(e->int32, width)), "");
}

/* Floats are made from their bits, so that NaN payloads and subnormals survive. */
static LLVMValueRef constant_value(Emitter *e, const Inst *inst) {
    int64_t bits = inst->dtype == FRIT_BOOL ? inst->number != 0 : inst->number;
    return LLVMConstBitCast(constant_int(bits_type(e, inst->dtype), bits),
                            register_type(e, inst->dtype, 1));
}

static LLVMValueRef lane_numbers(Emitter *e, int width) {
    LLVMValueRef elements[MAX_LANES];
    for (int i = 0; i < width; i++)
        elements[i] = constant_int(e->int64, i);
    return width == 1 ? elements[0] : LLVMConstVector(elements, (unsigned)width);
}

bool is_in_current_block(Emitter *e, LLVMValueRef value) {
    return value && LLVMIsAInstruction(value) &&
           LLVMGetInstructionParent(value) == LLVMGetInsertBlock(e->builder);
}

LLVMValueRef value_of(Emitter *e, const Inst *inst, int lanes) {
    if (inst->kind == INST_CONSTANT)
        return splat(e, constant_value(e, inst), lanes);
    if (inst->kind == INST_LANE && inst->lanes > 1)
        return lane_numbers(e, width_of(inst->lanes));
    if (inst->kind == INST_LANE)
        return LLVMConstNull(register_type(e, FRIT_INT64, lanes));

    Emitted *emitted = &e->emitted[inst->id];
    if (inst->lanes > 1 || lanes == 1)
        return emitted->value;
    if (!is_in_current_block(e, emitted->splat) ||
        lanes_of(LLVMTypeOf(emitted->splat)) != width_of(lanes))
        emitted->splat = splat(e, emitted->value, lanes);
    return emitted->splat;
}

LLVMValueRef operand(Emitter *e, const Inst *inst, int position) {
    return value_of(e, inst->operands[position], inst->lanes);
}

LLVMValueRef shuffle(Emitter *e, LLVMValueRef a, LLVMValueRef b, const int *picks, int count) {
    LLVMValueRef mask[MAX_LANES];
    for (int i = 0; i < count; i++)
        mask[i] = constant_int(e->int32, picks[i]);
    return LLVMBuildShuffleVector(e->builder, a, b, LLVMConstVector(mask, (unsigned)count), "");
}

LLVMValueRef take_lanes(Emitter *e, LLVMValueRef vector, int first, int count) {
    LLVMTypeRef type = LLVMTypeOf(vector);
    if (first == 0 && count == lanes_of(type))
        return vector;
    if (count == 1)
        return LLVMBuildExtractElement(e->builder, vector, constant_int(e->int32, first), "");
    int picks[MAX_LANES];
    for (int i = 0; i < count; i++)
        picks[i] = (int)min64(first + i, lanes_of(type));
    return shuffle(e, vector, LLVMConstNull(type), picks, count);
}

LLVMValueRef choose(Emitter *e, LLVMValueRef condition, LLVMValueRef if_true,
                    LLVMValueRef if_false) {
    if (condition == LLVMConstNull(LLVMTypeOf(condition)))
        return if_false;
    if (condition == LLVMConstAllOnes(LLVMTypeOf(condition)))
        return if_true;
    return LLVMBuildSelect(e->builder, condition, if_true, if_false, "");
}

LLVMValueRef intrinsic(Emitter *e, const char *name, LLVMTypeRef *overloads, int count) {
    return LLVMGetIntrinsicDeclaration(e->module, LLVMLookupIntrinsicID(name, strlen(name)),
                                       overloads, (size_t)count);
}

LLVMValueRef call(Emitter *e, LLVMValueRef function, LLVMValueRef *arguments) {
    return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(function), function, arguments,
                          LLVMCountParams(function), "");
}

LLVMValueRef call_intrinsic(Emitter *e, const char *name, LLVMValueRef *arguments) {
    LLVMTypeRef type = LLVMTypeOf(arguments[0]);
    return call(e, intrinsic(e, name, &type, 1), arguments);
}
