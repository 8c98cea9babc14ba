/* Deferred error status: how a failed check gets from a GPU to the host, with no copy or wait for
 * the calls that succeed.
 *
 * A call that can fail is given an ErrorStatus in device memory, which its kernels set. So is a
 * call on the results of one that may yet fail. Its prologue reads their statuses, and if one is
 * bad it inherits that failure and changes no argument. A buffer thus needs to remember only its
 * latest calls. When the host next has to know of any status, it settles them all with one copy.
 *
 * A status that no buffer refers to is reused at once. If it holds a failure, the device first
 * moves that to a log, from which frit_synchronize reports it. The host settles before the log
 * can fill, so no failure is lost. */
#ifndef FRIT_RUNTIME_CUDA_DEFERRED_ERRORS_H
#define FRIT_RUNTIME_CUDA_DEFERRED_ERRORS_H

#include "runtime/call.h"
#include "runtime/cuda/api.h"

struct Gpu;

enum { STATUS_SLOTS = 4032, ERROR_LOG_ENTRIES = 32768 };

/* Unless `code` is CUDA_STATUS_FINE, `code + base - 1` is the number of the check that failed,
 * among those of all loaded programs. An inherited failure has all of that sum in its base. */
typedef struct ErrorStatus {
    uint32_t code; /* the `*status` of base/cuda_plan.h */
    uint32_t base;
    uint64_t serial; /* of the call whose check failed */
} ErrorStatus;

/* On the device, the log follows it. */
typedef struct StatusPage {
    uint64_t logged;
    uint64_t unused;
    ErrorStatus statuses[STATUS_SLOTS];
} StatusPage;

/* Tells a call's prologue how to initialise its status. Addresses are on the device. */
typedef struct StatusSetup {
    uint64_t status;
    uint64_t page;
    uint64_t base;
    uint64_t serial;
    uint64_t source_count;
    uint64_t sources[]; /* the statuses that the arguments depend on */
} StatusSetup;

typedef struct CudaOutcome CudaOutcome;
typedef struct CheckBlock CheckBlock;

typedef struct DeferredErrors {
    Arena arena;
    CheckBlock *blocks; /* one for each loaded program that has checks, ordered by base */
    CUdeviceptr page;   /* a StatusPage, from the first call that can fail */
    StatusPage *copy;
    CudaOutcome **pending; /* for each slot in use */
    int used;
    int cursor; /* where the search for a slot to reuse goes on */
    int reuses; /* since the last settling; each may have logged a failure */
    uint64_t serial;
    CudaOutcome *unreported;
} DeferredErrors;

/* Records a program's checks, and gives the base that its statuses start with. */
frit_status deferred_add_checks(DeferredErrors *errors, const Executable *executable,
                                uint32_t *base);

/* Forgets them, after settling, which gives each failure a copy of its message. */
void deferred_remove_checks(struct Gpu *gpu, const Executable *executable, uint32_t base);

/* Fails if an argument is known to come from a call that failed. Otherwise, if the call can fail,
 * sets call->outcome and fills `setup`, which has room for two sources an argument. */
frit_status deferred_prepare(struct Gpu *gpu, Call *call, uint32_t base, StatusSetup *setup);

/* Waits until it is known whether any argument comes from a call that failed, and fails if so. */
frit_status deferred_verify_arguments(struct Gpu *gpu, const Call *call);

/* Adds a prepared outcome to the pending ones, once its call has been queued. */
void deferred_track(DeferredErrors *errors, Outcome *outcome);

/* Fails with the error of a tracked outcome whose status is known to be bad. */
frit_status deferred_report(struct Gpu *gpu, const Outcome *outcome);

#endif
