/* Every tuning value of the GPU scheduler. The machine is described in ir/target.h. The values for
 * dots were measured on an H100. Costs are in the units of the op table. */
#ifndef FRIT_PASSES_SCHEDULE_GPU_TUNING_H
#define FRIT_PASSES_SCHEDULE_GPU_TUNING_H

enum {
    /* One size for all blocks, so that any steps can share a launch. */
    BLOCK_THREADS = 256,
    /* The widest load or store of one thread, in bytes and in elements. */
    VECTOR_BYTES = 16,
    MOST_LANES = 4,
    /* The loads of a point that are issued before its arithmetic. Adam's update has four, which
     * would otherwise wait for memory one after another. Each takes registers. */
    LOADS_IN_FLIGHT = 8,
    /* A store counts this many times a load in choosing the axis that neighbouring threads take. So
     * a transposition writes whole sectors, and the cache serves its reads. */
    STORE_WEIGHT = 2,

    /* ---- Launches ---- */
    /* How far back a step looks for a launch with room, which keeps grouping linear. */
    RECENT_LAUNCHES = 16,
    /* The steps of one launch, which bounds the size of its kernel and so NVRTC's time. */
    MOST_STEPS = 64,
    /* A step that is moved from its place in the order holds its temporaries for longer. A layer's
     * large activations are not written early, nor its large gradient kept for the last launch. */
    MOST_BYTES_EARLY = 4 << 20,
    MOST_BYTES_LATE = 16 << 20,

    /* ---- Maps and reductions. A turn is one term, or one vector of them, for each thread. ---- */
    /* The terms that a thread adds in a row, which bounds rounding error. */
    TERMS_IN_A_RUN = 128,
    /* A reduction with few results, such as a loss, is split among blocks if it has more turns than
     * the first, which take about as long as one more launch. A share has at least the second. */
    LONGEST_UNSPLIT = 16,
    SHORTEST_SHARE = 4,
    /* The blocks that it then gives each multiprocessor, to hide the latency of memory. */
    BLOCKS_IN_FLIGHT = 4,
    /* A team along a row starts with this many turns. Rows of 8 terms get 2 threads each, where a
     * whole warp would spend its time on shuffles. */
    TURNS_ALONG_A_ROW = 4,
    /* A team down a column, as for a bias's gradient, meets at barriers, which take this many turns
     * to repay. */
    TURNS_FOR_A_BARRIER = 8,
    /* The turns of one pass of a softmax or a norm, so that the next finds its terms in cache. */
    LONGEST_PASS = 8,
    /* A body of this cost, such as a chain of math functions, is not repeated for several lanes. It
     * does not wait on memory, and the copies would slow compiling. */
    HEAVY_COST = 400,
    /* A plain sum is unrolled this many times, to keep loads in flight. A costlier one is not. */
    SUM_UNROLLING = 4,
    MOST_UNROLLED_SUM_COST = 32,

    /* ---- Dots ---- */
    /* A dot with less depth or fewer results, such as an outer product or a matrix by a short
     * vector, has too little reuse for shared memory, and is lowered as a reduction. */
    LEAST_TILED_DEPTH = 8,
    MOST_UNTILED_RESULTS = 64,
    /* The products that a thread adds in a row, which bounds rounding error. */
    DEPTH_IN_A_RUN = 512,
    /* A thread's positions on one side of a tile, and the bytes of all its totals. More would spill
     * from registers. */
    LARGEST_SHARE = 8,
    TOTALS_BYTES = 256,
    /* With no more totals than this a thread leaves registers for other steps of its launch. With
     * fewer than the second it would do little but read shared memory. */
    FEW_TOTALS = 16,
    FEWEST_TOTALS = 4,
    /* A dot's blocks are enough once they are this fraction of GpuTarget.busy_blocks: 1 in 2. */
    ENOUGH_BLOCKS_DIVISOR = 2,
    /* A slab's least depth and greatest size. A thread waits for global memory once a slab. */
    THINNEST_SLAB = 16,
    SLAB_BYTES = 16 << 10,
    /* The elements after each row of a slab, without which a column would lie in one bank. */
    SLAB_PADDING = 4,
    /* The least depth of a slice, and of a block's share of a split dot. A weight's gradient, with
     * few results and the batch for its depth, needs both to keep the device busy. */
    SHORTEST_SLICE = 4,
    SHORTEST_DOT_SHARE = 128,
    /* A share so deep that its partial results cost less than a smaller tile would. */
    CHEAP_DOT_SHARE = 1024,
    /* The steps of depth that are unrolled, for a thread with few totals and for one with many. */
    LONG_UNROLLING = 16,
    SHORT_UNROLLING = 4,
    /* An epilogue as light as a bias and a relu is unrolled, over at most this many vectors. */
    MOST_UNROLLED_EPILOGUE_COST = 4,
    MOST_UNROLLED_VECTORS = 16,

    /* ---- Scatters, such as an embedding's gradient ---- */
    /* Every warp looks through all the indices, so each should find this many that are its own. */
    UPDATES_FOR_AN_OWNER = 4,
    /* The indices that a warp looks through at once, whose list is in shared memory. */
    CHUNK = 1024,
    /* The updates whose loads are in flight together, and the cost of their copies of the body. */
    LARGEST_BATCH = 8,
    BATCH_COST = 128,
    /* Splitting stops while each strip of columns can still have this many owners. */
    FEWEST_OWNERS = 2,

    /* ---- Loops that stay on the device ---- */
    /* A dot counts as one point of another kernel for this many products, or this many results, in
     * deciding whether one block can run a body such as a small recurrent cell. */
    PRODUCTS_IN_A_POINT = 32,
    RESULTS_IN_A_POINT = 4,
    /* The blocks for each multiprocessor. More would only slow the barriers between phases. */
    RESIDENT_BLOCKS = 2,
    /* A step of this many instructions that recurs in a body, as a Runge-Kutta method's field does,
     * is compiled once and called. */
    SMALLEST_OUTLINED = 24,
};

#endif
