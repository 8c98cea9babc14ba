/* A loop as kernels: one for each carry, which writes its first value unless it is there, and one
 * for the loop itself, which holds the body's own kernels. */
#include "ir/graph/region.h"
#include "passes/fuse/fuse.h"
#include "passes/fuse/fusion.h"

bool loop_reads_from_memory(const Node *loop, int position) {
    return !body_update(loop, position) &&
           (position >= LOOP_FIRST_VALUE || !loop->operands[position]->filler);
}

/* The loop touches the whole buffer, in no order that a scheduler could use. */
static void touch(Kernel *kernel, Buffer *buffer, bool writes) {
    if (buffer)
        kernel_touch(kernel, buffer, writes);
}

/* Gives the loop the buffers of its group's members, and temporaries for what nothing reads. */
static void find_buffers(Fusion *fusion, const Group *group, KernelLoop *loop) {
    const Node *node = group->anchor;
    const Graph *body = node->loop.body;
    VEC_EACH (member, group->members) {
        Buffer *buffer = facts_of(fusion, *member)->buffer;
        if ((*member)->op == OP_HISTORY)
            loop->histories[(*member)->history.output] = buffer;
        else if ((*member)->op == OP_RESULT && (*member)->result.position == LOOP_COUNTER)
            loop->steps = buffer;
        else if ((*member)->op == OP_RESULT)
            loop->inputs[(*member)->result.position] = buffer;
    }
    for (int position = 0; position < node->operand_count; position++) {
        const Node *operand = node->operands[position];
        if (loop_reads_from_memory(node, position))
            loop->inputs[position] = facts_of(fusion, operand)->buffer;
        else if (body_update(node, position) && !loop->inputs[position])
            loop->inputs[position] = temporary_new(fusion->list, operand, operand->type);
    }
    for (int i = 0; i < body->outputs.count; i++)
        if (!loop->histories[i])
            loop->histories[i] = temporary_new(fusion->list, node, history_type(node, i));
}

void push_loop(Fusion *fusion, const Group *group) {
    Arena *arena = fusion->arena;
    const Node *node = group->anchor;
    const Graph *body = node->loop.body;
    KernelLoop *loop = NEW(arena, KernelLoop);
    *loop = (KernelLoop){.body = fuse_body(arena, body),
                         .most_steps = most_loop_steps(node, node->operands[LOOP_COUNTER]),
                         .inputs = NEW_ARRAY(arena, Buffer *, node->operand_count),
                         .histories = NEW_ARRAY(arena, Buffer *, body->outputs.count),
                         .history_count = body->outputs.count};
    order_kernels(loop->body);
    find_buffers(fusion, group, loop);

    Kernel *kernel = kernel_new(arena, NULL, 0, 0, 0, NULL);
    kernel->kind = KERNEL_LOOP;
    kernel->loop = loop;
    (void)VEC_PUSH(arena, kernel->nodes, (Node *)node);
    facts_of(fusion, node)->noted_by = kernel;
    VEC_EACH (inner, loop->body->kernels)
        (*inner)->outer = kernel;
    for (int position = 0; position < node->operand_count; position++) {
        const Node *first = node->operands[position];
        if (body_update(node, position) && !is_modified_at(fusion, node, position))
            push_copy(fusion, group, first, loop->inputs[position]);
        touch(kernel, loop->inputs[position], body_update(node, position) != NULL);
    }
    for (int i = 0; i < loop->history_count; i++)
        touch(kernel, loop->histories[i], true);
    touch(kernel, loop->steps, true);
    kernel_finish(kernel);
    (void)VEC_PUSH(arena, fusion->list->kernels, kernel);
}
