/* Batching a loop, by divergence analysis and predication.
 *
 * If the lanes agree on the number of steps, the loop is as it was, with lanes in the carries that
 * need them. Otherwise it diverges: it runs while any lane is active, and a lane that has finished
 * is idle and keeps its carries. The active lanes all have the same counter. */
#include "ir/graph/formula.h"
#include "ir/graph/region.h"
#include "passes/vmap/vmap.h"

typedef struct BatchedLoop {
    Batch batch;
    const Node *loop;
    const Graph *body;
    const Batched *operands;
    Region *region;
    bool *differs;   /* by id in the body: it may differ between lanes */
    Batched *values; /* by id in the body */
    int *positions;  /* in the new loop, of each carry of the old one; or 0 */
    Batched *results, *histories;

    bool diverges;
    Node *bounds;  /* of each lane */
    Node *started; /* whether each lane takes a step */
    Node *active;  /* whether each lane takes this one */
    int active_position;
} BatchedLoop;

static const GraphInput *input_at(const BatchedLoop *l, int position) {
    return &l->body->inputs.items[position];
}

static bool is_live(const BatchedLoop *l, const Node *node) {
    return l->batch.liveness->live[node->id];
}

static bool is_carried(const BatchedLoop *l, const GraphInput *input) {
    return input->update && is_live(l, input->node);
}

/* What differs between lanes in a body, and in the loops inside it. */
typedef struct Differences {
    const Graph *body;
    bool *marks;                /* by id */
    struct Differences **inner; /* by the id of a loop */
    bool diverges;
} Differences;

static Differences *new_differences(Arena *arena, const Graph *body) {
    Differences *d = NEW(arena, Differences);
    *d = (Differences){.body = body,
                       .marks = NEW_ARRAY(arena, bool, body->nodes.count),
                       .inner = NEW_ARRAY(arena, Differences *, body->nodes.count)};
    return d;
}

/* The counter is always shared. What may differ at its position is the number of steps. */
static bool *input_mark(Differences *d, int position) {
    return position == LOOP_COUNTER ? &d->diverges
                                    : &d->marks[d->body->inputs.items[position].node->id];
}

static void spread_differences(Arena *arena, Differences *d);

/* Unlike spread_forward, this tells the results of an inner loop apart, so that a counter that
 * passes through a branch is still shared. */
static void mark_node(Arena *arena, Differences *d, const Node *node) {
    if (node->op == OP_LOOP) {
        if (!d->inner[node->id])
            d->inner[node->id] = new_differences(arena, node->loop.body);
        for (int k = 0; k < node->operand_count; k++)
            *input_mark(d->inner[node->id], k) |= d->marks[node->operands[k]->id];
        spread_differences(arena, d->inner[node->id]);
    } else if (node->op == OP_RESULT || node->op == OP_HISTORY) {
        Differences *inner = d->inner[node->operands[0]->id];
        d->marks[node->id] = node->op == OP_RESULT ? *input_mark(inner, node->result.position)
                                                   : inner->marks[body_source(node)->id];
    } else {
        for (int i = 0; i < node->operand_count; i++)
            d->marks[node->id] |= d->marks[node->operands[i]->id];
    }
}

static void spread_differences(Arena *arena, Differences *d) {
    for (bool changed = true; changed;) {
        VEC_EACH (node, d->body->nodes)
            mark_node(arena, d, *node);
        d->diverges |= *input_mark(d, LOOP_RUNNING);
        changed = false;
        VEC_EACH (input, d->body->inputs) {
            bool *mark = &d->marks[input->node->id];
            if (input->update && !*mark && (d->diverges || d->marks[input->update->id]))
                changed = *mark = true;
        }
    }
}

static void find_lanes(BatchedLoop *l) {
    Differences *d = new_differences(l->batch.arena, l->body);
    for (int k = 0; k < l->loop->operand_count; k++)
        *input_mark(d, k) = is_live(l, input_at(l, k)->node) && has_lanes(l->operands[k]);
    spread_differences(l->batch.arena, d);
    l->differs = d->marks;
    l->diverges = d->diverges;
}

/* The operand as the body takes it. A small one is transposed here, once, if that suits vectors. */
static Batched first_value(const BatchedLoop *l, int position) {
    const GraphInput *input = input_at(l, position);
    Batched operand = l->operands[position];
    int axis = preferred_axis(&l->batch, &input->node->type.shape);
    if (!l->differs[input->node->id])
        return on_axis(operand.node, NO_AXIS);
    if (!axis && has_lanes(operand))
        axis = operand.axis;
    return on_axis(with_lanes(&l->batch, operand, axis), axis);
}

static void begin(BatchedLoop *l) {
    const Batch *batch = &l->batch;
    Node *bound = l->operands[LOOP_COUNTER].node;
    Node *running = l->operands[LOOP_RUNNING].node;
    l->started = batch->active;
    if (l->diverges) {
        l->bounds = with_lanes(batch, l->operands[LOOP_COUNTER], 0);
        l->started = both(with_lanes(batch, l->operands[LOOP_RUNNING], 0), is_positive(l->bounds));
        l->started = batch->active ? both(l->started, batch->active) : l->started;
        running = build_lane_bound(l->started);
        if (has_lanes(l->operands[LOOP_COUNTER]))
            bound = build_lane_bound(bound);
    }
    for (int k = LOOP_RUNNING; k < l->loop->operand_count; k++)
        if (is_live(l, input_at(l, k)->node))
            l->results[k] = first_value(l, k);

    l->region = region_begin(bound, running, l->loop->loop.capacity);
    l->values[input_at(l, LOOP_COUNTER)->node->id] =
        on_axis(made(batch, region_current(l->region, LOOP_COUNTER)), NO_AXIS);
    l->region->recomputes = l->loop->loop.recomputes;
    l->active_position = l->region->carries.count;
    l->active = l->diverges ? region_carry(l->region, l->started) : batch->active;
}

