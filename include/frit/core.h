/* Types that the whole API shares: status codes, element types and shapes. */
#ifndef FRIT_CORE_H
#define FRIT_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define FRIT_API extern "C" __attribute__((visibility("default")))
#else
#define FRIT_API __attribute__((visibility("default")))
#endif

#define FRIT_VERSION "0.1.0"

/* The version of the library that is loaded, in the form of FRIT_VERSION. */
FRIT_API const char *frit_version(void);

/* A call that fails returns a status other than FRIT_OK, or NULL in place of a handle. */
typedef enum frit_status {
    FRIT_OK = 0,
    FRIT_ERROR_VALUE,       /* a bad argument, shape, axis or setting */
    FRIT_ERROR_TYPE,        /* an element type that the operation does not take */
    FRIT_ERROR_INDEX,       /* an index or a class label out of range */
    FRIT_ERROR_OVERFLOW,    /* a host number that does not fit the type it must take */
    FRIT_ERROR_MEMORY,      /* out of memory, or over the memory limit */
    FRIT_ERROR_LIMIT,       /* past a stated limit on rank, size or node count */
    FRIT_ERROR_UNSUPPORTED, /* not available in this build or on this machine */
    FRIT_ERROR_CANCELLED,   /* the call was stopped before it changed anything */
    FRIT_ERROR_INTERNAL,    /* a bug in frit */
    FRIT_ERROR_DEVICE,      /* a GPU's driver or library failed */
    FRIT_ERROR_NAN,         /* a result would hold a NaN, while they are being hunted */
    FRIT_ERROR_FILE,        /* a file could not be read or written */
    FRIT_ERROR_DISTRIBUTED, /* another rank failed or disagrees, or MPI failed */
    FRIT_ERROR_CALLBACK,    /* a function of frit/callback.h failed */
} frit_status;

/* The latest failure on this thread. The text is valid until the thread's next failure. */
FRIT_API frit_status frit_last_status(void);
FRIT_API const char *frit_last_error(void);

/* Element types. The numbers are stable; new types are added at the end. */
typedef enum frit_dtype {
    FRIT_BOOL, /* one byte; any value but zero is true */
    FRIT_INT8,
    FRIT_INT16,
    FRIT_INT32,
    FRIT_INT64,
    FRIT_UINT8,
    FRIT_UINT16,
    FRIT_UINT32,
    FRIT_UINT64,
    FRIT_FLOAT32,
    FRIT_FLOAT64,
    FRIT_FLOAT16,   /* IEEE 754's binary16 */
    FRIT_BFLOAT16,  /* the high half of a float32 */
    FRIT_COMPLEX64, /* a real and then an imaginary part, each a float32 */
    FRIT_COMPLEX128,
} frit_dtype;

/* NumPy's name for the type, and its size in bytes; NULL and 0 for a number that is no type. */
FRIT_API const char *frit_dtype_name(frit_dtype dtype);
FRIT_API size_t frit_dtype_size(frit_dtype dtype);

/* C has no floats of 16 bits, so these convert their bits, rounding to the nearest. They give 0 and
 * NaN unless `dtype` is FRIT_FLOAT16 or FRIT_BFLOAT16. */
FRIT_API uint16_t frit_half_from_double(frit_dtype dtype, double number);
FRIT_API double frit_half_to_double(frit_dtype dtype, uint16_t bits);

#define FRIT_MAX_RANK 8

/* The extents of a row-major array. */
typedef struct frit_shape {
    int rank;
    int64_t dims[FRIT_MAX_RANK];
} frit_shape;

/* A list of axes. Negative axes count from the end. */
typedef struct frit_axes {
    int count; /* -1 stands for every axis */
    int axes[FRIT_MAX_RANK];
} frit_axes;

#define FRIT_COUNT_(...) FRIT_NINTH_(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0)
#define FRIT_NINTH_(a, b, c, d, e, f, g, h, ninth, ...) ninth
#ifdef __cplusplus
#define FRIT_LITERAL_(type) type
#else
#define FRIT_LITERAL_(type) (type)
#endif

/* Literals: FRIT_SHAPE(128, 784), FRIT_SCALAR, FRIT_AXES(0, -1), FRIT_ALL_AXES. */
#define FRIT_SHAPE(...) (FRIT_LITERAL_(frit_shape){FRIT_COUNT_(__VA_ARGS__), {__VA_ARGS__}})
#define FRIT_SCALAR (FRIT_LITERAL_(frit_shape){0, {0}})
#define FRIT_AXES(...) (FRIT_LITERAL_(frit_axes){FRIT_COUNT_(__VA_ARGS__), {__VA_ARGS__}})
#define FRIT_ALL_AXES (FRIT_LITERAL_(frit_axes){-1, {0}})

#endif
