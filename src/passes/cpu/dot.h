/* How a dot is blocked for registers and caches. */
#ifndef FRIT_PASSES_CPU_DOT_H
#define FRIT_PASSES_CPU_DOT_H

#include "ir/digits.h"
#include "passes/cpu/lower.h"

/* One side of the product. Its own axis is the rows for the left, and the columns for the right. */
typedef struct Operand {
    const Inst *value; /* in the kernel's body */
    int axis;
    int panel;     /* the register tile's extent along its own axis */
    int64_t block; /* the cache block's */
    /* A packed block is laid out as [panel][depth][position in the panel], in the step's scratch.
     */
    bool is_packed;
    int64_t scratch_offset; /* in elements */
} Operand;

typedef struct DotPlan {
    frit_dtype dtype;
    int lanes;
    Operand left, right;
    int64_t depth_block;
    int64_t depth_run; /* a divisor of the block, over which the operands are linear; or 1 */
    /* With several blocks of depth, the sums so far are kept in scratch, for this many rows. */
    bool carries_sums;
    int64_t carried_rows;
    int64_t sums_offset;
    int64_t scratch_elements;
    bool packs_right_once; /* for all the tiles of a task */
} DotPlan;

DotPlan plan_dot(Lowering *l);

/* Copies the operand's elements within two spans into its scratch. */
void pack_block(Lowering *l, const DotPlan *plan, const Operand *operand, Span own, Span depth);

/* Where a packed block holds the start of the panel at `at`, at depth `k`. */
Inst *packed_index(Lowering *l, const DotPlan *plan, const Operand *operand, Span own, Inst *at,
                   Span depth, Inst *k);

/* The runs of an axis in which the operand is linear. Their size is 0 unless it is a plain load. */
Digit operand_run(const Lowering *l, const Operand *operand, int axis);

#endif
