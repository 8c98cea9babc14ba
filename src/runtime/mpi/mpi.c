/* Finds Open MPI, and words its errors. */
#include "base/error.h"
#include "base/integer.h"
#include "base/system/search.h"
#include "runtime/mpi/job.h"

#include <dlfcn.h>
#include <stdlib.h>

Mpi mpi;

static const LibrarySymbol symbols[] = {
#define HANDLE(field, symbol) {#symbol, offsetof(Mpi, field)},
#define CALL(field, symbol, parameters) HANDLE(field, symbol)
#include "runtime/mpi/mpi.def"
#undef CALL
#undef HANDLE
};

static const LibrarySymbol extensions[] = {
    {"MPIX_Query_cuda_support", offsetof(Mpi, query_cuda)},
    {"opal_built_with_cuda_support", offsetof(Mpi, is_built_for_cuda)},
    {"opal_cuda_support", offsetof(Mpi, is_cuda_on)},
};

/* The library is global because its plug-ins need that. Symbols are sought in the whole process,
 * since a host that links MPI has its own copies of the handles, and profilers wrap the calls.
 * From version 5 on, mpirun says where its own library is. */
frit_status mpi_open(void) {
    if (!dlsym(RTLD_DEFAULT, "ompi_mpi_comm_world") &&
        !search_library("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL, getenv("OMPI_LIBDIR_LOC")))
        return fail(FRIT_ERROR_UNSUPPORTED,
                    "this process is a rank of an MPI job, but Open MPI cannot be loaded (%s); "
                    "install it, or put its folder in LD_LIBRARY_PATH",
                    dlerror());
    const char *missing = library_bind(RTLD_DEFAULT, symbols, COUNT_OF(symbols), &mpi);
    if (missing)
        return fail(FRIT_ERROR_UNSUPPORTED, "the MPI library lacks %s; frit needs Open MPI",
                    missing);
    (void)library_bind(RTLD_DEFAULT, extensions, COUNT_OF(extensions), &mpi);
    return FRIT_OK;
}

/* Before version 5, the query tells only how the library was built. conda-forge's is built for
 * CUDA, and then has that turned off. */
bool mpi_takes_cuda(void) {
    bool is_off =
        mpi.is_built_for_cuda && *mpi.is_built_for_cuda && mpi.is_cuda_on && !*mpi.is_cuda_on;
    return mpi.query_cuda && mpi.query_cuda() && !is_off;
}

frit_status mpi_check(int code, const char *action) {
    char text[MPI_MAX_ERROR_STRING] = "";
    if (!code)
        return FRIT_OK;
    mpi.error_string(code, text, &(int){0});
    return fail(FRIT_ERROR_DISTRIBUTED, "MPI failed to %s: %s", action, text);
}

frit_status mpi_combine(MpiHandle group, void *data, int count, MpiHandle type, MpiHandle op) {
    const void *in_place = (void *)1; // NOLINT(performance-no-int-to-ptr)
    return mpi_check(mpi.all_reduce(in_place, data, count, type, op, group), "combine arrays");
}
