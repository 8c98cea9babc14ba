/* Building kernels, and the questions that schedulers ask of them. */
#include "ir/kernel/kernel.h"

#include "base/integer.h"
#include "ir/loop/index.h"

Buffer *buffer_new(KernelList *list, BufferKind kind, const Node *node) {
    Buffer *buffer = NEW(list->arena, Buffer);
    *buffer = (Buffer){.id = list->buffers.count,
                       .kind = kind,
                       .index = list->of_kind[kind].count,
                       .type = node->type,
                       .node = node};
    if (kind == BUFFER_INPUT || kind == BUFFER_CONSTANT)
        list->given_bytes += (double)type_bytes(&node->type);
    (void)VEC_PUSH(list->arena, list->buffers, buffer);
    (void)VEC_PUSH(list->arena, list->of_kind[kind], buffer);
    return buffer;
}

Buffer *temporary_new(KernelList *list, const Node *node, Type type) {
    Buffer *buffer = buffer_new(list, BUFFER_TEMPORARY, node);
    buffer->type = type;
    return buffer;
}

int table_position(const KernelList *list, const Buffer *buffer) {
    int position = buffer->index;
    for (BufferKind kind = 0; kind < buffer->kind; kind++)
        position += list->of_kind[kind].count;
    return position;
}

Kernel *kernel_new(Arena *arena, const int64_t *shape, int rank, AxisSet reduced, AxisSet ordered,
                   Inst **position) {
    Kernel *kernel = NEW(arena, Kernel);
    kernel->body = function_new(arena);
    for (int i = 0; i < rank; i++) {
        if (shape[i] == 1) {
            position[i] = index_constant(kernel->body, 0);
            continue;
        }
        int axis = kernel->rank++;
        kernel->extents[axis] = shape[i];
        kernel->reduced |= (AxisSet)axis_in(reduced, i) << axis;
        kernel->ordered |= (AxisSet)axis_in(ordered, i) << axis;
        kernel->axes[axis] = loop_index_parameter(kernel->body, (Range){0, shape[i] - 1});
        position[i] = kernel->axes[axis];
    }
    return kernel;
}

static Inst *add_binding(Kernel *kernel, Buffer *buffer, Mode mode) {
    VEC_EACH (binding, kernel->bindings)
        if (binding->buffer == buffer)
            return binding->pointer;
    Inst *pointer = loop_pointer_parameter(kernel->body, mode == MODE_READ);
    (void)VEC_PUSH(kernel->body->arena, kernel->bindings, (Binding){buffer, pointer, mode});
    return pointer;
}

const Binding *kernel_binding(const Kernel *kernel, const Inst *pointer) {
    const Binding *binding = kernel->bindings.items;
    while (binding->pointer != pointer)
        binding++;
    return binding;
}

void kernel_modify(Kernel *kernel, Buffer *buffer) {
    add_binding(kernel, buffer, MODE_MODIFY);
}

Inst *kernel_load(Kernel *kernel, Buffer *buffer, Inst *index, Inst *guard) {
    Inst *pointer = add_binding(kernel, buffer, MODE_READ);
    Inst *value = loop_load(kernel->body, buffer->type.dtype, pointer, index, guard);
    VEC_EACH (access, kernel->accesses)
        if (access->value == value && !access->is_store)
            return value;
    if (value->kind == INST_LOAD)
        (void)VEC_PUSH(
            kernel->body->arena, kernel->accesses,
            (Access){.buffer = buffer, .pointer = pointer, .index = index, .value = value});
    return value;
}

void kernel_store(Kernel *kernel, Part part, Buffer *buffer, Inst *index, Inst *value) {
    Access store = {buffer, add_binding(kernel, buffer, MODE_WRITE), index, value, part, true};
    (void)VEC_PUSH(kernel->body->arena, kernel->accesses, store);
}

static void touch_at(Kernel *kernel, Buffer *buffer, Mode mode, Inst *index) {
    Inst *value = loop_parameter(kernel->body, buffer->type.dtype);
    Inst *pointer = add_binding(kernel, buffer, mode);
    (void)VEC_PUSH(kernel->body->arena, kernel->accesses,
                   (Access){buffer, pointer, index, value, PART_INNER, mode != MODE_READ});
}

