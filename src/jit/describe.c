/* Copies into a program what the runtime needs to know of it. */
#include "base/system/file.h"
#include "jit/compilation.h"

static ArgumentUse use_of(const GraphInput *input) {
    if (input->update)
        return ARGUMENT_UPDATED;
    return input->donated ? ARGUMENT_DONATED : ARGUMENT_READ;
}

static ProgramCheck check_of(Compilation *c, const Node *check) {
    Location location = check->location;
    if (c->options.is_ahead_of_time && location.file)
        location.file = base_name(location.file); /* a library does not show its author's folders */
    const char *message =
        arena_format(&c->arena, "%s%s", check->check.message, location_suffix(&location).chars);
    return (ProgramCheck){check->check.status, keep_string(c, message)};
}

static bool has_dynamic_work(const KernelList *list) {
    VEC_EACH (kernel, list->kernels) {
        const KernelLoop *loop = (*kernel)->loop;
        if ((*kernel)->kind == KERNEL_LOOP &&
            (loop_may_end_early(loop) || has_dynamic_work(loop->body)))
            return true;
    }
    return false;
}

/* Whether a result is a weakly typed float, which promotes as a host number does when it is passed
 * to the next call. An exported library has no handles that could say so. */
static bool is_weak_result(const Compilation *c, const Buffer *output) {
    const NodeVec *results = &c->graph->outputs;
    return !c->options.is_ahead_of_time && output->index < results->count &&
           dtype_holds_weak(results->items[output->index]->type.dtype) &&
           frit_value_is_weak(results->items[output->index]);
}

void describe_program(Compilation *c) {
    Program *program = c->program;
    Arena *arena = &program->arena;
    const BufferVec *buffers = c->kernels->of_kind;
    VEC_EACH (input, c->signature->inputs)
        (void)VEC_PUSH(arena, program->arguments,
                       (ProgramArgument){input->node->type, use_of(input)});
    VEC_EACH (output, buffers[BUFFER_OUTPUT]) {
        int replaces = (*output)->replaces ? (*output)->replaces->index : -1;
        const NodeVec *results = &c->signature->outputs;
        Type type = (*output)->index < results->count ? results->items[(*output)->index]->type
                                                      : program->arguments.items[replaces].type;
        (void)VEC_PUSH(arena, program->outputs,
                       (ProgramOutput){type, replaces, is_weak_result(c, *output)});
    }
    VEC_EACH (constant, buffers[BUFFER_CONSTANT]) {
        const Node *node = (*constant)->node;
        size_t bytes = type_bytes(&node->type);
        const void *data = node->constant.data;
        if (node->constant.block)
            (void)arena_share(arena, node->constant.block);
        else
            data = keep(c, data, bytes);
        (void)VEC_PUSH(arena, program->executable.constants, (ProgramConstant){data, bytes});
    }
    VEC_EACH (check, buffers[BUFFER_CHECK])
        (void)VEC_PUSH(arena, program->executable.checks, check_of(c, (*check)->node));

    program->executable.array_count = program->arguments.count + program->outputs.count;
    program->result_count = c->simple->outputs.count;
    program->has_dynamic_work = has_dynamic_work(c->kernels) || c->kernels->communicates;
    program->executable.launch.flush_subnormals = c->options.flush_subnormals;
    program->target = keep_string(c, c->options.target_name);
}

void set_workspace(Compilation *c, int64_t bytes) {
    Program *program = c->program;
    program->peak_bytes = program->executable.workspace_bytes = (size_t)bytes;
    VEC_EACH (buffer, c->kernels->buffers)
        if ((*buffer)->kind <= BUFFER_CONSTANT && !(*buffer)->replaces)
            program->peak_bytes += type_bytes(&(*buffer)->type);
}

void report_memory(const Compilation *c, Text *text) {
    text_append(text, "peak memory %zu bytes, of which workspace %zu\n", c->program->peak_bytes,
                c->program->executable.workspace_bytes);
}
