/* Stopping calls that are in progress.
 *
 * A token names the calls of the threads that are using it. Once it is cancelled, those calls fail
 * with FRIT_ERROR_CANCELLED and leave their arguments as they were, whether they had begun or not.
 * It has no hold on any other call, so a cancel can come neither too early nor too late:
 *
 *     frit_cancel_token *outer = frit_cancel_token_use(token);
 *     frit_status status = frit_program_run(program, arguments, 2, results, 1);
 *     frit_cancel_token_use(outer);
 *
 * The calls are frit_program_run and its moving form, frit_function_call, frit_evaluate and
 * frit_apply. One that has started to overwrite an argument finishes, as does a compile, and work
 * that is queued on a GPU. A wait for another thread's compile is cancelled too, in whichever call.
 */
#ifndef FRIT_CANCEL_H
#define FRIT_CANCEL_H

#include <frit/core.h>

typedef struct frit_cancel_token frit_cancel_token;

/* Returns true to cancel the token. A long call asks about every 50 ms, on the thread that made the
 * call; a short one never does. It may call frit, but not on what the call is changing, and must
 * return normally. */
typedef bool (*frit_cancel_check)(void *user);

/* `check` may be NULL. */
FRIT_API frit_cancel_token *frit_cancel_token_new(frit_cancel_check check, void *user);
/* No other thread may be using or cancelling the token. The calling thread stops using it. */
FRIT_API void frit_cancel_token_free(frit_cancel_token *token);

/* Makes the calling thread's calls obey the token, or none if it is NULL. Returns the token that
 * they obeyed before. Any number of threads may use one token. */
FRIT_API frit_cancel_token *frit_cancel_token_use(frit_cancel_token *token);

/* These are safe on any thread and in a signal handler, and do nothing with NULL. A token stays
 * cancelled until it is reset. A call that has begun to stop fails even then. */
FRIT_API void frit_cancel(frit_cancel_token *token);
FRIT_API void frit_cancel_token_reset(frit_cancel_token *token);

#endif
