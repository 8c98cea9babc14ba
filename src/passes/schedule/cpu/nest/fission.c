/* Loop fission of a long formula, such as a solver's step. Each stage of it waits for the last, and
 * a core cannot see past a whole step to the next vector's. So the formula is cut into shallow
 * slices, and each takes a block of positions before the next begins.
 *
 * Instructions are placed as late as possible, and cuts are made greedily where few values cross.
 * Those wait on the stack. Loads are repeated where they are wanted, and all stores come last. */
#include "base/integer.h"
#include "passes/schedule/cpu/nest/nest.h"

#include <math.h>
#include <stdlib.h>

/* An op that varies along the loop. A level is the cost of the longest chain that follows an op. */
typedef struct FormulaOp {
    const Inst *inst;
    int level;
    int last_use; /* the least level of its users; -1 for a store or a term */
    bool is_held; /* it crosses a cut */
    Inst *array;
} FormulaOp;

struct Formula {
    Loop *loop;
    VEC(FormulaOp) ops; /* the highest level first */
    VEC(int) starts;    /* of the slices, among the ops */
    int64_t block;      /* of the loop's positions */
    Inst *first;        /* of the block in hand */
};

static int by_level(const void *a, const void *b) {
    const FormulaOp *x = a;
    const FormulaOp *y = b;
    return x->level != y->level ? y->level - x->level : x->inst->id - y->inst->id;
}

static void find_levels(Formula *formula, const Kernel *kernel, Arena *arena) {
    const InstVec *insts = &kernel->body->body.insts;
    FormulaOp *facts = NEW_ARRAY(arena, FormulaOp, kernel->body->inst_count);
    VEC_EACH (inst, *insts)
        facts[(*inst)->id] = (FormulaOp){*inst, .last_use = INT32_MAX};
    VEC_EACH (access, kernel->accesses)
        if (access->is_store)
            facts[access->value->id].last_use = -1;
    VEC_EACH (reduction, kernel->reductions)
        facts[reduction->term->id].last_use = -1;
    for (int at = insts->count - 1; at >= 0; at--) {
        const Inst *inst = insts->items[at];
        const FormulaOp *op = &facts[inst->id];
        if (inst->kind != INST_APPLY || !(kernel->parts[inst->id] & PART_INNER) ||
            !axis_in(kernel->varies[inst->id], formula->loop->axis))
            continue;
        (void)VEC_PUSH(arena, formula->ops, *op);
        for (int i = 0; i < inst->operand_count; i++) {
            FormulaOp *operand = &facts[inst->operands[i]->id];
            operand->level = (int)max64(operand->level, op->level + max64(inst_cost(inst), 1));
            operand->last_use = (int)min64(operand->last_use, op->level);
        }
    }
    if (formula->ops.count)
        qsort(formula->ops.items, (size_t)formula->ops.count, sizeof(FormulaOp), by_level);
}

static bool crosses(const Formula *formula, int number, int end) {
    const FormulaOp *ops = formula->ops.items;
    return end < formula->ops.count && ops[number].last_use < ops[end - 1].level;
}

/* Of holding what crosses the end of a slice. A mask must be packed into bytes first. */
static int crossing_cost(const Formula *formula, int begin, int end) {
    int cost = 0;
    for (int i = begin; i < end; i++)
        if (crosses(formula, i, end))
            cost += formula->ops.items[i].inst->dtype == FRIT_BOOL ? HELD_MASK_COST : 1;
    return cost;
}

/* The end of the slice that has the fewest stores for its work, among those of a suitable depth. */
static int choose_end(const Formula *formula, int begin) {
    const FormulaOp *ops = formula->ops.items;
    int top = ops[begin].level + inst_cost(ops[begin].inst);
    int best = formula->ops.count;
    double least = MOST_HELD_SHARE;
    int cost = 0;
    for (int end = begin + 1; end < formula->ops.count && ops[end - 1].level >= SLICE_DEPTH;
         end++) {
        int depth = top - ops[end - 1].level;
        cost += inst_cost(ops[end - 1].inst);
        if (ops[end].level == ops[end - 1].level || depth < SLICE_DEPTH || cost < LEAST_SLICE_COST)
            continue;
        if (depth >= 2 * SLICE_DEPTH && best < end)
            break;
        double share = (double)crossing_cost(formula, begin, end) / cost;
        if (share < least) {
            least = share;
            best = end;
        }
    }
    return best;
}

/* Whether much of it is roots. Those are slow, and work beside the rest only in one loop with it.
 */
