/* The virtual-memory calls: reserving addresses, and mapping physical memory at them. */
#include "driver/memory.h"

enum { GRANULE = 2 << 20 };

typedef struct Physical {
    Handle handle;
    Storage *storage;
} Physical;

typedef struct Reservation {
    uint64_t start, bytes;
} Reservation;

static LIST(Reservation) reservations;

/* `numbers` is the sizes and addresses of the call, combined by OR. */
static CUresult check_granular(uint64_t bytes, uint64_t numbers) {
    if (!settings.virtual_memory)
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "the device has no virtual memory");
    if (!bytes || (bytes | numbers) % GRANULE)
        return refuse(CUDA_ERROR_INVALID_VALUE, "a size or address does not fit the granularity");
    return CUDA_SUCCESS;
}

static CUresult check_properties(const CUmemAllocationProp *properties) {
    if (properties->type == CU_MEM_ALLOCATION_TYPE_PINNED && !properties->requestedHandleTypes &&
        properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
        is_device(properties->location.id) && !properties->win32HandleMetaData)
        return CUDA_SUCCESS;
    return refuse(CUDA_ERROR_INVALID_VALUE, "the properties do not name a device's memory");
}

static CUresult check_flags(unsigned long long flags) {
    return flags ? refuse(CUDA_ERROR_INVALID_VALUE, "flags and offsets must be 0") : CUDA_SUCCESS;
}

static Physical *physical_of(CUmemGenericAllocationHandle handle) {
    Physical *physical = (Physical *)(uintptr_t)handle;
    return check_handle(physical, "physical allocation") ? NULL : physical;
}

static Reservation *reservation_of(uint64_t start, uint64_t bytes) {
    for (int i = 0; i < reservations.count; i++) {
        Reservation *reservation = &reservations.items[i];
        if (reservation->start <= start && start + bytes <= reservation->start + reservation->bytes)
            return reservation;
    }
    return NULL;
}

static CUresult check_whole_mappings(uint64_t start, uint64_t bytes) {
    CUresult result = check_granular(bytes, start);
    for (uint64_t at = start; at < start + bytes && !result;) {
        const Region *region = region_at(at);
        if (!region || region->kind != MAPPED || region->start != at ||
            at + region->bytes > start + bytes)
            return refuse(CUDA_ERROR_INVALID_VALUE, "the range is not made of whole mappings");
        at += region->bytes;
    }
    return result;
}

CUresult cuMemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option) {
    ENTER(0);
    (void)option;
    *bytes = GRANULE;
    CUresult result = check_granular(GRANULE, 0);
    return result ? result : check_properties(properties);
}

/* The hint is never followed, as the manual allows. */
CUresult cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
    ENTER(NEEDS_CONTEXT | CREATES);
    CUresult result = check_granular(bytes, hint);
    if (result || (result = check_flags(flags)))
        return result;
    if (alignment & (alignment - 1))
        return refuse(CUDA_ERROR_INVALID_VALUE, "the alignment is not a power of two");
    if (bytes >> 47)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = claim_addresses(bytes, alignment > GRANULE ? alignment : GRANULE);
    APPEND(reservations, (Reservation){*address, bytes});
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
    ENTER(NEEDS_CONTEXT);
    Reservation *reservation = reservation_of(address, bytes);
    if (!reservation || reservation->bytes != bytes)
        return refuse(CUDA_ERROR_INVALID_VALUE, "the range is not a whole reservation");
    if (any_region_overlaps(address, bytes))
        return refuse(CUDA_ERROR_INVALID_VALUE, "part of the range is still mapped");
    *reservation = reservations.items[--reservations.count];
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                     const CUmemAllocationProp *properties, unsigned long long flags) {
    ENTER(NEEDS_CONTEXT | CREATES | BREAKS_CAPTURE);
    CUresult result = check_granular(bytes, 0);
    if (result || (result = check_flags(flags)) || (result = check_properties(properties)))
        return result;
    Storage *storage = storage_new(properties->location.id, bytes);
    if (!storage)
        return CUDA_ERROR_OUT_OF_MEMORY;
    Physical *physical = handle_new("physical allocation", sizeof *physical);
    physical->storage = storage;
    *handle = (uintptr_t)physical;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    ENTER(NEEDS_CONTEXT);
    Physical *physical = physical_of(handle);
    if (!physical)
        return CUDA_ERROR_INVALID_VALUE;
    storage_release(physical->storage);
    physical->handle.kind = NULL;
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
    ENTER(NEEDS_CONTEXT | CREATES | BREAKS_CAPTURE);
    CUresult result = check_granular(bytes, address);
    if (result || (result = check_flags(flags | offset)))
        return result;
    Physical *physical = physical_of(handle);
    if (!physical)
        return CUDA_ERROR_INVALID_VALUE;
    if (bytes != physical->storage->bytes)
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "a mapping must cover its whole allocation");
    if (!reservation_of(address, bytes) || any_region_overlaps(address, bytes))
        return refuse(CUDA_ERROR_INVALID_VALUE, "the range is not reserved, or is mapped already");
    physical->storage->references++;
    region_add((Region){MAPPED, address, bytes, physical->storage, 0, 0});
    return CUDA_SUCCESS;
}

/* This does not wait, so queued work that needs the memory will fault. */
CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
    ENTER(NEEDS_CONTEXT | BREAKS_CAPTURE);
    CUresult result = check_whole_mappings(address, bytes);
    for (uint64_t at = address; at < address + bytes && !result;) {
        Region *region = region_at(at);
        at += region->bytes;
        region_remove(region);
    }
    return result;
}

static void grant(Region *region, const CUmemAccessDesc *access) {
    unsigned device = 1U << access->location.id;
    bool writes = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    region->readers = access->flags ? region->readers | device : region->readers & ~device;
    region->writers = writes ? region->writers | device : region->writers & ~device;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *access,
                        size_t count) {
    ENTER(NEEDS_CONTEXT | CREATES | BREAKS_CAPTURE);
    CUresult result = check_whole_mappings(address, bytes);
    for (size_t i = 0; i < count && !result; i++) {
        if (access[i].location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
            !is_device(access[i].location.id))
            return refuse(CUDA_ERROR_INVALID_VALUE, "the location is not a device");
        for (uint64_t at = address; at < address + bytes; at += region_at(at)->bytes)
            grant(region_at(at), &access[i]);
    }
    return result;
}
