/* This process's place among the ranks, and what the files of this folder ask of each other. */
#ifndef FRIT_RUNTIME_MPI_JOB_H
#define FRIT_RUNTIME_MPI_JOB_H

#include "runtime/two_phase_commit.h"

#include <sys/types.h>

typedef void *MpiHandle;
typedef void (*MpiCombiner)(void *terms, void *totals, int *count, MpiHandle *type);
typedef int (*MpiDeleter)(MpiHandle group, int key, void *value, void *user);

enum { MPI_THREAD_SERIALIZED = 2, MPI_COMM_TYPE_SHARED = 0, MPI_MAX_ERROR_STRING = 256 };

/* Open MPI, opened at run time. Versions 3 to 5 share this interface. */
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

typedef enum JobState { JOB_NOT_JOINED, JOB_JOINED, JOB_LEFT } JobState;

typedef struct MpiJob {
    _Atomic JobState state;
    int rank, size;
    int local_rank, local_size;
    pid_t process;   /* a forked child is no rank */
    bool owns_mpi;   /* frit initialised it */
    MpiHandle group; /* frit's own communicator, or NULL if there is no MPI */
    MpiHandle op;    /* message_combine */
} MpiJob;

extern MpiJob job;

/* mpi.c */

/* Finds the MPI that the process has, or else loads one. */
frit_status mpi_open(void);

/* Whether MPI, once started, can be given a GPU's memory. */
bool mpi_takes_cuda(void);

/* Turns an error code into a status, with a message that starts "MPI failed to " and `action`. */
frit_status mpi_check(int code, const char *action);

/* MPI_Allreduce in place. */
frit_status mpi_combine(MpiHandle group, void *data, int count, MpiHandle type, MpiHandle op);

/* job.c */

/* One thread at a time may talk to the other ranks. Fails unless this one now can. */
frit_status job_claim(void);
void job_release(void);

/* launcher.c */

/* Whether the launcher offers MPI a way to the other ranks. If not, starting MPI may abort. */
bool launcher_serves_mpi(void);

/* For a process that has found no other rank: fails if others were started. `mpi_path` is the
 * library that found none, or NULL if MPI was not started. */
frit_status launcher_require_alone(const char *mpi_path);

/* two_phase_commit.c */

/* Votes against every transaction until all the ranks are leaving. */
frit_status vote_to_leave(void);

/* message.c */

frit_status message_send(const Exchange *exchange, void *message);
void message_combine(void *terms, void *totals, int *count, MpiHandle *type);

#endif
