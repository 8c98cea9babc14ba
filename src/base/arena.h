/* Memory that is freed all at once, and arrays that grow in it. */
#ifndef FRIT_BASE_ARENA_H
#define FRIT_BASE_ARENA_H

#include "base/error.h"

#include <setjmp.h>

/* A zeroed Arena is empty and ready. */
typedef struct Arena {
    struct ArenaChunk *chunks;
    struct ArenaShare *shares; /* of blocks that other arenas may hold too */
    char *next;
    size_t left;
    size_t total;
    jmp_buf *escape; /* set while arena_run is in progress */
} Arena;

/* Zeroed memory for `count` items. When there is none, this leaves the arena_run in progress, or
 * returns NULL if there is no such run. */
void *arena_alloc(Arena *arena, size_t count, size_t size);
void *arena_copy(Arena *arena, const void *data, size_t size);
char *arena_string(Arena *arena, const char *string);
void arena_free(Arena *arena);
/* Frees all that has been allocated since `earlier` was copied from the arena. */
void arena_rewind(Arena *arena, Arena earlier);

/* Memory that several arenas may hold, on any thread. It lasts until all of them are freed. The
 * functions below fail as arena_alloc does. */
typedef struct SharedBlock SharedBlock;

/* New memory, on a cache line and not zeroed. */
void *arena_alloc_to_share(Arena *arena, size_t size, SharedBlock **block);
/* Other memory. `release` is called with `owner` after the last use, or at once on a failure. */
SharedBlock *arena_adopt(Arena *arena, void (*release)(void *owner), void *owner);
bool arena_share(Arena *arena, SharedBlock *block);

#define NEW(arena, Type) ((Type *)arena_alloc(arena, 1, sizeof(Type)))
#define NEW_ARRAY(arena, Type, count) ((Type *)arena_alloc(arena, (size_t)(count), sizeof(Type)))

/* Calls `work`, which need not check its allocations from `arena` and must hold no other resource
 * across one. Returns FRIT_OK, or the failure that ended the work early. */
frit_status arena_run(Arena *arena, void (*work)(void *context), void *context);

/* Ends the arena_run in progress with the thread's latest failure, or with a new one. */
_Noreturn void arena_escape(Arena *arena, frit_status status);
#define arena_fail(arena, ...) arena_escape(arena, fail(__VA_ARGS__))

/* arena_escape, unless the status is FRIT_OK. */
static inline void arena_require(Arena *arena, frit_status status) {
    if (status)
        arena_escape(arena, status);
}

/* A growable array. Zeroed, it is empty. */
#define VEC(Type)     \
    struct {          \
        Type *items;  \
        int count;    \
        int capacity; \
    }

typedef VEC(int) IntVec;

/* Makes room for one more item. `items` is the address of the array's pointer. */
bool vec_grow(Arena *arena, void *items, int count, int *capacity, size_t size);

static inline bool vec_count_one(int *count) {
    ++*count;
    return true;
}

/* Appends an item, which must not itself change the array. False if memory ran out. */
#define VEC_PUSH(arena, vec, ...)                                                                 \
    (vec_grow(arena, (void *)&(vec).items, (vec).count, &(vec).capacity, sizeof(*(vec).items)) && \
     ((vec).items[(vec).count] = (__VA_ARGS__), vec_count_one(&(vec).count)))

/* Loops with `item` pointing at each element of an array that does not grow meanwhile. */
#define VEC_EACH(item, vec)                                                                      \
    for (__typeof__(&*(vec).items) item = (vec).items; item && item < (vec).items + (vec).count; \
         item++)

#endif
