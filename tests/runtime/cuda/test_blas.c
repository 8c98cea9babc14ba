/* Matmul steps, in plans made by hand, against the definition of a product. */
#include "base/cuda_plan.h"
#include "common.h"

enum { BATCH = 2, ROWS = 3, COLUMNS = 5, DEPTH = 4, ROOM = 128 };

/* Both operands are constants, and the product is written straight to the result. */
static Program *matmul_program(const CudaMatmul *matmul, const double *numbers) {
    Program *program = program_new();
    Arena *arena = &program->arena;
    CudaPlan *plan = NEW(arena, CudaPlan);
    size_t size = frit_dtype_size(matmul->dtype);
    void *constant = arena_alloc(arena, ROOM, size);
    for (int i = 0; i < ROOM; i++)
        if (matmul->dtype == FRIT_FLOAT64)
            ((double *)constant)[i] = numbers[i];
        else
            ((float *)constant)[i] = (float)numbers[i];
    Type type = {matmul->dtype, FRIT_SHAPE(BATCH, ROWS, COLUMNS)};
    cr_assert(
        VEC_PUSH(arena, program->outputs, (ProgramOutput){type, -1, false}) &&
        VEC_PUSH(arena, program->executable.constants, (ProgramConstant){constant, ROOM * size}) &&
        VEC_PUSH(arena, plan->steps, (CudaStep){CUDA_STEP_MATMUL, .matmul = *matmul}));
    plan->architecture = 90;
    program->executable.array_count = program->result_count = 1;
    program->executable.cuda = plan;
    return program;
}

static CudaMatmul matmul_case(int bits) {
    frit_dtype dtype = bits & 1 ? FRIT_FLOAT64 : FRIT_FLOAT32;
    int64_t size = (int64_t)frit_dtype_size(dtype);
    return (CudaMatmul){dtype,
                        BATCH,
                        ROWS,
                        COLUMNS,
                        DEPTH,
                        .left = {1, bits & 2 ? size : 0, (bits & 4) != 0, 6, 25},
                        .right = {1, 64 * size, (bits & 8) != 0, 5, bits & 16 ? 0 : 32},
                        .product = {0, 0, false, COLUMNS, (int64_t)ROWS * COLUMNS}};
}

static double element(const double *numbers, const CudaMatmul *matmul, const CudaMatrix *matrix,
                      int batch, int row, int column) {
    int64_t first = matrix->offset / (int64_t)frit_dtype_size(matmul->dtype);
    return numbers[first + batch * matrix->batch_stride +
                   (matrix->transposed ? column * matrix->row_stride + row
                                       : row * matrix->row_stride + column)];
}

static void check_product(const frit_buffer *result, const CudaMatmul *m, const double *numbers) {
    union {
        float floats[ROOM];
        double doubles[ROOM];
    } found;
    MUST(frit_buffer_read(result, &found, frit_buffer_bytes(result)));
    for (int i = 0; i < BATCH * ROWS * COLUMNS; i++) {
        int batch = i / (ROWS * COLUMNS);
        double sum = 0;
        for (int k = 0; k < DEPTH; k++)
            sum += element(numbers, m, &m->left, batch, i / COLUMNS % ROWS, k) *
                   element(numbers, m, &m->right, batch, k, i % COLUMNS);
        cr_assert_eq(m->dtype == FRIT_FLOAT64 ? found.doubles[i] : found.floats[i], sum);
    }
}

Test(cuda_blas, every_layout_and_alignment) {
    double numbers[ROOM];
    for (int i = 0; i < ROOM; i++) /* the left operands have more bits than TF32 keeps */
        numbers[i] = i < 64 ? 10001 + 37 * i : i % 11 - 5;
    for (int bits = 0; bits < 32; bits++) {
        CudaMatmul matmul = matmul_case(bits);
        Program *program = matmul_program(&matmul, numbers);
        frit_buffer *results[2];
        for (int i = 0; i < 2; i++) /* the second is elsewhere, so the graph must follow */
            MUST(frit_program_run(program, NULL, 0, &results[i], 1));
        frit_program_free(program);
        for (int i = 0; i < 2; i++)
            check_product(results[i], &matmul, numbers);
        free_buffers(results, 2);
    }
    cr_expect_eq(standin_count("matmuls"), 64);
    cr_expect_eq(gpu_usage().in_use, 0);
    expect_no_faults();
}

Test(cuda_blas, a_library_that_does_not_start_is_an_error) {
    CudaMatmul matmul = matmul_case(0);
    Program *program = matmul_program(&matmul, (double[ROOM]){0});
    frit_buffer *result = NULL;
    standin_set("cublas", 0);
    EXPECT_ERROR(frit_program_run(program, NULL, 0, &result, 1), FRIT_ERROR_DEVICE, "cuBLASLt");
    standin_set("cublas", 1);
    MUST(frit_program_run(program, NULL, 0, &result, 1));
    frit_buffer_free(result);
    frit_program_free(program);
    expect_no_faults();
}
