#include "ir/op.h"

const OpInfo op_table[OP_COUNT] = {
#define OP(enumerator, name, op_class, operands, kinds, cost, flags) \
    [OP_##enumerator] = {name, CLASS_##op_class, operands, KIND_##kinds, cost, flags},
#include "ir/op.def"
#undef OP
};

Scalar op_identity(Op combine, frit_dtype dtype) {
    if (combine == OP_MAX)
        return scalar_lowest(dtype);
    if (combine == OP_MIN)
        return scalar_highest(dtype);
    return scalar_from_int(dtype, combine == OP_MUL);
}
