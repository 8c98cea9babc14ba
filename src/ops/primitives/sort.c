/* XLA's sort. A comparator that compares keys, as all of JAX's do, becomes a stable sort by each
 * key from the last to the first. Any other takes a sorting network. */
#include "ir/routine/routine.h"
#include "ops/primitives/primitives.h"

enum { MOST_KEYS = 64 };

/* The two sides of each comparison in `a < b || (a == b && ...)`. */
typedef struct SortKeys {
    int count; /* 0 if the comparator is not of that form */
    Node *lesser[MOST_KEYS], *greater[MOST_KEYS];
} SortKeys;

static SortKeys keys_of(Node *const *answer) {
    SortKeys keys = {0};
    for (const Node *rest = answer ? *answer : NULL; rest && keys.count < MOST_KEYS;) {
        const Node *first = rest->op == OP_OR ? rest->operands[0] : rest;
        if (first->op != OP_LT)
            break;
        keys.lesser[keys.count] = first->operands[0];
        keys.greater[keys.count++] = first->operands[1];
        if (first == rest)
            return keys;
        const Node *tie = rest->operands[1];
        if (tie->op != OP_AND || tie->operands[0] != equal(first->operands[0], first->operands[1]))
            break;
        rest = tie->operands[1];
    }
    return (SortKeys){0};
}

/* The keys that the comparator finds when it is given one side twice. */
static SortKeys keys_of_side(const ScalarBody *body, int side) {
    Node **arguments = call_new_list(body->call, body->parameter_count);
    for (int i = 0; arguments && i < body->parameter_count; i++)
        arguments[i] = body->parameters[i / 2 * 2 + side];
    return keys_of(body_trace(body, arguments, NULL, 1));
}

/* Whether each comparison has one function of the first elements on one side, and the same of the
 * second on the other. If so, `keys` has the first, and `modes` says which descend. */
static bool find_keys(const ScalarBody *body, Node *const *answer, SortKeys *keys, int *modes) {
    SortKeys mixed = keys_of(answer);
    if (!mixed.count)
        return false;
    *keys = keys_of_side(body, 0);
    SortKeys second = keys_of_side(body, 1);
    bool agree = keys->count == mixed.count && second.count == mixed.count;
    for (int i = 0; agree && i < mixed.count; i++) {
        bool descends = mixed.greater[i] == keys->lesser[i];
        modes[i] = SORT_GIVES_POSITIONS | (descends ? SORT_DESCENDS : 0);
        agree = (descends ? mixed.greater : mixed.lesser)[i] == keys->lesser[i] &&
                (descends ? mixed.lesser : mixed.greater)[i] == second.lesser[i];
    }
    return agree;
}

/* Whether the key is one that frit's own sort has: an integer, or JAX's of a float, for which
 * zeros are equal and NaNs are last. */
static bool is_usual_key(Node *key, Node *x) {
    if (!node_is_float(x))
        return key == x;
    Node *usual = build_select(is_zero(x), zeros_like(x), x);
    return key == total_order_keys(build_select(is_nan(x), build_like(x, NAN), usual));
}

/* The closed body on each array, paired with itself or with the array after `count`. */
static Node **apply_to_pairs(const ScalarBody *body, Node *const *first, Node *const *second) {
    Node **arguments = call_new_list(body->call, body->parameter_count);
    for (int i = 0; arguments && i < body->parameter_count; i++)
        arguments[i] = (i % 2 ? second : first)[i / 2];
    return body_apply(body, arguments);
}

static Node *order_by_keys(const ScalarBody *body, Node *const *arrays, const int *modes,
                           int count) {
    Node **keys = apply_to_pairs(body, arrays, arrays);
    int last = frit_value_shape(arrays[0]).rank - 1;
    Node *order = NULL;
    for (int i = count - 1; keys && i >= 0; i--) {
        Node *positions = build_sort(order ? gather_along(keys[i], order, last) : keys[i], modes[i],
                                     arrays[0]->type.shape.dims[last]);
        order = order ? gather_along(order, positions, last) : positions;
    }
    return order;
}

static Node *goes_before(Node *const *first, Node *const *second, const void *body) {
    Node **answer = apply_to_pairs(body, first, second);
    return answer ? *answer : NULL;
}

/* Along the last axis. */
static void sort_arrays(const OpCall *call, Node **arrays, frit_xla_body comparator) {
    int count = call->count;
    int last = node_rank(arrays[0]) - 1;
    int64_t length = arrays[0]->type.shape.dims[last];
    ScalarBody body;
    SortKeys keys = {0};
    int modes[MOST_KEYS] = {0};
    Node **answer = body_open(&body, call, comparator, arrays, count, true)
                        ? body_trace(&body, body.parameters, NULL, 1)
                        : NULL;
    bool has_keys = find_keys(&body, answer, &keys, modes);
    bool is_usual = has_keys && count == 1 && keys.count == 1 &&
                    is_usual_key(keys.lesser[0], body.parameters[0]);
    body_close(&body, has_keys ? keys.lesser : answer, has_keys ? keys.count : 1);
    if (call->graph->status || length < 2 || !node_elements(arrays[0]))
        return;
    if (is_usual) {
        arrays[0] = build_sort(arrays[0], modes[0] & SORT_DESCENDS, length);
        return;
    }
    Node **carried = has_keys ? NULL : call_new_list(call, 2 * count);
    for (int i = 0; carried && i < count; i++)
        carried[i] = arrays[i];
    Node *order = carried ? order_by_network(carried, count, goes_before, &body)
                          : order_by_keys(&body, arrays, modes, keys.count);
    for (int i = 0; i < count; i++)
        arrays[i] = gather_along(arrays[i], order, last);
}

void frit_xla_sort(frit_value **arrays, int count, int axis, frit_xla_body comparator) {
    OpCall call = call_on_arrays("sort", arrays, count);
    if (call.graph && call_resolve_axis(&call, &axis, node_rank(arrays[0]))) {
        int last = node_rank(arrays[0]) - 1;
        for (int i = 0; i < count; i++)
            arrays[i] = move_axis(arrays[i], axis, last);
        if (!call.graph->status)
            sort_arrays(&call, arrays, comparator);
        for (int i = 0; i < count; i++)
            arrays[i] = move_axis(arrays[i], last, axis);
    }
    clear_on_failure(&call, arrays, count);
}

frit_value *frit_xla_top_k(frit_value *x, int64_t k, frit_value **positions) {
    OpCall call = CALL("top_k", x);
    int last = frit_value_shape(x).rank - 1;
    bool fits = positions && last >= 0 && k >= 0 && k <= x->type.shape.dims[last];
    Node *order = call_require(&call, fits, FRIT_ERROR_VALUE,
                               "it needs a last axis of k or more, and a place for the positions")
                      ? build_sort(total_order_keys(x), SORT_DESCENDS | SORT_GIVES_POSITIONS, k)
                      : NULL;
    if (positions)
        *positions = build_cast(order, FRIT_INT32);
    return gather_along(x, order, last);
}
