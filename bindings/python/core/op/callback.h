/* The rows of ops.def that make compiled code call a Python function, their first argument.
 *
 * The function takes a tuple with a bytearray for each array, and returns a list with the bytes of
 * each result. The trace keeps it alive, and so does a program. Each op gives a list. */
#ifndef FRIT_PYTHON_CALLBACK_H
#define FRIT_PYTHON_CALLBACK_H

#include "op/op.h"

/* function, arrays */
frit_value *trace_debug_callback(OpCall *call, const Argument *a);
/* function, arrays, and an array like each result */
frit_value *trace_pure_callback(OpCall *call, const Argument *a);

#endif
