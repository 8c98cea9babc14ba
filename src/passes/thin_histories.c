/* Checkpointing on two levels (Griewank, 1992), so that room for N steps takes memory for about the
 * root of N.
 *
 * The steps are cut into segments. The forward loop keeps its carries at the start of each, and in
 * a window those of every step of the latest. The loop that read the histories reads the window.
 * When it wants a step from another segment, it first runs that segment again from its checkpoint.
 * So a loop that ends within its first segment repeats nothing.
 *
 * Histories of other values than carries stay whole, and a repeated step takes those values from
 * them. Among them is all that steers an adaptive solve (ir/graph/adaptive.h), so its steps are the
 * same ones however their sums round. */
#include "passes/thin_histories.h"

#include "base/integer.h"
#include "ir/graph/formula.h"
#include "ir/graph/layout.h"
#include "ir/graph/region.h"

/* Less is not worth a second pass. With the usual 4,096 steps it is a state of 2,048 floats. */
enum { MOST_WHOLE_BYTES = 1 << 25 };

/* A forward loop, and the one loop that reads the histories of its carries. */
typedef struct Thinning {
    const Node *forward, *backward;
    const Node *step; /* in the backward body, the number of the step that it reads */
    int64_t segment;
    const Node **whole; /* by id in the forward body: its history, if that stays */
    bool *is_replayed;  /* by id there */
    /* These are by position in the forward loop. The last two are in the new graph. */
    bool *is_windowed;
    Node **checkpoints, **windows;
} Thinning;

/* A graph that is being copied. */
typedef struct Copying {
    Arena *arena;
    Graph *to;
    const Graph *from;
    const int *uses;
    Node **copies;
    Thinning **thinnings; /* by the id of either loop */
} Copying;

/* ---- Choosing ---- */

/* The position of the carry whose history this is, or 0. */
static int carry_kept_by(const Node *node, const Node *loop) {
    if (node->op != OP_HISTORY || node->operands[0] != loop)
        return 0;
    const Node *source = body_source(node);
    source = source->op == OP_BARRIER ? source->operands[0] : source;
    int position = source->op == OP_INPUT ? source->input.position : 0;
    return position >= LOOP_FIRST_VALUE && body_update(loop, position) ? position : 0;
}

/* Whether the backward loop only takes entries of the histories, and all at one position. */
static bool find_step(Arena *arena, Thinning *t) {
    const Graph *body = t->backward->loop.body;
    int *uses = graph_count_uses(arena, body);
    VEC_EACH (entry, body->nodes) {
        const Node *node = *entry;
        if (!uses[node->id] || node->op != OP_GATHER || node->operands[0]->op != OP_INPUT ||
            !carry_kept_by(t->backward->operands[node->operands[0]->input.position], t->forward))
            continue;
        if (node->operand_count != 2 || node_rank(node->operands[1]) ||
            (t->step && t->step != node->operands[1]))
            return false;
        t->step = node->operands[1];
        uses[node->operands[0]->id]--;
    }
    for (int k = 0; k < t->backward->operand_count; k++)
        if (carry_kept_by(t->backward->operands[k], t->forward) &&
            (uses[body_input(t->backward, k)->id] > 1 || body_update(t->backward, k)))
            return false;
    return t->step && t->step->type.dtype == FRIT_INT64;
}

/* The one loop that uses the histories of the forward loop's carries, if nothing else does. */
static const Node *only_reader(const Copying *c, const Node *forward) {
    const Node *reader = NULL;
    for (int id = forward->id; id < c->from->nodes.count; id++) {
        const Node *node = c->from->nodes.items[id];
        if (c->uses[id] > 1 && carry_kept_by(node, forward))
            return NULL;
        for (int i = 0; c->uses[id] && i < node->operand_count; i++) {
            if (!carry_kept_by(node->operands[i], forward))
                continue;
            if (node->op != OP_LOOP || (reader && reader != node))
                return NULL;
            reader = node;
        }
    }
    return reader;
}

