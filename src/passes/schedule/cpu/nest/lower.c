/* Lowers maps, reductions and scatters to the loops of a nest, by strip mining. A multipass kernel
 * takes a few rows at a time through a nest for each of its sub-kernels. */
#include "base/integer.h"
#include "passes/schedule/cpu/nest/nest.h"
#include "passes/schedule/cpu/subkernels.h"

static void move_to(Nest *nest, Loop *loop, const Strips *strip) {
    Function *f = nest->l->f;
    loop->at = strip->at;
    loop->width = strip->width;
    Inst *lanes = index_lanes(f, strip->width * loop->short_extent);
    nest->l->position[loop->axis] =
        index_add(f, strip->at, index_quotient(f, lanes, loop->short_extent));
    if (loop->short_axis != NO_AXIS)
        nest->l->position[loop->short_axis] = index_remainder(f, lanes, loop->short_extent);
}

/* At the start of a piece of the loop at `depth`, which covers `length` of its positions. */
static void poll_in(Nest *nest, int depth, int64_t length) {
    int64_t points = length;
    for (int inner = depth + 1; inner < nest->count; inner++)
        points *= nest->loops[inner].span.longest;
    poll_here(nest->l, points);
}

Totals new_totals(const Lowering *l, int lanes) {
    return begin_totals(
        (Totals){l->kernel, l->f, .lanes = lanes, .count = l->kernel->reductions.count});
}

/* Asks for what a later strip of the loop will load from the row that is being reduced. */
static void prefetch_row(Nest *nest, const Loop *loop) {
    Lowering *l = nest->l;
    Inst *position = l->position[loop->axis];
    VEC_EACH (load, l->kernel->accesses) {
        int64_t stride = 0;
        int size = dtype_size(load->value->dtype);
        if (load->is_store || load->parts != PART_INNER ||
            !(l->kernel->varies[load->index->id] & l->kernel->reduced) ||
            !kernel_stride(l->kernel, load->index, loop->axis, &stride) || stride != 1)
            continue;
        for (int lane = 0; lane < loop->width; lane += CACHE_LINE / size) {
            l->position[loop->axis] =
                index_plus(l->f, loop->at, lane + PREFETCH_BYTES_AHEAD / size);
            prefetch_here(l, load->value);
        }
    }
    l->position[loop->axis] = position;
}

/* Builds the inner part's arithmetic level by level, by a counting sort on depth. Instructions that
 * follow one another are then independent, and a sum of stages takes in each as soon as it can. */
static void emit_breadth_first(Point *point) {
    const Kernel *kernel = point->site.kernel;
    const Function *body = kernel->body;
    Arena *arena = point->site.f->arena;
    int *depths = NEW_ARRAY(arena, int, body->inst_count);
    int *starts = NEW_ARRAY(arena, int, body->inst_count + 1);
    const Inst **sorted = NEW_ARRAY(arena, const Inst *, body->body.insts.count);
    VEC_EACH (inst, body->body.insts) {
        int *depth = &depths[(*inst)->id];
        for (int i = 0; i < (*inst)->operand_count; i++)
            *depth = (int)max64(*depth, depths[(*inst)->operands[i]->id] + 1);
        starts[*depth + 1]++;
    }
    for (int depth = 0; depth < body->inst_count; depth++)
        starts[depth + 1] += starts[depth];
    VEC_EACH (inst, body->body.insts)
        sorted[starts[depths[(*inst)->id]]++] = *inst;
    for (int i = 0; i < body->body.insts.count; i++)
        if (sorted[i]->kind == INST_APPLY && (kernel->parts[sorted[i]->id] & PART_INNER))
            point_value(point, sorted[i]);
}

/* The inner part at one point or square, which gives the reductions' terms. */
static Inst **emit_point(Nest *nest) {
    if (nest->transpose.along)
        return emit_transposed(nest->l, &nest->transpose);
    for (const Loop *loop = nest->loops; loop < nest->loops + nest->count; loop++)
        if (loop->prefetches)
            prefetch_row(nest, loop);
    Point point = point_here(nest->l);
    if (nest->is_breadth_first)
        emit_breadth_first(&point);
    return point_terms(&point, 0);
}

static Inst **reduce_from(Nest *nest, int depth, int lanes);

