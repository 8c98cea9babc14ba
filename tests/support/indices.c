#include "support/indices.h"

#include <criterion/criterion.h>

int64_t evaluate_index(const Inst *index, const int64_t *at) {
    int64_t value = index->number;
    switch (index->kind) {
    case INST_PARAMETER:
        return at[index->number];
    case INST_AFFINE:
        for (int i = 0; i < index->operand_count; i++)
            value += index->coefficients[i] * evaluate_index(index->operands[i], at);
        return value;
    case INST_QUOTIENT:
    case INST_REMAINDER:
        value = evaluate_index(index->operands[0], at);
        cr_assert_geq(value, 0);
        return index->kind == INST_QUOTIENT ? value / index->number : value % index->number;
    default:
        cr_assert_eq(index->kind, INST_CONSTANT);
        return value;
    }
}
