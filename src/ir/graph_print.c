/* The text of a tensor graph: "%3 = float32[4] reduce %2 combine=add axes=[1]". */
#include "ir/graph.h"

#include <inttypes.h>

enum { SHOWN_ELEMENTS = 16 };

static void print_list(Text *text, const char *name, const int64_t *items, int count) {
    text_append(text, " %s=[", name);
    for (int i = 0; i < count; i++)
        text_append(text, "%s%" PRId64, i ? ", " : "", items[i]);
    text_append(text, "]");
}

static void print_elements(Text *text, const Node *node) {
    frit_dtype dtype = node->type.dtype;
    const char *data = node->attributes.data;
    int64_t count = node_elements(node);
    for (int64_t i = 0; i < count && i < SHOWN_ELEMENTS; i++)
        text_append(text, "%s %s", i ? "," : "",
                    scalar_text(dtype, scalar_load(dtype, data + i * dtype_size(dtype))).chars);
    if (count > SHOWN_ELEMENTS)
        text_append(text, ", ...");
}

static void print_attributes(Text *text, const Node *node) {
    const Attributes *attributes = &node->attributes;
    int64_t list[FRIT_MAX_RANK] = {0};
    int count = 0;
    switch (node->op) {
    case OP_INPUT:
        text_append(text, " %d%s", attributes->index,
                    node->graph->inputs.items[attributes->index].donated ? " donated" : "");
        break;
    case OP_RESULT:
    case OP_HISTORY:
    case OP_CUSTOM:
        text_append(text, " %d", attributes->index);
        break;
    case OP_LOOP:
        text_append(text, " capacity=%" PRId64 "%s", attributes->capacity,
                    attributes->recomputes ? " recomputes" : "");
        break;
    case OP_CONSTANT:
        print_elements(text, node);
        break;
    case OP_IOTA:
    case OP_CONCAT:
        text_append(text, " axis=%d", attributes->index);
        break;
    case OP_TRANSPOSE:
        for (; count < node_rank(node); count++)
            list[count] = attributes->permutation[count];
        print_list(text, "axes", list, count);
        break;
    case OP_SLICE:
    case OP_PAD:
        print_list(text, "start", attributes->spacing.start, node_rank(node));
        print_list(text, "step", attributes->spacing.step, node_rank(node));
        break;
    case OP_SCATTER:
        text_append(text, " combine=%s", attributes->combine == OP_ADD ? "add" : "set");
        break;
    case OP_REDUCE:
        for (int axis = 0; axis < FRIT_MAX_RANK; axis++)
            if (axis_in(attributes->axes, axis))
                list[count++] = axis;
        text_append(text, " combine=%s", op_table[attributes->combine].name);
        print_list(text, "axes", list, count);
        break;
    case OP_ALL_REDUCE:
        text_append(text, " combine=%s", op_table[attributes->combine].name);
        break;
    case OP_FROM_ROOT:
    case OP_TO_ROOT:
        text_append(text, " root=%d", attributes->index);
        break;
    case OP_COMPOSITE:
        text_append(text, " rule=%s", attributes->rule->name);
        break;
    case OP_CHECK:
        text_append(text, " \"%s\"", attributes->message);
        break;
    default:
        break;
    }
}

static void print_graph(Text *text, const Graph *graph, int indent);

static void print_node(Text *text, const Node *node, int indent) {
    text_append(text, "%*s%%%d = ", indent, "", node->id);
    if (node->op != OP_LOOP)
        text_append(text, "%s ", type_text(&node->type).chars);
    text_append(text, "%s", op_table[node->op].name);
    for (int i = 0; i < node->operand_count; i++)
        text_append(text, "%s %%%d", i ? "," : "", node->operands[i]->id);
    print_attributes(text, node);
    if (node->op == OP_LOOP) {
        text_append(text, " {\n");
        print_graph(text, node->attributes.body, indent + 2);
        text_append(text, "%*s}", indent, "");
    }
    if (node->location.file)
        text_append(text, "  # %s:%d", node->location.file, node->location.line);
    text_append(text, "\n");
}

static void print_graph(Text *text, const Graph *graph, int indent) {
    const int *uses = graph_count_uses(text->arena, graph);
    VEC_EACH (node, graph->nodes)
        if (uses[(*node)->id])
            print_node(text, *node, indent);
    VEC_EACH (input, graph->inputs)
        if (input->update)
            text_append(text, "%*supdate %%%d = %%%d\n", indent, "", input->node->id,
                        input->update->id);
    text_append(text, "%*sreturn", indent, "");
    for (int i = 0; i < graph->outputs.count; i++)
        text_append(text, "%s %%%d", i ? "," : "", graph->outputs.items[i]->id);
    text_append(text, "\n");
}

void graph_print(Text *text, const Graph *graph) {
    print_graph(text, graph, 0);
}

const char *node_name(const Node *node) {
    if (node->op != OP_REDUCE)
        return op_table[node->op].name;
    switch (node->attributes.combine) {
    case OP_ADD:
        return "sum";
    case OP_MUL:
        return "product";
    default:
        return node->attributes.combine == OP_MAX ? "maximum" : "minimum";
    }
}
