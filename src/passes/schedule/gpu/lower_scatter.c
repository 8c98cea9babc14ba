/* Lowers a scatter, so that updates to one element are made in order, and by one thread.
 *
 * This is the owner-computes rule, with no atomics. The array is seen as a matrix, whose rows the
 * indices choose. A warp owns every nth row of a strip of
 * columns. It looks through a chunk of the indices and lists the updates that are its own, in
 * shared memory. Then it makes them, with a thread on each column.
 *
 * Waiting for memory is the whole cost, so both parts work in batches whose loads are all made
 * first. An update takes the old value from an earlier one of its batch if that has the same row.
 *
 * Many sums into a small array would leave most of the device idle. So they are split: each share
 * of the chunks is added into a blank array, and a finishing step adds those to the real one. */
#include "base/integer.h"
#include "passes/schedule/gpu/lower.h"

enum { BLOCK_WARPS = BLOCK_THREADS / WARP_THREADS };

typedef struct Scatter {
    GpuLowering l;
    Walk updates, columns;
    const Access *store, *reload; /* the second is NULL if updates replace what is there */
    int64_t rows, strips, owners;
    int64_t chunk;
    int64_t share; /* of the updates, for one split */
    int batch;
    Inst *owner, *lane, *column;
    Inst *list; /* where this warp's begins in shared memory; an entry is a place in the chunk */
} Scatter;

/* One that is past the last update stands for the last. */
static Point update_point(Scatter *s, Inst *update, Inst *column) {
    Function *f = s->l.f;
    walk_to(f, &s->updates, index_min(f, update, index_constant(f, s->updates.points - 1)), 1,
            s->l.position);
    walk_to(f, &s->columns, column, 1, s->l.position);
    return current_point(&s->l);
}

static Inst *owns(Scatter *s, Inst *update) {
    Function *f = s->l.f;
    Point point = update_point(s, update, index_constant(f, 0));
    Inst *row = index_quotient(f, point_value(&point, s->store->index), s->columns.points);
    Inst *is_own = loop_binary(f, OP_EQ, index_remainder(f, row, s->owners), s->owner);
    return loop_binary(f, OP_AND, is_own, is_below(f, update, s->updates.points));
}

/* A number that the IR knows no bounds for, as an index from 0 to `most`. */
static Inst *as_index(Function *f, Inst *number, int64_t most) {
    Inst *index = loop_binary(f, OP_MAX, loop_cast(f, number, FRIT_INT64), index_constant(f, 0));
    return index_min(f, index, index_constant(f, most));
}

/* Each thread of the warp offers a place. Those that are chosen join the list, in order. */
static void append(Scatter *s, Inst *length, Inst *place, Inst *is_chosen) {
    Function *f = s->l.f;
    Inst *bits = loop_vote(f, is_chosen);
    Inst *one = loop_constant(f, FRIT_UINT32, 1);
    Inst *own_bit = loop_binary(f, OP_SHL, one, loop_cast(f, s->lane, FRIT_UINT32));
    Inst *earlier = loop_binary(f, OP_AND, bits, loop_binary(f, OP_SUB, own_bit, one));
    Inst *before = loop_get(f, length);
    loop_if(f, is_chosen);
    Inst *at = loop_binary(f, OP_ADD, before, loop_count_bits(f, earlier));
    loop_store(f, s->l.shared, index_add(f, s->list, as_index(f, at, s->chunk - 1)),
               loop_cast(f, place, FRIT_UINT16));
    loop_end(f);
    loop_set(f, length, loop_binary(f, OP_ADD, before, loop_count_bits(f, bits)));
}

/* Returns the length of the list. */
static Inst *list_own_updates(Scatter *s, Inst *chunk) {
    Function *f = s->l.f;
    int batch = (int)min64(s->batch, ceil_div(s->chunk, WARP_THREADS));
    Inst *length = loop_variable(f, loop_constant(f, FRIT_UINT32, 0), 1);
    Inst *first = loop_for(f, index_constant(f, 0), index_constant(f, s->chunk),
                           index_constant(f, (int64_t)batch * WARP_THREADS));
    Inst *places[LARGEST_BATCH];
    Inst *is_own[LARGEST_BATCH];
    for (int i = 0; i < batch; i++) {
        places[i] = index_plus(f, index_add(f, first, s->lane), (int64_t)i * WARP_THREADS);
        is_own[i] = owns(s, index_add(f, chunk, places[i]));
    }
    for (int i = 0; i < batch; i++)
        append(s, length, places[i], is_own[i]);
    loop_end(f);
    return as_index(f, loop_get(f, length), s->chunk);
}

/* Where the list ends within the batch, its last entry is read again, and nothing is stored. */
static void make_batch(Scatter *s, Inst *chunk, Inst *first, Inst *length) {
    Function *f = s->l.f;
    Point points[LARGEST_BATCH];
    Inst *targets[LARGEST_BATCH];
    Inst *values[LARGEST_BATCH];
    for (int i = 0; i < s->batch; i++) {
        Inst *entry = index_min(f, index_plus(f, first, i), index_plus(f, length, -1));
        Inst *place = loop_load(f, FRIT_UINT16, s->l.shared, index_add(f, s->list, entry), NULL);
        points[i] =
            update_point(s, index_add(f, chunk, as_index(f, place, s->chunk - 1)), s->column);
        targets[i] = point_value(&points[i], s->store->index);
        if (s->reload) {
            Inst *old = point_value(&points[i], s->reload->value);
            for (int j = 0; j < i; j++)
                old = loop_select(f, loop_binary(f, OP_EQ, targets[j], targets[i]), values[j], old);
            points[i].values[s->reload->value->id] = old;
        }
        values[i] = point_value(&points[i], s->store->value);
    }
    for (int i = 0; i < s->batch; i++) {
        loop_if(f, loop_binary(f, OP_LT, index_plus(f, first, i), length));
        point_store(&points[i], PART_INNER);
        loop_end(f);
    }
}

