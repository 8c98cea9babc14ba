/* Kernels with deliberate faults, each of which the stand-in must catch. */
#include "base/integer.h"
#include "standin/by_hand.h"

TestSuite(broken_kernels, .init = start_driver, .fini = expect_no_fault);

/* Each runs as 2 blocks of 64 threads. `x` has 128 numbers, `s` 64, and `t` is threadIdx.x. */
static const struct {
    const char *body, *fault;
} cases[] = {
    {"x[blockIdx.x * 64 + t + 1] = 0;", "out of bounds"},
    {"if (!t) x[1 + blockIdx.x] = x[t - 1];", "out of bounds"},
    {"s[t + 1] = 1; __syncthreads(); x[0] = s[x[1]];", "out of bounds: offset 256"},
    {"int own[9]; for (int i = 0; i < 9; i++) own[i] = x[i]; if (!t) x[9] = own[x[9]];",
     "out of bounds"},
    {"extern __shared__ int dynamic[]; dynamic[0] = 1;", "out of bounds"},
    {"x[0] = ((int4 *)(x + 1))[0].x; ((int4 *)(x + 1))[1] = ((int4 *)x)[9];", "misaligned"},
    {"s[t] = t; x[blockIdx.x * 64 + t] = s[63 - t];", "races"},
    {"s[t] = t; __syncthreads(); x[blockIdx.x * 64 + t] = s[63 - t]; s[t] = x[0] - 9;", "races"},
    {"s[t] = t; __syncwarp(); x[blockIdx.x * 64 + t] = s[t ^ 32];", "races"},
    {"x[t] = blockIdx.x - 5;", "a write races with another thread's write"},
    {"if (!t) { x[1 + blockIdx.x] = 0; if (atomicAdd(x, 1)) x[3] = x[1] + x[2]; }", "races"},
    {"if (!t && !blockIdx.x) x[0] = 7; __syncthreads(); if (t == 1 && !blockIdx.x) x[1] = "
     "__ldg(x);",
     "read-only"},
    {"if (t < 32) __syncthreads();", "only 32 of 64 threads reach this barrier"},
    {"x[blockIdx.x * 64 + t] = __shfl_sync(0xffff, t, 0);", "leaves out the thread itself"},
    {"if (t % 32 < 16) s[t] = __shfl_sync(~0u, t, 0); __syncthreads(); x[t] = s[t];",
     "never arrive"},
    {"x[1] = x[2] / x[0];", "divided by zero"},
    {"while (*(volatile int *)x == 0) {}", "does not end"},
    {"__trap();", "traps"},
};

Test(broken_kernels, are_caught_in_both_orders) {
    const char *source = "";
    for (int i = 0; i < COUNT_OF(cases); i++)
        source = test_format("%sextern \"C\" __global__ void k%d(int *x) {\n"
                             "__shared__ int s[64]; int t = threadIdx.x; %s }\n",
                             source, i, cases[i].body);
    CUmodule module = load(compile_cuda(source, 90));
    MUST(standin_set("watchdog", 1000000));
    int numbers[128];
    for (int i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] = i;
    for (int i = 0; i < 2 * COUNT_OF(cases); i++) {
        MUST(standin_set("reverse", i % 2));
        CUfunction kernel = kernel_of(module, test_format("k%d", i / 2));
        CUresult result = run_kernel(kernel, 2, 64, upload(numbers, sizeof numbers));
        cr_expect(result && strstr(standin_fault(), cases[i / 2].fault), "%s: \"%s\"",
                  cases[i / 2].body, standin_fault());
        standin_forgive();
    }
}

Test(broken_kernels, one_that_starts_early_must_wait_before_it_touches_memory) {
    CUmodule module =
        load(compile_cuda("extern \"C\" __global__ void hasty(int *x) { *x = 1; }\n"
                          "extern \"C\" __global__ void patient(int *x) {\n"
                          "asm volatile(\"griddepcontrol.wait;\" ::: \"memory\"); *x = 1; }",
                          90));
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, stream, &early, 1};
    CUdeviceptr data = upload(NULL, sizeof(int));
    MUST(cuLaunchKernelEx(&config, kernel_of(module, "patient"), (void *[]){&data}, NULL));
    MUST(cuStreamSynchronize(stream));
    MUST(cuLaunchKernelEx(&config, kernel_of(module, "hasty"), (void *[]){&data}, NULL));
    cr_expect(cuStreamSynchronize(stream) && strstr(standin_fault(), "not waited for"));
    standin_forgive();
}

/* Each of three blocks writes its own number, meets the others, and reads its neighbour's. */
static CUresult run_rendezvous(const char *rendezvous) {
    const char *source = test_format(
        "extern \"C\" __global__ void k(int *x) { int b = blockIdx.x, t = threadIdx.x;\n"
        "auto arrive = [&] { atomicAdd(x, 1); };\n"
        "auto wait = [&](int n) { while (*(volatile int *)x < n) {} };\n"
        "if (t == 1) x[1 + b] = b + 1; __syncthreads(); %s\n"
        "if (t == 33) x[4 + b] = x[1 + (b + 1) %% 3]; }",
        rendezvous);
    CUfunction kernel = kernel_of(load(compile_cuda(source, 90)), "k");
    int x[7] = {0};
    CUdeviceptr data = upload(x, sizeof x);
    CUresult result =
        cuLaunchCooperativeKernel(kernel, 3, 1, 1, 64, 1, 1, 0, stream, (void *[]){&data});
    if (result || (result = cuStreamSynchronize(stream)))
        return result;
    download(x, data, sizeof x);
    cr_expect_arr_eq(x, ((int[]){3, 1, 2, 3, 2, 3, 1}), sizeof x);
    return result;
}

