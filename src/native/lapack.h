/* Calls of LAPACK and BLAS, in whichever library is found at run time.
 *
 * Their matrices are column-major, so they see each of frit's as its transpose. Every argument is a
 * pointer. An integer is an int64_t, which a library of 32-bit integers reads the first half of. So
 * one that is only written must start as 0, and an array has room for 64 bits an element.
 *
 * Some functions print or never end if a matrix is not finite. Their callers must look first. */
#ifndef FRIT_NATIVE_LAPACK_H
#define FRIT_NATIVE_LAPACK_H

#include "native/native.h"

/* X(name for real types, name for complex ones, whether its last argument is `info`) */
#define LAPACK_FUNCTIONS(X) \
    X(geev, geev, true)     \
    X(gemm, gemm, false)    \
    X(geqrf, geqrf, true)   \
    X(gesdd, gesdd, true)   \
    X(getrf, getrf, true)   \
    X(laswp, laswp, false)  \
    X(orgqr, ungqr, true)   \
    X(potrf, potrf, true)   \
    X(syevd, heevd, true)   \
    X(syrk, herk, false)    \
    X(trsm, trsm, false)    \
    X(trsv, trsv, false)

#define LAPACK_ENUMERATOR(name, complex_name, has_info) LAPACK_##name,
typedef enum LapackFunction { LAPACK_FUNCTIONS(LAPACK_ENUMERATOR) LAPACK_COUNT } LapackFunction;
#undef LAPACK_ENUMERATOR

/* Calls the function for the job's type, on the job's threads. The arguments are all but `info`,
 * which it returns: LAPACK(job, potrf, "U", &side, matrix, &side). */
#define LAPACK(job, name, ...)                                     \
    lapack_call(job, LAPACK_##name, (const void *[]){__VA_ARGS__}, \
                sizeof((const void *[]){__VA_ARGS__}) / sizeof(void *))

int64_t lapack_call(const NativeJob *job, LapackFunction function, const void *const *arguments,
                    size_t count);

/* An element of an array of integers that the library has written. */
int64_t lapack_integer(const void *array, int64_t i);

#endif
