/* What a compiled function keeps for a signature: a program, and the guards on its use. */
#ifndef FRIT_PYTHON_CALL_CALL_H
#define FRIT_PYTHON_CALL_CALL_H

#include "trace/trace.h"
#include "tree/tree.h"

#pragma GCC visibility push(hidden)

/* ---- guards.c ---- */

/* What must be true of the host for a program to be used. */
typedef struct Check Check;

/* 1 if all of it is, 0 if not, and -1 after a failure. It may run Python code. */
int check_holds(Check *check);
bool guards_init(PyObject *module);

/* ---- program.c, dispatch.c ---- */

typedef struct Program Program;
extern PyTypeObject ProgramType;

/* Compiles the trace's graph, whose outputs are the leaves of `results`. */
PyObject *program_compile(Trace *trace, Layout *results, const char *target, bool keep_source);
/* Runs on the arrays, and gives the tree of results. */
PyObject *program_call(Program *program, Array *const *arguments, int count);
frit_program *program_handle(const Program *program);
bool dispatch_init(PyObject *module);

#pragma GCC visibility pop

#endif
