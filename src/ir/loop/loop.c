/* The builder of the loop IR, which does value numbering, loop-invariant code motion and folding by
 * value ranges as each instruction is made. */
#include "ir/loop/loop.h"

#include "base/integer.h"
#include "ir/loop/index.h"

#include <string.h>

const InstInfo inst_table[INST_KIND_COUNT] = {
    [INST_AFFINE] = {.name = "index"},
    [INST_QUOTIENT] = {.name = "quotient"},
    [INST_REMAINDER] = {.name = "remainder"},
    [INST_FMA] = {.name = "fma"},
    [INST_PAIR_FMA] = {.name = "pair_fma"},
    [INST_PATCH] = {.name = "patch"},
    [INST_FOLD] = {.name = "fold"},
    [INST_INTERLEAVE] = {.name = "interleave"},
    [INST_LOAD] = {.name = "load"},
    [INST_STORE] = {.name = "store", .has_effect = true, .is_void = true},
    [INST_PREFETCH] = {.name = "prefetch", .has_effect = true, .is_void = true},
    [INST_ARRAY] = {.name = "array"},
    [INST_SLOT] = {.name = "slot"},
    [INST_OFFSET] = {.name = "offset"},
    [INST_VARIABLE] = {.name = "variable"},
    [INST_GET] = {.name = "get"},
    [INST_SET] = {.name = "set", .has_effect = true, .is_void = true},
    [INST_FOR] = {.name = "for", .is_void = true},
    [INST_IF] = {.name = "if", .is_void = true},
    [INST_CALL] = {.name = "call", .has_effect = true},
    [INST_SYNC] = {.name = "sync", .has_effect = true},
    [INST_RETURN] = {.name = "return", .has_effect = true, .is_void = true},
    [INST_BLOCK_INDEX] = {.name = "block_index"},
    [INST_BLOCK_COUNT] = {.name = "block_count"},
    [INST_THREAD_INDEX] = {.name = "thread_index"},
    [INST_SHARED] = {.name = "shared"},
    [INST_BARRIER] = {.name = "barrier", .has_effect = true, .is_void = true},
    [INST_GRID_BARRIER] = {.name = "grid_barrier", .has_effect = true, .is_void = true},
    [INST_SHUFFLE] = {.name = "shuffle"},
    [INST_VOTE] = {.name = "vote"},
    [INST_COUNT_BITS] = {.name = "count_bits"},
    [INST_AWAIT_LAUNCH] = {.name = "await_launch", .has_effect = true, .is_void = true},
    [INST_EXTRACT] = {.name = "extract"},
};

static const Range any_int64 = {INT64_MIN, INT64_MAX};

Function *function_new(Arena *arena) {
    Function *f = NEW(arena, Function);
    f->arena = arena;
    f->current = &f->body;
    return f;
}

/* A pattern with no range is of any value; with no lanes, it has those of its operands. */
static Inst complete(const Inst *pattern) {
    Inst inst = *pattern;
    if (!inst.lanes) {
        inst.lanes = 1;
        for (int i = 0; i < inst.operand_count; i++)
            inst.lanes = (int)max64(inst.lanes, inst.operands[i]->lanes);
    }
    if (!inst.range.low && !inst.range.high && inst.kind != INST_CONSTANT)
        inst.range = any_int64;
    return inst;
}

static Inst *create(Function *f, const Inst *pattern, Block *block) {
    Inst *inst = NEW(f->arena, Inst);
    *inst = complete(pattern);
    inst->id = f->inst_count++;
    inst->block = block;
    inst->operands = (Inst **)arena_copy(f->arena, (const void *)pattern->operands,
                                         (size_t)pattern->operand_count * sizeof(Inst *));
    return inst;
}

static Inst *append(Function *f, Inst *inst) {
    (void)VEC_PUSH(f->arena, inst->block->insts, inst);
    return inst;
}

/* An instruction that stays where it is built. */
static Inst *statement(Function *f, const Inst *pattern) {
    return append(f, create(f, pattern, f->current));
}

static bool is_available(const void *item, const void *key) {
    const Inst *inst = item;
    const Inst *pattern = key;
    if (inst->block->closed || !inst_same_operation(inst, pattern))
        return false;
    for (int i = 0; i < inst->operand_count; i++)
        if (inst->operands[i] != pattern->operands[i])
            return false;
    return true;
}

