/* Evaluates by a program. Constants become inputs, so that graphs which differ in nothing else have
 * one structure, whose text is the key to a cache of programs. */
#include "ir/graph/build.h"
#include "ir/graph/region.h"
#include "jit/cache/lookup.h"
#include "jit/eager/evaluation.h"
#include "jit/options.h"

#include <frit/device.h>

/* A single element goes to a GPU as a host number does, with the call. */
static frit_buffer *constant_operand(const Evaluation *e, const Node *constant) {
    const Type *type = &constant->type;
    const void *data = constant->constant.data;
    if (e->device != &cpu_device && node_elements(constant) != 1)
        return frit_buffer_new_on(e->device->name, type->dtype, type->shape, data);
    frit_buffer *buffer = frit_buffer_borrow(type->dtype, type->shape, data, NULL, NULL, NULL);
    if (buffer)
        buffer->weak = e->device != &cpu_device;
    return buffer;
}

static Node *lift_to_input(Evaluation *e, const Node *source) {
    const Type *type = &source->type;
    (void)VEC_PUSH(&e->arena, e->operands, NULL);
    frit_buffer **operand = &e->operands.items[e->operands.count - 1];
    *operand = source->op == OP_INPUT ? frit_buffer_share(e->arguments[source->input.position])
                                      : constant_operand(e, source);
    require_made(e, *operand);
    return build_input(e->structure, *type);
}

static Node *copy_to_structure(Evaluation *e, const Node *node, Node *const *copies);

/* In a loop's body these stay constants. They are mostly index arithmetic, such as the 1 in
 * `x[i + 1]`, which the compiler could not simplify if it were an input. */
static bool is_integer_constant(const Node *node) {
    return node->op == OP_CONSTANT && !node_rank(node) && !node_is_inexact(node);
}

/* The loop keeps its operands' positions, and gains one for each constant that its body loses. */
static Node *copy_loop(Evaluation *e, const Node *loop, Node *const *operands) {
    const Graph *body = loop->loop.body;
    Region *region =
        region_begin(operands[LOOP_COUNTER], operands[LOOP_RUNNING], loop->loop.capacity);
    require_made(e, region);
    for (int i = LOOP_FIRST_VALUE; i < loop->operand_count; i++)
        require_made(e, region_carry(region, operands[i]));

    const int *uses = graph_count_uses(&e->arena, body);
    Node **copies = NEW_ARRAY(&e->arena, Node *, body->nodes.count);
    for (int id = 0; id < body->nodes.count; id++) {
        const Node *node = body->nodes.items[id];
        if (node->op == OP_INPUT)
            copies[id] = region_current(region, node->input.position);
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
    /* Only the message of a failure shows where a node came from. */
    bool can_fail = op_is(node->op, CLASS_EFFECT) || node->op == OP_CALLBACK;
    e->structure->location = can_fail ? node->location : (Location){0};
    Node *copy = graph_clone(e->structure, node, operands);
    e->structure->location = (Location){0};
    return copy;
}

static void extract_structure(Evaluation *e) {
    require_made(e, e->structure = frit_graph_new());
    e->structure->flushes_subnormals = e->graph->flushes_subnormals;
    Node **copies = NEW_ARRAY(&e->arena, Node *, e->part.nodes.count);
    for (int id = 0; id < e->part.nodes.count; id++)
        if (e->uses[id])
            require_made(e, copies[id] = copy_to_structure(e, e->part.nodes.items[id], copies));
    VEC_EACH (output, e->part.outputs)
        frit_output(e->structure, copies[(*output)->id]);
}

static Program *compile_structure(frit_lookup *lookup, void *context) {
    const Evaluation *e = context;
    Options options = {.debug_nans = TOGGLE_OFF, .threads = lookup->threads};
    if (frit_options_set_target(&options, e->device->name))
        return NULL;
    return frit_compile(e->structure, &options);
}

/* No text stands for a callback, so its program is not kept. The code still is. */
static void evaluate_once(Evaluation *e) {
    Program *program = compile_structure(&(frit_lookup){0}, e);
    require_made(e, program);
    frit_status status =
        frit_program_run(program, e->operands.items, e->operands.count, e->results, e->count);
    frit_program_free(program);
    arena_require(&e->arena, status);
}

static void evaluate_cached(Evaluation *e) {
    static ProgramCache cache;
    static const Options no_nan_checks = {.debug_nans = TOGGLE_OFF};
    Text text = {.arena = &e->arena};
    text_append(&text, "%s\n", e->device->name);
    graph_print(&text, e->structure);
    frit_cache_key key = {
        .statics = text.chars, .statics_size = text.length, .options = &no_nan_checks};
    frit_lookup lookup;
    frit_lookup_step step = frit_lookup_begin(&lookup, &cache, &key);
    arena_require(&e->arena, find_or_make(&lookup, step, compile_structure, e));
    frit_status status = frit_program_run(lookup.program, e->operands.items, e->operands.count,
                                          e->results, e->count);
    frit_lookup_end(&lookup, true);
    arena_require(&e->arena, status);
}

void evaluate_compiled(Evaluation *e) {
    extract_structure(e);
    (evaluation_holds(e, OP_CALLS_BACK) ? evaluate_once : evaluate_cached)(e);
}
