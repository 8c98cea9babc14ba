/* The map of memory that devices can reach. */
#ifndef FRIT_TESTS_STANDIN_MEMORY_H
#define FRIT_TESTS_STANDIN_MEMORY_H

#include "driver/driver.h"

/* Physical memory. Each page is poisoned when it is first used, so a large block costs nothing. */
typedef struct Storage {
    char *host;
    size_t bytes;
    int device; /* whose memory it counts against, or -1 */
    int references;
    bool *poisoned; /* by page */
} Storage;

typedef enum RegionKind { ALLOCATED, MAPPED, PINNED, MODULE_DATA } RegionKind;

typedef struct Region {
    RegionKind kind;
    uint64_t start, bytes;
    Storage *storage;
    unsigned readers, writers; /* masks of devices */
} Region;

/* With one reference. NULL if the device is out of memory. */
Storage *storage_new(int device, size_t bytes);
void storage_release(Storage *storage);

/* A region takes over one reference to its storage. */
void region_add(Region region);
void region_remove(Region *region);
/* NULL if there is none. Valid until a region is added or removed. */
Region *region_at(uint64_t address);
bool any_region_overlaps(uint64_t start, uint64_t bytes);

#endif
