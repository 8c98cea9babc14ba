/* Every tuning value of the CPU scheduler, with its reason and a shape that it is for. The machine
 * itself is described in ir/target.h.
 *
 * Shapes are of float32, and an MLP is a training step. A cost is in the units of the op table. A
 * gain is the share of the best estimate so far that a rival has to get under. */
#ifndef FRIT_PASSES_SCHEDULE_CPU_TUNING_H
#define FRIT_PASSES_SCHEDULE_CPU_TUNING_H

#include <stdint.h>

/* Accuracy. Rounding error grows with the terms that are added in a row, so a long sum has levels.
 * Without them, a float32 sum of ones stops at 2^24. */
enum {
    RUN_LENGTH = 128,           /* terms, in each lane of a reduction */
    LONGEST_DEPTH_BLOCK = 1024, /* products, in each lane of a dot */
    LONGEST_RUN = 256,          /* tiles or blocks of depth, in each task */
};

/* Cancellation, which should take milliseconds even in 2048 x 2048 @ 2048 x 2048. */
enum {
    POLL_CYCLES = 1 << 23,          /* about the most work between two polls */
    FEWEST_POLLED_POINTS = 1 << 12, /* a poll is a call, too slow for an innermost loop */
    VERY_LONG_CYCLES = 1 << 28,     /* no argument changes until a step this long has ended */
};

/* What a team loses at a call on LAPACK's own threads, as for the SVD of 509 x 509. Each pool's
 * threads spin while the other works, and two that share a core take turns a time slice apart. */
enum { CROWDED_CALL_CYCLES = 1 << 23 };

/* Compile time. LLVM is superlinear in the size of a function, so a network of hundreds of layers
 * is called through many small ones. */
enum { LARGEST_BAND = 128 /* steps */, LONGEST_SEQUENCE = 64 /* calls of bands and barriers */ };

/* Shares of the caches. The rest is left to other arrays, and to conflicts between lines. */

/* A tile, in all its band's arrays, so that an MLP's activations last until the backward pass. */
static const double TILE_L2_SHARE = 0.25;
/* Data that is read again and again. The weights of an MLP 769 wide are larger, and each tile would
 * fetch them anew, so its dots are not tiled. */
static const double RESIDENT_L2_SHARE = 0.5;
/* Partial results, which each tile writes too. Those of an MLP 251 wide are larger. */
static const double PARTIALS_L2_SHARE = 0.25;
/* The rows that go through all the passes of a softmax together, such as 8192 x 127. */
static const double ROW_BLOCK_L1_SHARE = 0.5;
/* The blocks of a dot such as 1024 x 1024 @ 1024 x 1024, and a packed left operand that is kept. */
static const double LEFT_PANEL_L1_SHARE = 2.0 / 3;
static const double RIGHT_BLOCK_L2_SHARE = 0.375;
static const double KEPT_LEFT_L3_SHARE = 0.5;
/* Of the right block's room: a left operand that can be reread for each panel. 509 x 509 cannot. */
static const double SMALL_LEFT_SHARE = 0.5;

/* The cores' shares that make a whole third level. Six residual blocks 2048 wide do not fit. */
static const double COLD_L3_SHARES = 8;

/* Stages, and whether to use threads. */
enum {
    /* A step may go EARLY_STAGES before the last stage, to save a barrier, as the check of a
     * batch's labels does. That holds its result for longer, so a step stays put if it takes each
     * thread as long as LONG_STEP_BARRIERS, as the dots of an MLP 1024 wide do. */
    EARLY_STAGES = 1,
    LONG_STEP_BARRIERS = 50,
    /* Assumed of a loop that ends when it chooses, as an ODE solver does. Its bound may be huge. */
    USUAL_STEPS = 32,
    /* An array of this many second-level caches is mostly in neither core's, so few of its seams
     * are contended. Otherwise a sum of 16 x 14 x 14 x 251 could not be split by channels. */
    FAR_L2_SIZES = 2,
};
static const double FAR_SEAM_SHARE = 1.0 / 16;
/* The fine schedule splits steps down to this share of a barrier, for an MLP 251 wide with a batch
 * of 7. Estimates flatter short steps, so without the gain it would win for most networks. */
