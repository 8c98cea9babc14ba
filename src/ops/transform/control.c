/* Scans, counted and conditional loops, conditionals and checkpoints, all as the one `loop`. */
#include "ops/transform/control.h"

#include "base/integer.h"
#include "ir/graph/formula.h"
#include "ops/promote.h"

#include <frit/ops.h>
#include <inttypes.h>
#include <string.h>

void *control_new(const OpCall *call, size_t size) {
    frit_region *control = call->graph ? arena_alloc(&call->graph->arena, 1, size) : NULL;
    if (control)
        *control = (frit_region){.name = call->name, .graph = call->graph};
    else if (call->graph)
        graph_adopt_failure(call->graph);
    return control;
}

static frit_region *begin(const OpCall *call, Node *bound, Node *running, int64_t capacity) {
    frit_region *control = control_new(call, sizeof *control);
    if (!control)
        return NULL;
    control->region = region_begin(bound, running, capacity);
    control->position = region_current(control->region, LOOP_COUNTER);
    return control->region ? control : NULL;
}

static frit_region *begin_loop(const OpCall *call, Node *bound, Node *running, int64_t capacity,
                               Node **carry, int count) {
    Node **carries =
        call_check_list(call, "carries", carry, count) ? call_new_list(call, count) : NULL;
    frit_region *loop = carries ? begin(call, bound, running, capacity) : NULL;
    clear_on_failure(call, carry, count);
    if (!loop)
        return NULL;
    loop->count = count;
    loop->carries = carries;
    for (int i = 0; i < count; i++)
        carries[i] = carry[i] = as_made_from(region_carry(loop->region, carry[i]), &carry[i], 1);
    return loop;
}

bool control_is(const frit_region *control, const char *name) {
    return control && strcmp(control->name, name) == 0;
}

OpCall control_resume(const frit_region *control, const char *name) {
    if (!control)
        return call_on_graph(name, NULL);
    OpCall call = call_on_graph(name, control->graph);
    if (call.graph && !control_is(control, name))
        call_fail(&call, FRIT_ERROR_VALUE, "the region is that of a %s", control->name);
    else if (call.graph && control->region && control->region->scope.is_closed)
        call_fail(&call, FRIT_ERROR_VALUE, "the region has ended");
    return call_on_graph(name, call.graph);
}

/* `value` in exactly the type of `model`. `change` says how the two are related. */
static Node *fit(const OpCall *call, const char *what, int number, Node *value, const Node *model,
                 const char *change) {
    bool is_inexact = node_is_inexact(value);
    if (frit_value_is_weak(value) ? node_is_inexact(model) || !is_inexact
                                  : frit_value_is_weak(model) && is_inexact)
        value = convert(call, value, model->type.dtype);
    value = as_array(value);
    if (!value || type_equal(&value->type, &model->type))
        return value;
    return call_fail(call, FRIT_ERROR_TYPE, "%s %d is %s %s %s", what, number,
                     type_text(&model->type).chars, change, type_text(&value->type).chars);
}

/* A weak carry is held in float64 to the end, and then takes the type that a step gave it. */
static Node *last_carry(Node *held, Node *current, Node *next) {
    if (!held || !frit_value_is_weak(current))
        return held;
    Node *met[] = {current, next};
    return as_made_from(build_cast(held, common_dtype(met, 2)), met, 2);
}

/* Ends the region, whether or not the call has failed. */
static Node *end_loop(const OpCall *call, frit_region *control, Node **carry) {
    if (!control)
        return NULL;
    Region *region = control->region;
    if (call_check_list(call, "carries", carry, control->count)) {
        for (int i = 0; i < control->count; i++)
            region_set_next(region, LOOP_FIRST_VALUE + i,
                            fit(call, "carry", i, carry[i], control->carries[i],
                                "before a step, but after it"));
    }
    Node *loop = region_end(region);
    for (int i = 0; loop && carry && i < control->count; i++)
        carry[i] =
            last_carry(build_result(loop, LOOP_FIRST_VALUE + i), control->carries[i], carry[i]);
    clear_on_failure(call, carry, control->count);
    return loop;
}

