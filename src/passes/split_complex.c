/* Scalar replacement of complex values: each becomes two real arrays, its parts.
 *
 * It needs a simplified graph, in which complex nodes are only moved (ir/graph/complex.h), so it
 * does each such op once for each part. It leaves the parts interleaved, on a last axis of two,
 * only where other code sees the memory: in arguments, in results, and around routines and
 * callbacks. */
#include "passes/split_complex.h"

#include "ir/graph/build.h"
#include "ir/graph/layout.h"
#include "ir/graph/region.h"

#include <string.h>

/* What a node became. One that is not complex has only the first part. */
typedef struct SplitValue {
    Node *parts[2];
    Node *interleaved; /* if the value is in memory that way already */
    int *second;       /* of a loop: for each position and then each output, that of the second */
} SplitValue;

typedef struct ComplexSplit {
    Arena *arena;
    Graph *split;
    SplitValue *values; /* by id, in the graph or body that is being rebuilt */
} ComplexSplit;

bool has_complex(const Graph *graph) {
    VEC_EACH (node, graph->nodes)
        if (node_is_complex(*node) || ((*node)->op == OP_LOOP && has_complex((*node)->loop.body)))
            return true;
    return false;
}

/* An array with no room for another axis is flattened. */
static Type interleaved_type(const Type *type) {
    Shape shape = type->shape;
    if (shape.rank == FRIT_MAX_RANK)
        shape = FRIT_SHAPE(shape_elements(&shape));
    return (Type){dtype_real(type->dtype), shape_with_axis(shape, shape.rank, 2)};
}

static SplitValue deinterleave(Node *pairs, const Node *model) {
    SplitValue value = {.interleaved = pairs};
    for (int k = 0; pairs && k < 2; k++)
        value.parts[k] =
            build_reshape(slice_along(pairs, node_rank(pairs) - 1, k, 1), model->type.shape);
    return value;
}

/* The node's value with the layout that it has in memory. */
static Node *as_stored(const ComplexSplit *s, const Node *node) {
    const SplitValue *value = &s->values[node->id];
    if (!node_is_complex(node))
        return value->parts[0];
    Shape shape = interleaved_type(&node->type).shape;
    if (value->interleaved)
        return build_reshape(value->interleaved, shape);
    shape.dims[shape.rank - 1] = 1;
    Node *first = build_reshape(value->parts[0], shape);
    return build_concat((Node *[]){first, build_reshape(value->parts[1], shape)}, 2,
                        shape.rank - 1);
}

/* Each part is dense, so that a program does not take the constant apart at every call. */
static SplitValue split_constant(const ComplexSplit *s, const Node *node) {
    Node pairs = *node;
    pairs.type = interleaved_type(&node->type);
    SplitValue value = {.interleaved = graph_add(s->split, &pairs)};
    Type type = {pairs.type.dtype, node->type.shape};
    size_t size = (size_t)dtype_size(type.dtype);
    size_t bytes = type_bytes(&type);
    Arena before = *s->arena;
    char *part = arena_alloc(s->arena, 1, bytes);
    for (size_t k = 0; k < 2; k++) {
        for (size_t at = 0; at < bytes; at += size)
            memcpy(part + at, (const char *)node->constant.data + 2 * at + k * size, size);
        value.parts[k] = build_constant(s->split, type, part);
    }
    arena_rewind(s->arena, before);
    return value;
}

