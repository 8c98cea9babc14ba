/* The typing rules of the tensor graph. Every node passes them as it is built, so their messages
 * are the ones that users see. */
#include "base/integer.h"
#include "ir/graph/convolution.h"
#include "ir/graph/custom.h"
#include "ir/graph/layout.h"
#include "ir/graph/region.h"
#include "ir/routine/routine.h"

#include <stdio.h>
#include <string.h>

OperandsText operands_text(Node *const *operands, int count) {
    OperandsText text = {""};
    for (int i = 0; i < count && i <= SHOWN_OPERANDS; i++) {
        size_t length = strlen(text.chars);
        snprintf(text.chars + length, sizeof text.chars - length, "%s%s", i ? ", " : "",
                 i < SHOWN_OPERANDS ? type_text(&operands[i]->type).chars : "...");
    }
    return text;
}

/* Fails with "dot(float32[2, 3], float32[4, 5]): <reason>". */
static frit_status reject(const Node *node, frit_status status, const char *reason) {
    return fail(status, "%s(%s): %s", op_table[node->op].name,
                operands_text(node->operands, node->operand_count).chars, reason);
}

static frit_status require(const Node *node, bool holds, const char *reason) {
    return holds ? FRIT_OK : reject(node, FRIT_ERROR_VALUE, reason);
}

static frit_status require_result(const Node *node, bool holds) {
    if (holds)
        return FRIT_OK;
    char reason[sizeof(TypeText) + 32];
    snprintf(reason, sizeof reason, "cannot give %s", type_text(&node->type).chars);
    return reject(node, FRIT_ERROR_VALUE, reason);
}

static const Shape *operand_shape(const Node *node, int i) {
    return &node->operands[i]->type.shape;
}

/* Where the operands that carry the op's data end. They share an element type. */
static int data_end(const Node *node) {
    if (node->op == OP_GATHER || op_is(node->op, CLASS_MARKER))
        return 1;
    if (node->op == OP_SCATTER)
        return 2;
    bool has_none = node->op == OP_ARRIVED || node->op == OP_CALLBACK || node->op == OP_REPLY;
    return has_none ? 0 : node->operand_count;
}

static frit_status verify_dtypes(const Node *node) {
    int first = node->op == OP_SELECT;
    int end = data_end(node);
    frit_dtype dtype = end ? node->operands[first]->type.dtype : node->type.dtype;
    for (int i = first; i < end; i++)
        if (node->operands[i]->type.dtype != dtype)
            return reject(node, FRIT_ERROR_TYPE, "the element types differ");
    Op op = node->op == OP_SCATTER && node->scatter.combine == OP_SELECT ? OP_SCATTER
                                                                         : node_operation(node);
    bool adds_into = node->op == OP_SCATTER && op == OP_ADD;
    if (!dtype_is(dtype, op_table[op].kinds | (adds_into ? KIND_COMPLEX : 0)))
        return reject(node, FRIT_ERROR_TYPE, "not defined for this element type");
    if (node->op == OP_SELECT && node->operands[0]->type.dtype != FRIT_BOOL)
        return reject(node, FRIT_ERROR_TYPE, "the condition must be bool");
    if (op_is(node->op, CLASS_COMPLEX))
        return require_result(node, node_is_complex(node) == (node->op == OP_COMPLEX) &&
                                        dtype_real(node->type.dtype) == dtype_real(dtype));
    if ((node->op == OP_CAST || node->op == OP_BITCAST) && node_is_complex(node))
        return reject(node, FRIT_ERROR_TYPE, "the new type must be real");
    if (node->op == OP_BITCAST &&
        (node->type.dtype == FRIT_BOOL || dtype_size(node->type.dtype) != dtype_size(dtype)))
        return reject(node, FRIT_ERROR_TYPE, "the new type must be a number of the same size");
    if (node->op == OP_CAST || node->op == OP_BITCAST)
        return FRIT_OK;
    return require_result(node,
                          node->type.dtype == (op_has(node->op, OP_COMPARES) ? FRIT_BOOL : dtype));
}

