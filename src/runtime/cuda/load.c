/* Loads an executable on a GPU, and captures its steps as CUDA graphs. */
#include "runtime/cuda/load.h"

#include "base/integer.h"

#include <stdlib.h>
#include <string.h>

enum { OLDEST_TO_OVERLAP = 12030 }; /* of the drivers */

static size_t in_blocks(size_t bytes) {
    return (size_t)round_up((int64_t)bytes, CUDA_BLOCK_ALIGNMENT);
}

/* A CUBIN runs on its own architecture, and on later ones of the same generation. */
static bool is_of_generation(const Gpu *gpu, const CudaPlan *plan) {
    return gpu->properties.architecture / 10 == plan->architecture / 10;
}

static frit_status check_architecture(const Gpu *gpu, const CudaPlan *plan) {
    int actual = gpu->properties.architecture;
    if (actual >= plan->architecture && (plan->ptx || is_of_generation(gpu, plan)))
        return FRIT_OK;
    return fail(FRIT_ERROR_UNSUPPORTED, "the program was compiled for sm_%d, but %s is sm_%d",
                plan->architecture, gpu->device.name, actual);
}

static frit_status allocate_tables(CudaLoad *load, const Executable *executable, size_t arguments) {
    size_t slots = (size_t)table_length(executable);
    /* The status, the slots, host numbers, and a StatusSetup with two sources an argument. */
    size_t frame_bytes = (1 + slots + 3 * arguments) * sizeof(uint64_t) + sizeof(StatusSetup);
    load->workspace_offset = in_blocks(frame_bytes);
    load->blas_offset = load->workspace_offset + in_blocks(executable->workspace_bytes);
    load->scratch_bytes = load->blas_offset;
    load->frame = arena_alloc(&load->arena, 1, frame_bytes);
    load->steps = NEW_ARRAY(&load->arena, LoadedStep, executable->cuda->steps.count + 1);
    load->step_count = load->steps ? executable->cuda->steps.count + 1 : 0;
    load->constants = NEW_ARRAY(&load->arena, HeapRange *, executable->constants.count + 1);
    return load->frame && load->steps && load->constants ? FRIT_OK : FRIT_ERROR_MEMORY;
}

/* The most that any launch of the kernel asks for, since the allowance belongs to the kernel. */
static unsigned shared_bytes_of(const CudaPlan *plan, const char *kernel) {
    unsigned most = 0;
    VEC_EACH (step, plan->steps)
        if (step->kind == CUDA_STEP_LAUNCH && step->launch.shared_bytes > most &&
            strcmp(step->launch.kernel, kernel) == 0)
            most = step->launch.shared_bytes;
    return most;
}

static frit_status find_kernel(CudaLoad *load, const CudaPlan *plan, const CudaLaunch *launch,
                               CUfunction *kernel) {
    if (plan->missing)
        return fail(FRIT_ERROR_UNSUPPORTED, "%s", plan->missing);
    if (!load->module) {
        CUmodule module = NULL;
        const void *image = is_of_generation(load->gpu, plan) ? plan->cubin : plan->ptx;
        if (driver_check(driver.module_load(&module, image), "load a program"))
            return frit_last_status();
        load->module = module;
    }
    CUresult result = driver.module_function(kernel, load->module, launch->kernel);
    if (!result && launch->shared_bytes)
        result =
            driver.function_set_attribute(*kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                          (int)shared_bytes_of(plan, launch->kernel));
    return driver_check(result, "prepare a kernel");
}

/* A device that has no cooperative launch gets one block, which needs none. */
static frit_status fit_blocks(const Gpu *gpu, const CudaLaunch *launch, LoadedStep *loaded) {
    int is_supported = 0;
    int each = 0;
    CUresult result =
        driver.device_attribute(&is_supported, CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, gpu->handle);
    if (!result && is_supported)
        result =
            driver.occupancy(&each, loaded->kernel, (int)launch->block[0], launch->shared_bytes);
    loaded->cooperating =
        (unsigned)clamp64((int64_t)each * gpu->properties.multiprocessors, 1, launch->grid[0]);
    return driver_check(result, "prepare a loop");
}

