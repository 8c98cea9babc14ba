/* Builds each launch's entry point, which gives a range of its blocks to each step. This is
 * horizontal fusion. It needs the launches and the plan of the workspace.
 *
 * The addresses of the arrays are not in the code but in the launch's numbers. So steps that differ
 * only in their arrays are one call, and launches that differ only in their arrays are one kernel.
 */
#include "base/integer.h"
#include "ir/graph/region.h"
#include "passes/schedule/gpu/lower.h"

typedef struct LaunchBuilder {
    GpuSchedule *schedule;
    Function *f;
    Inst *frame, *workspace;
    Inst *block, *thread, *shared;
    VEC(int64_t) numbers;
    int64_t blocks_taken;
} LaunchBuilder;

/* Where an array begins, or for an entry, its history. */
typedef struct Address {
    int slot;       /* or CUDA_IN_WORKSPACE */
    int64_t offset; /* in the workspace */
} Address;

static Address address_of(const GpuSchedule *schedule, const Buffer *buffer) {
    int64_t offset = 0;
    for (; schedule->outer; schedule = schedule->outer) {
        bool is_own = is_in_workspace(buffer);
        offset += is_own ? schedule->slots[buffer->id].offset : 0;
        buffer = is_own ? schedule->area : outer_buffer(schedule, buffer);
    }
    if (is_in_workspace(buffer))
        return (Address){CUDA_IN_WORKSPACE, offset + schedule->slots[buffer->id].offset};
    return (Address){table_position(schedule->list, buffer), 0};
}

/* In the workspace, of the counter of a host's loop. */
static int64_t counter_offset(const GpuSchedule *body) {
    return address_of(body->outer, body->sources.items[LOOP_COUNTER]).offset;
}

/* The bytes from a buffer's place to the buffer, in the present steps of the loops around it. */
static Inst *entry_offset(LaunchBuilder *d, const Buffer *buffer) {
    Function *f = d->f;
    Inst *offset = index_constant(f, 0);
    for (const GpuSchedule *s = d->schedule; s->outer && !is_in_workspace(buffer); s = s->outer) {
        if (is_entry(buffer)) {
            Inst *at = index_constant(f, counter_offset(s) / (int64_t)sizeof(int64_t));
            offset = index_scale_add(f, loop_load(f, FRIT_INT64, d->workspace, at, NULL),
                                     (int64_t)type_bytes(&buffer->type), offset);
        }
        buffer = outer_buffer(s, buffer);
    }
    return offset;
}

static bool has_slot(const GpuSchedule *schedule, const GpuStep *step, int use) {
    return address_of(schedule, step->uses.items[use].buffer).slot != CUDA_IN_WORKSPACE;
}

/* After a failure, arguments keep their contents, and loops do not start on what may be garbage. */
static bool checks_status(const GpuSchedule *schedule, const GpuStep *step) {
    return step->body || (!schedule->outer && changes_argument(step));
}

static bool are_alike(const GpuSchedule *schedule, const GpuStep *a, const GpuStep *b) {
    if (a->function != b->function || checks_status(schedule, a) != checks_status(schedule, b))
        return false;
    for (int i = 0; i < a->uses.count; i++)
        if (has_slot(schedule, a, i) != has_slot(schedule, b, i))
            return false;
    return true;
}

/* `value` if this block works on the ith of some steps or a later one, and otherwise `earlier`. */
static Inst *choose(Function *f, Inst *which, int i, Inst *earlier, Inst *value) {
    return i && earlier != value ? loop_select(f, is_below(f, which, i), earlier, value) : value;
}

/* The pointer for one use, of whichever of the steps this block works on. Its number is the offset
 * of the array in the workspace, or else of its pointer in the frame. */
static Inst *pointer_for(LaunchBuilder *d, GpuStepVec steps, Inst *which, int use) {
    Function *f = d->f;
    Inst *number = NULL;
    Inst *entry = NULL;
    for (int i = 0; i < steps.count; i++) {
        const Buffer *buffer = steps.items[i]->uses.items[use].buffer;
        Address place = address_of(d->schedule, buffer);
        (void)VEC_PUSH(f->arena, d->numbers,
                       place.slot == CUDA_IN_WORKSPACE
                           ? place.offset
                           : (1 + place.slot) * (int64_t)sizeof(uint64_t));
        number = choose(f, which, i, number, loop_parameter(f, FRIT_INT64));
        entry = choose(f, which, i, entry, entry_offset(d, buffer));
    }
    Inst *start = has_slot(d->schedule, steps.items[0], use)
                      ? loop_slot(f, loop_offset(f, d->frame, number), 0)
                      : loop_offset(f, d->workspace, number);
    return loop_offset(f, start, entry);
}

static Inst *const *arguments_for(LaunchBuilder *d, GpuStepVec steps, Inst *block) {
    Function *f = d->f;
    const GpuStep *step = steps.items[0];
    Inst **arguments = NEW_ARRAY(f->arena, Inst *, step->function->parameters.count);
    Inst **next = arguments;
    *next++ = steps.count > 1 ? index_remainder(f, block, step->blocks) : block;
    *next++ = d->thread;
    *next++ = d->shared;
    for (int use = 0; use < step->uses.count; use++)
        *next++ = pointer_for(d, steps, index_quotient(f, block, step->blocks), use);
    if (step->method == METHOD_STATUS)
        *next++ = d->workspace;
    if (step->method == METHOD_STATUS || step->method == METHOD_COUNT)
        *next = loop_slot(f, d->frame, 0);
    return arguments;
}

