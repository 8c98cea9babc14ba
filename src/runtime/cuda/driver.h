/* The CUDA driver, opened at run time. */
#ifndef FRIT_RUNTIME_CUDA_DRIVER_H
#define FRIT_RUNTIME_CUDA_DRIVER_H

#include "base/system/search.h"
#include "runtime/cuda/api.h"

#include <frit/core.h>

typedef struct Driver {
#define CALL(field, symbol, parameters) CUresult(*field) parameters; // NOLINT(*-macro-parentheses)
#include "runtime/cuda/driver.def"
#undef CALL
    int version;
    int devices; /* at least one */
} Driver;

/* Valid once driver_open has succeeded. */
extern Driver driver;

/* Opens and starts the driver, the first time. Fails with what is missing, or after a fork. */
frit_status driver_open(void);

/* Whether this process was forked from one that had started the driver. It may then make no call
 * to the driver, and must leave the devices' locks alone. */
bool driver_is_inherited(void);

/* Turns a result into a status, with a message that starts "CUDA failed to " and `action`. */
frit_status driver_check(CUresult result, const char *action);

/* Storage keeps a device's address as a pointer, which the host never follows. */
static inline CUdeviceptr address_of(const void *pointer) {
    return (uintptr_t)pointer;
}

static inline void *pointer_to(CUdeviceptr address) {
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

#endif
