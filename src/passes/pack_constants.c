/* A constant is followed through reshapes and transposes for as long as each has one use. The last
 * of them is then all that the program needs of it, so to store that instead takes no more memory.
 */
#include "passes/pack_constants.h"

#include "base/integer.h"
#include "ir/graph/build.h"
#include "ir/graph/layout.h"
#include "ir/target.h"

#include <string.h>

enum {
    /* A smaller one, such as a layer of 64 by 64, stays in the first-level cache in any order. */
    LEAST_PANELLED_BYTES = 32 << 10,
    /* While a constant is put in another order, it is in memory twice. For `x @ w.T` with a
     * captured table of 500 MB, that costs more than reading it as it lies. */
    LARGEST_REORDER_BYTES = 64 << 20,
    MOST_DIGITS = 64, /* since each is at least 2 */
};

/* A digit of a view's row-major position, and how far it moves in the constant. */
typedef struct SourceDigit {
    int64_t size, stride;
} SourceDigit;

/* Where a view's elements lie. The digits are the lowest first, and no two could be one. */
typedef struct Arrangement {
    const Node *constant;
    SourceDigit digits[MOST_DIGITS];
    int count;
} Arrangement;

typedef struct ConstantFacts {
    Arrangement *arrangement; /* NULL unless the node is the last view of a constant */
    int right_uses;           /* as the right operand of a dot */
    bool is_needed_whole;     /* by a dot or a loop */
    int64_t panel;            /* the columns of each, if it is to be stored anew; otherwise 0 */
} ConstantFacts;

static void append_digit(Arrangement *a, SourceDigit digit) {
    SourceDigit *last = a->count ? &a->digits[a->count - 1] : NULL;
    if (last && last->size * last->stride == digit.stride)
        last->size *= digit.size;
    else if (digit.size > 1)
        a->digits[a->count++] = digit;
}

/* Appends the digits of `from` that run from `unit` to `unit * size`, if there are such. */
static bool append_digits(Arrangement *a, const Arrangement *from, int64_t unit, int64_t size) {
    int64_t low = 1;
    for (const SourceDigit *f = from->digits; f < from->digits + from->count; low *= f++->size) {
        int64_t begin = max64(low, unit);
        int64_t end = min64(low * f->size, unit * size);
        if (begin >= end)
            continue;
        if (begin % low || end % begin || low * f->size % end)
            return false;
        append_digit(a, (SourceDigit){end / begin, f->stride * (begin / low)});
    }
    return true;
}

/* False if an axis would cut across a digit, as in the transpose of x.T.reshape(x.shape). */
static bool permute(Arrangement *a, const Shape *shape, const int *permutation) {
    Arrangement result = {.constant = a->constant};
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        int from = permutation[axis];
        int64_t unit = axes_elements(shape, all_axes(shape->rank) & ~all_axes(from + 1));
        if (!append_digits(&result, a, unit, shape->dims[from]))
            return false;
    }
    *a = result;
    return true;
}

static int64_t source_offset(const Arrangement *a, int64_t position) {
    int64_t offset = 0;
    for (const SourceDigit *f = a->digits; f < a->digits + a->count; position /= f++->size)
        offset += position % f->size * f->stride;
    return offset;
}

/* Any array as a batch of matrices. */
static Shape as_matrices(const Node *node) {
    const Shape *shape = &node->type.shape;
    int64_t columns = shape->dims[shape->rank - 1];
    int64_t depth = shape->rank > 1 ? shape->dims[shape->rank - 2] : 1;
    return FRIT_SHAPE(node_elements(node) / depth / columns, depth, columns);
}

static bool lies_in_panels(const Node *node, Arrangement a, int64_t panel) {
    const int64_t *dims = as_matrices(node).dims;
    Shape cut = FRIT_SHAPE(dims[0], dims[1], dims[2] / panel, panel);
    return dims[2] % panel == 0 && permute(&a, &cut, (int[]){0, 2, 1, 3}) && a.count == 1;
}

static int64_t choose_panel(const Node *node, const ConstantFacts *facts, bool for_panels) {
    const Arrangement *a = facts->arrangement;
    int64_t bytes = (int64_t)type_bytes(&node->type);
    int64_t line = CACHE_LINE / dtype_size(node->type.dtype);
    int64_t columns = as_matrices(node).dims[2];
    int64_t panel = for_panels && bytes >= LEAST_PANELLED_BYTES ? min64(line, columns) : columns;
    bool has_whole_lines = a->digits[0].stride == 1 && a->digits[0].size % line == 0;
    bool will_do = lies_in_panels(node, *a, panel) || (has_whole_lines && !facts->is_needed_whole);
    Arrangement row = {0};
    bool can_copy = bytes <= LARGEST_REORDER_BYTES && append_digits(&row, a, 1, columns);
    return can_copy && !will_do ? panel : 0;
}

