/* The harness on a GPU or the stand-in, where calls go through the runtime. */
#include "base/cuda_plan.h"
#include "base/integer.h"
#include "runtime/buffer.h"
#include "support/calls.h"
#include "support/harness_parts.h"

#include <string.h>

Configuration gpu_configuration_numbered(uint64_t number) {
    static const int loop_kernels[] = {0, 1, 0, 4, 0, 1, 0};
    return (Configuration){
        .target = test_device(),
        .tiny_gpu = number % 2,
        .eager_library = number % 5 < 2,
        .grid_loops = number % 4 >= 2,
        .loop_kernels = loop_kernels[number % COUNT_OF(loop_kernels)],
    };
}

frit_status set_gpu_options(const Configuration *configuration, Options *options) {
    frit_status status = frit_options_set_target(options, configuration->target);
    if (configuration->tiny_gpu)
        options->gpu.busy_blocks = 2;
    if (configuration->grid_loops)
        options->gpu.block_points = 0;
    if (configuration->loop_kernels)
        options->gpu.loop_kernels = configuration->loop_kernels - 1;
    if (configuration->eager_library) {
        options->gpu.library_side = 2;
        options->gpu.library_flops = 0;
    }
    return status;
}

typedef struct Call {
    frit_buffer **arguments, **results;
    VEC(frit_buffer *) moats; /* one after each argument */
    Ending ending;
} Call;

/* The call's memory will come from what this leaves in the pool. */
static void poison_pool(size_t bytes, unsigned char poison) {
    void *junk = memset(NEW_ARRAY(test_arena(), char, bytes), poison, bytes);
    frit_memory_release(test_device());
    frit_buffer_free(
        frit_buffer_new_on(test_device(), FRIT_UINT8, FRIT_SHAPE((int64_t)bytes), junk));
}

static void upload_arguments(const Reference *reference, Call *call) {
    for (int i = 0; i < reference->inputs.count; i++) {
        const Array *input = &reference->inputs.items[i];
        call->arguments[i] =
            frit_buffer_new_on(test_device(), input->type.dtype, input->type.shape, input->data);
        frit_buffer *moat =
            frit_buffer_new_on(test_device(), FRIT_UINT8, FRIT_SHAPE(CUDA_BLOCK_ALIGNMENT), NULL);
        (void)VEC_PUSH(test_arena(), call->moats, moat);
    }
}

/* Forbids the bytes of a buffer's block from `first` on. */
static void forbid_from(const StandIn *standin, const frit_buffer *buffer, size_t first) {
    if (!buffer || !buffer->storage)
        return;
    size_t end = (size_t)ceil_div((int64_t)type_bytes(&buffer->type), CUDA_BLOCK_ALIGNMENT) *
                 CUDA_BLOCK_ALIGNMENT;
    standin->forbid((uintptr_t)buffer->storage->data + first, end - first);
}

static void forbid_padding(const StandIn *standin, frit_buffer *const *buffers, int count) {
    for (int i = 0; i < count; i++)
        forbid_from(standin, buffers[i], buffers[i] ? type_bytes(&buffers[i]->type) : 0);
}

/* The stand-in runs nothing until a wait, so the results' bounds can be set after the call. */
static frit_status run_within_bounds(const Program *program, Call *call) {
    const StandIn *standin = test_standin();
    if (standin)
        standin->finish();
    frit_status status = frit_program_run(program, call->arguments, program->arguments.count,
                                          call->results, program->result_count);
    if (standin) {
        forbid_padding(standin, call->arguments, program->arguments.count);
        forbid_padding(standin, call->results, program->result_count);
        VEC_EACH (moat, call->moats)
            forbid_from(standin, *moat, 0);
        standin->finish();
        standin->allow();
    }
    return status ? status : frit_synchronize(test_device());
}

/* One more than the number of the check that the thread's error reports, or -1. */
static int64_t failed_check(const Program *program) {
    for (int i = 0; i < program->executable.checks.count; i++)
        if (program->executable.checks.items[i].status == frit_last_status() &&
            strstr(frit_last_error(), program->executable.checks.items[i].message))
            return i + 1;
    return -1;
}

static void download(const Program *program, Call *call) {
    Ending *ending = &call->ending;
    ending->arguments = NEW_ARRAY(test_arena(), void *, program->arguments.count);
    ending->outputs = NEW_ARRAY(test_arena(), void *, program->outputs.count);
    bool done = ending->result == ENTRY_DONE;
    for (int i = 0; i < program->arguments.count; i++)
        if (!done || program->arguments.items[i].use != ARGUMENT_DONATED)
            ending->arguments[i] = buffer_contents(call->arguments[i]).data;
    for (int i = 0; i < program->outputs.count && done; i++)
        ending->outputs[i] = i < program->result_count
                                 ? buffer_contents(call->results[i]).data
                                 : ending->arguments[program->outputs.items[i].replaces];
}

static void free_call(const Program *program, Call *call) {
    for (int i = 0; i < program->arguments.count; i++) {
        frit_buffer_free(call->arguments[i]);
        frit_buffer_free(call->moats.items[i]);
    }
    for (int i = 0; i < program->result_count; i++)
        frit_buffer_free(call->results[i]);
}

static const char *make_call(const Reference *reference, const Program *program, bool second,
                             Ending *ending) {
    const StandIn *standin = test_standin();
    if (standin)
        standin->set("reverse", second);
    Call call = {.arguments = NEW_ARRAY(test_arena(), frit_buffer *, program->arguments.count),
                 .results = NEW_ARRAY(test_arena(), frit_buffer *, program->result_count)};
    poison_pool(program->peak_bytes + 65536, second ? 0x5a : 0xff);
    upload_arguments(reference, &call);
    call.ending.result = run_within_bounds(program, &call) ? failed_check(program) : ENTRY_DONE;
    const char *fault = NULL;
    if (standin && standin->count("faults"))
        fault = test_format("%s", standin->fault());
    else if (call.ending.result < 0)
        fault = test_format("the call failed: %s", frit_last_error());
    else
        download(program, &call);
    if (standin)
        standin->forgive();
    free_call(program, &call);
    *ending = call.ending;
    return fault ? fault : find_argument_fault(reference, ending);
}

/* The second call has another poison, and on the stand-in the other order of threads. */
const char *find_gpu_fault(Reference *reference, const Program *program) {
    Ending first, second;
    const char *fault = make_call(reference, program, false, &first);
    if (fault || (fault = compare_with_reference(reference, program, &first)))
        return fault;
    fault = make_call(reference, program, true, &second);
    return fault ? fault : compare_calls(program, &first, &second);
}
