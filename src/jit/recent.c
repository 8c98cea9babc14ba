#include "jit/recent.h"

#include "base/hash.h"
#include "runtime/lock.h"

#include <stdlib.h>
#include <string.h>

typedef struct Recent {
    uint64_t hash;
    uint64_t last_use; /* 0 for an empty entry */
    char *key;
    Program *program;
} Recent;

/* Guarded by runtime_lock. A search takes far less time than any program that is kept here. */
static Recent entries[RECENT_PROGRAMS];
static uint64_t uses;

Program *recent_find(const char *key) {
    uint64_t hash = hash_bytes(0, key, strlen(key));
    Program *program = NULL;
    runtime_lock();
    for (Recent *entry = entries; entry < entries + RECENT_PROGRAMS && !program; entry++)
        if (entry->key && entry->hash == hash && !strcmp(entry->key, key)) {
            entry->last_use = ++uses;
            program = program_retain(entry->program);
        }
    runtime_unlock();
    return program;
}

void recent_add(const char *key, Program *program) {
    Recent added = {.hash = hash_bytes(0, key, strlen(key)), .key = strdup(key)};
    if (!added.key)
        return;
    added.program = program_retain(program);
    runtime_lock();
    Recent *oldest = entries;
    for (Recent *entry = entries; entry < entries + RECENT_PROGRAMS; entry++)
        if (entry->last_use < oldest->last_use)
            oldest = entry;
    Recent dropped = *oldest;
    added.last_use = ++uses;
    *oldest = added;
    runtime_unlock();
    free(dropped.key);
    frit_program_free(dropped.program);
}
