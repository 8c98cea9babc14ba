/* The names of CUDA targets, and what is assumed of each. */
#include "base/error.h"
#include "jit/options.h"
#include "runtime/cuda/properties.h"

#include <stdlib.h>
#include <string.h>

enum { OLDEST_ARCHITECTURE = 50, TURING = 75, HOPPER = 90 };

static const char architecture_prefix[] = "cuda:sm_";

static bool names_architecture(const char *name) {
    return strncmp(name, architecture_prefix, strlen(architecture_prefix)) == 0;
}

bool targets_architecture(const Options *options) {
    return names_architecture(options->target_name);
}

static frit_status read_architecture(const char *name, int *architecture) {
    const char *digits = name + strlen(architecture_prefix);
    size_t length = strspn(digits, "0123456789");
    *architecture = length <= 3 ? (int)strtol(digits, NULL, 10) : 0;
    if (digits[length] || *architecture < OLDEST_ARCHITECTURE)
        return fail(FRIT_ERROR_VALUE,
                    "unknown target \"%s\": an architecture is named as in cuda:sm_90", name);
    return FRIT_OK;
}

frit_status cuda_target(const char *name, GpuTarget *target, int *ordinal) {
    CudaProperties properties = {0};
    if (names_architecture(name) ? read_architecture(name, &properties.architecture)
                                 : cuda_properties(name, &properties))
        return frit_last_status();
    *target = (GpuTarget){
        .architecture = properties.architecture,
        /* Two for each multiprocessor of a large card. Work with few results, such as a sum of a
         * million elements, is split until it has about this many blocks, or the card would idle.
         */
        .busy_blocks = 256,
        /* cuBLASLt takes one launch, and its epilogue another. That pays from about 10 microseconds
         * of work, so a product of 1024 cubed goes to it, and one of 256 cubed stays fused. */
        .library_side = 128,
        .library_flops = 5e8,
        .has_library =
            properties.architecture < TURING ? cuda_has_blas_before_turing : cuda_has_blas,
        /* A block's threads take four points each in about the time of a barrier among blocks. So
         * a loop over a state this small runs in one block, which needs no such barrier. */
        .block_points = 1024,
        /* Bounds the one kernel that holds a whole loop. The host launches a longer body's. */
        .loop_kernels = 400,
        .overlaps_launches = properties.architecture >= HOPPER};
    *ordinal = properties.ordinal;
    return FRIT_OK;
}
