/* Tracing a loop's body, and lifting it into a graph of its own. */
#include "ir/graph/region.h"

#include "ir/graph/formula.h"
#include "ir/graph/part.h"

#define PUSH_OR_FAIL(graph, vec, ...) \
    (VEC_PUSH(&(graph)->arena, vec, __VA_ARGS__) || graph_adopt_failure(graph) != NULL)

static Node *add_carry(Region *region, Node *initial, Type type) {
    Node *current = graph_add(region->graph, &(Node){.op = OP_PARAMETER, .type = type});
    if (current && PUSH_OR_FAIL(region->graph, region->carries,
                                (Carry){.initial = initial, .current = current}))
        return current;
    return NULL;
}

Region *region_open(Graph *graph) {
    if (!graph || graph->status)
        return NULL;
    int depth = graph->scope ? graph->scope->depth + 1 : 1;
    if (depth > MAX_NESTING)
        return graph_fail(graph, FRIT_ERROR_LIMIT,
                          "control flow is nested over the limit of %d deep", MAX_NESTING);
    Region *region = NEW(&graph->arena, Region);
    if (!region)
        return graph_adopt_failure(graph);
    *region = (Region){.graph = graph,
                       .scope = {.outer = graph->scope, .depth = depth},
                       .first_node = graph->nodes.count,
                       .first_effect = graph->effects.count,
                       .passed = graph->passed};
    graph->scope = &region->scope;
    return region;
}

Node *region_parameter(Region *region, Type type) {
    return region ? add_carry(region, NULL, type) : NULL;
}

Region *region_begin(Node *bound, Node *running, int64_t capacity) {
    Region *region = region_open(graph_of("loop", (Node *[]){bound, running}, 2));
    if (!region)
        return NULL;
    region->capacity = capacity;
    region->scope.may_diverge = true;
    add_carry(region, bound, bound->type);
    add_carry(region, running, running->type);
    return region;
}

Node *region_carry(Region *region, Node *initial) {
    return region && initial ? add_carry(region, initial, initial->type) : NULL;
}

int region_yield(Region *region, Node *next) {
    if (!region || !next || !add_carry(region, NULL, next->type))
        return 0;
    region_set_next(region, region->carries.count - 1, next);
    return region->carries.count - 1;
}

int region_output(Region *region, Node *value) {
    if (!region || !value || !PUSH_OR_FAIL(region->graph, region->outputs, value))
        return 0;
    return region->outputs.count - 1;
}

void region_substitute(Region *region, Node *from, Node *to) {
    if (region && from && to && from->scope == &region->scope && to->id < from->id)
        (void)PUSH_OR_FAIL(region->graph, region->substitutions, (Substitution){from, to});
}

void region_abandon(Region *region) {
    if (!region || region->scope.is_closed)
        return;
    Graph *graph = region->graph;
    for (; graph->scope != region->scope.outer; graph->scope = graph->scope->outer)
        graph->scope->is_closed = true;
    graph->effects.count = region->first_effect;
    graph->passed = region->passed;
}

void graph_run(Graph *graph, Arena *arena, void (*work)(void *context), void *context) {
    const Scope *scope = graph->scope;
    Location location = graph->location;
    if (!graph->status && arena_run(arena, work, context))
        graph_adopt_failure(graph);
    while (graph->scope != scope)
        region_abandon((Region *)graph->scope);
    graph->location = location;
    arena_free(arena);
}

Node *checks_passed(Graph *graph) {
    Passed *passed = &graph->passed;
    for (; passed->checks < graph->effects.count && !graph->status; passed->checks++) {
        const Node *check = graph->effects.items[passed->checks];
        if (!check_is_effect(check))
            passed->all = combine_optional(OP_AND, passed->all, check->operands[0]);
    }
    return passed->all ? passed->all : build_bool(graph, true);
}

Node *catch_checks(Arena *arena, Graph *graph, int first, const Node *cause) {
    stop_if_failed(arena, graph);
    int start = cause ? cause->id : graph->nodes.count;
    bool *depends = NEW_ARRAY(arena, bool, graph->nodes.count - start);
    for (int id = start; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        depends[id - start] = node == cause;
        for (int i = 0; i < node->operand_count; i++)
            if (node->operands[i]->id >= start)
                depends[id - start] |= depends[node->operands[i]->id - start];
    }
    Node *passed = build_bool(graph, true);
    int kept = first;
    for (int i = first; i < graph->effects.count; i++) {
        Node *check = graph->effects.items[i];
        if (!check_is_effect(check) &&
            (!cause || (check->id > start && depends[check->id - start])))
            passed = both(passed, check->operands[0]);
        else
            graph->effects.items[kept++] = check;
    }
    graph->effects.count = kept;
    if (graph->passed.checks > first)
        graph->passed = (Passed){0};
    return passed;
}

