/* Targets, and the instructions that hot code gets on each. */
#include "base/integer.h"
#include "support/rig.h"

#include <criterion/criterion.h>
#include <string.h>

enum { DEPTH = 100, VECTORS = 3, MAX_ROWS = 8 };

static int occurrences(const char *text, const char *word) {
    int count = 0;
    for (const char *at = strstr(text, word); at; at = strstr(at + 1, word))
        count++;
    return count;
}

static int tile_rows(const Target *target) {
    return target->vector_registers / 4;
}

/* out = a b, for the largest tile of three vectors' width that fits the registers. */
static Rig *micro_kernel(const Target *target) {
    Rig *rig = rig_new();
    Function *f = rig->f;
    int lanes = target->vector_bytes / 4;
    int64_t width = (int64_t)VECTORS * lanes;
    int tile = tile_rows(target) * VECTORS;
    Inst *sums[MAX_ROWS * VECTORS];
    for (int i = 0; i < tile; i++)
        sums[i] = loop_variable(f, loop_number(f, FRIT_FLOAT32, 0), lanes);
    Inst *k = loop_for(f, index_constant(f, 0), index_constant(f, DEPTH), index_constant(f, 1));
    for (int i = 0; i < tile; i++) {
        int64_t row = i / VECTORS;
        Inst *columns = rig_span(rig, (int64_t)(i % VECTORS) * lanes, lanes);
        Inst *b = loop_load(f, FRIT_FLOAT32, rig->b, index_scale_add(f, k, width, columns), NULL);
        Inst *a = loop_load(f, FRIT_FLOAT32, rig->a, index_plus(f, k, row * DEPTH), NULL);
        loop_set(f, sums[i], loop_fma(f, a, b, loop_get(f, sums[i])));
    }
    loop_end(f);
    for (int i = 0; i < tile; i++)
        loop_store(f, rig->out, rig_span(rig, (int64_t)i * lanes, lanes), loop_get(f, sums[i]));
    return rig;
}

/* The lines from the label of a function's only loop to the branch back to it. */
static const char *loop_text(Rig *rig, const Target *target) {
    char *label = strstr(rig_text(rig, target, CPU_ASSEMBLY), ".LBB0_1:");
    cr_assert_not_null(label);
    char *branch = strstr(label, ".LBB0_1\n");
    cr_assert_not_null(branch);
    *branch = '\0';
    return label;
}

static void check_micro_kernel(Target target, const char *fma, const char *vector,
                               const char *stack) {
    enum { LOOP_OVERHEAD = 6 };
    Rig *rig = micro_kernel(&target);
    const char *loop = loop_text(rig, &target);
    int rows = tile_rows(&target);
    cr_expect_eq(occurrences(loop, fma), rows * VECTORS, "%s", loop);
    cr_expect_geq(occurrences(loop, vector), 3 * rows * VECTORS / 2, "%s", loop);
    cr_expect_eq(occurrences(loop, stack), 0, "%s", loop);
    cr_expect_leq(occurrences(loop, "\n\t"), rows * VECTORS + rows + VECTORS + LOOP_OVERHEAD, "%s",
                  loop);
    rig_free(rig);
}

Test(cpu_assembly, the_micro_kernel_stays_in_registers) {
    check_micro_kernel(named_target("cpu:x86-64-v4"), "vfmadd231ps", "%zmm", "%rsp");
    check_micro_kernel(named_target("cpu:x86-64-v3"), "vfmadd231ps", "%ymm", "%rsp");
    check_micro_kernel(named_target("cpu:aarch64"), "fmla", ".4s", "[sp");
}

Test(cpu_assembly, the_vector_width_can_be_lowered) {
    Target target = named_target("cpu:x86-64-v4");
    target.vector_bytes = 32;
    check_micro_kernel(target, "vfmadd231ps", "%ymm", "%rsp");
}

