/* Rebuilds a graph with its chosen axes unrolled, in one forward walk. small_axes.h says what it
 * needs and leaves.
 *
 * A separable node is built component by component. Any other is built whole, from operands that
 * are stacked for it, and its components are slices. A loop has a carry or a history for each
 * component. Where both forms come free, both are built, and simplification drops the unused. */
#include "ir/graph/build.h"
#include "ir/graph/layout.h"
#include "ir/graph/region.h"
#include "passes/small_axes/unrolling.h"

/* What became of a loop's values: by position, and by the number of an output. */
typedef struct UnrolledLoop {
    Unrolled *results;
    Unrolled *histories;
} UnrolledLoop;

/* One graph, the whole or a body, being rebuilt. The arrays are by node id. */
typedef struct Unroller {
    Arena *arena;
    Graph *graph; /* the new one */
    const AxisChoice *choice;
    Unrolled *values;
    UnrolledLoop *loops;
} Unroller;

static Unroller begin_unrolling(Arena *arena, Graph *graph, const AxisChoice *choice) {
    int count = choice->graph->nodes.count;
    return (Unroller){arena, graph, choice, NEW_ARRAY(arena, Unrolled, count),
                      NEW_ARRAY(arena, UnrolledLoop, count)};
}

static Node *made(const Unroller *u, Node *node) {
    return require_node(u->arena, u->graph, node);
}

static int count_of(const Unrolled *value) {
    return (int)axes_elements(&value->shape, value->axes);
}

static Unrolled new_value(const Unroller *u, Shape shape, AxisSet axes) {
    return (Unrolled){shape, axes, NEW_ARRAY(u->arena, Node *, axes_elements(&shape, axes)), NULL};
}

static void set_component(const Unroller *u, Unrolled *value, int number, Node *component) {
    value->components[number] = made(u, component);
    if (!value->axes)
        value->whole = component;
}

static Unrolled take_apart(const Unroller *u, Node *whole, AxisSet axes) {
    Unrolled value = new_value(u, whole->type.shape, axes);
    Spacing spacing = spacing_dense();
    value.whole = whole;
    for (int i = 0; i < count_of(&value); i++, next_position(&value.shape, axes, spacing.start))
        set_component(
            u, &value, i,
            build_reshape(build_slice(whole, &spacing, shape_with_units(value.shape, axes)),
                          shape_without(&value.shape, axes)));
    return value;
}

static Node *whole_of(const Unroller *u, const Unrolled *value) {
    if (value->whole)
        return value->whole;
    int count = count_of(value);
    Node **pieces = NEW_ARRAY(u->arena, Node *, count);
    for (int i = 0; i < count; i++)
        pieces[i] =
            build_reshape(value->components[i], shape_with_units(value->shape, value->axes));
    for (int axis = FRIT_MAX_RANK - 1; axis >= 0; axis--) {
        if (!axis_in(value->axes, axis))
            continue;
        int extent = (int)value->shape.dims[axis];
        count /= extent;
        for (int i = 0, first = 0; i < count; i++, first += extent)
            pieces[i] = build_concat(&pieces[first], extent, axis);
    }
    return made(u, pieces[0]);
}

