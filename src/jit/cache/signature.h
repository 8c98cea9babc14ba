/* Signatures: the part of a lookup that the cache itself compares, kept beside a program. */
#ifndef FRIT_JIT_CACHE_SIGNATURE_H
#define FRIT_JIT_CACHE_SIGNATURE_H

#include "runtime/buffer.h"

#include <frit/program_cache.h>
#include <string.h>

typedef struct SignatureArgument {
    Type type;
    bool weak;
} SignatureArgument;

typedef struct Signature {
    int threads, debug_nans;
    const Device *device; /* of the arrays, or NULL if there are none */
    const void *statics;
    size_t statics_size;
    int argument_count;
    SignatureArgument arguments[];
} Signature;

static inline bool argument_matches(const SignatureArgument *kept, const frit_buffer *given) {
    return kept->weak == given->weak && type_equal(&given->type, &kept->type);
}

__attribute__((always_inline)) static inline bool
signature_matches(const Signature *kept, const frit_lookup *lookup, const frit_cache_key *key) {
    if (kept->argument_count != key->argument_count || kept->threads != lookup->threads ||
        kept->debug_nans != lookup->debug_nans || kept->device != lookup->internal.device ||
        kept->statics_size != key->statics_size)
        return false;
    for (int i = 0; i < key->argument_count; i++)
        if (!argument_matches(&kept->arguments[i], key->arguments[i]))
            return false;
    return !key->statics_size ||
           (key->statics && memcmp(kept->statics, key->statics, key->statics_size) == 0);
}

/* It covers the binding's own hash too. */
uint64_t signature_hash(const frit_lookup *lookup);
/* One allocation, for free(). NULL with an error. */
Signature *signature_new(const frit_lookup *lookup);

#endif
