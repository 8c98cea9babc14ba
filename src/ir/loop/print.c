/* The text of the loop IR: "%7 = float32x16 load %0, %5 +32". Constants stand where they are used.
 */
#include "ir/loop/loop.h"

#include <inttypes.h>

void inst_print_name(Text *text, const Inst *inst) {
    if (inst->kind == INST_CONSTANT)
        text_append(text, "%s", scalar_text(inst->dtype, (Scalar)inst->number).chars);
    else if (inst->kind == INST_LANE)
        text_append(text, "lanes%d", inst->lanes);
    else
        text_append(text, "%%%d", inst->id);
}

static void print_definition(Text *text, const Inst *inst, const char *separator) {
    text_append(text, "%%%d%s%s", inst->id, separator,
                inst->is_pointer ? "pointer" : dtype_table[inst->dtype].name);
    if (inst->lanes > 1)
        text_append(text, "x%d", inst->lanes);
}

static void print_operation(Text *text, const Inst *inst) {
    bool has_op = inst->kind == INST_APPLY || inst->kind == INST_PATCH || inst->kind == INST_FOLD;
    if (inst->kind != INST_APPLY)
        text_append(text, "%s%s", inst_table[inst->kind].name, has_op ? " " : "");
    if (has_op)
        text_append(text, "%s", op_table[inst->op].name);
    if (inst->callee)
        text_append(text, " %s", inst->callee->name);
    if (inst->counter)
        text_append(text, " %%%d in", inst->counter->id);
    for (int i = 0; i < inst->operand_count; i++) {
        text_append(text, "%s ", !i ? "" : inst->coefficients ? " +" : ",");
        if (inst->coefficients && inst->coefficients[i] != 1)
            text_append(text, "%" PRId64 "*", inst->coefficients[i]);
        inst_print_name(text, inst->operands[i]);
    }
    bool displaces = inst->kind == INST_AFFINE || inst->kind == INST_LOAD ||
                     inst->kind == INST_STORE || inst->kind == INST_PREFETCH;
    if (inst->number || inst->kind == INST_SLOT || inst->kind == INST_EXTRACT)
        text_append(text, displaces ? " %+" PRId64 : " #%" PRId64, inst->number);
    if (inst->alignment && inst->lanes > 1)
        text_append(text, " aligned %d", inst->alignment);
}

static void print_block(Text *text, const Block *block) {
    int indent = 2 * block->depth;
    text_append(text, " {\n");
    VEC_EACH (inst, block->insts) {
        text_append(text, "%*s", indent + 2, "");
        if (!inst_table[(*inst)->kind].is_void) {
            print_definition(text, *inst, " = ");
            text_append(text, " ");
        }
        print_operation(text, *inst);
        if ((*inst)->body)
            print_block(text, (*inst)->body);
        else
            text_append(text, "\n");
    }
    text_append(text, "%*s}\n", indent, "");
}

void function_print(Text *text, const Function *function) {
    text_append(text, "%s(", function->name ? function->name : "");
    for (int i = 0; i < function->parameters.count; i++) {
        text_append(text, "%s", i ? ", " : "");
        print_definition(text, function->parameters.items[i], ": ");
    }
    text_append(text, function->is_inlined ? ") inlined" : ")");
    print_block(text, &function->body);
}

void module_print(Text *text, const Module *module) {
    VEC_EACH (function, module->functions)
        function_print(text, *function);
}