static void add_carries(BatchedLoop *l) {
    for (int k = LOOP_RUNNING; k < l->loop->operand_count; k++) {
        const GraphInput *input = input_at(l, k);
        Batched *value = &l->values[input->node->id];
        *value = l->results[k];
        if (!is_carried(l, input))
            continue;
        bool is_condition = k == LOOP_RUNNING && !l->diverges;
        l->positions[k] = is_condition ? k : l->region->carries.count;
        value->node = made(&l->batch, is_condition ? region_current(l->region, k)
                                                   : region_carry(l->region, value->node));
        if (has_lanes(*value) && (l->diverges || l->operands[k].origin))
            value->origin = input->node;
    }
}

/* Loop-invariant work is masked by the lanes that started, and not by those active in this step, so
 * that it stays invariant and can be hoisted. */
static void batch_body(BatchedLoop *l) {
    bool *varies = NEW_ARRAY(l->batch.arena, bool, l->body->nodes.count);
    mark_varying(l->body, varies);
    Batch batch = l->batch;
    VEC_EACH (node, l->body->nodes) {
        int id = (*node)->id;
        batch.active = varies[id] ? l->active : l->started;
        if ((*node)->op != OP_INPUT && is_live(l, *node))
            l->values[id] = batch_node(&batch, *node, l->values);
    }
    batch.graph->location = l->loop->location;
}

/* Sets the next value of a carry, and returns it. */
static Node *update_carry(BatchedLoop *l, int position) {
    const GraphInput *input = input_at(l, position);
    Batched current = l->values[input->node->id];
    Batched update = l->values[input->update->id];
    Node *next = has_lanes(current) ? with_lanes(&l->batch, update, current.axis) : update.node;
    bool keeps_idle_lanes = update.origin == input->node;
    if (l->diverges && !keeps_idle_lanes)
        next = select_lanes(l->active, current.axis, next, current.node);
    if (l->diverges || keeps_idle_lanes)
        l->results[position].origin = l->operands[position].origin;
    region_set_next(l->region, l->positions[position], next);
    return next;
}

/* Says which lanes go on, and counts the steps of each. `running` is NULL if it does not change. */
static void update_lanes(BatchedLoop *l, Node *running) {
    Node *taken = offset_by(region_current(l->region, LOOP_COUNTER), 1);
    taken = with_lanes(&l->batch, on_axis(taken, NO_AXIS), 0);
    Node *active = running ? both(l->active, running) : l->active;
    if (has_lanes(l->operands[LOOP_COUNTER]))
        active = both(active, less(taken, l->bounds));
    region_set_next(l->region, l->active_position, active);
    if (running)
        region_set_next(l->region, LOOP_RUNNING, build_lane_bound(active));

    l->positions[LOOP_COUNTER] = l->region->carries.count;
    Node *steps = region_parameter(l->region, taken->type);
    region_set_next(l->region, l->positions[LOOP_COUNTER], build_select(l->active, taken, steps));
}

static void end(BatchedLoop *l) {
    Node *running = l->positions[LOOP_RUNNING] ? update_carry(l, LOOP_RUNNING) : NULL;
    for (int k = LOOP_FIRST_VALUE; k < l->loop->operand_count; k++)
        if (l->positions[k])
            update_carry(l, k);
    if (l->diverges)
        update_lanes(l, running);
    int *outputs = NEW_ARRAY(l->batch.arena, int, l->body->outputs.count);
    for (int i = 0; i < l->body->outputs.count; i++)
        if (l->batch.liveness->live_outputs[i])
            outputs[i] = region_output(l->region, l->values[l->body->outputs.items[i]->id].node);
    Node *loop = made(&l->batch, region_end(l->region));

    l->results[LOOP_COUNTER].axis = l->diverges ? 0 : NO_AXIS;
    for (int k = 0; k < l->loop->operand_count; k++)
        if (k == LOOP_COUNTER || l->positions[k])
            l->results[k].node = build_result(loop, l->positions[k]);
    for (int i = 0; i < l->body->outputs.count; i++) {
        Batched entry = l->values[l->body->outputs.items[i]->id];
        if (!l->batch.liveness->live_outputs[i])
            continue;
        Type type = history_type(l->loop, i);
        if (has_lanes(entry))
            require_room_for_lanes(&l->batch, &type.shape);
        l->histories[i] =
            on_axis(build_history(loop, outputs[i]), has_lanes(entry) ? entry.axis + 1 : NO_AXIS);
    }
}

Batched batch_loop(const Batch *outer, const Node *loop, const Batched *operands) {
    const Graph *body = loop->loop.body;
    BatchedLoop l = {.batch = *outer,
                     .loop = loop,
                     .body = body,
                     .operands = operands,
                     .values = NEW_ARRAY(outer->arena, Batched, body->nodes.count),
                     .positions = NEW_ARRAY(outer->arena, int, loop->operand_count),
                     .results = NEW_ARRAY(outer->arena, Batched, loop->operand_count),
                     .histories = NEW_ARRAY(outer->arena, Batched, body->outputs.count)};
    l.batch.liveness = outer->liveness->bodies[loop->id];
    find_lanes(&l);
    begin(&l);
    add_carries(&l);
    batch_body(&l);
    end(&l);
    return (Batched){.axis = NO_AXIS, .results = l.results, .histories = l.histories};
}
