/* The part of a loop's gradient that is taken after the loop. loop.c calls these in order. */
#ifndef FRIT_PASSES_AUTODIFF_SHARED_WORK_H
#define FRIT_PASSES_AUTODIFF_SHARED_WORK_H

#include "ir/graph/region.h"
#include "passes/autodiff/autodiff.h"

/* A cut, and the positions in the backward loop of its cotangent and its support (or 0). */
typedef struct CutSum {
    const Node *cut;
    int position, mask;
} CutSum;

typedef struct SharedWork {
    Arena *arena;
    const Node *loop;
    bool *varies, *is_cut; /* by id in the body */
    NodeVec cuts;          /* the body's broadcasts at which the backward loop stops */
    VEC(CutSum) sums;
} SharedWork;

/* `reached` says which positions have gradients. No cut has more than `most_elements`. */
SharedWork find_shared_work(Arena *arena, const Node *loop, const bool *reached,
                            int64_t most_elements);

/* As graph_inline, but each cut is a variable of its own. */
Node **inline_with_cuts(const SharedWork *work, Node *const *inputs);

/* Given one step's cotangent of each cut, and its support. */
void carry_cut_cotangents(SharedWork *work, Region *backward, Node *const *cotangents,
                          Node *const *masks);

/* Adds to `shares`, at each of these positions of the loop. */
void pull_back_shared_work(const SharedWork *work, Node *backward, IntVec positions, Node **shares);

#endif
