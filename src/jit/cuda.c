/* CUDA's half of the pipeline, from ordered kernels to a plan with its CUBIN. */
#include "codegen/cuda/cuda.h"
#include "jit/compilation.h"
#include "passes/schedule/gpu/schedule.h"

static void keep_command(Compilation *c, CudaPlan *plan, CudaStep command) {
    CudaLaunch *launch = &command.launch;
    if (command.kind == CUDA_STEP_LAUNCH) {
        launch->kernel = keep_string(c, launch->kernel);
        launch->numbers = keep(c, launch->numbers, (size_t)launch->number_count * sizeof(int64_t));
    }
    (void)VEC_PUSH(&c->program->arena, plan->steps, command);
}

static void keep_commands(Compilation *c, CudaPlan *plan, const GpuSchedule *schedule, int first) {
    for (int i = first; i < schedule->launches.count; i++) {
        const GpuLaunch *launch = &schedule->launches.items[i];
        if (launch->command.kind != CUDA_STEP_LOOP) {
            keep_command(c, plan, launch->command);
            continue;
        }
        const GpuSchedule *body = launch->steps.items[0]->body;
        keep_command(c, plan, body->launches.items[0].command);
        int at = plan->steps.count;
        keep_command(c, plan, launch->command);
        keep_commands(c, plan, body, 1);
        plan->steps.items[at].loop.length = plan->steps.count - at - 1;
    }
}

static CudaPlan *keep_plan(Compilation *c, const GpuSchedule *schedule) {
    CudaPlan plan = {.architecture = c->options.gpu.architecture, .ordinal = c->options.ordinal};
    keep_commands(c, &plan, schedule, 0);
    return keep(c, &plan, sizeof plan);
}

enum { PART_CUBIN, PART_LOG, PART_PTX, PART_COUNT };

static Cubin find_or_compile(Compilation *c, const char *source, int architecture) {
    Digest key = cuda_code_key(c, source);
    for (int part = 0; part < PART_COUNT; part++)
        (void)VEC_PUSH(&c->arena, c->objects, (Blob){0});
    Blob *found = &c->objects.items[c->objects.count - PART_COUNT];
    c->program->is_from_disk = disk_read(&c->disk, &key, found, PART_COUNT);
    if (c->program->is_from_disk)
        return (Cubin){found[PART_CUBIN].bytes, found[PART_CUBIN].size, found[PART_LOG].bytes,
                       found[PART_PTX].bytes};
    Cubin cubin;
    arena_require(&c->arena, cuda_compile(&c->arena, source, architecture, &cubin));
    Blob made[PART_COUNT] = {
        {cubin.bytes, cubin.size}, {cubin.log, strlen(cubin.log)}, {cubin.ptx, strlen(cubin.ptx)}};
    disk_write(&c->disk, &key, made, PART_COUNT);
    return cubin;
}

/* A real GPU, or one newer than NVRTC, gets the nearest architecture that NVRTC has. A name among
 * those that it knows, such as sm_91, is more likely a slip, and is left for NVRTC to refuse. */
static int choose_architecture(const Options *options) {
    int wanted = options->gpu.architecture;
    bool is_real = !targets_architecture(options) || wanted > cuda_newest_architecture();
    return is_real ? cuda_nearest_architecture(wanted) : wanted;
}

/* Gives the plan its CUBIN, and returns ptxas's log. */
static const char *compile_source(Compilation *c, const char *source, CudaPlan *plan) {
    bool is_exported = c->options.is_ahead_of_time;
    if (is_exported)
        plan->ptx = "";
    if (!c->module->functions.count)
        return "";
    /* A program for an architecture can be inspected even where there is no toolkit. */
    if (!is_exported && targets_architecture(&c->options) && !cuda_newest_architecture()) {
        plan->missing = keep_string(c, frit_last_error());
        return "";
    }
    plan->architecture = choose_architecture(&c->options);
    Cubin cubin = find_or_compile(c, source, plan->architecture);
    plan->cubin = keep(c, cubin.bytes, cubin.size);
    plan->cubin_size = cubin.size;
    if (is_exported || plan->architecture != c->options.gpu.architecture)
        plan->ptx = keep_string(c, cubin.ptx);
    return cubin.log;
}

void compile_for_cuda(Compilation *c) {
    Program *program = c->program;
    GpuSchedule *schedule = make_gpu_steps(c->kernels, &c->options.gpu);
    group_launches(schedule);
    plan_gpu_memory(schedule);
    build_launches(schedule);
    c->module = schedule->module;
    inspect(c, VIEW_LOOPS);

    Text source = {.arena = &c->arena};
    cuda_print(&source, c->module);
    show(c, VIEW_CUDA, source.chars);
    if (c->options.keep_source)
        program->source = keep_string(c, source.chars);

    CudaPlan *plan = keep_plan(c, schedule);
    const char *log = compile_source(c, source.chars, plan);
    program->executable.cuda = plan;
    set_workspace(c, schedule->workspace_bytes);
    describe_largest_arrays(c, NULL);
    write_cuda_report(c, schedule, log);
    show(c, VIEW_REPORT, program->report);
}
