/* A kernel's inner part on one tile of an in-register transpose.
 *
 * A transposed load reads a vector across the tile at each position along it. Shuffles turn those
 * into vectors along the tile, which wait on the stack. A store goes the other way. Between them,
 * the body is emitted once, in a loop across the tile. */
#include "base/integer.h"
#include "passes/schedule/cpu/nest/nest.h"

typedef struct Transposer {
    Lowering *l;
    Function *f;
    const Loop *along, *across;
    int side;
    Inst **arrays; /* by access; NULL for one that is not transposed */
    Totals totals;
} Transposer;

/* Each round moves one bit of every element's place from its vector to its lane. */
void interleave_vectors(Function *f, Inst **vectors, int count, int lanes) {
    for (int round = 1; round < count; round *= 2) {
        Inst *mixed[LARGEST_SIDE];
        for (int i = 0; i < count; i++)
            mixed[i] = loop_interleave(f, vectors[i / 2], vectors[(count + i) / 2], lanes, i % 2);
        for (int i = 0; i < count; i++)
            vectors[i] = mixed[i];
    }
}

/* The offsets are from the tile's corner. */
static Point point_in(const Transposer *t, Inst *along, Inst *across) {
    t->l->position[t->along->axis] = index_add(t->f, t->along->at, along);
    t->l->position[t->across->axis] = index_add(t->f, t->across->at, across);
    return point_here(t->l);
}

static Point line_across(const Transposer *t, int along) {
    return point_in(t, index_constant(t->f, along), index_lanes(t->f, t->across->width));
}

static Inst *stacked_index(const Transposer *t, Inst *across, int lanes) {
    return index_scale_add(t->f, across, t->side, index_lanes(t->f, lanes));
}

/* A tile takes one cache line from each of many rows, which no hardware prefetcher foresees. */
static void prefetch_tile(const Transposer *t, const Access *load) {
    int64_t stride = 0;
    if (!kernel_stride(t->l->kernel, load->index, t->along->axis, &stride) ||
        t->along->width < t->side)
        return;
    for (int i = 0; i < t->side; i++) {
        point_in(t, index_constant(t->f, PREFETCH_BLOCKS_AHEAD * t->side + i),
                 index_constant(t->f, 0));
        prefetch_here(t->l, load->value);
    }
}

static void transpose_load(const Transposer *t, const Access *load, Inst *array) {
    prefetch_tile(t, load);
    Function *f = t->f;
    Inst *vectors[LARGEST_SIDE] = {0};
    for (int i = 0; i < t->side; i++) {
        Point point = line_across(t, i % t->along->width);
        vectors[i] = loop_extract(f, point_value(&point, load->value), 0, t->side);
    }
    interleave_vectors(f, vectors, t->side, t->side);
    for (int i = 0; i < t->across->width; i++)
        loop_store(f, array, stacked_index(t, index_constant(f, i), t->side), vectors[i]);
}

/* Each vector comes to hold one or more lines across the tile. Lines that lie end to end need no
 * masks: they are stored together, or with spare lanes that the next line overwrites. */
static void transpose_store(const Transposer *t, const Access *store, Inst *array) {
    Function *f = t->f;
    int width = t->across->width;
    int count = (int)ceil_power_of_two(width);
    Inst *vectors[LARGEST_SIDE] = {0};
    for (int i = 0; i < count; i++) {
        Inst *index = stacked_index(t, index_constant(f, i % width), t->along->width);
        vectors[i] =
            loop_extract(f, loop_load(f, store->value->dtype, array, index, NULL), 0, t->side);
    }
    interleave_vectors(f, vectors, count, t->side);

    int64_t stride = 0;
    bool is_dense =
        kernel_stride(t->l->kernel, store->index, t->along->axis, &stride) && stride == width;
    int per_vector = t->side / count;
    int step = is_dense && width == count ? per_vector : 1;
    for (int line = 0; line < t->along->width; line += step) {
        int left = (t->along->width - line) * width;
        int lanes = is_dense && left >= step * count ? step * count
                                                     : (int)min64(left, (int64_t)step * width);
        Point point = point_in(t, index_constant(f, line), index_constant(f, 0));
        Inst *index = index_add(f, point_value(&point, store->index), index_lanes(f, lanes));
        loop_store(f, point_value(&point, store->pointer), index,
                   loop_extract(f, vectors[line / per_vector], line % per_vector * count, lanes));
    }
}

