/* A digest of all that the CPU's emitter can read in a module. Equal digests stand for equal code.
 */
#include "base/integer.h"
#include "ir/loop/loop.h"

static void digest_list(Digester *digester, const InstVec *insts);

/* Whether each optional part is present is digested too, so that no two instructions give the same
 * bytes. */
static void digest_inst(Digester *digester, const Inst *inst) {
    const int64_t fields[] = {inst->kind,
                              inst->id,
                              inst->dtype,
                              inst->lanes,
                              inst->is_pointer,
                              inst->read_only,
                              inst->alignment,
                              inst->op,
                              inst->number,
                              inst->range.low,
                              inst->range.high,
                              inst->operand_count,
                              inst->coefficients != NULL,
                              inst->counter != NULL,
                              inst->body != NULL};
    for (int i = 0; i < COUNT_OF(fields); i++)
        digest_number(digester, fields[i]);
    digest_string(digester, inst->callee ? inst->callee->name : "");
    for (int i = 0; i < inst->operand_count; i++) {
        const Inst *operand = inst->operands[i];
        digest_number(digester, operand->id);
        digest_number(digester, operand->operand_count);
        if (!operand->operand_count) /* such as a constant, which is in no block's list */
            digest_inst(digester, operand);
        if (inst->coefficients)
            digest_number(digester, inst->coefficients[i]);
    }
    if (inst->counter)
        digest_inst(digester, inst->counter);
    if (inst->body)
        digest_list(digester, &inst->body->insts);
}

static void digest_list(Digester *digester, const InstVec *insts) {
    digest_number(digester, insts->count);
    VEC_EACH (inst, *insts)
        digest_inst(digester, *inst);
}

void module_digest(Digester *digester, const Module *module) {
    digest_number(digester, module->functions.count);
    VEC_EACH (function, module->functions) {
        digest_string(digester, (*function)->name);
        digest_number(digester, (*function)->block_threads);
        digest_number(digester, (*function)->is_inlined);
        digest_list(digester, &(*function)->parameters);
        digest_list(digester, &(*function)->body.insts);
    }
}
