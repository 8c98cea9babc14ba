/* What the program that started this process says of the job, through the environment. */
#ifndef FRIT_RUNTIME_MPI_LAUNCHER_H
#define FRIT_RUNTIME_MPI_LAUNCHER_H

#include <frit/core.h>

/* Whether it offers MPI a way to the other ranks. Without one, starting MPI may end the process. */
bool launcher_serves_mpi(void);

/* For a process that has found no other rank: fails if others were started. `mpi_path` is the
 * library that found none, or NULL if MPI was not started. */
frit_status launcher_require_alone(const char *mpi_path);

#endif
