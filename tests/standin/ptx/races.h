/* Finds data races: two threads touch one byte, one of them changes it, and nothing orders them.
 *
 * Threads of a block are ordered by a barrier. Blocks are ordered when the first has passed a fence
 * and an atomic, and after that the second an atomic, or a volatile read and a fence. Atomic and
 * volatile accesses never race. */
#ifndef FRIT_TESTS_STANDIN_RACES_H
#define FRIT_TESTS_STANDIN_RACES_H

#include "ptx/thread.h"

/* Advances the clock that stamps accesses, and returns its new value. */
uint64_t races_tick(void);

void races_begin_launch(void);
void races_begin_block(Block *block);
/* Whenever a block starts or goes on. */
void races_begin_turn(Block *block);
void races_note_atomic(Block *block);

typedef enum Access {
    READS,
    READS_STALE, /* through the read-only cache */
    WRITES,
    REWRITES, /* the value that is there already */
} Access;

/* Records an aligned access to a generic address. Returns NULL, or a description of the race. */
const char *races_check(const Thread *thread, uint64_t address, int bytes, Access access,
                        bool is_shared);

#endif
