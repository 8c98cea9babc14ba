/* The order in which threads take a kernel's points. Neighbours in a warp should touch neighbours
 * in memory. */
#include "base/integer.h"
#include "passes/schedule/gpu/lower.h"

#include <stdlib.h>

enum { SECTOR_ELEMENTS = 8 }; /* float32s in the least that memory delivers */

Walk walk_in_order(const GpuStep *step, AxisSet axes) {
    const Kernel *kernel = step->kernel;
    Walk walk = {.points = kernel_points(kernel, axes)};
    for (int axis = 0; axis < kernel->rank; axis++) {
        if (!axis_in(axes, axis))
            continue;
        int64_t extent = kernel->extents[axis];
        while (axis + 1 < kernel->rank && axis_in(axes, axis + 1) &&
               kernel_axes_merge(kernel, PART_BOTH, axis))
            extent *= kernel->extents[++axis];
        walk.digits[walk.count++] = (Digit){axis, extent, 1};
    }
    return walk;
}

static bool is_consecutive(const Kernel *kernel, const Access *access, int axis) {
    int64_t stride = 0;
    return kernel_stride(kernel, access->index, axis, &stride) && llabs(stride) == 1;
}

/* An access that is repeated along other axes counts once, since the cache serves the repeats. */
static double axis_merit(const Kernel *kernel, int axis, Part parts) {
    double bytes = 0;
    VEC_EACH (access, kernel->accesses)
        if ((access->parts & parts) && is_consecutive(kernel, access, axis))
            bytes += (double)kernel_points(kernel, kernel->varies[access->index->id]) *
                     dtype_size(access->value->dtype) * (access->is_store ? 2 : 1);
    return bytes;
}

double walk_merit(const GpuStep *step, const Walk *walk, Part parts) {
    return walk->count ? axis_merit(step->kernel, walk->digits[walk->count - 1].axis, parts) : 0;
}

/* Moves the best of the first `count` digits to the end of them, and returns its merit. */
static double promote_best(const GpuStep *step, Walk *walk, int count) {
    int best = 0;
    double most = 0;
    for (int i = 0; i < count; i++) {
        double merit = axis_merit(step->kernel, walk->digits[i].axis, PART_BOTH);
        if (merit >= most) {
            best = i;
            most = merit;
        }
    }
    for (; best + 1 < count; best++) {
        Digit digit = walk->digits[best];
        walk->digits[best] = walk->digits[best + 1];
        walk->digits[best + 1] = digit;
    }
    return most;
}

/* For a transpose, a block takes a patch of the two last digits, and so uses the whole of each
 * sector that it reads across. */
static void cut_into_patches(Walk *walk) {
    Digit *pair = walk->digits + walk->count - 2;
    int64_t sides[2] = {gcd64(pair[0].extent, SECTOR_ELEMENTS),
                        gcd64(pair[1].extent, WARP_THREADS)};
    if (sides[0] == 1 || sides[1] < SECTOR_ELEMENTS)
        return;
    for (int i = 0; i < 2; i++) {
        pair[i + 2] = (Digit){pair[i].axis, sides[i], 1};
        pair[i] = (Digit){pair[i].axis, pair[i].extent / sides[i], sides[i]};
    }
    walk->count += 2;
}

Walk walk_coalesced(const GpuStep *step, AxisSet axes) {
    Walk walk = walk_in_order(step, axes);
    promote_best(step, &walk, walk.count);
    if (walk.count > 1 && !step->kernel->reduced &&
        promote_best(step, &walk, walk.count - 1) >= (double)walk.points)
        cut_into_patches(&walk);
    return walk;
}

int walk_lanes(const GpuStep *step, const Walk *walk) {
    if (!walk->count)
        return 1;
    const Digit *fastest = &walk->digits[walk->count - 1];
    int widest = 0;
    VEC_EACH (access, step->kernel->accesses)
        if (is_consecutive(step->kernel, access, fastest->axis))
            widest = (int)max64(widest, dtype_size(access->value->dtype));
    return widest ? (int)gcd64(fastest->extent, min64(MOST_LANES, VECTOR_BYTES / widest)) : 1;
}

void walk_to(GpuLowering *l, const Walk *walk, Inst *unit, int lanes) {
    Function *f = l->f;
    int64_t extents[MAX_AXES + 2] = {0};
    Inst *values[MAX_AXES + 2];
    int last = walk->count - 1;
    if (!walk->count)
        return;
    for (int i = 0; i <= last; i++) {
        extents[i] = walk->digits[i].extent / (i == last ? lanes : 1);
        l->position[walk->digits[i].axis] = index_constant(f, 0);
    }
    index_unflatten(f, unit, extents, walk->count, values);
    values[last] = index_scale_add(f, values[last], lanes, index_lanes(f, lanes));
    for (int i = 0; i <= last; i++) {
        Inst **position = &l->position[walk->digits[i].axis];
        *position = index_scale_add(f, values[i], walk->digits[i].stride, *position);
    }
}
