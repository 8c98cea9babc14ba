/* The loops of a map, a reduction or a scatter, one of which is vectorised.
 *
 * Axes that the body cannot tell apart share a loop. Kept axes go outside reduced ones, so totals
 * stay in registers. If a kernel's arrays are consecutive along different axes, as in y = x.T, two
 * loops are tiled, and some of the arrays go through an in-register transpose. */
#ifndef FRIT_PASSES_SCHEDULE_CPU_NEST_NEST_H
#define FRIT_PASSES_SCHEDULE_CPU_NEST_NEST_H

#include "passes/schedule/cpu/lower.h"
#include "passes/schedule/totals.h"

typedef struct Loop {
    int axis; /* the last of the axes that it walks; it stands for them all, and the rest stay 0 */
    bool is_reduced;
    Span span;
    int widest; /* the most lanes that its span can be cut into */
    int lanes;
    /* A kept loop that is merged into this one, as the 3 of a [1000, 3] array is. A vector then
     * holds all of it for several positions of this one. */
    int short_axis;
    int short_extent; /* or 1 */
    Cuts cuts;        /* where tests of its position change their answers */
    bool prefetches;  /* for its later strips, inside the reduced loops */
    bool is_unrolled; /* only the innermost may be, if it is reduced */

    /* The strip that is being emitted. */
    Inst *at;
    int width;
} Loop;

/* Two loops, which take tiles of `side` by `side` positions. */
typedef struct TransposeTile {
    const Loop *along;  /* the vector loop; NULL if nothing is transposed */
    const Loop *across; /* what the transposed accesses are consecutive along */
    int side;
} TransposeTile;

/* A block of results whose totals wait on the stack for the outer part, as staged.c explains. */
typedef struct StagedBlock {
    Loop *loop;    /* the last kept one; NULL if nothing is staged */
    int64_t block; /* of its positions */
    int lanes;     /* of the outer part */
    int rows;      /* that are reduced side by side, if the vector loop is a reduced one */
    int64_t terms; /* otherwise, the positions of the next loop in each pass over the block */
} StagedBlock;

/* A long formula that is cut into slices, as fission.c explains. */
typedef struct Formula Formula;

typedef struct Nest {
    Lowering *l;
    Loop loops[MAX_AXES];
    int count;
    TransposeTile transpose;
    StagedBlock staging;
    Formula *formula;      /* or NULL */
    bool is_breadth_first; /* its instructions go in order of their depth, not store by store */
} Nest;

/* Adds loops over these axes. */
void find_loops(Nest *nest, AxisSet axes);

/* Gives the loops their lanes and their order. */
void plan_loops(Nest *nest);

/* Whether the access is one of those that are transposed. */
bool is_transposed(const Kernel *kernel, const Access *access, const TransposeTile *transpose);

/* The vector loop if it is a reduced one, so that the lanes of totals must be folded; or NULL. */
Loop *folded_loop(Nest *nest);

void move_to_strip(Nest *nest, Loop *loop, const Strips *strip);

/* At the start of a piece of the loop at `depth`, which covers `length` of its positions. */
void poll_in(Nest *nest, int depth, int64_t length);

/* Variables for the totals of the kernel's reductions, row by row. */
Totals new_totals(const Lowering *l, int rows, int lanes);

/* The totals over the loop at `depth` and all those inside it, row by row, with `lanes` lanes each.
 * Several rows are those of the staged loop's strip. */
Inst **reduce_from(Nest *nest, int depth, int rows, int lanes);

/* Combines the halves of a total until `lanes` are left. */
Inst *fold_halves(Function *f, Op combine, Inst *total, int lanes);

/* Cuts the inner part into slices along the innermost loop, and sets that loop's lanes. NULL if no
 * cut pays. */
Formula *slice_formula(const Lowering *l, Loop *loop);

/* A span of a loop, in the blocks that a sliced formula takes, or else whole. At the start of each,
 * all the slices but the last are emitted. */
Blocks sliced_blocks(const Nest *nest, const Loop *loop, Span span);
bool next_sliced_block(Nest *nest, const Loop *loop, Blocks *blocks);

/* The body at the current position, which knows what the earlier slices worked out. */
Point last_slice_point(const Formula *formula, Lowering *l);

/* The staged loop, and all inside it. */
void emit_staged(Nest *nest);

/* The inner part, on the tile where the two loops' strips meet. Returns the totals across it. */
Inst **emit_transposed(Lowering *l, const TransposeTile *transpose);

/* Interleaves `count` vectors of `lanes` lanes, in place: lane j of vector i goes to place
 * j * count + i among all their lanes. Both are powers of two. If they are equal, this transposes.
 */
void interleave_vectors(Function *f, Inst **vectors, int count, int lanes);

#endif
