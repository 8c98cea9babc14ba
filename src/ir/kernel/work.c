/* The arithmetic and the memory traffic of a kernel, as reports count them. */
#include "ir/kernel/kernel.h"

#include <math.h>

static bool is_float_arithmetic(const Inst *inst) {
    return inst->kind == INST_APPLY && dtype_is(inst->dtype, KIND_FLOAT) && inst->op != OP_SELECT &&
           inst->op != OP_CAST && inst->op != OP_BITCAST;
}

double kernel_flops(const Kernel *kernel) {
    double flops = 0;
    VEC_EACH (inst, kernel->body->body.insts)
        if (kernel->parts[(*inst)->id] && is_float_arithmetic(*inst))
            flops += (double)kernel_points(kernel, kernel->varies[(*inst)->id]);
    double terms = (double)kernel_points(kernel, all_axes(kernel->rank));
    VEC_EACH (reduction, kernel->reductions)
        if (dtype_is(reduction->term->dtype, KIND_FLOAT))
            flops += reduction->factor ? 2 * terms : terms;
    return flops;
}

double kernel_access_bytes(const Kernel *kernel, const Access *access) {
    double whole = (double)type_bytes(&access->buffer->type);
    double points = (double)kernel_points(kernel, kernel->varies[access->index->id]);
    return kernel->kind == KERNEL_CALL ? whole
                                       : fmin(points * dtype_size(access->value->dtype), whole);
}

double kernel_bytes_of(const Kernel *kernel, const Buffer *buffer, bool written) {
    double whole = (double)type_bytes(&buffer->type);
    double bytes = 0;
    bool is_bound = false;
    VEC_EACH (access, kernel->accesses) {
        is_bound |= access->buffer == buffer;
        if (access->buffer == buffer && access->is_store == written)
            bytes += kernel_access_bytes(kernel, access);
    }
    return is_bound && !buffer->share_bytes && !kernel_is_control(kernel) ? fmin(bytes, whole)
                                                                          : whole;
}

double kernel_bytes(const Kernel *kernel) {
    double bytes = 0;
    if (kernel->kind == KERNEL_LOOP)
        return 0;
    if (kernel->kind == KERNEL_EXCHANGE)
        return (double)type_bytes(&kernel->exchange->message->type);
    VEC_EACH (binding, kernel->bindings)
        bytes += kernel_bytes_of(kernel, binding->buffer, false) +
                 kernel_bytes_of(kernel, binding->buffer, true);
    return bytes;
}