static Block *outermost_home(Function *f, const Inst *inst) {
    int needed = 0;
    for (int i = 0; i < inst->operand_count; i++)
        needed = (int)max64(needed, inst->operands[i]->block->depth);
    Block *block = f->current;
    while (block->depth > needed && !block->conditional)
        block = block->parent;
    return block;
}

Inst *loop_value(Function *f, const Inst *pattern) {
    Inst wanted = complete(pattern);
    uint64_t hash = inst_hash(&wanted);
    Inst *inst = hash_set_find(&f->values, hash, is_available, &wanted);
    if (inst)
        return inst;
    inst = wanted.operand_count ? append(f, create(f, &wanted, outermost_home(f, &wanted)))
                                : create(f, &wanted, &f->body);
    hash_set_add(f->arena, &f->values, hash, inst);
    return inst;
}

static Inst *add_parameter(Function *f, Inst pattern) {
    pattern.kind = INST_PARAMETER;
    pattern.number = f->parameters.count;
    Inst *parameter = create(f, &pattern, &f->body);
    (void)VEC_PUSH(f->arena, f->parameters, parameter);
    return parameter;
}

Inst *loop_pointer_parameter(Function *f, bool read_only) {
    return add_parameter(f, (Inst){.is_pointer = true, .read_only = read_only});
}

Inst *loop_index_parameter(Function *f, Range range) {
    Inst *parameter = loop_parameter(f, FRIT_INT64);
    parameter->range = range;
    return parameter;
}

Inst *loop_parameter(Function *f, frit_dtype dtype) {
    return add_parameter(f, (Inst){.dtype = dtype});
}

Inst *loop_constant(Function *f, frit_dtype dtype, Scalar value) {
    int64_t number = (int64_t)value;
    Range range = dtype == FRIT_INT64 ? (Range){number, number} : any_int64;
    return loop_value(
        f, &(Inst){.kind = INST_CONSTANT, .dtype = dtype, .number = number, .range = range});
}

Inst *loop_number(Function *f, frit_dtype dtype, double value) {
    return loop_constant(f, dtype, scalar_from_double(dtype, value));
}

static bool is_truth(const Inst *inst, bool truth) {
    return inst->kind == INST_CONSTANT && inst->dtype == FRIT_BOOL && inst->number == truth;
}

/* The result of an op on int64s, if their ranges fold it. */
static Inst *fold_by_range(Function *f, Op op, Inst *a, Inst *b) {
    bool at_most = a->range.high <= b->range.low;
    bool at_least = a->range.low >= b->range.high;
    bool below = a->range.high < b->range.low;
    bool above = a->range.low > b->range.high;
    if ((op == OP_MIN || op == OP_MAX) && (at_most || at_least))
        return at_most == (op == OP_MIN) ? a : b;
    if (op == OP_LT && (below || at_least))
        return loop_constant(f, FRIT_BOOL, below);
    if (op == OP_LE && (at_most || above))
        return loop_constant(f, FRIT_BOOL, at_most);
    if (op == OP_EQ && (below || above || (at_most && at_least)))
        return loop_constant(f, FRIT_BOOL, at_most && at_least);
    return NULL;
}

/* Folds the bounds tests and clamps that indexing leaves. The graph's own constants were folded
 * before it was lowered. */
static Inst *fold(Function *f, Op op, Inst *const *operands) {
    Inst *a = operands[0];
    if (op == OP_SELECT)
        return a->kind == INST_CONSTANT ? operands[a->number ? 1 : 2] : NULL;
    if (op_table[op].operand_count != 2)
        return NULL;
    Inst *b = operands[1];
    if (op == OP_AND && (is_truth(a, true) || is_truth(b, false)))
        return b;
    if (op == OP_AND && (is_truth(b, true) || is_truth(a, false)))
        return a;
    return a->dtype == FRIT_INT64 ? fold_by_range(f, op, a, b) : NULL;
}

Inst *loop_apply(Function *f, Op op, frit_dtype dtype, Inst *const *operands) {
    Inst *folded = fold(f, op, operands);
    if (folded)
        return folded;
    Inst pattern = {.kind = INST_APPLY,
                    .op = op,
                    .dtype = dtype,
                    .operand_count = op_table[op].operand_count,
                    .operands = (Inst **)operands};
    if (dtype == FRIT_INT64 && (op == OP_MIN || op == OP_MAX)) {
        int64_t (*pick)(int64_t, int64_t) = op == OP_MIN ? min64 : max64;
        pattern.range = (Range){pick(operands[0]->range.low, operands[1]->range.low),
                                pick(operands[0]->range.high, operands[1]->range.high)};
    }
    return loop_value(f, &pattern);
}

