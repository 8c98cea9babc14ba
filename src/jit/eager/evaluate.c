/* Evaluates part of a graph once: by the interpreter, or by a program for its structure.
 *
 * The two may round differently, so the choice never depends on what was evaluated before. */
#include "codegen/cpu/cpu.h"
#include "ir/graph/build.h"
#include "ir/graph/convolution.h"
#include "ir/graph/region.h"
#include "ir/interpreter/interpret.h"
#include "ir/routine/routine.h"
#include "jit/eager/evaluation.h"
#include "runtime/buffer.h"

#include <frit/device.h>
#include <frit/evaluate.h>
#include <math.h>

/* Work is an estimate of the interpreter's time. One unit is an element of a plain elementwise op,
 * and takes a little under a nanosecond. */
enum {
    /* What a compile is taken to cost, and what each node adds to that. A real one costs a few
     * dozen times more, but the same work tends to come again and the program is cached. Any lower,
     * and `x + y` on a few thousand elements would wait milliseconds for each new shape. */
    COMPILE_WORK = 1 << 19,
    COMPILE_WORK_PER_NODE = 1 << 15,
    /* Dispatching one node, or one product of a convolution. It adds up in a loop of many steps
     * on scalars, which would otherwise seem nearly free. */
    VISIT_WORK = 1 << 8,
    BROADCAST_ELEMENTS_PER_UNIT = 4, /* it only copies */
    REDUCED_ELEMENT_WORK = 2,
    DOT_PRODUCT_WORK = 3,
    MATH_ELEMENT_WORK = 8, /* of a function such as exp */
    /* A program copies each of more pieces with a kernel of its own, which gains nothing. A stack
     * of 5,000 rows would take seconds to compile. */
    MOST_COMPILED_PIECES = 16,
};

/* By id, whether a node depends on an argument that is not known, or on a step of a loop. If any
 * argument is unknown, the graph is being traced for a later run. Its collectives are then unknown
 * too, since the other ranks are not taking part in them now. */
static const bool *find_unknown(Evaluation *e) {
    bool is_for_later = false;
    for (int i = 0; i < e->graph->inputs.count; i++)
        is_for_later |= !e->arguments[i];
    bool *unknown = NEW_ARRAY(&e->arena, bool, e->graph->nodes.count);
    for (int id = 0; id < e->graph->nodes.count; id++) {
        const Node *node = e->graph->nodes.items[id];
        unknown[id] = node->op == OP_PARAMETER ||
                      (is_for_later && node_holds(node, OP_COLLECTIVE)) ||
                      (node->op == OP_INPUT && !e->arguments[node->input.position]);
        for (int i = 0; i < node->operand_count; i++)
            unknown[id] |= unknown[node->operands[i]->id];
    }
    return unknown;
}

/* Finds what the values need, and the checks that can already be decided. */
static void select_part(Evaluation *e) {
    for (int i = 0; i < e->count; i++)
        (void)VEC_PUSH(&e->arena, e->part.outputs, e->values[i]);
    const bool *unknown = find_unknown(e);
    for (int i = 0; i < e->count; i++)
        if (unknown[e->values[i]->id])
            arena_escape(
                &e->arena,
                fail(FRIT_ERROR_UNSUPPORTED,
                     "evaluate: value %d depends on an argument that is not known%s", i,
                     e->values[i]->scope ? ", or on a step of a loop that has not ended" : ""));
    /* A check in an open region may never be reached. */
    VEC_EACH (effect, e->graph->effects) {
        bool is_retired = check_is_effect(*effect) && (*effect)->id < e->graph->retired_nodes;
        if (!unknown[(*effect)->id] && !(*effect)->scope && !is_retired)
            (void)VEC_PUSH(&e->arena, e->part.effects, *effect);
    }
    e->part.nodes = e->graph->nodes;
    e->uses = graph_count_uses(&e->arena, &e->part);
}

static double node_work(const Node *node);

static double loop_work(const Node *loop) {
    if (loop->loop.capacity == UNBOUNDED)
        return INFINITY;
    if (!loop->loop.capacity)
        return 0;
    double step = 0;
    VEC_EACH (node, loop->loop.body->nodes)
        step += VISIT_WORK + node_work(*node);
    return step * (double)loop->loop.capacity;
}

