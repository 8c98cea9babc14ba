/* The interpreter against known results: single instructions against PTX's manual, and NVIDIA's
 * math library against the host's. */
#include "base/integer.h"
#include "standin/by_hand.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

TestSuite(instructions, .init = start_driver, .fini = expect_no_fault);

/* Each leaves its result in %r0, or in %d0 if it has more than 32 bits. */
static const struct {
    const char *code;
    uint64_t result;
} cases[] = {
    {"add.s32 %r0, 2147483647, 1;", 0x80000000},
    {"mul.hi.s32 %r0, -2, 1073741824;", 0xffffffff},
    {"mul.hi.u32 %r0, -2, 1073741824;", 0x3fffffff},
    {"mul.wide.s32 %d0, -3, 1073741824;", 0xffffffff40000000},
    {"mad.wide.u32 %d0, -1, 2, 3;", 0x200000001},
    {"mul.hi.u64 %d0, -1, -1;", 0xfffffffffffffffe},
    {"add.cc.u32 %r1, -1, 1; addc.u32 %r0, 5, 0;", 6},
    {"sub.cc.u32 %r1, 0, 1; subc.u32 %r0, 5, 0;", 4},
    {"dp4a.s32.u32 %r0, 0xff010203, 0x80010101, 200;", 78},
    {"dp2a.hi.u32.s32 %r0, 0x00020100, 0xff030000, 0;", 766},
    {"div.s32 %r0, -7, 2;", 0xfffffffd},
    {"rem.s32 %r0, -7, 2;", 0xffffffff},
    {"div.u32 %r0, -7, 2;", 0x7ffffffc},
    {"min.u32 %r0, -1, 3;", 3},
    {"max.s32 %r0, -1, 3;", 3},
    {"shl.b32 %r0, 1, 32;", 0},
    {"shr.s32 %r0, -8, 99;", 0xffffffff},
    {"shr.u32 %r0, -8, 1;", 0x7ffffffc},
    {"shf.l.wrap.b32 %r0, 0x80000001, 0x80000001, 33;", 3},
    {"shf.r.clamp.b32 %r0, 1, 2, 40;", 2},
    {"prmt.b32 %r0, 0x83020100, 0x07060504, 0xb714;", 0xff070104},
    {"bfe.s32 %r0, 0xf00, 8, 4;", 0xffffffff},
    {"bfe.u32 %r0, 0xabcd, 4, 8;", 0xbc},
    {"bfi.b32 %r0, 0xff, 0x1000, 4, 4;", 0x10f0},
    {"clz.b32 %r0, 0;", 32},
    {"popc.b32 %r0, -1;", 32},
    {"brev.b32 %r0, 3;", 0xc0000000},
    {"mov.b64 %d0, {1, 2};", 0x200000001},
    {"cvt.s32.s8 %r0, 0x180;", 0xffffff80},
    {"cvt.sat.u8.s32 %r0, 300;", 255},
    {"cvt.rzi.s32.f32 %r0, 0f7F800000;", 0x7fffffff},
    {"cvt.rzi.u32.f32 %r0, 0fC0000000;", 0},
    {"cvt.rzi.s32.f32 %r0, 0f7FC00000;", 0},
    {"cvt.rzi.s64.f32 %d0, 0f7FC00000;", 0x8000000000000000},
    {"cvt.rni.s32.f32 %r0, 0f40200000;", 2},
    {"cvt.rmi.f32.f32 %r0, 0fBF000000;", 0xbf800000},
    {"cvt.rn.f32.u64 %r0, 0x8000008000000001;", 0x5f000001},
    {"cvt.rz.f32.s32 %r0, 0x7fffffff;", 0x4effffff},
    {"cvt.sat.f32.f32 %r0, 0f7FC00000;", 0},
    {"add.rp.f32 %r0, 0f3F800000, 0f00800000;", 0x3f800001},
    {"fma.rm.f32 %r0, 0f3F800000, 0f3F800000, 0f80800000;", 0x3f7fffff},
    {"fma.rn.f32 %r0, 0f3F800001, 0f3F7FFFFE, 0fBF800000;", 0xa8800000},
    {"mul.f32 %r0, 0f00800000, 0f3F000000;", 0x00400000},
    {"mul.ftz.f32 %r0, 0f80800000, 0f3F000000;", 0x80000000},
    {"add.f32 %r0, 0fFFC00001, 0f3F800000;", 0x7fffffff},
    {"max.f32 %r0, 0f7FC00000, 0f3F800000;", 0x3f800000},
    {"max.NaN.f32 %r0, 0f7FC00000, 0f3F800000;", 0x7fffffff},
    {"min.f32 %r0, 0f00000000, 0f80000000;", 0x80000000},
    {"copysign.f32 %r0, 0f80000000, 0f3F800000;", 0xbf800000},
    {"rcp.approx.ftz.f64 %d0, 0d4008000000000000;", 0x3fd5555500000000},
    {"setp.ne.f32 %p0, 0f7FC00000, 0f3F800000; selp.b32 %r0, 1, 2, %p0;", 2},
    {"setp.neu.f32 %p0, 0f7FC00000, 0f3F800000; selp.b32 %r0, 1, 2, %p0;", 1},
    {"setp.lt.s16 %p0, 0x8000, 0; @%p0 mov.b32 %r0, 1; @!%p0 mov.b32 %r0, 2;", 1},
    {"st.u8 [%a], 0x80; ld.s8 %r0, [%a];", 0xffffff80},
    {"st.u32 [%a], 5; atom.inc.u32 %r1, [%a], 5; ld.u32 %r0, [%a];", 0},
    {"st.u32 [%a], 5; atom.cas.b32 %r1, [%a], 4, 9; ld.u32 %r0, [%a];", 5},
};