/* Fills out totals of `live` lanes, in place, with lanes that add nothing. */
static Inst **widen_totals(Lowering *l, Inst **totals, int live, int lanes) {
    Function *f = l->f;
    Inst *is_live = loop_binary(f, OP_LT, index_lanes(f, lanes), index_constant(f, live));
    for (int i = 0; i < l->kernel->reductions.count; i++)
        totals[i] =
            loop_select(f, is_live, loop_extract(f, totals[i], 0, lanes),
                        loop_constant(f, totals[i]->dtype, l->kernel->reductions.items[i].start));
    return totals;
}

/* The totals of a run along the vector loop, with their lanes combined. The full strips and the
 * short one have totals of their own until then. */
static Inst **reduce_across_lanes(Nest *nest, Loop *loop, Span span) {
    Lowering *l = nest->l;
    int rest = (int)(span.extent % loop->lanes);
    Totals full = new_totals(l, (int)min64(loop->lanes, span.extent));
    bool has_both = rest && span.extent > loop->lanes;
    Totals last = has_both ? new_totals(l, rest) : full;
    for (Strips strip = strips_of(l->f, span, loop->lanes); next_strip(&strip);) {
        move_to(nest, loop, &strip);
        add_to_totals(strip.width == loop->lanes ? full : last, emit_point(nest));
    }
    if (has_both)
        add_to_totals(full, widen_totals(l, read_totals(last), rest, loop->lanes));
    Inst **totals = read_totals(full);
    for (int i = 0; i < full.count; i++)
        totals[i] = loop_fold(l->f, l->kernel->reductions.items[i].combine, totals[i]);
    return totals;
}

static bool has_lanes_to_combine(const Nest *nest, const Loop *loop) {
    return loop->lanes > 1 && loop != nest->transpose.across;
}

/* One of the nest's reduced loops. */
typedef struct Level {
    Nest *nest;
    int depth;
} Level;

static void add_run(void *context, Totals totals, Span span) {
    Level *level = context;
    Nest *nest = level->nest;
    Loop *loop = &nest->loops[level->depth];
    if (has_lanes_to_combine(nest, loop)) {
        add_to_totals(totals, reduce_across_lanes(nest, loop, span));
    } else if (loop->is_unrolled) {
        for (int at = 0; at < span.extent; at++) {
            move_to(nest, loop, &(Strips){.at = index_constant(totals.f, at), .width = 1});
            add_to_totals(totals, emit_point(nest));
        }
    } else {
        for (Strips strip = strips_of(totals.f, span, loop->lanes); next_strip(&strip);) {
            poll_in(nest, level->depth, strip.width);
            move_to(nest, loop, &strip);
            add_to_totals(totals, reduce_from(nest, level->depth + 1, totals.lanes));
        }
    }
}

static void poll_in_block(void *context, int64_t length) {
    Level *level = context;
    poll_in(level->nest, level->depth, length);
}

/* The totals over the loop at `depth` and all those inside it. They have `lanes` lanes. */
static Inst **reduce_from(Nest *nest, int depth, int lanes) {
    if (depth == nest->count)
        return emit_point(nest);
    Loop *loop = &nest->loops[depth];
    BlockedSum sum = {(int64_t)loop->lanes * RUN_LENGTH, RUN_LENGTH, add_run, poll_in_block,
                      &(Level){nest, depth}};
    if (loop->span.longest <= sum.run && has_lanes_to_combine(nest, loop))
        return reduce_across_lanes(nest, loop, loop->span);
    Totals totals = new_totals(nest->l, lanes);
    add_in_blocks(&sum, totals, loop->span);
    return read_totals(totals);
}

static void emit_from(Nest *nest, int depth, int lanes);

static void emit_strips(Nest *nest, int depth, Span span) {
    Loop *loop = &nest->loops[depth];
    for (Strips strip = strips_of(nest->l->f, span, loop->lanes); next_strip(&strip);) {
        poll_in(nest, depth, strip.width);
        move_to(nest, loop, &strip);
        emit_from(nest, depth + 1, strip.width * loop->short_extent);
    }
}

static void emit_from(Nest *nest, int depth, int lanes) {
    Lowering *l = nest->l;
    if (depth < nest->count && !nest->loops[depth].is_reduced) {
        Loop *loop = &nest->loops[depth];
        for (Stretches part = stretches_of(l->f, loop->span, loop->cuts); next_stretch(&part);)
            emit_strips(nest, depth, part.span);
    } else {
        finish_here(l, reduce_from(nest, depth, lanes));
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
            move_to(nest, loop, &strip);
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
