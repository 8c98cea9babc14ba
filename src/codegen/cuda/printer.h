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

/* Appends one lane of the instruction, as an expression of its declared type. */
void print_expression(Text *text, const Inst *inst, int lane);
/* One step of a fold: its op on two values. */
void print_combination(Text *text, const Inst *fold, CudaWord a, CudaWord b);

#endif
