/* Describes processors: this machine's, and the named ones. */
#include "base/integer.h"
#include "codegen/cpu/cpu.h"
#include "codegen/cpu/llvm.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <llvm/Config/llvm-config.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define X86_TRIPLE "x86_64-unknown-linux-gnu"
#define AARCH64_TRIPLE "aarch64-unknown-linux-gnu"

#define X86_V2 "+cx16,+popcnt,+sahf,+sse3,+ssse3,+sse4.1,+sse4.2"
#define X86_V3 X86_V2 ",+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe"
#define X86_V4 X86_V3 ",+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl"

enum { KIB = 1024 };

typedef struct NamedTarget {
    const char *name;
    const char *triple, *cpu, *features;
    int l1_kib, l2_kib; /* the least that is usual for such a processor */
} NamedTarget;

/* Levels of one architecture are in rising order. */
static const NamedTarget named_targets[] = {
    {"cpu:x86-64-v2", X86_TRIPLE, "x86-64-v2", X86_V2, 32, 256},
    {"cpu:x86-64-v3", X86_TRIPLE, "x86-64-v3", X86_V3, 32, 512},
    {"cpu:x86-64-v4", X86_TRIPLE, "x86-64-v4", X86_V4, 32, 1024},
    {"cpu:aarch64", AARCH64_TRIPLE, "generic", "", 64, 512},
};

static Target host;

bool target_is_x86(const Target *target) {
    return strcmp(target->triple, X86_TRIPLE) == 0;
}

/* In LLVM's lists, a feature that is present begins with "+", and one that is absent with "-". */
static bool has_item(const char *list, const char *item, size_t length) {
    for (const char *at = list; (at = strchr(at, '+')); at++)
        if (strcspn(at, ",") == length && memcmp(at, item, length) == 0)
            return true;
    return false;
}

bool target_has(const Target *target, const char *features) {
    for (const char *at = features; (at = strchr(at, '+')); at++)
        if (!has_item(target->features, at, strcspn(at, ",")))
            return false;
    return true;
}

static bool host_runs(const NamedTarget *named) {
    return strcmp(named->triple, host.triple) == 0 && target_has(&host, named->features);
}

/* No processor reports these, so every target has the same, and they are round figures and not
 * measurements. The benchmarks were tuned with them on two cores of AMD Zen. The cost of a
 * further thread at a barrier is assumed: one move of a cache line between distant cores. */
static void describe_speeds(Target *target) {
    target->ops_per_cycle = 2;
    target->add_cycles = 3;
    target->fma_cycles = 4;
    /* Assumed, and right for Zen 3. A virtual machine reports a whole third level that it shares
     * with others. */
    target->l3_bytes = 8 * target->l2_bytes;
    target->l2_bandwidth = 32;
    target->l3_bandwidth = 16;
    target->prefetch_streams = 16;
    target->team = (TeamCosts){.start_cycles = 40000,
                               .barrier_cycles = 2000,
                               .arrival_cycles = 300,
                               .contention_cycles = 2000,
                               .moved_byte_cycles = 0.25};
    target->blocking = (BlockingCosts){.least_block = 64, .copy_work = 64};
}

static void describe_core(Target *target) {
    describe_speeds(target);
    if (!target_is_x86(target)) {
        target->vector_bytes = 16;
        target->vector_registers = 32;
        target->has_fma = target->converts_float16 = true;
        return;
    }
    bool avx512 = target_has(target, X86_V4);
    bool avx2 = target_has(target, "+avx2");
    target->vector_bytes = avx512 ? 64 : avx2 ? 32 : 16;
    target->vector_registers = avx512 ? 32 : 16;
    target->has_fma = target_has(target, "+fma");
    target->converts_float16 = target_has(target, "+f16c");
    /* Intel's have the instruction too, but it is reported to be no faster than two of float32. */
    target->has_pair_fma = avx512 && target_has(target, "+avx512bf16,+sse4a");
    target->has_masked_loads = avx2;
    target->has_masked_stores = avx512; /* AVX2 has them too, but AMD runs those in microcode */
}

/* Virtual machines and some C libraries report nothing, or nonsense. */
static int64_t plausible_size(int64_t reported, int least_kib, int most_kib, int usual_kib) {
    bool plausible = reported / KIB >= least_kib && reported / KIB <= most_kib;
    return plausible ? reported : (int64_t)usual_kib * KIB;
}

static void describe_host(void) {
#ifdef __x86_64__
    host.triple = X86_TRIPLE;
#else
    host.triple = AARCH64_TRIPLE;
#endif
    host.cpu = LLVMGetHostCPUName();
    host.features = LLVMGetHostCPUFeatures();
    host.runs_here = true;
    host.l1_bytes = plausible_size(sysconf(_SC_LEVEL1_DCACHE_SIZE), 16, 256, 32);
    host.l2_bytes = plausible_size(sysconf(_SC_LEVEL2_CACHE_SIZE), 128, 4096, 512);
    describe_core(&host);

    /* A processor newer than LLVM keeps its features, and is tuned as the best level it runs. */
    if (target_is_x86(&host) && strcmp(host.cpu, "generic") == 0) {
        LLVMDisposeMessage((char *)host.cpu);
        host.cpu = "x86-64";
        for (int i = 0; i < COUNT_OF(named_targets); i++)
            if (host_runs(&named_targets[i]))
                host.cpu = named_targets[i].cpu;
    }
}

static Target describe_named(const NamedTarget *named) {
    Target target = {
        .triple = named->triple,
        .cpu = named->cpu,
        .features = named->features,
        .runs_here = host_runs(named),
        .l1_bytes = (int64_t)named->l1_kib * KIB,
        .l2_bytes = (int64_t)named->l2_kib * KIB,
    };
    describe_core(&target);
    return target;
}

frit_status cpu_available(void) {
    return FRIT_OK;
}

const char *cpu_generator_version(void) {
    return LLVM_VERSION_STRING;
}

frit_status cpu_target(const char *name, Target *target) {
    if (!name)
        return fail(FRIT_ERROR_VALUE, "the target's name is NULL");

    static pthread_once_t described = PTHREAD_ONCE_INIT;
    llvm_enter();
    pthread_once(&described, describe_host);
    llvm_leave();

    if (strcmp(name, "cpu") == 0) {
        *target = host;
        return FRIT_OK;
    }
    for (int i = 0; i < COUNT_OF(named_targets); i++) {
        if (strcmp(name, named_targets[i].name) == 0) {
            *target = describe_named(&named_targets[i]);
            return FRIT_OK;
        }
    }
    return fail(FRIT_ERROR_VALUE,
                "unknown target \"%s\": the targets are cpu, cpu:x86-64-v2, cpu:x86-64-v3, "
                "cpu:x86-64-v4 and cpu:aarch64",
                name);
}
