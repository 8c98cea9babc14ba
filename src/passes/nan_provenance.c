/* NaN provenance by shadow values, as in dynamic taint analysis: follows each NaN from the op that
 * makes it to the results.
 *
 * Every float array gets an int32 shadow of its shape, its provenance: zero where the element is a
 * number, and otherwise the code of the NaN's origin. Provenance moves as the elements do, so a NaN
 * that a select, a slice or a branch discards is never reported. Earlier origins have higher codes,
 * so where NaNs meet, the maximum keeps the first. A NULL provenance is all zeros. */
#include "passes/nan_provenance.h"

#include "ir/graph/formula.h"
#include "ir/graph/region.h"

#include <string.h>

/* The nodes, each of which can make a NaN, that one message describes. */
typedef struct NanOrigin {
    const char *message;
    Location location;
    int code;
} NanOrigin;

typedef struct NanTracker {
    Arena *arena;
    Graph *checked;
    VEC(NanOrigin *) origins;
    HashSet known;
} NanTracker;

/* What became of a node. */
typedef struct Shadowed {
    Node *value, *provenance;
    /* Of a loop: the carry that holds each position's provenance, and the output for each output's.
     */
    int *value_carries, *provenance_carries, *provenance_outputs;
} Shadowed;

static bool can_hold_nan(const Node *node) {
    return dtype_is(node->type.dtype, KIND_FLOAT) && node_elements(node);
}

static Node *filled_with_code(const NanTracker *tracker, Shape shape, int code) {
    return build_filled(tracker->checked, (Type){FRIT_INT32, shape},
                        scalar_from_int(FRIT_INT32, code));
}

static Node *provenance_or_zeros(const NanTracker *tracker, const Shadowed *array) {
    return array->provenance ? array->provenance
                             : filled_with_code(tracker, array->value->type.shape, 0);
}

static Node *earlier(Node *a, Node *b) {
    if (a && b && a != b)
        return build_binary(OP_MAX, a, b);
    return a ? a : b;
}

static Node *earliest(Node *provenance) {
    return provenance ? build_reduce(OP_MAX, provenance, all_axes(node_rank(provenance))) : NULL;
}

/* ---- Origins ---- */

static bool holds_nan(const Node *constant) {
    const void *data = constant->constant.data;
    for (int64_t i = 0, count = node_elements(constant); i < count; i++)
        if (constant->type.dtype == FRIT_FLOAT32 ? isnan(((const float *)data)[i])
                                                 : isnan(((const double *)data)[i]))
            return true;
    return false;
}

/* Whether the node can give a NaN though its operands hold none. */
static bool can_make_nan(const Node *node) {
    switch (node->op) {
    case OP_CONSTANT:
        return holds_nan(node);
    case OP_REDUCE:
    case OP_SCATTER:
        return node_operation(node) == OP_ADD || node_operation(node) == OP_MUL;
    case OP_INPUT:
    case OP_SQRT:
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_DIV:
    case OP_REM:
    case OP_BITCAST:
    case OP_DOT:
        return true;
    default:
        return op_has(node->op, OP_MATH | OP_COLLECTIVE);
    }
}

static const char *origin_message(Arena *arena, const Node *node) {
    Text text = {.arena = arena};
    if (node->op == OP_INPUT)
        text_append(&text, "a NaN came in through argument %d", node->input.position);
    else if (node->op == OP_CONSTANT)
        text_append(&text, "a NaN came from a constant, or from arithmetic on constants");
    else if (op_has(node->op, OP_COLLECTIVE))
        text_append(&text, "a NaN came from another rank, through %s", node_name(node));
    else
        text_append(&text, "a NaN was made by %s", node_name(node));
    if (node->location.derivative_of)
        text_append(&text, " in the derivative of %s", node->location.derivative_of);
    text_append(&text, ", in a %s", type_text(&node->type).chars);
    return text.chars;
}

static bool same_origin(const void *item, const void *key) {
    const NanOrigin *a = item;
    const NanOrigin *b = key;
    return !strcmp(a->message, b->message) && !location_compare(&a->location, &b->location);
}

static int code_of(NanTracker *tracker, const Node *node) {
    NanOrigin wanted = {origin_message(tracker->arena, node),
                        node->op == OP_INPUT ? (Location){0} : node->location,
                        INT32_MAX - tracker->origins.count};
    uint64_t hash =
        hash_bytes((uint64_t)wanted.location.line, wanted.message, strlen(wanted.message));
    NanOrigin *origin = hash_set_find(&tracker->known, hash, same_origin, &wanted);
    if (!origin) {
        origin = arena_copy(tracker->arena, &wanted, sizeof wanted);
        hash_set_add(tracker->arena, &tracker->known, hash, origin);
        (void)VEC_PUSH(tracker->arena, tracker->origins, origin);
    }
    return origin->code;
}

/* ---- How provenance moves ---- */

