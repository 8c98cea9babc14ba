#include "jit/cache/signature.h"

#include "base/hash.h"

#include <stdlib.h>

uint64_t signature_hash(const frit_lookup *lookup) {
    const frit_cache_key *key = lookup->internal.key;
    uint64_t hash = hash_mix(key->hash, (uintptr_t)lookup->internal.device);
    hash = hash_mix(hash, 2U * (unsigned)lookup->threads + (unsigned)lookup->debug_nans);
    for (int i = 0; i < key->argument_count; i++) {
        const frit_buffer *argument = key->arguments[i];
        uint64_t word = hash_mix(argument->type.dtype, (uint64_t)argument->weak << 32);
        for (int axis = 0; axis < argument->type.shape.rank; axis++)
            word = hash_mix(word, (uint64_t)argument->type.shape.dims[axis]);
        hash = hash_mix(hash, word);
    }
    return hash_bytes(hash, key->statics, key->statics_size);
}

Signature *signature_new(const frit_lookup *lookup) {
    const frit_cache_key *key = lookup->internal.key;
    size_t bytes = sizeof(Signature) + (size_t)key->argument_count * sizeof(SignatureArgument);
    Signature *kept = allocate_zeroed(bytes + key->statics_size, "a signature");
    if (!kept)
        return NULL;
    *kept = (Signature){.threads = lookup->threads,
                        .debug_nans = lookup->debug_nans,
                        .device = lookup->internal.device,
                        .statics_size = key->statics_size,
                        .argument_count = key->argument_count};
    for (int i = 0; i < key->argument_count; i++)
        kept->arguments[i] = (SignatureArgument){key->arguments[i]->type, key->arguments[i]->weak};
    if (key->statics_size)
        kept->statics = memcpy((char *)kept + bytes, key->statics, key->statics_size);
    return kept;
}
