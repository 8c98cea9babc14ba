/* Tile-size selection by footprint: a tile has as many rows as fit its share of the second-level
 * cache, unless the band's steps need more to repay what they read for every tile.
 *
 * It needs a band with all its steps. It leaves the band's granule, tile and number of tasks. */
#include "passes/schedule/cpu/split.h"

#include <math.h>

/* The bytes of one row in all the arrays that the band walks through. */
static int64_t bytes_per_row(const Band *band, const Band **seen) {
    int64_t bytes = 1;
    VEC_EACH (step, band->steps) {
        const Kernel *kernel = (*step)->kernel;
        VEC_EACH (access, kernel->accesses) {
            const Buffer *buffer = access->buffer;
            if (seen[buffer->id] == band || !step_makes(*step, access) ||
                !axis_in(kernel->varies[access->index->id], (*step)->axis))
                continue;
            seen[buffer->id] = band;
            bytes += (int64_t)type_bytes(&buffer->type) / band->rows;
        }
    }
    return bytes;
}

/* The rows that the band's dots need in a tile, as a mean that is weighted by their time. */
static int64_t rows_for_dots(const Target *target, const Band *band) {
    double cycles = 0;
    double wanted = 0;
    VEC_EACH (step, band->steps) {
        if (is_product(*step) && (*step)->axis >= row_axis((*step)->kernel)) {
            cycles += (*step)->cycles;
            bool misses = resident_bytes(*step) > share_of(target->l2_bytes, RESIDENT_L2_SHARE);
            double rows = misses ? FAR_DOT_TILE_ROWS : DOT_TILE_ROWS;
            wanted += (*step)->cycles * rows / (double)step_scale(*step);
        }
    }
    return cycles > 0 ? (int64_t)ceil(wanted / cycles - NEGLIGIBLE_ROWS) : 0;
}

/* The same for its reductions, but weighted among all steps, which lose cache to a larger tile. */
static int64_t rows_for_reductions(const Band *band) {
    double cycles = 1;
    double wanted = 0;
    VEC_EACH (step, band->steps) {
        cycles += (*step)->cycles;
        if ((*step)->phase == PHASE_ACCUMULATE && (*step)->kernel->kind == KERNEL_REDUCE)
            wanted += (*step)->cycles * REDUCTION_TILE_ROWS / (double)step_scale(*step);
    }
    return llround(wanted / cycles);
}

static int64_t choose_tile(const Schedule *schedule, const Band *band, const Band **seen) {
    if (band->kind != BAND_TILED)
        return band->rows;
    int64_t room = share_of(schedule->target->l2_bytes, TILE_L2_SHARE);
    int64_t tile = max64(room / bytes_per_row(band, seen), rows_for_reductions(band));
    /* A dot that is split along its depth takes a tile as one block of it. */
    VEC_EACH (step, band->steps)
        if (is_product(*step) && (*step)->phase == PHASE_ACCUMULATE)
            tile = min64(tile, LONGEST_DEPTH_BLOCK / step_scale(*step));
    return max64(max64(tile, 1), rows_for_dots(schedule->target, band));
}

/* The largest granule that shares the rows out about as evenly as the least one would. */
static int64_t choose_granule(const Schedule *schedule, const Band *band, int64_t tile) {
    const Step *longest = band->longest;
    int64_t least =
        ceil_power_of_two(ceil_div(least_granule(schedule, longest), step_scale(longest)));
    int threads = row_threads(schedule, longest);
    double allowed = GRANULE_SLACK * (double)busiest_rows(band->rows, least, threads);
    int64_t granule = LARGEST_GRANULE;
    while (granule > least &&
           (granule > tile || (double)busiest_rows(band->rows, granule, threads) > allowed))
        granule /= 2;
    return granule;
}

static bool accumulates(const Band *band) {
    VEC_EACH (step, band->steps)
        if ((*step)->phase == PHASE_ACCUMULATE)
            return true;
    return false;
}

void size_band(const Schedule *schedule, Band *band, const Band **seen) {
    band->granule = band->tile = band->tasks = 1;
    if (band->kind == BAND_TEAM)
        band->tasks =
            band->steps.items[0]->workers ? band->steps.items[0]->workers : schedule->threads;
    if (band->kind == BAND_SERIAL || band->kind == BAND_TEAM)
        return;
    int64_t tile = choose_tile(schedule, band, seen);
    band->granule = choose_granule(schedule, band, tile);
    int64_t granules = ceil_div(band->rows, band->granule);
    int64_t tasks = row_threads(schedule, band->longest);
    /* A task adds up its tiles one after another, and the finishing step the tasks. More tasks keep
     * both runs short, and so the rounding error of a sum of 2^24 terms small. */
    if (accumulates(band)) {
        int64_t tiles = ceil_div(band->rows, max64(tile, band->granule));
        int64_t run = max64(LONGEST_RUN, (int64_t)sqrt((double)tiles));
        tasks = round_up(ceil_div(tiles, run), tasks);
    }
    tasks = min64(tasks, granules);
    band->tasks = (int)tasks * step_pieces(band->longest);

    /* Tiles of even size, as near as may be to the one wanted. */
    int64_t share = ceil_div(granules, tasks);
    int64_t tiles = ceil_div(share, ceil_div(tile, band->granule));
    band->tile = ceil_div(share, tiles) * band->granule;
}
