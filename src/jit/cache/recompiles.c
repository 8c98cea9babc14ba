/* The recompile policy: whether a further compile warns or fails, and the words for why. */
#include "base/hash.h"
#include "jit/cache/program_cache.h"
#include "runtime/lock.h"

#include <inttypes.h>
#include <stdio.h>

/* With the lock held: whether the compile is one more of a family that still counts as one. */
static bool joins_family(const ProgramCache *cache, uint64_t family) {
    int members = 0;
    VEC_EACH (other, cache->families)
        members += *other == family;
    return members > 0 && members < FRIT_RECOMPILE_WARNING_COUNT;
}

/* The same flags under another number of threads are another family. */
static uint64_t family_of(const frit_lookup *lookup) {
    uint64_t family = lookup->internal.key->family;
    return family ? hash_mix(family, (uint64_t)lookup->threads) : 0;
}

void count_compile(const frit_lookup *lookup) {
    ProgramCache *cache = lookup->internal.cache;
    uint64_t family = family_of(lookup);
    cache->counted_compiles += !joins_family(cache, family);
    if (family) /* without the memory, its next member counts as a compile */
        (void)VEC_PUSH(&cache->arena, cache->families, family);
}

static frit_recompile policy_of(const ProgramCache *cache) {
    return cache->policy ? cache->policy : frit_cache_get_recompile();
}

frit_recompile frit_lookup_review(frit_lookup *lookup) {
    if (require_claim(lookup))
        return FRIT_RECOMPILE_DEFAULT;
    ProgramCache *cache = lookup->internal.cache;
    frit_recompile action = policy_of(cache);
    runtime_lock();
    bool is_exempt = !lookup->program || joins_family(cache, family_of(lookup));
    bool is_warning_due =
        !cache->has_warned && cache->counted_compiles + 1 >= FRIT_RECOMPILE_WARNING_COUNT;
    if (action && (is_exempt || (action == FRIT_RECOMPILE_WARN && !is_warning_due)))
        action = FRIT_RECOMPILE_ALLOW;
    cache->has_warned |= action == FRIT_RECOMPILE_WARN;
    runtime_unlock();
    return action;
}

static const char *device_name(const Device *device) {
    return device ? device->name : "none";
}

/* Words the first difference, as in "argument 1 changed from float32[3] to float32[4]". */
static void describe_change(const Signature *old, const frit_lookup *lookup, char *text,
                            size_t size) {
    const frit_cache_key *key = lookup->internal.key;
    int i = 0;
    while (i < old->argument_count && i < key->argument_count &&
           argument_matches(&old->arguments[i], key->arguments[i]))
        i++;
    if (old->argument_count != key->argument_count)
        snprintf(text, size, "the number of arguments changed from %d to %d", old->argument_count,
                 key->argument_count);
    else if (i < key->argument_count)
        snprintf(text, size, "argument %d changed from %s%s to %s%s", i,
                 old->arguments[i].weak ? "weak " : "", type_text(&old->arguments[i].type).chars,
                 key->arguments[i]->weak ? "weak " : "", type_text(&key->arguments[i]->type).chars);
    else if (old->device != lookup->internal.device)
        snprintf(text, size, "the device changed from %s to %s", device_name(old->device),
                 device_name(lookup->internal.device));
    else if (old->threads != lookup->threads)
        snprintf(text, size, "the threads changed from %d to %d", old->threads, lookup->threads);
    else if (old->debug_nans != lookup->debug_nans)
        snprintf(text, size, "debug_nans changed");
    else if (key->is_partial)
        snprintf(text, size, "its arguments have a signature that it has no program for");
    else
        snprintf(text, size, "the static bytes changed");
}

frit_status frit_lookup_explain(const frit_lookup *lookup, const char *name, const char *change,
                                char *text, size_t size) {
    if (require_claim(lookup))
        return FRIT_ERROR_VALUE;
    if (!lookup->program || !text)
        return fail(FRIT_ERROR_VALUE, "lookup_explain: no call came before, or the text is NULL");
    char own[ERROR_CAPACITY / 2];
    describe_change(lookup->internal.held->signature, lookup, own, sizeof own);
    const ProgramCache *cache = lookup->internal.cache;
    if (policy_of(cache) == FRIT_RECOMPILE_ERROR)
        snprintf(text, size, "%s may not compile again, but %s", name ? name : "the function",
                 change ? change : own);
    else
        snprintf(text, size, "%s has needed %" PRId64 " compiles, this one because %s",
                 name ? name : "a function", cache->compiles + 1, change ? change : own);
    return FRIT_OK;
}
