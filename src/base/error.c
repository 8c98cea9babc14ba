#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local frit_status last_status;
static _Thread_local char last_message[ERROR_CAPACITY];

frit_status fail(frit_status status, const char *format, ...) {
    char message[ERROR_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_message, message, strlen(message) + 1);
    last_status = status;
    return status;
}

void *allocate_zeroed(size_t bytes, const char *what) {
    void *memory = calloc(1, bytes);
    return memory ? memory
                  : fail_null(FRIT_ERROR_MEMORY, "out of memory: wanted %zu bytes for %s", bytes,
                              what);
}

frit_status frit_last_status(void) {
    return last_status;
}

const char *frit_last_error(void) {
    return last_message;
}
