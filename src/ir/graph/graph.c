/* Adding nodes to a graph, and the errors that stick to it. */
#include "ir/graph/graph.h"

#include "ir/graph/field.h"
#include "ir/graph/widen.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int location_compare(const Location *a, const Location *b) {
    int order = a->file == b->file ? 0 : strcmp(a->file ? a->file : "", b->file ? b->file : "");
    return order ? order : (a->line > b->line) - (a->line < b->line);
}

LocationText location_suffix(const Location *location) {
    LocationText text = {""};
    if (location->file)
        snprintf(text.chars, sizeof text.chars, " (at %s:%d)", location->file, location->line);
    return text;
}

void *graph_fail(Graph *graph, frit_status status, const char *format, ...) {
    if (graph->status)
        return NULL;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(graph->error, sizeof graph->error, format, arguments);
    va_end(arguments);
    size_t length = strlen(graph->error);
    (void)snprintf(graph->error + length, sizeof graph->error - length, "%s",
                   location_suffix(&graph->location).chars);
    graph->status = fail(status, "%s", graph->error);
    return NULL;
}

void *graph_adopt_failure(Graph *graph) {
    return graph_fail(graph, frit_last_status(), "%s", frit_last_error());
}

Graph *graph_of(const char *who, Node *const *operands, int count) {
    Graph *graph = NULL;
    for (int i = 0; i < count && !graph; i++)
        graph = operands[i] ? operands[i]->graph : NULL;
    for (int i = 0; graph && i < count; i++) {
        if (!operands[i]) {
            graph_fail(graph, FRIT_ERROR_VALUE, "%s: operand %d is NULL", who, i);
        } else if (operands[i]->graph != graph) {
            graph_fail(graph, FRIT_ERROR_VALUE, "%s: the operands are of different graphs", who);
            graph_fail(operands[i]->graph, graph->status, "%s", graph->error);
        } else if (!node_is_in_scope(operands[i])) {
            graph_fail(graph, FRIT_ERROR_VALUE,
                       "%s: operand %d was made in a loop or branch that has ended; return it from "
                       "there instead",
                       who, i);
        }
    }
    return graph && !graph->status ? graph : NULL;
}

static uint64_t node_hash(const Node *node) {
    uint64_t hash = hash_mix(hash_mix(node->op, node->type.dtype), (uintptr_t)node->scope);
    hash = hash_bytes(hash, node->type.shape.dims, (size_t)node_rank(node) * sizeof(int64_t));
    for (int i = 0; i < node->operand_count; i++)
        hash = hash_mix(hash, (uint64_t)node->operands[i]->id);
    return attributes_hash(hash, node);
}

static bool node_matches(const void *item, const void *key) {
    const Node *a = item;
    const Node *b = key;
    if (a->op != b->op || a->scope != b->scope || a->operand_count != b->operand_count ||
        !type_equal(&a->type, &b->type))
        return false;
    for (int i = 0; i < a->operand_count; i++)
        if (a->operands[i] != b->operands[i])
            return false;
    return attributes_equal(a, b);
}

static const Node *filler_of(const Node *node) {
    if (op_is(node->op, CLASS_VIEW) || (op_is(node->op, CLASS_MARKER) && node->op != OP_BARRIER))
        return node->operands[0]->filler;
    if (node->op != OP_CONSTANT || node_elements(node) != 1)
        return NULL;
    const char *imaginary = (const char *)node->constant.data + dtype_size(node->type.dtype) / 2;
    return node_is_complex(node) && scalar_load(node->type.dtype, imaginary) ? NULL : node;
}

/* A copy of the pattern that the graph owns, or NULL if memory ran out. */
static Node *copy_node(Graph *graph, const Node *pattern) {
    Arena *arena = &graph->arena;
    Node *node = arena_copy(arena, pattern, sizeof *pattern);
    if (!node)
        return NULL;
    node->graph = graph;
    node->id = graph->nodes.count;
    node->location = graph->location;
    node->operands = (Node **)arena_copy(arena, (const void *)pattern->operands,
                                         (size_t)pattern->operand_count * sizeof(Node *));
    if (!node->operands || !attributes_keep(arena, node))
        return NULL;
    node->filler = filler_of(node);
    return node;
}

