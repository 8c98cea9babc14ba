/* The race detector. It remembers the last write and one read of each word in a table of fixed
 * size, so a collision can hide a race but never invents one. */
#include "ptx/races.h"

typedef struct Stamp {
    uint64_t time;
    uint32_t block;
    uint16_t thread;
    uint8_t bytes; /* a mask of those of the word */
} Stamp;

typedef struct Cell {
    uint64_t word;
    Stamp write, read;
} Cell;

/* The reads and the writes of one turn of a block that other blocks may rely on: those before these
 * times. */
typedef struct Release {
    uint64_t start, reads, writes;
    int previous; /* the same block's turn, or -1 */
} Release;

enum { CELL_BITS = 20 };

static Cell cells[1 << CELL_BITS];
static LIST(Release) releases;
static uint64_t now, launch_start;

uint64_t races_tick(void) {
    return ++now;
}

void races_begin_launch(void) {
    launch_start = races_tick();
    releases.count = 0;
}

void races_begin_block(Block *block) {
    block->history = (History){.start = races_tick(), .turn = -1};
}

void races_begin_turn(Block *block) {
    APPEND(releases, (Release){.start = races_tick(), .previous = block->history.turn});
    block->history.turn = releases.count - 1;
}

/* It covers the block's turns since the last that had one. */
void races_note_atomic(Block *block) {
    block->history.acquired = races_tick();
    int turn = block->history.turn;
    do {
        releases.items[turn].reads = now;
        releases.items[turn].writes = block->history.fence;
        turn = releases.items[turn].previous;
    } while (turn >= 0 && !releases.items[turn].reads);
}

static bool was_released(uint64_t time, bool is_write, uint64_t acquired) {
    int low = 0;
    for (int high = releases.count; high - low > 1;) {
        int middle = (low + high) / 2;
        *(releases.items[middle].start <= time ? &low : &high) = middle;
    }
    const Release *release = &releases.items[low];
    return release->reads < acquired && time < (is_write ? release->writes : release->reads);
}

/* Whether an earlier access is sure to come before what `thread` does now. */
static bool precedes(const Stamp *stamp, bool is_write, const Thread *thread, bool is_shared) {
    const History *history = &thread->block->history;
    if (stamp->time < history->start || stamp->block != thread->block->number)
        return is_shared || stamp->time < launch_start ||
               (history->acquired && was_released(stamp->time, is_write, history->acquired));
    int warp = thread->number / WARP;
    return stamp->thread == thread->number || stamp->time < history->barrier ||
           (stamp->thread / WARP == warp && stamp->time < history->warp_barriers[warp]);
}

static void stamp_access(Stamp *stamp, const Thread *thread, uint8_t bytes) {
    bool continues = stamp->time == now && stamp->thread == thread->number;
    *stamp = (Stamp){now, thread->block->number, (uint16_t)thread->number,
                     continues ? stamp->bytes | bytes : bytes};
}

static const char *check_word(const Thread *thread, uint64_t word, uint8_t bytes, Access access,
                              bool is_shared) {
    Cell *cell = &cells[(word + (word >> CELL_BITS) * 0x9e3779b1) % LENGTH(cells)];
    if (cell->word != word)
        *cell = (Cell){.word = word};
    bool written = cell->write.bytes & bytes;
    bool write_races = written && !precedes(&cell->write, true, thread, is_shared);
    bool read_pending = !precedes(&cell->read, false, thread, is_shared);
    if (access == READS || access == READS_STALE) {
        if (write_races)
            return "a read races with another thread's write";
        if (access == READS_STALE && written && cell->write.time >= launch_start)
            return "a read through the read-only cache races with this kernel's write";
        if (!read_pending)
            stamp_access(&cell->read, thread, bytes);
        return NULL;
    }
    if (access == WRITES && write_races)
        return "a write races with another thread's write";
    if (access == WRITES && read_pending && cell->read.bytes & bytes)
        return "a write races with another thread's read";
    stamp_access(&cell->write, thread, bytes);
    return NULL;
}

const char *races_check(const Thread *thread, uint64_t address, int bytes, Access access,
                        bool is_shared) {
    uint8_t mask = bytes >= 4 ? 0xf : (uint8_t)(((1 << bytes) - 1) << address % 4);
    const char *race = NULL;
    for (int i = 0; i < bytes && !race; i += 4)
        race = check_word(thread, (address + (uint64_t)i) / 4, mask, access, is_shared);
    return race;
}
