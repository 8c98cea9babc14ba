/* Gives each step a function that does one tile of it. This file has the parameters and the
 * position; nest/ and dot/ have the loops. It needs bands that are sized, and leaves each step with
 * its function, the arguments that that wants, and the size of its scratch memory. */
#include "passes/schedule/cpu/lower.h"

#include "base/integer.h"
#include "base/sync_kind.h"
#include "passes/schedule/cpu/subkernels.h"

static Inst *buffer_parameter(Function *f, const Binding *binding) {
    Inst *pointer = loop_pointer_parameter(f, binding->pointer->read_only);
    pointer->range = (Range){0, shape_elements(&binding->buffer->type.shape) - 1};
    return pointer;
}

static Inst *new_parameter(Lowering *l, ArgKind kind, const Buffer *buffer) {
    int64_t rows = l->step->band->rows;
    switch (kind) {
    case ARG_BEGIN:
        return loop_index_parameter(l->f, (Range){0, rows - 1});
    case ARG_END:
        return loop_index_parameter(l->f, (Range){1, rows});
    case ARG_PIECE:
        return loop_index_parameter(l->f, (Range){0, step_pieces(l->step) - 1});
    case ARG_THREAD:
    case ARG_THREADS:
        return loop_parameter(l->f, FRIT_INT64);
    case ARG_IS_FIRST:
        return loop_parameter(l->f, FRIT_BOOL);
    default:
        VEC_EACH (binding, l->kernel->bindings)
            if (binding->buffer == buffer)
                return buffer_parameter(l->f, binding);
        return loop_pointer_parameter(l->f, false);
    }
}

Inst *step_argument(Lowering *l, ArgKind kind, const Buffer *buffer) {
    Step *step = l->step;
    for (int i = 0; i < step->args.count; i++)
        if (step->args.items[i].kind == kind && step->args.items[i].buffer == buffer)
            return l->f->parameters.items[i];
    (void)VEC_PUSH(l->f->arena, step->args, (Arg){kind, buffer});
    return new_parameter(l, kind, buffer);
}

static Span tile_span(Lowering *l) {
    const Band *band = l->step->band;
    if (band->tile >= band->rows)
        return whole_span(l->f, band->rows);
    Inst *begin = step_argument(l, ARG_BEGIN, NULL);
    return (Span){begin, step_argument(l, ARG_END, NULL), band->tile, band->rows};
}

static Span piece_span(Lowering *l) {
    Function *f = l->f;
    int64_t piece = l->step->piece;
    int64_t extent = l->kernel->extents[l->step->cross_axis];
    Inst *begin = index_times(f, step_argument(l, ARG_PIECE, NULL), piece);
    Inst *end = index_min(f, index_plus(f, begin, piece), index_constant(f, extent));
    return (Span){begin, end, piece, extent};
}

Span axis_span(Lowering *l, int axis) {
    if (is_cross_axis(l->step, axis))
        return piece_span(l);
    if (axis != l->step->axis)
        return whole_span(l->f, l->kernel->extents[axis]);
    int64_t scale = step_scale(l->step);
    return l->row ? whole_span(l->f, scale) : span_times(l->f, tile_span(l), scale);
}

int64_t axis_cut(Lowering *l, int axis, int64_t size) {
    if (is_cross_axis(l->step, axis))
        return gcd64(size, l->step->piece);
    if (index_is_known(axis_span(l, axis).end))
        return size;
    return gcd64(size, l->step->band->granule * step_scale(l->step));
}

Inst *is_first_visit(Lowering *l) {
    Inst *is_first = step_argument(l, ARG_IS_FIRST, NULL);
    if (!l->row)
        return is_first;
    return loop_binary(l->f, OP_AND, is_first,
                       loop_binary(l->f, OP_EQ, l->row, tile_span(l).begin));
}

/* The current position in the kernel's whole domain. */
static Inst *const *position_here(Lowering *l) {
    if (!l->row)
        return l->position;
    Inst **position = arena_copy(l->f->arena, (void *)l->position, sizeof l->position);
    int axis = l->step->axis;
    position[axis] = index_scale_add(l->f, l->row, step_scale(l->step), position[axis]);
    return position;
}

static Inst *buffer_argument(void *lowering, const Binding *binding) {
    Lowering *l = lowering;
    const Buffer *buffer = binding->buffer;
    return is_held(buffer) ? l->held[buffer->index] : step_argument(l, ARG_BUFFER, buffer);
}

Inst *result_offset(Lowering *l) {
    return kernel_offset(l->kernel, l->f, position_here(l), ~l->kernel->reduced);
}

Point point_here(Lowering *l) {
    Site site = {l->kernel, l->f, l->target, buffer_argument, .context = l};
    Point point = point_at(site, position_here(l));
    if (l->kernel->is_first_run)
        point.values[l->kernel->is_first_run->id] = is_first_visit(l);
    return point;
}

void finish_here(Lowering *l, Inst *const *totals) {
    Point point = point_here(l);
    point_finish(&point, totals);
}

