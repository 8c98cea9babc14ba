/* A device: what the CPU and a GPU have in common, and the functions by which they differ. */
#ifndef FRIT_RUNTIME_DEVICE_H
#define FRIT_RUNTIME_DEVICE_H

#include "runtime/storage.h"

#include <frit/buffer.h>
#include <frit/resources.h>

struct Call;

/* The figures of a device's pool, guarded by that pool's lock. */
typedef struct Account {
    frit_memory_usage usage;
    size_t limit; /* 0 until the default has been read; SIZE_MAX for none */
} Account;

/* Devices are never freed. */
typedef struct Device {
    const struct DeviceKind *kind;
    char name[24];
    size_t total_bytes;
    Account account;
} Device;

/* The stream on which other code may be reading memory that was lent. */
typedef enum Reader { READER_NONE, READER_LEGACY_STREAM, READER_OTHER_STREAM } Reader;

/* For a device whose work is queued, and may fail after its call has returned. */
typedef struct DeviceQueue {
    frit_status (*stream)(Device *device, intptr_t *stream);
    frit_status (*synchronize)(Device *device);
    /* Waits until neither of the buffer's outcomes is pending. */
    frit_status (*settle)(Device *device, const frit_buffer *buffer);
    /* Settles, and reports a failure that left the buffer invalid or kept it from changing. */
    frit_status (*verify)(const frit_buffer *buffer);
    /* Checks memory that is being borrowed, and makes later work wait for the lender's stream. */
    frit_status (*accept)(const frit_buffer *borrowed, intptr_t stream);
    /* Makes a borrower's stream wait for the work so far, and later work wait for the borrower. */
    frit_status (*lend)(Device *device, intptr_t stream);
    void (*take_back)(Device *device, Reader reader);
} DeviceQueue;

/* All of these are thread-safe. What they copy is never empty. */
typedef struct DeviceKind {
    size_t array_alignment; /* that compiled code expects of an array of at least this size */

    Storage *(*allocate)(Device *device, size_t bytes);
    void (*free)(Storage *storage); /* its own, or borrowed */

    /* From host memory, or zeros for NULL; to host memory; and within the device. Sources have any
     * layout, and targets are row-major. */
    frit_status (*write)(Storage *target, const void *data, size_t bytes);
    frit_status (*read)(void *data, const frit_buffer *source);
    frit_status (*copy)(Storage *target, const frit_buffer *source);

    frit_status (*execute)(struct Call *call);

    frit_status (*memory_stats)(Device *device, frit_memory_usage *usage);
    frit_status (*memory_set_limit)(Device *device, size_t bytes);
    frit_status (*memory_release)(Device *device);

    const DeviceQueue *queue; /* NULL if work is done by the time its call returns */
} DeviceKind;

extern Device cpu_device;

/* These return NULL with an error for a device that cannot be used. `who` prefixes bad names. */
Device *device_named(const char *who, const char *name);
Device *cuda_device(int ordinal);
Device *cuda_own_device(void); /* "cuda": the ranks on a machine take its GPUs in turn */

/* Reads the default limit, if none has been set. */
frit_status account_open(Device *device);

/* Fails with FRIT_ERROR_MEMORY and the figures, and returns NULL. */
void *account_refuse(const Device *device, size_t wanted, bool is_over_limit);

static inline void account_take(Account *account, size_t bytes) {
    account->usage.in_use += bytes;
    if (account->usage.in_use > account->usage.peak)
        account->usage.peak = account->usage.in_use;
}

#endif