/* The node's own op on the provenance of its float operands, for one that only moves elements. */
static Node *move_provenance(const NanTracker *tracker, const Node *node, const Shadowed *map) {
    Node **operands = NEW_ARRAY(tracker->arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        const Shadowed *operand = &map[node->operands[i]->id];
        operands[i] =
            can_hold_nan(operand->value) ? provenance_or_zeros(tracker, operand) : operand->value;
    }
    Node pattern = *node;
    pattern.type.dtype = FRIT_INT32;
    return graph_clone(tracker->checked, &pattern, operands);
}

/* The provenance of each row or column of a dot's operand, across the product. */
static Node *across_product(const Node *dot, Node *provenance, int depth_axis) {
    if (!provenance)
        return NULL;
    AxisSet depth = 1U << depth_axis;
    return build_broadcast(
        keep_axes(build_reduce(OP_MAX, provenance, depth), provenance->type.shape, depth),
        dot->type.shape);
}

/* No scatter takes a maximum, so each element that a NaN is added to gets the provenance of them
 * all. */
static Node *scattered_sum(const NanTracker *tracker, const Node *scatter, const Shadowed *map) {
    Node *updates = map[scatter->operands[1]->id].provenance;
    if (!updates)
        return NULL;
    Node *const *operands = map[scatter->id].value->operands;
    Node *hits = build_scatter(OP_ADD, filled_with_code(tracker, scatter->type.shape, 0),
                               build_cast(is_positive(updates), FRIT_INT32), operands + 2,
                               scatter->operand_count - 2);
    return masked(is_positive(hits), build_broadcast(earliest(updates), scatter->type.shape));
}

static bool only_moves_elements(const Node *node) {
    return op_is(node->op, CLASS_VIEW) || op_is(node->op, CLASS_INDEXING) ||
           node->op == OP_SELECT || (node->op == OP_SCATTER && !can_make_nan(node));
}

/* The provenance of the elements that each element of the node is computed from. */
static Node *inherited_provenance(const NanTracker *tracker, const Node *node,
                                  const Shadowed *map) {
    Node *provenances[2] = {0};
    bool has_any = false;
    for (int i = 0; i < node->operand_count; i++) {
        Node *provenance = map[node->operands[i]->id].provenance;
        has_any |= provenance != NULL;
        if (i < 2)
            provenances[i] = provenance;
    }
    if (!has_any)
        return NULL;
    if (only_moves_elements(node))
        return move_provenance(tracker, node, map);
    switch (node->op) {
    case OP_REDUCE:
        return build_reduce(OP_MAX, provenances[0], node->reduce.axes);
    case OP_DOT:
        return earlier(across_product(node, provenances[0], node_rank(node) - 1),
                       across_product(node, provenances[1], node_rank(node) - 2));
    case OP_SCATTER:
        return earlier(provenances[0], scattered_sum(tracker, node, map));
    case OP_COPYSIGN:
        return provenances[0];
    default:
        return earlier(provenances[0], provenances[1]);
    }
}

static Node *find_provenance(NanTracker *tracker, const Node *node, const Shadowed *map) {
    Node *inherited = inherited_provenance(tracker, node, map);
    if (!can_make_nan(node))
        return inherited;
    Node *own = filled_with_code(tracker, node->type.shape, code_of(tracker, node));
    stop_if_failed(tracker->arena, tracker->checked);
    return masked(is_nan(map[node->id].value),
                  inherited ? build_select(is_zero(inherited), own, inherited) : own);
}

/* ---- Rebuilding ---- */

static void shadow_nodes(NanTracker *tracker, const Graph *graph, Shadowed *map);

static void enter_body(Region *region, const Node *loop, Shadowed *outer, Shadowed *inner) {
    const Graph *body = loop->loop.body;
    const Shadowed *made = &outer[loop->id];
    for (int k = 0; k < loop->operand_count; k++) {
        const GraphInput *input = &body->inputs.items[k];
        const Shadowed *first = &outer[loop->operands[k]->id];
        Shadowed *current = &inner[input->node->id];
        if (k < LOOP_FIRST_VALUE) {
            made->value_carries[k] = k;
            current->value = region_current(region, k);
        } else if (!input->update) {
            *current = *first;
        } else {
            made->value_carries[k] = region->carries.count;
            current->value = region_carry(region, first->value);
            made->provenance_carries[k] = region->carries.count;
            if (can_hold_nan(input->node))
                current->provenance = region_carry(region, first->provenance);
        }
    }
}

