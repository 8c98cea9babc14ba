#include "jit/cuda_target.h"

#include "base/error.h"
#include "runtime/cuda/properties.h"

#include <stdlib.h>
#include <string.h>

enum { OLDEST_ARCHITECTURE = 50, TURING = 75, HOPPER = 90 };

static frit_status read_architecture(const char *name, const char *digits, int *architecture) {
    size_t length = strspn(digits, "0123456789");
    *architecture = length <= 3 ? (int)strtol(digits, NULL, 10) : 0;
    if (digits[length] || *architecture < OLDEST_ARCHITECTURE)
        return fail(FRIT_ERROR_VALUE,
                    "unknown target \"%s\": an architecture is named as in cuda:sm_90", name);
    return FRIT_OK;
}

frit_status cuda_target(const char *name, GpuTarget *target, int *ordinal) {
    static const char prefix[] = ARCHITECTURE_PREFIX;
    CudaProperties properties = {0};
    frit_status status =
        strncmp(name, prefix, strlen(prefix)) == 0
            ? read_architecture(name, name + strlen(prefix), &properties.architecture)
            : cuda_properties(name, &properties);
    if (status)
        return status;
    /* Two blocks for each multiprocessor of a large card. A library's product pays for its own
     * launch and that of its epilogue from about 10 microseconds of work. A block's threads take
     * four points each in about the time of a barrier among blocks. */
    *target =
        (GpuTarget){.architecture = properties.architecture,
                    .busy_blocks = 256,
                    .library_side = 128,
                    .library_flops = 5e8,
                    .has_library = properties.architecture < TURING ? cuda_has_blas_before_turing
                                                                    : cuda_has_blas,
                    .block_points = 1024,
                    .loop_kernels = 400,
                    .overlaps_launches = properties.architecture >= HOPPER};
    *ordinal = properties.ordinal;
    return FRIT_OK;
}
