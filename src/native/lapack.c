/* Opens LAPACK, and keeps frit's calls of it in order.
 *
 * OpenBLAS has one thread setting for the process, which decides the bits of a result, and the host
 * may use the same library. So calls pass through a gate, which sets the number for those inside
 * and puts the host's back when the last has left. Calls on one thread may be inside together. */
#include "native/lapack.h"

#include "base/error.h"
#include "base/system/float_mode.h"
#include "base/system/search.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    TYPE_COUNT = 4,      /* s, d, c and z */
    MOST_ARGUMENTS = 24, /* with the length that Fortran takes for each string */
    MOST_CALLERS = 32,   /* OpenBLAS has memory for a fixed number, of at least 50 */
};

typedef enum Threading { THREADING_NONE, THREADING_OWN, THREADING_OPENMP } Threading;

#define EIGHT_POINTERS                                                                  \
    const void *, const void *, const void *, const void *, const void *, const void *, \
        const void *, const void *
/* Arguments past a function's own do no harm. */
typedef void Fortran(EIGHT_POINTERS, EIGHT_POINTERS, EIGHT_POINTERS);

typedef struct Lapack {
    void *library;
    const char *prefix, *suffix; /* of its symbols */
    bool has_wide_integers;
    Fortran *functions[LAPACK_COUNT][TYPE_COUNT];
    Threading threading;      /* of OpenBLAS, as its get_parallel has it */
    int (*get_threads)(void); /* NULL for any other library */
    void (*set_threads)(int);
} Lapack;

#define LAPACK_ROW(name, complex_name, has_info) {{#name, #complex_name}, has_info},
static const struct {
    const char *names[2];
    bool has_info;
} signatures[] = {LAPACK_FUNCTIONS(LAPACK_ROW)};

static _Atomic(const Lapack *) opened;

/* ---- The gate ---- */

/* Its locks spin before they sleep, since a batch of side 13 takes them every microsecond. */
static struct {
    pthread_mutex_t queue; /* held by the one that waits, so that others cannot overtake it */
    pthread_mutex_t lock;
    pthread_cond_t has_room;
    int callers, room;
    int host_threads;
} gate = {PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
          .has_room = PTHREAD_COND_INITIALIZER};

static void wait_for_room(int room) {
    pthread_mutex_lock(&gate.queue);
    pthread_mutex_lock(&gate.lock);
    while (gate.callers && (gate.callers >= room || gate.callers >= gate.room))
        pthread_cond_wait(&gate.has_room, &gate.lock);
    gate.room = room;
}

static void let_next_wait(void) {
    pthread_mutex_unlock(&gate.lock);
    pthread_mutex_unlock(&gate.queue);
}

/* Returns the former number. A thread that this starts would keep the mode of the call. */
static int swap_threads(const Lapack *lapack, int threads) {
    int former = lapack->get_threads();
    if (former != threads) {
        FloatMode mode = float_mode_enter(false);
        lapack->set_threads(threads);
        float_mode_restore(mode);
    }
    return former;
}

/* An OpenBLAS that was built without threads may have no locks either. */
static void enter(const Lapack *lapack, int threads) {
    bool has_own = lapack->threading == THREADING_OWN;
    bool is_alone = has_own ? threads > 1 : lapack->get_threads && !lapack->threading;
    wait_for_room(is_alone ? 1 : MOST_CALLERS);
    if (!gate.callers++ && has_own)
        gate.host_threads = swap_threads(lapack, threads);
    let_next_wait();
}

static void leave(const Lapack *lapack) {
    pthread_mutex_lock(&gate.lock);
    if (!--gate.callers && lapack->threading == THREADING_OWN)
        swap_threads(lapack, gate.host_threads);
    pthread_cond_signal(&gate.has_room);
    pthread_mutex_unlock(&gate.lock);
}

static void wait_until_empty(void) {
    wait_for_room(1);
}

/* Registered after OpenBLAS's own handler, so a fork runs it before that one ends the threads. */
static void watch_forks(void) {
    pthread_atfork(wait_until_empty, let_next_wait, let_next_wait);
}

/* ---- Opening ---- */

/* `function` points to a pointer to a function. */
static bool bind_plain(const Lapack *lapack, const char *symbol, void *function) {
    return !library_bind(lapack->library, &(LibrarySymbol){symbol, 0}, 1, function);
}

static bool bind_named(const Lapack *lapack, const char *start, const char *end, void *function) {
    char symbol[64];
    snprintf(symbol, sizeof symbol, "%s%s%s%s", lapack->prefix, start, end, lapack->suffix);
    return bind_plain(lapack, symbol, function);
}

static bool bind_functions(Lapack *lapack) {
    void (*get_version)(int64_t *, int64_t *, int64_t *) = NULL;
    if (!bind_named(lapack, "ilaver", "_", (void *)&get_version))
        return false;
    int64_t version[] = {-1, -1, -1};
    get_version(&version[0], &version[1], &version[2]);
    lapack->has_wide_integers = version[0] > 0;
    for (int i = 0; i < LAPACK_COUNT; i++)
        for (int type = 0; type < TYPE_COUNT; type++) {
            char name[16];
            snprintf(name, sizeof name, "%c%s", "sdcz"[type], signatures[i].names[type / 2]);
            if (!bind_named(lapack, name, "_", (void *)&lapack->functions[i][type]))
                return false;
        }
    return true;
}