static bool has_many_roots(const Formula *formula, const Kernel *kernel) {
    int cost = 0;
    VEC_EACH (op, formula->ops) {
        double exponent = 0;
        if (op->inst->op == OP_SQRT ||
            (is_short_power(op->inst, &exponent) && exponent != floor(exponent)))
            cost += inst_cost(op->inst);
    }
    return cost > MOST_ROOT_SHARE * kernel_cost(kernel, PART_INNER);
}

/* A polynomial is one long chain, which no cut can shorten, so it takes two vectors at once. */
static int slice_lanes(const Formula *formula, const Lowering *l, int begin, int end) {
    int chains = 1;
    for (int i = begin; i < end; i++)
        if (op_has(formula->ops.items[i].inst->op, OP_MATH))
            chains = FORMULA_CHAINS;
    return (int)min64((int64_t)chains * step_lanes(l->target, l->step), formula->loop->widest);
}

/* The array of each value that crosses a cut, for as many positions as share the cache. */
static void hold_crossing_values(Formula *formula, const Lowering *l) {
    int64_t bytes = 1;
    VEC_EACH (op, formula->ops)
        bytes += op->is_held ? dtype_size(op->inst->dtype) : 0;
    int64_t fitting = share_of(l->target->l1_bytes, ROW_BLOCK_L1_SHARE) / bytes;
    int64_t least =
        min64((int64_t)LEAST_FORMULA_VECTORS * step_lanes(l->target, l->step), MAX_LANES);
    formula->block = clamp64(ceil_power_of_two(fitting + 1) / 2, least, LONGEST_SLICED_BLOCK);
    VEC_EACH (op, formula->ops)
        if (op->is_held)
            op->array = loop_array(l->f, formula->block * dtype_size(op->inst->dtype));
}

Formula *slice_formula(const Lowering *l, Loop *loop) {
    Arena *arena = l->f->arena;
    Formula *formula = NEW(arena, Formula);
    formula->loop = loop;
    find_levels(formula, l->kernel, arena);
    for (int begin = 0, end = 0; begin < formula->ops.count; begin = end) {
        (void)VEC_PUSH(arena, formula->starts, begin);
        end = choose_end(formula, begin);
        for (int i = begin; i < end; i++)
            formula->ops.items[i].is_held = crosses(formula, i, end);
    }
    if (formula->starts.count < 2 || has_many_roots(formula, l->kernel))
        return NULL;
    hold_crossing_values(formula, l);
    loop->lanes = slice_lanes(formula, l, formula->starts.items[formula->starts.count - 1],
                              formula->ops.count);
    return formula;
}

static Inst *held_index(const Formula *formula, const Lowering *l) {
    return index_scale_add(l->f, formula->first, -1, l->position[formula->loop->axis]);
}

/* The body at the current position, with the ops from `begin` to `end` worked out. */
static Point slice_point(const Formula *formula, Lowering *l, int begin, int end) {
    const FormulaOp *ops = formula->ops.items;
    Point point = point_here(l);
    for (const FormulaOp *op = ops; op < ops + begin; op++)
        if (op->is_held && op->last_use <= ops[begin].level)
            point.values[op->inst->id] =
                loop_load(l->f, op->inst->dtype, op->array, held_index(formula, l), NULL);
    for (int i = begin; i < end; i++)
        point_value(&point, ops[i].inst);
    return point;
}

Point last_slice_point(const Formula *formula, Lowering *l) {
    return slice_point(formula, l, formula->starts.items[formula->starts.count - 1],
                       formula->ops.count);
}

static void emit_slice(Nest *nest, Span block, int begin, int end) {
    Lowering *l = nest->l;
    const Formula *formula = nest->formula;
    const FormulaOp *ops = formula->ops.items;
    int lanes = slice_lanes(formula, l, begin, end);
    for (Strips strip = strips_of(l->f, block, lanes); next_strip(&strip);) {
        move_to_strip(nest, formula->loop, &strip);
        Point point = slice_point(formula, l, begin, end);
        for (const FormulaOp *op = ops + begin; op < ops + end; op++)
            if (op->is_held)
                loop_store(l->f, op->array, held_index(formula, l), point.values[op->inst->id]);
    }
}

Blocks sliced_blocks(const Nest *nest, const Loop *loop, Span span) {
    bool is_sliced = nest->formula && nest->formula->loop == loop;
    return blocks_of(nest->l->f, span, is_sliced ? nest->formula->block : span.longest);
}

bool next_sliced_block(Nest *nest, const Loop *loop, Blocks *blocks) {
    Formula *formula = nest->formula;
    if (!next_block(blocks))
        return false;
    if (formula && formula->loop == loop) {
        formula->first = blocks->span.begin;
        for (int i = 1; i < formula->starts.count; i++)
            emit_slice(nest, blocks->span, formula->starts.items[i - 1], formula->starts.items[i]);
    }
    return true;
}