Inst *loop_unary(Function *f, Op op, Inst *x) {
    return loop_apply(f, op, x->dtype, (Inst *[]){x, NULL, NULL});
}

Inst *loop_binary(Function *f, Op op, Inst *a, Inst *b) {
    return loop_apply(f, op, op_has(op, OP_COMPARES) ? FRIT_BOOL : a->dtype,
                      (Inst *[]){a, b, NULL});
}

Inst *loop_select(Function *f, Inst *condition, Inst *if_true, Inst *if_false) {
    return loop_apply(f, OP_SELECT, if_true->dtype, (Inst *[]){condition, if_true, if_false});
}

Inst *loop_cast(Function *f, Inst *x, frit_dtype dtype) {
    return x->dtype == dtype ? x : loop_apply(f, OP_CAST, dtype, (Inst *[]){x, NULL});
}

Inst *loop_bitcast(Function *f, Inst *x, frit_dtype dtype) {
    return x->dtype == dtype ? x : loop_apply(f, OP_BITCAST, dtype, (Inst *[]){x, NULL});
}

#define OPERANDS(...)                    \
    .operands = (Inst *[]){__VA_ARGS__}, \
    .operand_count = (int)(sizeof((Inst *[]){__VA_ARGS__}) / sizeof(Inst *))

Inst *loop_fma(Function *f, Inst *a, Inst *b, Inst *c) {
    return loop_value(f, &(Inst){.kind = INST_FMA, .dtype = a->dtype, OPERANDS(a, b, c)});
}

Inst *loop_pair_fma(Function *f, Inst *a, Inst *b, Inst *c) {
    return loop_value(f, &(Inst){.kind = INST_PAIR_FMA, .dtype = a->dtype, OPERANDS(a, b, c)});
}

Inst *loop_patch(Function *f, Op op, Inst *rare, Inst *usual, Inst *const *operands) {
    int count = op_table[op].operand_count;
    return loop_value(
        f, &(Inst){.kind = INST_PATCH,
                   .op = op,
                   .dtype = usual->dtype,
                   .operand_count = 2 + count,
                   .operands = (Inst *[]){rare, usual, operands[0], operands[count - 1]}});
}

Inst *loop_fold(Function *f, Op combine, Inst *vector) {
    if (vector->lanes == 1)
        return vector;
    return loop_value(f, &(Inst){.kind = INST_FOLD,
                                 .op = combine,
                                 .dtype = vector->dtype,
                                 .lanes = 1,
                                 OPERANDS(vector)});
}

Inst *loop_interleave(Function *f, Inst *a, Inst *b, int lanes, bool second_halves) {
    return loop_value(f, &(Inst){.kind = INST_INTERLEAVE,
                                 .dtype = a->dtype,
                                 .lanes = lanes,
                                 .number = second_halves,
                                 OPERANDS(a, b)});
}

static int alignment_at(const Inst *pointer, const Inst *index, frit_dtype dtype) {
    if (!pointer->alignment)
        return 0;
    int64_t multiple =
        index->kind == INST_CONSTANT || index->kind == INST_AFFINE ? index->number : 1;
    for (int i = 0; index->kind == INST_AFFINE && i < index->operand_count; i++)
        multiple = gcd64(multiple, index->coefficients[i]);
    return (int)gcd64(pointer->alignment, multiple % pointer->alignment * dtype_size(dtype));
}

/* Sets the lanes, alignment, index operand and displacement of an access. */
static void address(Function *f, Inst *access, Inst *index) {
    access->lanes = index->lanes;
    Inst *first = index_scale_add(f, index_lanes(f, index->lanes), -1, index);
    if (first->lanes == 1)
        index = first;
    if (index->lanes == 1)
        access->alignment = alignment_at(access->operands[0], index, access->dtype);
    if (index->kind == INST_CONSTANT || index->kind == INST_AFFINE)
        access->number = index->number;
    access->operands[1] = index_plus(f, index, -access->number);
}

