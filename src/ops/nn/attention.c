/* Attention: two batched dots around a softmax.
 *
 * The scores of a long sequence are never whole. A scan takes the queries a block at a time, and
 * its derivatives work each block's scores out again, so memory is linear in the lengths. */
#include "ir/graph/stand_in.h"
#include "ops/nn/nn.h"

#include <frit/control.h>

enum {
    BLOCK_QUERIES = 128,
    /* When queries see only a band of the keys, this many scans each take just the keys that they
     * need. For causal attention that skips 3/4 of the masked scores. More would cost code. */
    MOST_SEGMENTS = 4,
};

/* Every array has these axes, and an extent of 1 along those that it is broadcast over. */
enum { BATCH, KEY_HEADS, GROUP, ROWS, COLUMNS, RANK };

/* The arrays that have a row for each query. The first two may have a column for each key, and the
 * last two bound the keys that a query sees. Any but the queries may be NULL. */
enum { BIAS, MASK, QUERIES, FIRST_KEY, LAST_KEY, PART_COUNT };

typedef struct Attention {
    Node *parts[PART_COUNT];
    Node *keys;
    Node *values;
    Node *scale;
    int64_t first_key;     /* the position of the first of `keys` in the whole sequence */
    int64_t before, after; /* how far from its own position a query may see */
} Attention;

static int64_t extent(const Node *x, int axis) {
    return x->type.shape.dims[axis];
}

/* ---- One block ---- */

static Node *is_ordered(Node *a, Node *b, Shape shape) {
    return less_equal(build_broadcast(a, shape), build_broadcast(b, shape));
}

static Node *key_positions(const Attention *a, const Node *bound) {
    Type type = {bound->type.dtype, FRIT_SHAPE(extent(a->keys, ROWS))};
    return offset_by(build_iota(bound->graph, type, 0), (double)a->first_key);
}

/* NULL if every query sees every key. A bias of -inf hides a key as a mask does. */
static Node *visible(const Attention *a, Shape shape) {
    Node *first = a->parts[FIRST_KEY];
    Node *last = a->parts[LAST_KEY];
    Node *seen = build_broadcast(a->parts[MASK], shape);
    if (a->parts[BIAS]) {
        Node *bias = a->parts[BIAS];
        seen = combine_optional(
            OP_AND, seen, build_broadcast(not_equal(bias, build_like(bias, -INFINITY)), shape));
    }
    if (first)
        seen = combine_optional(OP_AND, seen, is_ordered(first, key_positions(a, first), shape));
    if (last)
        seen = combine_optional(OP_AND, seen, is_ordered(key_positions(a, last), last, shape));
    return seen;
}

static Node *for_each_head(Node *shared, const Node *queries) {
    Shape shape = frit_value_shape(shared);
    shape.dims[GROUP] = frit_value_shape(queries).dims[GROUP];
    return build_broadcast(shared, shape);
}

static Node *scaled_products(const Attention *a, Node *queries, Node *keys) {
    Node *products = build_dot(queries, build_matrix_transpose(for_each_head(keys, queries)));
    return multiply(products, build_broadcast(a->scale, frit_value_shape(products)));
}

/* What a query does not see has a weight of 0, but 0 times NaN or an infinity is NaN. So products
 * with weights, and with their derivatives, take this in place of their other factor. */
static Node *finite_part(Node *x) {
    return differentiated_as(masked(is_finite(x), x), x);
}

/* Adds back the infinities and NaNs that finite_part removed from the values, for each query that
 * sees one of them. */
static Node *restore_non_finite(Node *result, Node *values, Node *seen) {
    Shape shape = frit_value_shape(result);
    Node *is_taken = is_not(is_finite(values));
    Node *taken = build_reduce(OP_ADD, masked(is_taken, values), 1U << ROWS);
    Node *by_key =
        keep_axes(build_reduce(OP_MAX, is_taken, 1U << COLUMNS), values->type.shape, 1U << COLUMNS);
    Node *meets = both(seen, build_broadcast(build_matrix_transpose(by_key), seen->type.shape));
    Node *is_hit = spread(build_reduce(OP_MAX, meets, 1U << COLUMNS), shape, 1U << COLUMNS);
    taken = build_broadcast(keep_axes(taken, values->type.shape, 1U << ROWS), shape);
    return differentiated_as(build_select(is_hit, add(result, taken), result), result);
}

