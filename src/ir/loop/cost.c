/* What an instruction costs, where that depends on more than its op. */
#include "ir/loop/loop.h"

#include <math.h>

/* Past this, the expansion could not scale a float64 base by a power of two and stay in range. */
enum { LARGEST_SHORT_EXPONENT = 256 };

bool is_short_power(const Inst *inst, double *exponent) {
    if (inst->kind != INST_APPLY || inst->op != OP_POW || inst->operands[1]->kind != INST_CONSTANT)
        return false;
    *exponent = scalar_to_double(inst->dtype, (Scalar)inst->operands[1]->number);
    return fabs(*exponent) <= LARGEST_SHORT_EXPONENT && 2 * *exponent == floor(2 * *exponent);
}

int inst_cost(const Inst *inst) {
    double y = 0;
    if (!is_short_power(inst, &y))
        return op_table[inst->op].cost;
    int products = 2 * ilogb(2 + fabs(y));
    return products * op_table[OP_MUL].cost + (y != floor(y) ? op_table[OP_SQRT].cost : 0) +
           (y < 0 ? op_table[OP_DIV].cost : 0);
}