static Node *status_code(Graph *graph, int code) {
    return build_scalar(graph, FRIT_INT32, scalar_from_int(FRIT_INT32, code));
}

/* Whether the region's loop must take no step after one in which a check has failed. */
static bool stops_at_failure(const Region *region) {
    const NodeVec *nodes = &region->graph->nodes;
    for (int id = region->first_node; region->capacity > 1 && id < nodes->count; id++)
        if (node_needs_checks(nodes->items[id]))
            return true;
    return region->capacity == UNBOUNDED;
}

/* Carries the number, from 1, of the first check to fail in any step. Returns its position. */
static int carry_status(Region *region, NodeVec checks) {
    Graph *graph = region->graph;
    Node *status = add_carry(region, NULL, (Type){.dtype = FRIT_INT32});
    for (int i = 0; i < checks.count; i++) {
        Node *code = build_select(checks.items[i]->operands[0], status, status_code(graph, i + 1));
        status = build_select(is_zero(status), code, status);
    }
    region_set_next(region, region->carries.count - 1, status);
    if (status && stops_at_failure(region)) {
        Carry *running = &region->carries.items[LOOP_RUNNING];
        running->next = both(running->next ? running->next : running->current, is_zero(status));
    }
    return region->carries.count - 1;
}

static void carry_token(Region *region, Node *token) {
    if (!region->token)
        region->token = region_yield(region, token);
    else
        region_set_next(
            region, region->token,
            build_arrived((Node *[]){region->carries.items[region->token].next, token}, 2));
}

static void check_status(Node *status, NodeVec checks) {
    Graph *graph = checks.items[0]->graph;
    Location location = graph->location;
    for (int i = 0; i < checks.count; i++) {
        const Node *check = checks.items[i];
        graph->location = check->location;
        build_check(not_equal(status, status_code(graph, i + 1)), check->check.status,
                    check->check.message);
    }
    graph->location = location;
}

enum { DEEPEST_COPY = 8 }; /* of views, into a body */

/* A node from outside the region, and what stands for it in the body. */
typedef struct Capture {
    const Node *outer;
    Node *inner;
} Capture;

typedef struct Lifting {
    Arena arena;
    Region *region;
    Graph *body;
    NodeVec effects;  /* that the body keeps */
    NodeVec operands; /* for the body's inputs; in the arena of the region's graph */
    HashSet imports;
    /* For the nodes made since the region began, from the first on. */
    bool *live;
    Node **substitutes;
    Node **copies;
} Lifting;

static bool is_inside(const Lifting *lifting, const Node *node) {
    return node->scope == &lifting->region->scope;
}

static int offset_of(const Lifting *lifting, const Node *node) {
    return node->id - lifting->region->first_node;
}

static Node *add_input(Lifting *lifting, Node *operand) {
    if (!VEC_PUSH(&lifting->region->graph->arena, lifting->operands, operand))
        arena_escape(&lifting->arena, FRIT_ERROR_MEMORY);
    return require_node(&lifting->arena, lifting->body, build_input(lifting->body, operand->type));
}

/* Whether it costs nothing to repeat the node in every step. A transpose with long rows, such as a
 * recurrent cell's weights in the backward loop, is done once before the loop, or every step would
 * read it with a stride, unless it leaves the last axis in place. So is a small slice of an array
 * that may be changed in place, which the loop would otherwise keep from changing. */
static bool is_free(const Node *node) {
    enum { LONG_ROW = 8 };
    int last = node_rank(node) - 1;
    if (node->op == OP_TRANSPOSE)
        return node->type.shape.dims[last] < LONG_ROW || node->transpose.permutation[last] == last;
    const Node *sliced = node->op == OP_SLICE ? node->operands[0] : NULL;
    if (sliced && (sliced->op == OP_SCATTER || op_is(sliced->op, CLASS_CONTROL)))
        return !is_small_part(node_elements(node), &sliced->type.shape);
    return node->op == OP_IOTA || (node->op == OP_CONSTANT && node_elements(node) <= 1) ||
           op_is(node->op, CLASS_VIEW);
}

