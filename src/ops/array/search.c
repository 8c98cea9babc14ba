/* Looking for values in an array. */
#include "ops/array/array.h"

/* The order of a sort, in which NaN is above every number. */
static Node *sorts_before(Node *a, Node *b) {
    return frit_logical_or(frit_less(a, b), frit_logical_and(frit_isnan(b), equal(a, a)));
}

/* A binary search without branches: each round decides one bit of the place. */
frit_value *frit_searchsorted(frit_value *sorted, frit_value *values, bool after_equal) {
    OpCall call = CALL("searchsorted", sorted, values);
    if (!call.graph)
        return NULL;
    if (node_rank(sorted) != 1)
        return call_fail(&call, FRIT_ERROR_VALUE, "the sorted array must be a vector");
    int64_t length = node_elements(sorted);
    Node *places = build_filled(call.graph, (Type){FRIT_INT64, values->type.shape}, 0);
    for (int64_t stride = ceil_power_of_two(length + 1) / 2; stride; stride /= 2) {
        Node *probe = offset_by(places, (double)(stride - 1));
        Node *element = as_weak_as(build_gather(sorted, &probe, 1), sorted);
        Node *is_passed =
            after_equal ? is_not(sorts_before(values, element)) : sorts_before(element, values);
        Node *exists = less(probe, build_like(probe, (double)length));
        places = build_select(both(exists, is_passed), offset_by(places, (double)stride), places);
    }
    return places;
}

frit_value *frit_isin(frit_value *x, frit_value *members) {
    OpCall call = CALL("isin", x, members);
    if (!call.graph)
        return NULL;
    /* A host number stays one, so that it takes the other operand's type. */
    if (!node_rank(members))
        return as_array(frit_equal(x, members));
    Node *column = node_rank(x) ? frit_reshape(x, FRIT_SHAPE(node_elements(x), 1)) : x;
    Node *row = frit_reshape(members, FRIT_SHAPE(1, node_elements(members)));
    return build_reshape(frit_any(frit_equal(column, row), FRIT_AXES(1), false), x->type.shape);
}
