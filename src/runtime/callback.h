/* Calling a callback on a message, which holds its arguments and has room for its results. */
#ifndef FRIT_RUNTIME_CALLBACK_H
#define FRIT_RUNTIME_CALLBACK_H

#include "base/callback.h"

/* An array of the message. Its first axes are the lanes, with an extent of 1 where they share it.
 */
typedef struct MessagePart {
    int64_t offset; /* in bytes */
    Shape lanes;
} MessagePart;

/* One place in a program that calls back. */
typedef struct CallbackSite {
    const Callback *callback;
    const char *location; /* as a message ends */
    MessagePart parts[];  /* a bool that says which lanes call; the arguments; the results */
} CallbackSite;

/* Calls it for each of those lanes in turn. The results of the others are zeros. */
frit_status call_back(const CallbackSite *site, char *message);

#endif
