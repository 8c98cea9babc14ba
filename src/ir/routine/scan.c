/* Prefix scans along one axis. The linear one, which has factors and terms, is there because the
 * derivative of a running product is one, and so is its own. */
#include "base/integer.h"
#include "ir/graph/formula.h"
#include "ir/graph/layout.h"
#include "ir/routine/routine.h"

enum {
    LONGEST_UNROLLED = 7,     /* elements, which one round covers */
    BLOCK_BYTES = 64,         /* a GPU scans a cache line in rounds */
    SHARED_BLOCK = 1 << 14,   /* elements of a long row that one thread scans */
    LEAST_SHARING_TEAM = 4,   /* threads for each row. Fewer lose what a second pass costs. */
    LEAST_PART_COLUMNS = 256, /* so that two parts seldom write to one cache line */
    ELEMENT_CYCLES = 3,       /* the latency of an addition */
};

/* The operands of a scan. Of a stretch of the axis, they are what it does to the total before it.
 */
typedef struct ScanTerms {
    Node *factors; /* NULL unless it is linear */
    Node *terms;
} ScanTerms;

static Node *build(ScanMode mode, ScanTerms x, int axis) {
    if (!x.terms)
        return NULL;
    int skipped = mode != SCAN_LINEAR;
    return build_node(&(Node){.op = OP_SCAN, .routine = {.axis = axis, .mode = (int)mode}},
                      x.terms->type, (Node *[]){x.factors, x.terms} + skipped, 2 - skipped);
}

/* Integers are scanned as int64. For that, a uint64 is compared with its first bit inverted. */
Node *build_scan(ScanMode mode, Node *x, int axis) {
    if (!x || node_is_inexact(x))
        return build(mode, (ScanTerms){.terms = x}, axis);
    frit_dtype dtype = x->type.dtype;
    Node *wide = build_cast(x, FRIT_INT64);
    if (dtype != FRIT_UINT64 || mode == SCAN_ADD || mode == SCAN_MUL)
        return build_cast(build(mode, (ScanTerms){.terms = wide}, axis), dtype);
    Node *bit = build_like(wide, (double)INT64_MIN);
    Node *scan = build(mode, (ScanTerms){.terms = build_binary(OP_XOR, wide, bit)}, axis);
    return build_cast(build_binary(OP_XOR, scan, bit), dtype);
}

Node *build_linear_scan(Node *factors, Node *terms, int axis) {
    return build(SCAN_LINEAR, (ScanTerms){factors, terms}, axis);
}

static ScanMode mode_of(const Node *scan) {
    return (ScanMode)scan->routine.mode;
}

static int64_t columns_of(const Node *scan) {
    return axes_elements(&scan->type.shape, ~all_axes(scan->routine.axis + 1));
}

static const char *check(const Node *scan) {
    bool is_linear = mode_of(scan) == SCAN_LINEAR;
    if (scan->operand_count != 1 + is_linear)
        return "the number of operands is wrong";
    for (int i = 0; i < scan->operand_count; i++)
        if (!type_equal(&scan->operands[i]->type, &scan->type))
            return "the operands must have the type of the result";
    bool fits = node_is_float(scan) || (scan->type.dtype == FRIT_INT64 && !is_linear);
    return fits ? NULL : "not defined for this element type";
}

static NativeCall call(const Node *scan) {
    int64_t columns = columns_of(scan);
    double rows = (double)scan->type.shape.dims[scan->routine.axis];
    return (NativeCall){NATIVE(scan), .job.width = columns,
                        .cycles = rows * (double)max64(columns, ELEMENT_CYCLES)};
}

/* ---- Derivatives ---- */

/* `x` moved along an axis, with the filler in the places that that leaves. */
static Node *moved(Node *x, double filler, int axis, int64_t delay) {
    return x ? frame_along(x, scalar_from_double(x->type.dtype, filler), axis, -delay,
                           x->type.shape.dims[axis])
             : NULL;
}

/* A running extreme follows the latest element that equals it. */
static Node *derive_extreme(Node *scan, Node *tangent) {
    int axis = scan->routine.axis;
    Node *x = scan->operands[0];
    Node *places = build_iota(scan->graph, (Type){FRIT_INT64, scan->type.shape}, axis);
    Node *chosen = masked(either(equal(x, scan), is_nan(x)), places);
    return gather_along(tangent, build_scan(SCAN_MAX, chosen, axis), axis);
}

static Node *derive(Node *scan, Node **tangents) {
    int axis = scan->routine.axis;
    ScanMode mode = mode_of(scan);
    if (mode == SCAN_ADD || !node_elements(scan))
        return mode == SCAN_ADD ? build_scan(mode, tangents[0], axis) : NULL;
    if (mode == SCAN_MAX || mode == SCAN_MIN)
        return derive_extreme(scan, tangents[0]);
    Node *terms = mode == SCAN_LINEAR ? tangents[1] : NULL;
    if (tangents[0])
        terms = combine_optional(OP_ADD, terms,
                                 multiply(tangents[0], moved(scan, mode == SCAN_MUL, axis, 1)));
    return build_linear_scan(scan->operands[0], terms, axis);
}

