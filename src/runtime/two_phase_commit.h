/* Two-phase commit, so that a call with collectives changes its arguments on all ranks or on none.
 *
 * A transaction is one such call, on every rank. The ranks vote before each exchange, and once more
 * to commit, before any argument changes. A vote is an all-reduce, so there is no coordinator. Each
 * rank says what it is about to send, or that it has failed or is leaving the job. Whatever has
 * happened to a rank, its next call to MPI is a vote, so none waits for a message that will not
 * come, and all reach the same decision.
 *
 * A process is in one transaction at a time, and these are for the thread that began it. */
#ifndef FRIT_RUNTIME_TWO_PHASE_COMMIT_H
#define FRIT_RUNTIME_TWO_PHASE_COMMIT_H

#include "runtime/callback.h"

typedef enum ExchangeKind {
    EXCHANGE_SUM,
    EXCHANGE_MAX,
    EXCHANGE_FROM_ROOT,
    EXCHANGE_TO_ROOT,
} ExchangeKind;

/* One message, which the ranks or a callback change in place. */
typedef struct Exchange {
    frit_dtype dtype;
    int64_t elements;
    int64_t offset;           /* in the workspace */
    const CallbackSite *site; /* or NULL, and the rest is for collectives */

    ExchangeKind kind;
    int root;
    /* What the ranks must agree on: a phrase for each array in the message, and a hash of those. */
    const char **arrays;
    int array_count;
    uint64_t hash;
} Exchange;

enum { PHRASE_CAPACITY = 256 };

frit_status transaction_begin(void);

/* Whether there are no other ranks, so that the steps below have nothing to wait for or change. */
bool job_has_one_rank(void);

/* Whether the ranks have voted, so that the call cannot start again. */
bool transaction_has_voted(void);

/* Whether the message may be in a GPU's memory. */
bool exchange_takes_device_memory(const Exchange *exchange);

/* A failure of either is one on all ranks, and ends the transaction. */
frit_status transaction_exchange(const Exchange *exchange, void *message);
frit_status transaction_commit(void);

/* Tells the other ranks of a failure that they do not know of, and returns `status`. */
frit_status transaction_end(frit_status status);

/* This rank's number on its machine, or 0 before frit_distributed_init. */
int local_rank_or_zero(void);

#endif
