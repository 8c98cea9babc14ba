/* Layout selection for the matrix of a product with a vector. Such a product is bound by reading
 * the matrix, so `x @ w` and its gradient `x.T @ g` should read one array, with long rows.
 *
 * A transpose that would be summed along its rows is dropped. A narrow matrix that many steps of a
 * loop multiply by, as the 1000 x 25 data of a regression, is transposed once before the loop. Sums
 * down its columns are fast in either layout, and use the copy only if it is there. */
#include "ir/graph/build.h"
#include "ir/graph/layout.h"
#include "ir/graph/region.h"
#include "passes/simplify/rewrite.h"

enum {
    /* Rows of 25 end in a short vector, and folding each costs as much as its products. Those of up
     * to 8 are left to be unrolled. */
    SHORTEST_NARROW_ROW = 9,
    LONGEST_NARROW_ROW = 63,
    LEAST_NARROW_ROWS = 128,      /* or else the transpose's rows would be short too */
    LARGEST_COPY_BYTES = 4 << 20, /* main memory is too slow for the layout to matter */
    LEAST_STEPS = 16,             /* that repay the copy */
};

static bool is_narrow(const Node *matrix) {
    const int64_t *dims = matrix->type.shape.dims + node_rank(matrix) - 2;
    return dims[0] >= LEAST_NARROW_ROWS && dims[1] >= SHORTEST_NARROW_ROW &&
           dims[1] <= LONGEST_NARROW_ROW && type_bytes(&matrix->type) <= LARGEST_COPY_BYTES &&
           matrix->op != OP_BROADCAST;
}

/* The matrix transposed outside the loops that it does not vary in, or NULL if they take too few
 * steps. Work never leaves a branch. A barrier keeps the transpose from being sunk again. */
static Node *transposed_before_loops(Simplifier *s, Node *matrix, bool may_make) {
    Scope *here = s->simple->scope;
    Scope *home = here;
    double steps = 1;
    for (; home != matrix->scope && ((Region *)home)->capacity != 1; home = home->outer) {
        int64_t capacity = ((Region *)home)->capacity;
        steps *= (double)(capacity == UNBOUNDED ? LEAST_STEPS : capacity);
    }
    if (steps < LEAST_STEPS)
        return NULL;
    while (s->transposed.count <= matrix->id)
        (void)VEC_PUSH(s->arena, s->transposed, NULL);
    Node **copy = &s->transposed.items[matrix->id];
    if (*copy && (*copy)->scope == home)
        return *copy;
    if (!may_make)
        return NULL;
    int last = node_rank(matrix) - 1;
    s->simple->scope = home;
    *copy = built(s, build_unary(OP_BARRIER, move_axis(matrix, last, last - 1)));
    s->simple->scope = here;
    return *copy;
}

Oriented orient(Simplifier *s, Node *matrix, bool sums_rows) {
    if (swaps_matrix_axes(matrix) && (sums_rows || is_narrow(matrix->operands[0]))) {
        matrix = matrix->operands[0];
        sums_rows = !sums_rows;
    }
    Node *copy = is_narrow(matrix) ? transposed_before_loops(s, matrix, sums_rows) : NULL;
    return copy ? (Oriented){copy, !sums_rows} : (Oriented){matrix, sums_rows};
}