Inst *loop_load(Function *f, frit_dtype dtype, Inst *pointer, Inst *index, Inst *guard) {
    if (guard && is_truth(guard, false))
        return loop_constant(f, dtype, 0);
    Inst load = {.kind = INST_LOAD, .dtype = dtype, OPERANDS(pointer, index, guard)};
    if (!guard || is_truth(guard, true)) {
        load.operand_count--;
    } else if (guard->lanes > index->lanes) {
        /* Every lane wants the same element, so it is read if any of them may read it. */
        Inst *element = loop_load(f, dtype, pointer, index, loop_fold(f, OP_MAX, guard));
        return loop_select(f, guard, element, loop_constant(f, dtype, 0));
    }
    address(f, &load, index);
    return pointer->read_only ? loop_value(f, &load) : statement(f, &load);
}

void loop_store(Function *f, Inst *pointer, Inst *index, Inst *value) {
    Inst store = {.kind = INST_STORE, .dtype = value->dtype, OPERANDS(pointer, index, value)};
    address(f, &store, index);
    statement(f, &store);
}

void loop_prefetch(Function *f, frit_dtype dtype, Inst *pointer, Inst *index, bool read_only) {
    Inst prefetch = {
        .kind = INST_PREFETCH, .dtype = dtype, .read_only = read_only, OPERANDS(pointer, index)};
    address(f, &prefetch, index);
    statement(f, &prefetch);
}

Inst *loop_array(Function *f, int64_t bytes) {
    return statement(f, &(Inst){.kind = INST_ARRAY, .is_pointer = true, .number = bytes});
}

Inst *loop_slot(Function *f, Inst *table, int position) {
    return loop_value(
        f, &(Inst){.kind = INST_SLOT, .is_pointer = true, .number = position, OPERANDS(table)});
}

Inst *loop_offset(Function *f, Inst *pointer, Inst *bytes) {
    if (index_is_known(bytes) && !bytes->range.low)
        return pointer;
    return loop_value(f, &(Inst){.kind = INST_OFFSET,
                                 .is_pointer = true,
                                 .read_only = pointer->read_only,
                                 .alignment = alignment_at(pointer, bytes, FRIT_UINT8),
                                 OPERANDS(pointer, bytes)});
}

Inst *loop_variable(Function *f, Inst *initial, int lanes) {
    Inst *variable =
        statement(f, &(Inst){.kind = INST_VARIABLE, .dtype = initial->dtype, .lanes = lanes});
    loop_set(f, variable, initial);
    return variable;
}

Inst *loop_get(Function *f, Inst *variable) {
    return statement(f, &(Inst){.kind = INST_GET, .dtype = variable->dtype, OPERANDS(variable)});
}

void loop_set(Function *f, Inst *variable, Inst *value) {
    statement(f, &(Inst){.kind = INST_SET, .dtype = variable->dtype, OPERANDS(variable, value)});
}

/* The owner of a block joins its own block at loop_end, after all that was hoisted out of it. */
static Inst *open_block(Function *f, const Inst *pattern) {
    Inst *owner = create(f, pattern, f->current);
    owner->body = NEW(f->arena, Block);
    *owner->body = (Block){.parent = f->current,
                           .depth = f->current->depth + 1,
                           .conditional = owner->kind == INST_IF};
    f->current = owner->body;
    (void)VEC_PUSH(f->arena, f->open, owner);
    return owner;
}

Inst *loop_for(Function *f, Inst *begin, Inst *end, Inst *step) {
    Inst *loop = open_block(f, &(Inst){.kind = INST_FOR, OPERANDS(begin, end, step)});
    loop->counter = create(f, &(Inst){.kind = INST_COUNTER, .dtype = FRIT_INT64}, loop->body);
    loop->counter->range = (Range){begin->range.low, max64(begin->range.low, end->range.high - 1)};
    return loop->counter;
}

void loop_if(Function *f, Inst *condition) {
    open_block(f, &(Inst){.kind = INST_IF, OPERANDS(condition)});
}

void loop_end(Function *f) {
    Inst *owner = f->open.items[--f->open.count];
    owner->body->closed = true;
    f->current = owner->block;
    append(f, owner);
}

void loop_unroll(Function *f, int times) {
    f->open.items[f->open.count - 1]->number = times;
}

double loop_most_trips(const Inst *loop) {
    double span = (double)loop->operands[1]->range.high - (double)loop->operands[0]->range.low;
    return span <= 0 ? 0 : 1 + (span - 1) / (double)max64(loop->operands[2]->range.low, 1);
}

