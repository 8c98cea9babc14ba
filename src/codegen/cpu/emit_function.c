/* Functions and their control flow, and the dispatch of every other instruction. */
#include "codegen/cpu/emitter.h"

#include <llvm-c/DebugInfo.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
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

void set_odds(Emitter *e, LLVMValueRef branch, int taken, int not_taken) {
    static const char tag[] = "branch_weights";
    static const char kind[] = "prof";
    LLVMMetadataRef weights[] = {
        LLVMMDStringInContext2(e->context, tag, sizeof tag - 1),
        LLVMValueAsMetadata(constant_int(e->int32, taken)),
        LLVMValueAsMetadata(constant_int(e->int32, not_taken)),
    };
    LLVMMetadataRef node = LLVMMDNodeInContext2(e->context, weights, COUNT_OF(weights));
    LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(e->context, kind, sizeof kind - 1),
                    LLVMMetadataAsValue(e->context, node));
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

static void run_out_of_memory(Emitter *e) {
    e->status = fail(FRIT_ERROR_MEMORY, "out of memory while generating code");
}

static LLVMValueRef declare_as(Emitter *e, const Function *function, const char *symbol) {
    int count = function->parameters.count;
    LLVMTypeRef *types = (LLVMTypeRef *)calloc((size_t)count + 1, sizeof(LLVMTypeRef));
    if (!types)
        return NULL;
    for (int i = 0; i < count; i++)
        types[i] = type_of(e, function->parameters.items[i]);
    LLVMTypeRef type = LLVMFunctionType(e->int64, types, (unsigned)count, false);
    free((void *)types);
    return add_function(e, symbol, type);
}

/* NULL if memory ran out. */
static LLVMValueRef declare(Emitter *e, const Function *function) {
    char *symbol = NULL;
    if (asprintf(&symbol, "%s%s", e->prefix, function->name) < 0)
        return NULL;
    LLVMValueRef declared = LLVMGetNamedFunction(e->module, symbol);
    if (!declared)
        declared = declare_as(e, function, symbol);
    free(symbol);
    return declared;
}

/* Where the builder stands, with these values for the parameters, or if NULL the function's own. */
static void emit_body(Emitter *e, const Function *function, LLVMValueRef *arguments) {
    Emitted *outer = e->emitted;
    e->emitted = calloc((size_t)function->inst_count + 1, sizeof(Emitted));
    if (e->emitted) {
        for (int i = 0; i < function->parameters.count; i++)
            e->emitted[function->parameters.items[i]->id].value =
                arguments ? arguments[i] : LLVMGetParam(e->function, (unsigned)i);
        emit_block(e, &function->body);
    } else {
        run_out_of_memory(e);
    }
    free(e->emitted);
    e->emitted = outer;
}

static LLVMValueRef emit_call(Emitter *e, const Inst *inst) {
    bool is_inlined = inst->callee->is_inlined;
    LLVMValueRef callee = is_inlined ? NULL : declare(e, inst->callee);
    LLVMValueRef *arguments =
        (LLVMValueRef *)calloc((size_t)inst->operand_count + 1, sizeof(LLVMValueRef));
    LLVMValueRef result = LLVMConstNull(e->int64);
    for (int i = 0; arguments && i < inst->operand_count; i++)
        arguments[i] = value_of(e, inst->operands[i], 1);
    if (arguments && is_inlined)
        emit_body(e, inst->callee, arguments);
    else if (arguments && callee)
        result = call(e, callee, arguments);
    else
        run_out_of_memory(e);
    free((void *)arguments);
    return result;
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
    static const char tag[] = "llvm.loop.align";
    static const char kind[] = "llvm.loop";
    LLVMMetadataRef option[] = {LLVMMDStringInContext2(e->context, tag, sizeof tag - 1),
                                LLVMValueAsMetadata(constant_int(e->int32, LOOP_ALIGNMENT))};
    /* A loop's metadata starts with a reference to itself. */
    LLVMMetadataRef self = LLVMTemporaryMDNode(e->context, NULL, 0);
    LLVMMetadataRef loop = LLVMMDNodeInContext2(
        e->context, (LLVMMetadataRef[]){self, LLVMMDNodeInContext2(e->context, option, 2)}, 2);
    LLVMMetadataReplaceAllUsesWith(self, loop);
    LLVMSetMetadata(back_edge, LLVMGetMDKindIDInContext(e->context, kind, sizeof kind - 1),
                    LLVMMetadataAsValue(e->context, loop));
}

/* Left to guess, LLVM takes all loops to be equally long. It would then keep a product's sums on
 * the stack, to spare registers for the two short loops of its epilogue. */
static void weigh_loop(Emitter *e, const Inst *loop, LLVMValueRef back_edge) {
    enum { MOST_REPEATS = 1024 }; /* so that the frequencies in a deep nest stay in range */
    set_odds(e, back_edge, (int)fmin(fmax(loop_most_trips(loop) - 1, 1), MOST_REPEATS), 1);
}

static void resume_at(Emitter *e, LLVMBasicBlockRef block) {
    LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(e->builder));
    LLVMPositionBuilderAtEnd(e->builder, block);
}

/* The test is at the bottom, and also ahead of the loop unless it is known to run. */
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

/* Whatever closes the enclosing block goes into one that nothing reaches. */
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
    case INST_CONSTANT:
    case INST_PARAMETER:
    case INST_COUNTER:
    case INST_LANE:
    case INST_BLOCK_INDEX:
    case INST_BLOCK_COUNT:
    case INST_THREAD_INDEX:
    case INST_SHARED:
    case INST_BARRIER:
    case INST_GRID_BARRIER:
    case INST_SHUFFLE:
    case INST_VOTE:
    case INST_COUNT_BITS:
    case INST_AWAIT_LAUNCH:
    case INST_KIND_COUNT:
        break;
    }
    return NULL;
}

static void emit_block(Emitter *e, const Block *block) {
    VEC_EACH (inst, block->insts)
        e->emitted[(*inst)->id].value = emit_inst(e, *inst);
}

static void emit_function(Emitter *e, const Function *function) {
    e->function = declare(e, function);
    e->scratch = NULL;
    if (!e->function) {
        run_out_of_memory(e);
        return;
    }
    LLVMPositionBuilderAtEnd(e->builder, add_block(e));
    emit_body(e, function, NULL);
    LLVMBuildRet(e->builder, LLVMConstNull(e->int64));
}

frit_status emit_module(LLVMModuleRef module, Function *const *functions, int count,
                        const char *prefix, const Target *target) {
    LLVMContextRef context = LLVMGetModuleContext(module);
    Emitter e = {
        .target = target,
        .prefix = prefix,
        .context = context,
        .module = module,
        .builder = LLVMCreateBuilderInContext(context),
        .int32 = LLVMInt32TypeInContext(context),
        .int64 = LLVMInt64TypeInContext(context),
        .pointer = LLVMPointerTypeInContext(context, 0),
    };
    for (int i = 0; i < count && e.status == FRIT_OK; i++)
        if (!functions[i]->is_inlined)
            emit_function(&e, functions[i]);
    LLVMDisposeBuilder(e.builder);
    return e.status;
}