/* Marks what it takes to step the windowed carries. */
static void find_replayed(Thinning *t) {
    const Graph *body = t->forward->loop.body;
    for (bool changed = true; changed;) {
        changed = false;
        for (int k = LOOP_FIRST_VALUE; k < body->inputs.count; k++) {
            const Node *update = body_update(t->forward, k);
            bool *is_replayed = &t->is_replayed[body_input(t->forward, k)->id];
            *is_replayed |= t->is_windowed[k];
            if (update && *is_replayed && !t->is_replayed[update->id])
                changed = t->is_replayed[update->id] = true;
        }
        for (int id = body->nodes.count - 1; changed && id >= 0; id--)
            for (int i = 0;
                 t->is_replayed[id] && !t->whole[id] && i < body->nodes.items[id]->operand_count;
                 i++)
                t->is_replayed[body->nodes.items[id]->operands[i]->id] = true;
    }
}

/* NULL unless the loop's histories can be thinned, and that frees most of their memory. */
static Thinning *plan_thinning(const Copying *c, const Node *loop) {
    if (!body_update(loop, LOOP_RUNNING) || !loop->loop.body->outputs.count ||
        node_holds(loop, OP_EXCHANGES))
        return NULL;
    int count = loop->loop.body->nodes.count;
    Thinning t = {.forward = loop,
                  .backward = only_reader(c, loop),
                  .segment = (int64_t)ceil(sqrt(2 * (double)loop->loop.capacity)),
                  .whole = NEW_ARRAY(c->arena, const Node *, count),
                  .is_replayed = NEW_ARRAY(c->arena, bool, count),
                  .is_windowed = NEW_ARRAY(c->arena, bool, loop->operand_count),
                  .checkpoints = NEW_ARRAY(c->arena, Node *, loop->operand_count),
                  .windows = NEW_ARRAY(c->arena, Node *, loop->operand_count)};
    if (!t.backward || c->thinnings[t.backward->id] || c->thinnings[loop->id])
        return NULL;
    double freed = 0;
    double kept = 0;
    for (int k = 0; k < t.backward->operand_count; k++) {
        const Node *history = t.backward->operands[k];
        int position = carry_kept_by(history, loop);
        if (position)
            t.is_windowed[position] = true;
        else if (history->op == OP_HISTORY && history->operands[0] == loop)
            t.whole[body_source(history)->id] = history;
        else
            continue;
        *(position ? &freed : &kept) += (double)type_bytes(&history->type);
    }
    if (freed <= fmax(kept, MOST_WHOLE_BYTES) || 4 * t.segment > loop->loop.capacity ||
        !find_step(c->arena, &t))
        return NULL;
    find_replayed(&t);
    VEC_EACH (input, loop->loop.body->inputs)
        if (t.is_replayed[input->node->id] && node_rank(input->node) == FRIT_MAX_RANK)
            return NULL;
    return arena_copy(c->arena, &t, sizeof t);
}

static Copying begin_copying(Arena *arena, const Graph *from, Graph *to) {
    Copying c = {arena,
                 to,
                 from,
                 graph_count_uses(arena, from),
                 NEW_ARRAY(arena, Node *, from->nodes.count),
                 NEW_ARRAY(arena, Thinning *, from->nodes.count)};
    VEC_EACH (node, from->nodes) {
        Thinning *t =
            (*node)->op == OP_LOOP && c.uses[(*node)->id] ? plan_thinning(&c, *node) : NULL;
        if (t)
            c.thinnings[t->forward->id] = c.thinnings[t->backward->id] = t;
    }
    return c;
}

static bool has_thinnings(Arena *arena, const Graph *graph) {
    Copying c = begin_copying(arena, graph, NULL);
    VEC_EACH (node, graph->nodes)
        if (c.thinnings[(*node)->id] ||
            ((*node)->op == OP_LOOP && has_thinnings(arena, (*node)->loop.body)))
            return true;
    return false;
}

/* ---- Rebuilding ---- */

static Node *copy_loop(const Copying *outer, const Node *loop);

