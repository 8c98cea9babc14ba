#include "ir/routine/routine.h"

#include "base/integer.h"
#include "ir/graph/layout.h"

const Node *routine_as_traced(const Node *node, TracedRoutine *room) {
    if (!node->routine.interleaved || node->operand_count > MOST_TRACED_OPERANDS)
        return node;
    for (int i = 0; i <= node->operand_count; i++) {
        Node *copy = &room->nodes[i];
        *copy = *(i ? node->operands[i - 1] : node);
        if (node->routine.interleaved >> i & 1) {
            copy->type.dtype = dtype_complex(copy->type.dtype);
            copy->type.shape.rank--;
        }
        if (i)
            room->operands[i - 1] = copy;
    }
    room->nodes->operands = room->operands;
    return room->nodes;
}

int64_t routine_rows(const Node *node) {
    return axes_elements(&node->operands[0]->type.shape, all_axes(node->routine.axis));
}

NativeCall routine_call(const Node *node) {
    TracedRoutine room;
    node = routine_as_traced(node, &room);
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
