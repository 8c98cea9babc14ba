/* A routine as a kernel, whose points are the rows of its batch and the parts of each. */
#include "ir/routine/routine.h"
#include "passes/fuse/fusion.h"

/* Whether the node is one stretch of each row of another routine, as a packed result is. */
static bool is_stretch(const Node *node, int64_t rows) {
    const Node *whole = node->op == OP_SLICE ? node->operands[0] : NULL;
    if (!whole || !op_has(whole->op, OP_ROUTINE))
        return false;
    int last = node_rank(node) - 1;
    for (int axis = 0; axis <= last; axis++)
        if (node->spacing.step[axis] != 1)
            return false;
    return node_elements(node) == rows * node->type.shape.dims[last] &&
           node_elements(whole) == rows * whole->type.shape.dims[last];
}

/* A reshape or a stretch is read where it lies. `start` receives its place in the row. */
static const Node *find_operand(const Fusion *fusion, const Node *routine, int position,
                                int64_t *start) {
    const Node *x = routine->operands[position];
    if (x->op == OP_RESHAPE && !facts_of(fusion, x)->is_root)
        x = x->operands[0];
    if (facts_of(fusion, x)->is_root || !is_stretch(x, routine_rows(routine)))
        return x;
    *start = x->spacing.start[node_rank(x) - 1];
    return x->operands[0];
}

const Node *stored_operand(const Fusion *fusion, const Node *routine, int position) {
    return find_operand(fusion, routine, position, &(int64_t){0});
}

void push_routine(Fusion *fusion, const Node *routine) {
    int64_t shape[] = {routine_rows(routine), routine_call(routine).job.parts};
    Inst *position[2];
    Kernel *kernel = kernel_new(fusion->arena, shape, 2, 0, 0, position);
    kernel->kind = KERNEL_CALL;
    kernel->call.routine = routine;
    kernel_touch_row(kernel, facts_of(fusion, routine)->buffer, MODE_WRITE, position[0], shape[0]);
    for (int i = 0; i < routine->operand_count; i++) {
        const Node *stored = find_operand(fusion, routine, i, &kernel->call.starts[i]);
        Buffer *buffer = facts_of(fusion, stored)->buffer;
        if (routine_has_table_at(routine, i))
            kernel_touch(kernel, buffer, false);
        else
            kernel_touch_row(kernel, buffer, MODE_READ, position[0], shape[0]);
    }
    (void)VEC_PUSH(fusion->arena, kernel->nodes, (Node *)routine);
    kernel_finish(kernel);
    (void)VEC_PUSH(fusion->arena, fusion->list->kernels, kernel);
}
