/* Open MPI, opened at run time. Versions 3 to 5 share this interface. */
#ifndef FRIT_RUNTIME_MPI_MPI_H
#define FRIT_RUNTIME_MPI_MPI_H

#include <frit/core.h>

typedef void *MpiHandle;
typedef void (*MpiCombiner)(void *terms, void *totals, int *count, MpiHandle *type);
typedef int (*MpiDeleter)(MpiHandle group, int key, void *value, void *user);

enum { MPI_THREAD_SERIALIZED = 2, MPI_COMM_TYPE_SHARED = 0, MPI_MAX_ERROR_STRING = 256 };

typedef struct Mpi {
#define CALL(field, symbol, parameters) int(*field) parameters; // NOLINT(*-macro-parentheses)
#define HANDLE(field, symbol) MpiHandle field;
#include "runtime/mpi/mpi.def"
#undef CALL
#undef HANDLE
    /* Any of these may be NULL. */
    int (*query_cuda)(void);
    const bool *is_built_for_cuda, *is_cuda_on;
} Mpi;

/* Valid once mpi_open has succeeded. */
extern Mpi mpi;

/* Finds the MPI that the process has, or else loads one. */
frit_status mpi_open(void);

/* Whether MPI, once started, can be given a GPU's memory. */
bool mpi_takes_cuda(void);

/* Turns an error code into a status, with a message that starts "MPI failed to " and `action`. */
frit_status mpi_check(int code, const char *action);

/* MPI_Allreduce in place. */
frit_status mpi_combine(MpiHandle group, void *data, int count, MpiHandle type, MpiHandle op);

#endif
