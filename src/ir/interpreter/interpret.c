/* The interpreter's driver: picks the function for a node, and runs a graph's live nodes in order.
 */
#include "ir/interpreter/interpret.h"

#include "base/cancel.h"
#include "base/integer.h"
#include "base/system/float_mode.h"
#include "ir/graph/widen.h"
#include "ir/interpreter/parts.h"

#include <stdlib.h>
#include <string.h>

static void (*const functions[OP_COUNT])(const Node *, const void *const *, char *) = {
    [OP_PAD] = interpret_pad,           [OP_CONCAT] = interpret_concat,
    [OP_GATHER] = interpret_gather,     [OP_SCATTER] = interpret_scatter,
    [OP_REDUCE] = interpret_reduce,     [OP_DOT] = interpret_dot,
    [OP_CONVOLVE] = interpret_convolve, [OP_COMPLEX] = interpret_complex,
    [OP_REAL] = interpret_part,         [OP_IMAG] = interpret_part,
};

void interpret_node(const Node *node, const void *const *operands, void *result) {
    if (!node_elements(node))
        return;
    if (functions[node->op]) {
        functions[node->op](node, operands, result);
    } else if (op_has(node->op, OP_ROUTINE)) {
        interpret_routine(node, operands, result, NULL);
    } else if (node->op == OP_CONSTANT) {
        memcpy(result, node->constant.data, type_bytes(&node->type));
    } else if (node->op == OP_IOTA) {
        interpret_iota(node, result);
    } else if (node->op == OP_ARRIVED) {
        *(bool *)result = true;
    } else if (op_is(node->op, CLASS_ELEMENTWISE)) {
        ArrayView views[MOST_ELEMENTWISE_OPERANDS];
        for (int i = 0; i < node->operand_count; i++)
            views[i] = view_dense(operands[i], &node->operands[i]->type.shape);
        interpret_elementwise(node, views, result);
    } else if (node_is_view(node)) {
        ArrayView operand = view_dense(operands[0], &node->operands[0]->type.shape);
        ArrayView view = view_through(node, &operand);
        view_copy(&view, &node->type, result);
    }
}

static const Node *under_views(const Node *x) {
    while (op_is(x->op, CLASS_VIEW) || x->op == OP_WEAK)
        x = x->operands[0];
    return x;
}

/* A host number that meets a float of 16 bits is cast to that, and then widened. */
static bool known_after_casts(const Node *x, int casts, Scalar *value) {
    x = under_views(x);
    if (x->op == OP_COMPLEX)
        return known_after_casts(x->operands[1], casts, value) && !*value &&
               known_after_casts(x->operands[0], casts, value);
    x->graph->wanted_input |= x->op == OP_INPUT && !node_rank(x);
    if (x->op == OP_CONSTANT && x->filler) {
        *value = scalar_load(x->type.dtype, x->constant.data);
        return true;
    }
    Scalar source = 0;
    if (!casts || x->op != OP_CAST || node_rank(x) ||
        !known_after_casts(x->operands[0], casts - !is_widening(x), &source))
        return false;
    *value = 0;
    interpret_node(x, (const void *[MOST_ELEMENTWISE_OPERANDS]){&source}, value);
    return true;
}

bool known_scalar(const Node *x, Scalar *value) {
    return known_after_casts(x, 1, value);
}

/* A node's value. A view op copies nothing until a reader needs its elements dense. */
typedef struct ValueSlot {
    ArrayView view;
    void *output;           /* the caller's memory for these elements, if any */
    void *owned;            /* a temporary that is not yet freed */
    struct ValueSlot *base; /* of a view: the slot that holds its elements */
    LoopValues loop;
    int reads; /* still to come, from results, effects, live nodes and views */
} ValueSlot;

typedef struct Run {
    Arena arena;
    const Graph *graph;
    const void *const *inputs;
    void *const *outputs;
    ValueSlot *slots;      /* by node id */
    const void **operands; /* room for those of any node */
    NodeVec results;       /* the outputs, then the updates */
} Run;

/* The arguments of a composite are there for its derivative alone. */
static int operands_read(const Node *node) {
    return node->op == OP_COMPOSITE ? 1 : node->operand_count;
}

static bool is_live(const Run *run, const Node *node) {
    return run->slots[node->id].reads > 0;
}

static void prepare(Run *run) {
    const Graph *graph = run->graph;
    run->slots = NEW_ARRAY(&run->arena, ValueSlot, graph->nodes.count);
    VEC_EACH (output, graph->outputs)
        (void)VEC_PUSH(&run->arena, run->results, *output);
    VEC_EACH (input, graph->inputs)
        if (input->update)
            (void)VEC_PUSH(&run->arena, run->results, input->update);
    for (int i = 0; i < run->results.count; i++) {
        const Node *result = run->results.items[i];
        run->slots[result->id].reads++;
        while (node_keeps_order(result))
            result = result->operands[0];
        run->slots[result->id].output = run->outputs[i];
    }
    VEC_EACH (effect, graph->effects)
        run->slots[(*effect)->id].reads++;

    int64_t most_operands = 0;
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = graph->nodes.items[id];
        for (int i = 0; is_live(run, node) && i < operands_read(node); i++)
            run->slots[node->operands[i]->id].reads++;
        most_operands = max64(most_operands, node->operand_count);
    }
    run->operands = NEW_ARRAY(&run->arena, const void *, most_operands);
}

