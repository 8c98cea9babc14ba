/* Lowers a loop that stays on the device, as a persistent kernel. Each of the body's launches
 * becomes a phase, with a barrier after it. The blocks that run the loop take the phase's blocks in
 * turns, so their number does not change any result.
 *
 * If one block runs it, the body's temporaries and the carries are in shared memory while they fit.
 */
#include "base/integer.h"
#include "ir/graph/region.h"
#include "passes/schedule/gpu/lower.h"

enum { MOST_SHARED_BYTES = 48 << 10 }; /* that every GPU gives a block without being asked */

/* The function that takes the steps. Its parameters are a step's first ones, the body's workspace,
 * the body's inputs and its histories. */
typedef struct ResidentLoop {
    const GpuSchedule *body;
    Function *f;
    Inst *block, *blocks, *thread, *shared, *area;
    Inst **inputs, **histories;
    Inst *counter;
} ResidentLoop;

/* The most blocks that may run it. An outer loop may bring more than this one has work for. */
static int64_t most_blocks(const GpuSchedule *body) {
    return body->runner == RUNNER_GRID ? RESIDENT_BLOCKS * body->target->busy_blocks : 1;
}

static Inst *pointer_for(const ResidentLoop *r, const Buffer *buffer) {
    Function *f = r->f;
    if (is_in_workspace(buffer))
        return loop_offset(f, r->area, index_constant(f, r->body->slots[buffer->id].offset));
    if (is_entry(buffer))
        return loop_offset(f, r->histories[buffer->index],
                           index_times(f, r->counter, (int64_t)type_bytes(&buffer->type)));
    return r->inputs[(buffer->replaces ? buffer->replaces : buffer)->index];
}

/* A function that only calls the step's, and that is not inlined. */
static Function *outline(const GpuSchedule *body, Function *callee) {
    Function *f = function_new(body->arena);
    VEC_EACH (parameter, callee->parameters) {
        if ((*parameter)->is_pointer)
            loop_pointer_parameter(f, false);
        else
            loop_index_parameter(f, (*parameter)->range);
    }
    loop_call(f, callee, f->parameters.items);
    f->is_outlined = true;
    return module_add(body->module, f);
}

static Function *callee_for(const GpuSchedule *body, const GpuStep *step) {
    int calls = 0;
    VEC_EACH (other, body->steps)
        calls += (*other)->function == step->function;
    bool is_large = step->body || step->function->size >= SMALLEST_OUTLINED;
    return calls > 1 && is_large ? outline(body, step->function) : step->function;
}

static void call_step(const ResidentLoop *r, const GpuStep *step, Inst *block, Inst *thread) {
    Inst **arguments = NEW_ARRAY(r->f->arena, Inst *, STEP_PARAMETERS + step->uses.count);
    Inst **next = arguments;
    *next++ = block;
    *next++ = thread;
    *next++ = r->shared;
    VEC_EACH (use, step->uses)
        *next++ = pointer_for(r, use->buffer);
    loop_call(r->f, callee_for(r->body, step), arguments);
}

/* A small step has work only for its first threads, so each step starts at another warp. A sum
 * modulo the block would do that too, but NVRTC 13.0 narrows it to a byte, and can then crash. */
static void run_in_block(const ResidentLoop *r, const GpuLaunch *phase) {
    Function *f = r->f;
    for (int i = 0; i < phase->steps.count; i++) {
        const GpuStep *step = phase->steps.items[i];
        Inst *warp = index_constant(f, (int64_t)i * WARP_THREADS % BLOCK_THREADS);
        Inst *thread = i ? loop_binary(f, OP_XOR, r->thread, warp) : r->thread;
        Inst *zero = index_constant(f, 0);
        if (step->blocks == 1) {
            call_step(r, step, zero, thread);
            continue;
        }
        call_step(r, step, loop_for(f, zero, index_constant(f, step->blocks), index_constant(f, 1)),
                  thread);
        loop_end(f);
    }
}