/* Each thread clears what it will add to, so none waits for another. */
static void clear_partials(Scatter *s) {
    Function *f = s->l.f;
    const Type *type = &s->l.kernel->scatter.array->type;
    Inst *own = use_binding(&s->l, kernel_binding(s->l.kernel, s->store->pointer));
    loop_if(f, loop_binary(f, OP_AND, is_below(f, s->owner, s->owners),
                           is_below(f, s->column, s->columns.points)));
    Inst *row = loop_for(f, s->owner, index_constant(f, s->rows), index_constant(f, s->owners));
    loop_store(f, own, index_scale_add(f, row, s->columns.points, s->column),
               loop_constant(f, type->dtype, scatter_blank(type->dtype)));
    loop_end(f);
    loop_end(f);
}

static int64_t blocks_of_a_split(const Scatter *s) {
    return ceil_div(s->owners * s->strips, BLOCK_WARPS);
}

static void build_function(Scatter *s) {
    GpuLowering *l = &s->l;
    Function *f = l->f;
    l->share = index_quotient(f, l->block, blocks_of_a_split(s));
    Inst *in_block = index_quotient(f, l->thread, WARP_THREADS);
    /* Warps left over in the last block come out as owners of nothing. */
    Inst *warp = index_scale_add(f, index_remainder(f, l->block, blocks_of_a_split(s)), BLOCK_WARPS,
                                 in_block);
    s->lane = index_remainder(f, l->thread, WARP_THREADS);
    s->owner = index_quotient(f, warp, s->strips);
    s->column = index_scale_add(f, index_remainder(f, warp, s->strips), WARP_THREADS, s->lane);
    s->list = index_times(f, in_block, s->chunk);
    if (l->kernel->phase == PHASE_ACCUMULATE)
        clear_partials(s);

    Span share = share_of(f, s->updates.points, s->share, l->share);
    Inst *chunk = loop_for(f, share.begin, share.end, index_constant(f, s->chunk));
    Inst *length = list_own_updates(s, chunk);
    loop_barrier(f);
    loop_if(f, is_below(f, s->column, s->columns.points));
    make_batch(s, chunk, loop_for(f, index_constant(f, 0), length, index_constant(f, s->batch)),
               length);
    loop_end(f);
    loop_end(f);
    loop_barrier(f);
    loop_end(f);
}

/* Sets each split's share, and returns their number. Their partial results are no larger in all
 * than the updates. */
static int64_t choose_splits(Scatter *s, const GpuTarget *target, const Kernel *kernel) {
    int64_t chunks = ceil_div(s->updates.points, s->chunk);
    int64_t most = min64(s->updates.points / s->rows,
                         target->busy_blocks * BLOCK_WARPS / s->strips / FEWEST_OWNERS);
    s->share = ceil_div(chunks, kernel->scatter.adds ? clamp64(most, 1, chunks) : 1) * s->chunk;
    return ceil_div(s->updates.points, s->share);
}

/* An odd number, so that indices with a stride of a power of two are spread evenly. */
static int64_t count_owners(const Scatter *s, const GpuTarget *target, int64_t splits) {
    int64_t affordable = target->busy_blocks * BLOCK_WARPS / s->strips / splits;
    return min64(s->rows, min64(affordable, s->share / UPDATES_FOR_AN_OWNER) | 1);
}

/* A power of two, so that the batches of indices end where the chunk does. */
static int choose_batch(const Scatter *s, const Kernel *kernel) {
    int batch = LARGEST_BATCH;
    while (batch > 1 &&
           (batch > s->updates.points || batch * kernel_cost(kernel, PART_INNER) > BATCH_COST))
        batch /= 2;
    return batch;
}

void lower_scatter(GpuSchedule *schedule, GpuStep *step) {
    const Kernel *kernel = step->kernel;
    Scatter s = {.updates = walk_in_order(kernel, kernel->ordered),
                 .columns = walk_in_order(kernel, ~kernel->ordered)};
    s.rows = shape_elements(&kernel->scatter.array->type.shape) / s.columns.points;
    s.strips = ceil_div(s.columns.points, WARP_THREADS);
    s.chunk = min64(CHUNK, s.updates.points);
    s.batch = choose_batch(&s, kernel);
    int64_t splits = choose_splits(&s, schedule->target, kernel);
    s.owners = count_owners(&s, schedule->target, splits);
    if (splits > 1)
        split_step(schedule, step, splits);
    s.store = scatter_access(step->kernel, true);
    s.reload = scatter_access(step->kernel, false);
    step->shared_bytes = BLOCK_WARPS * s.chunk * (int64_t)sizeof(uint16_t);
    s.l = begin_step(schedule, step, splits * blocks_of_a_split(&s));
    build_function(&s);
    end_step(&s.l);
}
