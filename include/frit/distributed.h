/* One program in many processes, its ranks, which combine arrays through MPI.
 *
 *     frit_distributed_init();                                   // once, at the start
 *     frit_all_reduce(gradients, count, FRIT_REDUCE_MEAN);       // in the traced step
 *
 * Every rank must make the same calls that hold collectives, in the same order, from one thread at
 * a time. Such a call succeeds on all ranks or on none. If it fails on one, or if the ranks
 * disagree on its collectives, it fails on the others with FRIT_ERROR_DISTRIBUTED, no rank's
 * arguments change, and all may go on to another call. */
#ifndef FRIT_DISTRIBUTED_H
#define FRIT_DISTRIBUTED_H

#include <frit/graph.h>

/* Joins the job that mpirun started, by loading MPI, and initialising it unless the host has. A
 * process that no launcher started is the only rank, and loads nothing. One that was started as one
 * of several, and cannot reach the others, fails. Every rank must call this, before other threads
 * use frit. A second call does nothing.
 *
 * From here on, the default thread count is this rank's share of its machine's cores, and the
 * device "cuda" is the GPU whose number is the local rank, modulo the number of GPUs. */
FRIT_API frit_status frit_distributed_init(void);

/* Leaves the job for good, once all ranks do, and finalises MPI if frit initialised it. Meanwhile
 * the others' collectives fail. An exit with status 0 does this by itself, as does a host's own
 * MPI_Finalize. After an exit with another status, mpirun ends the job. */
FRIT_API frit_status frit_distributed_finalize(void);

/* Ends every rank at once, this process too, with the exit status. It does not return. */
FRIT_API void frit_distributed_abort(int exit_status);

/* This rank's number from 0, and how many there are: in the job, and on this machine. Each is -1,
 * with an error, before frit_distributed_init. */
FRIT_API int frit_distributed_rank(void);
FRIT_API int frit_distributed_size(void);
FRIT_API int frit_distributed_local_rank(void);
FRIT_API int frit_distributed_local_size(void);

/* The collectives replace each of `count` values with its result, which has the same bits on every
 * rank, or with NULL after a failure. Errors are otherwise as in frit/ops.h.
 *
 * They are effects: they happen in the order of the trace, even if nothing uses their results.
 * Those that do not depend on each other travel together. They may be in a scan, a checkpoint or a
 * for loop with constant bounds, but in no branch or other loop.
 *
 * A gradient is that of the sum, over the ranks, of what each rank differentiates. */

typedef enum frit_reduce_op {
    FRIT_REDUCE_SUM,  /* integers wrap, and bools are counted as int64 */
    FRIT_REDUCE_MEAN, /* that of integers and bools is a weak float */
    FRIT_REDUCE_MAX,  /* NaN if any is; ranks that tie share the gradient equally */
} frit_reduce_op;

/* Combines the ranks' arrays, element by element. */
FRIT_API void frit_all_reduce(frit_value **values, int count, frit_reduce_op op);

/* Gives every rank the arrays of rank `root`. The others' supply only types and shapes. */
FRIT_API void frit_broadcast_from(frit_value **values, int count, int root);

#endif
