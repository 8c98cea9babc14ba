/* A step's function: its parameters, and its partial results. */
#include "passes/schedule/gpu/lower.h"

#include "base/integer.h"

enum { LOADS_IN_FLIGHT = 8 };

GpuStep *add_step(GpuSchedule *schedule, GpuStep pattern) {
    GpuStep *step = arena_copy(schedule->arena, &pattern, sizeof pattern);
    (void)VEC_PUSH(schedule->arena, schedule->steps, step);
    return step;
}

Buffer *add_temporary(GpuSchedule *schedule, Type type) {
    Node *nothing = NEW(schedule->arena, Node);
    nothing->type = type;
    return buffer_new(schedule->list, BUFFER_TEMPORARY, nothing);
}

GpuLowering begin_step(GpuSchedule *schedule, GpuStep *step, int64_t blocks) {
    Function *f = function_new(schedule->arena);
    GpuLowering l = {.schedule = schedule, .step = step, .kernel = step->kernel, .f = f};
    if (blocks > INT32_MAX)
        arena_escape(f->arena,
                     fail(FRIT_ERROR_LIMIT, "a kernel is over a GPU's limit of 2^31 - 1 blocks"));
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

static Inst *bound_buffer(void *lowering, const Binding *binding) {
    return use_buffer(lowering, binding->buffer, binding->mode);
}

Point current_point(GpuLowering *l) {
    return point_at((Site){l->kernel, l->f, NULL, bound_buffer, l}, l->position);
}

Point loaded_point(GpuLowering *l, Part part) {
    Point point = current_point(l);
    int loads = 0;
    VEC_EACH (access, l->kernel->accesses)
        if (!access->is_store && (access->parts & part) && loads++ < LOADS_IN_FLIGHT)
            point_value(&point, access->value);
    return point;
}

void add_partials(GpuSchedule *schedule, GpuStep *step, int64_t splits) {
    const Kernel *kernel = step->kernel;
    step->splits = splits;
    VEC_EACH (reduction, kernel->reductions) {
        Buffer *partials = buffer_new(schedule->list, BUFFER_TEMPORARY, kernel->nodes.items[0]);
        partials->type = (Type){reduction->result->dtype,
                                FRIT_SHAPE(splits, kernel_points(kernel, ~kernel->reduced))};
        (void)VEC_PUSH(schedule->arena, step->partials, partials);
    }
}

static Inst *partial_index(GpuLowering *l, Inst *split) {
    AxisSet kept = ~l->kernel->reduced;
    return index_scale_add(l->f, split, kernel_points(l->kernel, kept),
                           kernel_offset(l->kernel, l->f, l->position, kept));
}

Inst **load_partials(GpuLowering *l, Inst *split) {
    const BufferVec *partials = &l->step->partials;
    Inst **values = NEW_ARRAY(l->f->arena, Inst *, partials->count);
    for (int i = 0; i < partials->count; i++) {
        Inst *pointer = use_buffer(l, partials->items[i], MODE_READ);
        values[i] =
            loop_load(l->f, partials->items[i]->type.dtype, pointer, partial_index(l, split), NULL);
    }
    return values;
}

void hand_on(GpuLowering *l, Inst *split, Inst *const *totals) {
    if (!accumulates(l->step)) {
        Point point = loaded_point(l, PART_OUTER);
        point_finish(&point, totals);
        return;
    }
    for (int i = 0; i < l->step->partials.count; i++) {
        Inst *pointer = use_buffer(l, l->step->partials.items[i], MODE_WRITE);
        loop_store(l->f, pointer, partial_index(l, split), totals[i]);
    }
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
