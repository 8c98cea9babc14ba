/* The part of cuBLASLt that multiplies column-major matrices of floats, as its manual describes:
 * D = alpha op(A) op(B) + beta C. */
#include "driver/driver.h"

#include <cublasLt.h>
#include <stdlib.h>
#include <string.h>

enum { A, B, C, D, MATRICES, WORKSPACE_ALIGNMENT = 256 };

typedef struct Layout {
    Handle handle;
    cudaDataType type;
    int64_t rows, columns, leading, batch_stride;
    int32_t batch;
} Layout;

typedef struct Operation {
    Handle handle;
    cudaDataType type;
    int32_t transposes[2];
} Operation;

typedef struct Preference {
    Handle handle;
    uint64_t workspace_bytes;
    uint32_t alignments[MATRICES];
} Preference;

/* The heuristic picks an algorithm that needs all that the preference offers. */
typedef struct Algorithm {
    uint64_t workspace_bytes;
    uint32_t alignments[MATRICES];
} Algorithm;

typedef struct Matmul {
    Layout layouts[MATRICES];
    uint64_t addresses[MATRICES];
    bool transposed[MATRICES];
    double alpha, beta;
    uint64_t workspace, workspace_bytes;
} Matmul;

#define ENTER_BLAS(rules)                                                           \
    __attribute__((cleanup(leave_call))) CUresult entered = enter(__func__, rules); \
    if (entered)                                                                    \
    return entered == CUDA_ERROR_OUT_OF_MEMORY ? CUBLAS_STATUS_ALLOC_FAILED         \
                                               : CUBLAS_STATUS_NOT_INITIALIZED

static cublasStatus_t reject(const char *reason) {
    (void)refuse(CUDA_ERROR_INVALID_VALUE, "%s", reason);
    return CUBLAS_STATUS_INVALID_VALUE;
}