/* As point_terms, along the tile at one position across it. */
static void emit_line(const Transposer *t, Inst *across) {
    const Kernel *kernel = t->l->kernel;
    const Access *accesses = kernel->accesses.items;
    Inst *index = stacked_index(t, across, t->along->width);
    Point point = point_in(t, index_lanes(t->f, t->along->width), across);
    for (int i = 0; i < kernel->accesses.count; i++)
        if (t->arrays[i] && !accesses[i].is_store)
            point.values[accesses[i].value->id] =
                loop_load(t->f, accesses[i].value->dtype, t->arrays[i], index, NULL);
    VEC_EACH (access, kernel->accesses)
        if (access->parts & PART_INNER)
            point_value(&point, access->value);
    Inst **terms = NEW_ARRAY(t->f->arena, Inst *, kernel->reductions.count);
    for (int i = 0; i < kernel->reductions.count; i++)
        terms[i] = point_value(&point, kernel->reductions.items[i].term);
    add_to_totals(t->totals, terms);
    for (int i = 0; i < kernel->accesses.count; i++) {
        if (!accesses[i].is_store || accesses[i].parts != PART_INNER)
            continue;
        Inst *value = point_value(&point, accesses[i].value);
        if (t->arrays[i])
            loop_store(t->f, t->arrays[i], index, value);
        else
            loop_store(t->f, point_value(&point, accesses[i].pointer),
                       point_value(&point, accesses[i].index), value);
    }
}

/* Whether a light body chooses what to load by its position across, as a stack of arrays does. A
 * copy of it for each position then has no choice left to make. */
static bool chooses_across(const Transposer *t) {
    const Kernel *kernel = t->l->kernel;
    bool chooses = false;
    VEC_EACH (access, kernel->accesses)
        chooses |= access_guard(access) &&
                   kernel->varies[access_guard(access)->id] == 1U << t->across->axis;
    return chooses && index_is_known(t->across->at) &&
           kernel_cost(kernel, PART_INNER) <= MOST_SPECIALISED_COST;
}

Inst **emit_transposed(Lowering *l, const TransposeTile *transpose) {
    const Kernel *kernel = l->kernel;
    const Access *accesses = kernel->accesses.items;
    Function *f = l->f;
    int side = transpose->side;
    Transposer t = {l,
                    f,
                    transpose->along,
                    transpose->across,
                    side,
                    NEW_ARRAY(f->arena, Inst *, kernel->accesses.count),
                    new_totals(l, 1, transpose->along->width)};
    for (int i = 0; i < kernel->accesses.count; i++) {
        if (!is_transposed(kernel, &accesses[i], transpose))
            continue;
        t.arrays[i] = loop_array(f, (int64_t)side * side * dtype_size(accesses[i].value->dtype));
        if (!accesses[i].is_store)
            transpose_load(&t, &accesses[i], t.arrays[i]);
    }
    if (chooses_across(&t)) {
        for (int line = 0; line < t.across->width; line++)
            emit_line(&t, index_constant(f, line));
    } else {
        for (Strips line = strips_of(f, whole_span(f, t.across->width), 1); next_strip(&line);)
            emit_line(&t, line.at);
    }
    for (int i = 0; i < kernel->accesses.count; i++)
        if (t.arrays[i] && accesses[i].is_store)
            transpose_store(&t, &accesses[i], t.arrays[i]);
    l->position[t.along->axis] = index_add(f, t.along->at, index_lanes(f, t.along->width));
    return read_totals(t.totals);
}
