/* This process's place among the ranks, and what the files of this folder ask of each other. */
#ifndef FRIT_RUNTIME_MPI_JOB_H
#define FRIT_RUNTIME_MPI_JOB_H

#include "runtime/mpi/mpi.h"
#include "runtime/two_phase_commit.h"

#include <sys/types.h>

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
