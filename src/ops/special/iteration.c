#include "ops/special/iteration.h"

#include "ir/graph/build.h"

Node *flattened(Node *x) {
    return x ? build_reshape(x, FRIT_SHAPE(node_elements(x))) : NULL;
}

Node *unflattened(Node *x, const Node *like) {
    return like ? build_reshape(build_cast(x, like->type.dtype), like->type.shape) : NULL;
}

Region *iteration_begin(Node **const *state, int count, int64_t most_steps) {
    Node *goes_on = *state[0];
    Region *region = goes_on ? region_begin(build_int64(goes_on->graph, most_steps),
                                            build_lane_bound(goes_on), most_steps)
                             : NULL;
    for (int i = 0; i < count; i++)
        *state[i] = region_carry(region, *state[i]);
    return region;
}

void iteration_end(Region *region, Node **const *state, int count) {
    region_set_next(region, LOOP_RUNNING, build_lane_bound(*state[0]));
    for (int i = 0; i < count; i++)
        region_set_next(region, LOOP_FIRST_VALUE + i, *state[i]);
    Node *loop = region_end(region);
    for (int i = 0; i < count; i++)
        *state[i] = build_result(loop, LOOP_FIRST_VALUE + i);
}
