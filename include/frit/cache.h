/* The caches of compiled code: on disk, for later processes, and in memory, for each function.
 *
 * These may be called from any thread at any time, and take effect at the next compile. A setting
 * that no call has chosen follows its FRIT_* variable, and a bad value there fails the compile. */
#ifndef FRIT_CACHE_H
#define FRIT_CACHE_H

#include <frit/program.h>

/* Whether compiles read and write the disk cache. The default is FRIT_CACHE (0 or 1), or true. */
FRIT_API void frit_cache_set_enabled(bool enabled);

/* NULL restores the default: FRIT_CACHE_DIR, $XDG_CACHE_HOME/frit or $HOME/.cache/frit. The
 * directory is made when it is first written to. Its files run as code, so compiles pass over one
 * that belongs to another user, or that others can write. */
FRIT_API frit_status frit_cache_set_directory(const char *path);

/* Bounds the bytes on disk. 0 restores the default: FRIT_CACHE_LIMIT, or 512 MiB. */
FRIT_API void frit_cache_set_limit(size_t bytes);

typedef struct frit_cache_usage {
    bool enabled;
    int64_t entries;
    size_t bytes; /* in whole blocks of 4 KiB */
    size_t limit;
    char directory[4096]; /* empty if the environment gives none */
} frit_cache_usage;

/* These work whether or not the cache is enabled. They fail, and say why, if the directory is one
 * that compiles pass over. Clearing removes only frit's own files. */
FRIT_API frit_status frit_cache_stats(frit_cache_usage *usage);
FRIT_API frit_status frit_cache_clear(void);

/* Whether the program's code was read from the disk cache. */
FRIT_API bool frit_program_is_from_disk(const frit_program *program);

/* The programs that each function keeps in memory, and that frit_evaluate does. The one that has
 * gone unused for longest makes way. 0 restores the default: FRIT_CACHE_PROGRAMS, or 256. */
FRIT_API frit_status frit_cache_set_programs(int count);
/* The setting in force, or 0 with an error if the variable holds a bad value. */
FRIT_API int frit_cache_get_programs(void);

/* What a function that has compiled before does about compiling again. */
typedef enum frit_recompile {
    FRIT_RECOMPILE_DEFAULT,
    FRIT_RECOMPILE_ALLOW,
    FRIT_RECOMPILE_WARN,  /* once, at compile number FRIT_RECOMPILE_WARNING_COUNT */
    FRIT_RECOMPILE_ERROR, /* the call fails with FRIT_ERROR_VALUE */
} frit_recompile;

#define FRIT_RECOMPILE_WARNING_COUNT 8

/* For the process. The default is FRIT_RECOMPILE (allow, warn or error), or to warn. */
FRIT_API frit_status frit_cache_set_recompile(frit_recompile policy);
/* The setting in force, or FRIT_RECOMPILE_DEFAULT with an error if the variable is bad. */
FRIT_API frit_recompile frit_cache_get_recompile(void);
/* For the functions that are made with these options. The default follows the process. */
FRIT_API frit_status frit_options_set_recompile(frit_options *options, frit_recompile policy);

/* Runs on the thread that met the cause, and may call frit. The message lives until it returns. */
typedef void (*frit_warning_handler)(const char *message, void *user);
/* With no handler, which is the default, warnings are dropped. */
FRIT_API void frit_set_warning_handler(frit_warning_handler handler, void *user);

#endif
