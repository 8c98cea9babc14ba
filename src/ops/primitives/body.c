/* Tracing the bodies of reductions, scatters and sorts, and applying them to arrays. */
#include "ops/primitives/primitives.h"
#include "passes/vmap/vmap.h"

OpCall call_on_arrays(const char *name, Node *const *arrays, int count) {
    OpCall call = call_begin(name, arrays, count);
    Node **copy = call_new_list(&call, count);
    for (int i = 0; copy && i < count; i++) {
        copy[i] = arrays[i];
        call_require(&call, shape_equal(&arrays[i]->type.shape, &arrays[0]->type.shape),
                     FRIT_ERROR_VALUE, "the shapes differ");
    }
    return copy && !call.graph->status ? call_begin(name, copy, count) : (OpCall){.name = name};
}

bool check_partners(const OpCall *call, const char *what, Node *const *others, const Shape *shape) {
    if (!call_check_list(call, what, others, call->count))
        return false;
    for (int i = 0; i < call->count; i++) {
        Type wanted = {call->operands[i]->type.dtype, shape ? *shape : others[0]->type.shape};
        if (!type_equal(&others[i]->type, &wanted))
            return call_refuse(call, FRIT_ERROR_TYPE, "entry %d of the %s is %s, not %s", i, what,
                               type_text(&others[i]->type).chars, type_text(&wanted).chars);
    }
    return true;
}

bool body_open(ScalarBody *body, const OpCall *call, frit_xla_body source, Node *const *arrays,
               int count, bool is_paired) {
    *body = (ScalarBody){call, source, .parameter_count = 2 * count};
    if (!call_require(call, source.trace, FRIT_ERROR_VALUE, "the body is NULL") ||
        !(body->parameters = call_new_list(call, 2 * count)))
        return false;
    body->region = region_open(call->graph);
    for (int i = 0; i < 2 * count; i++)
        body->parameters[i] = region_parameter(
            body->region, (Type){.dtype = arrays[is_paired ? i / 2 : i % count]->type.dtype});
    return !call->graph->status;
}

Node **body_trace(const ScalarBody *body, Node *const *arguments, Node *const *models, int count) {
    const OpCall *call = body->call;
    Node **results = call->graph->status ? NULL : call_new_list(call, count);
    if (!results)
        return NULL;
    body->source.trace(arguments, results, body->source.user);
    if (call->graph->status || !call_check_list(call, "body's results", results, count))
        return NULL;
    for (int i = 0; i < count; i++) {
        Type wanted = {.dtype = models ? models[i]->type.dtype : FRIT_BOOL};
        if (!type_equal(&results[i]->type, &wanted))
            return (Node **)call_fail(call, FRIT_ERROR_TYPE, "the body's result %d is %s, not %s",
                                      i, type_text(&results[i]->type).chars,
                                      type_text(&wanted).chars);
    }
    return results;
}

void body_close(ScalarBody *body, Node *const *results, int count) {
    for (int i = 0; results && i < count; i++)
        region_output(body->region, results[i]);
    body->graph = region_close(body->region, &body->captures);
}

typedef struct BodyMapping {
    Arena arena;
    const ScalarBody *body;
    Node *const *arguments;
    Node **results;
} BodyMapping;

static void map_body(void *context) {
    BodyMapping *m = context;
    const Graph *graph = m->body->graph;
    int count = m->body->parameter_count;
    Shape shape = m->arguments[0]->type.shape;
    Batch batch = {&m->arena, m->body->call->graph, .lanes = shape_elements(&shape)};
    Batched *inputs = NEW_ARRAY(&m->arena, Batched, graph->inputs.count);
    Batched *outputs = NEW_ARRAY(&m->arena, Batched, graph->outputs.count);
    for (int i = 0; i < graph->inputs.count; i++)
        inputs[i] =
            i < count
                ? on_axis(made(&batch, build_reshape(m->arguments[i], FRIT_SHAPE(batch.lanes))), 0)
                : on_axis(m->body->captures.items[i - count], NO_AXIS);
    map_graph(&batch, graph, inputs, outputs);
    for (int i = 0; i < graph->outputs.count; i++)
        m->results[i] = build_reshape(with_lanes(&batch, outputs[i], 0), shape);
}

Node **body_apply(const ScalarBody *body, Node *const *arguments) {
    Graph *graph = body->call->graph;
    if (graph->status)
        return NULL;
    BodyMapping m = {.body = body,
                     .arguments = arguments,
                     .results = call_new_list(body->call, body->graph->outputs.count)};
    graph_run(graph, &m.arena, map_body, &m);
    return graph->status ? NULL : m.results;
}

/* ---- Combiners ---- */

static Op recognise_simple(Node *result, Node *a, Node *b) {
    if (result == b)
        return OP_SELECT;
    bool is_bool = a->type.dtype == FRIT_BOOL;
    if (!is_bool && result == subtract(a, b))
        return OP_SUB;
    /* On bools the last two are the same as the first, which frit's reduction lacks. */
    static const Op ops[] = {OP_MAX, OP_MIN, OP_ADD, OP_MUL};
    for (int i = node_is_complex(a) ? 2 : 0; i < COUNT_OF(ops); i++)
        if (result == xla_combine(ops[i], a, b) || result == xla_combine(ops[i], b, a))
            return ops[i];
    return OP_COUNT;
}

/* JAX's: the first value wins if it is better or NaN, and of equal ones the lesser index does. */
static bool seeks_position(Node *const *results, Node *const *p, frit_xla_relation better) {
    Node *wins = either(xla_compare(p[0], p[2], better), is_nan(p[0]));
    Node *is_first = either(wins, both(equal(p[0], p[2]), less(p[1], p[3])));
    return results[0] == build_select(wins, p[0], p[2]) &&
           results[1] == build_select(is_first, p[1], p[3]);
}

static Op recognise(Node *const *results, Node *const *p, int count) {
    if (count == 1)
        return recognise_simple(results[0], p[0], p[1]);
    if (count != 2 || node_is_complex(p[0]) || !dtype_is(p[1]->type.dtype, KIND_INTEGER))
        return OP_COUNT;
    if (seeks_position(results, p, FRIT_XLA_GT))
        return OP_MAX;
    return seeks_position(results, p, FRIT_XLA_LT) ? OP_MIN : OP_COUNT;
}

bool combiner_make(Combiner *combiner, const OpCall *call, frit_xla_body source,
                   Node *const *arrays, int count) {
    ScalarBody *body = &combiner->body;
    Node **results = body_open(body, call, source, arrays, count, false)
                         ? body_trace(body, body->parameters, arrays, count)
                         : NULL;
    combiner->count = count;
    combiner->op = results ? recognise(results, body->parameters, count) : OP_COUNT;
    if (is_monoid(combiner))
        region_abandon(body->region);
    else
        body_close(body, results, count);
    return call->graph && !call->graph->status;
}

void combine_into(const Combiner *combiner, Node *const *first, Node **second) {
    int count = combiner->count;
    if (is_monoid(combiner)) {
        second[0] = xla_combine(combiner->op, first[0], second[0]);
        return;
    }
    Node **arguments = call_new_list(combiner->body.call, 2 * count);
    for (int i = 0; arguments && i < 2 * count; i++)
        arguments[i] = i < count ? first[i] : second[i - count];
    Node **results = body_apply(&combiner->body, arguments);
    for (int i = 0; i < count; i++)
        second[i] = results ? results[i] : NULL;
}
