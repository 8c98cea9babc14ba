/* A launch's entry point, which deals its blocks out to the steps.
 *
 * Where the arrays are is not in the code but in the launch's numbers. So steps that differ only in
 * their arrays are one call, and launches that differ only in their arrays are one kernel. */
#include "base/integer.h"
#include "passes/gpu/lower.h"

typedef struct Dealer {
    GpuSchedule *schedule;
    Function *f;
    Inst *frame, *workspace;
    Inst *block, *thread, *shared;
    VEC(int64_t) numbers;
    int64_t blocks_dealt;
} Dealer;

static int table_position(const KernelList *list, const Buffer *buffer) {
    int position = buffer->index;
    for (BufferKind kind = 0; kind < buffer->kind; kind++)
        position += list->of_kind[kind].count;
    return position;
}

/* In bytes: of the array in the workspace, or else of its pointer in the frame. */
static int64_t offset_of(const GpuSchedule *schedule, const Buffer *buffer) {
    if (is_in_workspace(buffer))
        return schedule->slots[buffer->id].offset;
    return (1 + table_position(schedule->list, buffer)) * (int64_t)sizeof(uint64_t);
}

static bool are_alike(const GpuStep *a, const GpuStep *b) {
    if (a->function != b->function || changes_argument(a) != changes_argument(b))
        return false;
    for (int i = 0; i < a->uses.count; i++)
        if (is_in_workspace(a->uses.items[i].buffer) != is_in_workspace(b->uses.items[i].buffer))
            return false;
    return true;
}

/* The pointer for one use, of whichever of the steps this block works on. */
static Inst *pointer_for(Dealer *d, GpuStepVec steps, Inst *which, int use) {
    Function *f = d->f;
    Inst *offset = NULL;
    for (int i = 0; i < steps.count; i++) {
        (void)VEC_PUSH(f->arena, d->numbers,
                       offset_of(d->schedule, steps.items[i]->uses.items[use].buffer));
        Inst *number = loop_parameter(f, FRIT_INT64);
        offset = i ? loop_select(f, is_below(f, which, i), offset, number) : number;
    }
    if (is_in_workspace(steps.items[0]->uses.items[use].buffer))
        return loop_offset(f, d->workspace, offset);
    return loop_slot(f, loop_offset(f, d->frame, offset), 0);
}

static Inst *const *arguments_for(Dealer *d, GpuStepVec steps, Inst *block) {
    Function *f = d->f;
    const GpuStep *step = steps.items[0];
    Inst **arguments = NEW_ARRAY(f->arena, Inst *, step->function->parameters.count);
    Inst **next = arguments;
    *next++ = steps.count > 1 ? index_remainder(f, block, step->blocks) : block;
    *next++ = d->thread;
    *next++ = d->shared;
    for (int use = 0; use < step->uses.count; use++)
        *next++ = pointer_for(d, steps, index_quotient(f, block, step->blocks), use);
    if (step->method == METHOD_VERDICT) {
        *next++ = d->workspace;
        *next = loop_slot(f, d->frame, 0);
    }
    return arguments;
}

static Inst *has_not_failed(Dealer *d) {
    Function *f = d->f;
    Inst *status = loop_load(f, FRIT_UINT32, loop_slot(f, d->frame, 0), index_constant(f, 0), NULL);
    return loop_binary(f, OP_EQ, status, loop_constant(f, FRIT_UINT32, CUDA_STATUS_FINE));
}

/* Gives the next blocks to some steps that are alike. */
static void call_steps(Dealer *d, GpuStepVec steps) {
    Function *f = d->f;
    const GpuStep *step = steps.items[0];
    Inst *block = index_plus(f, d->block, -d->blocks_dealt);
    Inst *has_begun = loop_binary(f, OP_LE, index_constant(f, 0), block);
    d->blocks_dealt += steps.count * step->blocks;
    loop_if(f, loop_binary(f, OP_AND, has_begun, is_below(f, d->block, d->blocks_dealt)));
    Inst *const *arguments = arguments_for(d, steps, block);
    if (changes_argument(step))
        loop_if(f, has_not_failed(d));
    loop_call(f, step->function, arguments);
    if (changes_argument(step))
        loop_end(f);
    loop_end(f);
}

static void call_all_steps(Dealer *d, GpuStepVec steps) {
    bool *is_called = NEW_ARRAY(d->f->arena, bool, steps.count);
    for (int first = 0; first < steps.count; first++) {
        GpuStepVec alike = {0};
        for (int i = first; i < steps.count; i++) {
            if (!is_called[i] && are_alike(steps.items[first], steps.items[i])) {
                is_called[i] = true;
                (void)VEC_PUSH(d->f->arena, alike, steps.items[i]);
            }
        }
        if (alike.count)
            call_steps(d, alike);
    }
}

static CudaLaunch build_entry(GpuSchedule *schedule, const GpuLaunch *launch) {
    Function *f = function_new(schedule->arena);
    Dealer d = {.schedule = schedule, .f = f};
    int64_t shared_bytes = 0;
    VEC_EACH (step, launch->steps)
        shared_bytes = max64(shared_bytes, (*step)->shared_bytes);
    f->block_threads = BLOCK_THREADS;
    d.frame = loop_pointer_parameter(f, true);
    d.workspace = loop_pointer_parameter(f, false);
    d.block = loop_block_index(f, launch->blocks);
    d.thread = loop_thread_index(f);
    d.shared = loop_shared(f, shared_bytes);
    call_all_steps(&d, launch->steps);
    return (CudaLaunch){.kernel = module_add(&schedule->module, f)->name,
                        .grid = {(unsigned)launch->blocks, 1, 1},
                        .block = {BLOCK_THREADS, 1, 1},
                        .numbers = d.numbers.items,
                        .number_count = d.numbers.count};
}

static CudaMatmul locate_matrices(const GpuSchedule *schedule, const GpuStep *step) {
    CudaMatmul matmul = step->matmul;
    CudaMatrix *matrices[] = {&matmul.left, &matmul.right, &matmul.product};
    for (int i = 0; i < COUNT_OF(matrices); i++) {
        const Buffer *buffer = step->uses.items[i].buffer;
        matrices[i]->slot =
            is_in_workspace(buffer) ? CUDA_IN_WORKSPACE : table_position(schedule->list, buffer);
        if (is_in_workspace(buffer))
            matrices[i]->offset += offset_of(schedule, buffer);
    }
    return matmul;
}

void build_launches(GpuSchedule *schedule) {
    VEC_EACH (launch, schedule->launches) {
        const GpuStep *first = launch->steps.items[0];
        if (first->method == METHOD_LIBRARY)
            launch->command =
                (CudaStep){.kind = CUDA_STEP_MATMUL, .matmul = locate_matrices(schedule, first)};
        else
            launch->command =
                (CudaStep){.kind = CUDA_STEP_LAUNCH, .launch = build_entry(schedule, launch)};
    }
}
