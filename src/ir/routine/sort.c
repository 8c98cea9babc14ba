/* The stable sort along the last axis, whose results are its values and their positions. */
#include "base/integer.h"
#include "ir/graph/formula.h"
#include "ir/graph/layout.h"
#include "ir/graph/region.h"
#include "ir/routine/routine.h"

enum {
    LONGEST_UNROLLED = 8, /* elements. A call for each row of [100000, 3] would cost far more. */
    LEAST_PART = 1 << 13, /* elements, which take much longer than drawing the sample does */
    MOST_PARTS = 8,       /* since each reads the whole row */
    SELECTED_SHARE = 8,   /* for more than one element in so many, sorting all is faster */
    MOST_NETWORK_STEPS = 48 * 49 / 2,
};

static bool gives_positions(const Node *sort) {
    return sort->routine.mode & SORT_GIVES_POSITIONS;
}

static int64_t last_extent(const Node *x) {
    return x->type.shape.dims[node_rank(x) - 1];
}

Node *build_sort(Node *x, int mode, int64_t count) {
    if (!x)
        return NULL;
    frit_dtype dtype = x->type.dtype;
    int axis = node_rank(x) - 1;
    x = dtype_size(dtype) < 4 ? build_cast(x, node_is_float(x) ? FRIT_FLOAT32 : FRIT_INT32) : x;
    if (!x)
        return NULL;
    Type type = x->type;
    if (mode & SORT_GIVES_POSITIONS) {
        type.dtype = dtype = FRIT_INT64;
        if (count <= MOST_SELECTED && count * SELECTED_SHARE <= last_extent(x))
            type.shape.dims[axis] = count;
    }
    Node *sort =
        build_node(&(Node){.op = OP_SORT, .routine = {.axis = axis, .mode = mode}}, type, &x, 1);
    return build_cast(slice_along(sort, axis, 0, count), dtype);
}

static const char *check(const Node *sort) {
    const Node *x = sort->operands[0];
    Type type = {gives_positions(sort) ? FRIT_INT64 : x->type.dtype, x->type.shape};
    if (node_is_complex(x))
        return "complex numbers have no order";
    if (dtype_size(x->type.dtype) < 4 || sort->routine.axis != node_rank(x) - 1)
        return "it sorts elements of 4 or 8 bytes, along the last axis";
    if (gives_positions(sort) && node_rank(sort) == node_rank(x) && !sort->routine.parts)
        type.shape.dims[sort->routine.axis] = last_extent(sort) <= MOST_SELECTED
                                                  ? min64(last_extent(sort), last_extent(x))
                                                  : last_extent(x);
    return type_equal(&type, &sort->type) ? NULL : "the result has the wrong type";
}

/* Measured in AVX2: about half a cycle for each word and each halving, and a few for the rest. */
static NativeCall call(const Node *sort) {
    const Node *x = sort->operands[0];
    double words = gives_positions(sort) || dtype_size(x->type.dtype) == 8 ? 2 : 1;
    double each = 2 + words * log2((double)last_extent(sort)) / 2;
    return (NativeCall){NATIVE(sort), .job.width = last_extent(sort),
                        .cycles = each * (double)last_extent(x)};
}

static Node *derive(Node *sort, Node **tangents) {
    Node *positions =
        build_sort(sort->operands[0], sort->routine.mode | SORT_GIVES_POSITIONS, last_extent(sort));
    return gather_along(tangents[0], positions, sort->routine.axis);
}

/* Integers that ascend as the sort does. Floats would not do, since subnormals may be flushed. */
static Node *sort_keys(const Node *sort) {
    Node *keys = sort->operands[0];
    if (node_is_float(keys)) {
        frit_dtype real = keys->type.dtype;
        Type type = {dtype_with(KIND_SIGNED, dtype_size(real)), keys->type.shape};
        Node *bits = build_bitcast(keys, type.dtype);
        Node *size = both(bits, build_filled(sort->graph, type, scalar_highest(type.dtype)));
        Node *nan = build_filled(sort->graph, type, scalar_highest(real) + 1);
        keys =
            build_select(less(size, nan), build_select(is_negative(bits), negate(size), size), nan);
    }
    return sort->routine.mode & SORT_DESCENDS ? is_not(keys) : keys;
}

