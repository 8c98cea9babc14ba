/* Follows each NaN from the op that makes it to the results.
 *
 * Every float array gets a shadow of its shape, its blame: zero where the element is a number, and
 * otherwise the code of the suspect that made the NaN. Blame moves as the elements do, so a NaN
 * that a select, a slice or a branch leaves behind accuses nobody. Earlier suspects have higher
 * codes, so where NaNs meet, the maximum keeps the first. A NULL blame is all zeros. */
#include "passes/nan_provenance.h"

#include "ir/graph/formula.h"
#include "ir/graph/region.h"

#include <string.h>

/* The nodes that one message describes. */
typedef struct Suspect {
    const char *message;
    Location location;
    int code;
} Suspect;

typedef struct Hunt {
    Arena *arena;
    Graph *checked;
    VEC(Suspect *) suspects;
    HashSet known;
} Hunt;

/* What became of a node. */
typedef struct Shadowed {
    Node *value, *blame;
    /* Of a loop: the carry that holds each position's blame, and the output for each output's. */
    int *value_carries, *blame_carries, *blame_outputs;
} Shadowed;

static bool can_hold_nan(const Node *node) {
    return dtype_is(node->type.dtype, KIND_FLOAT) && node_elements(node);
}

static Node *filled_with_code(const Hunt *hunt, Shape shape, int code) {
    return build_filled(hunt->checked, (Type){FRIT_INT32, shape},
                        scalar_from_int(FRIT_INT32, code));
}

static Node *blame_or_zeros(const Hunt *hunt, const Shadowed *array) {
    return array->blame ? array->blame : filled_with_code(hunt, array->value->type.shape, 0);
}

static Node *earlier(Node *a, Node *b) {
    if (a && b && a != b)
        return build_binary(OP_MAX, a, b);
    return a ? a : b;
}

static Node *earliest(Node *blame) {
    return blame ? build_reduce(OP_MAX, blame, all_axes(node_rank(blame))) : NULL;
}

/* ---- Suspects ---- */

static bool holds_nan(const Node *constant) {
    const void *data = constant->attributes.data;
    for (int64_t i = 0, count = node_elements(constant); i < count; i++)
        if (constant->type.dtype == FRIT_FLOAT32 ? isnan(((const float *)data)[i])
                                                 : isnan(((const double *)data)[i]))
            return true;
    return false;
}