static void empty_slot(ValueSlot *slot) {
    free(slot->owned);
    slot->owned = NULL;
    arena_free(&slot->loop.arena);
}

/* Ends one read, and frees what has no reads left. A base is not itself a view. */
static void release(ValueSlot *slot) {
    for (; slot && !--slot->reads; slot = slot->base)
        empty_slot(slot);
}

/* Gives the node's slot room for its elements. */
static char *allocate(Run *run, const Node *node) {
    ValueSlot *slot = &run->slots[node->id];
    size_t bytes = type_bytes(&node->type);
    char *room = slot->output ? slot->output : (slot->owned = malloc(bytes ? bytes : 1));
    if (!room)
        arena_fail(&run->arena, FRIT_ERROR_MEMORY,
                   "out of memory: wanted %zu bytes for the %s result of %s", bytes,
                   type_text(&node->type).chars, op_table[node->op].name);
    slot->view = view_dense(room, &node->type.shape);
    return room;
}

/* Returns the node's elements. */
static const char *make_dense(Run *run, const Node *node) {
    ValueSlot *slot = &run->slots[node->id];
    if (slot->base && !view_is_dense(&slot->view, &node->type.shape)) {
        ArrayView view = slot->view;
        view_copy(&view, &node->type, allocate(run, node));
        release(slot->base);
        slot->base = NULL;
    }
    return slot->view.data;
}

static void run_view(Run *run, const Node *node) {
    ValueSlot *slot = &run->slots[node->id];
    ValueSlot *operand = &run->slots[node->operands[0]->id];
    if (node_keeps_order(node))
        make_dense(run, node->operands[0]);
    slot->view = view_through(node, &operand->view);
    slot->base = operand->base ? operand->base : operand;
    slot->base->reads++;
}

static void run_elementwise(Run *run, const Node *node) {
    ArrayView operands[MOST_ELEMENTWISE_OPERANDS];
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = run->slots[node->operands[i]->id].view;
    interpret_elementwise(node, operands, allocate(run, node));
}

static void run_on_dense_operands(Run *run, const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        run->operands[i] = make_dense(run, node->operands[i]);
    if (node->op == OP_CHECK) {
        if (!scalar_load(FRIT_BOOL, run->operands[0]))
            arena_fail(&run->arena, node->check.status, "%s%s", node->check.message,
                       location_suffix(&node->location).chars);
    } else if (node->op == OP_LOOP) {
        arena_require(&run->arena, interpret_loop(node, run->operands, &run->slots[node->id].loop));
    } else if (op_has(node->op, OP_ROUTINE)) {
        arena_require(&run->arena, interpret_routine(node, run->operands, allocate(run, node),
                                                     current_cancel_token()));
    } else if (op_is(node->op, CLASS_CONTROL)) {
        const LoopValues *loop = &run->slots[node->operands[0]->id].loop;
        const void *value = node->op == OP_RESULT ? loop->results[node->result.position]
                                                  : loop->histories[node->history.output];
        memcpy(allocate(run, node), value, type_bytes(&node->type));
    } else {
        interpret_node(node, run->operands, allocate(run, node));
    }
}

static void run_node(Run *run, const Node *node) {
    ArrayView *view = &run->slots[node->id].view;
    if (node->op == OP_INPUT)
        *view = view_dense(run->inputs[node->input.position], &node->type.shape);
    else if (node->op == OP_CONSTANT)
        *view = view_dense(node->constant.data, &node->type.shape);
    else if (node->op == OP_PARAMETER)
        arena_fail(&run->arena, FRIT_ERROR_VALUE, "a loop or branch has begun but not ended");
    else if (node_is_view(node))
        run_view(run, node);
    else if (op_is(node->op, CLASS_ELEMENTWISE))
        run_elementwise(run, node);
    else
        run_on_dense_operands(run, node);
}

static void run_graph(void *context) {
    Run *run = context;
    prepare(run);
    VEC_EACH (node, run->graph->nodes) {
        if (!is_live(run, *node))
            continue;
        run_node(run, *node);
        for (int i = 0; i < operands_read(*node); i++)
            release(&run->slots[(*node)->operands[i]->id]);
    }
    for (int i = 0; i < run->results.count; i++) {
        const Node *result = run->results.items[i];
        const ArrayView *view = &run->slots[result->id].view;
        if (view->data != run->outputs[i])
            view_copy(view, &result->type, run->outputs[i]);
    }
}

frit_status interpret_body(const Graph *graph, const void *const *inputs, void *const *outputs) {
    Run run = {.graph = graph, .inputs = inputs, .outputs = outputs};
    frit_status status = frit_graph_status(graph);
    if (!status)
        status = arena_run(&run.arena, run_graph, &run);
    for (int id = 0; run.slots && id < graph->nodes.count; id++)
        empty_slot(&run.slots[id]);
    arena_free(&run.arena);
    return status;
}

frit_status interpret_graph(const Graph *graph, bool flush_subnormals, const void *const *inputs,
                            void *const *outputs) {
    FloatMode saved = float_mode_enter(flush_subnormals);
    frit_status status = interpret_body(graph, inputs, outputs);
    float_mode_restore(saved);
    return status;
}
