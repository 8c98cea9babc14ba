/* A future for whether a call that was queued on a device fails. The buffers it wrote share this.
 */
#ifndef FRIT_RUNTIME_OUTCOME_H
#define FRIT_RUNTIME_OUTCOME_H

#include "runtime/record.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

typedef enum OutcomeState {
    OUTCOME_FINE,
    OUTCOME_PENDING,
    OUTCOME_FAILED,
    OUTCOME_REPORTED, /* it failed, and the caller has been told */
} OutcomeState;

/* The start of a record, whose rest is the device's. NULL stands for a call that cannot fail. */
typedef struct Outcome {
    atomic_int references;
    _Atomic OutcomeState state; /* changes only under the device's lock */
    char *message;              /* of its failure, for free(); or NULL */
} Outcome;

static inline OutcomeState outcome_state(const Outcome *outcome) {
    return outcome ? outcome->state : OUTCOME_FINE;
}

static inline bool outcome_has_failed(const Outcome *outcome) {
    return outcome_state(outcome) >= OUTCOME_FAILED;
}

static inline Outcome *outcome_retain(Outcome *outcome) {
    if (outcome)
        atomic_fetch_add_explicit(&outcome->references, 1, memory_order_relaxed);
    return outcome;
}

static inline void outcome_release(Outcome *outcome) {
    if (!outcome || atomic_fetch_sub(&outcome->references, 1) > 1)
        return;
    free(outcome->message);
    record_free(outcome);
}

/* Makes `*holder` refer to `outcome`, in place of what it did. */
static inline void outcome_assign(Outcome **holder, Outcome *outcome) {
    Outcome *previous = *holder;
    *holder = outcome_retain(outcome);
    outcome_release(previous);
}

#endif
