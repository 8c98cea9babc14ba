/* Jacobians, as one derivative that is mapped over the standard basis: a lane for each element of
 * the variables in forward mode, or of the results in reverse mode. */
#include "ir/graph/formula.h"
#include "ir/graph/layout.h"
#include "ops/promote.h"

#include <frit/transforms.h>

/* The variables or the results. */
typedef struct JacobianSide {
    const char *noun;
    Node *const *values;
    int count;
} JacobianSide;

/* Stores how many elements the side has in all. */
static bool measure(const OpCall *call, JacobianSide side, int64_t *elements) {
    *elements = 0;
    for (int i = 0; i < side.count; i++) {
        const Node *value = side.values[i];
        if (!node_is_inexact(value))
            return call_refuse(call, FRIT_ERROR_TYPE,
                               "%s %d is %s, but only floats have derivatives", side.noun, i,
                               type_text(&value->type).chars);
        *elements += node_elements(value);
        if (*elements > MAX_ELEMENTS)
            return call_refuse(call, FRIT_ERROR_LIMIT, "the %ss have too many elements", side.noun);
    }
    return true;
}

/* Shaped as the side's values: 1 at the element with this number, counting through them all. */
static void basis_vector(JacobianSide side, Node *number, Node **vector) {
    for (int i = 0; i < side.count; i++) {
        Type type = side.values[i]->type;
        Node *positions =
            flat_positions(side.values[i]->graph, (Type){frit_value_dtype(number), type.shape},
                           all_axes(type.shape.rank));
        vector[i] = build_cast(equal(positions, build_broadcast(number, type.shape)), type.dtype);
        number = offset_by(number, (double)-node_elements(side.values[i]));
    }
}

/* The derivatives of `to` along each basis vector of `from`, or by `to` of each element of `from`.
 * The lanes are on the side of the axes where a block has them. */
static Node **map_over_basis(const OpCall *call, bool is_forward, JacobianSide from,
                             JacobianSide to, int64_t lanes) {
    Node **vector = call_new_list(call, from.count);
    Node **stacks = call_new_list(call, to.count);
    if (!vector || !stacks)
        return NULL;
    Node *number = build_iota(call->graph, (Type){position_dtype(lanes), FRIT_SHAPE(lanes)}, 0);
    frit_region *map = frit_vmap_begin(call->graph, lanes, &number, NULL, 1);
    basis_vector(from, number, vector);
    (is_forward ? frit_jvp : frit_vjp)(from.values, vector, from.count, to.values, to.count,
                                       stacks);
    frit_vmap_end(map, stacks, NULL, to.count);
    return call->graph->status ? NULL : stacks;
}

/* The derivative of `y` by `x`, from its lanes of a stack. */
static Node *as_block(const OpCall *call, bool is_forward, Node *lanes, Node *y, Node *x) {
    if (!call_check_rank(call, node_rank(y) + node_rank(x)))
        return NULL;
    Shape shape = y->type.shape;
    for (int axis = 0; axis < node_rank(x); axis++)
        shape.dims[shape.rank++] = x->type.shape.dims[axis];
    Node *ordered = is_forward ? move_axis(lanes, 0, node_rank(y)) : lanes;
    return as_made_from(build_reshape(ordered, shape), is_forward ? &y : &x, 1);
}

static void find_blocks(const OpCall *call, bool is_forward, JacobianSide xs, JacobianSide ys,
                        Node **blocks) {
    JacobianSide from = is_forward ? xs : ys;
    JacobianSide to = is_forward ? ys : xs;
    int64_t lanes = 0;
    bool has_blocks = xs.values && xs.count && ys.values && ys.count;
    if (!call_check_list(call, "variables", xs.values, xs.count) ||
        !call_check_list(call, "results", ys.values, ys.count) || !has_blocks ||
        !measure(call, to, &lanes) || !measure(call, from, &lanes) ||
        !call_require(call, blocks != NULL, FRIT_ERROR_VALUE, "the list of blocks is NULL"))
        return;
    Node **stacks = map_over_basis(call, is_forward, from, to, lanes);
    int64_t first = 0;
    for (int f = 0; stacks && f < from.count; first += node_elements(from.values[f++])) {
        for (int t = 0; t < to.count; t++) {
            int y = is_forward ? t : f;
            int x = is_forward ? f : t;
            Node *own = slice_along(stacks[t], 0, first, node_elements(from.values[f]));
            blocks[y * xs.count + x] = as_block(call, is_forward, own, ys.values[y], xs.values[x]);
        }
    }
}

static void jacobian(const char *name, bool is_forward, JacobianSide xs, JacobianSide ys,
                     Node **blocks) {
    Node *first = xs.values && xs.count > 0 ? xs.values[0] : NULL;
    if (!first && ys.values && ys.count > 0)
        first = ys.values[0];
    OpCall call = call_on_graph(name, frit_value_graph(first));
    int64_t count = (int64_t)xs.count * ys.count;
    if (count > MAX_NODES) {
        call_fail(&call, FRIT_ERROR_LIMIT, "there would be more than %d blocks", MAX_NODES);
        return;
    }
    find_blocks(&call, is_forward, xs, ys, blocks);
    clear_on_failure(&call, blocks, xs.count > 0 && ys.count > 0 ? (int)count : 0);
}

void frit_jacfwd(frit_value *const *ys, int y_count, frit_value *const *xs, int x_count,
                 frit_value **blocks) {
    jacobian("jacfwd", true, (JacobianSide){"variable", xs, x_count},
             (JacobianSide){"result", ys, y_count}, blocks);
}

void frit_jacrev(frit_value *const *ys, int y_count, frit_value *const *xs, int x_count,
                 frit_value **blocks) {
    jacobian("jacrev", false, (JacobianSide){"variable", xs, x_count},
             (JacobianSide){"result", ys, y_count}, blocks);
}

void frit_hessian(frit_value *y, frit_value *const *xs, int count, frit_value **blocks) {
    OpCall call = CALL("hessian", y);
    Node **slopes = count > 0 ? call_new_list(&call, count) : NULL;
    JacobianSide variables = {"variable", xs, count};
    jacobian("hessian", false, variables, (JacobianSide){"result", &y, 1}, slopes);
    jacobian("hessian", true, variables, (JacobianSide){"result", slopes, count}, blocks);
}
