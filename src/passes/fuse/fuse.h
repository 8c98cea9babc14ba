/* Fusion: from a simplified graph to an ordered list of kernels, for any target. fusion.h lists its
 * steps. Both passes run inside an arena_run. */
#ifndef FRIT_PASSES_FUSE_FUSE_H
#define FRIT_PASSES_FUSE_FUSE_H

#include "ir/kernel/kernel.h"

/* The kernels that compute the graph, in no set order. An output that updates an input, or that has
 * the type of a donated one, is marked as replacing it. */
KernelList *fuse(Arena *arena, const Graph *graph);

/* Puts the kernels in an order that can run: writers before readers, and the replacement of an
 * input after every check and every other read of it. Where no order allows that, the output is
 * made in a temporary and copied later. */
void order_kernels(KernelList *list);

#endif