void kernel_touch(Kernel *kernel, Buffer *buffer, bool modifies) {
    touch_at(kernel, buffer, modifies ? MODE_MODIFY : MODE_READ,
             loop_index_parameter(kernel->body, (Range){0, INT64_MAX}));
}

void kernel_touch_row(Kernel *kernel, Buffer *buffer, Mode mode, Inst *row, int64_t rows) {
    int64_t length = shape_elements(&buffer->type.shape) / rows;
    Inst *anywhere = loop_index_parameter(kernel->body, (Range){0, length - 1});
    touch_at(kernel, buffer, mode, index_scale_add(kernel->body, row, length, anywhere));
}

Inst *kernel_reduce(Kernel *kernel, Op combine, Inst *term, Inst *factor) {
    Inst *result = loop_parameter(kernel->body, term->dtype);
    kernel->kind = factor ? KERNEL_DOT : KERNEL_REDUCE;
    (void)VEC_PUSH(kernel->body->arena, kernel->reductions,
                   (Reduction){combine, term, factor, result, op_identity(combine, term->dtype)});
    return result;
}

static void find_parts(Kernel *kernel) {
    unsigned char *parts = kernel->parts;
    VEC_EACH (access, kernel->accesses) {
        parts[access->index->id] |= access->parts;
        parts[access->value->id] |= access->parts;
    }
    VEC_EACH (reduction, kernel->reductions) {
        parts[reduction->term->id] |= PART_INNER;
        if (reduction->factor)
            parts[reduction->factor->id] |= PART_INNER;
    }
    const InstVec *insts = &kernel->body->body.insts;
    for (int at = insts->count - 1; at >= 0; at--) {
        const Inst *inst = insts->items[at];
        if (parts[inst->id] && kernel_follows_totals(kernel, inst))
            parts[inst->id] = PART_OUTER;
        for (int i = 0; i < inst->operand_count; i++)
            parts[inst->operands[i]->id] |= parts[inst->id];
    }

    int kept = 0;
    VEC_EACH (access, kernel->accesses) {
        if (!access->is_store)
            access->parts = parts[access->value->id];
        if (access->parts)
            kernel->accesses.items[kept++] = *access;
    }
    kernel->accesses.count = kept;
}

static void find_variation(Kernel *kernel) {
    for (int axis = 0; axis < kernel->rank; axis++)
        kernel->varies[kernel->axes[axis]->id] = 1U << axis;
    VEC_EACH (reduction, kernel->reductions)
        kernel->varies[reduction->result->id] = all_axes(kernel->rank) & ~kernel->reduced;
    VEC_EACH (inst, kernel->body->body.insts)
        for (int i = 0; i < (*inst)->operand_count; i++)
            kernel->varies[(*inst)->id] |= kernel->varies[(*inst)->operands[i]->id];
}

/* Sets `known_after` for the instructions from `at` on whose ids are below `end`, and returns the
 * place of the next. */
static int find_known_after(Kernel *kernel, int at, int end) {
    const InstVec *insts = &kernel->body->body.insts;
    for (; at < insts->count && insts->items[at]->id < end; at++) {
        const Inst *inst = insts->items[at];
        for (int i = 0; i < inst->operand_count; i++)
            kernel->known_after[inst->id] = (int)max64(kernel->known_after[inst->id],
                                                       kernel->known_after[inst->operands[i]->id]);
    }
    return at;
}

/* Each reduction goes in the earliest pass that can have its terms. */
static void find_passes(Kernel *kernel) {
    int at = 0;
    int last = 0;
    VEC_EACH (reduction, kernel->reductions) {
        at = find_known_after(kernel, at, reduction->result->id);
        int pass = kernel_pass_of(kernel, reduction);
        kernel->known_after[reduction->result->id] = pass + 1;
        last = (int)max64(last, pass);
    }
    find_known_after(kernel, at, kernel->body->inst_count);
    VEC_EACH (access, kernel->accesses)
        if (access->is_store && access->parts == PART_INNER)
            last = (int)max64(last, kernel->known_after[access->value->id]);
    if (last) {
        kernel->kind = KERNEL_MULTIPASS;
        kernel->passes = last + 1;
    }
}

