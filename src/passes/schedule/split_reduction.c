#include "passes/schedule/split_reduction.h"

#include "base/integer.h"
#include "ir/loop/index.h"
#include "passes/schedule/point.h"

/* A half that is being built. */
typedef struct Half {
    Kernel *kernel;
    Function *f;
    Point point; /* the whole kernel's body, in this one's */
} Half;

static Half begin_half(const Kernel *whole, Kernel *kernel, Phase phase, Inst *const *position) {
    kernel->phase = phase;
    kernel->whole = whole;
    return (Half){kernel, kernel->body, point_in_kernel(whole, kernel, position)};
}

static void accumulate_totals(Half *half, BufferVec partials, bool come_in_runs) {
    Kernel *kernel = half->kernel;
    Function *f = half->f;
    Inst *result = kernel_offset(kernel, f, kernel->axes, ~kernel->reduced);
    if (come_in_runs)
        kernel->is_first_run = loop_parameter(f, FRIT_BOOL);
    for (int i = 0; i < partials.count; i++) {
        const Reduction *reduction = &kernel->whole->reductions.items[i];
        Inst *term = point_value(&half->point, reduction->term);
        Inst *factor = reduction->factor ? point_value(&half->point, reduction->factor) : NULL;
        Inst *total = kernel_reduce(kernel, reduction->combine, term, factor);
        if (come_in_runs) {
            kernel_modify(kernel, partials.items[i]);
            Inst *earlier = kernel_load(kernel, partials.items[i], result, NULL);
            total = loop_select(f, kernel->is_first_run, total,
                                loop_binary(f, reduction->combine, earlier, total));
        }
        kernel_store(kernel, PART_OUTER, partials.items[i], result, total);
    }
    point_copy_stores(&half->point, PART_INNER, PART_INNER);
}

static void accumulate_updates(Half *half, Buffer *partials) {
    Kernel *kernel = half->kernel;
    const Access *store = scatter_access(kernel->whole, true);
    Inst *index = point_value(&half->point, store->index);
    kernel->kind = KERNEL_SCATTER;
    kernel->scatter = (KernelScatter){partials, true};
    kernel_modify(kernel, partials);
    half->point.values[scatter_access(kernel->whole, false)->value->id] =
        kernel_load(kernel, partials, index, NULL);
    kernel_store(kernel, PART_INNER, partials, index, point_value(&half->point, store->value));
}

static Kernel *accumulating_kernel(Arena *arena, const Kernel *whole, BufferVec partials,
                                   bool come_in_runs) {
    Inst *position[MAX_AXES];
    Kernel *kernel =
        kernel_new(arena, whole->extents, whole->rank, whole->reduced, whole->ordered, position);
    Half half = begin_half(whole, kernel, PHASE_ACCUMULATE, position);
    if (whole->kind == KERNEL_SCATTER)
        accumulate_updates(&half, partials.items[0]);
    else
        accumulate_totals(&half, partials, come_in_runs);
    kernel_finish(kernel);
    return kernel;
}

/* The total over the shares. A sum starts from -0, so that it has the bits of its terms' sum. */
static Inst *combine_shares(Kernel *finish, Op combine, Inst *partial) {
    if (!finish->reduced)
        return partial;
    Inst *total = kernel_reduce(finish, combine, partial, NULL);
    if (combine == OP_ADD)
        finish->reductions.items[finish->reductions.count - 1].start = scatter_blank(total->dtype);
    return total;
}

static Inst *load_partial(Kernel *finish, Buffer *partials, Inst *share) {
    Inst *result = kernel_offset(finish, finish->body, finish->axes, ~finish->reduced);
    Inst *index = index_scale_add(finish->body, share, partials->type.shape.dims[1], result);
    return kernel_load(finish, partials, index, NULL);
}

static Part last_part(const Kernel *kernel) {
    return kernel->reduced ? PART_OUTER : PART_INNER;
}

