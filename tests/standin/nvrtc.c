/* A libnvrtc that forwards to the real one, and appends to each CUBIN the PTX it was made from. */
#include "cubin.h"

#include <dlfcn.h>
#include <nvrtc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *real_function(const char *name) {
    void *library = dlopen(REAL_NVRTC, RTLD_NOW);
    void *function = library ? dlsym(library, name) : NULL;
    if (!function) {
        (void)fprintf(stderr, "stand-in NVRTC: %s\n", dlerror());
        abort();
    }
    return function;
}

#define REAL(name) (__extension__(__typeof__(&name)) real_function(#name))

#define FORWARD(name, parameters, ...)  \
    nvrtcResult name parameters {       \
        return REAL(name)(__VA_ARGS__); \
    }

/* clang-format off */
FORWARD(nvrtcVersion, (int *major, int *minor), major, minor)
FORWARD(nvrtcGetNumSupportedArchs, (int *count), count)
FORWARD(nvrtcGetSupportedArchs, (int *architectures), architectures)
FORWARD(nvrtcCreateProgram, (nvrtcProgram *program, const char *source, const char *name, int count,
                             const char *const *headers, const char *const *header_names),
        program, source, name, count, headers, header_names)
FORWARD(nvrtcDestroyProgram, (nvrtcProgram *program), program)
FORWARD(nvrtcCompileProgram, (nvrtcProgram program, int count, const char *const *options),
        program, count, options)
FORWARD(nvrtcGetProgramLogSize, (nvrtcProgram program, size_t *bytes), program, bytes)
FORWARD(nvrtcGetProgramLog, (nvrtcProgram program, char *log), program, log)
FORWARD(nvrtcGetPTXSize, (nvrtcProgram program, size_t *bytes), program, bytes)
FORWARD(nvrtcGetPTX, (nvrtcProgram program, char *ptx), program, ptx)
/* clang-format on */

const char *nvrtcGetErrorString(nvrtcResult result) {
    return REAL(nvrtcGetErrorString)(result);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *bytes) {
    size_t ptx_bytes = 0;
    nvrtcResult result = REAL(nvrtcGetCUBINSize)(program, bytes);
    if (result == NVRTC_SUCCESS && *bytes)
        result = nvrtcGetPTXSize(program, &ptx_bytes);
    *bytes += ptx_bytes;
    return result;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *cubin) {
    size_t bytes = 0;
    nvrtcResult result = REAL(nvrtcGetCUBINSize)(program, &bytes);
    if (result || !bytes || (result = REAL(nvrtcGetCUBIN)(program, cubin)))
        return result;
    uint32_t offset = (uint32_t)bytes;
    memcpy(cubin + PTX_OFFSET_AT, &offset, sizeof offset);
    return nvrtcGetPTX(program, cubin + offset);
}
