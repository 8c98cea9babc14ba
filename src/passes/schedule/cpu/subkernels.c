#include "passes/schedule/cpu/subkernels.h"

#include "base/integer.h"

/* Subkernel 2s is pass s, and subkernel 2s + 1 is the work on the totals that are then known. */
typedef struct Subkernel {
    Kernel *kernel;
    Inst *position[MAX_AXES];
    Point point; /* the whole kernel's body, in this one's */
    bool stores;
} Subkernel;

typedef struct Splitter {
    Arena *arena;
    const Kernel *whole;
    int64_t lanes;
    Subkernel *subkernels;
    Buffer **holders; /* by the id in the whole kernel's body */
    Subkernels plan;
} Splitter;

static bool varies_along_row(const Kernel *whole, const Inst *value) {
    return whole->varies[value->id] & whole->reduced;
}

static void begin_subkernel(Splitter *s, int number) {
    const Kernel *whole = s->whole;
    Subkernel *sub = &s->subkernels[number];
    int64_t shape[MAX_AXES];
    for (int axis = 0; axis < whole->rank; axis++)
        shape[axis] = number % 2 && axis_in(whole->reduced, axis) ? 1 : whole->extents[axis];
    AxisSet reduced = 0;
    VEC_EACH (reduction, whole->reductions)
        if (2 * kernel_pass_of(whole, reduction) == number)
            reduced = whole->reduced;
    sub->kernel = kernel_new(s->arena, shape, whole->rank, reduced, 0, sub->position);
    sub->point = point_in_kernel(whole, sub->kernel, sub->position);
}

/* The budget less the cost of recomputing the value at each point. It stops once that is negative.
 */
static int spend(const Splitter *s, const Inst *value, int budget) {
    if (budget < 0 || !varies_along_row(s->whole, value))
        return budget;
    if (s->holders[value->id])
        return budget - LOAD_COST;
    if (value->kind == INST_APPLY)
        budget -= inst_cost(value);
    else if (value->kind == INST_LOAD)
        budget -= LOAD_COST;
    for (int i = 0; i < value->operand_count; i++)
        budget = spend(s, value->operands[i], budget);
    return budget;
}

/* Which sub-kernel computes a value that `sub` needs: an earlier one, which then holds it, or else
 * `sub` itself. */
static Subkernel *home_of(const Splitter *s, const Inst *value, Subkernel *sub) {
    int waits = s->whole->known_after[value->id];
    if (kernel_follows_totals(s->whole, value))
        return &s->subkernels[2 * waits - (value->kind == INST_PARAMETER ? 2 : 1)];
    /* An index would lose its range in memory. */
    bool is_costly = value->dtype != FRIT_INT64 && spend(s, value, CHEAP) < 0;
    Subkernel *first = s->subkernels;
    while (first < sub && !first->point.values[value->id])
        first++;
    return is_costly || s->holders[value->id] ? first : sub;
}

/* The elements from one row of a held value to the next. Long rows are padded to whole vectors. */
static int64_t held_length(const Splitter *s, const Inst *value) {
    int64_t length =
        kernel_points(s->whole, varies_along_row(s->whole, value) ? s->whole->reduced : 0);
    return length > s->lanes ? round_up(length, s->lanes) : length;
}

static Inst *held_index(const Splitter *s, const Subkernel *sub, const Inst *value) {
    const Kernel *whole = s->whole;
    Function *f = sub->kernel->body;
    AxisSet along = varies_along_row(whole, value) ? whole->reduced : 0;
    return index_scale_add(f, kernel_offset(whole, f, sub->position, ~whole->reduced),
                           held_length(s, value), kernel_offset(whole, f, sub->position, along));
}

static Inst *value_in(Splitter *s, Subkernel *sub, const Inst *value);

static void store_in(Splitter *s, Subkernel *sub, Buffer *buffer, Inst *index, const Inst *value) {
    bool is_total = sub->kernel->reduced && value->kind == INST_PARAMETER && is_held(buffer);
    kernel_store(sub->kernel, is_total ? PART_OUTER : PART_INNER, buffer, index,
                 value_in(s, sub, value));
    sub->stores = true;
}