static void swap_where(Node *swaps, Node **pair) {
    Node *first = build_select(swaps, pair[1], pair[0]);
    pair[1] = build_select(swaps, pair[0], pair[1]);
    pair[0] = first;
}

/* An insertion network. It swaps only neighbours, and so is stable. */
static Node *sort_unrolled(const Node *sort, Node *all_keys, Node *payload) {
    int axis = sort->routine.axis;
    Node *keys[LONGEST_UNROLLED];
    Node *sorted[LONGEST_UNROLLED];
    for (int i = 0; i < last_extent(sort->operands[0]); i++) {
        keys[i] = slice_along(all_keys, axis, i, 1);
        sorted[i] = slice_along(payload, axis, i, 1);
        for (int at = i - 1; at >= 0; at--) {
            Node *swaps = less(keys[at + 1], keys[at]);
            swap_where(swaps, keys + at);
            swap_where(swaps, sorted + at);
        }
    }
    return build_concat(sorted, (int)last_extent(sort), axis);
}

/* Batcher's bitonic network as a loop, with ties decided by position. In each step, place i meets
 * place i ^ mask, and the earlier takes the lesser keys. So places past the end can be left out. */
Node *order_by_network(Node **keys, int count, GoesBefore *goes_before, const void *context) {
    if (!keys[0])
        return NULL;
    Graph *graph = keys[0]->graph;
    int axis = node_rank(keys[0]) - 1;
    int64_t length = last_extent(keys[0]);
    Node *places = build_iota(graph, (Type){position_dtype(2 * length), keys[0]->type.shape}, axis);
    int64_t masks[MOST_NETWORK_STEPS];
    int64_t steps = 0;
    for (int64_t half = 1; half < length; half *= 2)
        for (int64_t bit = half; bit; bit /= 2)
            masks[steps++] = bit == half ? 2 * half - 1 : bit;
    Node *table = build_constant(graph, (Type){FRIT_INT64, FRIT_SHAPE(steps)}, masks);
    Region *region = region_begin(build_int64(graph, steps), build_bool(graph, true), steps);
    Node *positions = region_carry(region, places);
    Node *mask = spread_like(build_entry(table, region_current(region, LOOP_COUNTER)), places);
    Node *other = build_binary(OP_XOR, places, mask);
    other = build_select(less(other, build_like(other, (double)length)), other, places);
    Node **its_keys = keys + count;
    for (int i = 0; i < count; i++) {
        keys[i] = region_carry(region, keys[i]);
        its_keys[i] = gather_along(keys[i], other, axis);
    }
    Node *its_position = gather_along(positions, other, axis);
    Node *is_lesser =
        build_select(less(its_position, positions), is_not(goes_before(keys, its_keys, context)),
                     goes_before(its_keys, keys, context));
    Node *takes = equal(is_lesser, less(places, other));
    region_set_next(region, LOOP_FIRST_VALUE, build_select(takes, its_position, positions));
    for (int i = 0; i < count; i++)
        region_set_next(region, LOOP_FIRST_VALUE + 1 + i,
                        build_select(takes, its_keys[i], keys[i]));
    return build_result(region_end(region), LOOP_FIRST_VALUE);
}

static Node *is_less(Node *const *first, Node *const *second, const void *context) {
    (void)context;
    return less(*first, *second);
}

static Node *lower(Node *sort, int threads) {
    Node *x = sort->operands[0];
    int axis = sort->routine.axis;
    int64_t length = last_extent(x);
    if (threads && length > LONGEST_UNROLLED) {
        int64_t parts = min64(threads / routine_rows(sort), min64(length / LEAST_PART, MOST_PARTS));
        return routine_in_parts(sort, last_extent(sort) == length ? parts : 1);
    }
    Node *places = build_iota(sort->graph, (Type){position_dtype(length), x->type.shape}, axis);
    if (length <= LONGEST_UNROLLED)
        return build_cast(sort_unrolled(sort, sort_keys(sort), gives_positions(sort) ? places : x),
                          sort->type.dtype);
    Node *positions = order_by_network((Node *[2]){sort_keys(sort)}, 1, is_less, NULL);
    positions = build_cast(slice_along(positions, axis, 0, last_extent(sort)), FRIT_INT64);
    return gives_positions(sort) ? positions : gather_along(x, positions, axis);
}

const RoutineRules sort_rules = {.check = check, .call = call, .derive = derive, .lower = lower};
