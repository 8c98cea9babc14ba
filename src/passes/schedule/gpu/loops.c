/* Chooses what runs a loop, and schedules its body.
 *
 * A loop stays on the device unless its body has a matmul that is worth a library's call, or an
 * exchange, or is too much code for one kernel. Then the host launches the body for each step, and
 * the body's last launch moves the counter on. */
#include "base/integer.h"
#include "ir/graph/region.h"
#include "passes/schedule/gpu/lower.h"

static Runner runner_for(const GpuTarget *target, const Kernel *kernel, int *kernels);

static Runner runner_for_loop(const GpuTarget *target, const KernelLoop *loop, int *kernels) {
    const BufferVec *buffers = loop->body->of_kind;
    int arrays = buffers[BUFFER_INPUT].count + loop->history_count + 1;
    Runner runner = arrays > CUDA_MAX_NUMBERS ? RUNNER_HOST : RUNNER_BLOCK;
    VEC_EACH (kernel, loop->body->kernels)
        runner = (Runner)min64(runner, runner_for(target, *kernel, kernels));
    return *kernels > target->loop_kernels ? RUNNER_HOST : runner;
}

/* The smallest runner that suits the kernel. Adds it, and any inside it, to `kernels`. */
static Runner runner_for(const GpuTarget *target, const Kernel *kernel, int *kernels) {
    ++*kernels;
    if (kernel->kind == KERNEL_LOOP)
        return runner_for_loop(target, kernel->loop, kernels);
    if (kernel->kind == KERNEL_EXCHANGE)
        return RUNNER_HOST;
    int64_t points = kernel_points(kernel, all_axes(kernel->rank));
    if (kernel->kind == KERNEL_DOT && 2.0 * (double)points >= target->library_flops)
        return RUNNER_HOST;
    if (kernel->kind == KERNEL_DOT)
        points = max64(points / PRODUCTS_IN_A_POINT,
                       kernel_points(kernel, ~kernel->reduced) / RESULTS_IN_A_POINT);
    return points > target->block_points ? RUNNER_GRID : RUNNER_BLOCK;
}

GpuSchedule *new_body(GpuSchedule *outer, const KernelLoop *loop) {
    Arena *arena = outer->arena;
    GpuTarget *target = arena_copy(arena, outer->target, sizeof *target);
    GpuSchedule *body = NEW(arena, GpuSchedule);
    *body = (GpuSchedule){.arena = arena,
                          .list = loop->body,
                          .target = target,
                          .module = outer->module,
                          .runner = runner_for_loop(target, loop, &(int){0}),
                          .outer = outer,
                          .loop = loop};
    if (body->runner == RUNNER_BLOCK)
        target->busy_blocks = 1;
    /* The counter is followed by what the host reads. A resident loop's is in a register. */
    Type count = {FRIT_INT64, FRIT_SHAPE(2)};
    (void)VEC_PUSH(arena, body->sources,
                   body->runner == RUNNER_HOST ? add_temporary(outer, count) : NULL);
    for (int position = LOOP_RUNNING; position < loop->body->of_kind[BUFFER_INPUT].count;
         position++)
        (void)VEC_PUSH(arena, body->sources, loop->inputs[position]);
    return body;
}

bool is_carried(const GpuSchedule *body, int position) {
    VEC_EACH (output, body->list->of_kind[BUFFER_OUTPUT])
        if ((*output)->replaces && (*output)->replaces->index == position)
            return true;
    return false;
}

Buffer *import_buffer(GpuSchedule *body, Buffer *source) {
    Buffer *input = buffer_new(body->list, BUFFER_INPUT, source->node);
    input->type = source->type;
    (void)VEC_PUSH(body->arena, body->sources, source);
    return input;
}

static Inst *use_outer(GpuLowering *l, Buffer *source, Mode mode) {
    return use_buffer(l, import_buffer(l->schedule, source), mode);
}

static Inst *load_outer(GpuLowering *l, Buffer *source) {
    return loop_load(l->f, source->type.dtype, use_outer(l, source, MODE_READ),
                     index_constant(l->f, 0), NULL);
}

