/* The parts of compile_for_cpu. */
#ifndef FRIT_JIT_CPU_H
#define FRIT_JIT_CPU_H

#include "jit/compilation.h"
#include "passes/schedule/cpu/schedule.h"

/* Fills in what the program reports of itself. */
void write_cpu_report(Compilation *c, const Schedule *schedule);
/* Translates the module, and loads it as the program's code if this processor can run it. */
void generate_cpu_code(Compilation *c, const Function *entry);

#endif
