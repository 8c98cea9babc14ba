/* What the ops of frit/primitives.h share. Like the builders, all of it passes NULL along. */
#ifndef FRIT_OPS_PRIMITIVES_PRIMITIVES_H
#define FRIT_OPS_PRIMITIVES_PRIMITIVES_H

#include "ir/graph/region.h"
#include "ops/array/array.h"

#include <frit/primitives.h>

/* ---- elementwise.c ---- */

/* An add, mul, max or min, as XLA has it for any type. */
Node *xla_combine(Op op, Node *a, Node *b);
Node *xla_compare(Node *a, Node *b, frit_xla_relation relation);
/* Whether frit_xla_elementwise has a function of this name. */
bool xla_has_elementwise(const char *name);

/* ---- bits.c ---- */

Node *as_unsigned(Node *x);
/* The bits of `like`'s integer type, throughout its shape. */
Node *bits_like(const Node *like, uint64_t bits);
/* Integers in the total order of floats; any other array itself. */
Node *total_order_keys(Node *x);
Node *count_ones(Node *x);
Node *count_leading_zeros(Node *x);

/* ---- body.c: a caller's function of scalars ----
 *
 * It is traced in a region. Nodes are hash-consed, so an op recognises an idiom by building what it
 * expects from the same parameters, and comparing pointers. Any other body is mapped by vmap. */

typedef struct ScalarBody {
    const OpCall *call;
    frit_xla_body source;
    Region *region;
    Node **parameters; /* while it is open */
    int parameter_count;
    Graph *graph; /* once it is closed */
    NodeVec captures;
} ScalarBody;

/* With two parameters for each of the arrays: side by side if `is_paired`, or else all the first
 * before all the second. False if the call has failed. */
bool body_open(ScalarBody *body, const OpCall *call, frit_xla_body source, Node *const *arrays,
               int count, bool is_paired);
/* A new list of the source's results, which must be scalars with the types of `models`; or one
 * bool, if that is NULL. */
Node **body_trace(const ScalarBody *body, Node *const *arguments, Node *const *models, int count);
void body_close(ScalarBody *body, Node *const *results, int count);
/* A new list of the results at each position of the arguments, which have one shape. */
Node **body_apply(const ScalarBody *body, Node *const *arguments);

/* The call's first operands, combined with as many others by a body. */
typedef struct Combiner {
    ScalarBody body;
    int count;
    /* What a body of one array is: add, sub, mul, max or min, or OP_SELECT if it gives its second
     * argument. For two, max or min if it is that of an argmax or an argmin. Otherwise OP_COUNT. */
    Op op;
} Combiner;

bool combiner_make(Combiner *combiner, const OpCall *call, frit_xla_body source,
                   Node *const *arrays, int count);
/* Replaces `second` with the combination. */
void combine_into(const Combiner *combiner, Node *const *first, Node **second);

/* Whether a reduction or a scatter of this type can combine by the op. */
static inline bool is_monoid(const Combiner *combiner) {
    Op op = combiner->op;
    return combiner->count == 1 && (op == OP_ADD || op == OP_MUL || op == OP_MAX || op == OP_MIN);
}

/* A copy of a caller's list of arrays of one shape, for a call to keep as its operands. */
OpCall call_on_arrays(const char *name, Node *const *arrays, int count);
/* Whether `others` is a list with the element types of the call's operands, and this shape; or any
 * one shape, if that is NULL. */
bool check_partners(const OpCall *call, const char *what, Node *const *others, const Shape *shape);

/* ---- reduce.c ---- */

/* Replaces the arrays with their totals, less the initial values. No axis among them is empty. */
void reduce_arrays(const Combiner *combiner, Node **arrays, AxisSet axes);
/* Replaces the totals with their combinations with the initial scalars. */
void include_initial(const Combiner *combiner, Node *const *initial, Node **totals);

/* ---- product.c ---- */

/* The type that a product is summed in: that of its result, unless an operand's floats are wider.
 */
frit_dtype product_dtype(const Node *a, const Node *b, frit_dtype result);

/* ---- layout.c ---- */

/* Checks the window on an axis of this extent, and finds how many positions it has. */
bool place_window(const OpCall *call, const frit_xla_window *window, int64_t extent,
                  int64_t *positions);
/* `x` dilated along an axis, and then framed: `length` elements, with the first of `x` at `low`. */
Node *pad_axis(Node *x, Node *filler, int axis, int64_t dilation, int64_t low, int64_t length);

/* ---- indexing.c ---- */

/* The windows that a gather or a scatter picks from an array. */
typedef struct PickedWindows {
    Shape array, sizes;       /* of it, and of each window */
    Shape picked;             /* all of them: the result of a gather, or the updates */
    AxisSet within;           /* the axes of `picked` that run along a window */
    AxisSet lanes;            /* those of `starts` that run along a batch axis of the array */
    int along[FRIT_MAX_RANK]; /* by axis of the array, that of `picked` that runs along it; or -1 */
    Node *starts[FRIT_MAX_RANK]; /* int64, with the other axes of `picked`; NULL for 0 */
} PickedWindows;

static inline bool is_whole(const PickedWindows *w, int axis) {
    return w->sizes.dims[axis] == w->array.dims[axis];
}

/* Exactly one of `sizes` and `picked` is given. */
bool describe_windows(const OpCall *call, Node *indices, const frit_xla_indexing *indexing,
                      const Shape *sizes, const Shape *picked, PickedWindows *windows);
/* These two clamp the starts. `combine` is as for scatter_into. */
Node *read_windows(Node *x, const PickedWindows *windows);
Node *write_windows(Op combine, Node *x, const PickedWindows *windows, Node *updates);

/* ---- scatter.c ---- */

/* frit_xla_scatter, once all is checked. It replaces the updates too. */
void scatter_combining(const Combiner *combiner, const PickedWindows *windows, bool is_unique,
                       Node **arrays, Node **updates);

#endif
