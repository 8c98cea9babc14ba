/* What the parts of the CUDA C printer share.
 *
 * Every instruction becomes one declaration for each lane: `v7`, or `v7_0` to `v7_3`. An int64
 * whose range allows it is declared as an int. */
#ifndef FRIT_CODEGEN_CUDA_PRINTER_H
#define FRIT_CODEGEN_CUDA_PRINTER_H

#include "codegen/cuda/cuda.h"

/* A short piece of source. */
typedef struct CudaWord {
    char chars[64];
} CudaWord;

const char *c_type(frit_dtype dtype);
/* The type that holds the instruction's value. */
const char *declared_type(const Inst *inst);

/* One lane of a value. A scalar is the same in all. */
CudaWord value_word(const Inst *inst, int lane);

/* These append an expression of the instruction's declared type. */
void print_index(Text *text, const Inst *inst, int lane);
void print_arithmetic(Text *text, const Inst *inst, int lane);
/* The binary `op` on two values of one type. */
void print_combination(Text *text, Op op, frit_dtype dtype, CudaWord a, CudaWord b);

#endif
