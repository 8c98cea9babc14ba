/* Lowers maps, reductions and scatters to the loops of a nest, by strip mining. A multipass kernel
 * takes a few rows at a time through a nest for each of its sub-kernels. */
#include "base/integer.h"
#include "passes/schedule/cpu/nest/nest.h"
#include "passes/schedule/cpu/subkernels.h"

void move_to_strip(Nest *nest, Loop *loop, const Strips *strip) {
    Function *f = nest->l->f;
    loop->at = strip->at;
    loop->width = strip->width;
    Inst *lanes = index_lanes(f, strip->width * loop->short_extent);
    nest->l->position[loop->axis] =
        index_add(f, strip->at, index_quotient(f, lanes, loop->short_extent));
    if (loop->short_axis != NO_AXIS)
        nest->l->position[loop->short_axis] = index_remainder(f, lanes, loop->short_extent);
}

void poll_in(Nest *nest, int depth, int64_t length) {
    int64_t points = length;
    for (int inner = depth + 1; inner < nest->count; inner++)
        points *= nest->loops[inner].span.longest;
    poll_here(nest->l, points);
}

/* The reduced loops from `depth` on, and then the outer part, for results of `lanes` lanes. */
static void emit_results(Nest *nest, int depth, int lanes) {
    Lowering *l = nest->l;
    const Loop *folded = folded_loop(nest);
    if (!folded) {
        finish_here(l, reduce_from(nest, depth, 1, lanes));
        return;
    }
    int64_t width = min64(folded->lanes, ceil_power_of_two(folded->span.extent));
    Inst **totals = reduce_from(nest, depth, 1, (int)width * folded->short_extent);
    for (int i = 0; i < l->kernel->reductions.count; i++)
        totals[i] = fold_halves(l->f, l->kernel->reductions.items[i].combine, totals[i],
                                folded->short_extent);
    if (folded->short_axis != NO_AXIS)
        l->position[folded->short_axis] = index_lanes(l->f, folded->short_extent);
    finish_here(l, totals);
}

static void emit_from(Nest *nest, int depth, int lanes);

static void emit_strips(Nest *nest, int depth, Span span) {
    Loop *loop = &nest->loops[depth];
    for (Blocks part = sliced_blocks(nest, loop, span); next_sliced_block(nest, loop, &part);) {
        for (Strips strip = strips_of(nest->l->f, part.span, loop->lanes); next_strip(&strip);) {
            poll_in(nest, depth, strip.width);
            move_to_strip(nest, loop, &strip);
            emit_from(nest, depth + 1, strip.width * loop->short_extent);
        }
    }
}

static void emit_from(Nest *nest, int depth, int lanes) {
    Lowering *l = nest->l;
    Loop *loop = &nest->loops[depth];
    if (loop == nest->staging.loop) {
        emit_staged(nest);
    } else if (depth < nest->count && !loop->is_reduced) {
        for (Stretches part = stretches_of(l->f, loop->span, loop->cuts); next_stretch(&part);)
            emit_strips(nest, depth, part.span);
    } else {
        emit_results(nest, depth, lanes);
    }
}

/* Completes a nest with loops over these axes, and emits it. */
static void emit_nest(Nest nest, AxisSet axes) {
    find_loops(&nest, axes);
    plan_loops(&nest);
    emit_from(&nest, 0, 1);
}

/* Runs the subkernels on the rows of `block`, or if that is NULL, on the only row. */
static void emit_subkernels(Lowering *l, const Subkernels *subkernels, const Loop *block) {
    Function *f = l->f;
    Inst *scratch = step_argument(l, ARG_SCRATCH, NULL);
    Inst *first = result_offset(l);
    l->held = NEW_ARRAY(f->arena, Inst *, subkernels->held.count);
    for (int i = 0; i < subkernels->held.count; i++) {
        const Held *held = &subkernels->held.items[i];
        Inst *bytes = index_sum(f, &first, (int64_t[]){-held->row_bytes}, 1, held->offset);
        l->held[i] = loop_offset(f, scratch, bytes);
    }
    VEC_EACH (kernel, subkernels->kernels) {
        Lowering subkernel = *l;
        subkernel.kernel = *kernel;
        Nest nest = {.l = &subkernel};
        if (block)
            nest.loops[nest.count++] = *block;
        emit_nest(nest, l->kernel->reduced);
    }
}

/* The nest has only the kept loops, and its last is cut into blocks. */
static void passes_from(Nest *nest, int depth, const Subkernels *subkernels) {
    Lowering *l = nest->l;
    Loop *loop = &nest->loops[depth];
    if (depth + 1 < nest->count) {
        for (Strips strip = strips_of(l->f, loop->span, 1); next_strip(&strip);) {
            move_to_strip(nest, loop, &strip);
            passes_from(nest, depth + 1, subkernels);
        }
        return;
    }
    for (Blocks part = blocks_of(l->f, loop->span, subkernels->rows); next_block(&part);) {
        Loop block = *loop;
        block.span = part.span;
        if (loop->span.longest > subkernels->rows)
            block.widest = (int)gcd64(loop->widest, subkernels->rows);
        poll_here(l, part.span.longest * kernel_points(l->kernel, l->kernel->reduced));
        l->position[loop->axis] = part.span.begin;
        emit_subkernels(l, subkernels, &block);
    }
}

void lower_nest(Lowering *l) {
    Nest nest = {.l = l};
    if (l->kernel->kind != KERNEL_MULTIPASS) {
        emit_nest(nest, all_axes(l->kernel->rank));
        return;
    }
    find_loops(&nest, ~l->kernel->reduced);
    Subkernels subkernels =
        plan_subkernels(l, nest.count ? nest.loops[nest.count - 1].span.longest : 1);
    l->step->scratch.bytes = subkernels.bytes;
    if (nest.count)
        passes_from(&nest, 0, &subkernels);
    else
        emit_subkernels(l, &subkernels, NULL);
}