static void copy_node(const Copying *c, const Node *node) {
    c->to->location = node->location;
    c->copies[node->id] =
        node->op == OP_LOOP
            ? copy_loop(c, node)
            : graph_clone(c->to, node, node_copied_operands(c->arena, node, c->copies));
    stop_if_failed(c->arena, c->to);
}

/* Of the live nodes in a range of ids, those that have no copy yet. */
static void copy_nodes(const Copying *c, int end) {
    for (int id = 0; id < end; id++)
        if (c->uses[id] && !c->copies[id])
            copy_node(c, c->from->nodes.items[id]);
}

static bool is_checkpointed(const Thinning *t, int position) {
    return body_update(t->forward, position) &&
           t->is_replayed[body_input(t->forward, position)->id];
}

static Node *room_for(Graph *graph, const Node *value, int64_t count) {
    return build_filled(graph,
                        (Type){value->type.dtype, shape_with_axis(value->type.shape, 0, count)}, 0);
}

/* Carries an array, in which each step replaces an entry. Returns the carry's position. */
static int store_in(Region *region, Node *first, Node *entry, Node *value) {
    Node *next = build_scatter(OP_SELECT, region_carry(region, first), value, &entry, 1);
    region_set_next(region, region->carries.count - 1, next);
    return region->carries.count - 1;
}

/* Each step writes the next checkpoint, and the last to do so is the one that it is for. */
static Node *copy_forward(const Copying *outer, Thinning *t) {
    const Node *loop = t->forward;
    int count = loop->operand_count;
    for (int k = LOOP_FIRST_VALUE; k < count; k++) {
        if (is_checkpointed(t, k))
            t->checkpoints[k] =
                room_for(outer->to, loop->operands[k], loop->loop.capacity / t->segment + 2);
        if (t->is_windowed[k])
            t->windows[k] = room_for(outer->to, loop->operands[k], t->segment);
    }
    Copying body = begin_copying(outer->arena, loop->loop.body, outer->to);
    Region *region = region_begin_copy(
        loop, node_copied_operands(outer->arena, loop, outer->copies), body.copies);
    stop_if_failed(outer->arena, outer->to);
    Node *step = region_current(region, LOOP_COUNTER);
    Node *segment = build_int64(outer->to, t->segment);
    Node *checkpoint = divide(offset_by(step, (double)t->segment - 1), segment);
    Node *entry = build_binary(OP_REM, step, segment);
    for (int k = LOOP_FIRST_VALUE; k < count; k++) {
        if (t->checkpoints[k])
            store_in(region, t->checkpoints[k], checkpoint, region_current(region, k));
        if (t->windows[k])
            store_in(region, t->windows[k], entry, region_current(region, k));
    }
    copy_nodes(&body, body.from->nodes.count);
    region_connect_copy(region, body.from, body.copies);
    Node *copy = region_end(region);
    for (int k = LOOP_FIRST_VALUE, position = count; k < count; k++) {
        t->checkpoints[k] = t->checkpoints[k] ? build_result(copy, position++) : NULL;
        t->windows[k] = t->windows[k] ? build_result(copy, position++) : NULL;
    }
    return copy;
}

