#include "passes/schedule/cpu/subkernels.h"

#include "base/integer.h"

/* Leg 2s is sweep s, and leg 2s + 1 is the work on the totals that are then known. */
typedef struct Leg {
    Kernel *kernel;
    Inst *position[MAX_AXES];
    Point point; /* the whole kernel's body, in this one's */
    bool stores;
} Leg;

typedef struct Splitter {
    Arena *arena;
    const Kernel *whole;
    int64_t lanes;
    Leg *legs;
    Buffer **holders; /* by the id in the whole kernel's body */
    Legs plan;
} Splitter;

static bool varies_along_row(const Kernel *whole, const Inst *value) {
    return whole->varies[value->id] & whole->reduced;
}

static void begin_leg(Splitter *s, int number) {
    const Kernel *whole = s->whole;
    Leg *leg = &s->legs[number];
    int64_t shape[MAX_AXES];
    for (int axis = 0; axis < whole->rank; axis++)
        shape[axis] = number % 2 && axis_in(whole->reduced, axis) ? 1 : whole->extents[axis];
    AxisSet reduced = 0;
    VEC_EACH (reduction, whole->reductions)
        if (2 * kernel_sweep_of(whole, reduction) == number)
            reduced = whole->reduced;
    leg->kernel = kernel_new(s->arena, shape, whole->rank, reduced, 0, leg->position);
    leg->point = point_at((Site){.kernel = whole, .f = leg->kernel->body}, leg->position);
}

/* What is left of a budget after working the value out at each point, if anything. */
static int spend(const Splitter *s, const Inst *value, int budget) {
    if (budget < 0 || !varies_along_row(s->whole, value))
        return budget;
    if (s->holders[value->id])
        return budget - LOAD_COST;
    if (value->kind == INST_APPLY)
        budget -= op_table[value->op].cost;
    else if (value->kind == INST_LOAD)
        budget -= LOAD_COST;
    for (int i = 0; i < value->operand_count; i++)
        budget = spend(s, value->operands[i], budget);
    return budget;
}

/* The leg that works the value out for this one. */
static Leg *home_of(const Splitter *s, const Inst *value, Leg *leg) {
    int waits = s->whole->waits[value->id];
    if (kernel_follows_totals(s->whole, value))
        return &s->legs[2 * waits - (value->kind == INST_PARAMETER ? 2 : 1)];
    /* An index would lose its range in memory. */
    bool is_dear = value->dtype != FRIT_INT64 && spend(s, value, CHEAP) < 0;
    Leg *first = s->legs;
    while (first < leg && !first->point.values[value->id])
        first++;
    return is_dear || s->holders[value->id] ? first : leg;
}

/* A row of more than one vector begins at a whole one. */
static int64_t held_length(const Splitter *s, const Inst *value) {
    int64_t length =
        kernel_points(s->whole, varies_along_row(s->whole, value) ? s->whole->reduced : 0);
    return length > s->lanes ? round_up(length, s->lanes) : length;
}

static Inst *held_index(const Splitter *s, const Leg *leg, const Inst *value) {
    const Kernel *whole = s->whole;
    Function *f = leg->kernel->body;
    AxisSet along = varies_along_row(whole, value) ? whole->reduced : 0;
    return index_scale_add(f, kernel_offset(whole, f, leg->position, ~whole->reduced),
                           held_length(s, value), kernel_offset(whole, f, leg->position, along));
}

static Inst *value_in(Splitter *s, Leg *leg, const Inst *value);

static void store_in(Splitter *s, Leg *leg, Buffer *buffer, Inst *index, const Inst *value) {
    bool is_total = leg->kernel->reduced && value->kind == INST_PARAMETER && is_held(buffer);
    kernel_store(leg->kernel, is_total ? PART_OUTER : PART_INNER, buffer, index,
                 value_in(s, leg, value));
    leg->stores = true;
}

static Buffer *hold(Splitter *s, Leg *home, const Inst *value) {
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

static Inst *load_in(Splitter *s, Leg *leg, const Inst *load) {
    const Access *access = s->whole->accesses.items;
    while (access->is_store || access->value != load)
        access++;
    Inst *guard = load_guard(load) ? value_in(s, leg, load_guard(load)) : NULL;
    return kernel_load(leg->kernel, access->buffer, value_in(s, leg, access->index), guard);
}

static Inst *value_in(Splitter *s, Leg *leg, const Inst *value) {
    Inst **copy = &leg->point.values[value->id];
    if (*copy)
        return *copy;
    Leg *home = home_of(s, value, leg);
    if (home != leg) {
        *copy = kernel_load(leg->kernel, hold(s, home, value), held_index(s, leg, value), NULL);
    } else if (value->kind == INST_LOAD) {
        *copy = load_in(s, leg, value);
    } else {
        for (int i = 0; i < value->operand_count; i++)
            value_in(s, leg, value->operands[i]);
    }
    return point_value(&leg->point, value);
}

static void add_stores(Splitter *s, Leg *leg, Part part) {
    VEC_EACH (access, s->whole->accesses)
        if (access->is_store && access->parts == part)
            store_in(s, leg, access->buffer, value_in(s, leg, access->index), access->value);
}

static void fill_legs(Splitter *s) {
    const Kernel *whole = s->whole;
    int count = 2 * whole->sweeps;
    for (int number = 0; number < count; number++) {
        Leg *leg = &s->legs[number];
        begin_leg(s, number);
        VEC_EACH (reduction, whole->reductions)
            if (2 * kernel_sweep_of(whole, reduction) == number)
                leg->point.values[reduction->result->id] = kernel_reduce(
                    leg->kernel, reduction->combine, value_in(s, leg, reduction->term), NULL);
    }
    add_stores(s, &s->legs[count - 2], PART_INNER);
    add_stores(s, &s->legs[count - 1], PART_OUTER);
    for (Leg *leg = s->legs; leg < s->legs + count; leg++) {
        kernel_finish(leg->kernel);
        if (leg->stores)
            (void)VEC_PUSH(s->arena, s->plan.kernels, leg->kernel);
    }
}

/* Whether the access is consecutive from row to row, and not along them. */
static bool runs_across_rows(const Kernel *whole, const Access *access) {
    int64_t stride = 0;
    int rows_axis = __builtin_ctz(whole->reduced) - 1;
    return rows_axis >= 0 && varies_along_row(whole, access->index) &&
           kernel_stride(whole, access->index, rows_axis, &stride) && stride == 1;
}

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

Legs plan_legs(const Lowering *l, int64_t most_rows) {
    Arena *arena = l->f->arena;
    Splitter s = {.arena = arena,
                  .whole = l->kernel,
                  .lanes = step_lanes(l->target, l->step),
                  .legs = NEW_ARRAY(arena, Leg, 2 * l->kernel->sweeps),
                  .holders = NEW_ARRAY(arena, Buffer *, l->kernel->body->inst_count)};
    fill_legs(&s);
    s.plan.rows = choose_rows(&s, l->target);
    VEC_EACH (held, s.plan.held) {
        held->offset = s.plan.bytes;
        s.plan.bytes += round_up(min64(s.plan.rows, most_rows) * held->row_bytes, CACHE_LINE);
    }
    return s.plan;
}