static const double FINE_SPLIT_SHARE = 1.0 / 16;
static const double FINE_SPLIT_GAIN = 0.85;

/* The axis that is split. */
enum {
    /* A task's fixed work, in rows: reading a dot's other operand, writing partial results, or
     * refilling a cache that one row overflows. Without it, the tiles of a transposed 127 x 131 x
     * 137 would overflow. */
    SETUP_ROWS = 2,
    /* A tile's stretches of an uncached array. Shorter ones, as the tiles of a transposed
     * 2048 x 2048 would have, end before the prefetcher has started. */
    SHORTEST_STRETCH_BYTES = 512,
    /* For a task to clear and add a copy of a scatter's array. A GPT's embedding has fewer updates
     * than that for each of 16 tasks. */
    LEAST_UPDATES_PER_ELEMENT = 2,
    /* With this many rows a thread, as in an MLP with a batch of 8192, activations outweigh
     * weights, so a dot is tiled even if its resident bytes fill the second-level cache. */
    LONG_BATCH_ROWS = 1024,
    /* The least that fills a register tile. Otherwise a batch of 7 is cut into 4 and 3. */
    DOT_GRANULE_ROWS = 8,
    DOT_GRANULE_VECTORS = 2,
};
/* A smaller difference in balance is not worth worse locality. Without it, a map of 1021 x 1024
 * would be split by columns, and on 16 threads a batch of 2 images would be taken whole. */
static const double CLEAR_GAIN = 1 / 1.1;
/* Shares of a dot's time. The first is for a finishing step and its barrier, which
 * 10 x 8192 @ 8192 x 10 can do without. The others are for an operand that every task reads and may
 * pack. So 1024 x 1024 @ 1024 x 1024 is split by columns, and its right operand packed once. */
static const double DEPTH_SPLIT_OVERHEAD = 0.18;
static const double SMALLER_OPERAND_OVERHEAD = 0.05;
static const double LARGER_OPERAND_OVERHEAD = 0.25;

/* Large teams. */
enum {
    /* The least that can form a grid. A smaller team is seldom short of rows, and each of its tasks
     * reads a large part of every operand however a step is split. */
    LARGE_TEAM = 4,
    /* The heights of register tiles, for a dot whose rows are cut into pieces. With only powers of
     * two on both axes, a block of 1024 x 1024 @ 1024 x 1024 could not fill the registers. */
    TALL_PIECE_ROWS = 6,
    LOW_PIECE_ROWS = 4,
};
/* A dot fetches an operand that it reads in place while it multiplies, and waits for one that it
 * packs. So the blocks of 512 x 512 @ 512 x 512 are taller than they are wide. */
static const double IN_PLACE_FETCH_SHARE = 0.25;

/* Tiles and tasks. */
enum {
    DOT_TILE_ROWS = 64,       /* repay reading a layer's weights, however wide its rows */
    FAR_DOT_TILE_ROWS = 128,  /* if they come from the third level, as those of a GPT 256 wide do */
    REDUCTION_TILE_ROWS = 16, /* repay updating the partial sums of 2039 x 2048 down its columns */
    LARGEST_GRANULE = 64,     /* a multiple of any vector's lanes */
    /* A band's row of this many positions, such as an image, gets loops of its own. Their bounds
     * are constants, so they can be cut into register tiles of any size. */
    LONG_ROW = 32,
};
/* The busiest task may be this much longer for a larger granule, which allows wider vectors and
 * tiles. Otherwise 1021 rows would be cut into granules of one. */
static const double GRANULE_SLACK = 1.015;
/* The rows that dots need are rounded up, unless they are over by less than this. So a CNN's dense
 * layer, which takes little of the time, can still have two images in a tile. */
static const double NEGLIGIBLE_ROWS = 0.1;