static frit_status load_steps(CudaLoad *load, const CudaPlan *plan) {
    for (int i = 0; i < plan->steps.count; i++) {
        const CudaStep *step = &plan->steps.items[i];
        LoadedStep *loaded = &load->steps[i];
        if (step->kind == CUDA_STEP_LAUNCH &&
            (find_kernel(load, plan, &step->launch, &loaded->kernel) ||
             (step->launch.is_cooperative && fit_blocks(load->gpu, &step->launch, loaded))))
            return frit_last_status();
        if (step->kind != CUDA_STEP_MATMUL)
            continue;
        if (blas_choose(load->gpu, &step->matmul, &loaded->blas))
            return frit_last_status();
        size_t end = load->blas_offset + in_blocks(loaded->blas.workspace_bytes);
        load->scratch_bytes = end > load->scratch_bytes ? end : load->scratch_bytes;
    }
    return FRIT_OK;
}

static void drop_constants(CudaLoad *load) {
    for (HeapRange **constant = load->constants; constant && *constant; constant++) {
        gpu_free(load->gpu, *constant);
        *constant = NULL;
    }
}

void gpu_drop_constants(Gpu *gpu) {
    for (CudaLoad *load = LIST_FIRST(&gpu->loads); load; load = LIST_NEXT(load, on_gpu))
        if (!load->paused_calls)
            drop_constants(load);
}

static frit_status upload_constants(CudaLoad *load, const Executable *executable) {
    for (int i = 0; i < executable->constants.count; i++) {
        const ProgramConstant *constant = &executable->constants.items[i];
        load->constants[i] = gpu_allocate(load->gpu, constant->bytes);
        if (!load->constants[i] ||
            gpu_upload(load->gpu, load->constants[i]->address, constant->data, constant->bytes)) {
            drop_constants(load);
            return frit_last_status();
        }
    }
    return FRIT_OK;
}

/* The driver lets a graph that is in flight finish first. */
static void drop_graphs(CudaLoad *load) {
    for (int i = 0; i < load->step_count; i++) {
        if (load->steps[i].executable)
            driver.executable_destroy(load->steps[i].executable);
        load->steps[i].executable = NULL;
    }
    if (load->graph)
        driver.graph_destroy(load->graph);
    load->graph = NULL;
}

/* A module cannot be unloaded while its kernels are in flight, so this waits for them. */
static void release_resources(CudaLoad *load) {
    Gpu *gpu = load->gpu;
    drop_graphs(load);
    if (load->module && gpu->is_busy)
        gpu->is_busy = driver.stream_synchronize(gpu->stream) != CUDA_SUCCESS;
    if (load->module)
        driver.module_unload(load->module);
    drop_constants(load);
}

static void load_free(CudaLoad *load) {
    arena_free(&load->arena);
    free(load);
}

static CudaLoad *load_new(Gpu *gpu, const Call *call) {
    const Executable *executable = call->executable;
    if (check_architecture(gpu, executable->cuda) || !runtime_kernel(gpu, KERNEL_PROLOGUE))
        return NULL;
    CudaLoad *load = allocate_zeroed(sizeof *load, "loading a program");
    if (!load)
        return NULL;
    load->gpu = gpu;
    if (allocate_tables(load, executable, (size_t)call->argument_count) ||
        load_steps(load, executable->cuda) ||
        deferred_add_checks(&gpu->errors, executable, &load->check_base)) {
        release_resources(load);
        load_free(load);
        return NULL;
    }
    LIST_INSERT_HEAD(&gpu->loads, load, on_gpu);
    return load;
}

static CudaLoad *find_load(Gpu *gpu, const Call *call) {
    _Atomic(CudaLoad *) *loads = &((Executable *)call->executable)->cuda_loads;
    for (CudaLoad *load = *loads; load; load = load->next)
        if (load->gpu == gpu)
            return load;
    CudaLoad *load = load_new(gpu, call);
    while (load && !atomic_compare_exchange_weak(loads, &load->next, load))
        continue; /* another GPU's came first */
    return load;
}

