/* The calling thread's latest failure. */
#ifndef FRIT_BASE_ERROR_H
#define FRIT_BASE_ERROR_H

#include <frit/core.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

enum { ERROR_CAPACITY = 1024 }; /* longer messages are cut */

/* Records a failure for frit_last_error and returns `status`. The arguments may include the
 * previous message. */
frit_status fail(frit_status status, const char *format, ...) PRINTF_LIKE(2);

/* The same, for a function that returns a pointer: its value is NULL. */
#define fail_null(...) (fail(__VA_ARGS__), NULL)

/* Zeroed memory for free(), or NULL with an error that ends in "for <what>". */
void *allocate_zeroed(size_t bytes, const char *what);

static inline frit_status fail_cancelled(void) {
    return fail(FRIT_ERROR_CANCELLED, "the call was cancelled");
}

#endif
