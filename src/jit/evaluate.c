/* Evaluates part of a graph once: by the interpreter, or by a program for its structure.
 *
 * The two may round differently, so the choice never depends on what was evaluated before. */
#include "codegen/cpu/cpu.h"
#include "ir/build.h"
#include "ir/convolution.h"
#include "ir/interpret.h"
#include "ir/region.h"
#include "jit/options.h"
#include "jit/recent.h"
#include "runtime/buffer.h"

#include <frit/device.h>
#include <frit/evaluate.h>
#include <frit/resources.h>
#include <math.h>

/* In the units of node_work, each of which takes the interpreter a nanosecond or two. A compile
 * pays once interpreting would take a tenth as long, since the same work tends to come again. */
enum { COMPILE_WORK = 1 << 20, COMPILE_WORK_PER_NODE = 1 << 15 };
/* What the interpreter spends on visiting a node, which adds up only in a loop. */
enum { VISIT_WORK = 1 << 9 };

typedef struct Evaluation {
    Arena arena;
    Graph *graph;
    Buffer *const *arguments;
    Node *const *values;
    int count;
    Buffer **results;
    Device *device;

    Graph part;      /* the graph's nodes, with the values as outputs and only the known checks */
    const int *uses; /* in `part`, by node id */

    Graph *structure;       /* the live nodes of `part`, with inputs in place of constants */
    VEC(Buffer *) operands; /* a handle of our own for each of its inputs */
    Program *program;
} Evaluation;

static void require_made(Evaluation *e, const void *handle) {
    if (!handle)
        arena_escape(&e->arena, frit_last_status());
}

/* By id, whether a node depends on an argument that is not known, or on a step of a loop. While any
 * argument is unknown the graph is being traced for later, and so no other rank is waiting. */
static const bool *find_unknown(Evaluation *e) {
    bool is_for_later = false;
    for (int i = 0; i < e->graph->inputs.count; i++)
        is_for_later |= !e->arguments[i];
    bool *unknown = NEW_ARRAY(&e->arena, bool, e->graph->nodes.count);
    for (int id = 0; id < e->graph->nodes.count; id++) {
        const Node *node = e->graph->nodes.items[id];
        unknown[id] = node->op == OP_PARAMETER || (is_for_later && node_communicates(node)) ||
                      (node->op == OP_INPUT && !e->arguments[node->attributes.index]);
        for (int i = 0; i < node->operand_count; i++)
            unknown[id] |= unknown[node->operands[i]->id];
    }
    return unknown;
}

static void select_part(Evaluation *e) {
    for (int i = 0; i < e->count; i++) {
        Node *value = e->values[i];
        if (frit_value_is_weak(value) && value->type.dtype == FRIT_FLOAT64)
            value = build_cast(value, FRIT_FLOAT32);
        require_made(e, value);
        (void)VEC_PUSH(&e->arena, e->part.outputs, value);
    }
    const bool *unknown = find_unknown(e);
    for (int i = 0; i < e->count; i++)
        if (unknown[e->values[i]->id])
            arena_escape(
                &e->arena,
                fail(FRIT_ERROR_UNSUPPORTED,
                     "evaluate: value %d depends on an argument that is not known%s", i,
                     e->values[i]->scope ? ", or on a step of a loop that has not ended" : ""));
    /* A check in an open region may never be reached. */
    VEC_EACH (effect, e->graph->effects)
        if (!unknown[(*effect)->id] && !(*effect)->scope)
            (void)VEC_PUSH(&e->arena, e->part.effects, *effect);
    e->part.nodes = e->graph->nodes;
    e->uses = graph_count_uses(&e->arena, &e->part);
}

static double node_work(const Node *node);

static double loop_work(const Node *loop) {
    if (loop->attributes.capacity == UNBOUNDED)
        return INFINITY;
    if (!loop->attributes.capacity)
        return 0;
    double step = 0;
    VEC_EACH (node, loop->attributes.body->nodes)
        step += VISIT_WORK + node_work(*node);
    return step * (double)loop->attributes.capacity;
}