CudaLoad *load_executable(Gpu *gpu, const Call *call) {
    CudaLoad *load = find_load(gpu, call);
    return load && (load->constants[0] || !upload_constants(load, call->executable)) ? load : NULL;
}

void cuda_unload(Executable *executable) {
    for (CudaLoad *load = executable->cuda_loads, *next = NULL; load; load = next) {
        next = load->next;
        if (!gpu_enter_quietly(load->gpu))
            continue; /* it stays on the GPU's list */
        deferred_remove_checks(load->gpu, executable, load->check_base);
        LIST_REMOVE(load, on_gpu);
        release_resources(load);
        gpu_leave(load->gpu, FRIT_OK);
        load_free(load);
    }
}

CUresult queue_prologue(const Gpu *gpu, Prologue *prologue, CUstream stream) {
    void *parameters[] = {&prologue->target, &prologue->setup, &prologue->count, prologue->words};
    return driver.launch(gpu->kernels[KERNEL_PROLOGUE], 1, 1, 1, PROLOGUE_WORDS, 1, 1, 0, stream,
                         parameters, NULL);
}

frit_status load_set_prologue(CudaLoad *load, Prologue *prologue) {
    size_t bytes = offsetof(Prologue, words) + prologue->count * sizeof(uint64_t);
    if (memcmp(&load->prologue, prologue, bytes) == 0)
        return FRIT_OK;
    void *parameters[] = {&prologue->target, &prologue->setup, &prologue->count, prologue->words};
    CUDA_KERNEL_NODE_PARAMS node = {.func = load->gpu->kernels[KERNEL_PROLOGUE],
                                    .gridDimX = 1,
                                    .gridDimY = 1,
                                    .gridDimZ = 1,
                                    .blockDimX = PROLOGUE_WORDS,
                                    .blockDimY = 1,
                                    .blockDimZ = 1,
                                    .kernelParams = parameters};
    if (driver_check(driver.graph_set_kernel(load->steps[0].executable, load->root, &node),
                     "give a graph its arguments"))
        return frit_last_status();
    memcpy(&load->prologue, prologue, bytes);
    return FRIT_OK;
}

static frit_status queue_launch(CudaLoad *load, const CudaLaunch *launch, const LoadedStep *loaded,
                                bool starts_early, CUstream stream) {
    CUdeviceptr workspace = load->scratch + load->workspace_offset;
    void *parameters[2 + CUDA_MAX_NUMBERS] = {&load->scratch, &workspace};
    for (int i = 0; i < launch->number_count; i++)
        parameters[2 + i] = (void *)&launch->numbers[i];
    const unsigned *grid = launch->grid;
    const unsigned *block = launch->block;
    unsigned blocks = launch->is_cooperative ? loaded->cooperating : grid[0];
    CUlaunchAttribute early = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               {.programmaticStreamSerializationAllowed = 1}};
    CUlaunchConfig config = {
        blocks, grid[1], grid[2],     block[0], block[1], block[2], launch->shared_bytes,
        stream, &early,  starts_early};
    CUresult result = loaded->cooperating > 1
                          ? driver.launch_cooperative(loaded->kernel, blocks, grid[1], grid[2],
                                                      block[0], block[1], block[2],
                                                      launch->shared_bytes, stream, parameters)
                          : driver.launch_configured(&config, loaded->kernel, parameters, NULL);
    return driver_check(result, "launch a kernel");
}

/* Whether to use programmatic dependent launch, which overlaps a kernel's launch with the kernel
 * before. That must be the prologue or a plain launch, and the driver able to capture it. */
static bool starts_early(const CudaPlan *plan, int first, int at) {
    const CudaStep *step = &plan->steps.items[at];
    if (!step->launch.may_start_early || driver.version < OLDEST_TO_OVERLAP)
        return false;
    return at == first ? !first
                       : step[-1].kind == CUDA_STEP_LAUNCH && !step[-1].launch.is_cooperative;
}

