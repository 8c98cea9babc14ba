/* The account that a CPU program gives of its kernels, threads and memory. */
#include "jit/cpu.h"

#include <inttypes.h>

static void report_step(Compilation *c, Text *text, const Step *step) {
    if (step->phase == PHASE_FINISH) {
        text_append(text, "    end of ");
        kernel_print_summary(text, step->kernel);
        text_append(text, "\n");
    } else {
        text_append(text, "    %s%s\n", list_kernel(c, step->kernel),
                    step->phase == PHASE_ACCUMULATE ? " (partial results)" : "");
    }
}

static void report_band(Compilation *c, Text *text, const Band *band) {
    if (band->kind == BAND_SERIAL)
        text_append(text, "  1 task\n");
    else
        text_append(text, "  %d task%s over %" PRId64 ", in tiles of %" PRId64 "\n", band->tasks,
                    plural(band->tasks), band->rows, band->tile);
    VEC_EACH (step, band->steps)
        report_step(c, text, *step);
}

void write_cpu_report(Compilation *c, const Schedule *schedule) {
    Program *program = c->program;
    int kernels = c->kernels->kernels.count;
    Text text = {.arena = &c->arena};
    text_append(&text, "%d kernel%s for %s on %d thread%s\n", kernels, plural(kernels),
                program->target, schedule->threads, plural(schedule->threads));
    report_memory(c, &text);
    for (int stage = 0; stage < schedule->stages.count; stage++) {
        text_append(&text, "stage %d\n", stage);
        VEC_EACH (band, schedule->stages.items[stage].bands)
            report_band(c, &text, *band);
    }
    program->report = keep_string(c, text.chars);
}