Test(broken_kernels, a_barrier_among_blocks_needs_all_its_parts) {
    MUST(run_rendezvous(
        "if (!t) { __threadfence(); arrive(); wait(3); __threadfence(); } __syncthreads();"));
    REFUSED(run_rendezvous("if (!t) { arrive(); wait(3); __threadfence(); } __syncthreads();"),
            "races");
    REFUSED(run_rendezvous("if (!t) { __threadfence(); arrive(); wait(3); } __syncthreads();"),
            "races");
    REFUSED(run_rendezvous("if (!t) { __threadfence(); arrive(); wait(3); __threadfence(); }"),
            "races");
    REFUSED(run_rendezvous("if (!t) { arrive(); wait(4); } __syncthreads();"), "for ever");
}

Test(broken_kernels, a_cooperative_launch_must_fit_the_device) {
    CUfunction kernel = kernel_of(load(ptx_kernel("")), "k");
    void *parameters[] = {&(CUdeviceptr){0}};
    MUST(standin_set("multiprocessors", 2));
    MUST(cuLaunchCooperativeKernel(kernel, 2, 1, 1, 256, 1, 1, 0, stream, parameters));
    REFUSED(cuLaunchCooperativeKernel(kernel, 3, 1, 1, 256, 1, 1, 0, stream, parameters),
            "at once");
    MUST(standin_set("cooperative", 0));
    REFUSED(cuLaunchCooperativeKernel(kernel, 1, 1, 1, 256, 1, 1, 0, stream, parameters),
            "no cooperative");
}

static CUfunction ptx(const char *body) {
    return kernel_of(load(ptx_kernel(body)), "k");
}

static int32_t first_result(const char *body, unsigned threads) {
    CUdeviceptr data = upload(NULL, 8);
    MUST(run_kernel(ptx(body), 1, threads, data));
    int32_t result = 0;
    download(&result, data, sizeof result);
    return result;
}

Test(broken_kernels, unknown_instructions_are_refused) {
    CUmodule module = NULL;
    REFUSED(cuModuleLoadData(&module, ptx_kernel("sad.u32 %r0, 1, 2, 3;")), "sad.u32");
    REFUSED(cuModuleLoadData(&module, ptx_kernel("add.sat.s32 %r0, 1, 2;")), "add.sat.s32");
    REFUSED(cuModuleLoadData(&module, ptx_kernel("add.f16 %r0, %r0, %r0;")), "add.f16");
    REFUSED(cuModuleLoadData(&module, ptx_kernel("bar.sync 1, 32;")), "unknown form");
    REFUSED(cuModuleLoadData(&module, ptx_kernel("mov.u32 %r0, %clock;")), "%clock");
}

Test(broken_kernels, what_was_never_written_is_poison) {
    cr_expect_eq(first_result("ld.u32 %r0, [%a+4]; st.u32 [%a], 0; st.u32 [%a], %r0;", 1), -1);
    cr_expect_eq(first_result(".shared .u32 s; ld.shared.u32 %r0, [s]; st.u32 [%a], %r0;", 1), -1);
    cr_expect_eq(first_result(".local .u32 l; ld.local.u32 %r0, [l]; st.u32 [%a], %r0;", 1), -1);
    cr_expect_eq(first_result("shfl.sync.down.b32 %r0, 7, 1, 31, -1; st.u32 [%a], %r0;", 1), -1);
}

Test(broken_kernels, the_order_of_threads_shows_a_race_that_the_detector_is_not_asked_about) {
    MUST(standin_set("races", 0));
    cr_expect_eq(first_result("st.u32 [%a], %t;", 64), 63);
    MUST(standin_set("reverse", 1));
    cr_expect_eq(first_result("st.u32 [%a], %t;", 64), 0);
}

Test(broken_kernels, forbidden_bytes_inside_an_allocation_are_out_of_bounds) {
    CUdeviceptr data = upload(NULL, 256);
    standin_forbid(data + 12, 4);
    MUST(run_kernel(ptx("st.u32 [%a+8], 0; st.u32 [%a+16], 0;"), 1, 1, data));
    REFUSED(run_kernel(ptx("ld.v4.u32 {%r0, %r1, %r2, %r3}, [%a];"), 1, 1, data), "out of bounds");
    standin_allow();
    MUST(run_kernel(ptx("st.u32 [%a+12], 0;"), 1, 1, data));
}

Test(broken_kernels, a_fault_fails_every_later_call) {
    CUdeviceptr data = 0;
    cr_expect_eq(run_kernel(ptx("st.u32 [%a], 0;"), 1, 1, 0), CUDA_ERROR_ILLEGAL_ADDRESS);
    REFUSED(cuMemAlloc(&data, 4), "out of bounds");
}