static Kernel *finish_totals(Arena *arena, const Kernel *whole, BufferVec partials,
                             int64_t shares) {
    int64_t shape[MAX_AXES + 1];
    Inst *position[MAX_AXES + 1];
    for (int axis = 0; axis < whole->rank; axis++)
        shape[axis] = axis_in(whole->reduced, axis) ? 1 : whole->extents[axis];
    shape[whole->rank] = shares;
    Kernel *kernel = kernel_new(arena, shape, whole->rank + 1, 1U << whole->rank, 0, position);
    Half half = begin_half(whole, kernel, PHASE_FINISH, position);
    for (int i = 0; i < partials.count; i++) {
        const Reduction *reduction = &whole->reductions.items[i];
        Inst *partial = load_partial(kernel, partials.items[i], position[whole->rank]);
        half.point.values[reduction->result->id] =
            combine_shares(kernel, reduction->combine, partial);
    }
    point_copy_stores(&half.point, PART_OUTER, last_part(kernel));
    kernel_finish(kernel);
    return kernel;
}

/* An element whose total is blank keeps its bits, as one that no update reached must. Adding to it
 * would flush a subnormal. */
static Kernel *finish_updates(Arena *arena, const Kernel *whole, Buffer *partials, int64_t shares) {
    Buffer *array = whole->scatter.array;
    frit_dtype dtype = array->type.dtype;
    frit_dtype bits = dtype_with(KIND_UNSIGNED, dtype_size(dtype));
    Inst *position[2];
    Kernel *kernel = kernel_new(arena, (int64_t[]){shape_elements(&array->type.shape), shares}, 2,
                                1U << 1, 0, position);
    Function *f = kernel->body;
    kernel->phase = PHASE_FINISH;
    kernel->whole = whole;
    kernel_modify(kernel, array);
    Inst *blank = loop_constant(f, dtype, scatter_blank(dtype));
    Inst *total = combine_shares(kernel, OP_ADD,
                                 partials ? load_partial(kernel, partials, position[1]) : blank);
    Inst *is_blank =
        loop_binary(f, OP_EQ, loop_bitcast(f, total, bits), loop_bitcast(f, blank, bits));
    Inst *old = kernel_load(kernel, array, position[0], NULL);
    kernel_store(kernel, last_part(kernel), array, position[0],
                 loop_select(f, is_blank, old, loop_binary(f, OP_ADD, old, total)));
    kernel_finish(kernel);
    return kernel;
}

Kernel *scatter_finish_outline(Arena *arena, const Kernel *scatter) {
    return finish_updates(arena, scatter, NULL, 2);
}

static void add_partials(KernelList *list, BufferVec *partials, const Kernel *whole, Type row,
                         ShareLayout shares) {
    int64_t bytes = round_up((int64_t)type_bytes(&row), shares.alignment);
    Type type = {row.dtype, FRIT_SHAPE(shares.count, bytes / dtype_size(row.dtype))};
    Buffer *buffer = temporary_new(list, whole->nodes.items[0], type);
    buffer->share_bytes = bytes;
    (void)VEC_PUSH(list->arena, *partials, buffer);
}

SplitReduction split_reduction(KernelList *list, const Kernel *whole, ShareLayout shares) {
    BufferVec partials = {0};
    bool is_scatter = whole->kind == KERNEL_SCATTER;
    if (is_scatter)
        add_partials(list, &partials, whole, whole->scatter.array->type, shares);
    Shape results = FRIT_SHAPE(kernel_points(whole, ~whole->reduced));
    VEC_EACH (reduction, whole->reductions)
        add_partials(list, &partials, whole, (Type){reduction->result->dtype, results}, shares);
    return (SplitReduction){
        accumulating_kernel(list->arena, whole, partials, shares.come_in_runs),
        is_scatter ? finish_updates(list->arena, whole, partials.items[0], shares.count)
                   : finish_totals(list->arena, whole, partials, shares.count),
        partials};
}