/* Gives the next blocks to some steps that are alike. */
static void call_steps(LaunchBuilder *d, GpuStepVec steps) {
    Function *f = d->f;
    const GpuStep *step = steps.items[0];
    Inst *block = begin_blocks(f, d->block, d->blocks_taken, steps.count * step->blocks);
    d->blocks_taken += steps.count * step->blocks;
    Inst *const *arguments = arguments_for(d, steps, block);
    if (checks_status(d->schedule, step))
        loop_if(f, status_is_fine(f, loop_slot(f, d->frame, 0)));
    loop_call(f, step->function, arguments);
    if (checks_status(d->schedule, step))
        loop_end(f);
    loop_end(f);
}

static void call_all_steps(LaunchBuilder *d, GpuStepVec steps) {
    bool *is_called = NEW_ARRAY(d->f->arena, bool, steps.count);
    for (int first = 0; first < steps.count; first++) {
        GpuStepVec alike = {0};
        for (int i = first; i < steps.count; i++) {
            if (!is_called[i] && are_alike(d->schedule, steps.items[first], steps.items[i])) {
                is_called[i] = true;
                (void)VEC_PUSH(d->f->arena, alike, steps.items[i]);
            }
        }
        if (alike.count)
            call_steps(d, alike);
    }
}

static CudaLaunch build_launch(GpuSchedule *schedule, const GpuLaunch *launch) {
    Function *f = function_new(schedule->arena);
    LaunchBuilder d = {.schedule = schedule, .f = f};
    int64_t shared_bytes = 0;
    VEC_EACH (step, launch->steps)
        shared_bytes = max64(shared_bytes, (*step)->shared_bytes);
    f->block_threads = BLOCK_THREADS;
    d.frame = loop_pointer_parameter(f, true);
    d.workspace = loop_pointer_parameter(f, false);
    d.block = loop_block_index(f, launch->blocks);
    d.thread = loop_thread_index(f);
    d.shared = loop_shared(f, shared_bytes);
    bool is_cooperative = spans_grid(launch->steps.items[0]);
    bool may_start_early = schedule->target->overlaps_launches && !is_cooperative;
    if (may_start_early)
        loop_await_launch(f);
    call_all_steps(&d, launch->steps);
    return (CudaLaunch){.kernel = module_add(schedule->module, f)->name,
                        .grid = {(unsigned)launch->blocks, 1, 1},
                        .block = {BLOCK_THREADS, 1, 1},
                        .numbers = d.numbers.items,
                        .number_count = d.numbers.count,
                        .is_cooperative = is_cooperative,
                        .may_start_early = may_start_early};
}

static CudaMatmul locate_matrices(const GpuSchedule *schedule, const GpuStep *step) {
    CudaMatmul matmul = step->matmul;
    CudaMatrix *matrices[] = {&matmul.left, &matmul.right, &matmul.product};
    for (int i = 0; i < COUNT_OF(matrices); i++) {
        Address place = address_of(schedule, step->uses.items[i].buffer);
        matrices[i]->slot = place.slot;
        matrices[i]->offset += place.offset;
    }
    return matmul;
}

static CudaTrips trips_of(const GpuSchedule *body) {
    if (is_carried(body, LOOP_RUNNING))
        return CUDA_TRIPS_TESTED;
    return loop_may_end_early(body->loop) ? CUDA_TRIPS_COUNTED : CUDA_TRIPS_KNOWN;
}

static CudaLoop build_host_loop(GpuSchedule *body) {
    build_launches(body);
    return (CudaLoop){.trips = trips_of(body),
                      .most_trips = body->loop->most_steps,
                      .offset = counter_offset(body) + (int64_t)sizeof(int64_t)};
}

static int place_exchange(const GpuSchedule *schedule, KernelExchange *exchange) {
    exchange->offset = address_of(schedule, exchange->message).offset;
    return exchange->number;
}

void build_launches(GpuSchedule *schedule) {
    VEC_EACH (launch, schedule->launches) {
        const GpuStep *first = launch->steps.items[0];
        if (first->method == METHOD_LIBRARY)
            launch->command =
                (CudaStep){.kind = CUDA_STEP_MATMUL, .matmul = locate_matrices(schedule, first)};
        else if (first->method == METHOD_EXCHANGE)
            launch->command =
                (CudaStep){.kind = CUDA_STEP_EXCHANGE,
                           .exchange = place_exchange(schedule, first->kernel->exchange)};
        else if (first->method == METHOD_COMMIT)
            launch->command = (CudaStep){.kind = CUDA_STEP_COMMIT};
        else if (is_host_loop(first))
            launch->command =
                (CudaStep){.kind = CUDA_STEP_LOOP, .loop = build_host_loop(first->body)};
        else
            launch->command =
                (CudaStep){.kind = CUDA_STEP_LAUNCH, .launch = build_launch(schedule, launch)};
    }
}