static bool broadcasts_to(const Shape *from, const Shape *to) {
    int added = to->rank - from->rank;
    for (int axis = 0; added >= 0 && axis < from->rank; axis++)
        if (from->dims[axis] != 1 && from->dims[axis] != to->dims[added + axis])
            return false;
    return added >= 0;
}

static frit_status verify_transpose(const Node *node) {
    const Shape *from = operand_shape(node, 0);
    AxisSet seen = 0;
    for (int axis = 0; axis < from->rank; axis++) {
        int source = node->transpose.permutation[axis];
        if (source >= 0 && source < from->rank && from->dims[source] == node->type.shape.dims[axis])
            seen |= 1U << source;
    }
    return require(node, seen == all_axes(from->rank) && node_rank(node) == from->rank,
                   "the axes are not a permutation");
}

static bool spacing_fits(const Spacing *spacing, const Shape *picked, const Shape *whole) {
    if (picked->rank != whole->rank)
        return false;
    for (int axis = 0; axis < picked->rank; axis++) {
        int64_t first = spacing->start[axis];
        int64_t last = 0;
        if (!picked->dims[axis])
            continue;
        if (!spacing->step[axis] ||
            __builtin_mul_overflow(picked->dims[axis] - 1, spacing->step[axis], &last) ||
            __builtin_add_overflow(first, last, &last) || min64(first, last) < 0 ||
            max64(first, last) >= whole->dims[axis])
            return false;
    }
    return true;
}

static frit_status verify_window(const Node *node) {
    int axis = node->window.axis;
    const Shape *from = operand_shape(node, 0);
    const Shape *to = &node->type.shape;
    if (axis < 0 || axis >= from->rank || to->rank != from->rank + 1)
        return require_result(node, false);
    Shape rest = shape_without(from, 1U << axis);
    Shape kept = shape_without(to, 3U << axis);
    Sliding sliding = node->window.sliding;
    return require(node,
                   shape_equal(&rest, &kept) && !sliding.before &&
                       sliding_reach(sliding, to->dims[axis], to->dims[axis + 1]) <=
                           from->dims[axis],
                   "a window reaches outside the array");
}

static frit_status verify_concat(const Node *node) {
    int axis = node->concat.axis;
    if (axis < 0 || axis >= node_rank(node))
        return reject(node, FRIT_ERROR_VALUE, "the axis is out of range");
    Shape rest = shape_without(&node->type.shape, 1U << axis);
    int64_t left = node->type.shape.dims[axis];
    for (int i = 0; i < node->operand_count && left >= 0; i++) {
        Shape piece = shape_without(operand_shape(node, i), 1U << axis);
        if (operand_shape(node, i)->rank != node_rank(node) || !shape_equal(&piece, &rest))
            return reject(node, FRIT_ERROR_VALUE, "the shapes differ along another axis");
        left -= operand_shape(node, i)->dims[axis];
    }
    return require_result(node, left == 0);
}

/* The operands from `first` on index the first operand, and select an array of shape `picked`. */
static frit_status verify_indices(const Node *node, int first, const Shape *picked) {
    int count = node->operand_count - first;
    if (count < 1 || count > operand_shape(node, 0)->rank)
        return reject(node, FRIT_ERROR_INDEX, "the number of index arrays is wrong");
    const Shape *positions = operand_shape(node, first);
    for (int i = first; i < node->operand_count; i++)
        if (!type_equal(&node->operands[i]->type, &(Type){FRIT_INT64, *positions}))
            return reject(node, FRIT_ERROR_TYPE, "the indices must be int64, of one shape");
    Shape window = shape_without(operand_shape(node, 0), all_axes(count));
    Shape leading = shape_without(picked, ~all_axes(positions->rank));
    Shape trailing = shape_without(picked, all_axes(positions->rank));
    return require(node, shape_equal(&leading, positions) && shape_equal(&trailing, &window),
                   "the values are not shaped like the indexed part");
}

static bool can_reduce_by(Op op) {
    return op == OP_ADD || op == OP_MUL || op == OP_MAX || op == OP_MIN;
}

