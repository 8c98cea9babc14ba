/* A step's function: its parameters, and its partial results. */
#include "passes/schedule/gpu/lower.h"

#include "base/integer.h"

GpuStep *add_step(GpuSchedule *schedule, GpuStep pattern) {
    GpuStep *step = arena_copy(schedule->arena, &pattern, sizeof pattern);
    (void)VEC_PUSH(schedule->arena, schedule->steps, step);
    return step;
}

Buffer *add_temporary(GpuSchedule *schedule, Type type) {
    return temporary_new(schedule->list, NEW(schedule->arena, Node), type);
}

GpuLowering begin_step(GpuSchedule *schedule, GpuStep *step, int64_t blocks) {
    Function *f = function_new(schedule->arena);
    GpuLowering l = {.schedule = schedule, .step = step, .kernel = step->kernel, .f = f};
    if (blocks > INT32_MAX)
        arena_fail(f->arena, FRIT_ERROR_LIMIT, "a kernel is over a GPU's limit of 2^31 - 1 blocks");
    step->blocks = blocks;
    l.block = loop_index_parameter(f, (Range){0, blocks - 1});
    l.thread = loop_index_parameter(f, (Range){0, BLOCK_THREADS - 1});
    l.shared = loop_pointer_parameter(f, false);
    l.shared->alignment = SHARED_ALIGNMENT;
    for (int axis = 0; axis < MAX_AXES; axis++)
        l.position[axis] = index_constant(f, 0);
    return l;
}

void end_step(GpuLowering *l) {
    l->step->function = module_add(l->schedule->module, l->f);
}

/* An entry of a history is only as aligned as its size. */
static int alignment_of(const GpuSchedule *schedule, const Buffer *buffer) {
    if (type_bytes(&buffer->type) < CUDA_ARRAY_ALIGNMENT)
        return 0;
    int64_t alignment = CUDA_ARRAY_ALIGNMENT;
    for (; schedule->outer && !is_in_workspace(buffer); schedule = schedule->outer) {
        if (is_entry(buffer))
            alignment = gcd64(alignment, (int64_t)type_bytes(&buffer->type));
        buffer = outer_buffer(schedule, buffer);
    }
    return (int)alignment;
}

Inst *use_buffer(GpuLowering *l, const Buffer *buffer, Mode mode) {
    GpuStep *step = l->step;
    for (int i = 0; i < step->uses.count; i++)
        if (step->uses.items[i].buffer == buffer)
            return l->f->parameters.items[STEP_PARAMETERS + i];
    (void)VEC_PUSH(l->f->arena, step->uses, (Use){buffer, mode});
    Inst *pointer = loop_pointer_parameter(l->f, mode == MODE_READ);
    pointer->alignment = alignment_of(l->schedule, buffer);
    return pointer;
}

Inst *use_binding(GpuLowering *l, const Binding *binding) {
    Inst *pointer = use_buffer(l, binding->buffer, binding->mode);
    if (!binding->buffer->share_bytes || l->kernel->phase != PHASE_ACCUMULATE)
        return pointer;
    return loop_offset(l->f, pointer, index_times(l->f, l->share, binding->buffer->share_bytes));
}

static Inst *bound_buffer(void *lowering, const Binding *binding) {
    return use_binding(lowering, binding);
}

Point current_point(GpuLowering *l) {
    return point_at((Site){l->kernel, l->f, NULL, bound_buffer, .context = l}, l->position);
}

Point loaded_point(GpuLowering *l, Part part) {
    Point point = current_point(l);
    int loads = 0;
    VEC_EACH (access, l->kernel->accesses)
        if (!access->is_store && (access->parts & part) && loads++ < LOADS_IN_FLIGHT)
            point_value(&point, access->value);
    return point;
}

Buffer *split_step(GpuSchedule *schedule, GpuStep *step, int64_t shares) {
    SplitReduction split =
        split_reduction(schedule->list, step->kernel, (ShareLayout){shares, .alignment = 1});
    step->kernel = split.accumulate;
    step->finish = split.finish;
    step->shares = shares;
    return split.partials.items[0];
}

void finish_point(GpuLowering *l, Inst *const *totals) {
    Point point = loaded_point(l, PART_OUTER);
    point_finish(&point, totals);
}

Span share_of(Function *f, int64_t extent, int64_t share, Inst *which) {
    Inst *begin = index_times(f, which, share);
    Inst *end = index_min(f, index_plus(f, begin, share), index_constant(f, extent));
    return (Span){begin, end, min64(share, extent), extent};
}

Inst *is_below(Function *f, Inst *index, int64_t limit) {
    return loop_binary(f, OP_LT, index, index_constant(f, limit));
}

Inst *begin_blocks(Function *f, Inst *block, int64_t first, int64_t count) {
    Inst *among = index_plus(f, block, -first);
    Inst *has_begun = loop_binary(f, OP_LE, index_constant(f, 0), among);
    loop_if(f, loop_binary(f, OP_AND, has_begun, is_below(f, block, first + count)));
    return among;
}

Inst *status_is_fine(Function *f, Inst *status) {
    return loop_binary(f, OP_EQ, loop_load(f, FRIT_UINT32, status, index_constant(f, 0), NULL),
                       loop_constant(f, FRIT_UINT32, CUDA_STATUS_FINE));
}
