/* Lowers a scatter, so that updates to one element are made in order, and by one thread.
 *
 * The array is rows that the indices choose, by columns. A warp owns every nth row of a strip of
 * columns. It looks through all the indices, a warp's worth at a time, and then makes the updates
 * that are its own, with a thread on each column. */
#include "base/integer.h"
#include "passes/gpu/lower.h"

enum { BLOCK_WARPS = BLOCK_THREADS / WARP_THREADS, UPDATES_FOR_AN_OWNER = 4 };

typedef struct Scatter {
    GpuLowering l;
    Walk updates, columns;
    int64_t owners;
    Inst *owner, *lane, *column;
} Scatter;

static const Access *store_of(const Kernel *kernel) {
    const Access *access = kernel->accesses.items;
    while (!access->is_store)
        access++;
    return access;
}

/* A bit for each update from `first` on that this warp owns. */
static Inst *find_own_updates(Scatter *s, Inst *first) {
    GpuLowering *l = &s->l;
    Function *f = l->f;
    Inst *update = index_add(f, first, s->lane);
    walk_to(l, &s->updates, index_min(f, update, index_constant(f, s->updates.points - 1)), 1);
    walk_to(l, &s->columns, index_constant(f, 0), 1);
    Point point = current_point(l);
    Inst *row =
        index_quotient(f, point_value(&point, store_of(l->kernel)->index), s->columns.points);
    Inst *is_own = loop_binary(f, OP_EQ, index_remainder(f, row, s->owners), s->owner);
    return loop_vote(f, loop_binary(f, OP_AND, is_own, is_below(f, update, s->updates.points)));
}

static void make_updates(Scatter *s, Inst *first, Inst *bits) {
    GpuLowering *l = &s->l;
    Function *f = l->f;
    Inst *any = loop_cast(f, bits, FRIT_BOOL);
    loop_if(f, loop_binary(f, OP_AND, any, is_below(f, s->column, s->columns.points)));
    Inst *bit =
        loop_for(f, index_constant(f, 0), index_constant(f, min64(WARP_THREADS, s->updates.points)),
                 index_constant(f, 1));
    Inst *shifted = loop_binary(f, OP_SHR, bits, loop_cast(f, bit, FRIT_UINT32));
    loop_if(f, loop_cast(f, loop_binary(f, OP_AND, shifted, loop_constant(f, FRIT_UINT32, 1)),
                         FRIT_BOOL));
    walk_to(l, &s->updates, index_add(f, first, bit), 1);
    walk_to(l, &s->columns, s->column, 1);
    Point point = current_point(l);
    point_store(&point, PART_INNER);
    loop_end(f);
    loop_end(f);
    loop_end(f);
}

/* An odd number, so that indices with a stride of a power of two are spread evenly. */
static int64_t count_owners(const Scatter *s, const GpuTarget *target, int64_t rows,
                            int64_t strips) {
    int64_t affordable = target->busy_blocks * BLOCK_WARPS / strips;
    return min64(rows, min64(affordable, s->updates.points / UPDATES_FOR_AN_OWNER) | 1);
}

void lower_scatter(GpuSchedule *schedule, GpuStep *step) {
    const Kernel *kernel = step->kernel;
    Scatter s = {.updates = walk_in_order(step, kernel->ordered),
                 .columns = walk_in_order(step, ~kernel->ordered)};
    int64_t rows = shape_elements(&kernel->amends->type.shape) / s.columns.points;
    int64_t strips = ceil_div(s.columns.points, WARP_THREADS);
    s.owners = count_owners(&s, schedule->target, rows, strips);
    s.l = begin_step(schedule, step, ceil_div(s.owners * strips, BLOCK_WARPS));

    /* Warps left over in the last block come out as owners of nothing. */
    Function *f = s.l.f;
    Inst *warp =
        index_scale_add(f, s.l.block, BLOCK_WARPS, index_quotient(f, s.l.thread, WARP_THREADS));
    s.lane = index_remainder(f, s.l.thread, WARP_THREADS);
    s.owner = index_quotient(f, warp, strips);
    s.column = index_scale_add(f, index_remainder(f, warp, strips), WARP_THREADS, s.lane);
    Inst *first = loop_for(f, index_constant(f, 0), index_constant(f, s.updates.points),
                           index_constant(f, WARP_THREADS));
    make_updates(&s, first, find_own_updates(&s, first));
    loop_end(f);
    end_step(&s.l);
}