frit_region *frit_scan_begin(frit_graph *graph, int64_t length, bool reverse, frit_value **carry,
                             int carry_count) {
    OpCall call = call_on_graph("scan", graph);
    if (length < 0 || length > MAX_ELEMENTS)
        call_fail(&call, FRIT_ERROR_VALUE, "the length must be from 0 to 2^48, not %" PRId64,
                  length);
    frit_region *scan = begin_loop(&call, build_int64(graph, length), build_bool(graph, true),
                                   length, carry, carry_count);
    if (scan)
        scan->region->scope.may_diverge = false;
    if (scan && reverse) {
        scan->reverse = true;
        scan->position = subtract(build_int64(graph, length - 1), scan->position);
    }
    return scan;
}

frit_value *frit_scan_element(frit_region *scan, frit_value *xs) {
    OpCall call = control_resume(scan, "scan");
    if (!call_check_list(&call, "inputs", &xs, 1))
        return NULL;
    int64_t length = scan->region->capacity;
    if (!node_rank(xs) || xs->type.shape.dims[0] != length)
        return call_fail(&call, FRIT_ERROR_VALUE,
                         "an input is %s, but the first axis must have the length, %" PRId64,
                         type_text(&xs->type).chars, length);
    return as_weak_as(build_entry(xs, scan->position), xs);
}

void frit_scan_end(frit_region *scan, frit_value **carry, frit_value **ys, int y_count) {
    OpCall call = control_resume(scan, "scan");
    if (call_check_list(&call, "outputs", ys, y_count))
        for (int i = 0; i < y_count; i++)
            region_output(scan->region, as_array(ys[i]));
    Node *loop = end_loop(&call, scan, carry);
    for (int i = 0; loop && i < y_count; i++) {
        Node *stacked = as_made_from(build_history(loop, i), &ys[i], 1);
        ys[i] = scan->reverse ? frit_flip(stacked, FRIT_AXES(0)) : stacked;
    }
    clear_on_failure(&call, carry, loop ? scan->count : 0);
    clear_on_failure(&call, ys, y_count);
}

static bool is_scalar_of(const Node *value, DtypeKind kinds) {
    return value && !node_rank(value) && dtype_is(value->type.dtype, kinds);
}

frit_region *frit_for_begin(frit_value *lower, frit_value *upper, frit_value **carry,
                            int carry_count) {
    OpCall call = CALL("for", lower, upper);
    if (!call_require(&call, is_scalar_of(lower, KIND_INTEGER) && is_scalar_of(upper, KIND_INTEGER),
                      FRIT_ERROR_TYPE, "the bounds must be integer scalars")) {
        clear_on_failure(&call, carry, carry_count);
        return NULL;
    }
    Scalar low = 0;
    Scalar high = 0;
    int64_t steps = 0;
    bool is_counted = node_is_filled(lower, &low) && node_is_filled(upper, &high) &&
                      !__builtin_sub_overflow(scalar_to_int(upper->type.dtype, high),
                                              scalar_to_int(lower->type.dtype, low), &steps);
    int64_t capacity = is_counted ? max64(steps, 0) : UNBOUNDED;
    Node *first = convert(&call, lower, FRIT_INT64);
    Node *last = convert(&call, upper, FRIT_INT64);
    Node *running = less(first, last);
    if (!is_counted)
        running = both(running, checks_passed(call.graph));
    frit_region *loop =
        begin_loop(&call, subtract(last, first), running, capacity, carry, carry_count);
    if (loop) {
        loop->position = add(loop->position, first);
        loop->region->scope.may_diverge = !is_counted;
    }
    return loop;
}