static frit_status verify_reduce(const Node *node) {
    Op combine = node->reduce.combine;
    if (!can_reduce_by(combine))
        return reject(node, FRIT_ERROR_VALUE, "it combines by add, mul, max or min");
    if (node->reduce.axes & ~all_axes(operand_shape(node, 0)->rank))
        return reject(node, FRIT_ERROR_VALUE, "an axis is out of range");
    if (node->reduce.bounds_lanes &&
        (combine != OP_MAX || operand_shape(node, 0)->rank != 1 || !node->reduce.axes))
        return reject(node, FRIT_ERROR_VALUE, "a bound on lanes is the max of a vector");
    Shape kept = shape_without(operand_shape(node, 0), node->reduce.axes);
    return require_result(node, shape_equal(&kept, &node->type.shape));
}

static frit_status verify_dot(const Node *node) {
    const Shape *a = operand_shape(node, 0);
    const Shape *b = operand_shape(node, 1);
    int rank = a->rank;
    if (rank < 2 || b->rank != rank ||
        memcmp(a->dims, b->dims, (size_t)(rank - 2) * sizeof *a->dims) != 0)
        return reject(node, FRIT_ERROR_VALUE, "the operands must be equal batches of matrices");
    if (a->dims[rank - 1] != b->dims[rank - 2])
        return reject(node, FRIT_ERROR_VALUE, "the inner dimensions differ");
    Shape product = *a;
    product.dims[rank - 1] = b->dims[rank - 1];
    return require_result(node, shape_equal(&product, &node->type.shape));
}

static frit_status verify_convolve(const Node *node) {
    if ((unsigned)node->convolve.role >= ROLE_COUNT)
        return reject(node, FRIT_ERROR_VALUE, "there is no such role");
    Convolution c = convolution_of(node);
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (c.shapes[role].rank != CONVOLUTION_RANK)
            return reject(node, FRIT_ERROR_VALUE, "each array must have five axes");
    const int64_t *image = c.shapes[ROLE_IMAGE].dims;
    const int64_t *filter = c.shapes[ROLE_FILTER].dims;
    const int64_t *response = c.shapes[ROLE_RESPONSE].dims;
    for (int i = 0; i < SPATIAL_AXES; i++)
        if (c.sliding[i].before < 0 || c.sliding[i].before > MAX_ELEMENTS ||
            sliding_reach(c.sliding[i], response[AXIS_SPATIAL + i], filter[AXIS_TAPS + i]) >
                MAX_ELEMENTS)
            return reject(node, FRIT_ERROR_VALUE, "a stride, dilation or padding is out of range");
    return require_result(node, image[AXIS_BATCH] == response[AXIS_BATCH] &&
                                    image[AXIS_GROUP] == response[AXIS_GROUP] &&
                                    image[AXIS_GROUP] == filter[AXIS_GROUP] &&
                                    image[AXIS_CHANNEL] == filter[AXIS_FILTER_INPUT] &&
                                    response[AXIS_CHANNEL] == filter[AXIS_CHANNEL]);
}

static frit_status verify_routine(const Node *node) {
    TracedRoutine room;
    node = routine_as_traced(node, &room);
    if (node->routine.axis < 0 || node->routine.axis >= operand_shape(node, 0)->rank)
        return reject(node, FRIT_ERROR_VALUE, "the axis is out of range");
    if (node->routine.parts < 0 || node->routine.parts > MOST_ROUTINE_PARTS)
        return reject(node, FRIT_ERROR_VALUE, "the number of parts is out of range");
    const char *broken = routine_rules(node->op)->check(node);
    return require(node, !broken, broken);
}

static frit_status verify_collective(const Node *node) {
    Op combine = node->collective.combine;
    bool adds = combine == OP_ADD && node->type.dtype != FRIT_BOOL;
    if (node->op == OP_ALL_REDUCE && !adds && combine != OP_MAX)
        return reject(node, FRIT_ERROR_VALUE, "it either adds numbers or takes a maximum");
    if (node->collective.root < 0)
        return reject(node, FRIT_ERROR_VALUE, "the root is negative");
    return require_result(node, shape_equal(operand_shape(node, 0), &node->type.shape));
}