Inst *loop_call(Function *f, Function *callee, Inst *const *arguments) {
    return statement(f, &(Inst){.kind = INST_CALL,
                                .dtype = FRIT_INT64,
                                .callee = callee,
                                .operand_count = callee->parameters.count,
                                .operands = (Inst **)arguments});
}

Inst *loop_sync(Function *f, Inst *context, int64_t number) {
    return statement(
        f, &(Inst){.kind = INST_SYNC, .dtype = FRIT_INT64, .number = number, OPERANDS(context)});
}

void loop_return(Function *f, Inst *value) {
    statement(f, &(Inst){.kind = INST_RETURN, OPERANDS(value)});
}

static Inst *position_among(Function *f, InstKind kind, int64_t count) {
    if (count == 1)
        return index_constant(f, 0);
    return statement(f, &(Inst){.kind = kind, .dtype = FRIT_INT64, .range = {0, count - 1}});
}

Inst *loop_block_index(Function *f, int64_t blocks) {
    return position_among(f, INST_BLOCK_INDEX, blocks);
}

Inst *loop_block_count(Function *f, int64_t most) {
    return statement(f, &(Inst){.kind = INST_BLOCK_COUNT, .dtype = FRIT_INT64, .range = {1, most}});
}

Inst *loop_thread_index(Function *f) {
    return position_among(f, INST_THREAD_INDEX, f->block_threads);
}

Inst *loop_shared(Function *f, int64_t bytes) {
    return statement(f, &(Inst){.kind = INST_SHARED,
                                .is_pointer = true,
                                .alignment = SHARED_ALIGNMENT,
                                .number = bytes});
}

void loop_barrier(Function *f) {
    statement(f, &(Inst){.kind = INST_BARRIER});
}

void loop_grid_barrier(Function *f) {
    statement(f, &(Inst){.kind = INST_GRID_BARRIER});
}

Inst *loop_shuffle(Function *f, Inst *x, int bits) {
    return statement(f,
                     &(Inst){.kind = INST_SHUFFLE, .dtype = x->dtype, .number = bits, OPERANDS(x)});
}

Inst *loop_vote(Function *f, Inst *condition) {
    return statement(f, &(Inst){.kind = INST_VOTE, .dtype = FRIT_UINT32, OPERANDS(condition)});
}

Inst *loop_count_bits(Function *f, Inst *bits) {
    return loop_value(f, &(Inst){.kind = INST_COUNT_BITS, .dtype = FRIT_UINT32, OPERANDS(bits)});
}

void loop_await_launch(Function *f) {
    statement(f, &(Inst){.kind = INST_AWAIT_LAUNCH});
}

Inst *loop_extract(Function *f, Inst *vector, int first, int lanes) {
    if (vector->lanes == 1 || (!first && lanes == vector->lanes))
        return vector;
    return loop_value(f, &(Inst){.kind = INST_EXTRACT,
                                 .dtype = vector->dtype,
                                 .lanes = lanes,
                                 .number = first,
                                 OPERANDS(vector)});
}

uint64_t inst_hash(const Inst *inst) {
    uint64_t hash = hash_mix(hash_mix(inst->kind, inst->op), inst->dtype);
    hash = hash_mix(hash_mix(hash, (uint64_t)inst->lanes), (uint64_t)inst->number);
    for (int i = 0; i < inst->operand_count; i++) {
        hash = hash_mix(hash, (uint64_t)inst->operands[i]->id);
        if (inst->coefficients)
            hash = hash_mix(hash, (uint64_t)inst->coefficients[i]);
    }
    return hash;
}

static bool same_callee(const Function *a, const Function *b) {
    return a == b || (a && b && a->is_external && !strcmp(a->name, b->name));
}

bool inst_same_operation(const Inst *a, const Inst *b) {
    return a->kind == b->kind && a->op == b->op && a->dtype == b->dtype && a->lanes == b->lanes &&
           a->number == b->number && a->is_pointer == b->is_pointer &&
           same_callee(a->callee, b->callee) && a->alignment == b->alignment &&
           a->read_only == b->read_only && a->operand_count == b->operand_count &&
           (!a->coefficients ||
            !memcmp(a->coefficients, b->coefficients, (size_t)a->operand_count * sizeof(int64_t)));
}
