/* The memory pool: reuse, the limit, and giving memory back. */
#include "handmade.h"
#include "runtime/cpu/pool.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

Test(pool, blocks_are_aligned_counted_and_reused) {
    const size_t sizes[] = {0, 1, 64, 65, 5000, 300000, 3 * MIB + 1};
    for (int i = 0; i < 7; i++) {
        Storage *block = storage_new(&cpu_device, sizes[i]);
        cr_assert_eq((uintptr_t)block->data % 64, 0);
        memset(block->data, 1, sizes[i]);
        cr_expect(memory_usage().in_use >= sizes[i] && memory_usage().in_use <= sizes[i] + 64);
        storage_release(block);
        cr_expect_eq(memory_usage().in_use, 0);
        cr_expect_eq(storage_new(&cpu_device, sizes[i]), block);
        storage_release(block);
    }
    cr_expect_eq(memory_usage().peak, 3 * MIB + 64);
}

Test(pool, reuse_wastes_under_an_eighth) {
    for (size_t size = MIB; size > 1000; size -= size / 50) {
        Storage *block = storage_new(&cpu_device, size);
        cr_assert(block->capacity >= size && block->capacity <= size + size / 8 + 64);
        storage_release(block);
    }
}

Test(pool, large_blocks_start_in_different_cache_sets) {
    Storage *blocks[8];
    for (int i = 0; i < 8; i++) {
        blocks[i] = storage_new(&cpu_device, 4 * MIB);
        cr_expect_lt((uintptr_t)blocks[i] % (2 * MIB), 4096);
        for (int j = 0; j < i; j++)
            cr_expect_neq((uintptr_t)blocks[i]->data % 4096, (uintptr_t)blocks[j]->data % 4096);
    }
    for (int i = 0; i < 8; i++)
        storage_release(blocks[i]);
}

Test(pool, the_limit_is_exact_and_idle_blocks_make_way) {
    cr_assert_eq(frit_memory_set_limit("cpu", 64000), FRIT_OK);
    storage_release(storage_new(&cpu_device, 40960 - 64));
    Storage *first = storage_new(&cpu_device, 38400);
    Storage *second = storage_new(&cpu_device, 64000 - 38400);
    cr_assert(first && second, "%s", frit_last_error());
    cr_expect_eq(memory_usage().reserved, 64000);
    EXPECT_ERROR(status_of(storage_new(&cpu_device, 64)), FRIT_ERROR_MEMORY,
                 "wanted 64 bytes, with 64000 in use and 64000 allowed");
    storage_release(second);
    second = storage_new(&cpu_device, 64);
    cr_expect(second);

    cr_assert_eq(frit_memory_set_limit("cpu", 128), FRIT_OK);
    storage_release(first);
    storage_release(second);
    cr_expect_leq(memory_usage().reserved, 128);
}

Test(pool, more_than_the_system_has_is_an_error) {
    EXPECT_ERROR(status_of(storage_new(&cpu_device, (size_t)1 << 60)), FRIT_ERROR_MEMORY,
                 "out of memory");
    EXPECT_ERROR(status_of(storage_new(&cpu_device, SIZE_MAX)), FRIT_ERROR_MEMORY, "out of memory");
    cr_expect_eq(memory_usage().reserved, 0);
}

Test(pool, idle_memory_is_bounded) {
    size_t most = 0;
    for (size_t size = MIB; size < 8 * MIB; size += 4096) { /* 8 GB in all, none of it reusable */
        storage_release(storage_new(&cpu_device, size));
        most = memory_usage().reserved > most ? memory_usage().reserved : most;
    }
    cr_expect_leq(most, (32 + 3 * 8) * MIB);
}

Test(pool, release_unmaps_what_is_idle) {
    Storage *kept = storage_new(&cpu_device, 64);
    Storage *block = storage_new(&cpu_device, 8 * MIB);
    char *page = (char *)block - (uintptr_t)block % (uintptr_t)sysconf(_SC_PAGESIZE);
    storage_release(block);
    cr_expect_eq(msync(page, 8 * MIB, MS_ASYNC), 0);
    cr_assert_eq(frit_memory_release("cpu"), FRIT_OK);
    cr_expect_eq(msync(page, 8 * MIB, MS_ASYNC), -1);
    cr_expect_eq(memory_usage().reserved, 64);
    storage_release(kept);
}

Test(pool, the_default_limit_comes_from_the_environment) {
    setenv("FRIT_MEMORY_LIMIT", "lots", 1);
    EXPECT_ERROR(status_of(storage_new(&cpu_device, 1)), FRIT_ERROR_VALUE,
                 "FRIT_MEMORY_LIMIT is \"lots\"");
    EXPECT_ERROR(frit_memory_set_limit("cpu", 0), FRIT_ERROR_VALUE, "FRIT_MEMORY_LIMIT");
    setenv("FRIT_MEMORY_LIMIT", "1KiB", 1);
    EXPECT_ERROR(status_of(storage_new(&cpu_device, 1025)), FRIT_ERROR_MEMORY, "1024 allowed");
    cr_assert_eq(frit_memory_set_limit("cpu", MIB), FRIT_OK);
    storage_release(storage_new(&cpu_device, 2048));
    cr_expect_eq(memory_usage().reserved, 2048);
    cr_assert_eq(frit_memory_set_limit("cpu", 0), FRIT_OK);
    cr_expect_eq(memory_usage().reserved, 0);
}

Test(pool, other_devices_are_refused) {
    frit_memory_usage usage;
    EXPECT_ERROR(frit_memory_stats("tpu", &usage), FRIT_ERROR_VALUE, "\"tpu\"");
    EXPECT_ERROR(frit_memory_stats("cpu", NULL), FRIT_ERROR_VALUE, "NULL");
    EXPECT_ERROR(frit_memory_set_limit(NULL, 1), FRIT_ERROR_VALUE, "NULL");
    EXPECT_ERROR(frit_memory_release(""), FRIT_ERROR_VALUE, "no device");
}