static double node_work(const Node *node) {
    double elements = (double)node_elements(node);
    switch (node->op) {
    case OP_INPUT:
    case OP_CONSTANT:
    case OP_RESHAPE:
    case OP_WEAK:
        return 0;
    case OP_BROADCAST:
        return elements / BROADCAST_ELEMENTS_PER_UNIT;
    case OP_CONCAT:
        return node->operand_count > MOST_COMPILED_PIECES ? 0 : elements;
    case OP_REDUCE:
        return elements + REDUCED_ELEMENT_WORK * (double)node_elements(node->operands[0]);
    case OP_DOT:
        return elements * (1 + DOT_PRODUCT_WORK *
                                   (double)node->operands[0]->type.shape.dims[node_rank(node) - 1]);
    case OP_CONVOLVE: {
        Convolution c = convolution_of(node);
        return elements + VISIT_WORK * convolution_products(&c);
    }
    case OP_LOOP:
        return loop_work(node);
    default:
        if (op_has(node->op, OP_ROUTINE))
            return routine_rules(node->op)->is_faster_compiled ? routine_cycles(node) : 0;
        return op_has(node->op, OP_MATH) ? MATH_ELEMENT_WORK * elements : elements;
    }
}

/* Slices are always interpreted. A program would be no faster than the one copy that they take, and
 * taking the batches `x[i : i + n]` of a data set would compile one for each `i`. */
static bool only_slices(const Evaluation *e) {
    VEC_EACH (node, e->part.nodes) {
        Op op = (*node)->op;
        if (e->uses[(*node)->id] && op != OP_INPUT && op != OP_SLICE && op != OP_RESHAPE &&
            op != OP_WEAK)
            return false;
    }
    return true;
}

/* Whether interpreting would cost more than the compile. One large node decides it, however many
 * small ones there are, since the interpreter stores every broadcast and temporary in full. */
static bool is_worth_compiling(const Evaluation *e) {
    if (only_slices(e))
        return false;
    double spare = COMPILE_WORK;
    VEC_EACH (node, e->part.nodes) {
        if (!e->uses[(*node)->id])
            continue;
        double work = node_work(*node);
        if (work > COMPILE_WORK)
            return true;
        spare += COMPILE_WORK_PER_NODE - work;
    }
    return spare < 0;
}

/* A few steps of an op take less time than a host takes to ask for them, while the arrays fit in
 * the first-level cache. Beyond that a program's fusion pays, unless there is nothing to fuse. */
bool frit_graph_is_brief(const frit_graph *graph) {
    enum { MOST_STEPS = 32, MOST_ELEMENTS = 1 << 12 };
    if (!graph || graph->inputs.count > FRIT_MAX_OPERANDS || graph->outputs.count != 1 ||
        graph->effects.count)
        return false;
    int steps = 0;
    int64_t largest = 0;
    VEC_EACH (entry, graph->nodes) {
        const Node *node = *entry;
        const GraphInput *input =
            node->op == OP_INPUT ? &graph->inputs.items[node->input.position] : NULL;
        if (!node_has_value(node) || (input && (input->donated || input->update)))
            return false;
        /* What is left of a body that was recognised is in a scope that has closed. */
        steps += !input && node_is_work(node) && node_is_in_scope(node);
        largest = max64(largest, node_elements(node));
    }
    return steps <= (largest <= MOST_ELEMENTS ? MOST_STEPS : 1);
}

static const void *dense_contents(Evaluation *e, const frit_buffer *buffer) {
    if (buffer->layout == LAYOUT_DENSE)
        return buffer->storage->data;
    size_t bytes = type_bytes(&buffer->type);
    void *copy = arena_alloc(&e->arena, bytes, 1);
    arena_require(&e->arena, frit_buffer_read(buffer, copy, bytes));
    return copy;
}

static void interpret(Evaluation *e) {
    if (cancel_token_is_cancelled(current_cancel_token()))
        arena_escape(&e->arena, fail_cancelled());
    const void **inputs = NEW_ARRAY(&e->arena, const void *, e->graph->inputs.count);
    void **outputs = NEW_ARRAY(&e->arena, void *, e->count);
    for (int i = 0; i < e->graph->inputs.count; i++)
        if (e->uses[e->graph->inputs.items[i].node->id])
            inputs[i] = dense_contents(e, e->arguments[i]);
    for (int i = 0; i < e->count; i++) {
        const Type *type = &e->part.outputs.items[i]->type;
        require_made(e, e->results[i] = buffer_handle(type));
        require_made(e, e->results[i]->storage = storage_new(&cpu_device, type_bytes(type)));
        e->results[i]->weak = frit_value_is_weak(e->values[i]) && dtype_holds_weak(type->dtype);
        outputs[i] = e->results[i]->storage->data;
    }
    arena_require(&e->arena,
                  interpret_graph(&e->part, e->graph->flushes_subnormals, inputs, outputs));
}