/* The steps that follow `taken` of them, if the condition stays as it is. */
static Inst *count_due(GpuLowering *l, Inst *taken) {
    const KernelLoop *loop = l->schedule->loop;
    Function *f = l->f;
    Inst *due = index_constant(f, loop->most_steps);
    if (loop->inputs[LOOP_COUNTER])
        due = loop_binary(f, OP_SUB, load_outer(l, loop->inputs[LOOP_COUNTER]), taken);
    if (loop->inputs[LOOP_RUNNING])
        due = loop_select(f, load_outer(l, loop->inputs[LOOP_RUNNING]), due, index_constant(f, 0));
    return due;
}

/* A launch in which one thread starts the counter or adds 1 to it, and writes how many steps are
 * due for the host to read. The pointer after its uses is to the status. */
static GpuLaunch count_launch(GpuSchedule *body, bool starts) {
    GpuStep *step = add_step(body, (GpuStep){.method = METHOD_COUNT});
    GpuLowering l = begin_step(body, step, 1);
    Function *f = l.f;
    Inst *zero = index_constant(f, 0);
    Inst *counter = use_outer(&l, body->sources.items[LOOP_COUNTER], MODE_WRITE);
    loop_if(f, is_below(f, l.thread, 1));
    Inst *taken = starts ? zero
                         : loop_binary(f, OP_ADD, loop_load(f, FRIT_INT64, counter, zero, NULL),
                                       index_constant(f, 1));
    loop_store(f, counter, zero, taken);
    if (body->loop->steps)
        loop_store(f, use_outer(&l, body->loop->steps, MODE_WRITE), zero, taken);
    Inst *due = count_due(&l, taken);
    Inst *is_fine = status_is_fine(f, loop_pointer_parameter(f, true));
    loop_store(f, counter, index_constant(f, 1), loop_select(f, is_fine, due, zero));
    loop_end(f);
    end_step(&l);

    GpuLaunch launch = {.blocks = 1};
    (void)VEC_PUSH(body->arena, launch.steps, step);
    return launch;
}

static void add_counting(GpuSchedule *body) {
    GpuLaunchVec launches = {0};
    (void)VEC_PUSH(body->arena, launches, count_launch(body, true));
    VEC_EACH (launch, body->launches)
        (void)VEC_PUSH(body->arena, launches, *launch);
    (void)VEC_PUSH(body->arena, launches, count_launch(body, false));
    body->launches = launches;
}

/* The step has no function, so its uses serve only to place it and to keep its arrays alive. */
static void plan_host_loop(GpuSchedule *body, GpuStep *step) {
    Arena *arena = body->arena;
    body->area = add_temporary(body->outer, (Type){FRIT_UINT8, FRIT_SHAPE(body->workspace_bytes)});
    (void)VEC_PUSH(arena, step->uses, (Use){body->area, MODE_WRITE});
    (void)VEC_PUSH(arena, step->uses, (Use){body->sources.items[LOOP_COUNTER], MODE_WRITE});
    VEC_EACH (binding, step->kernel->bindings)
        (void)VEC_PUSH(arena, step->uses, (Use){binding->buffer, binding->mode});
    VEC_EACH (source, body->sources)
        if (*source)
            (void)VEC_PUSH(arena, step->uses, (Use){*source, MODE_READ});
}

void add_loop_step(GpuSchedule *body, const Kernel *kernel) {
    GpuSchedule *outer = body->outer;
    GpuStep *step =
        add_step(outer, (GpuStep){.method = METHOD_LOOP, .kernel = kernel, .body = body});
    group_launches(body);
    if (body->runner == RUNNER_HOST)
        add_counting(body);
    plan_gpu_memory(body);
    if (body->runner == RUNNER_HOST)
        plan_host_loop(body, step);
    else
        lower_resident_loop(outer, step);
    step->runs_alone = outer->runner == RUNNER_HOST || spans_grid(step);
}
