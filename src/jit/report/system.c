/* What frit finds on this machine. */
#include "codegen/cpu/cpu.h"
#include "codegen/cuda/cuda.h"
#include "runtime/cuda/properties.h"

#include <frit/device.h>
#include <frit/diagnostics.h>
#include <frit/resources.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { HEADING_WIDTH = 10, LINE_WIDTH = 90 };

static void heading(Text *text, const char *name) {
    text_append(text, "%s:%*s", name, HEADING_WIDTH - 1 - (int)strlen(name), "");
}

/* Says so, with the latest failure, unless `is_there`. */
static bool heading_if(Text *text, const char *name, bool is_there) {
    heading(text, name);
    if (!is_there)
        text_append(text, " none; %s\n", frit_last_error());
    return is_there;
}

/* LLVM lists every feature, with a sign. */
static void list_features(Text *text, const char *features) {
    heading(text, "features");
    int column = HEADING_WIDTH;
    for (const char *item = features; (item = strchr(item, '+'));) {
        int length = (int)strcspn(++item, ",");
        if (column + 1 + length > LINE_WIDTH) {
            column = HEADING_WIDTH;
            text_append(text, "\n%*s", column, "");
        }
        text_append(text, " %.*s", length, item);
        column += 1 + length;
    }
    text_append(text, "\n");
}

static void describe_cpu(Text *text) {
    Target target;
    if (!heading_if(text, "llvm", !cpu_available() && !cpu_target("cpu", &target)))
        return;
    text_append(text, " %s\n", cpu_generator_version());
    heading(text, "cpu");
    text_append(text, " %s, %d-bit vectors, caches of %" PRId64 " KiB and %" PRId64 " KiB\n",
                target.cpu, 8 * target.vector_bytes, target.l1_bytes >> 10, target.l2_bytes >> 10);
    list_features(text, target.features);
}

static void describe_cuda(Text *text) {
    int newest = cuda_newest_architecture();
    if (heading_if(text, "nvrtc", newest))
        text_append(text, " compiles for up to sm_%d (%s)\n", newest, cuda_generator_path());
    int count = frit_cuda_device_count();
    if (!count)
        heading_if(text, "cuda", false);
    for (int ordinal = 0; ordinal < count; ordinal++) {
        char name[32];
        snprintf(name, sizeof name, "cuda:%d", ordinal);
        CudaProperties gpu;
        if (heading_if(text, name, !cuda_properties(name, &gpu)))
            text_append(text, " sm_%d, %d multiprocessors, a driver for CUDA %d.%d\n",
                        gpu.architecture, gpu.multiprocessors, gpu.driver_version / 1000,
                        gpu.driver_version % 1000 / 10);
    }
}

static void describe_system(Text *text, const void *unused) {
    (void)unused;
    heading(text, "frit");
    text_append(text, " %s\n", frit_version());
    describe_cpu(text);
    int threads = frit_get_threads();
    if (heading_if(text, "threads", threads))
        text_append(text, " %d\n", threads);
    describe_cuda(text);
}

char *frit_system_report(void) {
    return text_for_caller(describe_system, NULL);
}
