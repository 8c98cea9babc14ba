/* Running a grid: one block at a time, and in it one thread at a time, each as far as it can go.
 * The blocks of a cooperative launch take turns, each of which ends when a thread polls memory. */
#include "ptx/races.h"

#include <fenv.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Grid {
    const Launch *launch;
    bool reverse;
    int64_t deadline;      /* in counts.instructions */
    LIST(uint64_t *) idle; /* frames that exited threads gave up, and that are still in cache */
    LIST(uint64_t *) frames;
} Grid;

void thread_fault(Thread *thread, const char *format, ...) {
    Block *block = thread->block;
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    Word kernel = block->launch->kernel->name;
    Word text = thread->current->text;
    if (!block->failed)
        report_fault("%s (kernel %.*s, block %u,%u,%u, thread %d: %.*s)", reason, kernel.length,
                     kernel.chars, block->index[0], block->index[1], block->index[2],
                     thread->number, text.length, text.chars);
    block->failed = true;
    thread->state = EXITED;
}

static int64_t in_order(const Grid *grid, int64_t i, int64_t count) {
    return grid->reverse ? count - 1 - i : i;
}

/* A frame holds a thread's registers and then its local memory. */
static void give_frame(Grid *grid, Thread *thread) {
    const Extent *common = &grid->launch->module->common;
    const Extent *own = &grid->launch->kernel->extent;
    size_t local_bytes = (size_t)(common->local_bytes + own->local_bytes);
    if (!grid->idle.count) {
        size_t registers = (size_t)(common->registers + own->registers);
        APPEND(grid->frames, allocate(registers * sizeof(uint64_t) + local_bytes));
        APPEND(grid->idle, grid->frames.items[grid->frames.count - 1] + common->registers);
    }
    thread->registers = grid->idle.items[--grid->idle.count];
    char *locals = memset(thread->registers + own->registers, POISON, local_bytes);
    thread->locals = locals + common->local_bytes;
}

static void start_thread(Grid *grid, Thread *thread) {
    const Launch *launch = grid->launch;
    give_frame(grid, thread);
    uint64_t *registers = thread->registers;
    unsigned rest = (unsigned)thread->number;
    registers[LANE_REGISTER] = rest % WARP;
    for (int axis = 0; axis < 3; rest /= launch->block[axis++]) {
        registers[THREAD_INDEX + axis] = rest % launch->block[axis];
        registers[BLOCK_SIZE + axis] = launch->block[axis];
        registers[BLOCK_INDEX + axis] = thread->block->index[axis];
        registers[GRID_SIZE + axis] = launch->grid[axis];
    }
    thread->next = &launch->module->code.items[launch->kernel->start];
    thread->call_depth = 0;
    thread->state = RUNNING;
}

static void run_thread(Grid *grid, Thread *thread) {
    if (thread->state == UNBORN)
        start_thread(grid, thread);
    if (thread->state != RUNNING)
        return;
    races_tick();
    int64_t left = grid->deadline - counts.instructions;
    for (; thread->state == RUNNING && left > 0; left--) {
        const Instruction *instruction = thread->current = thread->next++;
        if ((thread->registers[instruction->guard.slot] + instruction->guard.constant) & 1)
            instruction->execute(thread, instruction);
    }
    counts.instructions = grid->deadline - left;
    if (thread->state == RUNNING) {
        thread->current = thread->next;
        thread_fault(thread, "the kernel does not end");
    }
    if (thread->state == EXITED)
        APPEND(grid->idle, thread->registers);
}

static void meet(Thread *const *threads, int count) {
    threads[0]->rendezvous(threads, count);
    for (int i = 0; i < count; i++)
        threads[i]->state = RUNNING;
}

/* Lets `leader` and the lanes in its mask go on, if all that are alive wait at the same place. */
static bool meet_lanes(Thread *warp, int lanes, const Thread *leader) {
    Thread *members[WARP];
    int count = 0;
    for (int lane = 0; lane < lanes; lane++) {
        Thread *thread = &warp[lane];
        if (!(leader->warp_mask >> lane & 1) || thread->state == EXITED)
            continue;
        if (thread->state != AWAITS_WARP || thread->current != leader->current ||
            thread->warp_mask != leader->warp_mask)
            return false;
        members[count++] = thread;
    }
    if (count)
        meet(members, count);
    return count;
}

/* Runs until every lane has exited or waits for the block, and returns true; or else until a lane
 * has polled. */
static bool run_warp(Grid *grid, Thread *warp, int lanes) {
    for (bool moved = true; moved;) {
        for (int i = 0; i < lanes && !warp->block->failed; i++)
            run_thread(grid, &warp[in_order(grid, i, lanes)]);
        moved = false;
        for (int lane = 0; lane < lanes && !warp->block->failed; lane++)
            if (warp[lane].state == AWAITS_WARP)
                moved |= meet_lanes(warp, lanes, &warp[lane]);
    }
    for (int lane = 0; lane < lanes; lane++)
        if (warp[lane].state == HAS_POLLED)
            return false;
    for (int lane = 0; lane < lanes; lane++)
        if (warp[lane].state == AWAITS_WARP)
            thread_fault(&warp[lane], "some lanes of the mask 0x%08x never arrive with that mask",
                         warp[lane].warp_mask);
    return true;
}

