#include "support/round_trip.h"

#include "support/array.h"

#include <frit/files.h>
#include <string.h>

static bool same_text(const char *a, const char *b) {
    return a && b ? !strcmp(a, b) : a == b;
}

/* Any byte but zero is the same bool. */
static bool same_elements(const Node *x, const Node *y) {
    Array a = {x->type, (char *)x->constant.data};
    Array b = {y->type, (char *)y->constant.data};
    bool same = true;
    for (int64_t i = 0; x->op == OP_CONSTANT && i < array_elements(&a); i++)
        same &= array_get(&a, i) == array_get(&b, i);
    return same;
}

/* Written out, so that a member that the table of fields lacks is noticed. */
static bool same_attributes(const Node *a, const Node *b) {
    size_t rank = (size_t)node_rank(a);
    switch (a->op) {
    case OP_INPUT:
        return a->input.position == b->input.position;
    case OP_CONSTANT:
        return same_elements(a, b);
    case OP_TRANSPOSE:
        return !memcmp(a->transpose.permutation, b->transpose.permutation, rank * sizeof(int));
    case OP_SLICE:
    case OP_PAD:
        return !memcmp(a->spacing.start, b->spacing.start, rank * sizeof(int64_t)) &&
               !memcmp(a->spacing.step, b->spacing.step, rank * sizeof(int64_t));
    case OP_WINDOW:
        return a->window.axis == b->window.axis &&
               !memcmp(&a->window.sliding, &b->window.sliding, sizeof(Sliding));
    case OP_CONVOLVE:
        return a->convolve.role == b->convolve.role &&
               !memcmp(a->convolve.sliding, b->convolve.sliding, sizeof a->convolve.sliding);
    case OP_REDUCE:
        return a->reduce.combine == b->reduce.combine && a->reduce.axes == b->reduce.axes &&
               a->reduce.bounds_lanes == b->reduce.bounds_lanes;
    case OP_LOOP:
        return a->loop.capacity == b->loop.capacity && a->loop.recomputes == b->loop.recomputes;
    case OP_COMPOSITE:
        return a->composite.rule == b->composite.rule && a->composite.axes == b->composite.axes;
    case OP_RULE:
        return a->rule.result_count == b->rule.result_count &&
               a->rule.tangent_count == b->rule.tangent_count && !a->rule.body == !b->rule.body;
    case OP_CHECK:
        return a->check.status == b->check.status && same_text(a->check.message, b->check.message);
    case OP_IOTA:
        return a->iota.axis == b->iota.axis;
    case OP_CONCAT:
        return a->concat.axis == b->concat.axis;
    case OP_SCATTER:
        return a->scatter.combine == b->scatter.combine;
    case OP_RESULT:
        return a->result.position == b->result.position;
    case OP_HISTORY:
        return a->history.output == b->history.output;
    case OP_CUSTOM:
        return a->custom.result == b->custom.result;
    default:
        if (op_has(a->op, OP_ROUTINE))
            return !memcmp(&a->routine, &b->routine, sizeof a->routine);
        return !op_has(a->op, OP_COLLECTIVE) || (a->collective.combine == b->collective.combine &&
                                                 a->collective.root == b->collective.root);
    }
}

static bool same_location(const Location *a, const Location *b) {
    return same_text(a->file, b->file) &&
           (!a->file || (a->line == b->line && same_text(a->derivative_of, b->derivative_of)));
}

static bool same_node(const Node *a, const Node *b, const Node *const *twins) {
    bool same = a->op == b->op && type_equal(&a->type, &b->type) &&
                a->operand_count == b->operand_count && same_attributes(a, b);
    for (int i = 0; same && i < a->operand_count; i++)
        same = twins[a->operands[i]->id] == b->operands[i];
    return same;
}

static bool same_list(const NodeVec *a, const NodeVec *b, const Node *const *twins) {
    bool same = a->count == b->count;
    for (int i = 0; same && i < a->count; i++)
        same = twins[a->items[i]->id] == b->items[i];
    return same;
}

static bool same_signature(const Graph *a, const Graph *b, const Node *const *twins) {
    bool same = same_text(a->name, b->name) && a->inputs.count == b->inputs.count &&
                same_list(&a->outputs, &b->outputs, twins) &&
                same_list(&a->effects, &b->effects, twins);
    for (int i = 0; same && i < a->inputs.count; i++) {
        const GraphInput *x = &a->inputs.items[i];
        const GraphInput *y = &b->inputs.items[i];
        same = same_text(x->name, y->name) && x->donated == y->donated &&
               (x->update ? twins[x->update->id] : NULL) == y->update;
    }
    for (int i = 0; same && i < a->outputs.count; i++)
        same = same_text(frit_graph_result_name(a, i), frit_graph_result_name(b, i));
    return same;
}

/* Bools that were true in different ways come back as one node, as does what is made of them. */
static const Node *merged_twin(const Node *node, const Graph *graph, int end,
                               const Node *const *twins) {
    for (int id = 0; id < end && !op_has(node->op, OP_UNIQUE); id++)
        if (same_node(node, graph->nodes.items[id], twins))
            return graph->nodes.items[id];
    return NULL;
}

const char *graph_difference(const Graph *a, const Graph *b) {
    const int *uses[] = {graph_count_uses(test_arena(), a), graph_count_uses(test_arena(), b)};
    const Node **twins = NEW_ARRAY(test_arena(), const Node *, a->nodes.count);
    for (int id = 0, other = 0; id < a->nodes.count; id++) {
        if (!uses[0][id])
            continue;
        while (other < b->nodes.count && !uses[1][other])
            other++;
        const Node *node = a->nodes.items[id];
        const Node *next = other < b->nodes.count ? b->nodes.items[other] : NULL;
        bool is_next =
            next && same_node(node, next, twins) && same_location(&node->location, &next->location);
        const Node *twin = twins[id] = is_next ? next : merged_twin(node, b, other, twins);
        other += is_next;
        if (!twin)
            return test_format("a %s %s differs", type_text(&node->type).chars, node_name(node));
        const Graph *body = node_body(node);
        const char *inner = body ? graph_difference(body, node_body(twin)) : NULL;
        if (inner)
            return test_format("in a body, %s", inner);
    }
    return same_signature(a, b, twins) ? NULL : "the arguments, results or checks differ";
}

const char *round_trip_fault(const Graph *graph) {
    Text text = {.arena = test_arena()};
    Weights weights = {0};
    graph_print_with_weights(&text, graph, &weights);
    frit_archive *archive = frit_archive_new();
    VEC_EACH (weight, weights.list) {
        const Node *node = weight->constant;
        frit_buffer *buffer =
            frit_buffer_new(node->type.dtype, node->type.shape, node->constant.data);
        frit_archive_add(archive, weight->name, buffer);
        frit_buffer_free(buffer);
    }
    Graph *copy = frit_graph_parse(text.chars, text.length, archive);
    frit_archive_free(archive);
    const char *fault = copy ? graph_difference(graph, copy) : frit_last_error();
    frit_graph_free(copy);
    return fault ? test_format("%s\n%s", fault, text.chars) : NULL;
}
