/* The CPU's half of the pipeline, from ordered kernels to native code. */
#include "jit/compilation.h"
#include "passes/schedule/cpu/schedule.h"

#include <stdlib.h>

static const char *translation(Compilation *c, CpuFormat format) {
    /* While it is among the objects, it is freed if the compile ends early. */
    (void)VEC_PUSH(&c->arena, c->objects, (Blob){0});
    Blob *text = &c->objects.items[c->objects.count - 1];
    arena_require(&c->arena, cpu_emit(c->module->functions.items, c->module->functions.count, "",
                                      &c->options.target, format, text));
    const char *copy = arena_string(&c->arena, text->bytes);
    free(text->bytes);
    c->objects.count--;
    return copy;
}

void compile_for_cpu(Compilation *c) {
    Program *program = c->program;
    arena_require(&c->arena, cpu_available());
    c->options.target.has_pair_fma &= c->options.flush_subnormals;
    coalesce_batches(c->kernels, &c->options.target);
    Schedule *schedule = schedule_kernels(c->kernels, &c->options.target, c->options.threads);
    split_steps(schedule);
    lower_steps(schedule);
    plan_memory(schedule);
    set_workspace(c, schedule_workspace_bytes(schedule));
    describe_largest_arrays(c, schedule);
    program->executable.launch.threads = schedule->threads;
    write_cpu_report(c, schedule);
    show(c, VIEW_REPORT, program->report);

    schedule->marks_steps = c->options.marks_steps;
    build_driver(schedule);
    c->module = schedule->module;
    module_choose_inlined(schedule->module);
    inspect(c, VIEW_LOOPS);

    if (c->options.keep_source)
        program->source = keep_string(c, translation(c, CPU_LLVM_IR));
    if (c->shows[VIEW_LLVM])
        show(c, VIEW_LLVM, translation(c, CPU_LLVM_IR));
    if (c->shows[VIEW_ASSEMBLY])
        show(c, VIEW_ASSEMBLY, translation(c, CPU_ASSEMBLY));
    if (!c->wanted_name)
        generate_cpu_code(c, schedule->entry);
}
