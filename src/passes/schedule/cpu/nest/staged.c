/* Reductions that take a block of results at a time, by loop distribution: the block's totals wait
 * on the stack, and then the outer part runs over them in vectors of its own.
 *
 * Where vectors run along the rows, as in x @ w, a few rows are reduced side by side (unroll and
 * jam), and a vector of rows is folded at once. Where they run across the results, as in v @ x, the
 * block is swept for each few terms, so that memory is read in the order in which it lies. */
#include "base/integer.h"
#include "passes/schedule/cpu/nest/nest.h"

typedef struct Stager {
    Nest *nest;
    Function *f;
    const Reduction *reductions;
    int count;
    Loop *loop;
    int depth;     /* of the first reduced loop */
    Span block;    /* in hand */
    Inst **totals; /* an array for each reduction */
} Stager;

static Inst **new_arrays(const Stager *s, int lanes) {
    int64_t positions =
        min64(s->nest->staging.block, round_up(s->loop->span.longest, LARGEST_SIDE));
    Inst **arrays = NEW_ARRAY(s->f->arena, Inst *, s->count);
    for (int i = 0; i < s->count; i++)
        arrays[i] =
            loop_array(s->f, positions * lanes * dtype_size(s->reductions[i].result->dtype));
    return arrays;
}

/* Of `lanes` elements in an array that has `each` for every position of the block. */
static Inst *staged_index(const Stager *s, Inst *at, int each, int lanes) {
    return index_sum(s->f, (Inst *[]){at, s->block.begin, index_lanes(s->f, lanes)},
                     (int64_t[]){each, -each, 1}, 3, 0);
}

static Inst *load_staged(const Stager *s, Inst *const *arrays, int i, Inst *index) {
    return loop_load(s->f, s->reductions[i].result->dtype, arrays[i], index, NULL);
}

/* Gives a vector whose lane i is the fold of vector i. Each round halves the lanes that a vector's
 * total is spread over, and puts two vectors into one, so a fold takes three ops or so. */
static Inst *fold_together(Function *f, Op combine, Inst **vectors, int lanes) {
    for (int left = lanes / 2; left; left /= 2)
        for (int i = 0; i < left; i++)
            vectors[i] = loop_binary(
                f, combine, loop_interleave(f, vectors[i], vectors[left + i], lanes, false),
                loop_interleave(f, vectors[i], vectors[left + i], lanes, true));
    return vectors[0];
}

static void fold_rows(const Stager *s, Inst *const *unfolded, int lanes) {
    Function *f = s->f;
    for (Strips rows = strips_of(f, s->block, lanes); next_strip(&rows);) {
        for (int i = 0; i < s->count; i++) {
            Inst *vectors[LARGEST_SIDE] = {0};
            for (int row = 0; row < lanes; row++) {
                Inst *at = index_plus(f, rows.at, row % rows.width);
                vectors[row] = load_staged(s, unfolded, i, staged_index(s, at, lanes, lanes));
            }
            loop_store(f, s->totals[i], staged_index(s, rows.at, 1, lanes),
                       fold_together(f, s->reductions[i].combine, vectors, lanes));
        }
    }
}

/* The vector loop keeps as many of its chains as leave half the registers free. */
static void reduce_rows(const Stager *s, Loop *folded) {
    Function *f = s->f;
    const Target *target = s->nest->l->target;
    int lanes = step_lanes(target, s->nest->l->step);
    int planned = folded->lanes;
    Inst **unfolded = new_arrays(s, lanes);
    for (Strips rows = strips_of(f, s->block, s->nest->staging.rows); next_strip(&rows);) {
        while (folded->lanes > lanes &&
               folded->lanes / lanes * rows.width * s->count > target->vector_registers / 2)
            folded->lanes /= 2;
        poll_in(s->nest, s->depth - 1, rows.width);
        move_to_strip(s->nest, s->loop, &(Strips){.at = rows.at, .width = 1});
        Inst **totals = reduce_from(s->nest, s->depth, rows.width, folded->lanes);
        for (int row = 0; row < rows.width; row++)
            for (int i = 0; i < s->count; i++)
                loop_store(f, unfolded[i],
                           staged_index(s, index_plus(f, rows.at, row), lanes, lanes),
                           fold_halves(f, s->reductions[i].combine, *totals++, lanes));
        folded->lanes = planned;
    }
    fold_rows(s, unfolded, lanes);
}

static void sweep_block(const Stager *s) {
    Function *f = s->f;
    Loop *reduced = &s->nest->loops[s->depth];
    Span all = reduced->span;
    for (Blocks terms = blocks_of(f, all, s->nest->staging.terms); next_block(&terms);) {
        reduced->span = terms.span;
        Inst *is_first = loop_binary(f, OP_EQ, terms.span.begin, all.begin);
        poll_in(s->nest, s->depth - 1, s->block.longest);
        for (Strips strip = strips_of(f, s->block, s->loop->lanes); next_strip(&strip);) {
            move_to_strip(s->nest, s->loop, &strip);
            Inst **totals = reduce_from(s->nest, s->depth, 1, strip.width);
            Inst *index = staged_index(s, strip.at, 1, strip.width);
            for (int i = 0; i < s->count; i++) {
                Inst *longer = loop_binary(f, s->reductions[i].combine,
                                           load_staged(s, s->totals, i, index), totals[i]);
                loop_store(f, s->totals[i], index, loop_select(f, is_first, totals[i], longer));
            }
        }
    }
    reduced->span = all;
}

static void finish_block(const Stager *s) {
    Inst **totals = NEW_ARRAY(s->f->arena, Inst *, s->count);
    for (Strips strip = strips_of(s->f, s->block, s->nest->staging.lanes); next_strip(&strip);) {
        move_to_strip(s->nest, s->loop, &strip);
        for (int i = 0; i < s->count; i++)
            totals[i] = load_staged(s, s->totals, i, staged_index(s, strip.at, 1, strip.width));
        finish_here(s->nest->l, totals);
    }
}

void emit_staged(Nest *nest) {
    const Kernel *kernel = nest->l->kernel;
    Loop *loop = nest->staging.loop;
    Stager s = {.nest = nest,
                .f = nest->l->f,
                .reductions = kernel->reductions.items,
                .count = kernel->reductions.count,
                .loop = loop,
                .depth = (int)(loop - nest->loops) + 1};
    s.totals = new_arrays(&s, 1);
    for (Blocks block = blocks_of(s.f, loop->span, nest->staging.block); next_block(&block);) {
        s.block = block.span;
        if (folded_loop(nest))
            reduce_rows(&s, folded_loop(nest));
        else
            sweep_block(&s);
        finish_block(&s);
    }
}
