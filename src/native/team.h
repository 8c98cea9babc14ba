/* Factoring a matrix on frit's own threads. LAPACK's would have to fight those for the cores.
 *
 * Every thread of the call enters the function at once. `part` is then the thread and `job->parts`
 * the number of threads, and they share the scratch. The blocks depend on the side alone, so the
 * bits do not depend on who takes which. */
#ifndef FRIT_NATIVE_TEAM_H
#define FRIT_NATIVE_TEAM_H

#include "native/native.h"

#include <stdatomic.h>

typedef struct BlockRange {
    int64_t start, width;
} BlockRange;

static inline int64_t block_count(int64_t side) {
    return ceil_div(side, block_width(side));
}

static inline BlockRange block_at(int64_t side, int64_t number) {
    int64_t start = number * block_width(side);
    return (BlockRange){start, min64(block_width(side), side - start)};
}

/* What a right-looking factorisation does to a block of columns. */
typedef struct BlockSteps {
    void (*load)(const void *work, BlockRange block);
    void (*update)(const void *work, BlockRange block, BlockRange factored);
    void (*factor)(const void *work, BlockRange block);
} BlockSteps;

static inline int64_t team_wait(const NativeJob *job, CallContext *context) {
    if (job->parts == 1)
        return native_poll(job, context);
    return context->sync(context, job->polls ? SYNC_WAIT_OR_CANCEL : SYNC_WAIT);
}

/* Each round applies one factored block to all that follow it, which the threads claim in order.
 * Whoever has the first goes on to factor it, while the others still have work: a look-ahead of
 * one. Returns when all is done, or with the answer of a cancel, which all the threads get alike.
 */
static inline int64_t factor_by_blocks(const NativeJob *job, int64_t part, CallContext *context,
                                       void *scratch, const BlockSteps *steps, const void *work) {
    int64_t side = job->length;
    int64_t count = block_count(side);
    _Atomic int64_t *claims = scratch;
    for (int64_t j = part; j < count; j += job->parts) {
        steps->load(work, block_at(side, j));
        if (!j) {
            atomic_init(claims, 0);
            steps->factor(work, block_at(side, 0));
        }
    }
    int64_t answer = team_wait(job, context);
    for (int64_t next = 1, claimed = 0; !answer && next < count; next++) {
        for (int64_t j = 0; (j = next + atomic_fetch_add(claims, 1) - claimed) < count;) {
            steps->update(work, block_at(side, j), block_at(side, next - 1));
            if (j == next)
                steps->factor(work, block_at(side, j));
        }
        claimed += count - next + job->parts; /* each thread's last claim found nothing */
        answer = team_wait(job, context);
    }
    return answer;
}

#endif