/* Loop nests. */
enum {
    FOLD_COST = 8,       /* of combining a vector's lanes, which a sum of 2^20 x 3 by rows avoids */
    JOINT_FOLD_COST = 5, /* of the same, if a vector of rows is folded at once, as in 1000 x 25 */
    LANE_COST = 2, /* of each element that is gathered, or each vector that is loaded to shuffle */
    /* Short rows share a vector if an array has at most this many elements for each that is used,
     * as x[:, :3] of 6 columns has. One load and a shuffle then fetch it. */
    MOST_ROW_SPREAD = 2,
    /* From this many points they may share several, as 8 rows of 3 fill 3. The biases of a small
     * MLP would not repay the code. */
    LONG_SHARING_POINTS = 1 << 12,
    LEAST_SHARING_TERMS = 64, /* of a sum down short rows, to repay folding them apart */

    /* An in-register transpose, as of 2048 x 2048, has a vector's side, up to these. Each vector
     * costs a load, a store and a reload, besides its shuffles. */
    LARGEST_SIDE = 16,
    LARGEST_PACKING_SIDE = 8,
    TRANSPOSE_MOVE_COST = 3,
    /* It is much code. Eight transposed operands take nine times as long to compile, and the small
     * gradients of an MLP 13 wide would gain nothing. */
    MOST_TRANSPOSED = 4,
    LEAST_TRANSPOSING_CYCLES = 1500,

    /* Independent sums that hide an addition's latency, in a sum or maximum of 2039 x 2048. A
       softmax's dearer terms hide it anyway, and a dear epilogue would be copied for each sum. */
    CHAINS = 4,
    MOST_CHAINED_TERM_COST = 8,
    MOST_CHAINED_COST = 64 * CHAINS,
    FEW_STRIPS = 4, /* of a sum down 100 columns, among which a short one counts */
    /* A shorter loop, as over a row of 127, would spend its time in the tail and the fold. */
    LEAST_CHAINED_VECTORS = 4 * CHAINS,
    /* A polynomial has the same latency, so the sine of 1021 x 1024 takes several vectors at once.
     * That would make compiling the sine of 61 x 67 slower by as much as a thousand runs save. */
    REGISTERS_PER_CHAIN = 8,
    LONG_MAP_POINTS = 1 << 17,
    /* A long formula in a loop, such as the 71 ops of an RK4 step of the Lorenz system on 256
     * members, takes two vectors at once. More would spill. The cell of a recurrent network is
     * shorter, and would not repay the code; nor would a formula of thousands of ops. */
    FORMULA_CHAINS = 2,
    LEAST_FORMULA_COST = 48,
    MOST_FORMULA_COST = 1024,
    LEAST_FORMULA_VECTORS = 8,
    LONG_FORMULA_POINTS = 1 << 21, /* of a sum outside any loop, as over 2000 x 2000 pairs */
    /* Better still, it is cut into slices, which repeats no code. Each is about as deep as a stage
     * of RK4, so that a core sees several vectors of it at once, and has enough ops to repay a
     * loop.
     */
    LEAST_SLICED_COST = 32,
    SLICE_DEPTH = 5,
    LEAST_SLICE_COST = 12,
    LONGEST_SLICED_BLOCK = 256,
    HELD_MASK_COST = 3,

    /* Bounds on copies of a body, which take time to compile: in the pieces of a concatenation or
     * the vectors that short rows share, for each array of a stack, and in all the terms of a sum
     * over 3 or a pool of 2 x 2. */
    MOST_COPIED_COST = 200,
    MOST_SPECIALISED_COST = 128,
    MOST_UNROLLED_COST = 64,
    MOST_UNROLLED_TERMS = 4,

    /* Totals that wait on the stack. A block of rows hides the latency of its folds and its outer
     * part. A sum down 2048 x 512 reads a few rows at once, each for a page or two. */
    MOST_STAGED_TOTALS = 4,
    LEAST_STAGED_TERMS = 64, /* to repay a loop of its own for a dear epilogue, such as Adam's */
    STAGED_ROWS = 64,
    SWEPT_TERMS = 8,
    SWEPT_RESULTS = 2048,

    /* Distances that cover the latency of memory: along the rows of a sum down columns, in the
     * blocks of a transposition, and in the rows of an operand that is being packed. */
    PREFETCH_BYTES_AHEAD = 256,
    PREFETCH_BLOCKS_AHEAD = 2,
    PREFETCH_ROWS_AHEAD = 12,
};
/* A term that is broadcast takes an instruction of its own, where a consecutive one is an operand.
 * So the forces among 2000 bodies have their vectors along the sum. */
