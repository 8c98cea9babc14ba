/* Arrays in memory of any layout. Strides are in bytes, of any sign and alignment. */
#ifndef FRIT_RUNTIME_STRIDED_H
#define FRIT_RUNTIME_STRIDED_H

#include "base/shape.h"

/* Whether the elements lie in row-major order with no gaps. */
bool strided_is_dense(const Type *type, const int64_t *strides);

/* Whether the distance between any two elements fits an int64_t. */
bool strided_is_addressable(const Type *type, const int64_t *strides);

/* Copies the elements at `source` to `target` in row-major order. */
void strided_gather(void *target, const void *source, const Type *type, const int64_t *strides);

#endif