/* With OpenMP, the setting that counts is the calling thread's own. */
static void bind_threads(Lapack *lapack) {
    int (*get_parallel)(void) = NULL;
    if (!bind_named(lapack, "openblas_", "get_parallel", (void *)&get_parallel))
        return;
    lapack->threading = (Threading)get_parallel();
    bool is_bound =
        lapack->threading == THREADING_OPENMP
            ? bind_plain(lapack, "omp_set_num_threads", (void *)&lapack->set_threads) &&
                  bind_plain(lapack, "omp_get_max_threads", (void *)&lapack->get_threads)
            : bind_named(lapack, "openblas_", "set_num_threads", (void *)&lapack->set_threads) &&
                  bind_named(lapack, "openblas_", "get_num_threads", (void *)&lapack->get_threads);
    if (!is_bound)
        lapack->threading = THREADING_NONE;
}

/* SciPy's builds have a prefix, and those of NumPy and Julia a suffix. */
static bool try_file(const char *file, Lapack *lapack) {
    int flags = RTLD_NOW | RTLD_LOCAL;
    void *library = strchr(file, '/') ? dlopen(file, flags) : search_library(file, flags, NULL);
    for (int naming = 0; library && naming < 4; naming++) {
        *lapack = (Lapack){library, naming % 2 ? "" : "scipy_", .suffix = naming / 2 ? "64_" : ""};
        if (bind_functions(lapack)) {
            bind_threads(lapack);
            return true;
        }
    }
    return false;
}

static frit_status find(Lapack *lapack) {
    /* Julia's comes before the system's, whose calls of itself Julia's own symbols would catch. */
    static const char *const files[] = {"libscipy_openblas.so", "libopenblas64_.so.0",
                                        "libopenblas64_.so", "libopenblas.so.0", "liblapack.so.3"};
    const char *chosen = secure_getenv("FRIT_LAPACK");
    if (chosen && *chosen)
        return try_file(chosen, lapack)
                   ? FRIT_OK
                   : fail(FRIT_ERROR_UNSUPPORTED,
                          "this factorisation needs LAPACK, and FRIT_LAPACK names %s, "
                          "which is not one that can be opened",
                          chosen);
    for (size_t i = 0; i < sizeof files / sizeof *files; i++)
        if (try_file(files[i], lapack))
            return FRIT_OK;
    return fail(FRIT_ERROR_UNSUPPORTED,
                "this factorisation needs LAPACK, and neither libopenblas.so.0 nor "
                "liblapack.so.3 was found. Install scipy-openblas32 with pip, libopenblas with "
                "conda, or libopenblas0-pthread with apt");
}

/* It takes no lock that a fork could leave held. Of threads that race, the first is believed. */
frit_status lapack_open(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (opened)
        return FRIT_OK;
    Lapack *lapack = allocate_zeroed(sizeof *lapack, "LAPACK's table");
    frit_status status = lapack ? find(lapack) : FRIT_ERROR_MEMORY;
    if (!status)
        pthread_once(&once, watch_forks);
    const Lapack *none = NULL;
    if (status || !atomic_compare_exchange_strong(&opened, &none, lapack))
        free(lapack);
    return status;
}

/* ---- Calls ---- */

static int type_number(frit_dtype dtype) {
    return 2 * dtype_is(dtype, KIND_COMPLEX) + (dtype_real(dtype) == FRIT_FLOAT64);
}

/* An OpenBLAS that uses OpenMP gets one thread, since a team would hang a forked child. */
int64_t lapack_call(const NativeJob *job, LapackFunction function, const void *const *arguments,
                    size_t count) {
    const Lapack *lapack = opened;
    int64_t info = 0;
    const void *a[MOST_ARGUMENTS];
    for (size_t i = 0; i < MOST_ARGUMENTS; i++)
        a[i] = i < count ? arguments[i] : (const void *)1; /* the length of a string */
    if (signatures[function].has_info)
        a[count] = &info;
    bool has_team = lapack->threading == THREADING_OPENMP;
    int team = has_team ? swap_threads(lapack, 1) : 0;
    enter(lapack, job->threads > 1 ? (int)job->threads : 1);
    lapack->functions[function][type_number((frit_dtype)job->dtype)](
        a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13],
        a[14], a[15], a[16], a[17], a[18], a[19], a[20], a[21], a[22], a[23]);
    leave(lapack);
    if (has_team)
        swap_threads(lapack, team);
    return lapack_integer(&info, 0);
}

int64_t lapack_integer(const void *array, int64_t i) {
    int64_t wide = 0;
    int32_t narrow = 0;
    if (atomic_load(&opened)->has_wide_integers)
        memcpy(&wide, (const int64_t *)array + i, sizeof wide);
    else
        memcpy(&narrow, (const int32_t *)array + i, sizeof narrow);
    return wide + narrow;
}

SpectralScratch spectral_scratch(frit_dtype dtype, int64_t rows, int64_t columns, int squares) {
    enum { PANELS = 256, BLOCK_REFLECTOR = 8192, INTEGERS = 8, LINE = 64 };
    int64_t side = rows < columns ? rows : columns;
    SpectralScratch s = {.work_length =
                             squares * side * side + PANELS * columns + rows + BLOCK_REFLECTOR};
    int64_t lengths[] = {rows * columns, s.work_length, 2 * side,
                         dtype_is(dtype, KIND_FLOAT) ? 0 : s.work_length};
    int64_t *ends[] = {&s.work, &s.values, &s.real_work, &s.integers};
    for (int i = 0; i < 4; i++)
        *ends[i] = s.bytes += (lengths[i] * dtype_size(dtype) + LINE - 1) / LINE * LINE;
    s.bytes += INTEGERS * (side + 1) * (int64_t)sizeof(int64_t);
    return s;
}