void kernel_finish(Kernel *kernel) {
    Function *body = kernel->body;
    kernel->parts = NEW_ARRAY(body->arena, unsigned char, body->inst_count);
    kernel->varies = NEW_ARRAY(body->arena, AxisSet, body->inst_count);
    kernel->known_after = NEW_ARRAY(body->arena, int, body->inst_count);
    find_variation(kernel);
    find_passes(kernel);
    find_parts(kernel);
}

Kernel *kernel_copy(Arena *arena, Buffer *from, Buffer *to) {
    int64_t elements = shape_elements(&to->type.shape);
    Inst *index = NULL;
    Kernel *kernel = kernel_new(arena, &elements, 1, 0, 0, &index);
    kernel_store(kernel, PART_INNER, to, index, kernel_load(kernel, from, index, NULL));
    kernel_finish(kernel);
    return kernel;
}

const Access *scatter_access(const Kernel *scatter, bool is_store) {
    VEC_EACH (access, scatter->accesses)
        if (access->buffer == scatter->scatter.array && access->is_store == is_store)
            return access;
    return NULL;
}

int kernel_check_count(const Kernel *kernel) {
    int count = 0;
    VEC_EACH (binding, kernel->bindings)
        count += binding->buffer->kind == BUFFER_CHECK;
    return count;
}

int64_t kernel_points(const Kernel *kernel, AxisSet axes) {
    int64_t points = 1;
    for (int axis = 0; axis < kernel->rank; axis++)
        if (axis_in(axes, axis) && __builtin_mul_overflow(points, kernel->extents[axis], &points))
            return INT64_MAX; /* only a dot's domain can be so large */
    return points;
}

Inst *kernel_offset(const Kernel *kernel, Function *f, Inst *const *position, AxisSet axes) {
    int64_t extents[MAX_AXES];
    for (int axis = 0; axis < kernel->rank; axis++)
        extents[axis] = axis_in(axes, axis) ? kernel->extents[axis] : 1;
    return index_flatten(f, position, extents, kernel->rank);
}

int kernel_cost(const Kernel *kernel, Part parts) {
    int cost = 0;
    VEC_EACH (inst, kernel->body->body.insts)
        if ((*inst)->kind == INST_APPLY && (kernel->parts[(*inst)->id] & parts) &&
            kernel->varies[(*inst)->id])
            cost += inst_cost(*inst);
    return cost;
}

bool kernel_stride(const Kernel *kernel, const Inst *index, int axis, int64_t *stride) {
    const Inst *position = kernel->axes[axis];
    *stride = index_coefficient(index, position);
    if (index->kind != INST_AFFINE)
        return index == position || !axis_in(kernel->varies[index->id], axis);
    for (int i = 0; i < index->operand_count; i++)
        if (index->operands[i] != position && axis_in(kernel->varies[index->operands[i]->id], axis))
            return false;
    return true;
}

/* Whether the two axes enter the value, if at all directly, as the one index that they merge to. */
static bool sees_merged(const Kernel *kernel, const Inst *value, int axis) {
    return index_coefficient(value, kernel->axes[axis]) ==
           index_coefficient(value, kernel->axes[axis + 1]) * kernel->extents[axis + 1];
}

bool kernel_axes_merge(const Kernel *kernel, int axis) {
    if (axis_in(kernel->reduced, axis) != axis_in(kernel->reduced, axis + 1) ||
        axis_in(kernel->ordered, axis) != axis_in(kernel->ordered, axis + 1))
        return false;
    bool merge = true;
    VEC_EACH (access, kernel->accesses)
        merge &=
            sees_merged(kernel, access->index, axis) && sees_merged(kernel, access->value, axis);
    VEC_EACH (reduction, kernel->reductions)
        merge &= sees_merged(kernel, reduction->term, axis);
    VEC_EACH (inst, kernel->body->body.insts)
        if (kernel->parts[(*inst)->id] && (*inst)->kind != INST_AFFINE)
            for (int i = 0; i < (*inst)->operand_count; i++)
                merge &= sees_merged(kernel, (*inst)->operands[i], axis);
    return merge;
}

bool loop_is_parallel(const KernelLoop *loop) {
    VEC_EACH (output, loop->body->of_kind[BUFFER_OUTPUT])
        if ((*output)->replaces)
            return false;
    return !loop_may_end_early(loop) && !loop->steps && !loop->body->communicates;
}
