/* Instruction selection for a GPU: chooses a method for each kernel, and lowers it by that.
 *
 * It needs the kernels in an order that can run. It leaves a list of steps in such an order, which
 * has the finishing half of each kernel that was split, a step that turns the checks' flags into a
 * status, and the point where ranks commit. */
#include "passes/schedule/gpu/lower.h"
#include "passes/schedule/workspace.h"

typedef struct StepBuilder {
    GpuSchedule *schedule;
    /* By the id of an input or output: a buffer with its contents whose address never changes. */
    Buffer **pinned;
    struct StepBuilder *outer; /* of a loop's body */
} StepBuilder;

bool changes_argument(const GpuStep *step) {
    VEC_EACH (use, step->uses)
        if (use->mode != MODE_READ && use->buffer->replaces)
            return true;
    return false;
}

static Buffer *pin(StepBuilder *s, Buffer *buffer);

/* Whether a buffer has the same address in every step and call. */
static bool has_fixed_address(const StepBuilder *s, const Buffer *buffer) {
    for (; s->outer && !is_in_workspace(buffer); s = s->outer) {
        if (is_entry(buffer))
            return false;
        buffer = outer_buffer(s->schedule, buffer);
    }
    return buffer->kind > BUFFER_OUTPUT;
}

/* An array that a loop only reads is copied, if at all, once before it starts. */
static Buffer *make_pinned(StepBuilder *s, Buffer *buffer) {
    GpuSchedule *schedule = s->schedule;
    if (s->outer && buffer->kind == BUFFER_INPUT && !is_carried(schedule, buffer->index))
        return import_buffer(schedule, pin(s->outer, outer_buffer(schedule, buffer)));
    Buffer *copy = add_temporary(schedule, buffer->type);
    Kernel *kernel = kernel_copy(schedule->arena, buffer, copy);
    lower_grid(schedule, add_step(schedule, (GpuStep){.method = METHOD_GRID, .kernel = kernel}));
    return copy;
}

/* The library is given fixed addresses, so an array that moves from call to call is copied. */
static Buffer *pin(StepBuilder *s, Buffer *buffer) {
    if (has_fixed_address(s, buffer))
        return buffer;
    if (!s->pinned[buffer->id])
        s->pinned[buffer->id] = make_pinned(s, buffer);
    return s->pinned[buffer->id];
}

/* The temporary that a dot stores its product in, if it does nothing else. */
static const Buffer *plain_product(const Kernel *kernel) {
    const Buffer *product = NULL;
    VEC_EACH (access, kernel->accesses) {
        if (!access->is_store)
            continue;
        if (product || access->value != kernel->reductions.items[0].result ||
            access->buffer->kind != BUFFER_TEMPORARY)
            return NULL;
        product = access->buffer;
    }
    return product;
}

static GpuStep *add_library_step(StepBuilder *s, GpuStep step, Buffer *const *operands) {
    GpuSchedule *schedule = s->schedule;
    const Buffer *product = plain_product(step.kernel);
    if (!product)
        product = split_step(schedule, &step, 1);
    for (int i = 0; i < 2; i++)
        (void)VEC_PUSH(schedule->arena, step.uses, (Use){pin(s, operands[i]), MODE_READ});
    (void)VEC_PUSH(schedule->arena, step.uses, (Use){product, MODE_WRITE});
    step.method = METHOD_LIBRARY;
    step.runs_alone = true;
    return add_step(schedule, step);
}

static GpuStep *add_computation(StepBuilder *s, const Kernel *kernel) {
    GpuSchedule *schedule = s->schedule;
    GpuStep pattern = {.method = METHOD_GRID, .kernel = kernel};
    Buffer *operands[2];
    if (kernel->kind == KERNEL_DOT && suits_library(schedule->target, &pattern, operands))
        return add_library_step(s, pattern, operands);
    GpuStep *step = add_step(schedule, pattern);
    if (kernel->kind == KERNEL_SCATTER && kernel->ordered) {
        step->method = METHOD_SCATTER;
        lower_scatter(schedule, step);
    } else if (kernel->kind == KERNEL_DOT && suits_tiles(kernel)) {
        step->method = METHOD_TILES;
        lower_tiles(schedule, step);
    } else {
        lower_grid(schedule, step);
    }
    return step;
}

