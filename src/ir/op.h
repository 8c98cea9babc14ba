/* The primitives, as op.def declares them. The loop IR shares the elementwise ones. */
#ifndef FRIT_IR_OP_H
#define FRIT_IR_OP_H

#include "base/dtype.h"

typedef enum Op {
#define OP(enumerator, ...) OP_##enumerator,
#include "ir/op.def"
#undef OP
    OP_COUNT
} Op;

typedef enum OpClass {
    CLASS_SOURCE,
    CLASS_ELEMENTWISE,
    CLASS_COMPLEX,  /* joins or takes the parts of each element; no kernel has one */
    CLASS_VIEW,     /* each result is one element of the operand, found by index arithmetic */
    CLASS_INDEXING, /* the same, but which element takes a comparison or a load to find */
    CLASS_ANCHOR,   /* needs a loop nest of its own */
    CLASS_CONTROL,
    CLASS_MARKER,
    CLASS_EFFECT,
} OpClass;

enum {
    OP_COMMUTES = 1,
    OP_COMPARES = 2, /* the result is bool */
    OP_MATH = 4, /* approximated, not correctly rounded; named as in libm, which lacks only sech2 */
    OP_UNIQUE = 8,       /* never merged with an equal node */
    OP_COLLECTIVE = 16,  /* its result depends on other ranks */
    OP_ROUTINE = 32,     /* it is no loop over a box, and has RoutineRules */
    OP_EXTENDS = 128,    /* to complex operands, for which its builder composes it from real ops */
    OP_CALLS_BACK = 256, /* it runs a function of the host */
    /* The host does it, between kernels. So it stays where it was traced, and in that order. */
    OP_EXCHANGES = OP_COLLECTIVE | OP_CALLS_BACK,
};

typedef struct OpInfo {
    const char *name;
    OpClass op_class;
    int operand_count;
    DtypeKind kinds;
    int cost;
    unsigned flags;
} OpInfo;

extern const OpInfo op_table[OP_COUNT];

static inline bool op_has(Op op, unsigned flag) {
    return (op_table[op].flags & flag) != 0;
}

/* Whether C has a function for it, and processors no instruction. */
static inline bool op_is_in_libm(Op op, frit_dtype dtype) {
    return op_has(op, OP_MATH) || (op == OP_REM && dtype_is(dtype, KIND_FLOAT));
}

static inline bool op_is(Op op, OpClass op_class) {
    return op_table[op].op_class == op_class;
}

/* The result of reducing nothing with add, mul, max or min. */
Scalar op_identity(Op combine, frit_dtype dtype);

#endif
