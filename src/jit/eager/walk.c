/* Chooses a walk's axes and pieces, and makes its calls. */
#include "jit/eager/walk.h"

#include "base/error.h"
#include "base/integer.h"
#include "runtime/cpu/entry.h"

#include <frit/resources.h>
#include <string.h>

enum {
    /* The points of a call. They dwarf its cost, and leave a few dozen terms for each lane of a sum
     * of a long vector, whose error would otherwise grow with its length. */
    PIECE_POINTS = 4096,
    FOLDED_ROWS = 64, /* the same for a sum of rows, where each lane takes every term */
    /* A transposed matrix is read in tiles this wide, so its cache lines last until the next row.
     */
    TILE_COLUMNS = 64,
    /* A piece of a product. Its right operand stays in the second-level cache, and a tile's part of
     * that in the first. */
    PRODUCT_ROWS = 48,
    PRODUCT_SIDE = 256,
    PRODUCTS_IN_A_UNIT = 4, /* of work: they are fused, and load little */
    /* Under this, about 20 microseconds, waking other threads costs more than they save. */
    WORK_FOR_A_THREAD = 1 << 18,
};

static bool continues(const WalkAxis *outer, const WalkAxis *inner, int streams) {
    for (int i = 1; i < streams; i++)
        if (outer->strides[i] != inner->strides[i] * inner->extent)
            return false;
    return outer->is_reduced == inner->is_reduced;
}

/* Drops axes of one element, and joins each to the one before if it continues it. */
static int merge_axes(WalkAxis *axes, int count, int streams) {
    int kept = 0;
    for (int i = 0; i < count; i++) {
        if (axes[i].extent == 1)
            continue;
        if (kept && continues(&axes[kept - 1], &axes[i], streams))
            axes[i].extent *= axes[--kept].extent;
        axes[kept++] = axes[i];
    }
    return kept;
}

static Spread spread_of(int64_t stride, int size) {
    return !stride ? SPREAD_SAME : stride == size ? SPREAD_ADJACENT : SPREAD_STRIDED;
}

static int count_spread(const KernelWalk *walk, const int64_t *strides, const int *sizes,
                        Spread spread) {
    int count = 0;
    for (int i = 1; i < walk->expression.stream_count; i++)
        count += spread_of(strides[i], sizes[i]) == spread;
    return count;
}

/* Whether vectors run better along `a`: fewer streams need a gather, or else it is longer. */
static bool suits_vectors_better(const KernelWalk *walk, const WalkAxis *a, const WalkAxis *b,
                                 const int *sizes) {
    int fewer = count_spread(walk, b->strides, sizes, SPREAD_STRIDED) -
                count_spread(walk, a->strides, sizes, SPREAD_STRIDED);
    return fewer ? fewer > 0 : a->extent > b->extent;
}

static const int64_t *strides_along(const KernelWalk *walk, int axis) {
    return walk->strides + (ptrdiff_t)axis * MOST_STREAMS;
}

/* Makes an axis of the box one of the kernel's. NULL stands for one of a single element. */
static void take_axis(KernelWalk *walk, int axis, WalkAxis *taken, int64_t piece) {
    walk->extents[axis] = taken ? taken->extent : 1;
    walk->pieces[axis] = piece;
    if (!taken)
        return;
    memcpy(walk->strides + (ptrdiff_t)axis * MOST_STREAMS, taken->strides, sizeof taken->strides);
    walk->folded = taken->is_reduced ? axis : walk->folded;
    taken->extent = 1;
}

static void choose_axes(KernelWalk *walk, WalkAxis *axes, int count, const int *sizes) {
    WalkAxis *last = NULL; /* of the result */
    WalkAxis *before_last = NULL;
    WalkAxis *folded = NULL;
    for (WalkAxis *axis = axes; axis < axes + count; axis++) {
        if (!axis->is_reduced) {
            before_last = last;
            last = axis;
        } else if (!folded || suits_vectors_better(walk, axis, folded, sizes)) {
            folded = axis;
        }
    }
    Expression *expression = &walk->expression;
    bool is_product = expression->folding == FOLD_DEPTH;
    walk->folded = AXIS_DEPTH;
    take_axis(walk, AXIS_DEPTH, is_product ? folded : NULL, PRODUCT_SIDE);
    if (is_product) {
        take_axis(walk, AXIS_COLUMNS, last, PRODUCT_SIDE);
        take_axis(walk, AXIS_ROWS, before_last, PRODUCT_ROWS);
    } else if (folded && last && suits_vectors_better(walk, last, folded, sizes)) {
        expression->folding = FOLD_EACH_COLUMN;
        take_axis(walk, AXIS_COLUMNS, last, PIECE_POINTS);
        take_axis(walk, AXIS_ROWS, folded, FOLDED_ROWS);
    } else if (expression->combine) {
        expression->folding = FOLD_EACH_ROW;
        take_axis(walk, AXIS_COLUMNS, folded, PIECE_POINTS);
        take_axis(walk, AXIS_ROWS, last, ceil_div(PIECE_POINTS, walk->extents[AXIS_COLUMNS]));
    } else {
        bool is_transposed = before_last &&
                             count_spread(walk, last->strides, sizes, SPREAD_STRIDED) &&
                             count_spread(walk, before_last->strides, sizes, SPREAD_ADJACENT);
        int64_t piece = is_transposed ? TILE_COLUMNS : PIECE_POINTS;
        take_axis(walk, AXIS_COLUMNS, last, piece);
        take_axis(walk, AXIS_ROWS, before_last,
                  PIECE_POINTS / min64(piece, walk->extents[AXIS_COLUMNS]));
    }
}

