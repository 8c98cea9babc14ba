/* What the entries of an exported library run on. This folder is no part of libfrit, which carries
 * it as text, with src/runtime and src/base, and compiles it into each library that it writes. */
#ifndef FRIT_EXPORT_ENTRIES_ENTRIES_H
#define FRIT_EXPORT_ENTRIES_ENTRIES_H

#include "runtime/executable.h"

#include <frit/exported.h>

/* One of an executable's arrays: a parameter, or after those, the output for an updated one. */
typedef struct ExportedArray {
    int alignment; /* the size of an element, or of a part of a complex one */
    int replaces;  /* the parameter whose memory it takes, or -1 */
} ExportedArray;

typedef struct Exported {
    frit_exported info;
    Executable executable;
    const ExportedArray *arrays;
    const char *features; /* of the processor that the code is for, in LLVM's terms */
    frit_status (*open_libraries)(void); /* that the code calls; or NULL */
    _Atomic(void *) spare;               /* a workspace that no call is using, or NULL */
} Exported;

static inline bool is_written(const frit_parameter *parameter) {
    return parameter->role == FRIT_ROLE_UPDATED || parameter->role == FRIT_ROLE_RESULT;
}

/* The generic entry. `table` has room for the executable's arrays and constants. */
int call_exported(Exported *function, void *const *arrays, void **table, frit_call *call);

/* Runs a valid call, whose table starts with its arrays. A library has cpu.c or cuda.c for this. */
frit_status execute_exported(Exported *function, void **table, const frit_call *call);

/* Points the outputs that replace arguments at those. */
void bind_updates(const Exported *function, void **table);

/* Fails unless this processor has all of `features` that generated code can use. */
frit_status require_features(const char *features, const char *target);

#endif