void frit_for_end(frit_region *loop, frit_value **carry) {
    OpCall call = control_resume(loop, "for");
    end_loop(&call, loop, carry);
}

static Node *as_condition(const OpCall *call, Node *condition) {
    if (!call_check_list(call, "conditions", &condition, 1))
        return NULL;
    if (!is_scalar_of(condition, KIND_BOOL))
        return call_fail(call, FRIT_ERROR_TYPE, "the condition must be a bool scalar, not %s",
                         type_text(&condition->type).chars);
    return as_array(condition);
}

frit_region *frit_while_begin(frit_value *condition, int64_t max_steps, frit_value **carry,
                              int carry_count) {
    OpCall call = call_on_graph("while", frit_value_graph(condition));
    Node *running = as_condition(&call, condition);
    if (max_steps < FRIT_UNBOUNDED)
        call_fail(&call, FRIT_ERROR_VALUE, "max_steps is negative: %" PRId64, max_steps);
    bool is_bounded = max_steps != FRIT_UNBOUNDED;
    if (running && !is_bounded)
        running = both(running, checks_passed(call.graph));
    return begin_loop(&call, build_int64(call.graph, is_bounded ? max_steps : INT64_MAX), running,
                      is_bounded ? max_steps : UNBOUNDED, carry, carry_count);
}

void frit_while_end(frit_region *loop, frit_value *next_condition, frit_value **carry) {
    OpCall call = control_resume(loop, "while");
    if (call.graph)
        region_set_next(loop->region, LOOP_RUNNING, as_condition(&call, next_condition));
    Node *node = end_loop(&call, loop, carry);
    if (node && node->loop.capacity != UNBOUNDED)
        call_assert(&call, is_not(build_result(node, LOOP_RUNNING)), FRIT_ERROR_LIMIT,
                    "the loop needs more than max_steps, %" PRId64, node->loop.capacity);
}

frit_value *frit_loop_position(frit_region *loop) {
    return loop && control_resume(loop, loop->name).graph ? loop->position : NULL;
}

/* Gives a region of one step its results, which are zeros if the step is not taken, and suspends
 * it. Returns a copy of the list. */
static Node **yield_all(const OpCall *call, Region *region, Node *const *values, int count) {
    Node **copy =
        call_check_list(call, "results", values, count) ? call_new_list(call, count) : NULL;
    for (int i = 0; copy && i < count; i++)
        region_yield(region, copy[i] = values[i]);
    region_suspend(region);
    return copy;
}

frit_region *frit_cond_begin(frit_value *condition) {
    OpCall call = call_on_graph("cond", frit_value_graph(condition));
    condition = as_condition(&call, condition);
    frit_region *cond = begin(&call, build_int64(call.graph, 1), condition, 1);
    if (cond)
        cond->condition = condition;
    return cond;
}

void frit_cond_else(frit_region *cond, frit_value *const *results, int count) {
    OpCall call = control_resume(cond, "cond");
    if (!cond)
        return;
    call_require(&call, !cond->first_results, FRIT_ERROR_VALUE, "it has two branches already");
    Node **first = yield_all(&call, cond->region, results, count);
    if (!first || cond->graph->status)
        return;
    cond->first_branch = cond->region;
    cond->first_results = first;
    cond->count = count;
    Region *second = region_begin(build_int64(call.graph, 1), is_not(cond->condition), 1);
    cond->region = second ? second : cond->region;
}

/* The second loop carries the first's results, and replaces them if it runs. */
static void carry_first_results(const OpCall *call, frit_region *cond, Node *const *results) {
    for (int i = 0; i < cond->count && !cond->graph->status; i++) {
        Node *first = cond->first_results[i];
        frit_dtype dtype = frit_value_is_weak(first)
                               ? common_dtype((Node *[]){first, results[i]}, 2)
                               : first->type.dtype;
        const Node *current = region_parameter(cond->region, (Type){dtype, first->type.shape});
        if (current)
            region_set_next(cond->region, LOOP_FIRST_VALUE + i,
                            fit(call, "result", i, results[i], current,
                                "in the first branch, but in the second"));
    }
}