Test(instructions, follow_the_manual) {
    CUdeviceptr data = upload(NULL, sizeof(uint64_t));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *widen = cases[i].result >> 32 ? "" : "cvt.u64.u32 %d0, %r0;";
        const char *body = test_format("%s %s st.u64 [%%a], %%d0;", cases[i].code, widen);
        MUST(run_kernel(kernel_of(load(ptx_kernel(body)), "k"), 1, 1, data));
        uint64_t result = 0;
        download(&result, data, sizeof result);
        cr_expect_eq(result, cases[i].result, "%s gives 0x%" PRIx64, cases[i].code, result);
    }
}

/* clang-format off */
static const struct {
    const char *name;
    long double (*unary)(long double);
    long double (*binary)(long double, long double);
} functions[] = {
    {"exp", expl, NULL},     {"expm1", expm1l, NULL}, {"log", logl, NULL},
    {"log1p", log1pl, NULL}, {"log2", log2l, NULL},   {"log10", log10l, NULL},
    {"sin", sinl, NULL},     {"cos", cosl, NULL},     {"tan", tanl, NULL},
    {"asin", asinl, NULL},   {"acos", acosl, NULL},   {"atan", atanl, NULL},
    {"sinh", sinhl, NULL},   {"cosh", coshl, NULL},   {"tanh", tanhl, NULL},
    {"asinh", asinhl, NULL}, {"acosh", acoshl, NULL}, {"atanh", atanhl, NULL},
    {"erf", erfl, NULL},     {"sqrt", sqrtl, NULL},   {"rint", rintl, NULL},
    {"pow", NULL, powl},     {"atan2", NULL, atan2l}, {"hypot", NULL, hypotl},
    {"fmod", NULL, fmodl},
};
/* clang-format on */

enum { POINTS = 256, ROWS = 2 + COUNT_OF(functions) };

/* The kernel takes ROWS rows of doubles: two of operands, and one of results for each function. */
static const char *math_source(const char *type) {
    const char *source = test_format("extern \"C\" __global__ void k(double (*rows)[%d]) {\n"
                                     "%s x = rows[0][threadIdx.x], y = rows[1][threadIdx.x];\n",
                                     POINTS, type);
    for (int i = 0; i < COUNT_OF(functions); i++)
        source = test_format("%srows[%d][threadIdx.x] = %s(%s);\n", source, 2 + i,
                             functions[i].name, functions[i].unary ? "x" : "x, y");
    return test_format("%s}\n", source);
}

/* Huge arguments take the slow trigonometric paths, with their tables and calls. */
static float point(int i) {
    static const float special[] = {0, -0.0F, 1, -1, INFINITY, NAN, 1e6F, -3e20F, 1e38F, 1e-40F};
    return i < COUNT_OF(special) ? special[i] : ldexpf(sinf((float)i), i % 16 - 8);
}

