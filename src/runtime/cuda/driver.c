/* Finds and starts NVIDIA's driver, and words its errors. */
#include "runtime/cuda/driver.h"

#include "base/error.h"
#include "base/integer.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum { OLDEST_DRIVER = 12000 };

Driver driver;

static const LibrarySymbol driver_symbols[] = {
#define CALL(field, symbol, parameters) {#symbol, offsetof(Driver, field)},
#include "runtime/cuda/driver.def"
#undef CALL
};

static char obstacle[ERROR_CAPACITY / 2]; /* why the driver cannot be used, or empty */
static atomic_bool is_started;
static bool is_inherited;

static void note_fork(void) {
    is_inherited = is_started;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}

bool driver_is_inherited(void) {
    return is_inherited;
}

typedef struct ResultText {
    char chars[256];
} ResultText;

static ResultText result_text(CUresult result) {
    const char *name = NULL;
    const char *meaning = NULL;
    ResultText text;
    if (driver.get_error_name(result, &name) || driver.get_error_string(result, &meaning))
        snprintf(text.chars, sizeof text.chars, "error %d", (int)result);
    else
        snprintf(text.chars, sizeof text.chars, "%s (%s)", meaning, name);
    return text;
}

frit_status driver_check(CUresult result, const char *action) {
    if (result == CUDA_SUCCESS)
        return FRIT_OK;
    return fail(result == CUDA_ERROR_OUT_OF_MEMORY ? FRIT_ERROR_MEMORY : FRIT_ERROR_DEVICE,
                "CUDA failed to %s: %s", action, result_text(result).chars);
}

static bool bind_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        snprintf(obstacle, sizeof obstacle, "NVIDIA's driver could not be loaded (%s)", dlerror());
        return false;
    }
    const char *missing = library_bind(library, driver_symbols, COUNT_OF(driver_symbols), &driver);
    if (driver.get_version && !driver.get_version(&driver.version) &&
        driver.version < OLDEST_DRIVER)
        snprintf(obstacle, sizeof obstacle,
                 "NVIDIA's driver supports CUDA %d.%d, but frit needs 12.0 or later",
                 driver.version / 1000, driver.version % 1000 / 10);
    else if (missing)
        snprintf(obstacle, sizeof obstacle, "NVIDIA's driver, libcuda.so.1, lacks %s", missing);
    return !*obstacle;
}

static void start_driver(void) {
    if (!bind_driver())
        return;
    is_started = true;
    CUresult result = driver.init(0);
    if (!result)
        result = driver.device_count(&driver.devices);
    if (result)
        snprintf(obstacle, sizeof obstacle, "NVIDIA's driver did not start: %s",
                 result_text(result).chars);
    else if (driver.devices < 1)
        snprintf(obstacle, sizeof obstacle, "NVIDIA's driver finds no GPU");
    is_started = !*obstacle;
}

frit_status driver_open(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!is_inherited && !pthread_once(&once, start_driver) && !*obstacle)
        return FRIT_OK;
    return fail(FRIT_ERROR_UNSUPPORTED, "CUDA is not available: %s",
                is_inherited ? "this process was forked after its parent had started CUDA; start "
                               "it by exec instead, as Python's \"spawn\" method does"
                             : obstacle);
}