static Node *attend(const Attention *a) {
    Node *queries = a->parts[QUERIES];
    if (!queries || queries->graph->status)
        return NULL;
    Node *scores = scaled_products(a, queries, a->keys);
    Shape shape = frit_value_shape(scores);
    Node *seen = visible(a, shape);
    if (!seen)
        return build_dot(softmax_or_zeros(scores, 1U << COLUMNS),
                         for_each_head(a->values, queries));

    scores =
        differentiated_as(scores, scaled_products(a, finite_part(queries), finite_part(a->keys)));
    if (a->parts[BIAS])
        scores = add(scores, build_broadcast(a->parts[BIAS], shape));
    scores = build_select(seen, scores, build_like(scores, -INFINITY));
    Node *result = build_dot(softmax_or_zeros(scores, 1U << COLUMNS),
                             for_each_head(finite_part(a->values), queries));
    return restore_non_finite(result, a->values, seen);
}

/* ---- Many blocks ---- */

/* `count` blocks of `size` queries, from `start` on. The last may run past the end. */
typedef struct AttentionSegment {
    int64_t start;
    int64_t count;
    int64_t size;
} AttentionSegment;

static bool varies_along(const Node *part, int axis) {
    return part && extent(part, axis) != 1;
}

static void narrow_keys(Attention *a, int64_t start, int64_t end) {
    a->first_key = start;
    a->keys = slice_along(a->keys, ROWS, start, end - start);
    a->values = slice_along(a->values, ROWS, start, end - start);
    for (int part = BIAS; part <= MASK; part++)
        if (varies_along(a->parts[part], COLUMNS))
            a->parts[part] = slice_along(a->parts[part], COLUMNS, start, end - start);
}

/* The segment's rows of `x`, filled out with zeros, as blocks along a new first axis. */
static Node *cut_into_blocks(Node *x, AttentionSegment segment) {
    int64_t rows = segment.count * segment.size;
    int64_t present = min64(rows, extent(x, ROWS) - segment.start);
    Shape cut = FRIT_SHAPE(extent(x, BATCH), extent(x, KEY_HEADS), extent(x, GROUP), segment.count,
                           segment.size, extent(x, COLUMNS));
    x = pad_along(slice_along(x, ROWS, segment.start, present), 0, ROWS, 0, rows);
    return frit_moveaxis(build_reshape(x, cut), FRIT_AXES(ROWS), FRIT_AXES(0));
}

static Node *join_blocks(Node *blocks, int64_t rows) {
    if (!blocks)
        return NULL;
    Shape shape = shape_without(&blocks->type.shape, 1U << 0);
    shape.dims[ROWS] *= extent(blocks, 0);
    Node *joined = build_reshape(frit_moveaxis(blocks, FRIT_AXES(0), FRIT_AXES(ROWS)), shape);
    return slice_along(joined, ROWS, 0, rows);
}

static Node *attend_segment(Attention a, AttentionSegment segment) {
    Graph *graph = a.keys->graph;
    int64_t keys = extent(a.keys, ROWS);
    int64_t end =
        min64(segment.start + segment.count * segment.size, extent(a.parts[QUERIES], ROWS));
    narrow_keys(&a, clamp64(segment.start - a.before, 0, keys), min64(end + a.after, keys));

    frit_region *scan = frit_scan_begin(graph, segment.count, false, NULL, 0);
    for (int part = 0; part < PART_COUNT; part++)
        if (varies_along(a.parts[part], ROWS))
            a.parts[part] = frit_scan_element(scan, cut_into_blocks(a.parts[part], segment));
    frit_region *checkpoint = frit_checkpoint_begin(graph);
    Node *blocks = attend(&a);
    frit_checkpoint_end(checkpoint, &blocks, 1);
    frit_scan_end(scan, NULL, &blocks, 1);
    return join_blocks(blocks, end - segment.start);
}

