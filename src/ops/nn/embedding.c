/* Turning labels into vectors. */
#include "ops/nn/nn.h"

#include <inttypes.h>

Node *match_labels(const OpCall *call, Node *labels, int64_t classes) {
    if (!dtype_is(labels->type.dtype, KIND_INTEGER))
        return call_fail(call, FRIT_ERROR_TYPE, "the labels must be integers");
    if (!call_check_rank(call, node_rank(labels) + 1))
        return NULL;
    int axis = node_rank(labels);
    Type type = {position_dtype(classes), labels->type.shape};
    type.shape.dims[type.shape.rank++] = classes;
    if (!call_check_type(call, type))
        return NULL;
    call_assert(call, is_in_range(labels, classes), FRIT_ERROR_INDEX,
                "a label is out of range for %" PRId64 " classes", classes);
    return equal(build_iota(call->graph, type, axis),
                 spread(build_cast(labels, type.dtype), type.shape, 1U << axis));
}

frit_value *frit_one_hot(frit_value *labels, int64_t classes, frit_dtype dtype) {
    OpCall call = CALL("one_hot", labels);
    if (!call_check_type(&call, (Type){.dtype = dtype}))
        return NULL;
    return build_cast(match_labels(&call, labels, classes), dtype);
}

frit_value *frit_embedding(frit_value *table, frit_value *indices) {
    OpCall call = CALL("embedding", table, indices);
    if (!call.graph)
        return NULL;
    if (!node_rank(table))
        return call_fail(&call, FRIT_ERROR_VALUE, "the table is a scalar");
    if (!dtype_is(indices->type.dtype, KIND_INTEGER))
        return call_fail(&call, FRIT_ERROR_TYPE, "the indices must be integers");
    if (!call_check_rank(&call, node_rank(indices) + node_rank(table) - 1))
        return NULL;
    int64_t rows = table->type.shape.dims[0];
    call_assert(&call, is_in_range(indices, rows), FRIT_ERROR_INDEX,
                "an index is out of range for %" PRId64 " rows", rows);
    return as_result(&call, build_gather(table, (Node *[]){build_cast(indices, FRIT_INT64)}, 1));
}
