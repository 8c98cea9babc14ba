/* Using a finished loop: its results, and walks over its body. */
#include "base/integer.h"
#include "ir/graph/build.h"
#include "ir/graph/region.h"

int64_t most_loop_steps(const Node *loop, const Node *bound) {
    int64_t most = loop->loop.capacity == UNBOUNDED ? INT64_MAX : loop->loop.capacity;
    Scalar known = 0;
    return node_is_filled(bound, &known) ? clamp64((int64_t)known, 0, most) : most;
}

Node *build_result(Node *loop, int position) {
    if (!loop)
        return NULL;
    if (position != LOOP_COUNTER && !body_update(loop, position))
        return loop->operands[position];
    Node pattern = {.op = OP_RESULT, .result.position = position};
    return build_node(&pattern, loop->operands[position]->type, &loop, 1);
}

Type history_type(const Node *loop, int output) {
    const Type *entry = &loop->loop.body->outputs.items[output]->type;
    Type type = {entry->dtype, {entry->shape.rank + 1, {loop->loop.capacity}}};
    for (int axis = 0; axis < entry->shape.rank && axis + 1 < FRIT_MAX_RANK; axis++)
        type.shape.dims[axis + 1] = entry->shape.dims[axis];
    return type;
}

Node *build_history(Node *loop, int output) {
    Node pattern = {.op = OP_HISTORY, .history.output = output};
    return loop ? build_node(&pattern, history_type(loop, output), &loop, 1) : NULL;
}

Node *build_history_of(Node *loop, Node *value) {
    if (!loop)
        return NULL;
    Graph *body = loop->loop.body;
    if (node_rank(value) == FRIT_MAX_RANK)
        value = build_reshape(value, FRIT_SHAPE(node_elements(value)));
    if (!value)
        return graph_adopt_failure(loop->graph);
    int output = 0;
    while (output < body->outputs.count && body->outputs.items[output] != value)
        output++;
    if (output == body->outputs.count && !VEC_PUSH(&body->arena, body->outputs, value))
        return graph_adopt_failure(loop->graph);
    return build_history(loop, output);
}

Node *build_entry(Node *stack, Node *position) {
    return build_gather(stack, &position, 1);
}

Node **graph_inline(Arena *arena, Graph *graph, const Graph *body, Node *const *inputs) {
    const int *uses = graph_count_uses(arena, body);
    Node **copies = NEW_ARRAY(arena, Node *, body->nodes.count);
    Location location = graph->location;
    VEC_EACH (entry, body->nodes) {
        const Node *node = *entry;
        if (node->op == OP_INPUT) {
            copies[node->id] = inputs[node->input.position];
        } else if (uses[node->id]) {
            Node **operands = node_copied_operands(arena, node, copies);
            graph->location = node->location;
            copies[node->id] = graph_clone(graph, node, operands);
        }
    }
    graph->location = location;
    return copies;
}

Region *region_begin_copy(const Node *loop, Node *const *operands, Node **copies) {
    Region *region =
        region_begin(operands[LOOP_COUNTER], operands[LOOP_RUNNING], loop->loop.capacity);
    if (region)
        region->recomputes = loop->loop.recomputes;
    for (int k = 0; k < loop->operand_count; k++)
        copies[body_input(loop, k)->id] =
            k < LOOP_FIRST_VALUE ? region_current(region, k) : region_carry(region, operands[k]);
    return region;
}

void region_connect_copy(Region *region, const Graph *body, Node *const *copies) {
    for (int k = 0; k < body->inputs.count; k++)
        if (body->inputs.items[k].update)
            region_set_next(region, k, copies[body->inputs.items[k].update->id]);
    VEC_EACH (output, body->outputs)
        region_output(region, copies[(*output)->id]);
}

bool node_holds(const Node *node, unsigned flags) {
    if (node->op == OP_LOOP)
        VEC_EACH (inner, node->loop.body->nodes)
            if (node_holds(*inner, flags))
                return true;
    return op_has(node->op, flags);
}

bool node_needs_checks(const Node *node) {
    if (node->op != OP_LOOP)
        return node->op == OP_CALLBACK;
    VEC_EACH (inner, node->loop.body->nodes)
        if (node_needs_checks(*inner))
            return true;
    return node->loop.capacity == UNBOUNDED;
}

/* Whether that changed anything. */
static bool pass_mark(bool *marks, const Node *from, const Node *to) {
    if (!from || !to || !marks[from->id] || marks[to->id])
        return false;
    marks[to->id] = true;
    return true;
}

void spread_forward(const Graph *body, EdgeFilter filter, bool *marks) {
    for (bool changed = true; changed;) {
        VEC_EACH (node, body->nodes)
            for (int i = 0; i < (*node)->operand_count; i++)
                if (!filter || filter(*node, (*node)->operands[i]))
                    pass_mark(marks, (*node)->operands[i], *node);
        changed = false;
        VEC_EACH (input, body->inputs)
            changed |= pass_mark(marks, input->update, input->node);
    }
}

void spread_backward(const Graph *body, EdgeFilter filter, bool *marks) {
    for (bool changed = true; changed;) {
        for (int id = body->nodes.count - 1; id >= 0; id--) {
            const Node *node = body->nodes.items[id];
            for (int i = 0; i < node->operand_count; i++)
                if (!filter || filter(node, node->operands[i]))
                    pass_mark(marks, node, node->operands[i]);
        }
        changed = false;
        VEC_EACH (input, body->inputs)
            changed |= pass_mark(marks, input->node, input->update);
    }
}

void mark_varying(const Graph *body, bool *marks) {
    marks[body->inputs.items[LOOP_COUNTER].node->id] = true;
    VEC_EACH (input, body->inputs)
        marks[input->node->id] |= input->update != NULL;
    VEC_EACH (node, body->nodes)
        marks[(*node)->id] |= op_has((*node)->op, OP_EXCHANGES);
    spread_forward(body, NULL, marks);
}