static Node *attend_by_blocks(const Attention *a) {
    int64_t queries = extent(a->parts[QUERIES], ROWS);
    int64_t blocks = ceil_div(queries, BLOCK_QUERIES);
    int64_t size = ceil_div(queries, blocks);
    bool is_banded = a->before < queries || a->after < extent(a->keys, ROWS);
    int count = is_banded ? (int)min64(blocks, MOST_SEGMENTS) : 1;
    Node *results[MOST_SEGMENTS];
    for (int i = 0; i < count; i++) {
        int64_t first = blocks * i / count;
        int64_t next = blocks * (i + 1) / count;
        results[i] = attend_segment(*a, (AttentionSegment){first * size, next - first, size});
    }
    return frit_concat(results, count, ROWS);
}

/* ---- The caller's arrays ---- */

typedef struct Sizes {
    int64_t batch, queries, keys, heads, key_heads, depth, value_depth;
} Sizes;

/* [batch, length, heads, depth], for an array of rank 3 or 4. */
static Shape with_batch(const Node *x) {
    const int64_t *dims = x->type.shape.dims;
    return node_rank(x) == 4 ? x->type.shape : FRIT_SHAPE(1, dims[0], dims[1], dims[2]);
}

static bool measure(const OpCall *call, Sizes *sizes) {
    if (!call->graph)
        return false;
    Node *const *given = call->operands;
    int rank = node_rank(given[0]);
    if (!call_require(call,
                      (rank == 3 || rank == 4) && node_rank(given[1]) == rank &&
                          node_rank(given[2]) == rank,
                      FRIT_ERROR_VALUE,
                      "query, key and value must be [batch, length, heads, depth], or all lack the "
                      "batch"))
        return false;
    Shape query = with_batch(given[0]);
    Shape key = with_batch(given[1]);
    Shape value = with_batch(given[2]);
    *sizes = (Sizes){query.dims[0], query.dims[1], key.dims[1],  query.dims[2],
                     key.dims[2],   query.dims[3], value.dims[3]};
    value.dims[3] = key.dims[3];
    return call_require(call, key.dims[0] == sizes->batch && key.dims[3] == sizes->depth,
                        FRIT_ERROR_VALUE, "query and key must have one batch size and depth") &&
           call_require(call, shape_equal(&key, &value), FRIT_ERROR_VALUE,
                        "key and value may differ only in depth") &&
           call_require(call, sizes->key_heads && sizes->heads % sizes->key_heads == 0,
                        FRIT_ERROR_VALUE, "the key heads must divide the query heads");
}

static bool is_lengths(const Node *lengths, const Sizes *sizes) {
    return !lengths || (dtype_is(lengths->type.dtype, KIND_INTEGER) && node_rank(lengths) <= 1 &&
                        node_elements(lengths) == sizes->batch);
}

static bool check_options(const OpCall *call, const frit_attention_options *options,
                          const Sizes *sizes) {
    Shape scores = FRIT_SHAPE(sizes->batch, sizes->heads, sizes->queries, sizes->keys);
    return call_require(call, !options->scale || !node_rank(options->scale), FRIT_ERROR_VALUE,
                        "the scale must be a scalar") &&
           call_require(call, !options->mask || options->mask->type.dtype == FRIT_BOOL,
                        FRIT_ERROR_TYPE, "the mask must be bools") &&
           call_require(call, !options->bias || options->bias->type.dtype != FRIT_BOOL,
                        FRIT_ERROR_TYPE, "the bias is bools: pass them as the mask") &&
           call_require(call,
                        is_lengths(options->query_lengths, sizes) &&
                            is_lengths(options->key_lengths, sizes),
                        FRIT_ERROR_VALUE, "lengths must be one integer for each of the batch") &&
           call_require(call, !options->is_local || (options->before >= 0 && options->after >= 0),
                        FRIT_ERROR_VALUE, "the local window's sizes must be at least 0") &&
           (!options->bias || call_broadcast(call, options->bias, scores)) &&
           (!options->mask || call_broadcast(call, options->mask, scores));
}

static Node *by_heads(Node *x, const Sizes *sizes) {
    if (!x)
        return NULL;
    Shape own = with_batch(x);
    Shape split = FRIT_SHAPE(own.dims[0], own.dims[1], sizes->key_heads,
                             own.dims[2] / sizes->key_heads, own.dims[3]);
    return frit_moveaxis(build_reshape(x, split), FRIT_AXES(1), FRIT_AXES(ROWS));
}

