/* Chooses the functions to inline. It needs a complete module, and sets `is_inlined` for the
 * emitter.
 *
 * Passing a kernel its dozen pointers can cost more than the work that it does on a few elements,
 * as in each step of a small ODE solve. Nothing is chosen that would make the code larger, so
 * compile time does not grow. */
#include "ir/loop/loop.h"

enum {
    BRIEF = 1024,          /* instructions run, beside which a call's own are few */
    TRIVIAL = 8,           /* instructions, which take no more room than a call */
    LARGEST_CALLER = 2048, /* instructions, since LLVM's time grows faster than a function */
};

/* Whether the block only computes, and runs no more instructions than are `left`. */
static bool is_brief(const Block *block, double runs, double *left) {
    *left -= runs * block->insts.count;
    VEC_EACH (item, block->insts) {
        const Inst *inst = *item;
        if (inst->kind == INST_CALL || inst->kind == INST_SYNC || inst->kind == INST_RETURN ||
            inst->kind == INST_ARRAY)
            return false;
        if (inst->body &&
            !is_brief(inst->body, inst->kind == INST_FOR ? runs * loop_most_trips(inst) : runs,
                      left))
            return false;
    }
    return *left >= 0;
}

static void count_calls(const Block *block) {
    VEC_EACH (inst, block->insts) {
        if ((*inst)->callee)
            (*inst)->callee->call_count++;
        if ((*inst)->body)
            count_calls((*inst)->body);
    }
}

static void choose_callees(Function *caller, const Block *block) {
    VEC_EACH (inst, block->insts) {
        if ((*inst)->body)
            choose_callees(caller, (*inst)->body);
        Function *callee = (*inst)->callee;
        if (!callee || callee->is_external)
            continue;
        bool fits = callee->size <= TRIVIAL ||
                    (callee->call_count == 1 && caller->size + callee->size <= LARGEST_CALLER);
        callee->is_inlined = fits && is_brief(&callee->body, 1, &(double){BRIEF});
        if (callee->is_inlined)
            caller->size += callee->size;
    }
}

void module_choose_inlined(Module *module) {
    VEC_EACH (function, module->functions)
        count_calls(&(*function)->body);
    VEC_EACH (function, module->functions)
        choose_callees(*function, &(*function)->body);
}
