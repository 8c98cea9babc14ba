/* CUDA C to a CUBIN. NVRTC is declared here, so that frit builds without the toolkit. */
#include "base/build_id.h"
#include "base/cuda_toolkit.h"
#include "codegen/cuda/cuda.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { NVRTC_OUT_OF_MEMORY = 1, MOST_ARCHITECTURES = 128 };

/* Each returns 0 for success. */
typedef struct Nvrtc {
    int (*version)(int *major, int *minor);
    int (*count_architectures)(int *count);
    int (*list_architectures)(int *architectures);
    int (*create)(void **program, const char *source, const char *name, int header_count,
                  const char *const *headers, const char *const *header_names);
    int (*compile)(void *program, int option_count, const char *const *options);
    int (*log_size)(void *program, size_t *size);
    int (*log)(void *program, char *log);
    int (*cubin_size)(void *program, size_t *size);
    int (*cubin)(void *program, char *cubin);
    int (*ptx_size)(void *program, size_t *size);
    int (*ptx)(void *program, char *ptx);
    int (*destroy)(void **program);

    int major, minor; /* 0 if it is missing */
    int architecture_count;
    int architectures[MOST_ARCHITECTURES]; /* in rising order */
} Nvrtc;

static Nvrtc nvrtc;

static bool find(void *library, const char *name, void *function) {
    void *address = dlsym(library, name);
    memcpy(function, (void *)&address, sizeof address);
    return address != NULL;
}

static bool load(int major) {
    void *library = cuda_open_library("nvrtc", major);
    return library && find(library, "nvrtcVersion", (void *)&nvrtc.version) &&
           find(library, "nvrtcGetNumSupportedArchs", (void *)&nvrtc.count_architectures) &&
           find(library, "nvrtcGetSupportedArchs", (void *)&nvrtc.list_architectures) &&
           find(library, "nvrtcCreateProgram", (void *)&nvrtc.create) &&
           find(library, "nvrtcCompileProgram", (void *)&nvrtc.compile) &&
           find(library, "nvrtcGetProgramLogSize", (void *)&nvrtc.log_size) &&
           find(library, "nvrtcGetProgramLog", (void *)&nvrtc.log) &&
           find(library, "nvrtcGetCUBINSize", (void *)&nvrtc.cubin_size) &&
           find(library, "nvrtcGetCUBIN", (void *)&nvrtc.cubin) &&
           find(library, "nvrtcGetPTXSize", (void *)&nvrtc.ptx_size) &&
           find(library, "nvrtcGetPTX", (void *)&nvrtc.ptx) &&
           find(library, "nvrtcDestroyProgram", (void *)&nvrtc.destroy) &&
           !nvrtc.count_architectures(&nvrtc.architecture_count) && nvrtc.architecture_count > 0 &&
           nvrtc.architecture_count <= MOST_ARCHITECTURES &&
           !nvrtc.list_architectures(nvrtc.architectures) &&
           !nvrtc.version(&nvrtc.major, &nvrtc.minor);
}

static void load_best(void) {
    for (int major = cuda_usable_major(); major >= CUDA_OLDEST_MAJOR && !load(major); major--)
        continue;
}

static frit_status open_nvrtc(void) {
    static pthread_once_t opened = PTHREAD_ONCE_INIT;
    pthread_once(&opened, load_best);
    if (nvrtc.major)
        return FRIT_OK;
    return fail(FRIT_ERROR_UNSUPPORTED,
                "cannot compile for CUDA: NVRTC (libnvrtc.so.%d) was not found. Install the CUDA "
                "toolkit, of version %d or later but no later than the driver, and put it in "
                "LD_LIBRARY_PATH or CUDA_HOME.",
                cuda_usable_major(), CUDA_OLDEST_MAJOR);
}

int cuda_newest_architecture(void) {
    return open_nvrtc() ? 0 : nvrtc.architectures[nvrtc.architecture_count - 1];
}

bool cuda_digest_generator(Digester *digester) {
    if (open_nvrtc())
        return false;
    digest_number(digester, nvrtc.major);
    digest_number(digester, nvrtc.minor);
    return digest_build(digester, (void (*)(void))nvrtc.compile);
}

static frit_status check_architecture(int architecture) {
    for (int i = 0; i < nvrtc.architecture_count; i++)
        if (nvrtc.architectures[i] == architecture)
            return FRIT_OK;
    return fail(FRIT_ERROR_UNSUPPORTED,
                "NVRTC %d.%d cannot compile for sm_%d: it knows some from sm_%d to sm_%d",
                nvrtc.major, nvrtc.minor, architecture, nvrtc.architectures[0],
                cuda_newest_architecture());
}

static frit_status failure(int result, const char *log) {
    if (result == NVRTC_OUT_OF_MEMORY)
        return fail(FRIT_ERROR_MEMORY, "out of memory in NVRTC");
    return fail(FRIT_ERROR_INTERNAL, "NVRTC failed with error %d: %s", result, log ? log : "");
}

static bool is_at_least(int major, int minor) {
    return nvrtc.major > major || (nvrtc.major == major && nvrtc.minor >= minor);
}

static int compile(void *program, int architecture) {
    char target[40];
    snprintf(target, sizeof target, "--gpu-architecture=sm_%d", architecture);
    const char *options[8] = {target, "--fmad=false", "--disable-warnings", "--ptxas-options=-v"};
    int count = 4;
    if (is_at_least(12, 4))
        options[count++] = "--minimal"; /* leaves out built-in headers that take time to parse */
    if (is_at_least(12, 9))
        options[count++] = "--no-cache"; /* which would start the driver, and leave no log */
    return nvrtc.compile(program, count, options);
}

static int fetch(Arena *arena, void *program, int (*measure)(void *, size_t *),
                 int (*copy)(void *, char *), char **bytes, size_t *size) {
    int result = measure(program, size);
    if (result)
        return result;
    /* The program must be destroyed, so a failure may not leave the arena_run from here. */
    jmp_buf *escape = arena->escape;
    arena->escape = NULL;
    *bytes = NEW_ARRAY(arena, char, *size + 1);
    arena->escape = escape;
    return *bytes ? copy(program, *bytes) : NVRTC_OUT_OF_MEMORY;
}

frit_status cuda_compile(Arena *arena, const char *source, int architecture, Cubin *cubin) {
    *cubin = (Cubin){0};
    if (open_nvrtc() || check_architecture(architecture))
        return FRIT_ERROR_UNSUPPORTED;
    void *program = NULL;
    int result = nvrtc.create(&program, source, "frit.cu", 0, NULL, NULL);
    if (result)
        return failure(result, NULL);
    result = compile(program, architecture);
    size_t log_size = 0;
    int log_result = fetch(arena, program, nvrtc.log_size, nvrtc.log, &cubin->log, &log_size);
    if (!result)
        result = log_result ? log_result
                            : fetch(arena, program, nvrtc.cubin_size, nvrtc.cubin, &cubin->bytes,
                                    &cubin->size);
    if (!result)
        result = fetch(arena, program, nvrtc.ptx_size, nvrtc.ptx, &cubin->ptx, &(size_t){0});
    nvrtc.destroy(&program);
    return result ? failure(result, cubin->log) : FRIT_OK;
}