/* The same scan, from the other end. */
static Node *transpose(const Node *scan, Node *cotangent) {
    int axis = scan->routine.axis;
    if (!node_elements(scan))
        return cotangent;
    ScanTerms x = {.terms = reverse_along(cotangent, axis)};
    if (mode_of(scan) == SCAN_LINEAR)
        x.factors = moved(reverse_along(scan->operands[0], axis), 0, axis, 1);
    return reverse_along(build(mode_of(scan), x, axis), axis);
}

/* ---- Lowering ---- */

static Op combining_op(ScanMode mode) {
    static const Op ops[] = {OP_ADD, OP_MUL, OP_MAX, OP_MIN, OP_ADD};
    return ops[mode];
}

/* Adding -0 changes nothing, whereas adding 0 changes -0. */
static ScanTerms delayed(ScanMode mode, ScanTerms x, int axis, int64_t delay, int64_t length) {
    frit_dtype dtype = frit_value_dtype(x.terms);
    Op op = combining_op(mode);
    Scalar neutral = op == OP_ADD ? scalar_from_double(dtype, -0.0) : op_identity(op, dtype);
    return (ScanTerms){frame_along(x.factors, op_identity(OP_MUL, dtype), axis, -delay, length),
                       frame_along(x.terms, neutral, axis, -delay, length)};
}

/* A factor may be infinite, or a product of factors overflow, where there is nothing to multiply.
 */
static ScanTerms followed_by(ScanMode mode, ScanTerms a, ScanTerms b) {
    if (mode != SCAN_LINEAR)
        return (ScanTerms){.terms = build_binary(combining_op(mode), a.terms, b.terms)};
    Node *carried = build_select(is_zero(a.terms), a.terms, multiply(b.factors, a.terms));
    return (ScanTerms){multiply(a.factors, b.factors), add(carried, b.terms)};
}

static ScanTerms reshaped(ScanTerms x, Shape shape) {
    return (ScanTerms){build_reshape(x.factors, shape), build_reshape(x.terms, shape)};
}

/* A Hillis-Steele scan of radix four: each round multiplies the number of elements that a result
 * covers by four, or by up to seven if that saves a last round. */
static ScanTerms scan_in_rounds(ScanMode mode, ScanTerms x, int axis, int64_t extent) {
    for (int64_t reach = 1; reach < extent;) {
        int64_t further = extent <= LONGEST_UNROLLED * reach ? extent : 4 * reach;
        ScanTerms covered = x;
        for (int64_t delay = reach; delay < further; delay += reach)
            x = followed_by(mode, delayed(mode, covered, axis, delay, extent), x);
        reach = further;
    }
    return x;
}

static ScanTerms scan_whole(ScanMode mode, ScanTerms x, int axis, int64_t extent, bool calls) {
    if (!calls || extent <= LONGEST_UNROLLED)
        return scan_in_rounds(mode, x, axis, extent);
    return (ScanTerms){build_scan(SCAN_MUL, x.factors, axis), build(mode, x, axis)};
}

/* Along the middle axis of three. Each block is scanned on its own, and then takes the running
 * total of the blocks before it, so the work is linear. */
static ScanTerms scan_in_blocks(ScanMode mode, ScanTerms x, int64_t block, bool calls) {
    Shape shape = frit_value_shape(x.terms);
    int64_t blocks = ceil_div(shape.dims[1], block);
    if (!x.terms || blocks <= 4)
        return scan_whole(mode, x, 1, shape.dims[1], calls);
    Shape cut = FRIT_SHAPE(shape.dims[0], blocks, block, shape.dims[2]);
    ScanTerms own = reshaped(delayed(mode, x, 1, 0, blocks * block), cut);
    own = scan_whole(mode, own, 2, block, calls);
    ScanTerms totals = reshaped(delayed(mode, own, 2, 1 - block, 1), shape_without(&cut, 1U << 2));
    totals = delayed(mode, scan_in_blocks(mode, totals, block, calls), 1, 1, blocks);
    totals = (ScanTerms){spread(totals.factors, cut, 1U << 2), spread(totals.terms, cut, 1U << 2)};
    x = reshaped(followed_by(mode, totals, own),
                 FRIT_SHAPE(shape.dims[0], blocks * block, shape.dims[2]));
    return delayed(mode, x, 1, 0, shape.dims[1]);
}

static Node *lower(Node *scan, int threads) {
    int axis = scan->routine.axis;
    ScanMode mode = mode_of(scan);
    ScanTerms x = {mode == SCAN_LINEAR ? scan->operands[0] : NULL,
                   scan->operands[scan->operand_count - 1]};
    Shape lines = FRIT_SHAPE(routine_rows(scan), scan->type.shape.dims[axis], columns_of(scan));
    if (lines.dims[1] <= LONGEST_UNROLLED)
        return scan_in_rounds(mode, x, axis, lines.dims[1]).terms;
    int64_t team = threads / lines.dims[0];
    int64_t parts = min64(team, lines.dims[2] / LEAST_PART_COLUMNS);
    if (threads && (parts > 1 || team < LEAST_SHARING_TEAM || lines.dims[1] <= 4L * SHARED_BLOCK))
        return routine_in_parts(scan, parts);
    int64_t block = threads ? SHARED_BLOCK : BLOCK_BYTES / dtype_size(scan->type.dtype);
    x = scan_in_blocks(mode, reshaped(x, lines), block, threads > 0);
    return build_reshape(x.terms, scan->type.shape);
}

const RoutineRules scan_rules = {check, call, derive, transpose, lower, .has_inner_batch = true};
