#include "ir/graph/complex.h"

#include "ir/graph/formula.h"
#include "ir/graph/layout.h"

Node *build_complex(Node *re, Node *im) {
    if (!graph_of("complex", (Node *[]){re, im}, 2))
        return NULL;
    Type type = {dtype_complex(re->type.dtype), re->type.shape};
    return build_node(&(Node){.op = OP_COMPLEX}, type, (Node *[]){re, im}, 2);
}

/* A part of a filled array is filled too, so that a zero is known for one. Nothing else is seen
 * through, since a gradient may be asked for by any node. */
static Node *take_part(Op op, Node *z) {
    Type type = {dtype_real(z->type.dtype), z->type.shape};
    const Node *source = z->op == OP_BROADCAST ? z->operands[0] : z;
    Scalar value = 0;
    if (source->op == OP_CONSTANT && node_is_filled(source, &value))
        return build_filled(z->graph, type, op == OP_REAL ? value : 0);
    return build_node(&(Node){.op = op}, type, &z, 1);
}

Node *real_part(Node *z) {
    return z && node_is_complex(z) ? take_part(OP_REAL, z) : z;
}

Node *imag_part(Node *z) {
    return z && node_is_complex(z) ? take_part(OP_IMAG, z) : zeros_like(z);
}

Node *conjugate(Node *z) {
    return z && node_is_complex(z) ? build_complex(real_part(z), negate(imag_part(z))) : z;
}

Node *complex_cast(Node *x, frit_dtype dtype) {
    if (dtype == FRIT_BOOL)
        return either(build_cast(real_part(x), dtype), build_cast(imag_part(x), dtype));
    if (!dtype_is(dtype, KIND_COMPLEX))
        return graph_fail(x->graph, FRIT_ERROR_TYPE,
                          "%s cannot become %s, which has no imaginary part; take real() first",
                          type_text(&x->type).chars, frit_dtype_name(dtype));
    Node *re = build_cast(real_part(x), dtype_real(dtype));
    return build_complex(re, node_is_complex(x) ? build_cast(imag_part(x), dtype_real(dtype))
                                                : zeros_like(re));
}

/* The pattern's op, on real operands. */
static Node *on_parts(const Node *pattern, Node *const *operands) {
    Type type = pattern->type;
    type.dtype = op_has(pattern->op, OP_COMPARES)
                     ? FRIT_BOOL
                     : frit_value_dtype(operands[pattern->operand_count - 1]);
    return build_node(pattern, type, operands, pattern->operand_count);
}

/* The op on the real parts, and on the imaginary ones. A select's condition serves both. */
static Parts part_by_part(const Node *pattern) {
    Node *re[3] = {0};
    Node *im[3] = {0};
    for (int i = 0; i < pattern->operand_count; i++) {
        Node *x = pattern->operands[i];
        re[i] = real_part(x);
        im[i] = node_is_complex(x) ? imag_part(x) : x;
    }
    Node *first = on_parts(pattern, re);
    return (Parts){first, on_parts(pattern, im)};
}

/* A product of any kind, as four real ones. */
static Node *bilinear(const Node *pattern) {
    Parts a = parts_of(pattern->operands[0]);
    Parts b = parts_of(pattern->operands[1]);
    Node *re = on_parts(pattern, (Node *[]){a.re, b.re});
    re = subtract(re, on_parts(pattern, (Node *[]){a.im, b.im}));
    Node *im = on_parts(pattern, (Node *[]){a.re, b.im});
    return build_complex(re, add(im, on_parts(pattern, (Node *[]){a.im, b.re})));
}

/* Smith's algorithm (1962), which divides through by the divisor's larger part. Above 1 all is
 * halved first, so that no sum overflows. It is linear in the dividend, as a tangent needs. */
static Node *quotient(Parts a, Parts b) {
    Node *is_steep = less(absolute(b.re), absolute(b.im));
    Node *large = build_select(is_steep, b.im, b.re);
    Node *small = build_select(is_steep, b.re, b.im);
    Node *vanishes = both(is_zero(large), is_zero(small));
    Node *ratio = divide(small, build_select(vanishes, ones_like(large), large));
    Node *unit = build_select(less(ones_like(large), absolute(large)), build_like(large, 0.5),
                              ones_like(large));
    Node *across = multiply(ratio, unit);
    Node *size = add(multiply(large, unit), multiply(small, across));
    size = build_select(vanishes, zeros_like(size), size);
    Parts weight = {build_select(is_steep, across, unit), build_select(is_steep, unit, across)};
    Node *re = add(multiply(a.re, weight.re), multiply(a.im, weight.im));
    Node *im = subtract(multiply(a.im, weight.re), multiply(a.re, weight.im));
    re = divide(build_select(vanishes, a.re, re), size);
    return build_complex(re, divide(build_select(vanishes, a.im, im), size));
}

/* By a tree of pairs. */
static Node *product_along(const Node *pattern) {
    Node *z = pattern->operands[0];
    int64_t count = axes_elements(&z->type.shape, pattern->reduce.axes);
    if (!count)
        return build_filled(z->graph, pattern->type, op_identity(OP_MUL, z->type.dtype));
    for (z = as_matrix(z, pattern->reduce.axes); count > 1; count -= count / 2) {
        int64_t half = count / 2;
        Node *first = slice_along(z, 1, 0, half);
        Node *pairs = multiply(first, slice_along(z, 1, half, half));
        z = build_concat((Node *[]){pairs, slice_along(z, 1, count - 1, 1)}, count % 2 ? 2 : 1, 1);
    }
    return build_reshape(z, pattern->type.shape);
}

bool is_composed_for_complex(const Node *pattern) {
    const Node *z = pattern->operands[pattern->operand_count - 1];
    if (!node_is_complex(z) || !op_has(pattern->op, OP_EXTENDS))
        return false;
    for (int i = pattern->op == OP_SELECT; i < pattern->operand_count; i++)
        if (pattern->operands[i]->type.dtype != z->type.dtype)
            return false;
    switch (pattern->op) {
    case OP_REDUCE:
        return pattern->reduce.combine == OP_ADD || pattern->reduce.combine == OP_MUL;
    case OP_ALL_REDUCE:
        return pattern->collective.combine == OP_ADD;
    case OP_SELECT:
        return pattern->operands[0]->type.dtype == FRIT_BOOL;
    default:
        return true;
    }
}

Node *compose_complex(const Node *pattern) {
    Node *const *z = pattern->operands;
    if (complex_rules[pattern->op].name)
        return complex_function(pattern->op, z);
    if (pattern->op == OP_MUL || pattern->op == OP_DOT || pattern->op == OP_CONVOLVE)
        return bilinear(pattern);
    if (pattern->op == OP_REDUCE && pattern->reduce.combine == OP_MUL)
        return product_along(pattern);
    if (pattern->op == OP_DIV || pattern->op == OP_ABS) {
        Parts a = parts_of(z[0]);
        return pattern->op == OP_DIV ? quotient(a, parts_of(z[1]))
                                     : build_binary(OP_HYPOT, a.re, a.im);
    }
    Parts each = part_by_part(pattern);
    if (op_has(pattern->op, OP_COMPARES))
        return build_binary(pattern->op == OP_EQ ? OP_AND : OP_OR, each.re, each.im);
    return build_complex(each.re, each.im);
}
