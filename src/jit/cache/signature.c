#include "jit/cache/signature.h"

#include "base/hash.h"

#include <stdio.h>
#include <stdlib.h>

uint64_t signature_hash(const Signature *signature) {
    uint64_t hash =
        hash_bytes((uint64_t)signature->threads, signature->statics, signature->statics_size);
    for (int i = 0; i < signature->argument_count; i++) {
        const frit_buffer *argument = signature->arguments[i];
        uint64_t word = 2U * argument->type.dtype + argument->weak;
        for (int axis = 0; axis < argument->type.shape.rank; axis++)
            word = hash_mix(word, (uint64_t)argument->type.shape.dims[axis]);
        hash = hash_mix(hash, word);
    }
    return hash;
}

Signature *signature_copy(const Signature *signature) {
    size_t count = (size_t)signature->argument_count;
    size_t bytes = sizeof(Signature) + count * (sizeof(frit_buffer) + sizeof(frit_buffer *)) +
                   signature->statics_size;
    Signature *copy = malloc(bytes);
    if (!copy) {
        fail(FRIT_ERROR_MEMORY, "out of memory: wanted %zu bytes for a signature", bytes);
        return NULL;
    }
    frit_buffer *handles = (frit_buffer *)(copy + 1);
    frit_buffer **arguments = (frit_buffer **)(handles + count);
    for (size_t i = 0; i < count; i++) {
        const frit_buffer *argument = signature->arguments[i];
        handles[i] = (frit_buffer){.weak = argument->weak, .type = argument->type};
        arguments[i] = &handles[i];
    }
    *copy = *signature;
    copy->arguments = arguments;
    if (copy->statics_size)
        copy->statics = memcpy((void *)(arguments + count), signature->statics, copy->statics_size);
    return copy;
}

static const char *device_name(const Signature *signature) {
    return signature->device ? signature->device->name : "none";
}

void signature_describe_change(const Signature *old, const Signature *new, char *text,
                               size_t size) {
    if (old->argument_count != new->argument_count) {
        snprintf(text, size, "the number of arguments changed from %d to %d", old->argument_count,
                 new->argument_count);
        return;
    }
    for (int i = 0; i < new->argument_count; i++) {
        const frit_buffer *before = old->arguments[i];
        const frit_buffer *after = new->arguments[i];
        if (arguments_match(before, after))
            continue;
        snprintf(text, size, "argument %d changed from %s%s to %s%s", i,
                 before->weak ? "weak " : "", type_text(&before->type).chars,
                 after->weak ? "weak " : "", type_text(&after->type).chars);
        return;
    }
    if (old->device != new->device)
        snprintf(text, size, "the device changed from %s to %s", device_name(old),
                 device_name(new));
    else if (old->threads != new->threads)
        snprintf(text, size, "the threads changed from %d to %d", old->threads, new->threads);
    else if (old->debug_nans != new->debug_nans)
        snprintf(text, size, "debug_nans changed");
    else
        snprintf(text, size, "the static bytes changed");
}
