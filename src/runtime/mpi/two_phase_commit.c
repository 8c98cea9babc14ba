/* The votes of a two-phase commit, and the error that all ranks give when one does not pass. */
#include "base/error.h"
#include "runtime/mpi/job.h"

#include <stdio.h>
#include <string.h>

typedef enum Vote { VOTE_READY, VOTE_FAILED, VOTE_LEAVING } Vote;

/* A vote takes the maximum of each field. Ranks are negated, so that the lowest wins. */
typedef struct Ballot {
    int64_t hash, complement; /* their maxima are complements only if all hashes are equal */
    int64_t failed, leaving, staying; /* each a negated rank, or NOBODY */
} Ballot;

enum { NOBODY = INT32_MIN, BALLOT_FIELDS = sizeof(Ballot) / sizeof(int64_t) };

static const Exchange commit = {0}; /* a message of no arrays */

/* Of the transaction in progress. */
static bool has_voted, is_over;

static int64_t rank_if(bool holds) {
    return holds ? -job.rank : NOBODY;
}

static frit_status share_text(int64_t negated_root, char *text, int capacity) {
    return mpi_check(mpi.broadcast(text, capacity, mpi.int8, (int)-negated_root, job.group),
                     "pass on an error");
}

static frit_status vote(Vote own_vote, uint64_t hash, Ballot *tally) {
    *tally = (Ballot){(int64_t)hash, (int64_t)~hash, rank_if(own_vote == VOTE_FAILED),
                      rank_if(own_vote == VOTE_LEAVING), rank_if(own_vote != VOTE_LEAVING)};
    return mpi_combine(job.group, tally, BALLOT_FIELDS, mpi.int64, mpi.max);
}

/* A rank that has failed keeps its own error. */
static frit_status report_failure(int64_t failed_rank, Vote own_vote) {
    char error[ERROR_CAPACITY] = "";
    snprintf(error, sizeof error, "%s", frit_last_error());
    if (share_text(failed_rank, error, sizeof error) || own_vote == VOTE_FAILED)
        return frit_last_status();
    return fail(FRIT_ERROR_DISTRIBUTED, "rank %d failed: %s", (int)-failed_rank, error);
}

static void describe(const Exchange *exchange, int array, char *phrase) {
    const char *end = exchange == &commit ? "the end of the call" : "no more arrays";
    snprintf(phrase, PHRASE_CAPACITY, "%s",
             array < exchange->array_count ? exchange->arrays[array] : end);
}

/* The hashes differ. Finds the first array whose description differs from rank 0's on any rank. */
static frit_status report_disagreement(const Exchange *exchange) {
    char own[PHRASE_CAPACITY] = "";
    char first[PHRASE_CAPACITY] = "";
    int64_t other = NOBODY;
    int array = 0;
    for (; other == NOBODY; array++) {
        describe(exchange, array, own);
        describe(exchange, array, first);
        if (share_text(0, first, sizeof first))
            return frit_last_status();
        other = rank_if(strcmp(own, first) != 0);
        if (mpi_combine(job.group, &other, 1, mpi.int64, mpi.max))
            return frit_last_status();
    }
    if (share_text(other, own, sizeof own))
        return frit_last_status();
    return fail(FRIT_ERROR_DISTRIBUTED,
                "the ranks disagree on array %d of a message: rank 0 has %s, but rank %d has %s",
                array - 1, first, (int)-other, own);
}

static frit_status agree(Vote own_vote, const Exchange *exchange) {
    Ballot tally;
    if (vote(own_vote, exchange->hash, &tally))
        return frit_last_status();
    if (tally.leaving != NOBODY)
        return own_vote == VOTE_FAILED ? frit_last_status()
                                       : fail(FRIT_ERROR_DISTRIBUTED,
                                              "rank %d has left the job, so it makes no more calls",
                                              (int)-tally.leaving);
    if (tally.failed != NOBODY)
        return report_failure(tally.failed, own_vote);
    return tally.hash == ~tally.complement ? FRIT_OK : report_disagreement(exchange);
}

frit_status transaction_begin(void) {
    if (job_claim())
        return frit_last_status();
    has_voted = is_over = false;
    return FRIT_OK;
}

bool job_has_one_rank(void) {
    return job.size == 1;
}

bool transaction_has_voted(void) {
    return has_voted;
}

static frit_status check_root(const Exchange *exchange) {
    if (exchange->root < job.size)
        return FRIT_OK;
    return fail(FRIT_ERROR_VALUE, "broadcast: the root is %d, but the last rank is %d",
                exchange->root, job.size - 1);
}

frit_status transaction_exchange(const Exchange *exchange, void *message) {
    has_voted = true;
    if (job_has_one_rank())
        return check_root(exchange);
    is_over =
        agree(VOTE_READY, exchange) || check_root(exchange) || message_send(exchange, message);
    return is_over ? frit_last_status() : FRIT_OK;
}

frit_status transaction_commit(void) {
    has_voted = is_over = true;
    return job_has_one_rank() ? FRIT_OK : agree(VOTE_READY, &commit);
}

frit_status transaction_end(frit_status status) {
    if (status && !is_over && !job_has_one_rank())
        status = agree(VOTE_FAILED, &commit);
    job_release();
    return status;
}

frit_status vote_to_leave(void) {
    Ballot tally = {0};
    while (tally.staying != NOBODY)
        if (vote(VOTE_LEAVING, 0, &tally))
            return frit_last_status();
    return FRIT_OK;
}
