#include "ir/graph/part.h"

#include "base/integer.h"
#include "ir/graph/formula.h"
#include "ir/graph/layout.h"

enum {
    PARTS_IN_WHOLE = 8,
    /* Touching one element costs as much as touching its cache line. So a column of [10000, 16] is
     * no small part, and nor is anything in a state vector of a few dozen elements. */
    LINE_ELEMENTS = 16,
};

bool is_small_part(int64_t elements, const Shape *whole) {
    return max64(elements, LINE_ELEMENTS) <= shape_elements(whole) / PARTS_IN_WHOLE;
}

/* How a scatter takes a part. */
typedef struct ScatterForm {
    int count;    /* of the axes that it indexes */
    Shape picked; /* of the part's own indices */
    Shape listed; /* of the scatter's: that, and then each range of several positions */
} ScatterForm;

static bool is_range(const Selection *part, int axis) {
    return !part->indices[axis] && part->shape.dims[axis] > 1;
}

/* False if the updates would have too many axes. */
static bool find_form(const Selection *part, const Shape *whole, ScatterForm *form) {
    *form = (ScatterForm){0};
    for (int axis = 0; axis < whole->rank; axis++) {
        if (part->indices[axis])
            form->picked = part->indices[axis]->type.shape;
        if (part->indices[axis] || part->shape.dims[axis] != whole->dims[axis] ||
            part->spacing.start[axis])
            form->count = axis + 1;
    }
    int room = FRIT_MAX_RANK - (whole->rank - form->count);
    form->listed = form->picked;
    for (int axis = 0; axis < form->count; axis++) {
        if (!is_range(part, axis))
            continue;
        if (form->listed.rank >= room)
            return false;
        form->listed.dims[form->listed.rank++] = part->shape.dims[axis];
    }
    return form->count && form->listed.rank <= room;
}

bool suits_scatter(const Selection *part, const Shape *whole) {
    ScatterForm form;
    if (!shape_elements(&part->shape) || !find_form(part, whole, &form))
        return false;
    /* The part as runs of adjacent elements. Those that several indices pick go one at a time. */
    int last = form.count - 1;
    int64_t run = axes_elements(whole, ~all_axes(form.count));
    double runs = (double)shape_elements(&form.picked);
    bool last_is_run = runs <= 1 && is_range(part, last) && part->spacing.step[last] == 1;
    for (int axis = 0; axis < form.count; axis++) {
        if (axis == last && last_is_run)
            run *= part->shape.dims[axis];
        else if (is_range(part, axis))
            runs *= (double)part->shape.dims[axis];
    }
    double touched = runs * (double)max64(run, LINE_ELEMENTS);
    return runs > 0 && touched <= (double)MAX_ELEMENTS && is_small_part((int64_t)touched, whole);
}

/* The positions that the part has on one axis of `x`, along an axis of `listed`. */
static Node *build_range(Node *x, const Selection *part, int axis, Shape listed, int along) {
    Type type = {FRIT_INT64, listed};
    type.shape.dims[along] = x->type.shape.dims[axis];
    Spacing spacing = spacing_dense();
    spacing.start[along] = part->spacing.start[axis];
    spacing.step[along] = part->spacing.step[axis];
    return build_slice(build_iota(x->graph, type, along), &spacing, listed);
}

Node *scatter_part(Op combine, Node *x, const Selection *part, Node *values) {
    if (!x)
        return NULL;
    ScatterForm form;
    find_form(part, &x->type.shape, &form);
    Node *indices[FRIT_MAX_RANK] = {0};
    for (int axis = 0, along = form.picked.rank; axis < form.count; axis++) {
        if (part->indices[axis])
            indices[axis] = spread(part->indices[axis], form.listed, ~all_axes(form.picked.rank));
        else if (is_range(part, axis))
            indices[axis] = build_range(x, part, axis, form.listed, along++);
        else
            indices[axis] = build_filled(x->graph, (Type){FRIT_INT64, form.listed},
                                         (Scalar)part->spacing.start[axis]);
    }
    Shape updates = form.listed;
    for (int axis = form.count; axis < node_rank(x); axis++)
        updates.dims[updates.rank++] = x->type.shape.dims[axis];
    return build_scatter(combine, x, build_reshape(values, updates), indices, form.count);
}

bool has_distinct_places(const Node *scatter) {
    AxisSet ranged = 0;
    for (int i = 2; i < scatter->operand_count; i++) {
        const Node *index = scatter->operands[i];
        const Node *iota = index->op == OP_SLICE ? index->operands[0] : index;
        if (iota->op == OP_IOTA &&
            iota->type.shape.dims[iota->iota.axis] <= scatter->type.shape.dims[i - 2])
            ranged |= 1U << iota->iota.axis;
    }
    return axes_elements(&scatter->operands[2]->type.shape, ~ranged) <= 1;
}
