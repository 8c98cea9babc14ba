/* Sums of cotangents, in which reading a small part of an array costs no pass over the array.
 *
 * The cotangent that such a read gives is sparse: a scatter into zeros, a pad with zeros, or for
 * `x[:, i]` and `x[i, :8]` the first under a transpose or the second. Adding it to another becomes
 * a scatter into that other. */
#include "ir/graph/formula.h"
#include "ir/graph/layout.h"
#include "ir/graph/part.h"
#include "passes/autodiff/autodiff.h"

enum { MOST_LINKS = 64 }; /* of a chain: to look at no more keeps the time linear */

/* A value, and where it lies in an array that is otherwise zero. */
typedef struct Embedding {
    Node *value;
    Selection part;
    int axes[FRIT_MAX_RANK]; /* of the array, for each of the value's; or -1 for one of extent 1 */
} Embedding;

/* Looks under a reshape, if it only adds or drops axes of extent 1. */
static void pass_reshape(Embedding *e) {
    const Shape *outer = &e->value->type.shape;
    Embedding inner = {e->value->operands[0], e->part, {0}};
    for (int axis = 0, next = 0; axis < node_rank(inner.value); axis++) {
        int64_t extent = inner.value->type.shape.dims[axis];
        while (extent != 1 && next < outer->rank && outer->dims[next] == 1)
            next++;
        if (extent != 1 && (next == outer->rank || outer->dims[next] != extent))
            return;
        inner.axes[axis] = extent == 1 ? -1 : e->axes[next++];
    }
    *e = inner;
}

static void pass_transpose(Embedding *e) {
    Embedding outer = *e;
    for (int axis = 0; axis < node_rank(outer.value); axis++)
        e->axes[outer.value->transpose.permutation[axis]] = outer.axes[axis];
    e->value = outer.value->operands[0];
}

static Embedding unpadded(Node *x) {
    Embedding e = {
        x, {.spacing = spacing_dense(), .shape = x->type.shape}, {0, 1, 2, 3, 4, 5, 6, 7}};
    if (x->op == OP_PAD && is_zeros(x->operands[1])) {
        e.value = x->operands[0];
        e.part = (Selection){.spacing = x->spacing, .shape = e.value->type.shape};
    }
    return e;
}

static bool adds_updates(const Node *node) {
    return node->op == OP_SCATTER && node->scatter.combine == OP_ADD;
}

/* The part of the array that a scatter, of the shape of the embedded value, adds to. False if
 * scatter_part should not or cannot take it. */
static bool find_part(const Embedding *e, const Node *scatter, const Shape *whole,
                      Selection *part) {
    int count = scatter->operand_count - 2;
    bool is_indexed = false;
    *part = e->part;
    for (int axis = 0, previous = -1; axis < node_rank(scatter); axis++) {
        int outer = e->axes[axis];
        if (scatter->type.shape.dims[axis] == 1)
            continue;
        if (axis < count) {
            is_indexed = true;
            if (part->shape.dims[outer] != whole->dims[outer] || part->spacing.start[outer])
                return false;
            part->indices[outer] = scatter->operands[2 + axis];
        } else {
            if (outer < previous)
                return false;
            previous = outer;
        }
    }
    return (is_indexed || node_elements(scatter->operands[2]) == 1) && suits_scatter(part, whole);
}

/* Several reads through one view give a chain of scatters under it, which may start from another
 * view. This and the next two give NULL unless the term is sparse. */
static Node *add_embedded_scatters(Node *sum, Embedding e) {
    const Shape *whole = &sum->type.shape;
    const Node *first = sum;
    for (int looked = 0; sum && looked < MOST_LINKS; looked++) {
        const Node *link = e.value;
        Selection part;
        if (is_zeros(link))
            return sum == first ? NULL : sum;
        if (link->op == OP_RESHAPE) {
            pass_reshape(&e);
        } else if (link->op == OP_TRANSPOSE) {
            pass_transpose(&e);
        } else if (adds_updates(link) && find_part(&e, link, whole, &part)) {
            sum = scatter_part(OP_ADD, sum, &part, link->operands[1]);
            e.value = link->operands[0];
        }
        if (e.value == link)
            break;
    }
    return NULL;
}

static Node *add_view_of_sparse(Node *sum, Node *term) {
    Embedding padded = unpadded(term);
    if (!node_elements(padded.value))
        return sum;
    Node *scattered = add_embedded_scatters(sum, padded);
    if (!scattered && suits_scatter(&padded.part, &term->type.shape))
        scattered = scatter_part(OP_ADD, sum, &padded.part, padded.value);
    return scattered;
}

/* The term may be a sum of such already. */
static Node *add_sparse(Node *sum, Node *term) {
    const Node *links[MOST_LINKS];
    int count = 0;
    for (; adds_updates(term) && count < MOST_LINKS; term = term->operands[0])
        links[count++] = term;
    if (!count || !is_zeros(term))
        sum = add_view_of_sparse(sum, term);
    while (sum && count) {
        const Node *link = links[--count];
        sum = build_scatter(OP_ADD, sum, link->operands[1], link->operands + 2,
                            link->operand_count - 2);
    }
    return sum;
}

Node *cotangent_part(Op op, Node *cotangent) {
    if (!cotangent || cotangent->op != OP_COMPLEX)
        return op == OP_REAL ? real_part(cotangent) : imag_part(cotangent);
    Node *part = cotangent->operands[op == OP_IMAG];
    const Node *source = part->op == OP_BROADCAST ? part->operands[0] : part;
    return source->op == OP_CONSTANT && is_zeros(source) ? NULL : part;
}

/* Each read of one part gives a cotangent whose other part is zero, and is not worth adding. */
static Node *add_parts(Node *a, Node *b) {
    Node *re = tangent_add(cotangent_part(OP_REAL, a), cotangent_part(OP_REAL, b));
    Node *im = tangent_add(cotangent_part(OP_IMAG, a), cotangent_part(OP_IMAG, b));
    if (!re && !im)
        return a;
    return build_complex(re ? re : zeros_like(im), im ? im : zeros_like(re));
}

Node *cotangent_add(Node *sum, Node *term) {
    Node *scattered = sum && term ? add_sparse(sum, term) : NULL;
    if (sum && term && !scattered)
        scattered = add_sparse(term, sum);
    if (sum && term && !scattered && node_is_complex(sum))
        return add_parts(sum, term);
    return scattered ? scattered : tangent_add(sum, term);
}