int64_t arrange_walk(KernelWalk *walk, WalkAxis *axes, int count, const int *sizes) {
    Expression *expression = &walk->expression;
    if (expression->folding != FOLD_DEPTH)
        count = merge_axes(axes, count, expression->stream_count);
    int64_t bytes = sizes[0];
    for (int i = count - 1; i >= 0; i--) {
        axes[i].strides[0] = axes[i].is_reduced ? 0 : bytes;
        bytes *= axes[i].is_reduced ? 1 : axes[i].extent;
    }
    choose_axes(walk, axes, count, sizes);
    int64_t partials = ceil_div(walk->extents[walk->folded], walk->pieces[walk->folded]);
    walk->partial_bytes = bytes;
    walk->outer = axes;
    walk->outer_points = 1;
    for (int i = 0; i < count; i++) {
        if (axes[i].extent == 1)
            continue;
        if (axes[i].is_reduced) {
            axes[i].strides[0] = partials * bytes;
            partials *= axes[i].extent;
        }
        walk->outer_points *= axes[i].extent;
        axes[walk->outer_count++] = axes[i];
    }
    for (int i = 1; i < expression->stream_count; i++)
        expression->spreads[i] = (uint8_t)spread_of(strides_along(walk, AXIS_COLUMNS)[i], sizes[i]);
    walk->cost = ceil_div(walk->extents[AXIS_DEPTH], PRODUCTS_IN_A_UNIT) +
                 expression->stream_count - 1 + (expression->combine != 0);
    for (int i = 0; i < expression->term_count; i++)
        walk->cost += op_table[expression->terms[i].op].cost;
    return partials;
}

typedef struct WalkCalls {
    const KernelWalk *walk;
    const int64_t *addresses;
    int64_t extents[KERNEL_AXES], piece_counts[KERNEL_AXES];
    int64_t count;
} WalkCalls;

/* Takes the lowest digit off a mixed-radix number, and spares most axes a division. */
static int64_t take_digit(int64_t *number, int64_t radix) {
    int64_t whole = *number;
    *number = radix == 1 ? whole : whole < radix ? 0 : whole / radix;
    return whole - *number * radix;
}

static void make_call(const WalkCalls *calls, int64_t number) {
    const KernelWalk *walk = calls->walk;
    int streams = walk->expression.stream_count;
    int64_t addresses[MOST_STREAMS];
    int64_t extents[KERNEL_AXES];
    memcpy(addresses, calls->addresses, sizeof addresses);
    for (int axis = KERNEL_AXES - 1; axis >= 0; axis--) {
        int64_t piece = take_digit(&number, calls->piece_counts[axis]);
        int64_t first = piece * walk->pieces[axis];
        extents[axis] = min64(walk->pieces[axis], calls->extents[axis] - first);
        for (int i = 0; piece && i < streams; i++)
            addresses[i] += first * strides_along(walk, axis)[i];
        addresses[0] += axis == walk->folded ? piece * walk->partial_bytes : 0;
    }
    for (int axis = walk->outer_count - 1; axis >= 0; axis--) {
        int64_t position = take_digit(&number, walk->outer[axis].extent);
        for (int i = 0; i < streams; i++)
            addresses[i] += position * walk->outer[axis].strides[i];
    }
    walk->kernel(addresses, walk->strides, extents[AXIS_ROWS], extents[AXIS_COLUMNS],
                 extents[AXIS_DEPTH]);
}

static int64_t make_share_of_calls(void *const *table, void *workspace, CallContext *context,
                                   int64_t thread, int64_t threads) {
    enum { CALLS_BETWEEN_POLLS = 64 };
    (void)table;
    const WalkCalls *calls = workspace;
    int64_t share = ceil_div(calls->count, threads);
    for (int64_t i = thread * share; i < min64((thread + 1) * share, calls->count); i++) {
        if ((i + 1) % CALLS_BETWEEN_POLLS == 0 && context->sync(context, SYNC_POLL))
            return ENTRY_CANCELLED;
        make_call(calls, i);
    }
    return ENTRY_DONE;
}

frit_status run_walk(const KernelWalk *walk, const int64_t *addresses, int64_t columns) {
    int64_t rows = walk->extents[AXIS_ROWS];
    int64_t depth = walk->extents[AXIS_DEPTH];
    if (rows <= walk->pieces[AXIS_ROWS] && columns <= walk->pieces[AXIS_COLUMNS] &&
        depth <= walk->pieces[AXIS_DEPTH] && !walk->outer_count) {
        walk->kernel(addresses, walk->strides, rows, columns, depth);
        return FRIT_OK;
    }
    WalkCalls calls = {walk, addresses, {rows, columns, depth}, .count = walk->outer_points};
    for (int axis = 0; axis < KERNEL_AXES; axis++)
        calls.count *= calls.piece_counts[axis] = ceil_div(calls.extents[axis], walk->pieces[axis]);
    int64_t wanted = min64(calls.count, walk_work(walk, columns) / WORK_FOR_A_THREAD);
    int threads = wanted > 1 ? frit_get_threads() : 1;
    if (!threads)
        return frit_last_status();
    Launch code = {.entry = make_share_of_calls, .threads = (int)clamp64(wanted, 1, threads)};
    return launch(&code, NULL, &calls, current_cancel_token()) ? fail_cancelled() : FRIT_OK;
}