/* Whether the array has the bytes of this type for each lane, or for all along some axes. */
static bool is_for_lanes(const Type *array, const Shape *lanes, const Type *each) {
    for (int axis = 0; axis < lanes->rank && axis < array->shape.rank; axis++)
        if (array->shape.dims[axis] != lanes->dims[axis] && array->shape.dims[axis] != 1)
            return false;
    Type rest = {array->dtype, shape_without(&array->shape, all_axes(lanes->rank))};
    return array->shape.rank >= lanes->rank && type_bytes(&rest) == type_bytes(each);
}

static frit_status verify_callback(const Node *node) {
    const Callback *callback = node->callback;
    bool fits = callback && node->operand_count == 1 + callback->argument_count &&
                node->operands[0]->type.dtype == FRIT_BOOL;
    for (int i = 1; fits && i < node->operand_count; i++)
        fits =
            is_for_lanes(&node->operands[i]->type, operand_shape(node, 0), &callback->types[i - 1]);
    return require(node, fits, "it takes a condition, and the arguments of its function");
}

static frit_status verify_reply(const Node *node) {
    const Node *call = node->operands[0];
    int position = node->reply.position;
    if (call->op != OP_CALLBACK || position < 0 || position >= call->callback->result_count)
        return reject(node, FRIT_ERROR_VALUE, "it is not a result of a callback");
    const Type *each = &call->callback->types[call->callback->argument_count + position];
    return require_result(node, is_for_lanes(&node->type, operand_shape(call, 0), each));
}

static frit_status verify_loop(const Node *node) {
    const Graph *body = node->loop.body;
    if (!body || body->effects.count || body->inputs.count != node->operand_count ||
        node->operand_count < LOOP_FIRST_VALUE || body->inputs.items[LOOP_COUNTER].update ||
        !type_equal(&node->operands[LOOP_COUNTER]->type, &(Type){.dtype = FRIT_INT64}) ||
        !type_equal(&node->operands[LOOP_RUNNING]->type, &(Type){.dtype = FRIT_BOOL}))
        return reject(node, FRIT_ERROR_VALUE,
                      "it takes a bound, a condition and a body with no effects");
    if (node->loop.capacity < UNBOUNDED)
        return reject(node, FRIT_ERROR_VALUE, "the capacity is negative");
    for (int i = 0; i < node->operand_count; i++) {
        const GraphInput *input = &body->inputs.items[i];
        if (!type_equal(&node->operands[i]->type, &input->node->type) ||
            (input->update && !type_equal(&input->update->type, &input->node->type)))
            return reject(node, FRIT_ERROR_TYPE, "an operand does not fit the body");
    }
    return FRIT_OK;
}

static frit_status verify_control(const Node *node) {
    if (node->op == OP_LOOP)
        return verify_loop(node);
    if (node->op == OP_PARAMETER)
        return FRIT_OK;
    const Node *loop = node->operands[0];
    int index = node->op == OP_RESULT ? node->result.position : node->history.output;
    if (loop->op != OP_LOOP || index < 0 ||
        index >= (node->op == OP_RESULT ? loop->operand_count : loop->loop.body->outputs.count))
        return reject(node, FRIT_ERROR_VALUE, "there is no such value of a loop");
    if (node->op == OP_RESULT)
        return require_result(node, type_equal(&node->type, &loop->operands[index]->type) &&
                                        (index == LOOP_COUNTER || body_update(loop, index)));
    Type stack = history_type(loop, index);
    return require_result(node, type_equal(&node->type, &stack));
}

static frit_status verify_composite(const Node *node) {
    const CompositeRule *rule = node->composite.rule;
    if (!rule || !shape_equal(operand_shape(node, 0), &node->type.shape))
        return require_result(node, false);
    bool fits = node->operand_count == 1 + rule->argument_count &&
                !(node->composite.axes & ~all_axes(node_rank(node)));
    for (int i = 1; !rule->takes && i < node->operand_count; i++)
        fits &= type_equal(&node->operands[i]->type, &node->type);
    return require(node, fits && (!rule->takes || rule->takes(node)),
                   "the arguments or axes do not fit the rule");
}

