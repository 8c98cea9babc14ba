/* Modules, their kernels, and the limits on a launch. */
#include "cubin.h"
#include "driver/driver.h"
#include "ptx/ptx.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct CUmod_st {
    Handle handle;
    Module *code;
    uint64_t data_address;
    LIST(CUfunction) functions; /* one for each of the code's */
};

struct CUfunc_st {
    Handle handle;
    Module *code;
    const Function *kernel;
    int64_t most_dynamic_bytes;
};

typedef struct KernelWork {
    CUfunction function;
    Launch launch;
    char parameters[];
} KernelWork;

enum { MOST_MODULE_DATA = 1 << 30, DEFAULT_SHARED_BYTES = 48 * 1024 };

static int target_of(const char *ptx) {
    const char *line = strstr(ptx, ".target sm_");
    return line ? (int)strtol(line + strlen(".target sm_"), NULL, 10) : 0;
}

/* A CUBIN runs only within its major architecture, and PTX on any that is no older. */
static CUresult find_ptx(const char *image, const char **ptx) {
    bool is_cubin = strncmp(image, ELFMAG, SELFMAG) == 0;
    uint32_t offset = 0;
    if (is_cubin)
        memcpy(&offset, image + PTX_OFFSET_AT, sizeof offset);
    *ptx = image + offset;
    int target = target_of(*ptx);
    int architecture = architecture_of(current_device());
    if (!target)
        return refuse(CUDA_ERROR_INVALID_IMAGE, "neither PTX nor a CUBIN from the stand-in NVRTC");
    if (target > architecture || (is_cubin && target / 10 != architecture / 10))
        return refuse(CUDA_ERROR_NO_BINARY_FOR_GPU, "code for sm_%d cannot run on sm_%d", target,
                      architecture);
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    ENTER(NEEDS_CONTEXT | CREATES | BREAKS_CAPTURE);
    const char *ptx = NULL;
    CUresult result = find_ptx(image, &ptx);
    if (result)
        return result;
    uint64_t data_address = claim_addresses(MOST_MODULE_DATA, 256);
    Module *code = module_parse(ptx, data_address);
    if (!code)
        return CUDA_ERROR_INVALID_PTX;
    add_module_data(data_address, code->data.items, (size_t)code->data.count);
    CUmodule loaded = *module = handle_new("module", sizeof *loaded);
    loaded->code = code;
    loaded->data_address = data_address;
    for (int i = 0; i < code->functions.count; i++) {
        CUfunction function = handle_new("function", sizeof *function);
        function->code = code;
        function->kernel = &code->functions.items[i];
        function->most_dynamic_bytes = DEFAULT_SHARED_BYTES - function->kernel->extent.shared_bytes;
        APPEND(loaded->functions, function);
    }
    counts.modules++;
    return CUDA_SUCCESS;
}

/* The manual does not promise that this waits for kernels, so it does not. */
CUresult cuModuleUnload(CUmodule module) {
    ENTER(NEEDS_CONTEXT | BREAKS_CAPTURE);
    if (check_handle(module, "module"))
        return CUDA_ERROR_INVALID_HANDLE;
    if (module->handle.device != current_device())
        return refuse(CUDA_ERROR_INVALID_HANDLE, "the module is of another context");
    for (int i = 0; i < module->functions.count; i++)
        module->functions.items[i]->handle.kind = NULL;
    free(module->functions.items);
    remove_module_data(module->data_address);
    module_free(module->code);
    module->handle.kind = NULL;
    counts.modules--;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    ENTER(NEEDS_CONTEXT);
    if (check_handle(module, "module"))
        return CUDA_ERROR_INVALID_HANDLE;
    for (int i = 0; i < module->functions.count; i++) {
        const Function *kernel = module->functions.items[i]->kernel;
        if (kernel->is_kernel && strlen(name) == (size_t)kernel->name.length &&
            memcmp(name, kernel->name.chars, strlen(name)) == 0) {
            *function = module->functions.items[i];
            return CUDA_SUCCESS;
        }
    }
    return refuse(CUDA_ERROR_NOT_FOUND, "the module has no kernel %s", name);
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    ENTER(NEEDS_CONTEXT);
    if (check_handle(function, "function"))
        return CUDA_ERROR_INVALID_HANDLE;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "unknown attribute %d", attribute);
    if (value + function->kernel->extent.shared_bytes > most_shared_bytes(function->handle.device))
        return refuse(CUDA_ERROR_INVALID_VALUE, "the device has too little shared memory");
    function->most_dynamic_bytes = value;
    return CUDA_SUCCESS;
}

static const char *find_broken_limit(CUfunction function, const Launch *launch) {
    static const unsigned most_blocks[] = {INT32_MAX, 65535, 65535};
    static const unsigned most_threads[] = {1024, 1024, 64};
    int64_t threads = 1;
    for (int axis = 0; axis < 3; threads *= launch->block[axis++]) {
        if (launch->grid[axis] < 1 || launch->grid[axis] > most_blocks[axis])
            return "an extent of the grid is out of range";
        if (launch->block[axis] < 1 || launch->block[axis] > most_threads[axis])
            return "an extent of the block is out of range";
    }
    if (threads > (launch->kernel->max_threads ? launch->kernel->max_threads : 1024))
        return "the block has too many threads";
    if ((int64_t)launch->dynamic_shared_bytes > function->most_dynamic_bytes)
        return "the block has too much shared memory";
    if (launch->kernel->parameter_bytes > 4096)
        return "the parameters take over 4096 bytes";
    return NULL;
}

