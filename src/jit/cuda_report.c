/* The account that a CUDA program gives of its launches, registers and memory. */
#include "jit/cuda.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The bytes that a step reads or writes of a buffer, if the cache serves every repeat. */
static double bytes_touched(const GpuStep *step, const Buffer *buffer, bool written) {
    const Kernel *kernel = step->kernel;
    double whole = (double)type_bytes(&buffer->type);
    double bytes = 0;
    bool is_bound = false;
    VEC_EACH (access, kernel->accesses) {
        is_bound |= access->buffer == buffer;
        if (access->buffer == buffer && access->is_store == written &&
            (access->parts & gpu_step_parts(step)))
            bytes += (double)kernel_points(kernel, kernel->varies[access->index->id]) *
                     dtype_size(buffer->type.dtype);
    }
    return is_bound ? fmin(bytes, whole) : whole;
}

/* The least is to read what is given once, and to write each result once. */
static void report_traffic(Compilation *c, Text *text, const GpuSchedule *schedule) {
    double *needed = NEW_ARRAY(&c->arena, double, c->kernels->buffers.count);
    double moved = 0;
    double least = 0;
    VEC_EACH (step, schedule->steps) {
        VEC_EACH (use, (*step)->uses) {
            const Buffer *buffer = use->buffer;
            double bytes = bytes_touched(*step, buffer, use->writes);
            moved += buffer == (*step)->kernel->amends ? 2 * bytes : bytes;
            if (buffer->kind == BUFFER_OUTPUT)
                bytes = (double)type_bytes(&buffer->type);
            if (!is_in_workspace(buffer) && bytes > needed[buffer->id]) {
                least += bytes - needed[buffer->id];
                needed[buffer->id] = bytes;
            }
        }
    }
    text_append(text, "moves %.0f bytes, where reading and writing each array once takes %.0f\n",
                moved, least);
}

/* ptxas says of each kernel:
 *
 *     Function properties for f3
 *         0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
 *     ptxas info    : Used 32 registers, ... */
typedef struct Usage {
    long registers, spilled_bytes;
} Usage;

static long number_after(const char *text, const char *words) {
    const char *found = strstr(text, words);
    return found ? strtol(found + strlen(words), NULL, 10) : 0;
}

static long function_number(const char *name) {
    return name[0] == 'f' ? strtol(name + 1, NULL, 10) : -1;
}

/* By the function's number in the module. */
static Usage *read_log(Compilation *c, const char *log) {
    static const char heading[] = "Function properties for ";
    int count = c->module->functions.count;
    Usage *usage = NEW_ARRAY(&c->arena, Usage, count);
    for (const char *at = strstr(log, heading); at; at = strstr(at + 1, heading)) {
        long number = function_number(at + strlen(heading));
        if (number >= 0 && number < count)
            usage[number] = (Usage){number_after(at, "Used "), number_after(at, "stack frame, ")};
    }
    return usage;
}

static void report_step(Compilation *c, Text *text, const GpuStep *step) {
    text_append(text, "  ");
    if (step->method == METHOD_VERDICT) {
        text_append(text, "the verdict of the checks");
    } else if (step->finishes) {
        text_append(text, "end of ");
        kernel_print_summary(text, step->kernel);
    } else {
        text_append(text, "%s", list_kernel(c, step->kernel));
    }
    if (accumulates(step) && step->splits > 1)
        text_append(text, " (%" PRId64 " partial results)", step->splits);
    text_append(text, "\n");
}

static void report_command(Text *text, const GpuLaunch *launch, const Usage *usage) {
    if (launch->command.kind == CUDA_STEP_MATMUL) {
        text_append(text, "cuBLASLt\n");
        return;
    }
    const char *name = launch->command.launch.kernel;
    usage += function_number(name);
    text_append(text, "%s on %" PRId64 " block%s", name, launch->blocks, plural(launch->blocks));
    if (usage->registers)
        text_append(text, ", %ld registers, %ld bytes spilled", usage->registers,
                    usage->spilled_bytes);
    text_append(text, "\n");
}

void write_cuda_report(Compilation *c, const GpuSchedule *schedule, const char *log) {
    const Usage *usage = read_log(c, log);
    int launches = schedule->launches.count;
    Text body = {.arena = &c->arena};
    report_memory(c, &body);
    report_traffic(c, &body, schedule);
    for (int i = 0; i < launches; i++) {
        text_append(&body, "launch %d: ", i);
        report_command(&body, &schedule->launches.items[i], usage);
        VEC_EACH (step, schedule->launches.items[i].steps)
            report_step(c, &body, *step);
    }
    int kernels = c->program->kernels.count;
    Text text = {.arena = &c->arena};
    text_append(&text, "%d kernel%s for cuda:sm_%d in %d launch%s\n%s", kernels, plural(kernels),
                c->options.gpu.architecture, launches, launches == 1 ? "" : "es", body.chars);
    c->program->report = keep_string(c, text.chars);
}