static bool imports_node(const void *item, const void *key) {
    return ((const Capture *)item)->outer == key;
}

static uint64_t import_hash(const Node *outer) {
    return hash_mix(0, (uint64_t)outer->id);
}

static Node *add_import(Lifting *lifting, const Node *outer, Node *inner) {
    Capture *entry = NEW(&lifting->arena, Capture);
    *entry = (Capture){outer, inner};
    hash_set_add(&lifting->arena, &lifting->imports, import_hash(outer), entry);
    return inner;
}

static Node *import(Lifting *lifting, Node *outer, int depth) {
    const Capture *entry =
        hash_set_find(&lifting->imports, import_hash(outer), imports_node, outer);
    if (entry)
        return entry->inner;
    if (!lifting->region->stands_alone || !is_free(outer) || depth >= DEEPEST_COPY)
        return add_import(lifting, outer, add_input(lifting, outer));
    Node *operand = outer->operand_count ? import(lifting, outer->operands[0], depth + 1) : NULL;
    Node *copy = graph_clone(lifting->body, outer, &operand);
    return add_import(lifting, outer, require_node(&lifting->arena, lifting->body, copy));
}

static Node *copy_of(Lifting *lifting, Node *node) {
    return is_inside(lifting, node) ? lifting->copies[offset_of(lifting, node)]
                                    : import(lifting, node, 0);
}

static void keep_alive(Lifting *lifting, const Node *node) {
    if (node && is_inside(lifting, node))
        lifting->live[offset_of(lifting, node)] = true;
}

static void find_live_nodes(Lifting *lifting, int count) {
    const Region *region = lifting->region;
    VEC_EACH (substitution, region->substitutions)
        lifting->substitutes[offset_of(lifting, substitution->from)] = substitution->to;
    VEC_EACH (carry, region->carries)
        keep_alive(lifting, carry->next);
    VEC_EACH (output, region->outputs)
        keep_alive(lifting, *output);
    VEC_EACH (effect, lifting->effects)
        keep_alive(lifting, *effect);
    for (int offset = count - 1; offset >= 0; offset--) {
        const Node *node = region->graph->nodes.items[region->first_node + offset];
        if (!lifting->live[offset])
            continue;
        keep_alive(lifting, lifting->substitutes[offset]);
        for (int i = 0; !lifting->substitutes[offset] && i < node->operand_count; i++)
            keep_alive(lifting, node->operands[i]);
    }
}

/* An inner loop that reads `x[:, j]` looks at x itself, if it does not change it. Otherwise each
 * step of the outer loop would transpose all of x. NULL for any other array to gather from. */
static Node *import_gathered(Lifting *lifting, Node *array) {
    const Region *region = lifting->region;
    if (!region->stands_alone || region->capacity == 1 || !array->scope ||
        is_inside(lifting, array))
        return NULL;
    const Node *views[DEEPEST_COPY];
    int count = 0;
    for (; op_is(array->op, CLASS_VIEW) && count < DEEPEST_COPY; array = array->operands[0])
        views[count++] = array;
    VEC_EACH (carry, region->carries)
        if (carry->initial == array)
            return NULL;
    Node *copy = import(lifting, array, 0);
    while (count)
        copy = require_node(&lifting->arena, lifting->body,
                            graph_clone(lifting->body, views[--count], &copy));
    return copy;
}

static Node *copy_node(Lifting *lifting, Node *node) {
    Graph *graph = lifting->region->graph;
    Node *substitute = lifting->substitutes[offset_of(lifting, node)];
    if (substitute)
        return copy_of(lifting, substitute);
    if (lifting->region->stands_alone && node->op == OP_CONSTANT && !is_free(node))
        return import(lifting, require_node(&lifting->arena, graph, graph_clone(graph, node, NULL)),
                      0);
    Node **operands = NEW_ARRAY(&lifting->arena, Node *, node->operand_count);
    if (node->op == OP_GATHER)
        operands[0] = import_gathered(lifting, node->operands[0]);
    for (int i = 0; i < node->operand_count; i++)
        if (!operands[i])
            operands[i] = copy_of(lifting, node->operands[i]);
    lifting->body->location = node->location;
    return require_node(&lifting->arena, lifting->body, graph_clone(lifting->body, node, operands));
}

