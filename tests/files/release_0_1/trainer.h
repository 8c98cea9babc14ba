/* The functions of trainer.so, compiled by frit 0.1.0 for the target "cpu". */
#ifndef FRIT_EXPORTED_TRAINER_STEP_H
#define FRIT_EXPORTED_TRAINER_STEP_H

/* What all exported functions have in common. The header of every exported library holds a copy of
 * this text, which needs nothing else of frit's. */
#ifndef FRIT_EXPORTED_H
#define FRIT_EXPORTED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Of the types below. It rises if one of them ever changes. */
#define FRIT_EXPORTED_VERSION 1

/* What a call returns. These are numbers of frit_status, and a check that was written into the
 * function may give another of those. A call that fails has changed no argument. */
enum {
    FRIT_CALL_OK = 0,
    FRIT_CALL_ERROR_VALUE = 1,       /* a bad pointer, workspace or setting */
    FRIT_CALL_ERROR_INDEX = 3,       /* an index or a class label out of range */
    FRIT_CALL_ERROR_OVERFLOW = 4,    /* a number that does not fit the type it must take */
    FRIT_CALL_ERROR_MEMORY = 5,      /* out of memory */
    FRIT_CALL_ERROR_UNSUPPORTED = 7, /* this machine cannot run the code */
    FRIT_CALL_ERROR_DEVICE = 10      /* the GPU's driver failed */
};

/* The choices for a call, and the cause of its failure. Zeros are the defaults, and so is NULL in
 * place of the whole. Calls may run at once, from any threads, if each has one of these and any
 * workspace to itself. */
typedef struct frit_call {
    /* For a CPU. Without a workspace, the function allocates one and keeps it for its next call. */
    void *workspace; /* of any alignment and contents */
    size_t workspace_bytes;
    int threads; /* the most to use; by default, as many as OpenMP would. It changes no result. */

    /* For CUDA. The call follows the work on `stream`, and is done when it returns. */
    int device;
    void *stream;

    char error[512]; /* set by a call that fails */
} frit_call;

typedef enum frit_role {
    FRIT_ROLE_ARGUMENT, /* only read */
    FRIT_ROLE_NUMBER,   /* the same, but the typed entry takes it by value */
    FRIT_ROLE_UPDATED,  /* read, and replaced in place */
    FRIT_ROLE_RESULT    /* only written */
} frit_role;

/* An array is dense, row-major and aligned as one element. One that is written overlaps no other.
 */
typedef struct frit_parameter {
    const char *name; /* as it was traced, such as "params.0.w"; or else as in the header */
    frit_role role;
    const char *dtype; /* NumPy's name, such as "float32" */
    int rank;
    const int64_t *dims;
    size_t bytes;
} frit_parameter;

typedef struct frit_exported {
    int version; /* the FRIT_EXPORTED_VERSION of the library; this field will always be first */
    const char *name;
    const char *compiler; /* such as "frit 0.1.0" */
    const char *target;   /* such as "cpu:x86-64-v3" */
    int parameter_count;
    const frit_parameter *parameters; /* the arguments, and then the results */
    size_t workspace_bytes;
    int threads; /* the most that a call has work for */
    /* The generic entry, which takes a pointer for each parameter. */
    int (*generic)(void *const *arrays, frit_call *call);
} frit_exported;

#endif

#if FRIT_EXPORTED_VERSION != 1
#error "another header in this file is from an incompatible version of frit"
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* trainer_step returns FRIT_CALL_OK, or the cause of its failure.
 *
 *     w      float32[2, 3], updated in place
 *     x      float32[1, 2]
 *     label  int32[1]
 *     rate   float64[]
 *     loss   float32[], a result
 */
int trainer_step(
    float *w,
    const float *x,
    const int32_t *label,
    double rate,
    float *loss,
    frit_call *call);
int trainer_step_generic(void *const *arrays, frit_call *call);
const frit_exported *trainer_step_info(void);
#define TRAINER_STEP_WORKSPACE_BYTES 640

#ifdef __cplusplus
}
#endif

#endif
