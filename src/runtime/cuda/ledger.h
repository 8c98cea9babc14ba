/* How failed checks get from a GPU to the host, with no copy or wait for the calls that succeed.
 *
 * A call that can fail is given a verdict in device memory, whose status its kernels set. So is a
 * call on the results of one that may yet fail: it starts by looking at their verdicts, and if one
 * is bad it takes that over and changes no argument. A buffer thus needs to remember only its
 * latest calls. The host settles all verdicts with one copy, when it next has to know of any.
 *
 * A verdict that no buffer refers to is reused at once. If it holds a failure, the device first
 * moves that to a log, from which frit_synchronize reports it. The host settles before the log
 * can fill, so no failure is lost. */
#ifndef FRIT_RUNTIME_CUDA_LEDGER_H
#define FRIT_RUNTIME_CUDA_LEDGER_H

#include "runtime/call.h"
#include "runtime/cuda/api.h"

struct Gpu;

enum { LEDGER_VERDICTS = 4032, LEDGER_LOG_ENTRIES = 32768 };

/* If it is not fine, `status + base - 1` is the number of the check that failed. A verdict
 * that was taken over has status 0, and all of that sum in its base. */
typedef struct Verdict {
    uint32_t status;
    uint32_t base;
    uint64_t serial; /* of the call whose check failed */
} Verdict;

/* On the device, the log follows it. */
typedef struct LedgerPage {
    uint64_t logged;
    uint64_t unused;
    Verdict verdicts[LEDGER_VERDICTS];
} LedgerPage;

/* Tells the first kernel of a call how to start its verdict. Addresses are on the device. */
typedef struct Opening {
    uint64_t verdict;
    uint64_t page;
    uint64_t base;
    uint64_t serial;
    uint64_t source_count;
    uint64_t sources[]; /* the verdicts that the arguments depend on */
} Opening;

typedef struct CudaOutcome CudaOutcome;
typedef struct CheckBlock CheckBlock;

typedef struct Ledger {
    Arena arena;
    CheckBlock *blocks; /* one for each loaded program that has checks, ordered by base */
    CUdeviceptr page;   /* a LedgerPage, from the first call that can fail */
    LedgerPage *copy;
    CudaOutcome **pending; /* for each verdict in use */
    int used;
    int cursor; /* where the search for a verdict to reuse goes on */
    int reuses; /* since the last settling; each may have logged a failure */
    uint64_t serial;
    CudaOutcome *unreported;
} Ledger;

/* Records a program's checks, and gives the base that its verdicts start with. */
frit_status ledger_add_checks(Ledger *ledger, const Executable *executable, uint32_t *base);

/* Forgets them, after settling, which gives each failure a copy of its message. */
void ledger_remove_checks(struct Gpu *gpu, const Executable *executable, uint32_t base);

/* Fails if an argument is known to be spoilt. Otherwise, if the call can fail, sets call->outcome
 * and fills `opening`, which has room for two sources an argument. */
frit_status ledger_prepare(struct Gpu *gpu, Call *call, uint32_t base, Opening *opening);

/* Enters a prepared outcome, once its call has been queued. */
void ledger_commit(Ledger *ledger, Outcome *outcome);

/* Fails with the error of an entered outcome whose status is known to be bad. */
frit_status ledger_report(struct Gpu *gpu, const Outcome *outcome);

#endif
