/* Matmul steps, through cuBLASLt. It is column-major, and so sees each row-major matrix as its
 * transpose. It is therefore asked for product' = right' @ left': its A is the right operand, and
 * its B the left. */
#include "base/integer.h"
#include "base/system/cuda_toolkit.h"
#include "runtime/cuda/gpu.h"

#include <inttypes.h>

/* The workspace that NVIDIA advises from Hopper on, and before it. Only what an algorithm needs is
 * taken. */
enum { HOPPER = 90, LARGE_WORKSPACE = 32 << 20, SMALL_WORKSPACE = 4 << 20 };

enum { FIRST_TO_NEED_TURING = 13 }; /* of the major versions */

typedef struct Blas {
#define CALL(field, symbol, parameters) cublasStatus_t(*field) parameters; // NOLINT(*-parentheses)
#include "runtime/cuda/blas.def"
#undef CALL
    int major; /* 0 if it is missing */
} Blas;

static const LibrarySymbol blas_symbols[] = {
#define CALL(field, symbol, parameters) {#symbol, offsetof(Blas, field)},
#include "runtime/cuda/blas.def"
#undef CALL
};

static Blas blas;

/* A library newer than the driver would load, and then fail to start. */
static void bind_blas(void) {
    for (int major = cuda_usable_major(); major >= CUDA_OLDEST_MAJOR && !blas.major; major--) {
        void *library = cuda_open_library("cublasLt", major);
        if (library && !library_bind(library, blas_symbols, COUNT_OF(blas_symbols), &blas))
            blas.major = major;
    }
}

bool cuda_has_blas(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    return !pthread_once(&once, bind_blas) && blas.major;
}

bool cuda_has_blas_before_turing(void) {
    return cuda_has_blas() && blas.major < FIRST_TO_NEED_TURING;
}

static frit_status blas_check(cublasStatus_t result, const char *action, const CudaMatmul *matmul) {
    if (result == CUBLAS_STATUS_SUCCESS)
        return FRIT_OK;
    return fail(result == CUBLAS_STATUS_ALLOC_FAILED ? FRIT_ERROR_MEMORY : FRIT_ERROR_DEVICE,
                "cuBLASLt failed to %s [%" PRId64 ", %" PRId64 "] @ [%" PRId64 ", %" PRId64
                "], with status %d",
                action, matmul->rows, matmul->depth, matmul->depth, matmul->columns, (int)result);
}

typedef struct Description {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t left, right, product;
} Description;

static cudaDataType_t data_type(frit_dtype dtype) {
    static const cudaDataType_t types[DTYPE_COUNT] = {
        [FRIT_FLOAT16] = CUDA_R_16F,
        [FRIT_BFLOAT16] = CUDA_R_16BF,
        [FRIT_FLOAT32] = CUDA_R_32F,
        [FRIT_FLOAT64] = CUDA_R_64F,
    };
    return types[dtype];
}

static frit_dtype dtype_of(const CudaMatmul *matmul, const CudaMatrix *matrix) {
    return matrix == &matmul->product ? working_dtype(matmul->dtype) : matmul->dtype;
}

/* `rows` and `columns` are those of the operand, whichever way it is stored. */
static cublasStatus_t describe_matrix(const CudaMatmul *matmul, const CudaMatrix *matrix,
                                      int64_t rows, int64_t columns,
                                      cublasLtMatrixLayout_t *layout) {
    uint64_t row_length = (uint64_t)(matrix->transposed ? rows : columns);
    uint64_t row_count = (uint64_t)(matrix->transposed ? columns : rows);
    cublasStatus_t result = blas.layout_create(layout, data_type(dtype_of(matmul, matrix)),
                                               row_length, row_count, matrix->row_stride);
    if (result || matmul->batch == 1)
        return result;
    int32_t batch = (int32_t)matmul->batch;
    result = blas.layout_set(*layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch, sizeof batch);
    return result ? result
                  : blas.layout_set(*layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                    &matrix->batch_stride, sizeof matrix->batch_stride);
}

static cublasStatus_t set_transposition(const Description *description,
                                        cublasLtMatmulDescAttributes_t attribute,
                                        const CudaMatrix *matrix) {
    int32_t operation = matrix->transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    return blas.operation_set(description->operation, attribute, &operation, sizeof operation);
}