static bool rule_fits_body(const Node *rule) {
    const Graph *body = rule->rule.body;
    int results = rule->rule.result_count;
    int seeds = rule_seed_count(rule);
    if (results < 0 || seeds < 0 || results > body->inputs.count - seeds ||
        (is_forward_rule(rule) && body->outputs.count != results))
        return false;
    RuleParts parts = rule_parts(rule);
    bool fits = parts.closure <= parts.results;
    for (int i = 0; fits && i < parts.captures; i++)
        fits = node_is_inexact(rule->operands[i]);
    for (int i = 0; fits && i < body->outputs.count; i++)
        fits = type_equal(&body->outputs.items[i]->type,
                          &rule->operands[rule_output_model(rule, i)]->type);
    for (int i = 0; fits && i < body->inputs.count; i++) {
        const Node *operand = rule->operands[rule_input_model(rule, i)];
        const GraphInput *input = &body->inputs.items[i];
        fits = !input->update && type_equal(&input->node->type, &operand->type);
    }
    return fits;
}

static frit_status verify_rule(const Node *node) {
    if (node_rank(node) || operand_shape(node, 0)->rank)
        return require_result(node, false);
    if (!is_rule_tangent(node))
        return require(node, rule_fits_body(node), "the operands do not fit the body");
    const Node *rule = rule_of_tangent(node);
    return require(node,
                   rule->op == OP_RULE && !is_rule_tangent(rule) && !is_forward_rule(node) &&
                       node->operand_count == rule_parts(rule).results + 1,
                   "it has no body, and is not the tangent of a rule that has");
}

static frit_status verify_custom(const Node *node) {
    const Node *rule = node->operands[1];
    if (rule->op == OP_RULE && is_rule_tangent(rule))
        rule = rule_of_tangent(rule);
    int index = node->custom.result;
    if (rule->op != OP_RULE || index < 0 || index >= rule->rule.result_count)
        return reject(node, FRIT_ERROR_VALUE, "there is no such result of a rule");
    const Node *result = rule->operands[rule_parts(rule).results + index];
    return require_result(node, type_equal(&node->operands[0]->type, &node->type) &&
                                    type_equal(&result->type, &node->type));
}

static frit_status verify_shapes(const Node *node) {
    const Shape *shape = &node->type.shape;
    switch (node->op) {
    case OP_INPUT:
        return FRIT_OK;
    case OP_CONSTANT:
        return require(node, node->constant.data || !node_elements(node), "the data is NULL");
    case OP_IOTA:
        return require(node, node->iota.axis >= 0 && node->iota.axis < shape->rank,
                       "the axis is out of range");
    case OP_BROADCAST:
        return require_result(node, broadcasts_to(operand_shape(node, 0), shape));
    case OP_RESHAPE:
        return require_result(node, node_elements(node->operands[0]) == node_elements(node));
    case OP_TRANSPOSE:
        return verify_transpose(node);
    case OP_SLICE:
        return require(node, spacing_fits(&node->spacing, shape, operand_shape(node, 0)),
                       "the slice reaches outside the array");
    case OP_WINDOW:
        return verify_window(node);
    case OP_PAD:
        if (operand_shape(node, 1)->rank)
            return reject(node, FRIT_ERROR_VALUE, "the filler must be a scalar");
        return require_result(node, spacing_fits(&node->spacing, operand_shape(node, 0), shape));
    case OP_CONCAT:
        return verify_concat(node);
    case OP_GATHER:
        return verify_indices(node, 1, shape);
    case OP_SCATTER:
        if (!can_reduce_by(node->scatter.combine) && node->scatter.combine != OP_SELECT)
            return reject(node, FRIT_ERROR_VALUE, "it replaces, or combines as a reduction does");
        if (!shape_equal(operand_shape(node, 0), shape))
            return require_result(node, false);
        return verify_indices(node, 2, operand_shape(node, 1));
    case OP_REDUCE:
        return verify_reduce(node);
    case OP_DOT:
        return verify_dot(node);
    case OP_CONVOLVE:
        return verify_convolve(node);
    case OP_ALL_REDUCE:
    case OP_FROM_ROOT:
    case OP_TO_ROOT:
        return verify_collective(node);
    case OP_CALLBACK:
        return verify_callback(node);
    case OP_REPLY:
        return verify_reply(node);
    case OP_UNDERIVED:
        return require_result(node, shape_equal(operand_shape(node, 0), shape));
    case OP_ARRIVED:
        return require_result(node, !shape->rank);
    case OP_COMPOSITE:
        return verify_composite(node);
    case OP_RULE:
        return verify_rule(node);
    case OP_CUSTOM:
        return verify_custom(node);
    case OP_CHECK:
        return require(node,
                       !shape->rank && !operand_shape(node, 0)->rank && node->check.message &&
                           node->check.status != FRIT_OK,
                       "it takes a scalar, a failing status and a message");
    default:
        for (int i = 0; i < node->operand_count; i++)
            if (!shape_equal(operand_shape(node, i), shape))
                return reject(node, FRIT_ERROR_VALUE, "the shapes differ");
        return FRIT_OK;
    }
}

