/* A routine as a kernel, whose points are the rows of its batch and the parts of each. */
#include "ir/routine/routine.h"
#include "passes/fuse/fusion.h"

/* A reshape is read where its operand lies. */
const Node *stored_operand(const Fusion *fusion, const Node *routine, int position) {
    const Node *operand = routine->operands[position];
    bool is_view = operand->op == OP_RESHAPE && !facts_of(fusion, operand)->is_root;
    return is_view ? operand->operands[0] : operand;
}

void push_routine(Fusion *fusion, const Node *routine) {
    int64_t shape[] = {routine_rows(routine), routine_call(routine).job.parts};
    Inst *position[2];
    Kernel *kernel = kernel_new(fusion->arena, shape, 2, 0, 0, position);
    kernel->kind = KERNEL_CALL;
    kernel->routine = routine;
    kernel_touch_row(kernel, facts_of(fusion, routine)->buffer, MODE_WRITE, position[0], shape[0]);
    for (int i = 0; i < routine->operand_count; i++)
        kernel_touch_row(kernel, facts_of(fusion, stored_operand(fusion, routine, i))->buffer,
                         MODE_READ, position[0], shape[0]);
    (void)VEC_PUSH(fusion->arena, kernel->nodes, (Node *)routine);
    kernel_finish(kernel);
    (void)VEC_PUSH(fusion->arena, fusion->list->kernels, kernel);
}
