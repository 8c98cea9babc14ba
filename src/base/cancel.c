/* The life of a cancel token, and which one each thread uses. */
#include "base/cancel.h"

#include "base/error.h"

#include <frit/cancel.h>
#include <stdlib.h>

_Static_assert(ATOMIC_BOOL_LOCK_FREE == 2, "a signal handler may cancel a token");

static _Thread_local CancelToken *current;

CancelToken *current_cancel_token(void) {
    return current;
}

frit_cancel_token *frit_cancel_token_new(frit_cancel_check check, void *user) {
    CancelToken *token = allocate_zeroed(sizeof *token, "a token");
    if (token)
        *token = (CancelToken){.check = check, .user = user};
    return token;
}

void frit_cancel_token_free(frit_cancel_token *token) {
    if (current == token)
        current = NULL;
    free(token);
}

frit_cancel_token *frit_cancel_token_use(frit_cancel_token *token) {
    CancelToken *previous = current;
    current = token;
    return previous;
}

void frit_cancel(frit_cancel_token *token) {
    if (token)
        atomic_store(&token->is_cancelled, true);
}

void frit_cancel_token_reset(frit_cancel_token *token) {
    if (token)
        atomic_store(&token->is_cancelled, false);
}