static void run_in_grid(const ResidentLoop *r, const GpuLaunch *phase) {
    Function *f = r->f;
    if (spans_grid(phase->steps.items[0])) {
        call_step(r, phase->steps.items[0], r->block, r->thread);
        return;
    }
    Inst *block = loop_for(f, r->block, index_constant(f, phase->blocks), r->blocks);
    int64_t dealt = 0;
    VEC_EACH (step, phase->steps) {
        call_step(r, *step, begin_blocks(f, block, dealt, (*step)->blocks), r->thread);
        loop_end(f);
        dealt += (*step)->blocks;
    }
    loop_end(f);
}

static void synchronize(const ResidentLoop *r) {
    if (r->body->runner == RUNNER_GRID)
        loop_grid_barrier(r->f);
    else
        loop_barrier(r->f);
}

static bool changes_condition(const GpuLaunch *phase) {
    VEC_EACH (step, phase->steps)
        VEC_EACH (use, (*step)->uses)
            if (use->mode != MODE_READ && use->buffer->replaces &&
                use->buffer->replaces->index == LOOP_RUNNING)
                return true;
    return false;
}

/* Returns from the function, with the number of steps taken, if the condition is false. */
static void test_condition(const ResidentLoop *r) {
    Function *f = r->f;
    Inst *running = loop_load(f, FRIT_BOOL, r->inputs[LOOP_RUNNING], index_constant(f, 0), NULL);
    loop_if(f, loop_unary(f, OP_NOT, running));
    loop_return(f, r->counter);
    loop_end(f);
    /* No thread may change the condition until all have read it. */
    if (r->body->launches.count && changes_condition(&r->body->launches.items[0]))
        synchronize(r);
}

static Inst **pointer_parameters(Function *f, int count) {
    Inst **pointers = NEW_ARRAY(f->arena, Inst *, count);
    for (int i = 0; i < count; i++)
        pointers[i] = loop_pointer_parameter(f, false);
    return pointers;
}

/* The first input that it is given is the bound. It returns the number of steps taken. */
static Function *build_stepping(const GpuSchedule *body) {
    int64_t blocks = most_blocks(body);
    const KernelLoop *loop = body->loop;
    Function *f = function_new(body->arena);
    ResidentLoop r = {.body = body, .f = f};
    r.block = loop_index_parameter(f, (Range){0, blocks - 1});
    r.thread = loop_index_parameter(f, (Range){0, BLOCK_THREADS - 1});
    r.shared = loop_pointer_parameter(f, false);
    r.area = loop_pointer_parameter(f, false);
    r.inputs = pointer_parameters(f, body->sources.count);
    r.histories = pointer_parameters(f, loop->history_count);
    r.blocks = loop_block_count(f, blocks);

    Inst *zero = index_constant(f, 0);
    Inst *bound = index_constant(f, loop->most_steps);
    if (loop->inputs[LOOP_COUNTER])
        bound = index_min(f, bound, loop_load(f, FRIT_INT64, r.inputs[LOOP_COUNTER], zero, NULL));
    r.inputs[LOOP_COUNTER] = loop_array(f, sizeof(int64_t));
    r.counter = loop_for(f, zero, bound, index_constant(f, 1));
    if (loop->inputs[LOOP_RUNNING])
        test_condition(&r);
    loop_store(f, r.inputs[LOOP_COUNTER], zero, r.counter);
    VEC_EACH (phase, body->launches) {
        if (body->runner == RUNNER_GRID)
            run_in_grid(&r, phase);
        else
            run_in_block(&r, phase);
        synchronize(&r);
    }
    loop_end(f);
    loop_return(f, loop_binary(f, OP_MAX, bound, zero));
    return module_add(body->module, f);
}

/* A piece of the block's shared memory, or NULL if the loop is not one block's or there is no room.
 */
static Inst *take_shared(GpuLowering *l, int64_t bytes) {
    GpuStep *step = l->step;
    int64_t offset = round_up(step->shared_bytes, SHARED_ALIGNMENT);
    if (step->body->runner != RUNNER_BLOCK || offset + bytes > MOST_SHARED_BYTES)
        return NULL;
    step->shared_bytes = offset + bytes;
    return loop_offset(l->f, l->shared, index_constant(l->f, offset));
}

