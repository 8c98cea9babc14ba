/* The running totals of a kernel's reductions, and blocked summation.
 *
 * Adding n terms in a row has an error that grows as n. So a long sum is cut into runs, each added
 * from zero, and the runs' sums into blocks, in as many levels as it takes. */
#ifndef FRIT_PASSES_SCHEDULE_TOTALS_H
#define FRIT_PASSES_SCHEDULE_TOTALS_H

#include "ir/kernel/kernel.h"
#include "passes/schedule/span.h"

typedef struct Totals {
    const Kernel *kernel;
    Function *f;
    int pass;  /* over the row; the reductions of other passes have NULL for a variable */
    int lanes; /* of each variable */
    int count; /* one variable for each reduction, or any number for a dot's one */
    Inst **variables;
} Totals;

/* New variables that hold no terms, as many as `like` has, and with its lanes. */
Totals begin_totals(Totals like);
void add_to_totals(Totals totals, Inst *const *terms);
Inst **read_totals(Totals totals);

typedef struct BlockedSum {
    int64_t run; /* the most positions whose terms are added in a row */
    int fan_in;  /* the most runs in a block, and blocks in a larger block */
    /* Adds the terms of at most a run. */
    void (*add_run)(void *context, Totals totals, Span span);
    /* If set, it is called at the start of each block, with the positions that the block has. */
    void (*begin_block)(void *context, int64_t length);
    void *context;
} BlockedSum;

void add_in_blocks(const BlockedSum *sum, Totals totals, Span span);

#endif