/* CUBLAS_COMPUTE_32F keeps full precision; TF32 is another compute type. */
static cublasStatus_t describe(const CudaMatmul *m, Description *description) {
    cublasComputeType_t compute =
        m->dtype == FRIT_FLOAT64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
    *description = (Description){0};
    cublasStatus_t result =
        blas.operation_create(&description->operation, compute, data_type(working_dtype(m->dtype)));
    if (!result)
        result = set_transposition(description, CUBLASLT_MATMUL_DESC_TRANSA, &m->right);
    if (!result)
        result = set_transposition(description, CUBLASLT_MATMUL_DESC_TRANSB, &m->left);
    if (!result)
        result = describe_matrix(m, &m->left, m->rows, m->depth, &description->left);
    if (!result)
        result = describe_matrix(m, &m->right, m->depth, m->columns, &description->right);
    if (!result)
        result = describe_matrix(m, &m->product, m->rows, m->columns, &description->product);
    return result;
}

static void forget(const Description *description) {
    cublasLtMatrixLayout_t layouts[] = {description->left, description->right,
                                        description->product};
    for (int i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i])
            blas.layout_destroy(layouts[i]);
    if (description->operation)
        blas.operation_destroy(description->operation);
}

/* The alignment of every matrix in the batch. Its array comes from the pool, and so is aligned. */
static uint32_t alignment_of(const CudaMatmul *matmul, const CudaMatrix *matrix) {
    int64_t step =
        matmul->batch > 1 ? matrix->batch_stride * dtype_size(dtype_of(matmul, matrix)) : 0;
    uint32_t bits = (uint32_t)(matrix->offset | step) | CUDA_BLOCK_ALIGNMENT;
    return bits & -bits;
}

static cublasStatus_t state_preference(const Gpu *gpu, const CudaMatmul *matmul,
                                       cublasLtMatmulPreference_t preference) {
    const struct {
        cublasLtMatmulPreferenceAttributes_t attribute;
        const CudaMatrix *matrix;
    } operands[] = {{CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, &matmul->right},
                    {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, &matmul->left},
                    {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, &matmul->product},
                    {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, &matmul->product}};
    uint64_t most = gpu->properties.architecture >= HOPPER ? LARGE_WORKSPACE : SMALL_WORKSPACE;
    cublasStatus_t result = blas.preference_set(
        preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &most, sizeof most);
    for (int i = 0; i < COUNT_OF(operands) && !result; i++) {
        uint32_t bytes = alignment_of(matmul, operands[i].matrix);
        result = blas.preference_set(preference, operands[i].attribute, &bytes, sizeof bytes);
    }
    return result;
}

frit_status blas_choose(Gpu *gpu, const CudaMatmul *matmul, BlasCall *call) {
    if (!cuda_has_blas())
        return fail(FRIT_ERROR_UNSUPPORTED,
                    "the program was compiled to use cuBLASLt, which could not be loaded");
    cublasLtHandle_t handle = gpu->blas;
    if (!handle && blas_check(blas.create(&handle), "start, for", matmul))
        return frit_last_status();
    gpu->blas = handle;

    Description d;
    cublasLtMatmulPreference_t preference = NULL;
    cublasLtMatmulHeuristicResult_t choice = {0};
    int found = 0;
    cublasStatus_t result = describe(matmul, &d);
    if (!result)
        result = blas.preference_create(&preference);
    if (!result)
        result = state_preference(gpu, matmul, preference);
    if (!result)
        result = blas.choose(gpu->blas, d.operation, d.right, d.left, d.product, d.product,
                             preference, 1, &choice, &found);
    if (preference)
        blas.preference_destroy(preference);
    forget(&d);
    if (!result)
        result = found ? choice.state : CUBLAS_STATUS_NOT_SUPPORTED;
    *call = (BlasCall){.algorithm = choice.algo, .workspace_bytes = choice.workspaceSize};
    return blas_check(result, "find an algorithm for", matmul);
}

frit_status blas_queue(const Gpu *gpu, const CudaMatmul *matmul, const BlasCall *call,
                       CUstream stream) {
    static const float floats[] = {0, 1};
    static const double doubles[] = {0, 1};
    bool is_double = matmul->dtype == FRIT_FLOAT64;
    const void *zero = is_double ? (const void *)&doubles[0] : &floats[0];
    const void *one = is_double ? (const void *)&doubles[1] : &floats[1];
    void *product = pointer_to(call->product);
    Description d;
    cublasStatus_t result = describe(matmul, &d);
    if (!result)
        result = blas.matmul(gpu->blas, d.operation, one, pointer_to(call->right), d.right,
                             pointer_to(call->left), d.left, zero, product, d.product, product,
                             d.product, &call->algorithm,
                             call->workspace_bytes ? pointer_to(call->workspace) : NULL,
                             call->workspace_bytes, stream);
    forget(&d);
    return blas_check(result, "multiply", matmul);
}
