/* CUDA C to a CUBIN. NVRTC is declared here, so that frit builds without the toolkit. */
#include "base/integer.h"
#include "base/system/build_id.h"
#include "base/system/cuda_toolkit.h"
#include "base/system/file.h"
#include "base/system/fork.h"
#include "base/system/search.h"
#include "codegen/cuda/cuda.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

enum { NVRTC_OUT_OF_MEMORY = 1, MOST_ARCHITECTURES = 128, MOST_VERSIONS = 8 };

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

    bool was_sought;
    int major, minor; /* 0 if it is missing */
    int architecture_count;
    int architectures[MOST_ARCHITECTURES]; /* in rising order */
} Nvrtc;

static const LibrarySymbol nvrtc_symbols[] = {
    {"nvrtcVersion", offsetof(Nvrtc, version)},
    {"nvrtcGetNumSupportedArchs", offsetof(Nvrtc, count_architectures)},
    {"nvrtcGetSupportedArchs", offsetof(Nvrtc, list_architectures)},
    {"nvrtcCreateProgram", offsetof(Nvrtc, create)},
    {"nvrtcCompileProgram", offsetof(Nvrtc, compile)},
    {"nvrtcGetProgramLogSize", offsetof(Nvrtc, log_size)},
    {"nvrtcGetProgramLog", offsetof(Nvrtc, log)},
    {"nvrtcGetCUBINSize", offsetof(Nvrtc, cubin_size)},
    {"nvrtcGetCUBIN", offsetof(Nvrtc, cubin)},
    {"nvrtcGetPTXSize", offsetof(Nvrtc, ptx_size)},
    {"nvrtcGetPTX", offsetof(Nvrtc, ptx)},
    {"nvrtcDestroyProgram", offsetof(Nvrtc, destroy)}};

static bool load(Nvrtc *nvrtc, int major) {
    void *library = cuda_open_library("nvrtc", major);
    return library && !library_bind(library, nvrtc_symbols, COUNT_OF(nvrtc_symbols), nvrtc) &&
           !nvrtc->count_architectures(&nvrtc->architecture_count) &&
           nvrtc->architecture_count > 0 && nvrtc->architecture_count <= MOST_ARCHITECTURES &&
           !nvrtc->list_architectures(nvrtc->architectures) &&
           !nvrtc->version(&nvrtc->major, &nvrtc->minor);
}

/* NVRTC opens its library of built-ins by name alone, and some releases do not look in their own
 * folder. */
static void load_builtins(const Nvrtc *nvrtc) {
    const char *own = library_of((void (*)(void))nvrtc->version);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*slibnvrtc-builtins.so.%d.%d", (int)(base_name(own) - own), own,
             nvrtc->major, nvrtc->minor);
    (void)dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

/* The newest NVRTC that is older than `newer`, or NULL. The first, after NULL, is the newest that
 * the driver allows. Each is loaded on first need. */
static const Nvrtc *next_older(const Nvrtc *newer) {
    static Nvrtc versions[MOST_VERSIONS]; /* from CUDA_OLDEST_MAJOR up */
    static int count;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    fork_defer();
    pthread_mutex_lock(&lock);
    if (!count)
        count = (int)min64(cuda_usable_major() - CUDA_OLDEST_MAJOR + 1, MOST_VERSIONS);
    const Nvrtc *found = NULL;
    for (int i = (newer ? (int)(newer - versions) : count) - 1; i >= 0 && !found; i--) {
        if (!versions[i].was_sought && load(&versions[i], CUDA_OLDEST_MAJOR + i))
            load_builtins(&versions[i]);
        versions[i].was_sought = true;
        found = versions[i].major ? &versions[i] : NULL;
    }
    pthread_mutex_unlock(&lock);
    fork_allow();
    return found;
}

static const Nvrtc *newest_nvrtc(void) {
    const Nvrtc *nvrtc = next_older(NULL);
    if (!nvrtc)
        fail(FRIT_ERROR_UNSUPPORTED,
             "cannot compile for CUDA: NVRTC (libnvrtc.so.%d) was not found. Install version %d or "
             "later, but no later than the driver: from pip (nvidia-cuda-nvrtc, or "
             "nvidia-cuda-nvrtc-cu12), from conda (cuda-nvrtc), or the CUDA toolkit, named in "
             "LD_LIBRARY_PATH or CUDA_HOME.",
             cuda_usable_major(), CUDA_OLDEST_MAJOR);
    return nvrtc;
}

