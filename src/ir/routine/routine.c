#include "ir/routine/routine.h"

#include "base/integer.h"
#include "ir/graph/layout.h"

int64_t routine_rows(const Node *node) {
    return axes_elements(&node->operands[0]->type.shape, all_axes(node->routine.axis));
}

NativeCall routine_call(const Node *node) {
    const Type *type = &node->operands[0]->type;
    NativeCall call = routine_rules(node->op)->call(node);
    call.job.dtype = type->dtype;
    call.job.length = type->shape.dims[node->routine.axis];
    call.job.mode = node->routine.mode;
    call.job.parts = max64(node->routine.parts, 1);
    return call;
}

Node *routine_in_parts(const Node *node, int64_t parts) {
    Node pattern = *node;
    pattern.routine.parts = parts > 1 ? (int)min64(parts, MOST_ROUTINE_PARTS) : 0;
    return graph_add(node->graph, &pattern);
}