static void leave_body(const NanTracker *tracker, Region *region, const Graph *body,
                       const Shadowed *made, const Shadowed *inner) {
    for (int k = 0; k < body->inputs.count; k++) {
        const Node *update = body->inputs.items[k].update;
        if (update)
            region_set_next(region, made->value_carries[k], inner[update->id].value);
        if (update && can_hold_nan(update))
            region_set_next(region, made->provenance_carries[k],
                            provenance_or_zeros(tracker, &inner[update->id]));
    }
    VEC_EACH (output, body->outputs)
        region_output(region, inner[(*output)->id].value);
    for (int i = 0; i < body->outputs.count; i++)
        if (can_hold_nan(body->outputs.items[i]))
            made->provenance_outputs[i] = region_output(
                region, provenance_or_zeros(tracker, &inner[body->outputs.items[i]->id]));
}

static void shadow_loop(NanTracker *tracker, const Node *loop, Shadowed *map) {
    const Graph *body = loop->loop.body;
    Shadowed *made = &map[loop->id];
    made->value_carries = NEW_ARRAY(tracker->arena, int, loop->operand_count);
    made->provenance_carries = NEW_ARRAY(tracker->arena, int, loop->operand_count);
    made->provenance_outputs = NEW_ARRAY(tracker->arena, int, body->outputs.count);
    Shadowed *inner = NEW_ARRAY(tracker->arena, Shadowed, body->nodes.count);
    /* A carry's first provenance must be made outside the loop, even if it is zeros. */
    for (int k = 0; k < loop->operand_count; k++) {
        Shadowed *first = &map[loop->operands[k]->id];
        if (body->inputs.items[k].update && can_hold_nan(first->value))
            first->provenance = provenance_or_zeros(tracker, first);
    }
    Region *region = region_begin(map[loop->operands[LOOP_COUNTER]->id].value,
                                  map[loop->operands[LOOP_RUNNING]->id].value, loop->loop.capacity);
    stop_if_failed(tracker->arena, tracker->checked);
    enter_body(region, loop, map, inner);
    stop_if_failed(tracker->arena, tracker->checked);
    shadow_nodes(tracker, body, inner);
    leave_body(tracker, region, body, made, inner);
    tracker->checked->location = loop->location;
    made->value = region_end(region);
}

static void shadow_loop_value(const Node *node, Shadowed *map) {
    const Shadowed *loop = &map[node->operands[0]->id];
    bool is_result = node->op == OP_RESULT;
    int index = is_result ? node->result.position : node->history.output;
    map[node->id].value = is_result ? build_result(loop->value, loop->value_carries[index])
                                    : build_history(loop->value, index);
    if (can_hold_nan(node))
        map[node->id].provenance =
            is_result ? build_result(loop->value, loop->provenance_carries[index])
                      : build_history(loop->value, loop->provenance_outputs[index]);
}

static void shadow_node(NanTracker *tracker, const Node *node, Shadowed *map) {
    Node **operands = NEW_ARRAY(tracker->arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = map[node->operands[i]->id].value;
    map[node->id].value = graph_clone(tracker->checked, node, operands);
    stop_if_failed(tracker->arena, tracker->checked);
    if (can_hold_nan(node))
        map[node->id].provenance = find_provenance(tracker, node, map);
}

/* Rebuilds the live nodes that `map` does not have yet. */
static void shadow_nodes(NanTracker *tracker, const Graph *graph, Shadowed *map) {
    const int *uses = graph_count_uses(tracker->arena, graph);
    VEC_EACH (entry, graph->nodes) {
        const Node *node = *entry;
        if (!uses[node->id] || map[node->id].value)
            continue;
        tracker->checked->location = node->location;
        if (node->op == OP_LOOP)
            shadow_loop(tracker, node, map);
        else if (op_is(node->op, CLASS_CONTROL))
            shadow_loop_value(node, map);
        else
            shadow_node(tracker, node, map);
        stop_if_failed(tracker->arena, tracker->checked);
    }
}

void add_nan_provenance(Arena *arena, const Graph *graph, Graph *checked) {
    NanTracker tracker = {.arena = arena, .checked = checked};
    Shadowed *map = NEW_ARRAY(arena, Shadowed, graph->nodes.count);
    shadow_nodes(&tracker, graph, map);

    Node *first_nan = NULL;
    checked->location = (Location){0};
    VEC_EACH (output, graph->outputs) {
        graph_add_output(arena, checked, map[(*output)->id].value);
        first_nan = earlier(first_nan, earliest(map[(*output)->id].provenance));
    }
    for (int i = 0; i < graph->inputs.count; i++) {
        const GraphInput *input = &graph->inputs.items[i];
        checked->inputs.items[i].donated = input->donated;
        if (input->update) {
            checked->inputs.items[i].update = map[input->update->id].value;
            first_nan = earlier(first_nan, earliest(map[input->update->id].provenance));
        }
    }
    for (int i = 0; first_nan && i < tracker.origins.count; i++) {
        const NanOrigin *origin = tracker.origins.items[i];
        checked->location = origin->location;
        build_check(not_equal(first_nan, filled_with_code(&tracker, FRIT_SCALAR, origin->code)),
                    FRIT_ERROR_NAN, origin->message);
    }
    stop_if_failed(arena, tracker.checked);
}