/* The newest that knows the architecture, or NULL. Each major version drops some old ones. */
static const Nvrtc *nvrtc_knowing(int architecture) {
    for (const Nvrtc *nvrtc = NULL; (nvrtc = next_older(nvrtc));)
        for (int i = 0; i < nvrtc->architecture_count; i++)
            if (nvrtc->architectures[i] == architecture)
                return nvrtc;
    return NULL;
}

int cuda_newest_architecture(void) {
    const Nvrtc *nvrtc = newest_nvrtc();
    return nvrtc ? nvrtc->architectures[nvrtc->architecture_count - 1] : 0;
}

const char *cuda_generator_path(void) {
    const Nvrtc *nvrtc = newest_nvrtc();
    return nvrtc ? library_of((void (*)(void))nvrtc->version) : NULL;
}

int cuda_nearest_architecture(int architecture) {
    if (nvrtc_knowing(architecture))
        return architecture;
    for (int first = architecture / 10 * 10; first > 0; first -= 10)
        if (nvrtc_knowing(first))
            return first;
    return architecture;
}

bool cuda_digest_generator(Digester *digester) {
    const Nvrtc *nvrtc = newest_nvrtc();
    if (!nvrtc)
        return false;
    digest_number(digester, nvrtc->major);
    digest_number(digester, nvrtc->minor);
    return digest_build(digester, (void (*)(void))nvrtc->compile);
}

static frit_status refuse_architecture(int architecture) {
    const Nvrtc *nvrtc = newest_nvrtc();
    if (!nvrtc)
        return FRIT_ERROR_UNSUPPORTED;
    bool needs_older = architecture < nvrtc->architectures[0] && nvrtc->major > CUDA_OLDEST_MAJOR;
    return fail(
        FRIT_ERROR_UNSUPPORTED,
        "NVRTC %d.%d cannot compile for sm_%d: it knows some from sm_%d to sm_%d%s", nvrtc->major,
        nvrtc->minor, architecture, nvrtc->architectures[0], cuda_newest_architecture(),
        needs_older ? ". Install NVRTC 12 beside it (from pip, nvidia-cuda-nvrtc-cu12)" : "");
}

static frit_status failure(int result, const char *log) {
    if (result == NVRTC_OUT_OF_MEMORY)
        return fail(FRIT_ERROR_MEMORY, "out of memory in NVRTC");
    return fail(FRIT_ERROR_INTERNAL, "NVRTC failed with error %d: %s", result, log ? log : "");
}

static int compile(const Nvrtc *nvrtc, void *program, int architecture) {
    char target[40];
    snprintf(target, sizeof target, "--gpu-architecture=sm_%d", architecture);
    const char *options[8] = {target, "--fmad=false", "--disable-warnings", "--ptxas-options=-v"};
    int count = 4;
    int version = 100 * nvrtc->major + nvrtc->minor;
    if (version >= 1204)
        options[count++] = "--minimal"; /* leaves out built-in headers that take time to parse */
    if (version >= 1209)
        options[count++] = "--no-cache"; /* which would start the driver, and leave no log */
    return nvrtc->compile(program, count, options);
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

static frit_status generate(const Nvrtc *nvrtc, Arena *arena, const char *source, int architecture,
                            Cubin *cubin) {
    void *program = NULL;
    int result = nvrtc->create(&program, source, "frit.cu", 0, NULL, NULL);
    if (result)
        return failure(result, NULL);
    result = compile(nvrtc, program, architecture);
    size_t log_size = 0;
    int log_result = fetch(arena, program, nvrtc->log_size, nvrtc->log, &cubin->log, &log_size);
    if (!result)
        result = log_result;
    if (!result)
        result =
            fetch(arena, program, nvrtc->cubin_size, nvrtc->cubin, &cubin->bytes, &cubin->size);
    if (!result)
        result = fetch(arena, program, nvrtc->ptx_size, nvrtc->ptx, &cubin->ptx, &(size_t){0});
    nvrtc->destroy(&program);
    return result ? failure(result, cubin->log) : FRIT_OK;
}

frit_status cuda_compile(Arena *arena, const char *source, int architecture, Cubin *cubin) {
    *cubin = (Cubin){0};
    const Nvrtc *nvrtc = nvrtc_knowing(architecture);
    if (!nvrtc)
        return refuse_architecture(architecture);
    fork_defer();
    frit_status status = generate(nvrtc, arena, source, architecture, cubin);
    fork_allow();
    return status;
}
