/* What schedulers and emitters know of a processor. Every tile and block size derives from it. */
#ifndef FRIT_IR_TARGET_H
#define FRIT_IR_TARGET_H

#include "base/sync_kind.h"

#include <stdbool.h>
#include <stdint.h>

/* What it costs to share a program among cores. With all of it 0, as in tests, everything that can
 * be shared is. */
typedef struct TeamCosts {
    double start_cycles;      /* waking two threads for a call, and waiting for the last to end */
    double barrier_cycles;    /* of two threads, with the cache misses that follow it */
    double arrival_cycles;    /* what each further thread at one counter adds to either */
    double contention_cycles; /* each place where two cores write to neighbouring cache lines */
    double moved_byte_cycles; /* each byte that one core writes and the others then read */
} TeamCosts;

/* What it costs to take a loop's lanes a block at a time. With a block of 1 and no cost, as in
 * tests, every loop that can be blocked is. */
typedef struct BlockingCosts {
    int least_block; /* with fewer lanes, calling a step's kernels costs as much as their work */
    double
        copy_work; /* in the op table's units, that dwarfs copying an element in or out of them */
} BlockingCosts;

/* A field that an emitter reads must be in the code key (jit/cache/code_key.c). */
typedef struct Target {
    /* In LLVM's terms. The strings live as long as the process. */
    const char *triple;
    const char *cpu;
    const char *features;
    bool runs_here;

    int vector_bytes;
    int vector_registers;
    bool has_fma;
    bool converts_float16; /* to and from float32, in one instruction */
    bool has_pair_fma;     /* on pairs of bfloat16, at twice the speed; it flushes subnormals */
    bool has_masked_loads; /* a part of a vector loads as fast as a whole one */
    bool has_masked_stores;

    /* The rest is for the scheduler's estimates. */
    int ops_per_cycle;                    /* the loads that a core starts, and the vector ops */
    int add_cycles, fma_cycles;           /* latencies */
    int64_t l1_bytes, l2_bytes, l3_bytes; /* a core's data caches, and its share of the third */
    double l2_bandwidth, l3_bandwidth;    /* bytes a cycle; main memory counts as the third level */
    int prefetch_streams;                 /* the sequences of loads that hardware follows at once */
    TeamCosts team;
    BlockingCosts blocking;
} Target;

/* The runtime's barrier is a tree of counters, and a counter's cache line visits in turn each core
 * that arrives at it. */
static inline double barrier_cycles(const Target *target, int threads) {
    int arrivals = 0;
    for (; threads > BARRIER_FAN_IN; threads = (threads + BARRIER_FAN_IN - 1) / BARRIER_FAN_IN)
        arrivals += BARRIER_FAN_IN;
    return target->team.barrier_cycles + (arrivals + threads - 2) * target->team.arrival_cycles;
}

/* OpenMP's own barrier, at the end of a call, is one counter. */
static inline double start_cycles(const Target *target, int threads) {
    return target->team.start_cycles + (threads - 2) * target->team.arrival_cycles;
}

/* The same for a GPU. Nothing here is of one card, so a program for an architecture is the same
 * wherever it is compiled, if the same libraries are installed. */
typedef struct GpuTarget {
    int architecture;     /* 90 for sm_90 */
    int64_t busy_blocks;  /* as many as keep every multiprocessor at work */
    int64_t library_side; /* the least rows, columns and depth of a matmul worth a library's call */
    double library_flops; /* and its least work */
    bool (*has_library)(void); /* slow, the first time */
    int64_t block_points;      /* the most of a kernel in a loop that one block runs */
    int loop_kernels;          /* the most of a loop that runs in one launch */
    bool overlaps_launches;    /* a kernel can be launched before the one before it ends */
} GpuTarget;

/* A load whose lanes are at most this far apart costs little more than a consecutive one. */
enum { NEARBY_STRIDE = 4 };

enum { CACHE_LINE = 64, PAGE_BYTES = 4096 };

#endif