/* Returns whether the threads go on. */
static bool pass_barrier(Block *block) {
    Thread *waiting[MAX_THREADS];
    int count = 0;
    for (int i = 0; i < block->thread_count; i++) {
        Thread *thread = &block->threads[i];
        if (thread->state == AWAITS_BLOCK && (!count || thread->current == waiting[0]->current))
            waiting[count++] = thread;
    }
    if (count && count < block->thread_count)
        thread_fault(waiting[0], "only %d of %d threads reach this barrier", count,
                     block->thread_count);
    else if (count)
        meet(waiting, count);
    return count && !block->failed;
}

static int64_t common_shared_bytes(const Launch *launch) {
    return launch->module->common.shared_bytes;
}

static size_t shared_bytes(const Launch *launch) {
    return (size_t)(common_shared_bytes(launch) + launch->kernel->extent.shared_bytes) +
           launch->dynamic_shared_bytes;
}

static void allocate_block(Block *block, const Launch *launch) {
    block->launch = launch;
    block->thread_count = (int)(launch->block[0] * launch->block[1] * launch->block[2]);
    block->threads = allocate((size_t)block->thread_count * sizeof(Thread));
    block->shared = (char *)allocate(shared_bytes(launch)) + common_shared_bytes(launch);
    for (int i = 0; i < block->thread_count; i++)
        block->threads[i] = (Thread){.number = i, .block = block};
}

static void free_block(Block *block) {
    free(block->threads);
    free(block->shared - common_shared_bytes(block->launch));
}

static void start_block(Block *block, int64_t number) {
    const Launch *launch = block->launch;
    block->number = (uint32_t)number;
    block->has_ended = false;
    for (int axis = 0; axis < 3; number /= launch->grid[axis++])
        block->index[axis] = (unsigned)(number % launch->grid[axis]);
    for (int i = 0; i < block->thread_count; i++)
        block->threads[i].state = UNBORN;
    memset(block->shared - common_shared_bytes(launch), POISON, shared_bytes(launch));
    races_begin_block(block);
}

static void take_turn(Grid *grid, Block *block) {
    races_begin_turn(block);
    for (int i = 0; i < block->thread_count; i++)
        if (block->threads[i].state == HAS_POLLED)
            block->threads[i].state = RUNNING;
    int warps = (block->thread_count + WARP - 1) / WARP;
    do {
        bool goes_on = true;
        for (int i = 0; i < warps; i++) {
            int first = (int)in_order(grid, i, warps) * WARP;
            int lanes = block->thread_count - first;
            goes_on &= run_warp(grid, &block->threads[first], lanes < WARP ? lanes : WARP);
        }
        if (!goes_on)
            return;
    } while (pass_barrier(block));
    block->has_ended = true;
}

/* A round that does next to nothing is one in which every block only polls. */
static bool run_together(Grid *grid, Block *blocks, int64_t count) {
    enum { INSTRUCTIONS_OF_A_POLL = 8, MOST_IDLE_ROUNDS = 100 };
    int idle_rounds = 0;
    for (int64_t left = count; left;) {
        int64_t before = counts.instructions;
        for (Block *block = blocks; block < blocks + count; block++) {
            if (block->has_ended)
                continue;
            take_turn(grid, block);
            if (block->failed)
                return false;
            left -= block->has_ended;
        }
        bool is_idle = counts.instructions - before <= INSTRUCTIONS_OF_A_POLL * left;
        idle_rounds = is_idle ? idle_rounds + 1 : 0;
        if (idle_rounds > MOST_IDLE_ROUNDS) {
            Word name = grid->launch->kernel->name;
            report_fault("the blocks of %.*s wait for each other for ever", name.length,
                         name.chars);
            return false;
        }
    }
    return true;
}

static bool run_blocks(Grid *grid) {
    const Launch *launch = grid->launch;
    int64_t count = (int64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
    int64_t at_once = launch->is_cooperative ? count : 1;
    Block *blocks = allocate((size_t)at_once * sizeof(Block));
    for (int64_t i = 0; i < at_once; i++)
        allocate_block(&blocks[i], launch);
    races_begin_launch();
    bool is_sound = true;
    for (int64_t first = 0; first < count && is_sound; first += at_once) {
        for (int64_t i = 0; i < at_once; i++)
            start_block(&blocks[i], in_order(grid, first + i, count));
        is_sound = run_together(grid, blocks, at_once);
    }
    for (int64_t i = 0; i < at_once; i++)
        free_block(&blocks[i]);
    free(blocks);
    return is_sound;
}

bool launch_run(const Launch *launch) {
    Grid grid = {
        .launch = launch,
        .reverse = settings.reverse == 2 ? counts.kernels % 2 : settings.reverse,
        .deadline = counts.instructions + settings.watchdog,
    };
    counts.kernels++;

    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    bool is_sound = run_blocks(&grid);
    fesetenv(&callers);

    for (int i = 0; i < grid.frames.count; i++)
        free(grid.frames.items[i]);
    free(grid.frames.items);
    free(grid.idle.items);
    return is_sound;
}
