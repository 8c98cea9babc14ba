#include "runtime/mpi/mpi.h"

#include "base/error.h"
#include "base/integer.h"
#include "runtime/library.h"

#include <dlfcn.h>

Mpi mpi;

static const LibrarySymbol symbols[] = {
#define HANDLE(field, symbol) {#symbol, offsetof(Mpi, field)},
#define CALL(field, symbol, parameters) HANDLE(field, symbol)
#include "runtime/mpi/mpi.def"
#undef CALL
#undef HANDLE
};

/* The library is global because its plug-ins need that. Symbols are sought in the whole process,
 * since a host that links MPI has its own copies of the handles, and profilers wrap the calls. */
frit_status mpi_open(void) {
    static const LibrarySymbol extension = {"MPIX_Query_cuda_support", offsetof(Mpi, takes_cuda)};
    if (!dlsym(RTLD_DEFAULT, "ompi_mpi_comm_world") &&
        !dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL))
        return fail(FRIT_ERROR_UNSUPPORTED,
                    "this process is a rank of an MPI job, but Open MPI cannot be loaded (%s); "
                    "install it, or put its folder in LD_LIBRARY_PATH",
                    dlerror());
    const char *missing = library_bind(RTLD_DEFAULT, symbols, COUNT_OF(symbols), &mpi);
    if (missing)
        return fail(FRIT_ERROR_UNSUPPORTED, "the MPI library lacks %s; frit needs Open MPI",
                    missing);
    (void)library_bind(RTLD_DEFAULT, &extension, 1, &mpi);
    return FRIT_OK;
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