static Node *clone_whole(const Unroller *u, const Node *node) {
    Node **operands = NEW_ARRAY(u->arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = whole_of(u, &u->values[node->operands[i]->id]);
    return made(u, graph_clone(u->graph, node, operands));
}

static Unrolled unroll_node(const Unroller *u, const Node *node) {
    AxisSet axes = u->choice->unrolled[node->id];
    AxisSet any = axes;
    for (int i = 0; i < node->operand_count; i++)
        any |= u->values[node->operands[i]->id].axes;
    if (!any || !u->choice->is_separable[node->id])
        return take_apart(u, clone_whole(u, node), axes);
    Unrolled value = new_value(u, node->type.shape, axes);
    int64_t at[FRIT_MAX_RANK] = {0};
    for (int i = 0; i < count_of(&value); i++, next_position(&value.shape, axes, at))
        set_component(u, &value, i, build_component(u->graph, node, axes, at, u->values));
    if (op_is(node->op, CLASS_VIEW) && node->op != OP_SLICE &&
        u->values[node->operands[0]->id].whole)
        value.whole = clone_whole(u, node);
    return value;
}

/* By id: whether only a part is read at a time, as the inputs of a scan are. */
static bool *find_indexed(const Unroller *u) {
    const NodeVec *nodes = &u->choice->graph->nodes;
    bool *indexed = NEW_ARRAY(u->arena, bool, nodes->count);
    for (int id = nodes->count - 1; id >= 0; id--) {
        const Node *node = nodes->items[id];
        if (node->op == OP_GATHER || (indexed[id] && op_is(node->op, CLASS_VIEW)))
            indexed[node->operands[0]->id] = true;
    }
    return indexed;
}

/* A column, as of parameters of [N, 3], is copied before a loop that would otherwise read it with a
 * stride at every step. A view would be moved into the body, but a barrier is not. */
static Node *made_dense(Node *component) {
    const Node *source = component;
    while (source->op == OP_RESHAPE || source->op == OP_TRANSPOSE)
        source = source->operands[0];
    bool is_cut = source->op == OP_SLICE && node_elements(source) > 1;
    return is_cut ? build_unary(OP_BARRIER, component) : component;
}

/* A carry that is kept for a gradient would be copied to its history by a kernel of its own. As
 * work, that copy joins the kernel of the step. */
static Node *made_work(Node *component) {
    return component->op == OP_PARAMETER ? build_unary(OP_BARRIER, component) : component;
}

static void unroll_nodes(Unroller *u);

/* Opens the new loop, and sets the body's inputs. Stores where each carry's components start. */
static Region *begin_loop(const Unroller *outer, Unroller *body, const Node *loop, int *positions) {
    const bool *indexed = find_indexed(body);
    for (int k = 0; k < loop->operand_count; k++) {
        const Unrolled *operand = &outer->values[loop->operands[k]->id];
        int id = body_input(loop, k)->id;
        Unrolled *input = &body->values[id];
        bool is_carry = k == LOOP_COUNTER || body_update(loop, k);
        *input = new_value(body, operand->shape, operand->axes);
        input->whole = is_carry ? NULL : operand->whole;
        bool is_reread = operand->axes && !is_carry && !indexed[id] && loop->loop.capacity != 1;
        for (int i = 0; i < count_of(input); i++)
            set_component(body, input, i,
                          is_reread ? made_dense(operand->components[i]) : operand->components[i]);
    }
    Region *region =
        region_begin(outer->values[loop->operands[LOOP_COUNTER]->id].whole,
                     outer->values[loop->operands[LOOP_RUNNING]->id].whole, loop->loop.capacity);
    stop_if_failed(outer->arena, outer->graph);
    for (int k = 0; k < loop->operand_count; k++) {
        Unrolled *input = &body->values[body_input(loop, k)->id];
        positions[k] = k < LOOP_FIRST_VALUE ? k : region->carries.count;
        if (k < LOOP_FIRST_VALUE)
            set_component(body, input, 0, region_current(region, k));
        else
            for (int i = 0; body_update(loop, k) && i < count_of(input); i++)
                set_component(body, input, i, region_carry(region, input->components[i]));
    }
    return region;
}

/* An output is stacked in the body too, so that a history that is wanted whole is stored once. */
static UnrolledLoop unroll_loop(const Unroller *outer, const Node *loop) {
    Arena *arena = outer->arena;
    const NodeVec *outputs = &loop->loop.body->outputs;
    Unroller body = begin_unrolling(arena, outer->graph, outer->choice->bodies[loop->id]);
    int *positions = NEW_ARRAY(arena, int, loop->operand_count);
    Region *region = begin_loop(outer, &body, loop, positions);
    unroll_nodes(&body);

    outer->graph->location = loop->location;
    for (int k = 0; k < loop->operand_count; k++) {
        if (!body_update(loop, k))
            continue;
        const Unrolled *next = &body.values[body_update(loop, k)->id];
        for (int i = 0; i < count_of(next); i++)
            region_set_next(region, positions[k] + i, next->components[i]);
    }
    VEC_EACH (output, *outputs) {
        const Unrolled *entry = &body.values[(*output)->id];
        for (int i = 0; i < count_of(entry); i++)
            region_output(region,
                          entry->axes ? made_work(entry->components[i]) : entry->components[i]);
        if (entry->axes)
            region_output(region, whole_of(&body, entry));
    }
    Node *rebuilt = made(outer, region_end(region));

    UnrolledLoop values = {NEW_ARRAY(arena, Unrolled, loop->operand_count),
                           NEW_ARRAY(arena, Unrolled, outputs->count)};
    for (int k = 0; k < loop->operand_count; k++) {
        const Unrolled *input = &body.values[body_input(loop, k)->id];
        values.results[k] = new_value(outer, input->shape, input->axes);
        for (int i = 0; (k < LOOP_FIRST_VALUE || body_update(loop, k)) && i < count_of(input); i++)
            set_component(outer, &values.results[k], i, build_result(rebuilt, positions[k] + i));
    }
    for (int k = 0, number = 0; k < outputs->count; k++) {
        Unrolled *history = &values.histories[k];
        *history = new_value(outer, history_type(loop, k).shape,
                             body.values[outputs->items[k]->id].axes << 1);
        for (int i = 0; i < count_of(history); i++)
            set_component(outer, history, i, build_history(rebuilt, number++));
        if (history->axes)
            history->whole = made(outer, build_history(rebuilt, number++));
    }
    return values;
}

static void unroll_nodes(Unroller *u) {
    VEC_EACH (entry, u->choice->graph->nodes) {
        const Node *node = *entry;
        Unrolled *value = &u->values[node->id];
        if (!u->choice->uses[node->id] || value->components)
            continue;
        u->graph->location = node->location;
        if (node->op == OP_LOOP)
            u->loops[node->id] = unroll_loop(u, node);
        else if (node->op == OP_RESULT)
            *value = u->loops[node->operands[0]->id].results[node->result.position];
        else if (node->op == OP_HISTORY)
            *value = u->loops[node->operands[0]->id].histories[node->history.output];
        else
            *value = unroll_node(u, node);
    }
}

bool unroll_small_axes(Arena *arena, const Graph *graph, UnrollPolicy policy, Graph *unrolled) {
    const AxisChoice *choice = choose_axes(arena, graph, policy);
    if (!choice)
        return false;
    Unroller u = begin_unrolling(arena, unrolled, choice);
    unroll_nodes(&u);
    Node **wholes = NEW_ARRAY(arena, Node *, graph->nodes.count);
    VEC_EACH (output, graph->outputs) {
        unrolled->location = (*output)->location;
        wholes[(*output)->id] = whole_of(&u, &u.values[(*output)->id]);
    }
    VEC_EACH (input, graph->inputs) {
        if (!input->update)
            continue;
        unrolled->location = input->update->location;
        wholes[input->update->id] = whole_of(&u, &u.values[input->update->id]);
    }
    graph_copy_results(arena, unrolled, graph, wholes);
    return true;
}
