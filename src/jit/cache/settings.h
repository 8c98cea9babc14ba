/* What calls and FRIT_* variables have chosen for the caches. Thread-safe. */
#ifndef FRIT_JIT_CACHE_SETTINGS_H
#define FRIT_JIT_CACHE_SETTINGS_H

#include <frit/cache.h>
#include <limits.h>

typedef struct DiskSettings {
    bool enabled;
    size_t limit;
    char directory[PATH_MAX]; /* empty if there is none */
} DiskSettings;

frit_status read_disk_settings(DiskSettings *settings);

/* Fails unless the policy is one of those in the enum. */
frit_status validate_recompile(frit_recompile policy);

/* Calls the user's handler, so no lock may be held. */
void give_warning(const char *message);

#endif