static Inst *find_area(GpuLowering *l) {
    GpuSchedule *body = l->step->body;
    Inst *area = take_shared(l, body->workspace_bytes);
    if (area)
        return area;
    body->area = add_temporary(l->schedule, (Type){FRIT_UINT8, FRIT_SHAPE(body->workspace_bytes)});
    return use_buffer(l, body->area, MODE_WRITE);
}

static void copy_array(GpuLowering *l, const Type *type, Inst *from, Inst *to) {
    Function *f = l->f;
    Inst *at = loop_for(f, l->thread, index_constant(f, shape_elements(&type->shape)),
                        index_constant(f, BLOCK_THREADS));
    loop_store(f, to, at, loop_load(f, type->dtype, from, at, NULL));
    loop_end(f);
}

/* Copies carries to shared memory, and points their inputs at the copies. An inner loop's are there
 * already, and a single step does not repay it. Returns whether there were any. */
static bool share_carries(GpuLowering *l, Inst **inputs) {
    const GpuSchedule *body = l->step->body;
    bool has_shared = false;
    if (body->outer->runner == RUNNER_BLOCK || body->loop->most_steps < 2)
        return false;
    VEC_EACH (output, body->list->of_kind[BUFFER_OUTPUT]) {
        const Buffer *carry = (*output)->replaces;
        Inst *copy = carry && shape_elements(&carry->type.shape) <= body->target->block_points
                         ? take_shared(l, (int64_t)type_bytes(&carry->type))
                         : NULL;
        if (copy) {
            copy_array(l, &carry->type, inputs[carry->index], copy);
            inputs[carry->index] = copy;
            has_shared = true;
        }
    }
    return has_shared;
}

static void return_carries(GpuLowering *l, Inst *const *inputs) {
    const GpuSchedule *body = l->step->body;
    for (int i = LOOP_RUNNING; i < body->sources.count; i++) {
        const Buffer *source = body->sources.items[i];
        if (source && inputs[i] != use_buffer(l, source, MODE_READ))
            copy_array(l, &source->type, inputs[i], use_buffer(l, source, MODE_WRITE));
    }
}

static int64_t count_blocks(const GpuSchedule *body) {
    int64_t blocks = 1;
    VEC_EACH (phase, body->launches)
        blocks = max64(blocks, phase->blocks);
    return min64(blocks, most_blocks(body));
}

void lower_resident_loop(GpuSchedule *schedule, GpuStep *step) {
    GpuSchedule *body = step->body;
    const KernelLoop *loop = body->loop;
    GpuLowering l = begin_step(schedule, step, most_blocks(body));
    Function *f = l.f;
    Function *stepping = build_stepping(body);
    step->blocks = count_blocks(body);
    VEC_EACH (inner, body->steps)
        step->shared_bytes = max64(step->shared_bytes, (*inner)->shared_bytes);
    VEC_EACH (binding, step->kernel->bindings)
        use_buffer(&l, binding->buffer, binding->mode);

    Inst **arguments = NEW_ARRAY(f->arena, Inst *, stepping->parameters.count);
    Inst **next = arguments;
    *next++ = l.block;
    *next++ = l.thread;
    *next++ = l.shared;
    *next++ = find_area(&l);
    Inst **inputs = next;
    for (int i = 0; i < body->sources.count; i++)
        *next++ = loop->inputs[i] ? use_buffer(&l, loop->inputs[i], MODE_READ) : l.shared;
    for (int i = 0; i < loop->history_count; i++)
        *next++ = use_buffer(&l, loop->histories[i], MODE_WRITE);

    if (share_carries(&l, inputs))
        loop_barrier(f);
    Inst *taken = loop_call(f, stepping, arguments);
    return_carries(&l, inputs);
    if (loop->steps) {
        loop_if(f, is_below(f, index_add(f, l.block, l.thread), 1));
        loop_store(f, use_buffer(&l, loop->steps, MODE_WRITE), index_constant(f, 0), taken);
        loop_end(f);
    }
    /* The shared memory must be free for the next call. */
    if (step->shared_bytes)
        loop_barrier(f);
    end_step(&l);
}