/* A bias or mask, or NULL. It stays as small as it is, since a loop's operands are stored. */
static Node *like_scores(Node *x, const Sizes *sizes) {
    if (!x)
        return NULL;
    int64_t dims[] = {1, 1, 1, 1};
    for (int axis = 0; axis < node_rank(x); axis++)
        dims[4 - node_rank(x) + axis] = extent(x, axis);
    int64_t key_heads = dims[1] == 1 ? 1 : sizes->key_heads;
    return build_reshape(x, FRIT_SHAPE(dims[0], key_heads, dims[1] / key_heads, dims[2], dims[3]));
}

/* Lengths from 0 to `most`, for each of the batch. */
static Node *clamp_lengths(Node *lengths, int64_t most, Type type) {
    Node *wide = build_reshape(build_cast(lengths, FRIT_INT64),
                               FRIT_SHAPE(node_elements(lengths), 1, 1, 1, 1));
    wide = frit_clip(wide, zeros_like(wide), build_like(wide, (double)most));
    return build_broadcast(build_cast(wide, type.dtype), type.shape);
}

/* Causality, the local window and the lengths all come down to a range of keys for each query. */
static void bound_keys(Attention *a, Graph *graph, const frit_attention_options *options,
                       const Sizes *sizes) {
    a->before = options->is_local ? min64(options->before, sizes->queries) : sizes->queries;
    a->after = options->is_local ? min64(options->after, sizes->keys) : sizes->keys;
    if (options->is_causal)
        a->after = 0;
    bool has_lengths = options->query_lengths || options->key_lengths;
    Type type = {position_dtype(sizes->queries + sizes->keys),
                 FRIT_SHAPE(has_lengths ? sizes->batch : 1, 1, 1, sizes->queries, 1)};
    Node *own = build_iota(graph, type, ROWS);
    Node *last = offset_by(own, (double)a->after);
    if (options->key_lengths)
        last = smaller(last, offset_by(clamp_lengths(options->key_lengths, sizes->keys, type), -1));
    if (options->query_lengths)
        last = build_select(less(own, clamp_lengths(options->query_lengths, sizes->queries, type)),
                            last, build_like(last, -1));
    if (a->before < sizes->queries)
        a->parts[FIRST_KEY] = offset_by(own, (double)-a->before);
    if (a->after < sizes->keys || has_lengths)
        a->parts[LAST_KEY] = last;
}

frit_value *frit_dot_product_attention(frit_value *query, frit_value *key, frit_value *value,
                                       const frit_attention_options *options) {
    static const frit_attention_options defaults = {0};
    options = options ? options : &defaults;
    Node *operands[] = {query,
                        key,
                        value,
                        options->bias,
                        options->mask,
                        options->scale,
                        options->query_lengths,
                        options->key_lengths};
    OpCall call = call_begin_optional("dot_product_attention", operands, 3, COUNT_OF(operands));
    Sizes sizes;
    if (!measure(&call, &sizes) || !check_options(&call, options, &sizes))
        return NULL;

    frit_dtype dtype = common_float_dtype(operands, 3);
    Node *usual_scale = frit_float(call.graph, 1 / sqrt((double)max64(sizes.depth, 1)));
    Attention a = {.parts = {[BIAS] = like_scores(convert(&call, options->bias, dtype), &sizes),
                             [MASK] = like_scores(options->mask, &sizes),
                             [QUERIES] = by_heads(build_cast(query, dtype), &sizes)},
                   .keys = by_heads(build_cast(key, dtype), &sizes),
                   .values = by_heads(build_cast(value, dtype), &sizes),
                   .scale = convert(&call, options->scale ? options->scale : usual_scale, dtype)};
    bound_keys(&a, call.graph, options, &sizes);
    if (call.graph->status)
        return NULL;
    bool is_long = min64(sizes.queries, sizes.keys) > BLOCK_QUERIES;
    Node *result = is_long ? attend_by_blocks(&a) : attend(&a);
    Shape shape = query->type.shape;
    shape.dims[shape.rank - 1] = sizes.value_depth;
    result = build_reshape(frit_moveaxis(result, FRIT_AXES(ROWS), FRIT_AXES(1)), shape);
    return as_made_from(result, operands, 3);
}
