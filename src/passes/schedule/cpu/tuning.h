/* Every tuning value of the CPU scheduler. The machine itself is described in ir/target.h. */
#ifndef FRIT_PASSES_SCHEDULE_CPU_TUNING_H
#define FRIT_PASSES_SCHEDULE_CPU_TUNING_H

#include <stdint.h>

static const double RESIDENT_L2_SHARE = 0.5;
static const double ROW_BLOCK_L1_SHARE = 0.5;

enum {
    LARGEST_BAND = 128,
    LONGEST_SEQUENCE = 64,
    EARLY_STAGES = 1,
    LONG_STEP_BARRIERS = 100,
    VERY_LONG_CYCLES = 1 << 28,
    FEWEST_POLLED_POINTS = 1 << 12,
    LONG_ROW = 32,
    RUN_LENGTH = 128,
    PREFETCH_BYTES_AHEAD = 256,
    PREFETCH_BLOCKS_AHEAD = 2,
    PREFETCH_ROWS_AHEAD = 12,
    LARGEST_SIDE = 16,
    LARGEST_PACKING_SIDE = 8,
    MOST_SPECIALISED_COST = 128,
    LARGEST_UNROLLED_EPILOGUE = 8,
    LONG_EPILOGUE = 32,
    LONG_EPILOGUE_CHAINS = 2,
    LONGEST_UNROLLED_RUN = 4,
};

static inline int64_t share_of(int64_t bytes, double share) {
    return (int64_t)((double)bytes * share);
}

#endif