/* Captures the steps from `first` on, until one that the host takes, or `limit`. */
static frit_status queue_steps(CudaLoad *load, const CudaPlan *plan, int first, int limit) {
    CUstream stream = load->gpu->capture_stream;
    frit_status status = FRIT_OK;
    if (!first)
        status =
            driver_check(queue_prologue(load->gpu, &load->prologue, stream), "launch a kernel");
    int at = first;
    for (; !status && at < limit && is_in_graph(&plan->steps.items[at]); at++) {
        const CudaStep *step = &plan->steps.items[at];
        status = step->kind == CUDA_STEP_MATMUL
                     ? blas_queue(load->gpu, &step->matmul, &load->steps[at].blas, stream)
                     : queue_launch(load, &step->launch, &load->steps[at],
                                    starts_early(plan, first, at), stream);
    }
    load->steps[first].end = at;
    return status;
}

/* In thread-local mode, so that other threads may use CUDA as they like meanwhile. */
static frit_status capture(CudaLoad *load, const CudaPlan *plan, int first, int limit) {
    CUstream stream = load->gpu->capture_stream;
    if (driver_check(driver.begin_capture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
                     "start a graph"))
        return frit_last_status();
    frit_status status = queue_steps(load, plan, first, limit);
    CUgraph graph = NULL;
    CUresult result = driver.end_capture(stream, &graph);
    if (result)
        return status ? status : driver_check(result, "build a graph");
    CUgraphExec executable = NULL;
    if (!status && !first)
        result = driver.graph_roots(graph, &load->root, &(size_t){1});
    if (!status && !result)
        result = driver.graph_instantiate(&executable, graph, 0);
    load->steps[first].executable = result ? NULL : executable;
    if (first)
        driver.graph_destroy(graph);
    else
        load->graph = graph;
    return status ? status : driver_check(result, "build a graph");
}

static frit_status capture_all(CudaLoad *load, const CudaPlan *plan, int at, int limit) {
    frit_status status = FRIT_OK;
    for (; !status && at < limit; at = step_after(load, plan, at)) {
        const CudaStep *step = &plan->steps.items[at];
        if (step->kind == CUDA_STEP_LOOP)
            status = capture_all(load, plan, at + 1, step_after(load, plan, at));
        else if (is_in_graph(step))
            status = capture(load, plan, at, limit);
    }
    return status;
}

/* Sets an address that is fixed in a graph, and returns whether it changed. */
static bool move(CUdeviceptr *fixed, CUdeviceptr address) {
    bool has_moved = *fixed != address;
    *fixed = address;
    return has_moved;
}

static CUdeviceptr locate(const CudaLoad *load, const CudaMatrix *matrix, const uint64_t *slots) {
    bool is_temporary = matrix->slot == CUDA_IN_WORKSPACE;
    return (is_temporary ? load->scratch + load->workspace_offset : slots[matrix->slot]) +
           (CUdeviceptr)matrix->offset;
}

frit_status load_graphs(CudaLoad *load, const CudaPlan *plan, CUdeviceptr scratch,
                        const uint64_t *slots) {
    bool has_moved = move(&load->scratch, scratch);
    for (int i = 0; i < plan->steps.count; i++) {
        if (plan->steps.items[i].kind != CUDA_STEP_MATMUL)
            continue;
        const CudaMatmul *matmul = &plan->steps.items[i].matmul;
        BlasCall *call = &load->steps[i].blas;
        has_moved |= move(&call->left, locate(load, &matmul->left, slots));
        has_moved |= move(&call->right, locate(load, &matmul->right, slots));
        has_moved |= move(&call->product, locate(load, &matmul->product, slots));
        call->workspace = load->scratch + load->blas_offset;
    }
    if (load->graph && !has_moved)
        return FRIT_OK;
    drop_graphs(load);
    frit_status status = capture(load, plan, 0, plan->steps.count);
    if (!status)
        status = capture_all(load, plan, load->steps[0].end, plan->steps.count);
    if (status)
        drop_graphs(load);
    return status;
}