/* Whether operand `i` is the loop, rule or callback that the node belongs to, which has no value.
 */
static bool is_owner(const Node *node, int i) {
    if (node->operands[i]->op == OP_CALLBACK)
        return node->op == OP_REPLY || node->op == OP_ARRIVED;
    return node->op == OP_RESULT || node->op == OP_HISTORY ||
           ((node->op == OP_CUSTOM || is_rule_tangent(node)) && i && i == node->operand_count - 1);
}

frit_status node_verify(const Node *node) {
    const OpInfo *info = &op_table[node->op];
    int least = node->op == OP_SCATTER ? 3 : 1;
    if (info->operand_count < 0 ? node->operand_count < least
                                : node->operand_count != info->operand_count)
        return reject(node, FRIT_ERROR_VALUE, "the number of operands is wrong");
    for (int i = 0; i < node->operand_count; i++)
        if (!node_has_value(node->operands[i]) && !is_owner(node, i))
            return reject(node, FRIT_ERROR_VALUE, "a loop, a rule or a check is not a value");
    frit_status status = type_validate(&node->type, info->name);
    if (!status && op_is(node->op, CLASS_CONTROL))
        return verify_control(node);
    if (!status && op_has(node->op, OP_ROUTINE))
        return verify_routine(node);
    if (!status)
        status = verify_dtypes(node);
    return status ? status : verify_shapes(node);
}

static bool is_among_first(const Graph *graph, const Node *node, int count) {
    return node && node->id >= 0 && node->id < count && graph->nodes.items[node->id] == node;
}

static frit_status malformed(const char *what, int index, const char *reason) {
    return fail(FRIT_ERROR_INTERNAL, "malformed graph: %s %d: %s", what, index, reason);
}

frit_status graph_verify(const Graph *graph) {
    int count = graph->nodes.count;
    for (int id = 0; id < count; id++) {
        const Node *node = graph->nodes.items[id];
        if (node->id != id || node->graph != graph)
            return malformed("node", id, "it is out of place");
        for (int i = 0; i < node->operand_count; i++)
            if (!is_among_first(graph, node->operands[i], id))
                return malformed("node", id, "an operand does not come before it");
        if (node_verify(node) || (node->op == OP_LOOP && graph_verify(node->loop.body)))
            return malformed("node", id, frit_last_error());
    }
    for (int i = 0; i < graph->inputs.count; i++) {
        const GraphInput *input = &graph->inputs.items[i];
        if (!is_among_first(graph, input->node, count) || input->node->op != OP_INPUT ||
            input->node->input.position != i)
            return malformed("input", i, "it is out of place");
        if (input->update && (input->donated || !is_among_first(graph, input->update, count) ||
                              !type_equal(&input->update->type, &input->node->type)))
            return malformed("input", i, "its update does not fit it");
    }
    for (int i = 0; i < graph->outputs.count; i++)
        if (!is_among_first(graph, graph->outputs.items[i], count))
            return malformed("output", i, "it is not in the graph");
    for (int i = 0; i < graph->effects.count; i++)
        if (!is_among_first(graph, graph->effects.items[i], count) ||
            !op_is(graph->effects.items[i]->op, CLASS_EFFECT))
            return malformed("effect", i, "it is not an effect in the graph");
    return FRIT_OK;
}
