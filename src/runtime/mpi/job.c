/* Joining and leaving a job. */
#include "runtime/mpi/job.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/system/search.h"
#include "runtime/cpu/threads.h"

#include <frit/distributed.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

MpiJob job;

static atomic_bool is_claimed;

static frit_status require_init(void) {
    if (job.state != JOB_NOT_JOINED)
        return FRIT_OK;
    return fail(FRIT_ERROR_VALUE,
                "the ranks are not known yet: call frit.distributed.init(), or in "
                "C frit_distributed_init, at the start");
}

static bool is_member(void) {
    return job.state == JOB_JOINED && job.process == getpid();
}

frit_status job_claim(void) {
    if (require_init())
        return frit_last_status();
    if (job.state == JOB_LEFT)
        return fail(FRIT_ERROR_DISTRIBUTED, "this rank has left the job");
    if (job.group && !is_member())
        return fail(FRIT_ERROR_DISTRIBUTED, "a forked child is not a rank of its parent's job");
    if (atomic_exchange(&is_claimed, true))
        return fail(FRIT_ERROR_DISTRIBUTED,
                    "another call with collectives is running; make them one at a time, so that "
                    "they have one order on every rank");
    return FRIT_OK;
}

void job_release(void) {
    is_claimed = false;
}

static frit_status leave(void) {
    if (job_claim())
        return frit_last_status();
    frit_status status = job.group ? vote_to_leave() : FRIT_OK;
    if (job.group) {
        mpi.free_op(&job.op);
        mpi.free(&job.group);
    }
    job.state = JOB_LEFT;
    job_release();
    return status;
}

/* MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, whoever calls it. */
static int leave_before_finalize(MpiHandle group, int key, void *value, void *user) {
    (void)group, (void)key, (void)value, (void)user;
    if (is_member())
        leave();
    return 0;
}

frit_status frit_distributed_finalize(void) {
    if (job.state != JOB_JOINED)
        return FRIT_OK;
    if (leave())
        return frit_last_status();
    return job.owns_mpi ? mpi_check(mpi.finalize(), "finalise") : FRIT_OK;
}

/* mpirun ends a job in which a rank exits without finalising, which is what a failure should do. */
static void finalize_if_successful(int exit_status, void *user) {
    (void)user;
    if (!exit_status && is_member())
        frit_distributed_finalize();
}

void frit_distributed_abort(int exit_status) {
    fflush(NULL);
    if (is_member() && job.group)
        mpi.abort(mpi.world, exit_status);
    _exit(exit_status);
}

static frit_status start_mpi(void) {
    int is_started = 0;
    int is_ended = 0;
    if (mpi_open())
        return frit_last_status();
    mpi.initialized(&is_started);
    mpi.finalized(&is_ended);
    if (is_ended)
        return fail(FRIT_ERROR_DISTRIBUTED, "MPI has been finalised, and cannot start again");
    if (is_started)
        return FRIT_OK;
    job.owns_mpi = true;
    return mpi_check(mpi.init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &(int){0}), "start");
}

static frit_status join_group(void) {
    int key = 0;
    int code = mpi.duplicate(mpi.world, &job.group);
    code = code ? code : mpi.set_error_handler(job.group, mpi.errors_return);
    code = code ? code : mpi.rank(job.group, &job.rank);
    code = code ? code : mpi.size(job.group, &job.size);
    code = code ? code : mpi.create_op(message_combine, true, &job.op);
    code = code ? code : mpi.create_key(mpi.copy_nothing, leave_before_finalize, &key, NULL);
    code = code ? code : mpi.set_attribute(mpi.self, key, NULL);
    return mpi_check(code, "join the job");
}

/* Makes the default number of threads this rank's share, by counting the ranks that may use each
 * core. The launcher may have bound each to cores of its own, several to one socket, or none. */
static frit_status divide_cores(MpiHandle machine) {
    int32_t users[CPU_SETSIZE];
    cpu_set_t own;
    bool is_known = sched_getaffinity(0, sizeof own, &own) == 0;
    for (int core = 0; core < CPU_SETSIZE; core++)
        users[core] = !is_known || CPU_ISSET(core, &own);
    if (mpi_combine(machine, users, CPU_SETSIZE, mpi.int32, mpi.sum))
        return frit_last_status();
    int64_t most = 1;
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (!is_known || CPU_ISSET(core, &own))
            most = max64(most, users[core]);
    threads_share((Sharing){.cores = (int)most, .quota = job.local_size});
    return FRIT_OK;
}

static frit_status share_machine(void) {
    MpiHandle machine = NULL;
    if (mpi_check(mpi.split(job.group, MPI_COMM_TYPE_SHARED, 0, mpi.no_info, &machine),
                  "find the ranks on this machine"))
        return frit_last_status();
    mpi.rank(machine, &job.local_rank);
    mpi.size(machine, &job.local_size);
    frit_status status = divide_cores(machine);
    mpi.free(&machine);
    return status;
}

/* Under another MPI's launcher, Open MPI takes each process for a job of its own. */
static frit_status join(void) {
    if (!launcher_serves_mpi())
        return launcher_require_alone(NULL);
    if (start_mpi() || join_group() ||
        (job.size == 1 && launcher_require_alone(library_of((void (*)(void))mpi.size))))
        return frit_last_status();
    return share_machine();
}

frit_status frit_distributed_init(void) {
    if (job.state == JOB_JOINED)
        return FRIT_OK;
    if (job.state == JOB_LEFT)
        return fail(FRIT_ERROR_DISTRIBUTED, "this rank has left the job, and cannot join again");
    job.size = job.local_size = 1;
    job.process = getpid();
    if (join())
        return frit_last_status();
    if (job.owns_mpi && on_exit(finalize_if_successful, NULL))
        return fail(FRIT_ERROR_MEMORY, "out of memory for a handler of exits");
    job.state = JOB_JOINED;
    return FRIT_OK;
}

int frit_distributed_rank(void) {
    return require_init() ? -1 : job.rank;
}

int frit_distributed_size(void) {
    return require_init() ? -1 : job.size;
}

int frit_distributed_local_rank(void) {
    return require_init() ? -1 : job.local_rank;
}

int frit_distributed_local_size(void) {
    return require_init() ? -1 : job.local_size;
}

int local_rank_or_zero(void) {
    return job.state == JOB_NOT_JOINED ? 0 : job.local_rank;
}
