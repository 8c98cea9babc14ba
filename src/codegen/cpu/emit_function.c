/* Functions and their control flow, and the dispatch of every other instruction. */
#include "codegen/cpu/emitter.h"

#include <llvm-c/DebugInfo.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { LOOP_ALIGNMENT = 64 };

static void emit_block(Emitter *e, const Block *block);

void add_attribute(Emitter *e, LLVMValueRef function, const char *name) {
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(e->context, kind, 0));
}

LLVMValueRef add_function(Emitter *e, const char *name, LLVMTypeRef type) {
    LLVMValueRef function = LLVMAddFunction(e->module, name, type);
    add_attribute(e, function, "nounwind");

    /* Left to itself, LLVM splits 512-bit vectors in two on many processors that have them. */
    char bits[16];
    snprintf(bits, sizeof bits, "%d", 8 * e->target->vector_bytes);
    LLVMAddTargetDependentFunctionAttr(function, "prefer-vector-width", bits);
    LLVMAddTargetDependentFunctionAttr(function, "min-legal-vector-width", bits);
    return function;
}

LLVMBasicBlockRef add_block(Emitter *e) {
    return LLVMAppendBasicBlockInContext(e->context, e->function, "");
}

static LLVMMetadataRef metadata_string(Emitter *e, const char *string) {
    return LLVMMDStringInContext2(e->context, string, strlen(string));
}

static void set_metadata(Emitter *e, LLVMValueRef branch, const char *kind, LLVMMetadataRef node) {
    LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(e->context, kind, (unsigned)strlen(kind)),
                    LLVMMetadataAsValue(e->context, node));
}

void set_branch_weights(Emitter *e, LLVMValueRef branch, int taken, int not_taken) {
    LLVMMetadataRef weights[] = {
        metadata_string(e, "branch_weights"),
        LLVMValueAsMetadata(constant_int(e->int32, taken)),
        LLVMValueAsMetadata(constant_int(e->int32, not_taken)),
    };
    set_metadata(e, branch, "prof", LLVMMDNodeInContext2(e->context, weights, COUNT_OF(weights)));
}

/* Memory in the current function's frame. */
static LLVMValueRef stack_slot(Emitter *e, LLVMTypeRef type) {
    LLVMBasicBlockRef current = LLVMGetInsertBlock(e->builder);
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(e->function);
    LLVMPositionBuilder(e->builder, entry, LLVMGetFirstInstruction(entry));
    LLVMValueRef slot = LLVMBuildAlloca(e->builder, type, "");
    LLVMPositionBuilderAtEnd(e->builder, current);
    return slot;
}

LLVMValueRef stack_bytes(Emitter *e, int64_t bytes) {
    LLVMValueRef slot =
        stack_slot(e, LLVMArrayType(LLVMInt8TypeInContext(e->context), (unsigned)bytes));
    LLVMSetAlignment(slot, CACHE_LINE);
    return slot;
}

static LLVMTypeRef type_of(Emitter *e, const Inst *inst) {
    return inst->is_pointer ? e->pointer : register_type(e, inst->dtype, inst->lanes);
}

static LLVMValueRef declare(Emitter *e, const Function *function) {
    const char *symbol =
        arena_format(&e->arena, "%s%s", function->is_external ? "" : e->prefix, function->name);
    LLVMValueRef declared = LLVMGetNamedFunction(e->module, symbol);
    if (declared)
        return declared;
    int count = function->parameters.count;
    LLVMTypeRef *types = NEW_ARRAY(&e->arena, LLVMTypeRef, count);
    for (int i = 0; i < count; i++)
        types[i] = type_of(e, function->parameters.items[i]);
    return add_function(e, symbol, LLVMFunctionType(e->int64, types, (unsigned)count, false));
}

/* Emits the function's instructions where the builder stands. To inline it, `arguments` has the
 * values of its parameters; NULL takes those of the LLVM function being defined. */
static void emit_body(Emitter *e, const Function *function, LLVMValueRef *arguments) {
    Arena before = e->arena;
    Emitted *outer = e->emitted;
    e->emitted = NEW_ARRAY(&e->arena, Emitted, function->inst_count);
    for (int i = 0; i < function->parameters.count; i++)
        e->emitted[function->parameters.items[i]->id].value =
            arguments ? arguments[i] : LLVMGetParam(e->function, (unsigned)i);
    emit_block(e, &function->body);
    e->emitted = outer;
    arena_rewind(&e->arena, before);
}