/* The array from outside a branch that its result is, or is updated from; or NULL. */
static Node *origin_of(const Region *branch, Node *result) {
    Node *node = result;
    while (node->scope == &branch->scope) {
        if (node->op == OP_RESULT)
            node = node->operands[0]->operands[node->result.position];
        else if (node->op == OP_SCATTER || node->op == OP_WEAK || node->op == OP_RESHAPE)
            node = node->operands[0];
        else
            return NULL;
    }
    return node_rank(node) && !node->filler && type_equal(&node->type, &result->type) ? node : NULL;
}

/* Where a branch leaves an array alone or updates it, both loops carry that array. The second finds
 * it in the first's result, since it runs only if the first did not. So there is one chain of
 * updates, and no copy. Of two such arrays, the newer is the likelier to be a loop's carry. */
static void thread_origin(const frit_region *cond, int position) {
    Carry *first = &cond->first_branch->carries.items[position];
    Carry *second = &cond->region->carries.items[position];
    Node *origin = origin_of(cond->first_branch, first->next);
    Node *other = origin_of(cond->region, second->next);
    if (!origin || (other && other->id > origin->id))
        origin = other;
    if (origin && type_equal(&first->current->type, &second->current->type))
        first->initial = first->equal = second->equal = origin;
}

static Node *finish_cond(const frit_region *cond) {
    region_suspend(cond->region);
    for (int i = 0; i < cond->count && !cond->graph->status; i++)
        thread_origin(cond, LOOP_FIRST_VALUE + i);
    Node *first = region_finish(cond->first_branch);
    for (int k = LOOP_FIRST_VALUE; first && k < LOOP_FIRST_VALUE + cond->count; k++)
        cond->region->carries.items[k].initial = build_result(first, k);
    return region_finish(cond->region);
}

void frit_cond_end(frit_region *cond, frit_value **results, int count) {
    OpCall call = control_resume(cond, "cond");
    if (call.graph && !cond->first_results)
        call_fail(&call, FRIT_ERROR_VALUE, "frit_cond_else has not been called");
    else if (call.graph && count != cond->count)
        call_fail(&call, FRIT_ERROR_TYPE, "the branches have %d and %d results", cond->count,
                  count);
    else if (call_check_list(&call, "results", results, count))
        carry_first_results(&call, cond, results);
    Node *loop = cond ? finish_cond(cond) : NULL;
    Node *const *first = loop ? cond->first_results : NULL;
    for (int i = 0; first && results && i < count; i++)
        results[i] = as_made_from(build_result(loop, LOOP_FIRST_VALUE + i),
                                  (Node *[]){first[i], results[i]}, 2);
    clear_on_failure(&call, results, count);
}

frit_region *frit_checkpoint_begin(frit_graph *graph) {
    OpCall call = call_on_graph("checkpoint", graph);
    frit_region *checkpoint = begin(&call, build_int64(graph, 1), build_bool(graph, true), 1);
    if (checkpoint) {
        checkpoint->region->recomputes = true;
        checkpoint->region->scope.may_diverge = false;
    }
    return checkpoint;
}

void frit_checkpoint_end(frit_region *checkpoint, frit_value **results, int count) {
    OpCall call = control_resume(checkpoint, "checkpoint");
    Region *region = checkpoint ? checkpoint->region : NULL;
    Node **values = yield_all(&call, region, results, count);
    Node *loop = region_finish(region);
    /* A weak value stays weak, so that it keeps its 64 bits until it meets an array. */
    for (int i = 0; results && i < count; i++)
        results[i] =
            values ? as_weak_as(build_result(loop, LOOP_FIRST_VALUE + i), values[i]) : NULL;
}

void frit_region_abandon(frit_region *region) {
    if (region)
        region_abandon(region->region);
}