static double node_work(const Node *node) {
    if (node->op == OP_LOOP)
        return loop_work(node);
    double elements = (double)node_elements(node);
    if (node->op == OP_INPUT || node->op == OP_CONSTANT)
        return 0;
    if (node->op == OP_REDUCE)
        return elements + (double)node_elements(node->operands[0]);
    if (node->op == OP_DOT) {
        const Node *left = node->operands[0];
        return elements * (double)(1 + left->type.shape.dims[node_rank(left) - 1]);
    }
    if (node->op == OP_CONVOLVE) {
        Convolution c = convolution_of(node);
        return elements + VISIT_WORK * convolution_products(&c);
    }
    return op_has(node->op, OP_MATH) ? 8 * elements : elements;
}

/* One large node is enough, so that no large broadcast or temporary is ever stored. */
static bool is_worth_compiling(const Evaluation *e) {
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

static const void *dense_contents(Evaluation *e, const Buffer *buffer) {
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
        outputs[i] = e->results[i]->storage->data;
    }
    arena_require(&e->arena, interpret_graph(&e->part, true, inputs, outputs));
}

/* A single element goes to a GPU as a host number does, with the call. */
static Buffer *constant_operand(const Evaluation *e, const Node *constant) {
    const Type *type = &constant->type;
    const void *data = constant->attributes.data;
    if (e->device != &cpu_device && node_elements(constant) != 1)
        return frit_buffer_new_on(e->device->name, type->dtype, type->shape, data);
    Buffer *buffer = frit_buffer_borrow(type->dtype, type->shape, data, NULL, NULL, NULL);
    if (buffer)
        buffer->weak = e->device != &cpu_device;
    return buffer;
}

static Node *lift_to_input(Evaluation *e, const Node *source) {
    const Type *type = &source->type;
    (void)VEC_PUSH(&e->arena, e->operands, NULL);
    Buffer **operand = &e->operands.items[e->operands.count - 1];
    *operand = source->op == OP_INPUT ? frit_buffer_share(e->arguments[source->attributes.index])
                                      : constant_operand(e, source);
    require_made(e, *operand);
    return build_input(e->structure, *type);
}

static Node *copy_to_structure(Evaluation *e, const Node *node, Node *const *copies);

/* These stay in a body, where they are mostly arithmetic on positions. */
static bool is_integer_constant(const Node *node) {
    return node->op == OP_CONSTANT && !node_rank(node) && !dtype_is(node->type.dtype, KIND_FLOAT);
}

/* The loop keeps its operands' positions, and gains one for each constant that its body loses. */
static Node *copy_loop(Evaluation *e, const Node *loop, Node *const *operands) {
    const Graph *body = loop->attributes.body;
    Region *region =
        region_begin(operands[LOOP_COUNTER], operands[LOOP_RUNNING], loop->attributes.capacity);
    require_made(e, region);
    for (int i = LOOP_FIRST_VALUE; i < loop->operand_count; i++)
        require_made(e, region_carry(region, operands[i]));

    const int *uses = graph_count_uses(&e->arena, body);
    Node **copies = NEW_ARRAY(&e->arena, Node *, body->nodes.count);
    for (int id = 0; id < body->nodes.count; id++) {
        const Node *node = body->nodes.items[id];
        if (node->op == OP_INPUT)
            copies[id] = region_current(region, node->attributes.index);
        else if (uses[id])
            require_made(e, copies[id] = is_integer_constant(node)
                                             ? graph_clone(e->structure, node, NULL)
                                             : copy_to_structure(e, node, copies));
    }
    for (int i = 0; i < body->inputs.count; i++)
        if (body->inputs.items[i].update)
            region_set_next(region, i, copies[body->inputs.items[i].update->id]);
    VEC_EACH (output, body->outputs)
        region_output(region, copies[(*output)->id]);
    return region_end(region);
}

