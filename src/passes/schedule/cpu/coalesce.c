/* Loop coalescing, so that a band can take a chain of batched products a matrix at a time.
 *
 * A band has one axis. In attention on 8 x 12 x 128 x 128 scores, a position on any one is too much
 * for the cache, so all the scores would be stored. Here the kernels that make and read such an
 * array get one axis for all their batch, and for blocks of rows too if one matrix is too large.
 *
 * It needs ordered kernels. It leaves them so, with the same accesses on other axes. */
#include "base/integer.h"
#include "ir/loop/index.h"
#include "passes/schedule/cpu/schedule.h"
#include "passes/schedule/point.h"

/* The first axes of a dot's result, up to its rows, become a position and a row within a block. */
typedef struct Coalescing {
    const Kernel *dot;
    int64_t block; /* a divisor of its rows */
} Coalescing;

static int64_t choose_block(const Target *target, int64_t rows, int64_t row_bytes) {
    int64_t wanted = max64(share_of(target->l2_bytes, TILE_L2_SHARE) / row_bytes, DOT_TILE_ROWS);
    for (int64_t block = wanted; block < min64(rows, MOST_HELD_ROWS); block++)
        if (rows % block == 0)
            return block;
    return rows;
}

/* For a dot whose result is larger than its operands. */
static Coalescing plan_coalescing(const Target *target, const Kernel *kernel) {
    if (kernel->kind != KERNEL_DOT || !row_axis(kernel))
        return (Coalescing){0};
    int64_t rows = kernel->extents[row_axis(kernel)];
    int64_t columns = kernel->extents[column_axis(kernel)];
    int64_t depth = kernel->extents[depth_axis(kernel)];
    int64_t row_bytes = columns * dtype_size(kernel->reductions.items[0].result->dtype);
    int64_t slice_bytes = kernel_points(kernel, all_axes(column_axis(kernel)) & ~1U) * row_bytes;
    Coalescing c = {kernel, choose_block(target, rows, row_bytes)};
    bool helps = depth < min64(rows, columns) && (row_axis(kernel) > 1 || c.block < rows) &&
                 slice_bytes > share_of(target->l2_bytes, RESIDENT_L2_SHARE);
    return helps ? c : (Coalescing){0};
}

/* The axes that it replaces. */
static int coalesced_rank(Coalescing c) {
    return row_axis(c.dot) + (c.block < c.dot->extents[row_axis(c.dot)]);
}

static bool can_take(const Kernel *kernel, Coalescing c) {
    int rank = coalesced_rank(c);
    int most =
        kernel->kind == KERNEL_DOT ? row_axis(kernel) + (rank > row_axis(c.dot)) : kernel->rank;
    if (kernel_is_control(kernel) || kernel->kind == KERNEL_SCATTER ||
        kernel->kind == KERNEL_CALL || rank > most || (kernel->reduced & all_axes(rank)))
        return false;
    for (int axis = 0; axis < rank; axis++)
        if (kernel->extents[axis] != c.dot->extents[axis])
            return false;
    return true;
}

static Kernel *coalesced(Arena *arena, const Kernel *old, Coalescing c) {
    int rank = coalesced_rank(c);
    int64_t block = rank > row_axis(c.dot) ? c.block : 1;
    int64_t shape[MAX_AXES] = {kernel_points(old, all_axes(rank)) / block, block};
    for (int axis = rank; axis < old->rank; axis++)
        shape[axis - rank + 2] = old->extents[axis];
    Inst *axes[MAX_AXES];
    Kernel *kernel =
        kernel_new(arena, shape, old->rank - rank + 2, old->reduced >> rank << 2, 0, axes);
    Inst *position[MAX_AXES];
    index_unflatten(kernel->body, index_scale_add(kernel->body, axes[0], block, axes[1]),
                    old->extents, rank, position);
    for (int axis = rank; axis < old->rank; axis++)
        position[axis] = axes[axis - rank + 2];

    Point point = point_in_kernel(old, kernel, position);
    VEC_EACH (binding, old->bindings)
        if (binding->mode == MODE_MODIFY)
            kernel_modify(kernel, binding->buffer);
    VEC_EACH (reduction, old->reductions) {
        Inst *term = point_value(&point, reduction->term);
        Inst *factor = reduction->factor ? point_value(&point, reduction->factor) : NULL;
        point.values[reduction->result->id] =
            kernel_reduce(kernel, reduction->combine, term, factor);
    }
    point_copy_stores(&point, PART_INNER, PART_INNER);
    point_copy_stores(&point, PART_OUTER, PART_OUTER);
    kernel->epoch = old->epoch;
    kernel->nodes = old->nodes;
    kernel->outer = old->outer;
    kernel_finish(kernel);
    return kernel;
}

void coalesce_batches(KernelList *list, const Target *target) {
    Coalescing *of_buffer = NEW_ARRAY(list->arena, Coalescing, list->buffers.count);
    VEC_EACH (entry, list->kernels) {
        const Kernel *kernel = *entry;
        if (kernel->kind == KERNEL_LOOP)
            coalesce_batches(kernel->loop->body, target);
        Coalescing c = plan_coalescing(target, kernel);
        VEC_EACH (access, kernel->accesses) {
            Coalescing read = of_buffer[access->buffer->id];
            if (!access->is_store && read.dot && can_take(kernel, read))
                c = read;
        }
        if (!c.dot)
            continue;
        *entry = coalesced(list->arena, kernel, c);
        VEC_EACH (access, kernel->accesses)
            if (access->is_store && shape_elements(&access->buffer->type.shape) ==
                                        kernel_points(c.dot, ~c.dot->reduced))
                of_buffer[access->buffer->id] = c;
    }
}
