/* A convolution as dots of windows, which are views: nothing is unfolded. */
#ifndef FRIT_PASSES_SIMPLIFY_EXPAND_CONVOLVE_H
#define FRIT_PASSES_SIMPLIFY_EXPAND_CONVOLVE_H

#include "ir/graph/convolution.h"

/* Builds the value from other primitives, in the graph of its operands. No array is empty. */
Node *expand_convolve(const Convolution *c);

#endif
