/* A nest's reduced loops, and the kernel's inner part inside them.
 *
 * Totals keep the lanes of the vector loop through all the reduced loops, and through the levels of
 * a blocked sum. Whoever asked for them folds those lanes, once. */
#include "base/integer.h"
#include "passes/schedule/cpu/nest/nest.h"

Totals new_totals(const Lowering *l, int rows, int lanes) {
    return begin_totals(
        (Totals){l->kernel, l->f, .lanes = lanes, .count = rows * l->kernel->reductions.count});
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
    Point point = nest->formula ? last_slice_point(nest->formula, nest->l) : point_here(nest->l);
    if (nest->is_breadth_first && !nest->formula)
        emit_breadth_first(&point);
    return point_terms(&point, 0);
}

/* Fills out a term of `live` lanes with lanes that add nothing. */
static Inst *widen(Function *f, const Reduction *reduction, Inst *term, int live, int lanes) {
    if (live == lanes)
        return term;
    Inst *is_live = loop_binary(f, OP_LT, index_lanes(f, lanes), index_constant(f, live));
    return loop_select(f, is_live, loop_extract(f, term, 0, lanes),
                       loop_constant(f, term->dtype, reduction->start));
}

/* One of the nest's reduced loops, and the shape of the totals. */
typedef struct Level {
    Nest *nest;
    int depth;
    int rows, lanes;
} Level;

static Inst **emit_terms(const Level *level) {
    Nest *nest = level->nest;
    Lowering *l = nest->l;
    const Loop *folded = folded_loop(nest);
    int live = folded ? folded->width * folded->short_extent : level->lanes;
    int count = l->kernel->reductions.count;
    Inst **terms = NEW_ARRAY(l->f->arena, Inst *, level->rows * count);
    for (int row = 0; row < level->rows; row++) {
        if (level->rows > 1)
            l->position[nest->staging.loop->axis] = index_plus(l->f, nest->staging.loop->at, row);
        Inst **own = emit_point(nest);
        for (int i = 0; i < count; i++)
            terms[row * count + i] =
                widen(l->f, &l->kernel->reductions.items[i], own[i], live, level->lanes);
    }
    return terms;
}

static Inst **reduce_level(Level level);

static void add_run(void *context, Totals totals, Span span) {
    const Level *level = context;
    Nest *nest = level->nest;
    Loop *loop = &nest->loops[level->depth];
    Level next = {nest, level->depth + 1, level->rows, level->lanes};
    if (loop->is_unrolled) {
        for (int at = 0; at < span.extent; at++) {
            move_to_strip(nest, loop, &(Strips){.at = index_constant(totals.f, at), .width = 1});
            add_to_totals(totals, reduce_level(next));
        }
        return;
    }
    for (Blocks part = sliced_blocks(nest, loop, span); next_sliced_block(nest, loop, &part);) {
        for (Strips strip = strips_of(totals.f, part.span, loop->lanes); next_strip(&strip);) {
            poll_in(nest, level->depth, strip.width);
            move_to_strip(nest, loop, &strip);
            add_to_totals(totals, reduce_level(next));
        }
    }
}

static void poll_in_block(void *context, int64_t length) {
    const Level *level = context;
    poll_in(level->nest, level->depth, length);
}

static Inst **reduce_level(Level level) {
    if (level.depth == level.nest->count)
        return emit_terms(&level);
    const Loop *loop = &level.nest->loops[level.depth];
    BlockedSum sum = {(int64_t)loop->lanes * RUN_LENGTH, RUN_LENGTH, add_run, poll_in_block,
                      &level};
    Totals totals = new_totals(level.nest->l, level.rows, level.lanes);
    add_in_blocks(&sum, totals, loop->span);
    return read_totals(totals);
}

Inst **reduce_from(Nest *nest, int depth, int rows, int lanes) {
    return reduce_level((Level){nest, depth, rows, lanes});
}

Inst *fold_halves(Function *f, Op combine, Inst *total, int lanes) {
    if (lanes == 1)
        return loop_fold(f, combine, total);
    for (int half = total->lanes / 2; half >= lanes; half /= 2)
        total = loop_binary(f, combine, loop_extract(f, total, 0, half),
                            loop_extract(f, total, half, half));
    return total;
}
