/* Reading StableHLO, the form in which JAX hands over a program. */
#ifndef FRIT_STABLEHLO_H
#define FRIT_STABLEHLO_H

#include <frit/callback.h>

/* The graph of the function `main`, from portable bytecode or from what `jax.export` serialises.
 * frit_graph_load reads files of both. The bytes are not needed afterwards, and nothing in them is
 * trusted. NULL after a failure: what frit lacks is one FRIT_ERROR_UNSUPPORTED that names all of
 * it.
 *
 * The graph keeps XLA's meaning, as in frit/primitives.h, and flushes subnormals. A token is a
 * bool[0]. An argument that JAX donates is donated, and gives its name to the result that replaces
 * it. A custom call of "frit.callback" calls `host`, with the number in its `backend_config` for
 * `user`. Without a `host`, frit lacks that call. */
FRIT_API frit_graph *frit_stablehlo_parse(const void *bytes, size_t size, frit_callback host);

#endif