/* The op on values as they are stored, with the attributes of `pattern`. */
static SplitValue apply_to_stored(const ComplexSplit *s, const Node *node, Node pattern) {
    Node **operands = NEW_ARRAY(s->arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = as_stored(s, node->operands[i]);
    if (!node_is_complex(node))
        return (SplitValue){.parts = {graph_clone(s->split, &pattern, operands)}};
    pattern.type = interleaved_type(&node->type);
    return deinterleave(graph_clone(s->split, &pattern, operands), node);
}

static SplitValue split_routine(const ComplexSplit *s, const Node *node) {
    Node pattern = *node;
    for (int i = 0; i <= node->operand_count; i++) {
        const Node *x = i ? node->operands[i - 1] : node;
        if (node_is_complex(x) && node_rank(x) == FRIT_MAX_RANK)
            graph_fail(s->split, FRIT_ERROR_LIMIT, "%s: a complex array may have at most %d axes",
                       node_name(node), FRIT_MAX_RANK - 1);
        pattern.routine.interleaved |= node_is_complex(x) << i;
    }
    return apply_to_stored(s, node, pattern);
}

/* Operands that are not complex, such as indices, serve both parts. */
static SplitValue split_each_part(const ComplexSplit *s, const Node *node) {
    SplitValue value = {0};
    Node pattern = *node;
    pattern.type.dtype = dtype_real(node->type.dtype);
    Node **operands = NEW_ARRAY(s->arena, Node *, node->operand_count);
    for (int k = 0; k <= node_is_complex(node); k++) {
        for (int i = 0; i < node->operand_count; i++) {
            const Node *x = node->operands[i];
            operands[i] = s->values[x->id].parts[k && node_is_complex(x)];
        }
        value.parts[k] = graph_clone(s->split, &pattern, operands);
    }
    if (node->op == OP_RESHAPE)
        value.interleaved = s->values[node->operands[0]->id].interleaved;
    return value;
}

static void split_nodes(const ComplexSplit *s, const Graph *graph);

/* The first parts keep the loop's positions and outputs, and the second ones come after. */
static SplitValue split_loop(const ComplexSplit *outer, const Node *loop) {
    const Graph *body = loop->loop.body;
    int count = loop->operand_count;
    ComplexSplit s = {outer->arena, outer->split,
                      NEW_ARRAY(outer->arena, SplitValue, body->nodes.count)};
    int *second = NEW_ARRAY(s.arena, int, count + body->outputs.count);
    Node **firsts = NEW_ARRAY(s.arena, Node *, body->nodes.count);
    Node **operands = NEW_ARRAY(s.arena, Node *, count);
    for (int k = 0; k < count; k++)
        operands[k] = outer->values[loop->operands[k]->id].parts[0];
    Region *region = region_begin_copy(loop, operands, firsts);
    stop_if_failed(s.arena, s.split);
    for (int k = 0; k < count; k++) {
        int id = body_input(loop, k)->id;
        const SplitValue *given = &outer->values[loop->operands[k]->id];
        second[k] = region->carries.count;
        s.values[id].parts[0] = firsts[id];
        s.values[id].parts[1] = region_carry(region, given->parts[1]);
        s.values[id].interleaved = body_update(loop, k) ? NULL : given->interleaved;
    }
    split_nodes(&s, body);

    for (int id = 0; id < body->nodes.count; id++)
        firsts[id] = s.values[id].parts[0];
    region_connect_copy(region, body, firsts);
    for (int k = 0; k < count; k++)
        if (body_update(loop, k) && node_is_complex(loop->operands[k]))
            region_set_next(region, second[k], s.values[body_update(loop, k)->id].parts[1]);
    for (int i = 0; i < body->outputs.count; i++)
        second[count + i] = region_output(region, s.values[body->outputs.items[i]->id].parts[1]);
    s.split->location = loop->location;
    return (SplitValue){.parts = {region_end(region)}, .second = second};
}

static SplitValue split_loop_value(const ComplexSplit *s, const Node *node) {
    const SplitValue *loop = &s->values[node->operands[0]->id];
    bool is_result = node->op == OP_RESULT;
    int first = is_result ? node->result.position : node->history.output;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the operand is a loop
    int second = loop->second[first + (is_result ? 0 : node->operands[0]->operand_count)];
    SplitValue value = {0};
    for (int k = 0; k <= node_is_complex(node); k++)
        value.parts[k] =
            (is_result ? build_result : build_history)(loop->parts[0], k ? second : first);
    return value;
}

static SplitValue split_node(const ComplexSplit *s, const Node *node) {
    Node *const *x = node->operands;
    if (node->op == OP_INPUT && node_is_complex(node))
        return deinterleave(build_input(s->split, interleaved_type(&node->type)), node);
    if (node->op == OP_CONSTANT && node_is_complex(node))
        return split_constant(s, node);
    if (node->op == OP_COMPLEX)
        return (SplitValue){.parts = {as_stored(s, x[0]), as_stored(s, x[1])}};
    if (node->op == OP_REAL || node->op == OP_IMAG)
        return (SplitValue){.parts = {s->values[x[0]->id].parts[node->op == OP_IMAG]}};
    if (node->op == OP_CALLBACK || node->op == OP_REPLY)
        return apply_to_stored(s, node, *node);
    if (op_is(node->op, CLASS_CONTROL))
        return node->op == OP_LOOP ? split_loop(s, node) : split_loop_value(s, node);
    return op_has(node->op, OP_ROUTINE) ? split_routine(s, node) : split_each_part(s, node);
}

static void split_nodes(const ComplexSplit *s, const Graph *graph) {
    const int *uses = graph_count_uses(s->arena, graph);
    for (int id = 0; id < graph->nodes.count; id++) {
        if (!uses[id] || s->values[id].parts[0])
            continue;
        s->split->location = graph->nodes.items[id]->location;
        s->values[id] = split_node(s, graph->nodes.items[id]);
        stop_if_failed(s->arena, s->split);
    }
}

void split_complex(Arena *arena, const Graph *graph, Graph *split) {
    ComplexSplit s = {arena, split, NEW_ARRAY(arena, SplitValue, graph->nodes.count)};
    split_nodes(&s, graph);
    Node **stored = NEW_ARRAY(arena, Node *, graph->nodes.count);
    VEC_EACH (output, graph->outputs) {
        split->location = (*output)->location;
        stored[(*output)->id] = as_stored(&s, *output);
    }
    VEC_EACH (input, graph->inputs)
        if (input->update)
            stored[input->update->id] = as_stored(&s, input->update);
    stop_if_failed(arena, split);
    graph_copy_results(arena, split, graph, stored);
}
