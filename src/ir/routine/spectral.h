/* The routines qr, eigh, svd and eig: their builders, and what their rules share.
 *
 * Each takes and gives transposes, as LAPACK does, and packs its results. A CPU expands small
 * matrices, and a GPU all, by the methods of orthogonal.h. The interpreter always calls LAPACK. */
#ifndef FRIT_IR_ROUTINE_SPECTRAL_H
#define FRIT_IR_ROUTINE_SPECTRAL_H

#include "ir/routine/orthogonal.h"

/* ---- Builders. Without vectors, only `r` or `values` is set. ---- */

QrFactors build_qr(Node *a, SpectralMode mode);

/* The values are a row. The sign of a vector, or its phase, is whatever the method gave it. */
Spectrum build_eigh(Node *a, SpectralMode mode);
Spectrum build_svd(Node *a, SpectralMode mode);
/* It has no `left`. */
Spectrum build_eig(Node *a);

/* ---- For the rules ---- */

/* The routine on the transpose of `a`, with room for so many elements. */
Node *build_spectral(Op op, SpectralMode mode, Node *a, frit_dtype dtype, int64_t length);
/* The next of its results, which has these sides once it is transposed back. */
Node *unpack_transpose(Node *packed, int64_t *start, int64_t rows, int64_t columns);
/* `x`, with the derivative that the rule gives it from that of `a`. */
Node *ruled_by(const CompositeRule *rule, Node *x, Node *a);

/* values[j] - values[i] at each row i and column j, but 1 on the diagonal. */
Node *gaps_between(Node *values);
Node *without_diagonal(Node *x);
/* The real part of the diagonal of a^H b, as a row. */
Node *real_column_products(Node *a, Node *b);

/* As takes_matrices, for an argument that must be square. */
bool takes_square(const Node *composite);
/* As a routine's `check`, given what its result should hold. `squares` is as for spectral_scratch.
 */
const char *check_spectral(const Node *routine, frit_dtype dtype, int64_t length, int squares);
/* The work is `cost` operations for each element of the
 * matrix, times its shorter side. */
NativeCall spectral_call(const Node *routine, NativeCall call, int squares, double cost);

/* The routine as it stays on a CPU, with as many of the threads for LAPACK as will pay. */
Node *with_lapack_threads(const Node *routine, int threads);

/* Whether the routine is to be expanded. */
bool expands(const Node *routine, int threads);
/* Its operand, and the routine from its results, as the methods of orthogonal.h have them. */
Node *columns_first(const Node *routine);
Node *pack_from_columns(const Node *routine, Node **results, int count);

#endif