Test(cpu_assembly, the_micro_kernel_multiplies) {
    static float a[MAX_ROWS * DEPTH];
    static float b[DEPTH * VECTORS * 16];
    static float out[MAX_ROWS * VECTORS * 16];
    for (int i = 0; i < COUNT_OF(a); i++)
        a[i] = (float)(i % 7 - 3);
    for (int i = 0; i < COUNT_OF(b); i++)
        b[i] = (float)(i % 11);
    Target targets[MAX_RIG_TARGETS];
    for (int t = runnable_targets(targets) - 1; t >= 0; t--) {
        Rig *rig = micro_kernel(&targets[t]);
        rig_load(rig, &targets[t])(a, b, out, 0);
        int width = VECTORS * targets[t].vector_bytes / 4;
        for (int i = 0; i < tile_rows(&targets[t]) * width; i++) {
            float sum = 0;
            for (int k = 0; k < DEPTH; k++)
                sum += a[i / width * DEPTH + k] * b[k * width + i % width];
            cr_assert_eq(out[i], sum);
        }
        rig_free(rig);
    }
}

Test(cpu_assembly, clamps_take_one_instruction_a_side) {
    Rig *rig = rig_new();
    Function *f = rig->f;
    Inst *x = loop_load(f, FRIT_FLOAT32, rig->a, rig_span(rig, 0, 8), NULL);
    x = loop_binary(f, OP_MAX, loop_number(f, FRIT_FLOAT32, 0), x);
    x = loop_binary(f, OP_MIN, x, loop_number(f, FRIT_FLOAT32, 6));
    loop_store(f, rig->out, rig_span(rig, 0, 8), x);
    Target target = named_target("cpu:x86-64-v3");
    const char *text = rig_text(rig, &target, CPU_ASSEMBLY);
    cr_expect(occurrences(text, "vmaxps") == 1 && occurrences(text, "vminps") == 1 &&
                  occurrences(text, "vcmp") == 0,
              "%s", text);
    rig_free(rig);
}

Test(cpu_assembly, small_indices_gather_in_32_bits) {
    Rig *rig = rig_new();
    Function *f = rig->f;
    Inst *index = index_quotient(f, index_add(f, rig->n, index_lanes(f, 16)), 3);
    loop_store(f, rig->out, rig_span(rig, 0, 16), loop_load(f, FRIT_FLOAT32, rig->a, index, NULL));
    Target target = named_target("cpu:x86-64-v4");
    cr_expect_eq(occurrences(rig_text(rig, &target, CPU_ASSEMBLY), "vgatherdps"), 1);
    const char *llvm_ir = rig_text(rig, &target, CPU_LLVM_IR);
    cr_expect_eq(occurrences(llvm_ir, "udiv <16 x i32>"), 1, "%s", llvm_ir);
    cr_expect_eq(occurrences(llvm_ir, "inbounds"), 0, "%s", llvm_ir);
    rig_free(rig);
}

Test(cpu_target, describes_the_named_processors) {
    Target v2 = named_target("cpu:x86-64-v2");
    Target v3 = named_target("cpu:x86-64-v3");
    Target v4 = named_target("cpu:x86-64-v4");
    Target arm = named_target("cpu:aarch64");
    cr_expect(v2.vector_bytes == 16 && v2.vector_registers == 16 && !v2.has_fma);
    cr_expect(v3.vector_bytes == 32 && v3.vector_registers == 16 && v3.has_fma);
    cr_expect(v4.vector_bytes == 64 && v4.vector_registers == 32 && v4.has_masked_stores);
    cr_expect(arm.vector_bytes == 16 && arm.vector_registers == 32 && arm.has_fma);

    Target host = named_target("cpu");
    cr_expect(host.runs_here && host.l1_bytes >= 16384 && host.l2_bytes >= host.l1_bytes);
#ifdef __x86_64__
    cr_expect_not(arm.runs_here);
    cr_expect_eq(v3.runs_here, __builtin_cpu_supports("avx2") != 0);
    cr_expect_eq(v4.runs_here, __builtin_cpu_supports("avx512vl") != 0);
#else
    cr_expect(arm.runs_here && !v2.runs_here);
#endif
}

Test(cpu_target, an_unknown_name_is_an_error) {
    Target target;
    cr_expect_eq(cpu_target("cpu:z80", &target), FRIT_ERROR_VALUE);
    cr_expect(strstr(frit_last_error(), "cpu:z80") && strstr(frit_last_error(), "cpu:aarch64"));
    cr_expect_eq(cpu_target(NULL, &target), FRIT_ERROR_VALUE);
}