/* Whether the access is likely to miss this core's cache. Partial results stay there unless the
 * band has too many. An argument that several tasks overwrite may be in the caches of all its
 * readers. */
static bool is_far(const Lowering *l, const Access *access) {
    if (access->buffer->share_bytes)
        return access->is_store &&
               l->step->band->resident_bytes > share_of(l->target->l2_bytes, RESIDENT_L2_SHARE);
    if (access->is_store)
        return access->buffer->replaces && l->step->band->tasks > 1;
    return (int64_t)type_bytes(&access->buffer->type) > l->target->l2_bytes;
}

void prefetch_here(Lowering *l, const Inst *value) {
    VEC_EACH (access, l->kernel->accesses) {
        if (access->value != value || !is_far(l, access))
            continue;
        Point point = point_here(l);
        Inst *pointer = point_value(&point, access->pointer);
        loop_prefetch(l->f, value->dtype, pointer, point_value(&point, access->index),
                      !access->is_store);
    }
}

void poll_here(Lowering *l, int64_t points) {
    Function *f = l->f;
    if (!l->polls || points < FEWEST_POLLED_POINTS)
        return;
    Inst *answer = loop_sync(f, step_argument(l, ARG_CONTEXT, NULL), SYNC_POLL);
    loop_if(f, loop_binary(f, OP_NE, answer, index_constant(f, 0)));
    loop_return(f, answer);
    loop_end(f);
}

static bool needs_polls(const Schedule *schedule, const Step *step) {
    const Band *band = step->band;
    double share = (double)band->tile / (double)band->rows / step_pieces(step);
    return may_cancel(schedule, band->stage) && share * step->cycles > POLL_CYCLES;
}

/* Fills a task's share of a split scatter with blanks, before its first updates. */
static void clear_partials(Lowering *l) {
    Function *f = l->f;
    const Buffer *partials = l->kernel->scatter.array;
    const Type *type = &partials->type;
    Span all = whole_span(f, partials->share_bytes / dtype_size(type->dtype));
    loop_if(f, is_first_visit(l));
    for (Strips strip = strips_of(f, all, l->target->vector_bytes / dtype_size(type->dtype));
         next_strip(&strip);)
        loop_store(f, step_argument(l, ARG_BUFFER, partials),
                   index_add(f, strip.at, index_lanes(f, strip.width)),
                   loop_constant(f, type->dtype, scatter_blank(type->dtype)));
    loop_end(f);
}

/* If a row of the band is many positions, as an image is many pixels, the rows are taken one at a
 * time. The loops within a row then have known bounds, and can be cut into pieces of any size. A
 * dot that is split along its depth is not cut so, since its sums should stay in registers. */
static void lower_tile(Lowering *l) {
    const Step *step = l->step;
    bool accumulates = step->kernel->phase == PHASE_ACCUMULATE;
    void (*lower)(Lowering *) = step->kernel->kind == KERNEL_CALL ? lower_call
                                : is_product(step)                ? lower_dot
                                                                  : lower_nest;
    if (step->kernel->kind == KERNEL_SCATTER && accumulates)
        clear_partials(l);
    if (step_scale(step) < LONG_ROW || (is_product(step) && accumulates)) {
        lower(l);
        return;
    }
    for (Strips row = strips_of(l->f, tile_span(l), 1); next_strip(&row);) {
        l->row = row.at;
        lower(l);
    }
}

/* If the module has an equal function already, the memory of this one is given back. The list of
 * arguments is allocated first, so that it survives. */
static void lower_step(Schedule *schedule, Step *step) {
    step->args.capacity = step->kernel->bindings.count + ARG_KIND_COUNT;
    step->args.items = NEW_ARRAY(schedule->arena, Arg, step->args.capacity);
    Arena before = *schedule->arena;
    Lowering l = {.target = schedule->target,
                  .step = step,
                  .kernel = step->kernel,
                  .f = function_new(schedule->arena),
                  .polls = needs_polls(schedule, step),
                  .is_cold = is_cold(schedule)};
    for (int axis = 0; axis < l.kernel->rank; axis++)
        l.position[axis] = index_constant(l.f, 0);
    lower_tile(&l);
    step->function = module_add(schedule->module, l.f);
    if (step->function != l.f)
        arena_rewind(schedule->arena, before);
}

/* A loop or an exchange is the driver's work. Its arguments only say which buffers it needs. */
static void lower_driven(Schedule *schedule, Step *step) {
    VEC_EACH (binding, step->kernel->bindings)
        (void)VEC_PUSH(schedule->arena, step->args, (Arg){ARG_BUFFER, binding->buffer});
    if (!step->body)
        return;
    step->body->outer = schedule;
    step->body->loop = step;
    step->body->module = schedule->module;
    lower_steps(step->body);
}

void lower_steps(Schedule *schedule) {
    VEC_EACH (step, schedule->steps)
        (kernel_is_control((*step)->kernel) ? lower_driven : lower_step)(schedule, *step);
}
