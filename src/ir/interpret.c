/* The interpreter's driver: picks the routine for a node, and runs a graph's live nodes in order.
 */
#include "ir/interpret.h"

#include "base/float_mode.h"
#include "base/integer.h"
#include "ir/interpret_parts.h"

#include <stdlib.h>
#include <string.h>

void interpret_node(const Node *node, const void *const *operands, void *result) {
    if (!node_elements(node))
        return;
    switch (node->op) {
    case OP_CONSTANT:
        memcpy(result, node->attributes.data, type_bytes(&node->type));
        break;
    case OP_IOTA:
        interpret_iota(node, result);
        break;
    case OP_PAD:
        interpret_pad(node, operands[0], operands[1], result);
        break;
    case OP_CONCAT:
        interpret_concat(node, operands, result);
        break;
    case OP_GATHER:
        interpret_gather(node, operands, result);
        break;
    case OP_SCATTER:
        interpret_scatter(node, operands, result);
        break;
    case OP_REDUCE:
        interpret_reduce(node, operands[0], result);
        break;
    case OP_DOT:
        interpret_dot(node, operands[0], operands[1], result);
        break;
    case OP_CONVOLVE:
        interpret_convolve(node, operands, result);
        break;
    case OP_ARRIVED:
        *(bool *)result = true;
        break;
    default:
        if (op_is(node->op, CLASS_ELEMENTWISE))
            interpret_elementwise(node, operands, result);
        else if (op_is(node->op, CLASS_VIEW))
            interpret_view(node, operands[0], result);
        else if (op_is(node->op, CLASS_MARKER) || op_has(node->op, OP_COLLECTIVE))
            memcpy(result, operands[0], type_bytes(&node->type));
    }
}

typedef struct Slot {
    const void *contents;
    void *owned; /* the same, for a temporary that is not yet freed */
    LoopValues loop;
    int reads; /* still to come, from results and live nodes */
} Slot;

typedef struct Run {
    Arena arena;
    const Graph *graph;
    const void *const *inputs;
    const int *live;       /* nonzero, by node id */
    Slot *slots;           /* by node id */
    const void **operands; /* room for those of any node */
    NodeVec results;       /* the outputs, then the updates */
} Run;

static void prepare(void *context) {
    Run *run = context;
    const Graph *graph = run->graph;
    run->live = graph_count_uses(&run->arena, graph);
    run->slots = NEW_ARRAY(&run->arena, Slot, graph->nodes.count);
    int64_t most_operands = 0;
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        for (int i = 0; run->live[id] && i < node->operand_count; i++)
            run->slots[node->operands[i]->id].reads++;
        most_operands = max64(most_operands, node->operand_count);
    }
    run->operands = NEW_ARRAY(&run->arena, const void *, most_operands);

    VEC_EACH (output, graph->outputs)
        (void)VEC_PUSH(&run->arena, run->results, *output);
    VEC_EACH (input, graph->inputs)
        if (input->update)
            (void)VEC_PUSH(&run->arena, run->results, input->update);
    VEC_EACH (result, run->results)
        run->slots[(*result)->id].reads++;
}

static frit_status run_check(const Node *check, const void *condition) {
    const Attributes *attributes = &check->attributes;
    if (scalar_load(FRIT_BOOL, condition))
        return FRIT_OK;
    return fail(attributes->status, "%s%s", attributes->message,
                location_suffix(&check->location).chars);
}

static frit_status run_node(Run *run, const Node *node) {
    Slot *slot = &run->slots[node->id];
    if (node->op == OP_INPUT || node->op == OP_CONSTANT) {
        slot->contents =
            node->op == OP_INPUT ? run->inputs[node->attributes.index] : node->attributes.data;
        return FRIT_OK;
    }
    for (int i = 0; i < node->operand_count; i++)
        run->operands[i] = run->slots[node->operands[i]->id].contents;
    if (node->op == OP_CHECK)
        return run_check(node, run->operands[0]);

    if (node->op == OP_PARAMETER)
        return fail(FRIT_ERROR_VALUE, "a loop or branch has begun but not ended");
    if (node->op == OP_LOOP)
        return interpret_loop(node, run->operands, &slot->loop);

    size_t bytes = type_bytes(&node->type);
    slot->contents = slot->owned = malloc(bytes ? bytes : 1);
    if (!slot->owned)
        return fail(FRIT_ERROR_MEMORY, "out of memory: wanted %zu bytes for the %s result of %s",
                    bytes, type_text(&node->type).chars, op_table[node->op].name);
    if (op_is(node->op, CLASS_CONTROL)) {
        const LoopValues *loop = &run->slots[node->operands[0]->id].loop;
        memcpy(slot->owned,
               (node->op == OP_RESULT ? loop->results : loop->histories)[node->attributes.index],
               bytes);
    } else {
        interpret_node(node, run->operands, slot->owned);
    }
    return FRIT_OK;
}

static void empty_slot(Slot *slot) {
    free(slot->owned);
    slot->owned = NULL;
    arena_free(&slot->loop.arena);
}

static void release_operands(Run *run, const Node *node) {
    for (int i = 0; i < node->operand_count; i++) {
        Slot *slot = &run->slots[node->operands[i]->id];
        if (!--slot->reads)
            empty_slot(slot);
    }
}

static frit_status run_graph(Run *run, void *const *outputs) {
    VEC_EACH (node, run->graph->nodes) {
        if (!run->live[(*node)->id])
            continue;
        frit_status status = run_node(run, *node);
        if (status)
            return status;
        release_operands(run, *node);
    }
    for (int i = 0; i < run->results.count; i++) {
        const Node *result = run->results.items[i];
        if (node_elements(result))
            memcpy(outputs[i], run->slots[result->id].contents, type_bytes(&result->type));
    }
    return FRIT_OK;
}

frit_status interpret_body(const Graph *graph, const void *const *inputs, void *const *outputs) {
    Run run = {.graph = graph, .inputs = inputs};
    frit_status status = frit_graph_status(graph);
    if (!status)
        status = arena_run(&run.arena, prepare, &run);
    if (!status) {
        status = run_graph(&run, outputs);
        for (int id = 0; id < graph->nodes.count; id++)
            empty_slot(&run.slots[id]);
    }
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
