/* What the public constructs that trace a region share. */
#ifndef FRIT_OPS_TRANSFORM_CONTROL_H
#define FRIT_OPS_TRANSFORM_CONTROL_H

#include "ir/graph/region.h"
#include "ops/call.h"

#include <frit/control.h>

struct frit_region {
    const char *name; /* of the construct, which tells the kinds apart */
    Graph *graph;
    Region *region;
    int count;      /* of carries, or of a first branch's results */
    Node **carries; /* as the body sees them */
    Node *position; /* of the step in hand */
    bool reverse;
    Node *condition; /* of a cond */
    /* Of a cond whose first branch is suspended. */
    Region *first_branch;
    Node **first_results;
};

/* Zeroed memory in the call's graph, which starts with a frit_region of the call's kind. */
void *control_new(const OpCall *call, size_t size);

bool control_is(const frit_region *control, const char *name);

/* The call that goes on with, or ends, a region of the kind that `name` begins. */
OpCall control_resume(const frit_region *control, const char *name);

#endif
