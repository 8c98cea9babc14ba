/* The votes of a meeting, and the inquiry into one that is lost. */
#include "base/error.h"
#include "runtime/mpi/job.h"

#include <stdio.h>
#include <string.h>

typedef enum Stance { STANCE_READY, STANCE_FAILED, STANCE_LEAVING } Stance;

/* A vote takes the maximum of each field. Ranks are negated, so that the lowest wins. */
typedef struct Ballot {
    int64_t hash, complement; /* which still match if all hashes do */
    int64_t failed, leaving, staying;
} Ballot;

enum { NOBODY = INT32_MIN, BALLOT_FIELDS = sizeof(Ballot) / sizeof(int64_t) };

static const Exchange commit = {0}; /* a message of no arrays */

/* Of the meeting in progress. */
static bool has_begun, is_over;

static int64_t rank_if(bool holds) {
    return holds ? -job.rank : NOBODY;
}

static frit_status share_text(int64_t speaker, char *text, int capacity) {
    return mpi_check(mpi.broadcast(text, capacity, mpi.int8, (int)-speaker, job.group),
                     "pass on an error");
}

static frit_status vote(Stance stance, uint64_t hash, Ballot *tally) {
    *tally = (Ballot){(int64_t)hash, (int64_t)~hash, rank_if(stance == STANCE_FAILED),
                      rank_if(stance == STANCE_LEAVING), rank_if(stance != STANCE_LEAVING)};
    return mpi_combine(job.group, tally, BALLOT_FIELDS, mpi.int64, mpi.max);
}

/* A rank that has failed keeps its own error. */
static frit_status report_failure(int64_t culprit, Stance stance) {
    char error[ERROR_CAPACITY] = "";
    snprintf(error, sizeof error, "%s", frit_last_error());
    if (share_text(culprit, error, sizeof error) || stance == STANCE_FAILED)
        return frit_last_status();
    return fail(FRIT_ERROR_DISTRIBUTED, "rank %d failed: %s", (int)-culprit, error);
}

static void describe(const Exchange *exchange, int array, char *phrase) {
    const char *end = exchange == &commit ? "the end of the call" : "no more arrays";
    snprintf(phrase, PHRASE_CAPACITY, "%s",
             array < exchange->array_count ? exchange->arrays[array] : end);
}

/* The hashes differ, so some array does. */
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

static frit_status agree(Stance stance, const Exchange *exchange) {
    Ballot tally;
    if (vote(stance, exchange->hash, &tally))
        return frit_last_status();
    if (tally.leaving != NOBODY && stance != STANCE_FAILED)
        return fail(FRIT_ERROR_DISTRIBUTED, "rank %d has left the job, so it makes no more calls",
                    (int)-tally.leaving);
    if (tally.leaving != NOBODY)
        return frit_last_status();
    if (tally.failed != NOBODY)
        return report_failure(tally.failed, stance);
    return tally.hash == ~tally.complement ? FRIT_OK : report_disagreement(exchange);
}

frit_status meeting_open(void) {
    if (job_claim())
        return frit_last_status();
    has_begun = is_over = false;
    return FRIT_OK;
}

bool meeting_is_alone(void) {
    return job.size == 1;
}

bool meeting_has_begun(void) {
    return has_begun;
}

static frit_status check_root(const Exchange *exchange) {
    if (exchange->root < job.size)
        return FRIT_OK;
    return fail(FRIT_ERROR_VALUE, "broadcast: the root is %d, but the last rank is %d",
                exchange->root, job.size - 1);
}

frit_status meeting_exchange(const Exchange *exchange, void *message) {
    has_begun = true;
    if (meeting_is_alone())
        return check_root(exchange);
    is_over =
        agree(STANCE_READY, exchange) || check_root(exchange) || message_send(exchange, message);
    return is_over ? frit_last_status() : FRIT_OK;
}

frit_status meeting_commit(void) {
    has_begun = is_over = true;
    return meeting_is_alone() ? FRIT_OK : agree(STANCE_READY, &commit);
}

frit_status meeting_close(frit_status status) {
    if (status && !is_over && !meeting_is_alone())
        status = agree(STANCE_FAILED, &commit);
    job_release();
    return status;
}

frit_status meeting_farewell(void) {
    Ballot tally = {0};
    while (tally.staying != NOBODY)
        if (vote(STANCE_LEAVING, 0, &tally))
            return frit_last_status();
    return FRIT_OK;
}