/* One thread records the first failed check in the status. The step has no uses: its two pointers
 * are to the workspace and to the status. */
static void add_status_step(GpuSchedule *schedule) {
    GpuLowering l = begin_step(schedule, add_step(schedule, (GpuStep){.method = METHOD_STATUS}), 1);
    Function *f = l.f;
    Inst *flags = loop_pointer_parameter(f, true);
    Inst *status = loop_pointer_parameter(f, false);
    Inst *zero = index_constant(f, 0);
    loop_if(f, is_below(f, l.thread, 1));
    Inst *failed = first_failed_check(f, schedule->list, flags);
    loop_if(f, loop_binary(f, OP_NE, failed, zero));
    loop_store(f, status, zero,
               loop_binary(f, OP_MIN, loop_load(f, FRIT_UINT32, status, zero, NULL),
                           loop_cast(f, failed, FRIT_UINT32)));
    loop_end(f);
    loop_end(f);
    end_step(&l);
}

static StepBuilder new_builder(GpuSchedule *schedule, StepBuilder *outer) {
    return (StepBuilder){
        schedule, NEW_ARRAY(schedule->arena, Buffer *, schedule->list->buffers.count), outer};
}

static void add_exchange(GpuSchedule *schedule, const Kernel *kernel) {
    GpuStep *step = add_step(
        schedule, (GpuStep){.method = METHOD_EXCHANGE, .kernel = kernel, .runs_alone = true});
    VEC_EACH (binding, kernel->bindings)
        (void)VEC_PUSH(schedule->arena, step->uses, (Use){binding->buffer, binding->mode});
}

/* The kernel after which the ranks commit, or NULL. */
static const Kernel *last_exit(const KernelList *list) {
    const Kernel *last = NULL;
    VEC_EACH (kernel, list->kernels)
        if (kernel_is_control(*kernel) || kernel_check_count(*kernel))
            last = *kernel;
    return list->communicates && !list->is_body ? last : NULL;
}

static void add_steps(StepBuilder *s);

static void add_kernel(StepBuilder *s, const Kernel *kernel) {
    GpuSchedule *schedule = s->schedule;
    if (kernel->kind == KERNEL_LOOP) {
        StepBuilder inner = new_builder(new_body(schedule, kernel->loop), s);
        add_steps(&inner);
        add_loop_step(inner.schedule, kernel);
    } else if (kernel->kind == KERNEL_EXCHANGE) {
        add_exchange(schedule, kernel);
    } else {
        const Kernel *finish = add_computation(s, kernel)->finish;
        if (finish)
            add_computation(s, finish);
    }
}

static void add_steps(StepBuilder *s) {
    const KernelList *list = s->schedule->list;
    const Kernel *commits = last_exit(list);
    int checks_left = list->of_kind[BUFFER_CHECK].count;
    VEC_EACH (kernel, list->kernels) {
        add_kernel(s, *kernel);
        int checks = kernel_check_count(*kernel);
        checks_left -= checks;
        if (checks && !checks_left)
            add_status_step(s->schedule);
        if (*kernel == commits)
            add_step(s->schedule, (GpuStep){.method = METHOD_COMMIT, .runs_alone = true});
    }
}

GpuSchedule *make_gpu_steps(KernelList *list, const GpuTarget *target) {
    GpuSchedule *schedule = NEW(list->arena, GpuSchedule);
    *schedule = (GpuSchedule){
        .arena = list->arena, .list = list, .target = target, .module = NEW(list->arena, Module)};
    StepBuilder s = new_builder(schedule, NULL);
    VEC_EACH (output, list->of_kind[BUFFER_OUTPUT]) {
        Buffer *input = (*output)->replaces;
        if (input) {
            s.pinned[input->id] = input;
            s.pinned[(*output)->id] = *output;
        }
    }
    add_steps(&s);
    return schedule;
}
