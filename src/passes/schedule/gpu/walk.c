#include "passes/schedule/gpu/walk.h"

#include "base/integer.h"
#include "ir/loop/index.h"
#include "passes/schedule/gpu/tuning.h"

#include <stdlib.h>

enum { SECTOR_ELEMENTS = 8 }; /* float32s in the least that memory delivers */

Walk walk_in_order(const Kernel *kernel, AxisSet axes) {
    Walk walk = {.points = kernel_points(kernel, axes)};
    for (int axis = 0; axis < kernel->rank; axis++) {
        if (!axis_in(axes, axis))
            continue;
        int64_t extent = kernel->extents[axis];
        while (axis + 1 < kernel->rank && axis_in(axes, axis + 1) &&
               kernel_axes_merge(kernel, axis))
            extent *= kernel->extents[++axis];
        walk.levels[walk.count++] = (WalkLevel){axis, extent, 1};
    }
    return walk;
}

static bool is_consecutive(const Kernel *kernel, const Access *access, int axis) {
    int64_t stride = 0;
    return kernel_stride(kernel, access->index, axis, &stride) && llabs(stride) == 1;
}

/* An access that is repeated along other axes counts once, since the cache serves the repeats. */
static double coalesced_bytes(const Kernel *kernel, int axis, Part parts) {
    double bytes = 0;
    VEC_EACH (access, kernel->accesses)
        if ((access->parts & parts) && is_consecutive(kernel, access, axis))
            bytes += (double)kernel_points(kernel, kernel->varies[access->index->id]) *
                     dtype_size(access->value->dtype) * (access->is_store ? STORE_WEIGHT : 1);
    return bytes;
}

double walk_coalesced_bytes(const Kernel *kernel, const Walk *walk) {
    return walk->count ? coalesced_bytes(kernel, walk->levels[walk->count - 1].axis, PART_INNER)
                       : 0;
}

/* Moves the best of the first `count` levels to the end of them, and returns its coalesced bytes.
 */
static double promote_best(const Kernel *kernel, Walk *walk, int count) {
    int best = 0;
    double most = 0;
    for (int i = 0; i < count; i++) {
        double bytes = coalesced_bytes(kernel, walk->levels[i].axis, PART_BOTH);
        if (bytes >= most) {
            best = i;
            most = bytes;
        }
    }
    for (; best + 1 < count; best++) {
        WalkLevel level = walk->levels[best];
        walk->levels[best] = walk->levels[best + 1];
        walk->levels[best + 1] = level;
    }
    return most;
}

/* For a transpose, a block takes a patch of the two last levels, and so uses the whole of each
 * sector that it reads across. */
static void cut_into_patches(Walk *walk) {
    WalkLevel *pair = walk->levels + walk->count - 2;
    int64_t sides[2] = {gcd64(pair[0].extent, SECTOR_ELEMENTS),
                        gcd64(pair[1].extent, WARP_THREADS)};
    if (sides[0] == 1 || sides[1] < SECTOR_ELEMENTS)
        return;
    for (int i = 0; i < 2; i++) {
        pair[i + 2] = (WalkLevel){pair[i].axis, sides[i], 1};
        pair[i] = (WalkLevel){pair[i].axis, pair[i].extent / sides[i], sides[i]};
    }
    walk->count += 2;
}

Walk walk_coalesced(const Kernel *kernel, AxisSet axes) {
    Walk walk = walk_in_order(kernel, axes);
    promote_best(kernel, &walk, walk.count);
    if (walk.count > 1 && !kernel->reduced &&
        promote_best(kernel, &walk, walk.count - 1) >= (double)walk.points)
        cut_into_patches(&walk);
    return walk;
}

int walk_lanes(const Kernel *kernel, const Walk *walk) {
    if (!walk->count)
        return 1;
    const WalkLevel *fastest = &walk->levels[walk->count - 1];
    int widest = 0;
    VEC_EACH (access, kernel->accesses)
        if (is_consecutive(kernel, access, fastest->axis))
            widest = (int)max64(widest, dtype_size(access->value->dtype));
    return widest ? (int)gcd64(fastest->extent, min64(MOST_LANES, VECTOR_BYTES / widest)) : 1;
}

void walk_to(Function *f, const Walk *walk, Inst *unit, int lanes, Inst **position) {
    int64_t extents[MAX_AXES + 2] = {0};
    Inst *values[MAX_AXES + 2];
    int last = walk->count - 1;
    if (!walk->count)
        return;
    for (int i = 0; i <= last; i++) {
        extents[i] = walk->levels[i].extent / (i == last ? lanes : 1);
        position[walk->levels[i].axis] = index_constant(f, 0);
    }
    index_unflatten(f, unit, extents, walk->count, values);
    values[last] = index_scale_add(f, values[last], lanes, index_lanes(f, lanes));
    for (int i = 0; i <= last; i++) {
        Inst **at = &position[walk->levels[i].axis];
        *at = index_scale_add(f, values[i], walk->levels[i].stride, *at);
    }
}
