/* Checking the arguments of a public op. */
#include "ops/call.h"

#include "ir/graph/build.h"

#include <frit/ops.h>
#include <stdarg.h>
#include <stdio.h>

OpCall call_begin(const char *name, Node *const *operands, int count) {
    if (operands && count > 0)
        return (OpCall){name, operands, count, graph_of(name, operands, count)};
    fail(FRIT_ERROR_VALUE, "%s: the list of operands is %s", name, operands ? "empty" : "NULL");
    return (OpCall){.name = name};
}

OpCall call_begin_optional(const char *name, Node **operands, int required, int count) {
    int present = required;
    for (int i = required; i < count; i++)
        if (operands[i])
            operands[present++] = operands[i];
    return call_begin(name, operands, present);
}

OpCall call_on_graph(const char *name, Graph *graph) {
    return (OpCall){.name = name, .graph = graph && !graph->status ? graph : NULL};
}

Node *call_fail(const OpCall *call, frit_status status, const char *format, ...) {
    if (!call->graph)
        return NULL;
    char reason[ERROR_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    if (!call->count)
        return graph_fail(call->graph, status, "%s: %s", call->name, reason);
    return graph_fail(call->graph, status, "%s(%s): %s", call->name,
                      operands_text(call->operands, call->count).chars, reason);
}

void call_assert(const OpCall *call, Node *condition, frit_status status, const char *format, ...) {
    char message[ERROR_CAPACITY];
    int length = snprintf(message, sizeof message, "%s: ", call->name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + length, sizeof message - (size_t)length, format, arguments);
    va_end(arguments);
    build_check(condition, status, message);
}

bool call_check_list(const OpCall *call, const char *what, Node *const *values, int count) {
    if (count < 0)
        return call_refuse(call, FRIT_ERROR_VALUE, "the number of %s is %d", what, count);
    if (count && !values)
        return call_refuse(call, FRIT_ERROR_VALUE, "the list of %s is NULL", what);
    for (int i = 0; i < count; i++)
        if (!values[i] || values[i]->graph != call->graph)
            return call_refuse(call, FRIT_ERROR_VALUE, "entry %d of the %s is %s", i, what,
                               values[i] ? "a value of another graph" : "NULL");
    for (int i = 0; i < count; i++)
        if (!node_is_in_scope(values[i]))
            return call_refuse(call, FRIT_ERROR_VALUE,
                               "entry %d of the %s was made in a loop or branch that has ended; "
                               "return it from there instead",
                               i, what);
    return call->graph != NULL;
}

bool call_check_type(const OpCall *call, Type type) {
    if (call->graph && type_validate(&type, call->name))
        return graph_adopt_failure(call->graph) != NULL;
    return call->graph != NULL;
}

bool call_check_rank(const OpCall *call, int64_t rank) {
    if (rank > FRIT_MAX_RANK)
        call_fail(call, FRIT_ERROR_LIMIT, "the rank would be over the limit of %d", FRIT_MAX_RANK);
    return rank <= FRIT_MAX_RANK && call->graph;
}

bool call_check_lockstep(const OpCall *call) {
    const Scope *scope = call->graph ? call->graph->scope : NULL;
    while (scope && !scope->may_diverge)
        scope = scope->outer;
    return call_require(call, !scope, FRIT_ERROR_VALUE,
                        "it is in a branch, or a loop whose length is decided at run time, which "
                        "the ranks might take differently; move it out, or use a scan");
}

bool call_resolve_axis(const OpCall *call, int *axis, int rank) {
    if (*axis < -rank || *axis >= rank)
        return call_refuse(call, FRIT_ERROR_VALUE, "axis %d is out of range for rank %d", *axis,
                           rank);
    if (*axis < 0)
        *axis += rank;
    return call->graph != NULL;
}

bool call_resolve_axes(const OpCall *call, frit_axes *axes, int rank) {
    if (axes->count == -1)
        *axes = axes_from(0, rank);
    if (axes->count < 0 || axes->count > FRIT_MAX_RANK)
        return call_refuse(call, FRIT_ERROR_VALUE, "the number of axes is %d", axes->count);
    AxisSet seen = 0;
    for (int i = 0; i < axes->count; i++) {
        if (!call_resolve_axis(call, &axes->axes[i], rank))
            return false;
        if (axis_in(seen, axes->axes[i]))
            return call_refuse(call, FRIT_ERROR_VALUE, "axis %d is repeated", axes->axes[i]);
        seen |= 1U << axes->axes[i];
    }
    return call->graph != NULL;
}

frit_axes axes_from(int first, int count) {
    frit_axes axes = {.count = count};
    for (int i = 0; i < count; i++)
        axes.axes[i] = first + i;
    return axes;
}

AxisSet axis_set(const frit_axes *axes) {
    AxisSet set = 0;
    for (int i = 0; i < axes->count; i++)
        set |= 1U << axes->axes[i];
    return set;
}

static bool merge_shapes(const Shape *a, const Shape *b, Shape *merged) {
    const Shape *shorter = a->rank < b->rank ? a : b;
    Shape shape = a->rank < b->rank ? *b : *a;
    for (int axis = 0; axis < shorter->rank; axis++) {
        int64_t *extent = &shape.dims[shape.rank - shorter->rank + axis];
        if (*extent == 1)
            *extent = shorter->dims[axis];
        else if (shorter->dims[axis] != 1 && shorter->dims[axis] != *extent)
            return false;
    }
    *merged = shape;
    return true;
}

frit_status frit_broadcast_shapes(frit_shape a, frit_shape b, frit_shape *result) {
    if (!result)
        return fail(FRIT_ERROR_VALUE, "broadcast_shapes: the result is NULL");
    if (type_validate(&(Type){.shape = a}, "broadcast_shapes") ||
        type_validate(&(Type){.shape = b}, "broadcast_shapes"))
        return frit_last_status();
    if (!merge_shapes(&a, &b, result))
        return fail(FRIT_ERROR_VALUE, "broadcast_shapes: %s and %s do not broadcast together",
                    shape_text(&a).chars, shape_text(&b).chars);
    return FRIT_OK;
}

bool call_merge_shapes(const OpCall *call, Shape *shape, const Shape *other) {
    if (!merge_shapes(shape, other, shape))
        return call_refuse(call, FRIT_ERROR_VALUE, "shapes %s and %s do not broadcast together",
                           shape_text(shape).chars, shape_text(other).chars);
    return call_check_type(call, (Type){.shape = *shape});
}

Node *call_broadcast(const OpCall *call, Node *x, Shape shape) {
    if (!x || !call_check_type(call, (Type){.shape = shape}))
        return NULL;
    Shape merged = {0};
    if (!merge_shapes(&x->type.shape, &shape, &merged) || !shape_equal(&merged, &shape))
        return call_fail(call, FRIT_ERROR_VALUE, "shape %s does not broadcast to %s",
                         shape_text(&x->type.shape).chars, shape_text(&shape).chars);
    return build_broadcast(x, shape);
}

Node **call_new_list(const OpCall *call, int count) {
    if (!call->graph)
        return NULL;
    Node **list = NEW_ARRAY(&call->graph->arena, Node *, count);
    if (!list)
        graph_adopt_failure(call->graph);
    return list;
}

void clear_on_failure(const OpCall *call, Node **values, int count) {
    bool has_failed = !call->graph || call->graph->status;
    for (int i = 0; has_failed && values && i < count; i++)
        values[i] = NULL;
}
