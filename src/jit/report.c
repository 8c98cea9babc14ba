/* The account that a program gives of its kernels, threads and memory. */
#include "jit/compilation.h"

#include <inttypes.h>

static const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}

static size_t peak_bytes(const Compilation *c) {
    size_t bytes = c->program->workspace_bytes;
    VEC_EACH (entry, c->kernels->buffers) {
        const Buffer *buffer = *entry;
        if (buffer->kind <= BUFFER_CONSTANT && !buffer->replaces)
            bytes += type_bytes(&buffer->type);
    }
    return bytes;
}

static void report_step(Compilation *c, Text *text, const Step *step) {
    Program *program = c->program;
    Text summary = {.arena = &c->arena};
    kernel_print_summary(&summary, step->kernel);
    if (step->phase == PHASE_FINISH) {
        text_append(text, "    end of %s\n", summary.chars);
        return;
    }
    text_append(text, "    %s%s\n", summary.chars,
                step->phase == PHASE_ACCUMULATE ? " (partial results)" : "");
    if (!VEC_PUSH(&program->arena, program->kernels, keep_string(c, summary.chars)))
        arena_escape(&c->arena, FRIT_ERROR_MEMORY);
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

void write_report(Compilation *c) {
    Program *program = c->program;
    const Schedule *schedule = c->schedule;
    int kernels = c->kernels->kernels.count;
    Text text = {.arena = &c->arena};
    program->peak_bytes = peak_bytes(c);
    text_append(&text, "%d kernel%s for %s on %d thread%s\n", kernels, plural(kernels),
                program->target, schedule->threads, plural(schedule->threads));
    text_append(&text, "peak memory %zu bytes, of which workspace %zu\n", program->peak_bytes,
                program->workspace_bytes);
    for (int stage = 0; stage < schedule->stages.count; stage++) {
        text_append(&text, "stage %d\n", stage);
        VEC_EACH (band, schedule->stages.items[stage].bands)
            report_band(c, &text, *band);
    }
    program->report = keep_string(c, text.chars);
}
