/* Queues one call on a GPU: writes its frame, and launches the program's graphs.
 *
 * The frame is what base/cuda_plan.h describes, followed by the values of host numbers, and then by
 * either a StatusSetup or a status of the call's own.
 *
 * A call that has callbacks gives up the device's lock during each, since they may use the device,
 * or wait for a thread that does. So it has scratch memory of its own, and defers no error. */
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
    if (call->executable->has_callbacks
            ? deferred_verify_arguments(load->gpu, call)
            : deferred_prepare(load->gpu, call, load->check_base, setup))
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

/* A call whose first graph has been launched. */
typedef struct Running {
    CudaLoad *load;
    const Call *call;
    CUdeviceptr scratch, status;
    bool has_called_back;
} Running;

static CUdeviceptr in_workspace(const Running *r, int64_t offset) {
    return r->scratch + r->load->workspace_offset + (CUdeviceptr)offset;
}

/* Another call of the program may come in between, and suit the graphs to itself. */
static frit_status call_back_unlocked(Running *r, const CallbackSite *site, void *message) {
    CudaLoad *load = r->load;
    r->has_called_back = true;
    load->paused_calls++;
    gpu_leave(load->gpu, FRIT_OK);
    frit_status status = call_back(site, message);
    gpu_return(load->gpu);
    load->paused_calls--;
    write_slots(&(CallFrame){.words = load->frame}, r->call, load);
    return status ? status
                  : load_graphs(load, r->call->executable->cuda, r->scratch, load->frame + 1);
}

static frit_status run_exchange(Running *r, const Exchange *exchange) {
    Gpu *gpu = r->load->gpu;
    CUdeviceptr message = in_workspace(r, exchange->offset);
    if (!exchange->site)
        return gpu_exchange(gpu, exchange, message);
    size_t bytes = (size_t)exchange->elements;
    Storage *stage = storage_new(&cpu_device, bytes);
    bool failed =
        !stage || gpu_download(gpu, stage->data, message, bytes) ||
        call_back_unlocked(r, exchange->site, stage->data) ||
        (exchange->site->callback->result_count && gpu_upload(gpu, message, stage->data, bytes));
    storage_release(stage);
    return failed ? frit_last_status() : FRIT_OK;
}

static frit_status commit(const Running *r) {
    const Executable *executable = r->call->executable;
    uint32_t word = CUDA_STATUS_FINE;
    if (!executable->has_callbacks)
        return gpu_commit(r->load->gpu, r->status, r->call->outcome);
    if (gpu_download(r->load->gpu, &word, r->status, sizeof word))
        return frit_last_status();
    if (word != CUDA_STATUS_FINE)
        return entry_status(executable, word);
    return executable->has_collectives ? transaction_commit() : FRIT_OK;
}

static frit_status run_steps(Running *r, int at, int limit);

static frit_status run_loop(Running *r, int at) {
    const CudaLoop *loop = &r->call->executable->cuda->steps.items[at].loop;
    int64_t due = loop->most_trips;
    for (int64_t trip = 0; trip < loop->most_trips; trip++, due--) {
        bool reads =
            loop->trips == CUDA_TRIPS_TESTED || (loop->trips == CUDA_TRIPS_COUNTED && !trip);
        if (reads && gpu_download(r->load->gpu, &due, in_workspace(r, loop->offset), sizeof due))
            return frit_last_status();
        if (due <= 0)
            break;
        if (run_steps(r, at + 1, at + 1 + loop->length))
            return frit_last_status();
    }
    return FRIT_OK;
}

static frit_status run_steps(Running *r, int at, int limit) {
    const Executable *executable = r->call->executable;
    frit_status status = FRIT_OK;
    for (; !status && at < limit; at = step_after(r->load, executable->cuda, at)) {
        const CudaStep *step = &executable->cuda->steps.items[at];
        if (step->kind == CUDA_STEP_LOOP)
            status = run_loop(r, at);
        else if (step->kind == CUDA_STEP_EXCHANGE)
            status = run_exchange(r, &executable->exchanges.items[step->exchange]);
        else if (step->kind == CUDA_STEP_COMMIT)
            status = commit(r);
        else
            status = launch_graph(r->load, at);
    }
    return status;
}

static frit_status queue_in_scratch(Running *r, Call *call) {
    const CudaPlan *plan = call->executable->cuda;
    CudaLoad *load = r->load;
    CallFrame frame = {.words = load->frame, .address = r->scratch};
    write_slots(&frame, call, load);
    write_host_numbers(&frame, call);
    if (load_graphs(load, plan, r->scratch, frame.words + 1) || write_status(&frame, call, load) ||
        send_frame(&frame, load) || launch_graph(load, 0))
        return frit_last_status();
    if (call->outcome)
        deferred_track(&load->gpu->errors, call->outcome);
    r->status = frame.words[0];
    return run_steps(r, load->steps[0].end, plan->steps.count);
}

static frit_status queue_call(Gpu *gpu, Running *r, Call *call) {
    if (!(r->load = load_executable(gpu, call)))
        return frit_last_status();
    HeapRange *own = NULL;
    if (call->executable->has_callbacks
            ? !(own = gpu_allocate(gpu, r->load->scratch_bytes))
            : gpu_reserve_scratch(gpu, r->load->scratch_bytes) != FRIT_OK)
        return frit_last_status();
    r->scratch = (own ? own : gpu->scratch)->address;
    frit_status status = queue_in_scratch(r, call);
    if (own)
        gpu_free(gpu, own);
    return status;
}

/* Modules, graphs and cuBLASLt take memory from the driver, and the pool's idle memory may be what
 * they lack. */
frit_status cuda_execute(Call *call) {
    Gpu *gpu = gpu_of(call->device);
    if (gpu_enter(gpu))
        return frit_last_status();
    Running r = {.call = call};
    frit_status status = queue_call(gpu, &r, call);
    bool can_retry =
        !r.has_called_back && !(call->executable->has_collectives && transaction_has_voted());
    if (status == FRIT_ERROR_MEMORY && can_retry && heap_can_trim(&gpu->heap) && !gpu_trim(gpu)) {
        outcome_release(call->outcome);
        call->outcome = NULL;
        status = queue_call(gpu, &r, call);
    }
    return gpu_leave_and_return_loans(gpu, status);
}
