/* NaN provenance by shadow values, as in dynamic taint analysis: follows each NaN from the op that
 * makes it to the results.
 *
 * Every float array gets an int32 shadow of its shape, its provenance: zero where the element is a
 * number, and otherwise the code of the NaN's origin. Provenance moves as the elements do, so a NaN
 * that a select, a slice or a branch discards is never reported. Earlier origins have higher codes,
 * so where NaNs meet, the maximum keeps the first. A NULL provenance is all zeros.
 *
 * Bools and integers have the provenance of the NaNs that they were worked out from. It never
 * passes back to a float. It serves a check that fails, as that of a solver does whose field gives
 * NaN. */
#include "passes/nan_provenance.h"

#include "ir/graph/formula.h"
#include "ir/graph/region.h"
#include "ir/routine/routine.h"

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

/* What became of the nodes of one graph, by id. */
typedef struct Shadows {
    Node **values, **provenances;
} Shadows;

static bool has_shadow(const Node *node) {
    return node_has_value(node) && node_elements(node) && node->op != OP_ARRIVED;
}

static Node *filled_with_code(const NanTracker *tracker, Shape shape, int code) {
    return build_filled(tracker->checked, (Type){FRIT_INT32, shape},
                        scalar_from_int(FRIT_INT32, code));
}

static Node *provenance_or_zeros(const NanTracker *tracker, Shadows map, const Node *node) {
    Node *provenance = map.provenances[node->id];
    return provenance ? provenance : filled_with_code(tracker, node->type.shape, 0);
}

static Node *earlier(Node *a, Node *b) {
    return a == b ? a : combine_optional(OP_MAX, a, b);
}

/* ---- Origins ---- */

static bool holds_nan(const Node *constant) {
    frit_dtype dtype = dtype_real(constant->type.dtype);
    const char *data = constant->constant.data;
    for (int64_t i = 0, count = node_elements(constant) << node_is_complex(constant); i < count;
         i++)
        if (isnan(scalar_to_double(dtype, scalar_load(dtype, data + i * dtype_size(dtype)))))
            return true;
    return false;
}

/* Whether the node can give a NaN though its operands hold none, or must be asked where it has. */
static bool can_make_nan(const Node *node) {
    if (!node_is_inexact(node))
        return false;
    switch (node->op) {
    case OP_CONSTANT:
        return holds_nan(node);
    case OP_REDUCE:
    case OP_SCATTER:
        return node_operation(node) == OP_ADD || node_operation(node) == OP_MUL;
    case OP_INPUT:
    case OP_REPLY:
    case OP_SQRT:
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_FMA:
    case OP_DIV:
    case OP_REM:
    case OP_BITCAST:
    case OP_DOT:
        return true;
    default:
        return op_has(node->op, OP_MATH | OP_COLLECTIVE | OP_ROUTINE);
    }
}

