#include "base/arena.h"

#include <limits.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

typedef struct ArenaChunk {
    struct ArenaChunk *previous;
    max_align_t data[];
} ArenaChunk;

struct SharedBlock {
    atomic_size_t holders;
    void (*release)(void *owner);
    void *owner;
};

typedef struct ArenaShare {
    struct ArenaShare *previous;
    SharedBlock *block;
} ArenaShare;

enum { SMALLEST_CHUNK = 8 << 10, LARGEST_CHUNK = 1 << 20, SHARED_ALIGNMENT = 64 };

static void *exhausted(Arena *arena, size_t count, size_t size) {
    fail(FRIT_ERROR_MEMORY, "out of memory: wanted %.0f bytes of working space, with %zu in use",
         (double)count * (double)size, arena->total);
    if (arena->escape)
        arena_escape(arena, FRIT_ERROR_MEMORY);
    return NULL;
}

static bool add_chunk(Arena *arena, size_t at_least) {
    size_t size = arena->total < LARGEST_CHUNK ? arena->total + SMALLEST_CHUNK : LARGEST_CHUNK;
    if (size < at_least)
        size = at_least;
    ArenaChunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk)
        return false;
    chunk->previous = arena->chunks;
    arena->chunks = chunk;
    arena->next = (char *)chunk->data;
    arena->left = size;
    arena->total += size;
    return true;
}

void *arena_alloc(Arena *arena, size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        return exhausted(arena, count, size);
    size_t padded = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if ((!arena->next || padded > arena->left) && !add_chunk(arena, padded))
        return exhausted(arena, count, size);
    void *memory = arena->next;
    arena->next += padded;
    arena->left -= padded;
    return memset(memory, 0, bytes);
}

void *arena_copy(Arena *arena, const void *data, size_t size) {
    void *copy = arena_alloc(arena, 1, size);
    return copy && size ? memcpy(copy, data, size) : copy;
}

char *arena_string(Arena *arena, const char *string) {
    return arena_copy(arena, string, strlen(string) + 1);
}

static void drop(SharedBlock *block) {
    if (atomic_fetch_sub(&block->holders, 1) > 1)
        return;
    block->release(block->owner);
    free(block);
}

bool arena_share(Arena *arena, SharedBlock *block) {
    ArenaShare *share = NEW(arena, ArenaShare);
    if (!share)
        return false;
    atomic_fetch_add_explicit(&block->holders, 1, memory_order_relaxed);
    *share = (ArenaShare){arena->shares, block};
    arena->shares = share;
    return true;
}

SharedBlock *arena_adopt(Arena *arena, void (*release)(void *owner), void *owner) {
    jmp_buf *escape = arena->escape;
    arena->escape = NULL; /* until the owner is held or released */
    SharedBlock *block = malloc(sizeof *block);
    if (block)
        *block = (SharedBlock){0, release, owner};
    bool is_held = block && arena_share(arena, block);
    arena->escape = escape;
    if (is_held)
        return block;
    free(block);
    release(owner);
    return exhausted(arena, 1, sizeof *block);
}

void *arena_alloc_to_share(Arena *arena, size_t size, SharedBlock **block) {
    size_t lines = size / SHARED_ALIGNMENT + 1;
    void *data =
        size <= SIZE_MAX / 2 ? aligned_alloc(SHARED_ALIGNMENT, lines * SHARED_ALIGNMENT) : NULL;
    if (!data)
        return exhausted(arena, 1, size);
    *block = arena_adopt(arena, free, data);
    return *block ? data : NULL;
}

void arena_rewind(Arena *arena, Arena earlier) {
    for (const ArenaShare *share = arena->shares; share != earlier.shares; share = share->previous)
        drop(share->block);
    for (ArenaChunk *chunk = arena->chunks, *previous = NULL; chunk != earlier.chunks;
         chunk = previous) {
        previous = chunk->previous;
        free(chunk);
    }
    *arena = earlier;
}

void arena_free(Arena *arena) {
    arena_rewind(arena, (Arena){0});
}

frit_status arena_run(Arena *arena, void (*work)(void *context), void *context) {
    jmp_buf escape;
    jmp_buf *outer = arena->escape;
    arena->escape = &escape;
    if (setjmp(escape)) {
        arena->escape = outer;
        return frit_last_status();
    }
    work(context);
    arena->escape = outer;
    return FRIT_OK;
}

void arena_escape(Arena *arena, frit_status status) {
    longjmp(*arena->escape, (int)status);
}

bool vec_grow(Arena *arena, void *items, int count, int *capacity, size_t size) {
    if (count < *capacity)
        return true;
    if (count > INT_MAX / 2)
        return exhausted(arena, 2 * (size_t)count, size) != NULL;
    int larger = count ? 2 * count : 4;
    void *grown = arena_alloc(arena, (size_t)larger, size);
    if (!grown)
        return false;
    void *old = NULL;
    memcpy((void *)&old, items, sizeof old);
    if (count)
        memcpy(grown, old, (size_t)count * size);
    memcpy(items, (void *)&grown, sizeof grown);
    *capacity = larger;
    return true;
}