static Buffer *hold(Splitter *s, Subkernel *home, const Inst *value) {
    if (s->holders[value->id])
        return s->holders[value->id];
    Buffer *buffer = NEW(s->arena, Buffer);
    int64_t length = held_length(s, value);
    int64_t rows = kernel_points(s->whole, ~s->whole->reduced);
    *buffer = (Buffer){.kind = BUFFER_TEMPORARY,
                       .index = s->plan.held.count,
                       .type = {value->dtype, FRIT_SHAPE(rows, length)}};
    (void)VEC_PUSH(s->arena, s->plan.held, (Held){length * dtype_size(value->dtype), 0});
    s->holders[value->id] = buffer;
    store_in(s, home, buffer, held_index(s, home, value), value);
    return buffer;
}

static Inst *value_in(Splitter *s, Subkernel *sub, const Inst *value) {
    Inst **copy = &sub->point.values[value->id];
    if (*copy)
        return *copy;
    Subkernel *home = home_of(s, value, sub);
    if (home != sub) {
        *copy = kernel_load(sub->kernel, hold(s, home, value), held_index(s, sub, value), NULL);
    } else {
        for (int i = 0; i < value->operand_count; i++)
            value_in(s, sub, value->operands[i]);
    }
    return point_value(&sub->point, value);
}

static void add_stores(Splitter *s, Subkernel *sub, Part part) {
    VEC_EACH (access, s->whole->accesses)
        if (access->is_store && access->parts == part)
            store_in(s, sub, access->buffer, value_in(s, sub, access->index), access->value);
}

static void fill_subkernels(Splitter *s) {
    const Kernel *whole = s->whole;
    int count = 2 * kernel_passes(whole);
    for (int number = 0; number < count; number++) {
        Subkernel *sub = &s->subkernels[number];
        begin_subkernel(s, number);
        VEC_EACH (reduction, whole->reductions)
            if (2 * kernel_pass_of(whole, reduction) == number)
                sub->point.values[reduction->result->id] = kernel_reduce(
                    sub->kernel, reduction->combine, value_in(s, sub, reduction->term), NULL);
    }
    add_stores(s, &s->subkernels[count - 2], PART_INNER);
    add_stores(s, &s->subkernels[count - 1], PART_OUTER);
    for (Subkernel *sub = s->subkernels; sub < s->subkernels + count; sub++) {
        kernel_finish(sub->kernel);
        if (sub->stores)
            (void)VEC_PUSH(s->arena, s->plan.kernels, sub->kernel);
    }
}

/* Whether the access is consecutive from row to row, and not along them, as in a softmax of
 * x^T + y. A block then needs a vector of rows to transpose, or else each load is a gather. */
static bool runs_across_rows(const Kernel *whole, const Access *access) {
    int64_t stride = 0;
    int rows_axis = __builtin_ctz(whole->reduced) - 1;
    return rows_axis >= 0 && varies_along_row(whole, access->index) &&
           kernel_stride(whole, access->index, rows_axis, &stride) && stride == 1;
}

/* As many as fit the cache. If an array runs across the rows, as in a softmax of x.T, they are at
 * least a vector of them. */
static int64_t choose_rows(const Splitter *s, const Target *target) {
    const Kernel *whole = s->whole;
    int64_t row_bytes = 1;
    int64_t least = 1;
    VEC_EACH (held, s->plan.held)
        row_bytes += held->row_bytes;
    VEC_EACH (access, whole->accesses) {
        if (whole->varies[access->index->id] & ~whole->reduced)
            row_bytes += kernel_points(whole, whole->varies[access->index->id] & whole->reduced) *
                         dtype_size(access->value->dtype);
        if (runs_across_rows(whole, access))
            least = s->lanes;
    }
    int64_t fitting = share_of(target->l1_bytes, ROW_BLOCK_L1_SHARE) / row_bytes;
    return clamp64(ceil_power_of_two(fitting + 1) / 2, least, MAX_LANES);
}

Subkernels plan_subkernels(const Lowering *l, int64_t most_rows) {
    Arena *arena = l->f->arena;
    Splitter s = {.arena = arena,
                  .whole = l->kernel,
                  .lanes = step_lanes(l->target, l->step),
                  .subkernels = NEW_ARRAY(arena, Subkernel, 2 * kernel_passes(l->kernel)),
                  .holders = NEW_ARRAY(arena, Buffer *, l->kernel->body->inst_count)};
    fill_subkernels(&s);
    s.plan.rows = choose_rows(&s, l->target);
    VEC_EACH (held, s.plan.held) {
        held->offset = s.plan.bytes;
        s.plan.bytes += round_up(min64(s.plan.rows, most_rows) * held->row_bytes, CACHE_LINE);
    }
    return s.plan;
}
