/* Signatures: all of a call that decides which program it needs. */
#ifndef FRIT_JIT_CACHE_SIGNATURE_H
#define FRIT_JIT_CACHE_SIGNATURE_H

#include "jit/options.h"
#include "runtime/buffer.h"

#include <string.h>

/* Of each argument, only the type and the weakness count. */
typedef struct Signature {
    frit_buffer *const *arguments;
    int argument_count;
    int threads;
    const void *statics;
    size_t statics_size;
    Device *device; /* of the arrays, or NULL if there are none */
    Toggle debug_nans;
} Signature;

static inline bool arguments_match(const frit_buffer *a, const frit_buffer *b) {
    return a->weak == b->weak && type_equal(&a->type, &b->type);
}

static inline bool signature_equal(const Signature *a, const Signature *b) {
    if (a->argument_count != b->argument_count || a->threads != b->threads ||
        a->device != b->device || a->debug_nans != b->debug_nans ||
        a->statics_size != b->statics_size)
        return false;
    for (int i = 0; i < a->argument_count; i++)
        if (!arguments_match(a->arguments[i], b->arguments[i]))
            return false;
    return !a->statics_size || memcmp(a->statics, b->statics, a->statics_size) == 0;
}

uint64_t signature_hash(const Signature *signature);

/* One allocation, for free(), with handles that hold no storage. NULL with an error. */
Signature *signature_copy(const Signature *signature);

/* Words the first difference, as in "argument 1 changed from float32[3] to float32[4]". */
void signature_describe_change(const Signature *old, const Signature *new, char *text, size_t size);

#endif
