/* The rules of the loop IR. Each test returns the rule that is broken, or NULL. */
#include "ir/loop/loop.h"

static bool is_index(const Inst *inst) {
    return !inst->is_pointer && inst->dtype == FRIT_INT64;
}

static bool all_have_dtype(const Inst *inst, int first, frit_dtype dtype) {
    for (int i = first; i < inst->operand_count; i++)
        if (inst->operands[i]->is_pointer || inst->operands[i]->dtype != dtype)
            return false;
    return true;
}

static const char *unless(bool holds, const char *rule) {
    return holds ? NULL : rule;
}

static bool apply_is_typed(const Inst *inst) {
    int first = inst->op == OP_SELECT;
    if (!op_is(inst->op, CLASS_ELEMENTWISE) ||
        inst->operand_count != op_table[inst->op].operand_count)
        return false;
    frit_dtype dtype = inst->operands[first]->dtype;
    if (!all_have_dtype(inst, first, dtype) || !dtype_is(dtype, op_table[inst->op].kinds) ||
        (first && inst->operands[0]->dtype != FRIT_BOOL))
        return false;
    if (inst->op == OP_BITCAST)
        return dtype_size(dtype) == dtype_size(inst->dtype);
    if (!first && (dtype_is_half(dtype) || dtype_is_half(inst->dtype)))
        return inst->op == OP_CAST && ((dtype == FRIT_FLOAT16 && inst->dtype == FRIT_FLOAT32) ||
                                       (dtype == FRIT_FLOAT32 && inst->dtype == FRIT_FLOAT16));
    return inst->op == OP_CAST ||
           inst->dtype == (op_has(inst->op, OP_COMPARES) ? FRIT_BOOL : dtype);
}

static bool call_is_typed(const Inst *call) {
    for (int i = 0; i < call->operand_count; i++) {
        const Inst *parameter = call->callee->parameters.items[i];
        const Inst *argument = call->operands[i];
        if (argument->is_pointer != parameter->is_pointer ||
            (!argument->is_pointer && argument->dtype != parameter->dtype))
            return false;
    }
    return call->callee->name != NULL;
}

static const char *check_types(const Inst *inst) {
    Inst *const *operands = inst->operands;
    switch (inst->kind) {
    case INST_QUOTIENT:
    case INST_REMAINDER:
        return unless(is_index(operands[0]) && operands[0]->range.low >= 0 && inst->number > 0,
                      "a division needs an index that is not negative, and a positive divisor");
    case INST_AFFINE:
    case INST_FOR:
    case INST_RETURN:
        return unless(all_have_dtype(inst, 0, FRIT_INT64), "the operands must be int64");
    case INST_APPLY:
        return unless(apply_is_typed(inst), "the types do not suit the op");
    case INST_PATCH:
        return unless(operands[0]->dtype == FRIT_BOOL && all_have_dtype(inst, 1, inst->dtype),
                      "a patch takes a bool and then its own type");
    case INST_GET:
    case INST_SET:
        return unless(operands[0]->kind == INST_VARIABLE && operands[0]->lanes == inst->lanes &&
                          all_have_dtype(inst, 0, inst->dtype),
                      "the value does not suit the variable");
    case INST_FMA:
    case INST_PAIR_FMA:
    case INST_FOLD:
    case INST_INTERLEAVE:
        return unless(all_have_dtype(inst, 0, inst->dtype), "the operands must have its type");
    case INST_LOAD:
    case INST_PREFETCH:
    case INST_OFFSET:
        return unless(operands[0]->is_pointer && is_index(operands[1]) &&
                          all_have_dtype(inst, 2, FRIT_BOOL),
                      "it takes a pointer and an index");
    case INST_STORE:
        return unless(operands[0]->is_pointer && !operands[0]->read_only && is_index(operands[1]),
                      "a store takes a writable pointer and an index");
    case INST_SLOT:
    case INST_SYNC:
        return unless(operands[0]->is_pointer, "it takes a pointer");
    case INST_SHUFFLE:
        return unless(inst->number > 0 && inst->number < WARP_THREADS,
                      "a shuffle must stay in its warp");
    case INST_EXTRACT:
        return unless(inst->number >= 0 && inst->number < operands[0]->lanes,
                      "the vector has no such lane");
    case INST_COUNT_BITS:
        return unless(operands[0]->dtype == FRIT_UINT32, "the bits must be uint32");
    case INST_VOTE:
    case INST_IF:
        return unless(operands[0]->dtype == FRIT_BOOL, "the condition must be bool");
    case INST_CALL:
        return unless(call_is_typed(inst), "the arguments do not suit the callee");
    default:
        return NULL;
    }
}

static const char *check(const Inst *inst, const bool *in_scope) {
    bool is_control = inst->body || inst->kind == INST_CALL || inst->kind == INST_RETURN ||
                      inst->kind == INST_VOTE;
    if (inst->lanes < 1 || inst->lanes > (is_control ? 1 : MAX_LANES))
        return "the number of lanes is out of range";
    for (int i = 0; i < inst->operand_count; i++) {
        const Inst *operand = inst->operands[i];
        if (operand->kind != INST_CONSTANT && operand->kind != INST_LANE && !in_scope[operand->id])
            return "an operand is not defined here";
        if (operand->lanes != 1 && operand->lanes != inst->lanes && inst->kind != INST_FOLD &&
            inst->kind != INST_EXTRACT)
            return "an operand has other lanes";
    }
    return check_types(inst);
}

static frit_status verify_block(const Function *function, const Block *block, bool *in_scope) {
    for (int at = 0; at < block->insts.count; at++) {
        const Inst *inst = block->insts.items[at];
        const char *broken = check(inst, in_scope);
        if (inst->kind == INST_RETURN && at != block->insts.count - 1)
            broken = "a return must end its block";
        if (broken)
            return fail(FRIT_ERROR_INTERNAL, "malformed loop IR: %%%d in %s: %s", inst->id,
                        function->name, broken);
        if (inst->counter)
            in_scope[inst->counter->id] = true;
        if (inst->body && verify_block(function, inst->body, in_scope))
            return FRIT_ERROR_INTERNAL;
        if (inst->counter)
            in_scope[inst->counter->id] = false;
        in_scope[inst->id] = true;
    }
    VEC_EACH (inst, block->insts)
        in_scope[(*inst)->id] = false;
    return FRIT_OK;
}

frit_status module_verify(const Module *module) {
    VEC_EACH (entry, module->functions) {
        const Function *function = *entry;
        if (function->open.count)
            return fail(FRIT_ERROR_INTERNAL, "malformed loop IR: a block of %s is still open",
                        function->name);
        bool *in_scope = NEW_ARRAY(function->arena, bool, function->inst_count);
        VEC_EACH (parameter, function->parameters)
            in_scope[(*parameter)->id] = true;
        if (verify_block(function, &function->body, in_scope))
            return FRIT_ERROR_INTERNAL;
    }
    return FRIT_OK;
}