static void lift(void *context) {
    Lifting *lifting = context;
    const Region *region = lifting->region;
    Graph *graph = region->graph;
    Graph *body = lifting->body = graph_new_body(graph);
    if (!body)
        arena_escape(&lifting->arena, graph->status);
    int count = graph->nodes.count - region->first_node;
    lifting->live = NEW_ARRAY(&lifting->arena, bool, count);
    lifting->substitutes = NEW_ARRAY(&lifting->arena, Node *, count);
    lifting->copies = NEW_ARRAY(&lifting->arena, Node *, count);
    find_live_nodes(lifting, count);

    VEC_EACH (carry, region->carries) {
        Type type = carry->current->type;
        Node *initial =
            carry->initial ? build_cast(carry->initial, type.dtype) : build_filled(graph, type, 0);
        Node *input = add_input(lifting, require_node(&lifting->arena, graph, initial));
        lifting->copies[offset_of(lifting, carry->current)] = input;
        if (carry->equal)
            add_import(lifting, carry->equal, input);
    }
    for (int offset = 0; offset < count; offset++)
        if (lifting->live[offset] && !lifting->copies[offset])
            lifting->copies[offset] =
                copy_node(lifting, graph->nodes.items[region->first_node + offset]);
    for (int position = 0; position < region->carries.count; position++) {
        const Carry *carry = &region->carries.items[position];
        Node *update = carry->next ? copy_of(lifting, carry->next) : NULL;
        GraphInput *input = &body->inputs.items[position];
        input->update = update == input->node ? NULL : update;
    }
    VEC_EACH (output, region->outputs)
        graph_add_output(&lifting->arena, body, copy_of(lifting, *output));
    if (region->last_capture)
        add_input(lifting, region->last_capture);
}

Graph *graph_new_body(Graph *owner) {
    Graph *body = frit_graph_new();
    if (body && VEC_PUSH(&owner->arena, owner->bodies, body))
        return body;
    frit_graph_free(body);
    return graph_adopt_failure(owner);
}

static bool is_innermost(Region *region) {
    if (region->graph->scope != &region->scope)
        graph_fail(region->graph, FRIT_ERROR_VALUE,
                   "control flow must end once, and in the reverse of the order in which it began");
    return !region->graph->status;
}

static NodeVec checks_of(Region *region) {
    Graph *graph = region->graph;
    NodeVec checks = {0};
    for (int i = region->first_effect; is_innermost(region) && i < graph->effects.count; i++)
        (void)PUSH_OR_FAIL(graph, checks, graph->effects.items[i]);
    return checks;
}

Graph *region_close(Region *region, NodeVec *captures) {
    if (!region)
        return NULL;
    Graph *graph = region->graph;
    Lifting lifting = {.region = region, .effects = checks_of(region)};
    region_abandon(region);
    graph_run(graph, &lifting.arena, lift, &lifting);
    for (int i = region->carries.count; i < lifting.operands.count; i++)
        (void)PUSH_OR_FAIL(graph, *captures, lifting.operands.items[i]);
    return graph->status ? NULL : lifting.body;
}

void region_suspend(Region *region) {
    if (!region)
        return;
    NodeVec checks = checks_of(region);
    region->checks.count = 0;
    VEC_EACH (check, checks)
        if (check_is_effect(*check))
            carry_token(region, (*check)->operands[0]);
        else
            (void)PUSH_OR_FAIL(region->graph, region->checks, *check);
    region->status = region->checks.count ? carry_status(region, region->checks) : 0;
    region_abandon(region);
}

Node *region_finish(Region *region) {
    if (!region)
        return NULL;
    Graph *graph = region->graph;
    Lifting lifting = {.region = region};
    graph_run(graph, &lifting.arena, lift, &lifting);
    Node pattern = {.op = OP_LOOP, .loop = {lifting.body, region->capacity, region->recomputes}};
    Node *loop = build_node(&pattern, (Type){0}, lifting.operands.items, lifting.operands.count);
    if (region->checks.count)
        check_status(build_result(loop, region->status), region->checks);
    if (region->token)
        build_effect((Node *[]){build_result(loop, region->token)}, 1);
    return graph->status ? NULL : loop;
}

Node *region_end(Region *region) {
    region_suspend(region);
    return region_finish(region);
}
