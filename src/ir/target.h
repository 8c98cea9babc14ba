/* What schedulers and emitters know of a processor. Every tile and block size derives from it. */
#ifndef FRIT_IR_TARGET_H
#define FRIT_IR_TARGET_H

#include <stdbool.h>
#include <stdint.h>

typedef struct Target {
    /* In LLVM's terms. The strings live as long as the process. */
    const char *triple;
    const char *cpu;
    const char *features;
    bool runs_here;

    int vector_bytes;
    int vector_registers;
    bool has_fma;
    bool has_masked_loads; /* a part of a vector loads as fast as a whole one */
    bool has_masked_stores;
    int64_t l1_bytes; /* data caches of one core */
    int64_t l2_bytes;
    int64_t sync_cycles; /* a barrier, with the cache misses that follow it */
} Target;

enum { CACHE_LINE = 64, TYPICAL_SYNC_CYCLES = 2000 };

#endif
