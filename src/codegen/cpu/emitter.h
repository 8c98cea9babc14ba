/* The translation of loop IR to LLVM IR, as shared by the emit_*.c files.
 *
 * A value of n lanes lives in a vector whose width is the next power of two. The spare lanes hold
 * arbitrary values, never poison; memory accesses, folds and calls to libm leave them out. A bool
 * is an i1. */
#ifndef FRIT_CODEGEN_CPU_EMITTER_H
#define FRIT_CODEGEN_CPU_EMITTER_H

#include "base/integer.h"
#include "codegen/cpu/llvm.h"
#include "ir/loop/loop.h"

#include <llvm-c/Core.h>

/* What has been built for one instruction. All but `value` only save building the same again. */
typedef struct Emitted {
    LLVMValueRef value;
    LLVMValueRef splat;   /* the latest vector made of this scalar */
    LLVMValueRef address; /* the latest address made of this index */
} Emitted;

typedef struct Emitter {
    Arena arena;
    Function *const *functions;
    int function_count;
    const Target *target;
    const char *prefix;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMTypeRef int32, int64, pointer;

    /* Of the function being translated. */
    LLVMValueRef function;
    Emitted *emitted;     /* by instruction id */
    LLVMValueRef scratch; /* stack memory for the operands of libm calls; NULL until needed */
} Emitter;

/* emit_function.c */

/* Adds the functions to an empty module. */
frit_status emit_module(LLVMModuleRef module, Function *const *functions, int count,
                        const char *prefix, const Target *target);
LLVMValueRef add_function(Emitter *e, const char *name, LLVMTypeRef type);
void add_attribute(Emitter *e, LLVMValueRef function, const char *name);
LLVMBasicBlockRef add_block(Emitter *e);
/* Tells LLVM how often a conditional branch goes each way, so that it spills on the rarer paths. */
void set_branch_weights(Emitter *e, LLVMValueRef branch, int taken, int not_taken);
LLVMValueRef stack_bytes(Emitter *e, int64_t bytes);

/* emit_value.c */

static inline int width_of(int lanes) {
    return (int)ceil_power_of_two(lanes);
}

/* In these, one lane makes a scalar. */
LLVMTypeRef vector_type(LLVMTypeRef element, int lanes);
LLVMTypeRef register_type(Emitter *e, frit_dtype dtype, int lanes);
/* `type`, with as many lanes, of another element. */
LLVMTypeRef with_element(LLVMTypeRef type, LLVMTypeRef element);
LLVMValueRef splat(Emitter *e, LLVMValueRef scalar, int lanes);

/* Constants of a scalar or vector type. */
LLVMValueRef constant_int(LLVMTypeRef type, int64_t number);
LLVMValueRef constant_float(LLVMTypeRef type, double number);

/* Bools that are true in the first `live` lanes of `width`. */
LLVMValueRef lane_mask(Emitter *e, int live, int width);

/* The value of `inst`, splatted if it is a scalar and `lanes` is more than one. */
LLVMValueRef value_of(Emitter *e, const Inst *inst, int lanes);
LLVMValueRef operand(Emitter *e, const Inst *inst, int position);
/* Whether `value` is an instruction of the basic block being built. It may be NULL. */
bool is_in_current_block(Emitter *e, LLVMValueRef value);

/* Lane i of the result is lane picks[i] of `a` followed by `b`. */
LLVMValueRef shuffle(Emitter *e, LLVMValueRef a, LLVMValueRef b, const int *picks, int count);
/* `count` lanes from `first` on, with zeros past the end of `vector`. One lane makes a scalar. */
LLVMValueRef take_lanes(Emitter *e, LLVMValueRef vector, int first, int count);
/* A select, or just one side of it if the condition is a constant. */
LLVMValueRef choose(Emitter *e, LLVMValueRef condition, LLVMValueRef if_true,
                    LLVMValueRef if_false);

/* `overloads` are the types that complete the intrinsic's name. */
LLVMValueRef intrinsic(Emitter *e, const char *name, LLVMTypeRef *overloads, int count);
LLVMValueRef call(Emitter *e, LLVMValueRef function, LLVMValueRef *arguments);
/* Calls an intrinsic whose operands and result have one type. */
LLVMValueRef call_intrinsic(Emitter *e, const char *name, LLVMValueRef *arguments);

/* emit_index.c */

/* Whether `inst` is an int64 whose live lanes are known to fit an int32. */
bool fits_int32(const Inst *inst);
/* An operand. If `narrow`, it is an int64, and is truncated to 32 bits in each lane. */
LLVMValueRef index_operand(Emitter *e, const Inst *inst, int position, bool narrow);
/* The step from each lane of an index to the next, or 0 if that is not one constant. */
int64_t lane_stride(const Inst *index);
/* An affine sum without its vector terms. */
LLVMValueRef scalar_terms(Emitter *e, const Inst *inst);
LLVMValueRef emit_affine(Emitter *e, const Inst *inst);
LLVMValueRef emit_index_division(Emitter *e, const Inst *inst);

/* emit_arithmetic.c */

LLVMValueRef emit_apply(Emitter *e, const Inst *inst);
LLVMValueRef emit_fma(Emitter *e, const Inst *inst);
LLVMValueRef emit_pair_fma(Emitter *e, const Inst *inst);
LLVMValueRef emit_fold(Emitter *e, const Inst *inst);
LLVMValueRef emit_interleave(Emitter *e, const Inst *inst);

/* emit_libm.c */

LLVMValueRef call_libm(Emitter *e, const Inst *inst, Inst *const *operands);
LLVMValueRef emit_patch(Emitter *e, const Inst *inst);

/* emit_memory.c */

LLVMValueRef emit_load(Emitter *e, const Inst *inst);
void emit_store(Emitter *e, const Inst *inst);
LLVMValueRef emit_prefetch(Emitter *e, const Inst *inst);
/* The address `count` elements of `type` from `pointer`; either may lie outside any array. */
LLVMValueRef advance(Emitter *e, LLVMTypeRef type, LLVMValueRef pointer, LLVMValueRef count);

#endif