static Node *copy_to_structure(Evaluation *e, const Node *node, Node *const *copies) {
    if (node->op == OP_INPUT || node->op == OP_CONSTANT)
        return lift_to_input(e, node);
    Node **operands = NEW_ARRAY(&e->arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = copies[node->operands[i]->id];
    if (node->op == OP_LOOP)
        return copy_loop(e, node, operands);
    /* Only the message of a check shows where a node came from. */
    e->structure->location = op_is(node->op, CLASS_EFFECT) ? node->location : (Location){0};
    Node *copy = graph_clone(e->structure, node, operands);
    e->structure->location = (Location){0};
    return copy;
}

static void extract_structure(Evaluation *e) {
    require_made(e, e->structure = frit_graph_new());
    Node **copies = NEW_ARRAY(&e->arena, Node *, e->part.nodes.count);
    for (int id = 0; id < e->part.nodes.count; id++)
        if (e->uses[id])
            require_made(e, copies[id] = copy_to_structure(e, e->part.nodes.items[id], copies));
    VEC_EACH (output, e->part.outputs)
        frit_output(e->structure, copies[(*output)->id]);
}

static Program *compile_structure(const Signature *signature, void *structure) {
    Options options = {.debug_nans = CHOICE_OFF, .threads = signature->threads};
    if (frit_options_set_target(&options, signature->device->name))
        return NULL;
    return frit_compile(structure, &options);
}

static void compile_and_run(Evaluation *e) {
    static Recent programs;
    extract_structure(e);
    Text key = {.arena = &e->arena};
    graph_print(&key, e->structure);
    Signature signature = {.threads = frit_get_threads(),
                           .statics = key.chars,
                           .statics_size = key.length,
                           .device = e->device};
    Variant *variant = recent_acquire(&programs, &signature, compile_structure, e->structure);
    require_made(e, variant);
    e->program = program_retain(variant->program);
    recent_release(variant);
    arena_require(&e->arena, frit_program_run(e->program, e->operands.items, e->operands.count,
                                              e->results, e->count));
}

static void find_device(Evaluation *e) {
    VEC(Buffer *) known = {0};
    for (int i = 0; i < e->graph->inputs.count; i++)
        if (e->arguments[i])
            (void)VEC_PUSH(&e->arena, known, e->arguments[i]);
    arena_require(&e->arena, buffers_validate(known.items, known.count, &e->device));
    if (!e->device)
        e->device = &cpu_device;
}

/* The interpreter knows of no other ranks. */
static bool communicates(const Evaluation *e) {
    VEC_EACH (node, e->part.nodes)
        if (e->uses[(*node)->id] && node_communicates(*node))
            return true;
    return false;
}

static void evaluate(void *context) {
    Evaluation *e = context;
    select_part(e);
    find_device(e);
    if (e->device != &cpu_device || communicates(e) ||
        (is_worth_compiling(e) && cpu_available() == FRIT_OK))
        compile_and_run(e);
    else
        interpret(e);
}

static frit_status validate_arguments(const Graph *graph, Buffer *const *arguments, int count) {
    if (count != graph->inputs.count || (count && !arguments))
        return fail(FRIT_ERROR_VALUE, "evaluate: the graph takes %d arguments, but was given %d",
                    graph->inputs.count, arguments ? count : 0);
    for (int i = 0; i < count; i++) {
        const Type *wanted = &graph->inputs.items[i].node->type;
        const Buffer *given = arguments[i];
        if (given && !buffer_is_live(given))
            return fail(FRIT_ERROR_VALUE, "evaluate: argument %d was donated to a call", i);
        if (given && !buffer_has_type(given, wanted))
            return fail(given->type.dtype == wanted->dtype ? FRIT_ERROR_VALUE : FRIT_ERROR_TYPE,
                        "evaluate: argument %d is %s, but its input is %s", i,
                        type_text(&given->type).chars, type_text(wanted).chars);
    }
    return FRIT_OK;
}

static frit_status validate_values(const Graph *graph, Node *const *values, int count,
                                   Buffer **results) {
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
    frit_program_free(e.program);
    frit_graph_free(e.structure);
    arena_free(&e.arena);
    return status ? call_failed(results, count) : FRIT_OK;
}