static const char *origin_message(Arena *arena, const Node *node) {
    Text text = {.arena = arena};
    if (node->op == OP_INPUT)
        text_append(&text, "a NaN came in through argument %d", node->input.position);
    else if (node->op == OP_CONSTANT)
        text_append(&text, "a NaN came from a constant, or from arithmetic on constants");
    else if (node->op == OP_REPLY)
        text_append(&text, "a NaN came from a callback");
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

/* Whether an operand only says which elements to move. */
static bool steers(const Node *node, int i) {
    return (node->op == OP_SELECT && !i) || (node->op == OP_GATHER && i) ||
           (node->op == OP_SCATTER && i > 1);
}

/* The node's own op on the provenance of its operands, for one that only moves elements. */
static Node *move_provenance(const NanTracker *tracker, const Node *node, Shadows map) {
    Node **operands = NEW_ARRAY(tracker->arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        operands[i] =
            steers(node, i) ? map.values[operand->id] : provenance_or_zeros(tracker, map, operand);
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

static Node *scattered_greatest(const NanTracker *tracker, const Node *scatter, Shadows map) {
    return build_scatter(OP_MAX, provenance_or_zeros(tracker, map, scatter->operands[0]),
                         provenance_or_zeros(tracker, map, scatter->operands[1]),
                         map.values[scatter->id]->operands + 2, scatter->operand_count - 2);
}

/* Any NaN that a routine gives is put down to the earliest among those that it works on. */
static Node *through_routine(const Node *routine, Node *provenance) {
    if (!provenance)
        return NULL;
    int axis = routine->routine.axis;
    AxisSet own = routine_rules(routine->op)->has_inner_batch ? 1U << axis : ~all_axes(axis);
    return spread(build_reduce(OP_MAX, provenance, own & all_axes(node_rank(provenance))),
                  routine->type.shape, own & all_axes(node_rank(routine)));
}

static bool only_moves_elements(const Node *node) {
    return op_is(node->op, CLASS_VIEW) || op_is(node->op, CLASS_INDEXING) ||
           node->op == OP_SELECT || (node->op == OP_SCATTER && node->scatter.combine == OP_SELECT);
}

/* The provenance of the elements that each element of the node is computed from. */
static Node *inherited_provenance(const NanTracker *tracker, const Node *node, Shadows map) {
    bool has_any = false;
    for (int i = 0; i < node->operand_count; i++)
        has_any |= map.provenances[node->operands[i]->id] &&
                   (node_is_inexact(node->operands[i]) || !node_is_inexact(node));
    if (!has_any || node->op == OP_BITCAST)
        return NULL;
    Node *first = map.provenances[node->operands[0]->id];
    if (only_moves_elements(node))
        return earlier(move_provenance(tracker, node, map),
                       node->op == OP_SELECT && !node_is_inexact(node) ? first : NULL);
    Node *last = map.provenances[node->operands[node->operand_count - 1]->id];
    if (op_has(node->op, OP_ROUTINE))
        return earlier(through_routine(node, first), through_routine(node, last));
    switch (node->op) {
    case OP_REDUCE:
        return build_reduce(OP_MAX, first, node->reduce.axes);
    case OP_DOT:
        return earlier(across_product(node, first, node_rank(node) - 1),
                       across_product(node, last, node_rank(node) - 2));
    case OP_SCATTER:
        return scattered_greatest(tracker, node, map);
    case OP_FMA:
        return earlier(earlier(first, map.provenances[node->operands[1]->id]), last);
    case OP_COPYSIGN:
        return first;
    case OP_REAL:
    case OP_IMAG:
        return masked(is_nan(map.values[node->id]), first);
    default:
        return earlier(first, last);
    }
}

static Node *find_provenance(NanTracker *tracker, const Node *node, Shadows map) {
    if (op_is(node->op, CLASS_CONTROL)) {
        const Node *loop = node->operands[0];
        Node *copy = map.values[loop->id];
        return node->op == OP_RESULT
                   ? build_result(copy, loop->operand_count + node->result.position)
                   : build_history(copy, loop->loop.body->outputs.count + node->history.output);
    }
    Node *inherited = inherited_provenance(tracker, node, map);
    if (!can_make_nan(node))
        return inherited;
    Node *own = filled_with_code(tracker, node->type.shape, code_of(tracker, node));
    stop_if_failed(tracker->arena, tracker->checked);
    return masked(is_nan(map.values[node->id]),
                  inherited ? build_select(is_zero(inherited), own, inherited) : own);
}

/* ---- Rebuilding ---- */

static Shadows new_shadows(Arena *arena, const Graph *graph) {
    return (Shadows){NEW_ARRAY(arena, Node *, graph->nodes.count),
                     NEW_ARRAY(arena, Node *, graph->nodes.count)};
}

static void shadow_nodes(NanTracker *tracker, const Graph *graph, Shadows map);

/* The copy has the loop's positions and then one for the provenance of each, and likewise its
 * outputs. Simplification drops those that are never read. */
static Node *shadow_loop(NanTracker *tracker, const Node *loop, Shadows outer) {
    const Graph *body = loop->loop.body;
    int count = loop->operand_count;
    Shadows inner = new_shadows(tracker->arena, body);
    Node **first = NEW_ARRAY(tracker->arena, Node *, count);
    for (int k = 0; k < count; k++)
        first[k] = provenance_or_zeros(tracker, outer, loop->operands[k]);
    Region *region = region_begin_copy(
        loop, node_copied_operands(tracker->arena, loop, outer.values), inner.values);
    for (int k = 0; k < count; k++) {
        Node *carried = region_carry(region, first[k]);
        bool varies = body_update(loop, k) && has_shadow(loop->operands[k]);
        inner.provenances[body_input(loop, k)->id] =
            varies ? carried : outer.provenances[loop->operands[k]->id];
    }
    stop_if_failed(tracker->arena, tracker->checked);
    shadow_nodes(tracker, body, inner);

    region_connect_copy(region, body, inner.values);
    for (int k = 0; k < count; k++)
        if (body_update(loop, k))
            region_set_next(region, count + k,
                            provenance_or_zeros(tracker, inner, body_update(loop, k)));
    VEC_EACH (output, body->outputs)
        region_output(region, provenance_or_zeros(tracker, inner, *output));
    tracker->checked->location = loop->location;
    return region_end(region);
}

/* Rebuilds the live nodes that `map` does not have yet, but for checks. */
static void shadow_nodes(NanTracker *tracker, const Graph *graph, Shadows map) {
    const int *uses = graph_count_uses(tracker->arena, graph);
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        if (!uses[id] || map.values[id] || node->op == OP_CHECK)
            continue;
        tracker->checked->location = node->location;
        map.values[id] = node->op == OP_LOOP
                             ? shadow_loop(tracker, node, map)
                             : graph_clone(tracker->checked, node,
                                           node_copied_operands(tracker->arena, node, map.values));
        stop_if_failed(tracker->arena, tracker->checked);
        if (has_shadow(node))
            map.provenances[id] = find_provenance(tracker, node, map);
    }
}

static Node *first_nan_of(Shadows map, const Node *result) {
    return result && node_is_inexact(result) ? reduce_all(OP_MAX, map.provenances[result->id])
                                             : NULL;
}

/* The provenance of the first check that fails, or else of the results. */
static Node *find_first_nan(const NanTracker *tracker, const Graph *graph, Shadows map) {
    Node *first_nan = filled_with_code(tracker, FRIT_SCALAR, 0);
    VEC_EACH (output, graph->outputs)
        first_nan = earlier(first_nan, first_nan_of(map, *output));
    VEC_EACH (input, graph->inputs)
        first_nan = earlier(first_nan, first_nan_of(map, input->update));
    for (int i = graph->effects.count - 1; i >= 0; i--) {
        const Node *check = graph->effects.items[i];
        if (!check_is_effect(check))
            first_nan = build_select(map.values[check->operands[0]->id], first_nan,
                                     provenance_or_zeros(tracker, map, check->operands[0]));
    }
    return first_nan;
}

void add_nan_provenance(Arena *arena, const Graph *graph, Graph *checked) {
    NanTracker tracker = {.arena = arena, .checked = checked};
    Shadows map = new_shadows(arena, graph);
    shadow_nodes(&tracker, graph, map);
    graph_copy_results(arena, checked, graph, map.values);

    checked->location = (Location){0};
    Node *first_nan = find_first_nan(&tracker, graph, map);
    for (int i = 0; i < tracker.origins.count; i++) {
        const NanOrigin *origin = tracker.origins.items[i];
        checked->location = origin->location;
        build_check(not_equal(first_nan, filled_with_code(&tracker, FRIT_SCALAR, origin->code)),
                    FRIT_ERROR_NAN, origin->message);
    }
    VEC_EACH (check, graph->effects) {
        checked->location = (*check)->location;
        graph_clone(checked, *check, node_copied_operands(arena, *check, map.values));
    }
    stop_if_failed(arena, tracker.checked);
}
