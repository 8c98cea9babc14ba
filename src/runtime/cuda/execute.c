/* Queues one call on a GPU: writes its frame, and launches the program's graphs.
 *
 * The frame is what base/cuda_plan.h describes, followed by the values of host numbers, and then by
 * either a StatusSetup or, for a call that cannot fail, a status that stays fine. */
#include "base/integer.h"
#include "runtime/cuda/load.h"

#include <string.h>

typedef struct CallFrame {
    uint64_t *words;
    size_t count;
    CUdeviceptr address;
    CUdeviceptr setup; /* or 0 */
} CallFrame;

static CUdeviceptr frame_end(const CallFrame *frame) {
    return frame->address + frame->count * sizeof(uint64_t);
}

static void write_slots(CallFrame *frame, const Call *call, const CudaLoad *load) {
    const Executable *executable = call->executable;
    uint64_t *slots = frame->words + 1;
    for (int i = 0; i < executable->array_count; i++)
        slots[i] = address_of(call->table[i]);
    for (int i = 0; i < executable->constants.count; i++)
        slots[executable->array_count + i] = load->constants[i]->address;
    frame->count = 1 + (size_t)table_length(executable);
}

static void write_host_numbers(CallFrame *frame, const Call *call) {
    for (int i = 0; i < call->argument_count; i++) {
        const frit_buffer *argument = call->arguments[i];
        if (call->copies[i] || argument->storage->device == call->device)
            continue;
        frame->words[1 + i] = frame_end(frame);
        uint64_t *word = &frame->words[frame->count++];
        *word = 0;
        memcpy(word, argument->storage->data, (size_t)dtype_size(argument->type.dtype));
    }
}

static frit_status write_status(CallFrame *frame, Call *call, const CudaLoad *load) {
    StatusSetup *setup = (StatusSetup *)&frame->words[frame->count];
    if (deferred_prepare(load->gpu, call, load->check_base, setup))
        return frit_last_status();
    if (call->outcome) {
        frame->words[0] = setup->status;
        frame->setup = frame_end(frame);
        frame->count += sizeof *setup / sizeof(uint64_t) + setup->source_count;
    } else {
        frame->words[0] = frame_end(frame);
        frame->words[frame->count++] = CUDA_STATUS_FINE;
    }
    return FRIT_OK;
}

static Prologue part_of(const CallFrame *frame, size_t first, CUdeviceptr setup) {
    Prologue part = {.target = frame->address + first * sizeof(uint64_t),
                     .setup = setup,
                     .count = (uint64_t)min64((int64_t)(frame->count - first), PROLOGUE_WORDS)};
    memcpy(part.words, frame->words + first, part.count * sizeof(uint64_t));
    return part;
}

/* The frame travels as the parameters of the prologue, which is the graph's root. What does not fit
 * there goes ahead of the graph, in further launches of that kernel. */
static frit_status send_frame(const CallFrame *frame, CudaLoad *load) {
    Gpu *gpu = load->gpu;
    for (size_t first = PROLOGUE_WORDS; first < frame->count; first += PROLOGUE_WORDS) {
        Prologue part = part_of(frame, first, 0);
        if (gpu_queued(gpu, queue_prologue(gpu, &part, gpu->stream), "launch a kernel"))
            return frit_last_status();
    }
    Prologue root = part_of(frame, 0, frame->setup);
    return load_set_prologue(load, &root);
}

static frit_status launch_graph(const CudaLoad *load, int first) {
    Gpu *gpu = load->gpu;
    return gpu_queued(gpu, driver.graph_launch(load->steps[first].executable, gpu->stream),
                      "launch a graph");
}

static frit_status run_steps(const CudaLoad *load, const Call *call, int at, int limit);

static frit_status run_loop(const CudaLoad *load, const Call *call, int at) {
    const CudaLoop *loop = &call->executable->cuda->steps.items[at].loop;
    CUdeviceptr address = load->scratch + load->workspace_offset + (CUdeviceptr)loop->offset;
    int64_t due = loop->most_trips;
    for (int64_t trip = 0; trip < loop->most_trips; trip++, due--) {
        bool reads =
            loop->trips == CUDA_TRIPS_TESTED || (loop->trips == CUDA_TRIPS_COUNTED && !trip);
        if (reads && gpu_download(load->gpu, &due, address, sizeof due))
            return frit_last_status();
        if (due <= 0)
            break;
        if (run_steps(load, call, at + 1, at + 1 + loop->length))
            return frit_last_status();
    }
    return FRIT_OK;
}

static frit_status run_steps(const CudaLoad *load, const Call *call, int at, int limit) {
    const CudaPlan *plan = call->executable->cuda;
    frit_status status = FRIT_OK;
    for (; !status && at < limit; at = step_after(load, plan, at)) {
        const CudaStep *step = &plan->steps.items[at];
        if (step->kind == CUDA_STEP_LOOP)
            status = run_loop(load, call, at);
        else if (step->kind == CUDA_STEP_EXCHANGE)
            status = gpu_exchange(load->gpu, &call->executable->exchanges.items[step->exchange],
                                  load->scratch + load->workspace_offset);
        else if (step->kind == CUDA_STEP_COMMIT)
            status = gpu_commit(load->gpu, load->frame[0], call->outcome);
        else
            status = launch_graph(load, at);
    }
    return status;
}

static frit_status queue_call(Gpu *gpu, Call *call) {
    const CudaPlan *plan = call->executable->cuda;
    CudaLoad *load = load_executable(gpu, call);
    if (!load || gpu_reserve_scratch(gpu, load->scratch_bytes))
        return frit_last_status();
    CallFrame frame = {.words = load->frame, .address = gpu->scratch->address};
    write_slots(&frame, call, load);
    write_host_numbers(&frame, call);
    if (load_graphs(load, plan, frame.words + 1) || write_status(&frame, call, load) ||
        send_frame(&frame, load) || launch_graph(load, 0))
        return frit_last_status();
    if (call->outcome)
        deferred_track(&gpu->errors, call->outcome);
    return run_steps(load, call, load->steps[0].end, plan->steps.count);
}

/* Modules, graphs and cuBLASLt take memory from the driver, and the pool's idle memory may be what
 * they lack. */
frit_status cuda_execute(Call *call) {
    Gpu *gpu = gpu_of(call->device);
    if (gpu_enter(gpu))
        return frit_last_status();
    frit_status status = queue_call(gpu, call);
    bool can_retry = !call->executable->exchanges.count || !transaction_has_voted();
    if (status == FRIT_ERROR_MEMORY && can_retry && heap_can_trim(&gpu->heap) && !gpu_trim(gpu)) {
        outcome_release(call->outcome);
        call->outcome = NULL;
        status = queue_call(gpu, call);
    }
    return gpu_leave_and_return_loans(gpu, status);
}