/* Takes so many steps from the start of a segment, and replaces the windows. */
static void replay(const Copying *outer, const Thinning *t, Node *segment, Node *steps,
                   Node **windows) {
    const Node *loop = t->forward;
    Copying body = begin_copying(outer->arena, loop->loop.body, outer->to);
    Node *first = multiply(segment, build_int64(outer->to, t->segment));
    Node *always = build_bool(outer->to, true);
    Node **starts = NEW_ARRAY(outer->arena, Node *, loop->operand_count);
    for (int k = LOOP_FIRST_VALUE; k < loop->operand_count; k++)
        starts[k] = t->checkpoints[k] ? build_entry(t->checkpoints[k], segment)
                                      : outer->copies[loop->operands[k]->id];

    Region *region = region_begin(steps, always, t->segment);
    stop_if_failed(outer->arena, outer->to);
    Node *entry = region_current(region, LOOP_COUNTER);
    Node *step = add(first, entry);
    for (int k = 0; k < loop->operand_count; k++)
        body.copies[body_input(loop, k)->id] = k >= LOOP_FIRST_VALUE
                                                   ? region_carry(region, starts[k])
                                               : k == LOOP_COUNTER ? step
                                                                   : always;
    for (int id = 0; id < body.from->nodes.count; id++) {
        if (t->is_replayed[id] && t->whole[id] && !body.copies[id])
            body.copies[id] = build_entry(outer->copies[t->whole[id]->id], step);
        else if (t->is_replayed[id] && !body.copies[id])
            copy_node(&body, body.from->nodes.items[id]);
    }
    for (int k = LOOP_FIRST_VALUE; k < loop->operand_count; k++) {
        if (t->checkpoints[k])
            region_set_next(region, k, body.copies[body_update(loop, k)->id]);
        if (windows[k])
            store_in(region, windows[k], entry, region_current(region, k));
    }
    Node *copy = region_end(region);
    for (int k = LOOP_FIRST_VALUE, position = loop->operand_count; k < loop->operand_count; k++)
        windows[k] = windows[k] ? build_result(copy, position++) : NULL;
}

static Node *copy_backward(const Copying *outer, const Thinning *t) {
    const Node *loop = t->backward;
    int count = t->forward->operand_count;
    Node *length = build_int64(outer->to, t->segment);
    Node *steps = build_result(outer->copies[t->forward->id], LOOP_COUNTER);
    Node *last_segment = divide(offset_by(steps, -1), length);
    Copying body = begin_copying(outer->arena, loop->loop.body, outer->to);
    Region *region = region_begin_copy(
        loop, node_copied_operands(outer->arena, loop, outer->copies), body.copies);
    copy_nodes(&body, t->step->id + 1);

    Node *step = body.copies[t->step->id];
    Node *segment = divide(step, length);
    Node *first = multiply(segment, length);
    Node *is_stale = not_equal(segment, region_carry(region, last_segment));
    region_set_next(region, loop->operand_count, segment);
    Node **windows = NEW_ARRAY(outer->arena, Node *, count);
    for (int k = 0; k < count; k++)
        windows[k] = region_carry(region, t->windows[k]);
    replay(outer, t, segment, masked(is_stale, smaller(length, subtract(steps, first))), windows);
    for (int k = 0, position = loop->operand_count + 1; k < count; k++)
        if (windows[k])
            region_set_next(region, position++, windows[k]);

    VEC_EACH (node, body.from->nodes) {
        const Node *array = (*node)->op == OP_GATHER ? (*node)->operands[0] : NULL;
        int k = array && array->op == OP_INPUT
                    ? carry_kept_by(loop->operands[array->input.position], t->forward)
                    : 0;
        if (k)
            body.copies[(*node)->id] = build_entry(windows[k], subtract(step, first));
    }
    copy_nodes(&body, body.from->nodes.count);
    region_connect_copy(region, body.from, body.copies);
    return region_end(region);
}

/* The copy has the loop's positions and outputs. The old histories are copied too, but are dead. */
static Node *copy_loop(const Copying *outer, const Node *loop) {
    Thinning *t = outer->thinnings[loop->id];
    if (t)
        return loop == t->forward ? copy_forward(outer, t) : copy_backward(outer, t);
    Copying body = begin_copying(outer->arena, loop->loop.body, outer->to);
    Region *region = region_begin_copy(
        loop, node_copied_operands(outer->arena, loop, outer->copies), body.copies);
    copy_nodes(&body, body.from->nodes.count);
    region_connect_copy(region, body.from, body.copies);
    return region_end(region);
}

bool thin_histories(Arena *arena, const Graph *graph, Graph *thinned) {
    if (!has_thinnings(arena, graph))
        return false;
    Copying whole = begin_copying(arena, graph, thinned);
    copy_nodes(&whole, graph->nodes.count);
    graph_copy_results(arena, thinned, graph, whole.copies);
    return true;
}
