#include "support/guarded.h"

#include "base/integer.h"

#include <criterion/criterion.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A run of canaries is a huge float, so a stray read that reaches a result shows too. */
enum { CANARY = 0x7e, GUARD_BYTES = 1 << 20 };

Guarded guarded_new(size_t bytes, size_t alignment, bool at_end, unsigned char poison) {
    size_t page_bytes = (size_t)round_up((int64_t)bytes, sysconf(_SC_PAGESIZE));
    unsigned char *mapping = mmap(NULL, GUARD_BYTES + page_bytes + GUARD_BYTES, PROT_NONE,
                                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED ||
        mprotect(mapping + GUARD_BYTES, page_bytes, PROT_READ | PROT_WRITE))
        cr_assert_fail("cannot map %zu bytes", bytes);
    Guarded guarded = {.bytes = bytes, .pages = mapping + GUARD_BYTES, .page_bytes = page_bytes};
    guarded.data = guarded.pages + (at_end ? (page_bytes - bytes) & ~(alignment - 1) : 0);
    memset(guarded.pages, CANARY, page_bytes);
    memset(guarded.data, poison, bytes);
    return guarded;
}

static bool all_canaries(const unsigned char *start, const unsigned char *end) {
    while (start < end && *start == CANARY)
        start++;
    return start == end;
}

bool guarded_intact(const Guarded *guarded) {
    return all_canaries(guarded->pages, guarded->data) &&
           all_canaries(guarded->data + guarded->bytes, guarded->pages + guarded->page_bytes);
}

void guarded_free(Guarded *guarded) {
    munmap(guarded->pages - GUARD_BYTES, GUARD_BYTES + guarded->page_bytes + GUARD_BYTES);
}
