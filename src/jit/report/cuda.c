/* The account that a CUDA program gives of its launches, registers and memory. */
#include "jit/compilation.h"
#include "passes/schedule/gpu/schedule.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The least is to read what is given once, and to write each result once. A loop counts as one pass
 * over its arrays. */
static void report_traffic(Compilation *c, Text *text, const GpuSchedule *schedule) {
    double *needed = NEW_ARRAY(&c->arena, double, c->kernels->buffers.count);
    double moved = 0;
    double least = 0;
    VEC_EACH (step, schedule->steps) {
        VEC_EACH (use, (*step)->uses) {
            const Buffer *buffer = use->buffer;
            double bytes = kernel_bytes_of((*step)->kernel, buffer, use->mode != MODE_READ);
            moved +=
                use->mode == MODE_MODIFY && !kernel_is_control((*step)->kernel) ? 2 * bytes : bytes;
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
typedef struct RegisterUsage {
    long registers, spilled_bytes;
} RegisterUsage;

static long number_after(const char *text, const char *words) {
    const char *found = strstr(text, words);
    return found ? strtol(found + strlen(words), NULL, 10) : 0;
}

static long function_number(const char *name) {
    return name[0] == 'f' ? strtol(name + 1, NULL, 10) : -1;
}

/* By the function's number in the module. */
static RegisterUsage *read_log(Compilation *c, const char *log) {
    static const char heading[] = "Function properties for ";
    int count = c->module->functions.count;
    RegisterUsage *usage = NEW_ARRAY(&c->arena, RegisterUsage, count);
    for (const char *at = strstr(log, heading); at; at = strstr(at + 1, heading)) {
        long number = function_number(at + strlen(heading));
        if (number >= 0 && number < count)
            usage[number] =
                (RegisterUsage){number_after(at, "Used "), number_after(at, "stack frame, ")};
    }
    return usage;
}

typedef struct Report {
    Compilation *c;
    Text text;
    const RegisterUsage *usage;
    int depth;
} Report;

static void begin_line(Report *r) {
    text_append(&r->text, "%*s", 2 * r->depth, "");
}

static void report_launches(Report *r, const GpuSchedule *schedule);

static void report_step(Report *r, const GpuStep *step) {
    Text *text = &r->text;
    r->depth++;
    begin_line(r);
    if (step->method == METHOD_STATUS) {
        text_append(text, "the status of the checks");
    } else if (step->method == METHOD_COUNT) {
        text_append(text, "the count of the steps");
    } else if (step->method == METHOD_COMMIT) {
        text_append(text, "the ranks' agreement that none has failed");
    } else if (step->kernel->phase == PHASE_FINISH) {
        text_append(text, "end of ");
        kernel_print_summary(text, step->kernel->whole);
    } else {
        text_append(text, "%s", list_kernel(r->c, kernel_origin(step->kernel)));
    }
    if (step->shares > 1)
        text_append(text, " (%" PRId64 " partial results)", step->shares);
    text_append(text, "\n");
    r->depth++;
    if (step->body)
        report_launches(r, step->body);
    r->depth -= 2;
}

static void report_command(Report *r, const GpuLaunch *launch) {
    Text *text = &r->text;
    if (launch->command.kind != CUDA_STEP_LAUNCH) {
        text_append(text, launch->command.kind == CUDA_STEP_MATMUL ? "cuBLASLt" : "from the host");
        return;
    }
    const CudaLaunch *command = &launch->command.launch;
    const RegisterUsage *usage = &r->usage[function_number(command->kernel)];
    text_append(text, "%s on %s%" PRId64 " block%s", command->kernel,
                command->is_cooperative ? "up to " : "", launch->blocks, plural(launch->blocks));
    if (usage->registers)
        text_append(text, ", %ld registers, %ld bytes spilled", usage->registers,
                    usage->spilled_bytes);
}

static void report_launches(Report *r, const GpuSchedule *schedule) {
    bool is_resident = schedule->runner != RUNNER_HOST;
    for (int i = 0; i < schedule->launches.count; i++) {
        const GpuLaunch *launch = &schedule->launches.items[i];
        begin_line(r);
        text_append(&r->text, is_resident ? "phase %d:" : "launch %d: ", i);
        if (!is_resident)
            report_command(r, launch);
        text_append(&r->text, "\n");
        VEC_EACH (step, launch->steps)
            report_step(r, *step);
    }
}

void write_cuda_report(Compilation *c, const GpuSchedule *schedule, const char *ptxas_log) {
    Report r = {.c = c, .text = {.arena = &c->arena}, .usage = read_log(c, ptxas_log)};
    report_memory(c, &r.text);
    report_traffic(c, &r.text, schedule);
    report_launches(&r, schedule);
    int kernels = c->program->kernels.count;
    int launches = 0;
    VEC_EACH (step, c->program->executable.cuda->steps)
        launches += is_in_graph(step);
    Text text = {.arena = &c->arena};
    text_append(&text, "%d kernel%s for cuda:sm_%d in %d launch%s\n%s", kernels, plural(kernels),
                c->options.gpu.architecture, launches, launches == 1 ? "" : "es", r.text.chars);
    c->program->report = keep_string(c, text.chars);
}
