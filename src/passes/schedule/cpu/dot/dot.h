/* How a dot is blocked for registers and caches, after Goto and van de Geijn's "Anatomy of
 * High-Performance Matrix Multiplication": cache blocks are packed into panels, and a micro-kernel
 * multiplies one panel of each operand. */
#ifndef FRIT_PASSES_SCHEDULE_CPU_DOT_DOT_H
#define FRIT_PASSES_SCHEDULE_CPU_DOT_DOT_H

#include "ir/kernel/mixed_radix.h"
#include "passes/schedule/cpu/lower.h"

/* One side of the product. The left's own axis is called the rows, and the right's the columns. A
 * plan may exchange the kernel's two operands, so that vectors run down the result. */
typedef struct Operand {
    const Inst *value; /* in the kernel's body */
    int axis;
    int panel;     /* the register tile's extent along its own axis */
    int64_t block; /* the cache block's */
    /* A packed block is in the step's scratch, as [panel][depth][position in the panel]; or if it
     * lies along the depth, as [position][depth]. */
    bool is_packed, lies_along_depth;
    bool is_kept;     /* for all blocks of columns, with its blocks of depth one after another */
    bool is_streamed; /* it lies in panels already (passes/pack_constants.h), and is prefetched */
    int64_t scratch_offset; /* in elements */
} Operand;

typedef struct DotPlan {
    frit_dtype dtype;
    int lanes;
    /* Vectors run along the depth, and each sum is folded at the end. Otherwise they run along the
     * columns, and each element of the left is broadcast. */
    bool is_inner;
    Operand left, right;
    /* Both operands are packed as pairs of bfloat16, each of which is one step of the depth. */
    bool is_paired;
    int64_t depth_block;
    bool is_shallow;   /* so that a right operand in main memory is read along its rows */
    int64_t depth_run; /* a divisor of the block, over which the operands are linear; or 1 */
    int64_t held_rows; /* whose sums or packed operand scratch memory holds at once */
    bool carries_sums; /* from one block of depth to the next */
    int64_t sums_offset;
    int64_t scratch_elements;
    bool packs_right_once; /* for all the tiles of a task */
} DotPlan;

/* A dot being lowered, and where its loops are. */
typedef struct Dot {
    Lowering *l;
    Function *f;
    DotPlan plan;
    Span held, rows, columns, depth; /* the blocks in hand */
    Strips row_panel, column_panel;
} Dot;

/* The start of a plan: which way vectors run, and the register tile. */
DotPlan choose_register_tile(Lowering *l);
DotPlan plan_dot(Lowering *l);

/* The steps of depth that one call of the function takes. */
Span depth_span(Lowering *l, const DotPlan *plan);

/* Multiplies the two panels in hand, and hands on the sums. */
void emit_tile(Dot *dot);

/* Copies the operand's block in hand into its scratch. */
void pack_block(const Dot *dot, const Operand *operand);

/* At each step `k` of a register tile. */
void prefetch_right(Dot *dot, Inst *k);
/* The same where vectors run along the depth, at the first position of each. */
void prefetch_next_columns(Dot *dot, Inst *k);

/* Where the packed block in hand holds position `within` of the panel at `at`, at depth `k`. */
Inst *packed_index(const Dot *dot, const Operand *operand, Inst *at, Inst *within, Inst *k);

/* The runs of an axis in which the operand is linear. Their size is 0 unless it is a plain load. */
Digit operand_run(const Lowering *l, const Operand *operand, int axis);

/* Whether every aligned piece of this size lies within one run. */
bool stays_in_run(const Lowering *l, const Operand *operand, int axis, int64_t size);

/* Whether the plan's vectors of the operand can each be one load from where it lies. */
bool reads_in_place(const Lowering *l, const DotPlan *plan, const Operand *operand);

/* Whether the operand lies in several panels, each a cache line wide. */
bool lies_in_panels(const Lowering *l, const Operand *operand);

/* Whether packing the operand takes in-register transposes. */
bool packs_by_transposing(const Lowering *l, const DotPlan *plan, const Operand *operand);

/* Whether the right operand, if packed whole, should be kept from one tile to the next. */
bool can_keep_right(const Lowering *l, const DotPlan *plan);

/* The elements of the right operand that a cache block may have. */
int64_t right_block_room(const Lowering *l, const DotPlan *plan);

/* Whether it is stored in 16 bits, and widened as it is read or packed. */
static inline bool is_widened(const Operand *operand) {
    return before_widening(operand->value) != operand->value;
}

static inline int line_elements(frit_dtype dtype) {
    return CACHE_LINE / dtype_size(dtype);
}

static inline int packing_side(const DotPlan *plan) {
    return plan->lanes < LARGEST_PACKING_SIDE ? plan->lanes : LARGEST_PACKING_SIDE;
}

static inline int vector_axis(const Lowering *l, const DotPlan *plan) {
    return plan->is_inner ? depth_axis(l->kernel) : plan->right.axis;
}

#endif