static bool enter_node(Graph *graph, Node *node, uint64_t hash) {
    Arena *arena = &graph->arena;
    if (!VEC_PUSH(arena, graph->nodes, node))
        return false;
    if (node->op == OP_INPUT)
        return VEC_PUSH(arena, graph->inputs, (GraphInput){.node = node});
    if (op_is(node->op, CLASS_EFFECT))
        return VEC_PUSH(arena, graph->effects, node);
    return op_has(node->op, OP_UNIQUE) || hash_set_add(arena, &graph->unique, hash, node);
}

/* An input is outside every region. A loop's values are where the loop is, even if they are first
 * asked for inside a later region, which cannot capture the loop itself; and likewise a rule's. */
static const Scope *scope_for(const Graph *graph, const Node *node) {
    if (node->op == OP_RESULT || node->op == OP_HISTORY)
        return node->operands[0]->scope;
    if (node->op == OP_CUSTOM && node->operands[0]->id < node->operands[1]->id)
        return node->operands[1]->scope;
    return node->op == OP_INPUT ? NULL : graph->scope;
}

Node *graph_add(Graph *graph, const Node *pattern) {
    if (!graph || graph->status)
        return NULL;
    if (pattern->operand_count &&
        !graph_of(op_table[pattern->op].name, pattern->operands, pattern->operand_count))
        return NULL;
    if (node_verify(pattern))
        return graph_adopt_failure(graph);
    if (accumulates_halves(pattern))
        return build_widened(graph, pattern);

    Node wanted = *pattern;
    wanted.scope = scope_for(graph, pattern);
    uint64_t hash = node_hash(&wanted);
    Node *node = hash_set_find(&graph->unique, hash, node_matches, &wanted);
    if (node)
        return node;
    if (graph->nodes.count == MAX_NODES)
        return graph_fail(graph, FRIT_ERROR_LIMIT, "the graph is over the limit of %d nodes",
                          MAX_NODES);
    node = copy_node(graph, &wanted);
    return node && enter_node(graph, node, hash) ? node : graph_adopt_failure(graph);
}

Node *graph_clone(Graph *graph, const Node *node, Node *const *operands) {
    Node pattern = *node;
    pattern.operands = operands;
    return graph_add(graph, &pattern);
}

Node **node_copied_operands(Arena *arena, const Node *node, Node *const *copies) {
    Node **operands = NEW_ARRAY(arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = copies[node->operands[i]->id];
    return operands;
}

void graph_add_output(Arena *arena, Graph *graph, Node *output) {
    if (!VEC_PUSH(&graph->arena, graph->outputs, output))
        arena_escape(arena, FRIT_ERROR_MEMORY);
}

void graph_copy_results(Arena *arena, Graph *copy, const Graph *graph, Node *const *copies) {
    VEC_EACH (output, graph->outputs)
        graph_add_output(arena, copy, copies[(*output)->id]);
    for (int i = 0; i < graph->inputs.count; i++) {
        const GraphInput *input = &graph->inputs.items[i];
        copy->inputs.items[i].donated = input->donated;
        copy->inputs.items[i].update = input->update ? copies[input->update->id] : NULL;
    }
}

int *graph_count_uses(Arena *arena, const Graph *graph) {
    int *uses = NEW_ARRAY(arena, int, graph->nodes.count);
    const Node **last_user = NEW_ARRAY(arena, const Node *, graph->nodes.count);
    VEC_EACH (output, graph->outputs)
        uses[(*output)->id]++;
    VEC_EACH (effect, graph->effects)
        uses[(*effect)->id]++;
    VEC_EACH (input, graph->inputs) {
        uses[input->node->id]++;
        if (input->update)
            uses[input->update->id]++;
    }
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = graph->nodes.items[id];
        for (int i = 0; uses[id] && i < node->operand_count; i++) {
            int operand = node->operands[i]->id;
            uses[operand] += last_user[operand] != node;
            last_user[operand] = node;
        }
    }
    return uses;
}