static const double BROADCAST_COST = 0.25;
/* Of a slice's cost, that may be stored. A core stores one vector while it works out three. */
static const double MOST_HELD_SHARE = 0.34;
/* Of a formula's cost. Slices would make an RK4 step of Kepler's problem slower. */
static const double MOST_ROOT_SHARE = 0.125;

/* A dot's register tile. */
enum {
    MOST_TILE_VECTORS = 6,
    /* Rows that lie a page apart, as in 1024 x 1024, compete for the 8 ways of a first-level set.
     * So a taller tile is only for close rows and few columns, as in an MLP's last layer. */
    USUAL_TILE_ROWS = 8,
    MOST_TILE_ROWS = 16,
    TALL_TILE_VECTORS = 2,
    VECTOR_TRAFFIC_ROWS = 3, /* a vector of the right operand moves as much as this many rows */
    FIND_ROW_STEPS = 12,     /* of depth, as long as the divisions that find a convolution's row */
    /* For each result of the other forms, which keep a shallow dot such as 16 x 16 @ 16 x 16 in the
     * usual one: storing it out of order, and folding its lanes. */
    SCATTER_CYCLES = 4,
    DOT_FOLD_CYCLES = 6,
    LONGEST_UNROLLED_RUN = 4, /* of depth: a loop over a filter's 3 taps costs as much as they do */
    /* A bias and a ReLU are copied for each register. A dearer epilogue loops, for less code. */
    LARGEST_UNROLLED_EPILOGUE = 8,
    /* A tanh or a step of Adam waits on its own results, unless it takes two registers at once. */
    LONG_EPILOGUE = 32,
    LONG_EPILOGUE_CHAINS = 2,
};
/* For each step of depth: the loop, and each row's traffic from the second-level cache. Most tiles
 * of a large dot keep the FMA units busy, and these break the tie for large and tall ones. */
static const double DEPTH_STEP_CYCLES = 0.25;
static const double OPERAND_TRAFFIC_CYCLES = 0.05;
/* An edge is more code, so a tile that divides 64 x 64 beats one that is very slightly faster. */
static const double ROW_EDGE_PENALTY = 1.015;
static const double COLUMN_EDGE_PENALTY = 1.01;
/* Rows with an address each, as in a convolution, take more registers and instructions. */
static const double OWN_ADDRESS_PENALTY = 1.02;
/* For each element; a gather takes 1. So 17 x 1021 @ (1024 x 1021)^T keeps the usual form. */
static const double TRANSPOSED_PACKING_CYCLES = 0.3;
/* For each result and unit of an exchanged epilogue's cost, such as a step of Adam. */
static const double EXCHANGED_OP_CYCLES = 0.125;
/* The other forms are estimated more roughly. Without this, one would take a dot of 33 columns. */
static const double OTHER_FORM_GAIN = 0.8;

/* A dot's packing. */
enum {
    /* The panels of the other operand that must use one which could be read in place: at least this
     * many for the right, and more than this many for the left. A dot of 3 rows has too few. */
    RIGHT_PACKING_PANELS = 4,
    LEFT_PACKING_PANELS = 2,
    /* The depth of a block, where one panel of rows meets weights in main memory, as in 4 x 512 @
     * 512 x 2048. The loops then walk along that many rows, and not down the columns. */
    SHALLOW_DEPTH = 8,
    LEFT_BLOCK_BYTES = 256, /* of each row of a transposed left operand: a few whole lines */
    /* For a task to keep its packed weights. On 16 threads with a tile each, every thread would
     * hold a copy of every layer for one use. */
    FEWEST_KEEPING_TILES = 3,
    /* The rows of a block, for which all the right operand is packed again. With fewer, that would
     * cost more than keeping the left one saves, as in a transposed 509 x 8192 @ 8192 x 509. More
     * would only take more scratch memory. */
    FEWEST_HELD_ROWS = 128,
    MOST_HELD_ROWS = 512,
};

static inline int64_t share_of(int64_t bytes, double share) {
    return (int64_t)((double)bytes * share);
}

#endif