static bool within_4_ulp(double actual, long double exact, bool single) {
    double rounded = single ? (float)exact : (double)exact;
    if (!isfinite(rounded))
        return actual == rounded || (isnan(actual) && isnan(rounded));
    long double ulp = single ? FLT_EPSILON * fmaxl(fabsl(exact), FLT_MIN)
                             : DBL_EPSILON * fmaxl(fabsl(exact), DBL_MIN);
    return fabsl(actual - exact) <= 4 * ulp;
}

static void check_math(bool single, int architecture) {
    static double rows[ROWS][POINTS];
    for (int i = 0; i < POINTS; i++) {
        rows[0][i] = point(i);
        rows[1][i] = point((7 * i + 3) % POINTS);
    }
    MUST(standin_set("architecture", architecture));
    CUmodule module = load(compile_cuda(math_source(single ? "float" : "double"), architecture));
    CUdeviceptr data = upload(rows, sizeof rows);
    MUST(run_kernel(kernel_of(module, "k"), 1, POINTS, data));
    download(rows, data, sizeof rows);
    for (int f = 0; f < COUNT_OF(functions); f++) {
        for (int i = 0; i < POINTS; i++) {
            long double exact = functions[f].unary ? functions[f].unary(rows[0][i])
                                                   : functions[f].binary(rows[0][i], rows[1][i]);
            if (!within_4_ulp(rows[2 + f][i], exact, single))
                cr_expect_fail("%s(%g, %g) is %.17g, not %.17Lg", functions[f].name, rows[0][i],
                               rows[1][i], rows[2 + f][i], exact);
        }
    }
}

/* From sm_100 on, NVRTC has another front end. */
Test(instructions, run_the_math_library) {
    for (int single = 0; single < 2; single++) {
        check_math(single, 75);
        check_math(single, CUDA_VERSION >= 12080 ? 120 : 90);
    }
}

/* The last block to finish adds up the sums of all. */
static const char sum_source[] =
    "struct Data { int4 numbers[640]; long long sums[5], total; unsigned done, odd; };\n"
    "extern \"C\" __global__ void k(Data *data) {\n"
    "    __shared__ long long warps[4];\n"
    "    __shared__ bool last;\n"
    "    int4 four = data->numbers[blockIdx.x * 128 + threadIdx.x];\n"
    "    long long sum = (long long)four.x + four.y + four.z + four.w;\n"
    "    for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);\n"
    "    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = sum;\n"
    "    int odd = __syncthreads_count(threadIdx.x % 2);\n"
    "    if (threadIdx.x == 0) {\n"
    "        data->sums[blockIdx.x] = warps[0] + warps[1] + warps[2] + warps[3];\n"
    "        __threadfence();\n"
    "        last = atomicAdd(&data->done, 1) == gridDim.x - 1;\n"
    "    }\n"
    "    __syncthreads();\n"
    "    if (!last || threadIdx.x >= 8) return;\n"
    "    sum = threadIdx.x < 5 ? data->sums[threadIdx.x] : 0;\n"
    "    for (int step = 4; step; step /= 2) sum += __shfl_xor_sync(0xff, sum, step, 8);\n"
    "    if (threadIdx.x == 7) { data->total = sum; data->odd = odd; }\n"
    "}\n";

Test(instructions, threads_and_blocks_cooperate_in_both_orders) {
    CUfunction kernel = kernel_of(load(compile_cuda(sum_source, 90)), "k");
    for (int reverse = 0; reverse < 2; reverse++) {
        struct {
            int32_t numbers[2560];
            int64_t sums[5], total;
            uint32_t done, odd;
        } host = {0};
        for (int i = 0; i < COUNT_OF(host.numbers); i++)
            host.numbers[i] = i * 800000;
        MUST(standin_set("reverse", reverse));
        CUdeviceptr data = upload(&host, sizeof host);
        MUST(run_kernel(kernel, 5, 128, data));
        download(&host, data, sizeof host);
        cr_expect_eq(host.total, INT64_C(2559) * 2560 / 2 * 800000);
        cr_expect_eq(host.odd, 64);
    }
}
