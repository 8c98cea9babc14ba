/* The pool of CPU memory. What is given back is kept for reuse, so that a steady run of calls asks
 * the system for nothing. These serve the CPU's DeviceKind. */
#ifndef FRIT_RUNTIME_CPU_POOL_H
#define FRIT_RUNTIME_CPU_POOL_H

#include "runtime/device.h"

enum { POOL_ALIGNMENT = 64 };

Storage *pool_allocate(Device *device, size_t bytes);
void pool_free(Storage *storage);

frit_status pool_stats(Device *device, frit_memory_usage *usage);
frit_status pool_set_limit(Device *device, size_t bytes);
frit_status pool_release(Device *device);

#endif
