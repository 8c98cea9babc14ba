/* Loops over a range of one axis, in strips (strip mining), blocks (tiling) and stretches
 * (index-set splitting).
 *
 * All are written as C loops whose body builds the generated loop's body, once for each variant of
 * it that is needed:
 *
 *     for (Strips strip = strips_of(f, span, 16); next_strip(&strip);)
 *         ... strip.at, strip.width ...
 */
#ifndef FRIT_PASSES_SCHEDULE_SPAN_H
#define FRIT_PASSES_SCHEDULE_SPAN_H

#include "ir/loop/index.h"

/* A range that is not empty. Its ends are multiples of any size that it is cut into, except that it
 * may end at the end of the axis. So a short last piece always has the same size. */
typedef struct Span {
    Inst *begin, *end;
    int64_t longest; /* that it can be */
    int64_t extent;  /* of the axis */
} Span;

Span whole_span(Function *f, int64_t extent);
/* The same range of an axis that has `factor` positions for each. */
Span span_times(Function *f, Span span, int64_t factor);

/* Pieces of a width that is known at compile time: a loop of full ones, then the short one. */
typedef struct Strips {
    Inst *at;
    int width;

    Function *f;
    Span span;
    int full_width;
    enum { BEFORE_STRIPS, IN_FULL_STRIPS, IN_SHORT_STRIP } progress;
    int open_blocks;
} Strips;

Strips strips_of(Function *f, Span span, int width);
bool next_strip(Strips *strips);

/* Pieces of at most a size, with one variant for all. */
typedef struct Blocks {
    Span span;

    Function *f;
    Span whole;
    int64_t size;
    bool has_begun;
} Blocks;

Blocks blocks_of(Function *f, Span span, int64_t size);
bool next_block(Blocks *blocks);

enum { MOST_CUTS = 6 };

/* Positions inside an axis, in order, that are multiples of any size that it is then cut into. */
typedef struct Cuts {
    int64_t at[MOST_CUTS];
    int count;
} Cuts;

/* The pieces between cuts, with a variant for each. */
typedef struct Stretches {
    Span span;

    Function *f;
    Span whole;
    Cuts cuts;
    int next;
    bool is_open;
} Stretches;

Stretches stretches_of(Function *f, Span span, Cuts cuts);
bool next_stretch(Stretches *stretches);

#endif
