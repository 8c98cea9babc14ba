/* The account that a CPU program gives of its kernels, threads and memory. */
#include "jit/compilation.h"
#include "passes/schedule/cpu/schedule.h"

#include <inttypes.h>

static void report_stages(Compilation *c, Text *text, const Schedule *schedule, int indent);

static void report_step(Compilation *c, Text *text, const Step *step, int indent) {
    text_append(text, "%*s", indent, "");
    if (step->kernel->phase == PHASE_FINISH) {
        text_append(text, "end of ");
        kernel_print_summary(text, kernel_origin(step->kernel));
        text_append(text, "\n");
    } else {
        text_append(text, "%s%s\n", list_kernel(c, kernel_origin(step->kernel)),
                    step->kernel->phase == PHASE_ACCUMULATE ? " (partial results)" : "");
    }
    if (step->body)
        report_stages(c, text, step->body, indent + 2);
}

static void report_band(Compilation *c, Text *text, const Band *band, int indent) {
    text_append(text, "%*s", indent, "");
    const Step *first = band->steps.items[0];
    if (first->workers)
        text_append(text, "%d threads share the steps", band->tasks);
    else if (band->kind == BAND_SERIAL || band->kind == BAND_TEAM)
        text_append(text, "%s", band->kind == BAND_TEAM ? "all threads" : "1 task");
    else
        text_append(text, "%d task%s over %" PRId64 ", in tiles of %" PRId64, band->tasks,
                    plural(band->tasks), band->rows, band->tile);
    if (first->piece)
        text_append(text, ", and across %" PRId64 " in pieces of %" PRId64,
                    first->kernel->extents[first->cross_axis], first->piece);
    if (band->first_thread)
        text_append(text, ", from thread %d", band->first_thread);
    text_append(text, "\n");
    VEC_EACH (step, band->steps)
        report_step(c, text, *step, indent + 2);
}

static void report_stages(Compilation *c, Text *text, const Schedule *schedule, int indent) {
    for (int stage = 0; stage < schedule->stages.count; stage++) {
        text_append(text, "%*sstage %d\n", indent, "", stage);
        VEC_EACH (band, schedule->stages.items[stage].bands)
            report_band(c, text, *band, indent + 2);
    }
}

void write_cpu_report(Compilation *c, const Schedule *schedule) {
    Program *program = c->program;
    Text stages = {.arena = &c->arena};
    report_stages(c, &stages, schedule, 0);
    int kernels = program->kernels.count;
    Text text = {.arena = &c->arena};
    text_append(&text, "%d kernel%s for %s on %d thread%s\n", kernels, plural(kernels),
                program->target, schedule->threads, plural(schedule->threads));
    report_memory(c, &text);
    text_append(&text, "%s", stages.chars ? stages.chars : "");
    program->report = keep_string(c, text.chars);
}
