/* What the devices say about themselves. */
#include "driver/driver.h"

#include <stdio.h>

bool is_device(int device) {
    return device >= 0 && device < settings.devices && device < MAX_DEVICES;
}

int architecture_of(int device) {
    enum { NEWEST = CUDA_VERSION >= 12090 ? 121 : CUDA_VERSION >= 12080 ? 120 : 90 };
    static const int architectures[] = {90, 75, NEWEST};
    return settings.architecture ? (int)settings.architecture
                                 : architectures[device % LENGTH(architectures)];
}

int multiprocessors_of(int device) {
    if (settings.multiprocessors)
        return (int)settings.multiprocessors;
    return architecture_of(device) < 80 ? 40 : 132;
}

int most_shared_bytes(int device) {
    int architecture = architecture_of(device);
    if (architecture == 90 || architecture == 100)
        return 227 * 1024;
    return 1024 * (architecture < 80 ? 64 : architecture == 80 ? 163 : 99);
}

static CUresult check_device(CUdevice device) {
    return is_device(device) ? CUDA_SUCCESS
                             : refuse(CUDA_ERROR_INVALID_DEVICE, "there is no device %d", device);
}

CUresult cuDeviceGetCount(int *count) {
    ENTER(0);
    *count = settings.devices < MAX_DEVICES ? (int)settings.devices : MAX_DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER(0);
    *device = ordinal;
    return is_device(ordinal) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int bytes, CUdevice device) {
    ENTER(0);
    (void)snprintf(name, (size_t)bytes, "Stand-in, not a GPU");
    return check_device(device);
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    ENTER(0);
    *bytes = (size_t)settings.memory;
    return check_device(device);
}

static int attribute_of(CUdevice device, CUdevice_attribute attribute) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return architecture_of(device) / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        return architecture_of(device) % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return multiprocessors_of(device);
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH:
        return settings.cooperative != 0;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        return most_shared_bytes(device);
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
        return settings.virtual_memory != 0;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
        return 1;
    default:
        return -1;
    }
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    ENTER(0);
    if (check_device(device))
        return CUDA_ERROR_INVALID_DEVICE;
    *value = attribute_of(device, attribute);
    return *value < 0 ? refuse(CUDA_ERROR_NOT_SUPPORTED, "unknown attribute %d", attribute)
                      : CUDA_SUCCESS;
}
