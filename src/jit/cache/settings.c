#include "jit/cache/settings.h"

#include "base/error.h"
#include "base/integer.h"
#include "jit/options.h"
#include "runtime/lock.h"
#include "runtime/settings.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_LIMIT = 512 << 20, DEFAULT_PROGRAMS = 256, MOST_PROGRAMS = 1000000 };

/* Each is zero until a call chooses. */
static _Atomic Toggle chosen_enabled;
static atomic_size_t chosen_limit;
static atomic_int chosen_programs;
static _Atomic frit_recompile chosen_recompile;
/* Guarded by runtime_lock. */
static char chosen_directory[PATH_MAX];
static frit_warning_handler warning_handler;
static void *warning_user;

/* Empty if it is not set. A set-user-ID program does not let its caller choose what code runs. */
static const char *variable(const char *name) {
    const char *text = secure_getenv(name);
    return text ? text : "";
}

void frit_cache_set_enabled(bool enabled) {
    chosen_enabled = enabled ? TOGGLE_ON : TOGGLE_OFF;
}

static frit_status read_enabled(bool *enabled) {
    Toggle chosen = chosen_enabled;
    const char *text = variable("FRIT_CACHE");
    *enabled = chosen ? chosen == TOGGLE_ON : strcmp(text, "0") != 0;
    if (!chosen && *text && strcmp(text, "0") != 0 && strcmp(text, "1") != 0)
        return fail(FRIT_ERROR_VALUE, "FRIT_CACHE is \"%s\", but must be 0 or 1", text);
    return FRIT_OK;
}

static frit_status join_path(char *path, const char *setting, const char *head, const char *tail) {
    if (snprintf(path, PATH_MAX, "%s%s%s", head, *head && *tail ? "/" : "", tail) >= PATH_MAX)
        return fail(FRIT_ERROR_VALUE, "%s: the path is longer than %d bytes", setting,
                    PATH_MAX - 1);
    return FRIT_OK;
}

frit_status frit_cache_set_directory(const char *path) {
    char working[PATH_MAX] = "";
    char whole[PATH_MAX] = "";
    if (path && !*path)
        return fail(FRIT_ERROR_VALUE, "cache_set_directory: the path is empty");
    if (path && *path != '/' && !getcwd(working, sizeof working))
        return fail(FRIT_ERROR_VALUE, "cache_set_directory: there is no working directory");
    if (path && join_path(whole, "cache_set_directory", working, path))
        return FRIT_ERROR_VALUE;
    runtime_lock();
    memcpy(chosen_directory, whole, sizeof whole);
    runtime_unlock();
    return FRIT_OK;
}

static frit_status read_directory(char *path) {
    runtime_lock();
    memcpy(path, chosen_directory, sizeof chosen_directory);
    runtime_unlock();
    if (*path)
        return FRIT_OK;
    if (*variable("FRIT_CACHE_DIR"))
        return join_path(path, "FRIT_CACHE_DIR", variable("FRIT_CACHE_DIR"), "");
    if (*variable("XDG_CACHE_HOME") == '/') /* by its specification, a relative one is ignored */
        return join_path(path, "XDG_CACHE_HOME", variable("XDG_CACHE_HOME"), "frit");
    if (*variable("HOME") == '/')
        return join_path(path, "HOME", variable("HOME"), ".cache/frit");
    return FRIT_OK;
}

void frit_cache_set_limit(size_t bytes) {
    chosen_limit = bytes;
}

frit_status read_disk_settings(DiskSettings *settings) {
    if (read_enabled(&settings->enabled) || read_directory(settings->directory))
        return FRIT_ERROR_VALUE;
    settings->limit = chosen_limit;
    return settings->limit ? FRIT_OK
                           : size_variable("FRIT_CACHE_LIMIT", DEFAULT_LIMIT, &settings->limit);
}

frit_status frit_cache_set_programs(int count) {
    if (count < 0 || count > MOST_PROGRAMS)
        return fail(FRIT_ERROR_VALUE,
                    "cache_set_programs: %d is neither a count from 1 to %d, nor 0 for the default",
                    count, MOST_PROGRAMS);
    chosen_programs = count;
    return FRIT_OK;
}

int frit_cache_get_programs(void) {
    int chosen = chosen_programs;
    const char *text = variable("FRIT_CACHE_PROGRAMS");
    if (chosen || !*text)
        return chosen ? chosen : DEFAULT_PROGRAMS;
    char *end = NULL;
    int64_t count = strtoll(text, &end, 10);
    if (!*end && count >= 1 && count <= MOST_PROGRAMS)
        return (int)count;
    fail(FRIT_ERROR_VALUE, "FRIT_CACHE_PROGRAMS is \"%s\", but must be a whole number from 1 to %d",
         text, MOST_PROGRAMS);
    return 0;
}

frit_status validate_recompile(frit_recompile policy) {
    if ((unsigned)policy > FRIT_RECOMPILE_ERROR)
        return fail(FRIT_ERROR_VALUE, "set_recompile: %d is not a frit_recompile", (int)policy);
    return FRIT_OK;
}

frit_status frit_cache_set_recompile(frit_recompile policy) {
    if (validate_recompile(policy))
        return FRIT_ERROR_VALUE;
    chosen_recompile = policy;
    return FRIT_OK;
}

frit_recompile frit_cache_get_recompile(void) {
    static const char *const names[] = {[FRIT_RECOMPILE_ALLOW] = "allow",
                                        [FRIT_RECOMPILE_WARN] = "warn",
                                        [FRIT_RECOMPILE_ERROR] = "error"};
    frit_recompile chosen = chosen_recompile;
    const char *text = variable("FRIT_RECOMPILE");
    if (chosen || !*text)
        return chosen ? chosen : FRIT_RECOMPILE_WARN;
    for (int policy = FRIT_RECOMPILE_ALLOW; policy < COUNT_OF(names); policy++)
        if (!strcmp(text, names[policy]))
            return (frit_recompile)policy;
    fail(FRIT_ERROR_VALUE, "FRIT_RECOMPILE is \"%s\", but must be allow, warn or error", text);
    return FRIT_RECOMPILE_DEFAULT;
}

void frit_set_warning_handler(frit_warning_handler handler, void *user) {
    runtime_lock();
    warning_handler = handler;
    warning_user = user;
    runtime_unlock();
}

void give_warning(const char *message) {
    runtime_lock();
    frit_warning_handler handler = warning_handler;
    void *user = warning_user;
    runtime_unlock();
    if (handler)
        handler(message, user);
}