static LLVMValueRef emit_call(Emitter *e, const Inst *inst) {
    LLVMValueRef *arguments = NEW_ARRAY(&e->arena, LLVMValueRef, inst->operand_count);
    for (int i = 0; i < inst->operand_count; i++)
        arguments[i] = value_of(e, inst->operands[i], 1);
    if (!inst->callee->is_inlined)
        return call(e, declare(e, inst->callee), arguments);
    emit_body(e, inst->callee, arguments);
    return LLVMConstNull(e->int64);
}

static LLVMValueRef emit_sync(Emitter *e, const Inst *inst) {
    LLVMValueRef context = operand(e, inst, 0);
    LLVMValueRef hook = LLVMBuildLoad2(e->builder, e->pointer, context, "");
    LLVMTypeRef type = LLVMFunctionType(e->int64, (LLVMTypeRef[]){e->pointer, e->int64}, 2, false);
    LLVMValueRef arguments[] = {context, constant_int(e->int64, inst->number)};
    return LLVMBuildCall2(e->builder, type, hook, arguments, 2, "");
}

static bool is_innermost(const Inst *loop) {
    VEC_EACH (inst, loop->body->insts)
        if ((*inst)->kind == INST_FOR || (*inst)->kind == INST_CALL)
            return false;
    return true;
}

/* A short loop that straddles two lines of the instruction cache can run at half speed. */
static void align_loop(Emitter *e, LLVMValueRef back_edge) {
    LLVMMetadataRef option[] = {metadata_string(e, "llvm.loop.align"),
                                LLVMValueAsMetadata(constant_int(e->int32, LOOP_ALIGNMENT))};
    /* A loop's metadata starts with a reference to itself. */
    LLVMMetadataRef self = LLVMTemporaryMDNode(e->context, NULL, 0);
    LLVMMetadataRef loop = LLVMMDNodeInContext2(
        e->context, (LLVMMetadataRef[]){self, LLVMMDNodeInContext2(e->context, option, 2)}, 2);
    LLVMMetadataReplaceAllUsesWith(self, loop);
    set_metadata(e, back_edge, "llvm.loop", loop);
}

/* Tells LLVM the trip count, since it would take all loops to be equally long. In a matmul, it
 * would then spill the accumulators of the long inner loop, to spare registers for the two short
 * loops of the epilogue. */
static void weigh_loop(Emitter *e, const Inst *loop, LLVMValueRef back_edge) {
    enum { MOST_REPEATS = 1024 }; /* so that the frequencies in a deep nest stay in range */
    set_branch_weights(e, back_edge, (int)fmin(fmax(loop_most_trips(loop) - 1, 1), MOST_REPEATS),
                       1);
}

static void resume_at(Emitter *e, LLVMBasicBlockRef block) {
    LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(e->builder));
    LLVMPositionBuilderAtEnd(e->builder, block);
}

/* A rotated loop: the test is at the bottom, and also ahead unless the loop is known to run. */
static void emit_for(Emitter *e, const Inst *inst) {
    LLVMBuilderRef builder = e->builder;
    LLVMValueRef begin = value_of(e, inst->operands[0], 1);
    LLVMValueRef end = value_of(e, inst->operands[1], 1);
    LLVMValueRef step = value_of(e, inst->operands[2], 1);
    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder);
    LLVMBasicBlockRef body = add_block(e);
    LLVMBasicBlockRef after = add_block(e);
    if (inst->operands[0]->range.high < inst->operands[1]->range.low)
        LLVMBuildBr(builder, body);
    else
        LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, begin, end, ""), body, after);

    resume_at(e, body);
    LLVMValueRef counter = LLVMBuildPhi(builder, e->int64, "");
    e->emitted[inst->counter->id].value = counter;
    emit_block(e, inst->body);
    LLVMValueRef next = LLVMBuildNSWAdd(builder, counter, step, "");
    LLVMAddIncoming(counter, (LLVMValueRef[]){begin, next},
                    (LLVMBasicBlockRef[]){before, LLVMGetInsertBlock(builder)}, 2);
    LLVMValueRef back_edge =
        LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, next, end, ""), body, after);
    weigh_loop(e, inst, back_edge);
    if (is_innermost(inst))
        align_loop(e, back_edge);
    resume_at(e, after);
}

static void emit_if(Emitter *e, const Inst *inst) {
    LLVMBasicBlockRef body = add_block(e);
    LLVMBasicBlockRef after = add_block(e);
    LLVMBuildCondBr(e->builder, value_of(e, inst->operands[0], 1), body, after);
    resume_at(e, body);
    emit_block(e, inst->body);
    LLVMBuildBr(e->builder, after);
    resume_at(e, after);
}

