/* Finishing functions: dead-code elimination, and identical code folding. */
#include "ir/loop/loop.h"

static bool has_effect(const Inst *inst) {
    return inst_table[inst->kind].has_effect || (inst->body && inst->body->insts.count);
}

/* Every use comes after its definition, so one backward walk finds all that is dead. Returns the
 * number of instructions left. */
static int drop_dead_code(Block *block, bool *used) {
    InstVec *insts = &block->insts;
    int first = insts->count;
    int size = 0;
    for (int at = insts->count - 1; at >= 0; at--) {
        Inst *inst = insts->items[at];
        if (inst->body)
            size += drop_dead_code(inst->body, used);
        if (!used[inst->id] && !has_effect(inst))
            continue;
        for (int i = 0; i < inst->operand_count; i++)
            used[inst->operands[i]->id] = true;
        insts->items[--first] = inst;
    }
    if (first) {
        insts->items += first;
        insts->count -= first;
        insts->capacity -= first;
    }
    return size + insts->count;
}

static uint64_t block_hash(uint64_t hash, const Block *block) {
    VEC_EACH (inst, block->insts) {
        hash = hash_mix(hash, inst_hash(*inst));
        for (int i = 0; i < (*inst)->operand_count; i++)
            hash = hash_mix(hash, (uint64_t)(*inst)->operands[i]->number);
        if ((*inst)->body)
            hash = block_hash(hash, (*inst)->body);
    }
    return hash;
}

/* Functions that were built alike number their instructions alike. Emitters rely on ranges, so
 * those must agree too. */
static bool same_definition(const Inst *a, const Inst *b) {
    return a->id == b->id && inst_same_operation(a, b) && a->range.low == b->range.low &&
           a->range.high == b->range.high;
}

static bool same_list(const InstVec *a, const InstVec *b) {
    if (a->count != b->count)
        return false;
    for (int at = 0; at < a->count; at++) {
        const Inst *x = a->items[at];
        const Inst *y = b->items[at];
        if (!same_definition(x, y) || (x->body && !same_list(&x->body->insts, &y->body->insts)))
            return false;
        for (int i = 0; i < x->operand_count; i++)
            if (!same_definition(x->operands[i], y->operands[i]))
                return false;
    }
    return true;
}

static bool same_function(const void *item, const void *key) {
    const Function *a = item;
    const Function *b = key;
    return same_list(&a->parameters, &b->parameters) && same_list(&a->body.insts, &b->body.insts);
}

Function *module_add(Module *module, Function *function) {
    Arena *arena = function->arena;
    function->size = drop_dead_code(&function->body, NEW_ARRAY(arena, bool, function->inst_count));
    uint64_t hash = block_hash(0, &function->body);
    Function *equal = hash_set_find(&module->unique, hash, same_function, function);
    if (equal)
        return equal;
    function->name = arena_format(arena, "f%d", module->functions.count);
    hash_set_add(arena, &module->unique, hash, function);
    (void)VEC_PUSH(arena, module->functions, function);
    return function;
}
