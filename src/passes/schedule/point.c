#include "passes/schedule/point.h"

#include "ir/loop/index.h"
#include "passes/expand_math/expand_math.h"

Point point_at(Site site, Inst *const *position) {
    const Kernel *kernel = site.kernel;
    Point point = {site, NEW_ARRAY(site.f->arena, Inst *, kernel->body->inst_count)};
    for (int axis = 0; axis < kernel->rank; axis++)
        point.values[kernel->axes[axis]->id] = position[axis];
    return point;
}

Point point_in_kernel(const Kernel *kernel, Kernel *into, Inst *const *position) {
    return point_at((Site){.kernel = kernel, .f = into->body, .into = into}, position);
}

static Inst *rebuild_load(const Site *site, const Inst *load, Inst *const *operands) {
    Inst *index = index_plus(site->f, operands[1], load->number);
    Inst *guard = load_guard(load) ? operands[2] : NULL;
    if (site->into)
        return kernel_load(site->into, kernel_binding(site->kernel, load->operands[0])->buffer,
                           index, guard);
    return loop_load(site->f, load->dtype, operands[0], index, guard);
}

static Inst *rebuild(const Site *site, const Inst *inst, Inst *const *operands) {
    Function *f = site->f;
    switch (inst->kind) {
    case INST_CONSTANT:
        return loop_constant(f, inst->dtype, (Scalar)inst->number);
    case INST_PARAMETER:
        return site->into ? NULL : site->pointer(site->context, kernel_binding(site->kernel, inst));
    case INST_AFFINE:
        return index_sum(f, operands, inst->coefficients, inst->operand_count, inst->number);
    case INST_QUOTIENT:
        return index_quotient(f, operands[0], inst->number);
    case INST_REMAINDER:
        return index_remainder(f, operands[0], inst->number);
    case INST_LOAD:
        return rebuild_load(site, inst, operands);
    default:
        return site->into ? loop_apply(f, inst->op, inst->dtype, operands)
                          : expand_op(f, site->math_target, inst->op, inst->dtype, operands);
    }
}

Inst *point_value(Point *point, const Inst *body_value) {
    Inst **value = &point->values[body_value->id];
    if (!*value) {
        Inst **operands = NEW_ARRAY(point->site.f->arena, Inst *, body_value->operand_count);
        for (int i = 0; i < body_value->operand_count; i++)
            operands[i] = point_value(point, body_value->operands[i]);
        *value = rebuild(&point->site, body_value, operands);
    }
    return *value;
}

void point_prepare_stores(Point *point, Part part) {
    VEC_EACH (access, point->site.kernel->accesses)
        if (access->is_store && access->parts == part)
            point_value(point, access->value);
}

void point_store(Point *point, Part part) {
    const Kernel *kernel = point->site.kernel;
    point_prepare_stores(point, part);
    VEC_EACH (access, kernel->accesses) {
        if (access->is_store && access->parts == part) {
            Inst *pointer = point_value(point, access->pointer);
            Inst *index = point_value(point, access->index);
            loop_store(point->site.f, pointer, index, point_value(point, access->value));
        }
    }
}

void point_copy_stores(Point *point, Part part, Part as) {
    VEC_EACH (access, point->site.kernel->accesses) {
        if (access->is_store && access->parts == part) {
            Inst *index = point_value(point, access->index);
            kernel_store(point->site.into, as, access->buffer, index,
                         point_value(point, access->value));
        }
    }
}

Inst **point_terms(Point *point, int pass) {
    const Kernel *kernel = point->site.kernel;
    Inst **terms = NEW_ARRAY(point->site.f->arena, Inst *, kernel->reductions.count);
    for (int i = 0; i < kernel->reductions.count; i++)
        if (kernel_pass_of(kernel, &kernel->reductions.items[i]) == pass)
            terms[i] = point_value(point, kernel->reductions.items[i].term);
    if (pass == kernel_passes(kernel) - 1)
        point_store(point, PART_INNER);
    return terms;
}

void point_learn(Point *point, Inst *const *totals) {
    const Kernel *kernel = point->site.kernel;
    for (int i = 0; i < kernel->reductions.count; i++)
        point->values[kernel->reductions.items[i].result->id] = totals[i];
}

void point_finish(Point *point, Inst *const *totals) {
    point_learn(point, totals);
    point_store(point, PART_OUTER);
}