static cublasStatus_t destroy(void *handle, const char *kind) {
    if (check_handle(handle, kind))
        return CUBLAS_STATUS_INVALID_VALUE;
    ((Handle *)handle)->kind = NULL;
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t set_field(void *field, size_t field_bytes, const void *value, size_t bytes) {
    if (bytes != field_bytes)
        return reject("the attribute has another size");
    memcpy(field, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

static size_t element_bytes(cudaDataType type) {
    return type == CUDA_R_64F ? sizeof(double) : type == CUDA_R_32F ? sizeof(float) : 2;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    ENTER_BLAS(NEEDS_CONTEXT | CREATES | BREAKS_CAPTURE);
    if (!settings.cublas)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = handle_new("cuBLASLt handle", sizeof(Handle));
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *made, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
    ENTER_BLAS(CREATES);
    if (!(compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F) &&
        !(compute == CUBLAS_COMPUTE_64F && scale == CUDA_R_64F))
        return reject("the types are not plain float32 or float64");
    Operation *operation = handle_new("operation", sizeof *operation);
    operation->type = scale;
    *made = (cublasLtMatmulDesc_t)operation;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t bytes) {
    ENTER_BLAS(0);
    Operation *operation = (Operation *)handle;
    if (check_handle(operation, "operation"))
        return CUBLAS_STATUS_INVALID_VALUE;
    if (attribute != CUBLASLT_MATMUL_DESC_TRANSA && attribute != CUBLASLT_MATMUL_DESC_TRANSB)
        return reject("unknown attribute");
    return set_field(&operation->transposes[attribute == CUBLASLT_MATMUL_DESC_TRANSB],
                     sizeof(int32_t), value, bytes);
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
    ENTER_BLAS(0);
    return destroy(operation, "operation");
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *made, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
    ENTER_BLAS(CREATES);
    Layout *layout = handle_new("layout", sizeof *layout);
    *layout = (Layout){layout->handle, type, (int64_t)rows, (int64_t)columns, leading, 0, 1};
    *made = (cublasLtMatrixLayout_t)layout;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void *value, size_t bytes) {
    ENTER_BLAS(0);
    Layout *layout = (Layout *)handle;
    if (check_handle(layout, "layout"))
        return CUBLAS_STATUS_INVALID_VALUE;
    if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
        return set_field(&layout->batch, sizeof(int32_t), value, bytes);
    if (attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)
        return set_field(&layout->batch_stride, sizeof(int64_t), value, bytes);
    return reject("unknown attribute");
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
    ENTER_BLAS(0);
    return destroy(layout, "layout");
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *made) {
    ENTER_BLAS(CREATES);
    Preference *preference = handle_new("preference", sizeof *preference);
    for (int matrix = A; matrix < MATRICES; matrix++)
        preference->alignments[matrix] = 256;
    *made = (cublasLtMatmulPreference_t)preference;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void *value, size_t bytes) {
    ENTER_BLAS(0);
    static const cublasLtMatmulPreferenceAttributes_t alignments[MATRICES] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    Preference *preference = (Preference *)handle;
    if (check_handle(preference, "preference"))
        return CUBLAS_STATUS_INVALID_VALUE;
    if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
        return set_field(&preference->workspace_bytes, sizeof(uint64_t), value, bytes);
    for (int matrix = A; matrix < MATRICES; matrix++)
        if (attribute == alignments[matrix])
            return set_field(&preference->alignments[matrix], sizeof(uint32_t), value, bytes);
    return reject("unknown attribute");
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
    ENTER_BLAS(0);
    return destroy(preference, "preference");
}

/* The rows (axis 0) or columns (axis 1) of a matrix, after any transposition. */
static int64_t extent(const Matmul *matmul, int matrix, int axis) {
    const Layout *layout = &matmul->layouts[matrix];
    return axis == matmul->transposed[matrix] ? layout->rows : layout->columns;
}

static cublasStatus_t describe(cublasLtHandle_t handle, const Operation *operation,
                               const cublasLtMatrixLayout_t layouts[MATRICES], Matmul *matmul) {
    if (check_handle(handle, "cuBLASLt handle") || check_handle(operation, "operation"))
        return CUBLAS_STATUS_INVALID_VALUE;
    if (((const Handle *)handle)->device != current_device())
        return reject("the handle is of another context");
    for (int matrix = A; matrix < MATRICES; matrix++) {
        if (check_handle(layouts[matrix], "layout"))
            return CUBLAS_STATUS_INVALID_VALUE;
        Layout layout = matmul->layouts[matrix] = *(const Layout *)layouts[matrix];
        matmul->transposed[matrix] = matrix < C && operation->transposes[matrix] != CUBLAS_OP_N;
        cudaDataType first = matmul->layouts[A].type;
        bool is_narrow = matrix < C && operation->type == CUDA_R_32F &&
                         (first == CUDA_R_16F || first == CUDA_R_16BF);
        if (layout.type != (is_narrow ? first : operation->type) ||
            layout.batch != matmul->layouts[A].batch)
            return reject("the matrices differ in type or in the size of the batch");
        if (layout.rows < 1 || layout.columns < 1 || layout.leading < layout.rows)
            return reject("a matrix is empty, or its leading dimension is less than its rows");
    }
    for (int axis = 0; axis < 2; axis++)
        if (extent(matmul, C, axis) != extent(matmul, D, axis) ||
            extent(matmul, axis ? B : A, axis) != extent(matmul, D, axis))
            return reject("the shape of the result does not fit");
    if (extent(matmul, A, 1) != extent(matmul, B, 0))
        return reject("the inner dimensions differ");
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t wishes, int wanted,
                                              cublasLtMatmulHeuristicResult_t choices[],
                                              int *found) {
    ENTER_BLAS(NEEDS_CONTEXT);
    const Preference *preference = (const Preference *)wishes;
    Matmul matmul = {0};
    if (describe(handle, (Operation *)operation, (cublasLtMatrixLayout_t[]){a, b, c, d}, &matmul) ||
        check_handle(preference, "preference"))
        return CUBLAS_STATUS_INVALID_VALUE;
    if (wanted < 1)
        return reject("no result is asked for");
    Algorithm algorithm = {.workspace_bytes = preference->workspace_bytes};
    memcpy(algorithm.alignments, preference->alignments, sizeof algorithm.alignments);
    choices[0] = (cublasLtMatmulHeuristicResult_t){.workspaceSize = algorithm.workspace_bytes};
    memcpy(&choices[0].algo, &algorithm, sizeof algorithm);
    *found = 1;
    return CUBLAS_STATUS_SUCCESS;
}

static uint64_t column_address(const Matmul *matmul, int matrix, int64_t item, int64_t column) {
    const Layout *layout = &matmul->layouts[matrix];
    int64_t elements = item * layout->batch_stride + column * layout->leading;
    return matmul->addresses[matrix] + (uint64_t)elements * element_bytes(layout->type);
}

static double number_at(const void *numbers, cudaDataType type, int64_t i) {
    if (type == CUDA_R_16F)
        return from_float16(((const uint16_t *)numbers)[i]);
    if (type == CUDA_R_16BF) {
        union {
            uint32_t bits;
            float number;
        } wide = {(uint32_t)((const uint16_t *)numbers)[i] << 16};
        return wide.number;
    }
    return type == CUDA_R_64F ? ((const double *)numbers)[i] : ((const float *)numbers)[i];
}

/* Reads one matrix of a batch into `dense`, which is column-major after the transposition. */
static bool fetch(const Matmul *matmul, int device, int matrix, int64_t item, double *dense) {
    const Layout *layout = &matmul->layouts[matrix];
    size_t bytes = (size_t)layout->rows * element_bytes(layout->type);
    void *column = allocate(bytes);
    bool fine = true;
    for (int64_t j = 0; j < layout->columns && fine; j++) {
        fine = read_device(device, column, column_address(matmul, matrix, item, j), bytes);
        for (int64_t i = 0; i < layout->rows; i++)
            dense[matmul->transposed[matrix] ? j + i * layout->columns : i + j * layout->rows] =
                number_at(column, layout->type, i);
    }
    free(column);
    return fine;
}

static bool store_column(const Matmul *matmul, int device, uint64_t address, const double *column) {
    const Layout *layout = &matmul->layouts[D];
    size_t rows = (size_t)layout->rows;
    float *narrow = allocate(rows * sizeof *narrow);
    for (size_t i = 0; i < rows; i++)
        narrow[i] = (float)column[i];
    const void *elements = layout->type == CUDA_R_64F ? (const void *)column : narrow;
    bool fine = write_device(device, address, elements, rows * element_bytes(layout->type));
    free(narrow);
    return fine;
}

/* D is poisoned first, so that an operand that overlaps it is seen to be wrong. */
static bool multiply(const Matmul *matmul, int device, int64_t item, double *const dense[]) {
    int64_t rows = extent(matmul, D, 0);
    int64_t columns = extent(matmul, D, 1);
    int64_t depth = extent(matmul, A, 1);
    bool fine = matmul->beta == 0 || fetch(matmul, device, C, item, dense[C]);
    for (int64_t j = 0; j < columns && fine; j++)
        fine = fill_device(device, column_address(matmul, D, item, j), POISON,
                           (size_t)rows * element_bytes(matmul->layouts[D].type));
    fine = fine && fetch(matmul, device, A, item, dense[A]) &&
           fetch(matmul, device, B, item, dense[B]);
    for (int64_t j = 0; j < columns && fine; j++) {
        double *sums = memset(dense[D], 0, (size_t)rows * sizeof *sums);
        for (int64_t k = 0; k < depth; k++)
            for (int64_t i = 0; i < rows; i++)
                sums[i] += dense[A][i + k * rows] * dense[B][k + j * depth];
        for (int64_t i = 0; i < rows; i++)
            sums[i] = matmul->alpha * sums[i] + matmul->beta * dense[C][i + j * rows];
        fine = store_column(matmul, device, column_address(matmul, D, item, j), sums);
    }
    return fine;
}

static bool run_matmul(void *data, int device) {
    const Matmul *matmul = data;
    double *dense[MATRICES];
    for (int matrix = A; matrix < MATRICES; matrix++)
        dense[matrix] = allocate((size_t)(extent(matmul, matrix, 0) * extent(matmul, matrix, 1)) *
                                 sizeof(double));
    bool fine = fill_device(device, matmul->workspace, POISON, matmul->workspace_bytes);
    for (int64_t item = 0; item < matmul->layouts[D].batch && fine; item++)
        fine = multiply(matmul, device, item, dense);
    for (int matrix = A; matrix < MATRICES; matrix++)
        free(dense[matrix]);
    counts.matmuls++;
    return fine;
}

static const char *find_unmet_need(const Matmul *matmul, const cublasLtMatmulAlgo_t *chosen) {
    Algorithm algorithm = {0};
    if (chosen)
        memcpy(&algorithm, chosen, sizeof algorithm);
    if (!algorithm.alignments[A])
        return "the algorithm is not from the heuristic";
    if (matmul->workspace_bytes < algorithm.workspace_bytes ||
        matmul->workspace % WORKSPACE_ALIGNMENT)
        return "the workspace is too small, or misaligned";
    for (int matrix = A; matrix < MATRICES; matrix++)
        if (!matmul->addresses[matrix] || matmul->addresses[matrix] % algorithm.alignments[matrix])
            return "a matrix is NULL, or less aligned than the preference said";
    return NULL;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t a_layout,
                              const void *b, cublasLtMatrixLayout_t b_layout, const void *beta,
                              const void *c, cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t *algorithm, void *workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
    ENTER_BLAS(NEEDS_CONTEXT);
    Matmul matmul = {
        .addresses = {(uintptr_t)a, (uintptr_t)b, (uintptr_t)c, (uintptr_t)d},
        .workspace = (uintptr_t)workspace,
        .workspace_bytes = workspace_bytes,
    };
    const cublasLtMatrixLayout_t layouts[] = {a_layout, b_layout, c_layout, d_layout};
    if (describe(handle, (Operation *)operation, layouts, &matmul))
        return CUBLAS_STATUS_INVALID_VALUE;
    const char *unmet = find_unmet_need(&matmul, algorithm);
    if (unmet)
        return reject(unmet);
    matmul.alpha = number_at(alpha, matmul.layouts[D].type, 0);
    matmul.beta = number_at(beta, matmul.layouts[D].type, 0);
    Work work = {run_matmul, duplicate(&matmul, sizeof matmul), sizeof matmul};
    return issue(stream, work) ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}