static bool run_kernel(void *data, int device) {
    KernelWork *work = data;
    if (!work->function->handle.kind) {
        report_fault("a module was unloaded before its kernel ran");
        return false;
    }
    Launch launch = work->launch;
    launch.device = device;
    launch.parameters = work->parameters;
    if (settings.trace)
        (void)fprintf(stderr, "stand-in: %.*s runs, %u,%u,%u blocks of %u,%u,%u\n",
                      launch.kernel->name.length, launch.kernel->name.chars, launch.grid[0],
                      launch.grid[1], launch.grid[2], launch.block[0], launch.block[1],
                      launch.block[2]);
    return launch_run(&launch);
}

bool is_kernel_work(const Work *work) {
    return work->run == run_kernel;
}

CUresult kernel_work(const CUDA_KERNEL_NODE_PARAMS *call, int device, Work *work) {
    CUfunction function = call->func;
    if (check_handle(function, "function"))
        return CUDA_ERROR_INVALID_HANDLE;
    if (function->handle.device != device)
        return refuse(CUDA_ERROR_INVALID_HANDLE, "the function is of another context");
    const Function *kernel = function->kernel;
    Launch launch = {
        .module = function->code,
        .kernel = kernel,
        .grid = {call->gridDimX, call->gridDimY, call->gridDimZ},
        .block = {call->blockDimX, call->blockDimY, call->blockDimZ},
        .dynamic_shared_bytes = call->sharedMemBytes,
    };
    const char *broken = find_broken_limit(function, &launch);
    if (call->extra || (kernel->parameter_count && !call->kernelParams))
        broken = "the parameters must be an array of pointers";
    if (broken)
        return refuse(CUDA_ERROR_INVALID_VALUE, "%.*s: %s", kernel->name.length, kernel->name.chars,
                      broken);
    size_t bytes = sizeof(KernelWork) + kernel->parameter_bytes;
    KernelWork *data = allocate(bytes);
    *data = (KernelWork){function, launch};
    for (int i = 0; i < kernel->parameter_count; i++) {
        const Variable *parameter = &function->code->privates.items[kernel->first_parameter + i];
        memcpy(data->parameters + parameter->offset, call->kernelParams[i], parameter->bytes);
    }
    *work = (Work){run_kernel, data, bytes};
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra) {
    ENTER(NEEDS_CONTEXT);
    bool starts_early = false;
    for (unsigned i = 0; i < config->numAttrs; i++) {
        if (config->attrs[i].id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
            return refuse(CUDA_ERROR_NOT_SUPPORTED,
                          "the stand-in lacks this attribute of a launch");
        starts_early = config->attrs[i].value.programmaticStreamSerializationAllowed;
    }
    CUDA_KERNEL_NODE_PARAMS call = {function,
                                    config->gridDimX,
                                    config->gridDimY,
                                    config->gridDimZ,
                                    config->blockDimX,
                                    config->blockDimY,
                                    config->blockDimZ,
                                    config->sharedMemBytes,
                                    parameters,
                                    extra,
                                    NULL,
                                    NULL};
    Work work;
    CUstream stream = config->hStream;
    CUresult result = resolve_stream(&stream);
    if (result || (result = kernel_work(&call, current_device(), &work)))
        return result;
    ((KernelWork *)work.data)->launch.starts_early = starts_early;
    counts.launches += !stream->capture;
    return issue(stream, work);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra) {
    CUlaunchConfig config = {grid_x,  grid_y,       grid_z, block_x, block_y,
                             block_z, shared_bytes, stream, NULL,    0};
    return cuLaunchKernelEx(&config, function, parameters, extra);
}

/* PTX does not say how many registers a thread will have, so it is taken to have the most. */
static int resident_blocks(CUfunction function, int64_t threads, size_t dynamic_bytes) {
    int64_t shared_bytes = function->kernel->extent.shared_bytes + (int64_t)dynamic_bytes;
    int64_t by_registers = threads < 256 ? 256 / (int64_t)round_up((uint64_t)threads, WARP) : 1;
    int64_t by_memory =
        most_shared_bytes(function->handle.device) / (shared_bytes ? shared_bytes : 1);
    return (int)(by_registers < by_memory ? by_registers : by_memory);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                     size_t dynamic_bytes) {
    ENTER(NEEDS_CONTEXT);
    if (check_handle(function, "function"))
        return CUDA_ERROR_INVALID_HANDLE;
    if (threads < 1)
        return refuse(CUDA_ERROR_INVALID_VALUE, "the block has no threads");
    *blocks = resident_blocks(function, threads, dynamic_bytes);
    return CUDA_SUCCESS;
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                   unsigned grid_z, unsigned block_x, unsigned block_y,
                                   unsigned block_z, unsigned shared_bytes, CUstream stream,
                                   void **parameters) {
    ENTER(NEEDS_CONTEXT);
    if (!settings.cooperative)
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "the device has no cooperative launches");
    CUDA_KERNEL_NODE_PARAMS call = {function, grid_x,       grid_y,     grid_z, block_x, block_y,
                                    block_z,  shared_bytes, parameters, NULL,   NULL,    NULL};
    Work work;
    CUresult result = resolve_stream(&stream);
    if (result || (result = kernel_work(&call, current_device(), &work)))
        return result;
    int64_t each = resident_blocks(function, (int64_t)block_x * block_y * block_z, shared_bytes);
    if ((int64_t)grid_x * grid_y * grid_z > each * multiprocessors_of(current_device())) {
        free(work.data);
        return refuse(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, "the blocks cannot all run at once");
    }
    ((KernelWork *)work.data)->launch.is_cooperative = true;
    counts.launches += !stream->capture;
    return issue(stream, work);
}