/* Whether the node can give a NaN though its operands hold none. */
static bool is_suspect(const Node *node) {
    switch (node->op) {
    case OP_CONSTANT:
        return holds_nan(node);
    case OP_REDUCE:
    case OP_SCATTER:
        return node->attributes.combine == OP_ADD || node->attributes.combine == OP_MUL;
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

static const char *accusation(Arena *arena, const Node *node) {
    Text text = {.arena = arena};
    if (node->op == OP_INPUT)
        text_append(&text, "a NaN came in through argument %d", node->attributes.index);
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

static bool same_suspect(const void *item, const void *key) {
    const Suspect *a = item;
    const Suspect *b = key;
    return !strcmp(a->message, b->message) && !location_compare(&a->location, &b->location);
}

static int code_of(Hunt *hunt, const Node *node) {
    Suspect wanted = {accusation(hunt->arena, node),
                      node->op == OP_INPUT ? (Location){0} : node->location,
                      INT32_MAX - hunt->suspects.count};
    uint64_t hash =
        hash_bytes((uint64_t)wanted.location.line, wanted.message, strlen(wanted.message));
    Suspect *suspect = hash_set_find(&hunt->known, hash, same_suspect, &wanted);
    if (!suspect) {
        suspect = arena_copy(hunt->arena, &wanted, sizeof wanted);
        hash_set_add(hunt->arena, &hunt->known, hash, suspect);
        (void)VEC_PUSH(hunt->arena, hunt->suspects, suspect);
    }
    return suspect->code;
}

/* ---- How blame moves ---- */

/* The node's own op on the blame of its float operands, for one that only moves elements. */
static Node *move_blame(const Hunt *hunt, const Node *node, const Shadowed *map) {
    Node **operands = NEW_ARRAY(hunt->arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        const Shadowed *operand = &map[node->operands[i]->id];
        operands[i] = can_hold_nan(operand->value) ? blame_or_zeros(hunt, operand) : operand->value;
    }
    Node pattern = *node;
    pattern.type.dtype = FRIT_INT32;
    return graph_clone(hunt->checked, &pattern, operands);
}

/* The blame of each row or column of a dot's operand, across the product. */
static Node *across_product(const Node *dot, Node *blame, int depth_axis) {
    if (!blame)
        return NULL;
    AxisSet depth = 1U << depth_axis;
    return build_broadcast(keep_axes(build_reduce(OP_MAX, blame, depth), blame->type.shape, depth),
                           dot->type.shape);
}

/* No scatter takes a maximum, so each element that a NaN is added to gets the blame of them all. */
static Node *scattered_sum(const Hunt *hunt, const Node *scatter, const Shadowed *map) {
    Node *updates = map[scatter->operands[1]->id].blame;
    if (!updates)
        return NULL;
    Node *const *operands = map[scatter->id].value->operands;
    Node *hits = build_scatter(OP_ADD, filled_with_code(hunt, scatter->type.shape, 0),
                               build_cast(is_positive(updates), FRIT_INT32), operands + 2,
                               scatter->operand_count - 2);
    return masked(is_positive(hits), build_broadcast(earliest(updates), scatter->type.shape));
}

static bool only_moves_elements(const Node *node) {
    return op_is(node->op, CLASS_VIEW) || op_is(node->op, CLASS_INDEXING) ||
           node->op == OP_SELECT || (node->op == OP_SCATTER && !is_suspect(node));
}

/* The blame of the elements that each element of the node is computed from. */
static Node *inherited_blame(const Hunt *hunt, const Node *node, const Shadowed *map) {
    Node *blames[2] = {0};
    bool has_any = false;
    for (int i = 0; i < node->operand_count; i++) {
        Node *blame = map[node->operands[i]->id].blame;
        has_any |= blame != NULL;
        if (i < 2)
            blames[i] = blame;
    }
    if (!has_any)
        return NULL;
    if (only_moves_elements(node))
        return move_blame(hunt, node, map);
    switch (node->op) {
    case OP_REDUCE:
        return build_reduce(OP_MAX, blames[0], node->attributes.axes);
    case OP_DOT:
        return earlier(across_product(node, blames[0], node_rank(node) - 1),
                       across_product(node, blames[1], node_rank(node) - 2));
    case OP_SCATTER:
        return earlier(blames[0], scattered_sum(hunt, node, map));
    case OP_COPYSIGN:
        return blames[0];
    default:
        return earlier(blames[0], blames[1]);
    }
}

static Node *find_blame(Hunt *hunt, const Node *node, const Shadowed *map) {
    Node *inherited = inherited_blame(hunt, node, map);
    if (!is_suspect(node))
        return inherited;
    Node *own = filled_with_code(hunt, node->type.shape, code_of(hunt, node));
    stop_if_failed(hunt->arena, hunt->checked);
    return masked(is_nan(map[node->id].value),
                  inherited ? build_select(is_zero(inherited), own, inherited) : own);
}

/* ---- Rebuilding ---- */

static void shadow_nodes(Hunt *hunt, const Graph *graph, Shadowed *map);

static void enter_body(Region *region, const Node *loop, Shadowed *outer, Shadowed *inner) {
    const Graph *body = loop->attributes.body;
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
            made->blame_carries[k] = region->carries.count;
            if (can_hold_nan(input->node))
                current->blame = region_carry(region, first->blame);
        }
    }
}

static void leave_body(const Hunt *hunt, Region *region, const Graph *body, const Shadowed *made,
                       const Shadowed *inner) {
    for (int k = 0; k < body->inputs.count; k++) {
        const Node *update = body->inputs.items[k].update;
        if (update)
            region_set_next(region, made->value_carries[k], inner[update->id].value);
        if (update && can_hold_nan(update))
            region_set_next(region, made->blame_carries[k],
                            blame_or_zeros(hunt, &inner[update->id]));
    }
    VEC_EACH (output, body->outputs)
        region_output(region, inner[(*output)->id].value);
    for (int i = 0; i < body->outputs.count; i++)
        if (can_hold_nan(body->outputs.items[i]))
            made->blame_outputs[i] =
                region_output(region, blame_or_zeros(hunt, &inner[body->outputs.items[i]->id]));
}

static void shadow_loop(Hunt *hunt, const Node *loop, Shadowed *map) {
    const Graph *body = loop->attributes.body;
    Shadowed *made = &map[loop->id];
    made->value_carries = NEW_ARRAY(hunt->arena, int, loop->operand_count);
    made->blame_carries = NEW_ARRAY(hunt->arena, int, loop->operand_count);
    made->blame_outputs = NEW_ARRAY(hunt->arena, int, body->outputs.count);
    Shadowed *inner = NEW_ARRAY(hunt->arena, Shadowed, body->nodes.count);
    /* A carry's first blame must be made outside the loop, even if it is zeros. */
    for (int k = 0; k < loop->operand_count; k++) {
        Shadowed *first = &map[loop->operands[k]->id];
        if (body->inputs.items[k].update && can_hold_nan(first->value))
            first->blame = blame_or_zeros(hunt, first);
    }
    Region *region =
        region_begin(map[loop->operands[LOOP_COUNTER]->id].value,
                     map[loop->operands[LOOP_RUNNING]->id].value, loop->attributes.capacity);
    stop_if_failed(hunt->arena, hunt->checked);
    enter_body(region, loop, map, inner);
    stop_if_failed(hunt->arena, hunt->checked);
    shadow_nodes(hunt, body, inner);
    leave_body(hunt, region, body, made, inner);
    hunt->checked->location = loop->location;
    made->value = region_end(region);
}

static void shadow_loop_value(const Node *node, Shadowed *map) {
    const Shadowed *loop = &map[node->operands[0]->id];
    int index = node->attributes.index;
    bool is_result = node->op == OP_RESULT;
    map[node->id].value = is_result ? build_result(loop->value, loop->value_carries[index])
                                    : build_history(loop->value, index);
    if (can_hold_nan(node))
        map[node->id].blame = is_result ? build_result(loop->value, loop->blame_carries[index])
                                        : build_history(loop->value, loop->blame_outputs[index]);
}

static void shadow_node(Hunt *hunt, const Node *node, Shadowed *map) {
    Node **operands = NEW_ARRAY(hunt->arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = map[node->operands[i]->id].value;
    map[node->id].value = graph_clone(hunt->checked, node, operands);
    stop_if_failed(hunt->arena, hunt->checked);
    if (can_hold_nan(node))
        map[node->id].blame = find_blame(hunt, node, map);
}

/* Rebuilds the live nodes that `map` does not have yet. */
static void shadow_nodes(Hunt *hunt, const Graph *graph, Shadowed *map) {
    const int *uses = graph_count_uses(hunt->arena, graph);
    VEC_EACH (entry, graph->nodes) {
        const Node *node = *entry;
        if (!uses[node->id] || map[node->id].value)
            continue;
        hunt->checked->location = node->location;
        if (node->op == OP_LOOP)
            shadow_loop(hunt, node, map);
        else if (op_is(node->op, CLASS_CONTROL))
            shadow_loop_value(node, map);
        else
            shadow_node(hunt, node, map);
        stop_if_failed(hunt->arena, hunt->checked);
    }
}

void blame_nans(Arena *arena, const Graph *graph, Graph *checked) {
    Hunt hunt = {.arena = arena, .checked = checked};
    Shadowed *map = NEW_ARRAY(arena, Shadowed, graph->nodes.count);
    shadow_nodes(&hunt, graph, map);

    Node *verdict = NULL;
    checked->location = (Location){0};
    VEC_EACH (output, graph->outputs) {
        graph_add_output(arena, checked, map[(*output)->id].value);
        verdict = earlier(verdict, earliest(map[(*output)->id].blame));
    }
    for (int i = 0; i < graph->inputs.count; i++) {
        const GraphInput *input = &graph->inputs.items[i];
        checked->inputs.items[i].donated = input->donated;
        if (input->update) {
            checked->inputs.items[i].update = map[input->update->id].value;
            verdict = earlier(verdict, earliest(map[input->update->id].blame));
        }
    }
    for (int i = 0; verdict && i < hunt.suspects.count; i++) {
        const Suspect *suspect = hunt.suspects.items[i];
        checked->location = suspect->location;
        build_check(not_equal(verdict, filled_with_code(&hunt, FRIT_SCALAR, suspect->code)),
                    FRIT_ERROR_NAN, suspect->message);
    }
    stop_if_failed(arena, hunt.checked);
}
