/* The public side of vmap: tracing one lane, and checking the axes. */
#include "passes/vmap/vmap.h"

#include "ops/promote.h"
#include "ops/transform/control.h"

#include <frit/transforms.h>
#include <inttypes.h>

typedef struct Mapping {
    frit_region control;
    int64_t lanes;
    VEC(Batched) inputs; /* of the graph for one lane */
} Mapping;

static bool add_input(const OpCall *call, Mapping *map, Node *node, int axis) {
    return VEC_PUSH(&call->graph->arena, map->inputs, on_axis(node, axis)) ||
           graph_adopt_failure(call->graph) != NULL;
}

/* Turns an axis that may be negative into one in [0, rank). */
static bool resolve_axis(const OpCall *call, const char *what, int number, const Node *value,
                         int rank, int *axis) {
    if (*axis < -rank || *axis >= rank)
        return call_refuse(call, FRIT_ERROR_VALUE, "axis %d is out of range for %s %d, which is %s",
                           *axis, what, number, type_text(&value->type).chars);
    *axis += *axis < 0 ? rank : 0;
    return true;
}

/* One lane's part of the argument. */
static Node *map_argument(const OpCall *call, Mapping *map, int number, Node *argument, int axis) {
    if (!resolve_axis(call, "argument", number, argument, node_rank(argument), &axis))
        return NULL;
    Type type = argument->type;
    if (map->lanes == -1)
        map->lanes = type.shape.dims[axis];
    if (type.shape.dims[axis] != map->lanes)
        return call_fail(call, FRIT_ERROR_VALUE,
                         "there are %" PRId64 " lanes, but axis %d of argument %d, which is %s, "
                         "has %" PRId64,
                         map->lanes, axis, number, type_text(&type).chars, type.shape.dims[axis]);
    type.shape = shape_without(&type.shape, 1U << axis);
    if (!add_input(call, map, argument, axis))
        return NULL;
    return as_weak_as(region_parameter(map->control.region, type), argument);
}

frit_region *frit_vmap_begin(frit_graph *graph, int64_t lanes, frit_value **arguments,
                             const int *axes, int count) {
    OpCall call = call_on_graph("vmap", graph);
    if (lanes < -1 || lanes > MAX_ELEMENTS)
        call_fail(&call, FRIT_ERROR_VALUE, "the number of lanes is %" PRId64, lanes);
    Mapping *map = call_check_list(&call, "arguments", arguments, count)
                       ? control_new(&call, sizeof *map)
                       : NULL;
    if (map) {
        map->lanes = lanes;
        map->control.region = region_open(graph);
        for (int i = 0; i < count; i++)
            if (!axes || axes[i] != FRIT_UNMAPPED)
                arguments[i] = map_argument(&call, map, i, arguments[i], axes ? axes[i] : 0);
        call_require(&call, map->lanes != -1, FRIT_ERROR_VALUE,
                     "no argument is mapped, and the number of lanes is not given");
    }
    clear_on_failure(&call, arguments, count);
    if (map && !graph->status)
        return &map->control;
    region_abandon(map ? map->control.region : NULL);
    return NULL;
}

typedef struct Ending {
    Arena arena;
    const OpCall *call;
    const Mapping *map;
    const Graph *lane;
    Node **results;
    const int *axes;
} Ending;

static Node *stack_lanes(const Ending *e, const Batch *batch, int number, Batched value) {
    const Node *result = e->lane->outputs.items[number];
    int axis = e->axes ? e->axes[number] : 0;
    if (axis == FRIT_UNMAPPED && has_lanes(value))
        return call_fail(e->call, FRIT_ERROR_VALUE,
                         "result %d, which is %s, has no axis to map to but differs between lanes",
                         number, type_text(&result->type).chars);
    if (axis == FRIT_UNMAPPED)
        return value.node;
    return resolve_axis(e->call, "result", number, result, node_rank(result) + 1, &axis)
               ? with_lanes(batch, value, axis)
               : NULL;
}

static void batch_results(void *context) {
    Ending *e = context;
    Batch batch = {.arena = &e->arena, .graph = e->call->graph, .lanes = e->map->lanes};
    Batched *values = NEW_ARRAY(&e->arena, Batched, e->lane->outputs.count);
    map_graph(&batch, e->lane, e->map->inputs.items, values);
    for (int i = 0; i < e->lane->outputs.count; i++) {
        Node *stacked = stack_lanes(e, &batch, i, values[i]);
        e->results[i] = e->axes && e->axes[i] == FRIT_UNMAPPED
                            ? as_weak_as(stacked, e->results[i])
                            : as_made_from(stacked, &e->results[i], 1);
    }
}

static void end_map(const OpCall *call, Mapping *map, Node **results, const int *axes, int count) {
    Region *region = map->control.region;
    for (int i = 0; i < count; i++)
        region_output(region, results[i]);
    NodeVec captures = {0};
    Ending e = {.call = call, .map = map, .results = results, .axes = axes};
    e.lane = region_close(region, &captures);
    VEC_EACH (capture, captures)
        add_input(call, map, *capture, NO_AXIS);
    graph_run(call->graph, &e.arena, batch_results, &e);
}

void frit_vmap_end(frit_region *map, frit_value **results, const int *axes, int count) {
    OpCall call = control_resume(map, "vmap");
    if (call_check_list(&call, "results", results, count))
        end_map(&call, (Mapping *)map, results, axes, count);
    frit_region_abandon(map);
    clear_on_failure(&call, results, count);
}