static void find_device(Evaluation *e) {
    VEC(frit_buffer *) known = {0};
    for (int i = 0; i < e->graph->inputs.count; i++)
        if (e->arguments[i])
            (void)VEC_PUSH(&e->arena, known, e->arguments[i]);
    arena_require(&e->arena, buffers_validate(known.items, known.count, &e->device));
    if (!e->device)
        e->device = &cpu_device;
}

bool evaluation_holds(const Evaluation *e, unsigned flags) {
    VEC_EACH (node, e->part.nodes)
        if (e->uses[(*node)->id] && node_holds(*node, flags))
            return true;
    return false;
}

static void evaluate(void *context) {
    Evaluation *e = context;
    select_part(e);
    find_device(e);
    /* The interpreter knows of no other ranks, and of no host. */
    if (e->device != &cpu_device || evaluation_holds(e, OP_EXCHANGES) ||
        (is_worth_compiling(e) && cpu_available() == FRIT_OK))
        evaluate_compiled(e);
    else
        interpret(e);
}

static frit_status validate_arguments(const Graph *graph, frit_buffer *const *arguments,
                                      int count) {
    if (count != graph->inputs.count || (count && !arguments))
        return fail(FRIT_ERROR_VALUE, "evaluate: the graph takes %d arguments, but was given %d",
                    graph->inputs.count, arguments ? count : 0);
    for (int i = 0; i < count; i++) {
        const Type *wanted = &graph->inputs.items[i].node->type;
        const frit_buffer *given = arguments[i];
        if (given && !buffer_is_live(given))
            return fail(FRIT_ERROR_VALUE, "evaluate: argument %d was donated to a call", i);
        if (given && !type_equal(&given->type, wanted))
            return fail(given->type.dtype == wanted->dtype ? FRIT_ERROR_VALUE : FRIT_ERROR_TYPE,
                        "evaluate: argument %d is %s, but its input is %s", i,
                        type_text(&given->type).chars, type_text(wanted).chars);
    }
    return FRIT_OK;
}

static frit_status validate_values(const Graph *graph, Node *const *values, int count,
                                   frit_buffer **results) {
    if (count < 0)
        return fail(FRIT_ERROR_VALUE, "evaluate: the count, %d, is negative", count);
    if (count && (!values || !results))
        return fail(FRIT_ERROR_VALUE, "evaluate: the array of %d %s is NULL", count,
                    values ? "results" : "values");
    for (int i = 0; i < count; i++)
        if (frit_value_graph(values[i]) != graph)
            return fail(FRIT_ERROR_VALUE, "evaluate: value %d is %s", i,
                        values[i] ? "of another graph" : "NULL");
    for (int i = 0; i < count; i++)
        if (!node_is_in_scope(values[i]))
            return fail(FRIT_ERROR_VALUE,
                        "evaluate: value %d was made in a loop or branch that has ended", i);
    return FRIT_OK;
}

frit_status frit_evaluate(frit_graph *graph, frit_buffer *const *arguments, int argument_count,
                          frit_value *const *values, int count, frit_buffer **results) {
    if (frit_graph_status(graph) || validate_arguments(graph, arguments, argument_count) ||
        validate_values(graph, values, count, results))
        return call_failed(results, count);
    for (int i = 0; i < count; i++)
        results[i] = NULL;
    Evaluation e = {.graph = graph,
                    .arguments = arguments,
                    .values = values,
                    .count = count,
                    .results = results};
    frit_status status = arena_run(&e.arena, evaluate, &e);
    for (int i = 0; status && i < count; i++)
        frit_buffer_free(results[i]);
    VEC_EACH (operand, e.operands)
        frit_buffer_free(*operand);
    frit_graph_free(e.structure);
    arena_free(&e.arena);
    return status ? call_failed(results, count) : FRIT_OK;
}