static void note_node(Arena *arena, ConstantFacts *facts, const int *uses, const Node *node) {
    Arrangement **own = &facts[node->id].arrangement;
    if (node->op == OP_CONSTANT && node->constant.block) {
        *own = NEW(arena, Arrangement);
        **own = (Arrangement){node, {{node_elements(node), 1}}, 1};
    }
    for (int i = 0; i < node->operand_count; i++) {
        const Node *x = node->operands[i];
        ConstantFacts *operand = &facts[x->id];
        operand->right_uses += node->op == OP_DOT && i == 1;
        operand->is_needed_whole |= node->op == OP_DOT || node->op == OP_LOOP;
        if (operand->arrangement && uses[x->id] == 1 &&
            (node->op == OP_RESHAPE ||
             (node->op == OP_TRANSPOSE &&
              permute(operand->arrangement, &x->type.shape, node->transpose.permutation)))) {
            *own = operand->arrangement;
            operand->arrangement = NULL;
        }
    }
}

/* Zeros fill out the last panel. */
static void copy_panels(Arena *arena, const Arrangement *a, const int64_t *dims, int64_t panel,
                        char *to) {
    Arena before = *arena;
    static const char zero[sizeof(Scalar)];
    int size = dtype_size(a->constant->type.dtype);
    const char *from = a->constant->constant.data;
    int64_t *down = NEW_ARRAY(arena, int64_t, dims[0] * dims[1]);
    int64_t *across = NEW_ARRAY(arena, int64_t, dims[2]);
    for (int64_t row = 0; row < dims[0] * dims[1]; row++)
        down[row] = source_offset(a, row * dims[2]) * size;
    for (int64_t column = 0; column < dims[2]; column++)
        across[column] = source_offset(a, column) * size;
    for (const int64_t *rows = down; rows < down + dims[0] * dims[1]; rows += dims[1])
        for (int64_t first = 0; first < dims[2]; first += panel)
            for (int64_t k = 0; k < dims[1]; k++)
                for (int64_t j = first; j < first + panel; j++, to += size)
                    memcpy(to, j < dims[2] ? from + rows[k] + across[j] : zero, (size_t)size);
    arena_rewind(arena, before);
}

/* The node's value, as a view of a new constant. */
static Node *repack(Arena *arena, Graph *graph, const Node *node, const ConstantFacts *facts) {
    Shape matrices = as_matrices(node);
    const int64_t *dims = matrices.dims;
    int64_t panels = ceil_div(dims[2], facts->panel);
    Shape padded = node->type.shape;
    int last = padded.rank - 1;
    padded.dims[last] = panels * facts->panel;
    Shape cut = dims[0] > 1 ? FRIT_SHAPE(dims[0], panels, dims[1], facts->panel)
                            : FRIT_SHAPE(panels, dims[1], facts->panel);
    Type type = {node->type.dtype, panels > 1 ? cut : padded};
    SharedBlock *block = NULL;
    char *data = arena_alloc_to_share(arena, type_bytes(&type), &block);
    copy_panels(arena, facts->arrangement, dims, facts->panel, data);
    Node *x = build_shared_constant(graph, type, data, block);
    if (panels > 1)
        x = build_reshape(build_swap(x, cut.rank - 3, cut.rank - 2), padded);
    return slice_along(x, last, 0, dims[2]);
}

bool pack_constants(Arena *arena, const Graph *graph, bool makes_panels, Graph *copy) {
    const int *uses = graph_count_uses(arena, graph);
    ConstantFacts *facts = NEW_ARRAY(arena, ConstantFacts, graph->nodes.count);
    VEC_EACH (node, graph->nodes)
        if (uses[(*node)->id])
            note_node(arena, facts, uses, *node);
    bool changes = false;
    for (int id = 0; id < graph->nodes.count; id++) {
        if (facts[id].arrangement)
            facts[id].panel = choose_panel(graph->nodes.items[id], &facts[id],
                                           makes_panels && facts[id].right_uses == uses[id]);
        changes |= facts[id].panel > 0;
    }
    if (!changes)
        return false;

    Node **copies = NEW_ARRAY(arena, Node *, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        copy->location = node->location;
        if (facts[id].panel)
            copies[id] = repack(arena, copy, node, &facts[id]);
        else if (uses[id])
            copies[id] = graph_clone(copy, node, node_copied_operands(arena, node, copies));
        stop_if_failed(arena, copy);
    }
    graph_copy_results(arena, copy, graph, copies);
    return true;
}
