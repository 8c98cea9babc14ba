/* Recognises the dots that cuBLASLt should do: large ones, on operands that are plain matrices. */
#include "base/integer.h"
#include "passes/schedule/gpu/lower.h"

/* Whether the batch axes step through the operand as one axis would. */
static bool find_batch_stride(const Kernel *kernel, const Inst *index, int64_t *stride) {
    int64_t inner = 1;
    *stride = 0;
    for (int axis = kernel->rank - 4; axis >= 0; inner *= kernel->extents[axis--]) {
        int64_t step = 0;
        if (!kernel_stride(kernel, index, axis, &step) || step < 0)
            return false;
        if (inner == 1)
            *stride = step;
        if (step != *stride * inner)
            return false;
    }
    return true;
}

/* The buffer in which the operand is a matrix with these axes, or NULL. */
static Buffer *find_matrix(const Kernel *kernel, const Inst *operand, int row_axis, int column_axis,
                           CudaMatrix *matrix) {
    VEC_EACH (load, kernel->accesses) {
        if (load->is_store || load->value != operand)
            continue;
        int64_t down = 0;
        int64_t across = 0;
        if (load_guard(operand) || !kernel_stride(kernel, load->index, row_axis, &down) ||
            !kernel_stride(kernel, load->index, column_axis, &across) ||
            !find_batch_stride(kernel, load->index, &matrix->batch_stride))
            return NULL;
        matrix->offset = operand->number * dtype_size(operand->dtype);
        matrix->transposed = across != 1;
        matrix->row_stride = matrix->transposed ? across : down;
        int64_t row_length = kernel->extents[matrix->transposed ? row_axis : column_axis];
        bool is_plain = (down == 1 || across == 1) && matrix->row_stride >= row_length &&
                        matrix->row_stride <= INT32_MAX;
        return is_plain ? load->buffer : NULL;
    }
    return NULL;
}

static bool is_large(const GpuTarget *target, const CudaMatmul *m) {
    double flops = 2.0 * (double)m->batch * (double)m->rows * (double)m->columns * (double)m->depth;
    return flops >= target->library_flops &&
           min64(m->rows, min64(m->columns, m->depth)) >= target->library_side &&
           max64(max64(m->batch, m->rows), max64(m->columns, m->depth)) <= INT32_MAX;
}

/* Operands of 16 bits have one type, and their sums are float32. bfloat16 came with Ampere. */
static bool takes_types(const GpuTarget *target, frit_dtype left, frit_dtype right) {
    enum { AMPERE = 80 };
    return dtype_is(left, KIND_FLOAT) && left == right &&
           (left != FRIT_BFLOAT16 || target->architecture >= AMPERE);
}

bool suits_library(const GpuTarget *target, GpuStep *step, Buffer *operands[2]) {
    const Kernel *kernel = step->kernel;
    const Reduction *dot = kernel->reductions.items;
    int row = row_axis(kernel);
    int column = column_axis(kernel);
    int depth = depth_axis(kernel);
    const Inst *left = before_widening(dot->term);
    const Inst *right = before_widening(dot->factor);
    CudaMatmul *m = &step->matmul;
    *m = (CudaMatmul){.dtype = left->dtype,
                      .batch = kernel_points(kernel, all_axes(row)),
                      .rows = kernel->extents[row],
                      .columns = kernel->extents[column],
                      .depth = kernel->extents[depth]};
    m->product = (CudaMatrix){.row_stride = m->columns, .batch_stride = m->rows * m->columns};
    operands[0] = find_matrix(kernel, left, row, depth, &m->left);
    operands[1] = find_matrix(kernel, right, depth, column, &m->right);
    return takes_types(target, left->dtype, right->dtype) && is_large(target, m) && operands[0] &&
           operands[1] && target->has_library();
}
