/* What the program that started this process says of the job, through the environment. */
#include "base/error.h"
#include "base/integer.h"
#include "runtime/mpi/job.h"

#include <stdlib.h>

/* The variables that hold the size of the job, and this process's number in it. */
typedef struct Launcher {
    const char *name, *size, *rank;
} Launcher;

/* A launcher that may run inside another, as mpirun does in a Slurm job, is listed first.
 * SLURM_NTASKS would not do: a batch script has it too, and is one process. */
static const Launcher launchers[] = {
    {"a PMI launcher, such as MPICH's", "PMI_SIZE", "PMI_RANK"},
    {"mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
    {"MVAPICH's launcher", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"},
    {"Slurm's srun", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"},
    {"a PMIx launcher", "PMIX_SIZE", "PMIX_RANK"},
    {"torchrun, or its like", "WORLD_SIZE", "LOCAL_RANK"},
};

bool launcher_serves_mpi(void) {
    return getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMIX_RANK") || getenv("PMI_RANK");
}

static long number_in(const char *variable) {
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : 0;
}

static frit_status fail_alone(const Launcher *launcher, const char *variable,
                              const char *mpi_path) {
    if (mpi_path)
        return fail(FRIT_ERROR_UNSUPPORTED,
                    "%s ranks were started, but Open MPI finds only this one. The launcher is %s "
                    "(%s=%s) and the library is %s; use that library's own mpirun, or put the "
                    "launcher's library in LD_LIBRARY_PATH",
                    variable == launcher->size ? getenv(variable) : "several", launcher->name,
                    variable, getenv(variable), mpi_path);
    return fail(FRIT_ERROR_UNSUPPORTED,
                "several ranks were started by %s (%s=%s), with no way for MPI to join them; use "
                "Open MPI's mpirun, or srun --mpi=pmix",
                launcher->name, variable, getenv(variable));
}

frit_status launcher_require_alone(const char *mpi_path) {
    for (const Launcher *l = launchers; l < launchers + COUNT_OF(launchers); l++) {
        if (number_in(l->size) > 1)
            return fail_alone(l, l->size, mpi_path);
        if (number_in(l->rank) > 0)
            return fail_alone(l, l->rank, mpi_path);
        if (getenv(l->size) && launcher_serves_mpi())
            break; /* it meant to start one, whatever launchers are around it */
    }
    return FRIT_OK;
}