/* The branch that closes the enclosing block still has to go somewhere: in an unreachable block. */
static void emit_return(Emitter *e, const Inst *inst) {
    LLVMBuildRet(e->builder, value_of(e, inst->operands[0], 1));
    resume_at(e, add_block(e));
}

static LLVMValueRef emit_slot(Emitter *e, const Inst *inst) {
    LLVMValueRef address =
        advance(e, e->pointer, operand(e, inst, 0), constant_int(e->int64, inst->number));
    return LLVMBuildLoad2(e->builder, e->pointer, address, "");
}

static void emit_set(Emitter *e, const Inst *inst) {
    const Inst *variable = inst->operands[0];
    LLVMBuildStore(e->builder, value_of(e, inst->operands[1], variable->lanes),
                   e->emitted[variable->id].value);
}

/* Returns the instruction's value, if it has one that is not made at each use. */
static LLVMValueRef emit_inst(Emitter *e, const Inst *inst) {
    switch (inst->kind) {
    case INST_AFFINE:
        return emit_affine(e, inst);
    case INST_QUOTIENT:
    case INST_REMAINDER:
        return emit_index_division(e, inst);
    case INST_APPLY:
        return emit_apply(e, inst);
    case INST_PAIR_FMA:
        return emit_pair_fma(e, inst);
    case INST_FMA:
        return emit_fma(e, inst);
    case INST_PATCH:
        return emit_patch(e, inst);
    case INST_FOLD:
        return emit_fold(e, inst);
    case INST_INTERLEAVE:
        return emit_interleave(e, inst);
    case INST_EXTRACT:
        return take_lanes(e, value_of(e, inst->operands[0], inst->operands[0]->lanes),
                          (int)inst->number, width_of(inst->lanes));
    case INST_LOAD:
        return emit_load(e, inst);
    case INST_PREFETCH:
        return emit_prefetch(e, inst);
    case INST_ARRAY:
        return stack_bytes(e, inst->number);
    case INST_SLOT:
        return emit_slot(e, inst);
    case INST_OFFSET:
        return advance(e, LLVMInt8TypeInContext(e->context), operand(e, inst, 0),
                       operand(e, inst, 1));
    case INST_VARIABLE:
        return stack_slot(e, type_of(e, inst));
    case INST_GET:
        return LLVMBuildLoad2(e->builder, type_of(e, inst), e->emitted[inst->operands[0]->id].value,
                              "");
    case INST_CALL:
        return emit_call(e, inst);
    case INST_SYNC:
        return emit_sync(e, inst);
    case INST_STORE:
        emit_store(e, inst);
        break;
    case INST_SET:
        emit_set(e, inst);
        break;
    case INST_FOR:
        emit_for(e, inst);
        break;
    case INST_IF:
        emit_if(e, inst);
        break;
    case INST_RETURN:
        emit_return(e, inst);
        break;
    default:
        arena_fail(&e->arena, FRIT_ERROR_INTERNAL, "the CPU has no instruction like %%%d",
                   inst->id);
    }
    return NULL;
}

static void emit_block(Emitter *e, const Block *block) {
    VEC_EACH (inst, block->insts)
        e->emitted[(*inst)->id].value = emit_inst(e, *inst);
}

static void emit_functions(void *emitter) {
    Emitter *e = emitter;
    for (int i = 0; i < e->function_count; i++) {
        if (e->functions[i]->is_inlined)
            continue;
        e->function = declare(e, e->functions[i]);
        e->scratch = NULL;
        LLVMPositionBuilderAtEnd(e->builder, add_block(e));
        emit_body(e, e->functions[i], NULL);
        LLVMBuildRet(e->builder, LLVMConstNull(e->int64));
    }
}

frit_status emit_module(LLVMModuleRef module, Function *const *functions, int count,
                        const char *prefix, const Target *target) {
    LLVMContextRef context = LLVMGetModuleContext(module);
    Emitter e = {
        .functions = functions,
        .function_count = count,
        .target = target,
        .prefix = prefix,
        .context = context,
        .module = module,
        .builder = LLVMCreateBuilderInContext(context),
        .int32 = LLVMInt32TypeInContext(context),
        .int64 = LLVMInt64TypeInContext(context),
        .pointer = LLVMPointerTypeInContext(context, 0),
    };
    frit_status status = arena_run(&e.arena, emit_functions, &e);
    LLVMDisposeBuilder(e.builder);
    arena_free(&e.arena);
    return status;
}
