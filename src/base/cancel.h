/* Cancel tokens, and how running code watches one. */
#ifndef FRIT_BASE_CANCEL_H
#define FRIT_BASE_CANCEL_H

#include "base/system/clock.h"
#include "base/system/float_mode.h"

#include <stdatomic.h>

typedef struct frit_cancel_token {
    atomic_bool is_cancelled;
    bool (*check)(void *user); /* or NULL */
    void *user;
} CancelToken;

static inline bool cancel_token_is_cancelled(const CancelToken *token) {
    return token && atomic_load(&token->is_cancelled);
}

enum {
    CHECK_NANOSECONDS = 50000000, /* between runs of a token's check */
    /* A loop with a tiny body polls every few nanoseconds, and reading the clock each time would
     * slow it. So one poll in `stride` reads it, and the stride grows while reads come this
     * quickly. */
    QUICK_STRIDE_NANOSECONDS = 500000,
    LONGEST_STRIDE = 256,
};

/* One thread's view of a token during a call. It starts as zeros, apart from the first two. */
typedef struct Watch {
    CancelToken *token; /* or NULL */
    bool is_caller;     /* so it runs the token's check */
    int stride, polls_left;
    int64_t last_read, last_check;
} Watch;

static inline bool watch_is_due(Watch *watch) {
    if (--watch->polls_left > 0)
        return false;
    int64_t now = coarse_nanoseconds();
    if (!watch->stride)
        watch->last_check = now;
    if (!watch->stride || now - watch->last_read > QUICK_STRIDE_NANOSECONDS)
        watch->stride = 1;
    else if (watch->stride < LONGEST_STRIDE)
        watch->stride *= 4;
    watch->polls_left = watch->stride;
    watch->last_read = now;
    return now - watch->last_check >= CHECK_NANOSECONDS;
}

/* Whether the token is cancelled. Its check is the user's code, so it has subnormals. */
static inline bool watch_poll(Watch *watch) {
    CancelToken *token = watch->token;
    if (!token)
        return false;
    if (watch->is_caller && token->check && watch_is_due(watch)) {
        FloatMode mode = float_mode_enter(false);
        bool cancels = token->check(token->user);
        float_mode_restore(mode);
        watch->last_check = coarse_nanoseconds();
        if (cancels) {
            atomic_store(&token->is_cancelled, true);
            return true;
        }
    }
    return cancel_token_is_cancelled(token);
}

/* The token that the calling thread uses, or NULL. */
CancelToken *current_cancel_token(void);

#endif
