/* Compiles a graph and holds the program to its reference and to the calling convention. */
#ifndef FRIT_TESTS_SUPPORT_HARNESS_H
#define FRIT_TESTS_SUPPORT_HARNESS_H

#include "support/reference.h"

/* Zeroed but for `threads`, this is what users get. */
typedef struct Configuration {
    int threads;
    const char *target; /* the host stands in for NULL, and for a target that it cannot run */
    bool neon_tiles;    /* plan for 32 registers of 16 bytes */
    bool tiny_caches;   /* so that small shapes reach packing, blocking and many row tiles */
    bool free_barriers; /* so that the smallest kernels and loops are split among threads */
    bool tiny_gpu;      /* so that small shapes get the large tiles, and loop over their grid */
    bool eager_library; /* so that small matmuls go to cuBLASLt */
    bool grid_loops;    /* so that small loops are shared among a GPU's blocks */
    int loop_kernels;   /* if not 0, the host runs every loop that has at least this many */
} Configuration;

/* For the device under test. Any 28 consecutive numbers make every combination. */
Configuration configuration_numbered(uint64_t number);
const char *configuration_text(const Configuration *configuration);

/* Launches the program several times, on guarded and poisoned memory and on fewer threads than
 * planned, or in another order. Returns NULL, or a description of the first fault. */
const char *find_fault(Reference *reference, const Configuration *configuration);

/* The same for the interpreter. */
const char *find_interpreter_fault(Reference *reference);
/* The same, where it runs a graph that a pass has made of the reference's. */
const char *find_rewriting_fault(Reference *reference, const Graph *rewritten);

#endif
