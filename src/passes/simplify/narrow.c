/* Precision narrowing. Weak floats (ops/promote.h) are traced in float64, and cast where they meet
 * a float32 model. This moves that cast toward their sources wherever the bits stay the same, so
 * that the model stores no float64 array and mostly does no such work.
 *
 * The cast passes through whatever only moves or chooses elements. It also passes through one
 * arithmetic op on operands that float32 holds exactly, as in `images / 255`: float64 has over
 * twice the digits, so rounding twice is the same as rounding once (Figueroa, "When is double
 * rounding innocuous?", 1995). */
#include "ir/graph/build.h"
#include "passes/simplify/rewrite.h"

#include <float.h>
#include <math.h>

/* Bounds on recursion: the ops that a cast passes through, and the nested selects that are
 * searched. */
enum { DEEPEST_PUSH = 16, DEEPEST_CHOICE = 3 };

static const Node *under_views(const Node *x) {
    for (int depth = 0; depth < DEEPEST_PUSH && op_is(x->op, CLASS_VIEW); depth++)
        x = x->operands[0];
    return x;
}

/* Whether float32 holds every element of `x`, which is of another type than float64. */
static bool fits_float32(const Node *x) {
    x = under_views(x);
    if (x->op == OP_IOTA)
        return x->type.shape.dims[x->iota.axis] <= 1 << FLT_MANT_DIG;
    return x->type.dtype == FRIT_FLOAT32 || dtype_size(x->type.dtype) <= 2;
}

/* The same for a float64. */
static bool is_exact(const Node *x, int choices) {
    Scalar filler = 0;
    if (node_is_filled(x, &filler)) {
        double number = scalar_to_double(FRIT_FLOAT64, filler);
        return number == 0 || (isnormal((float)number) && (double)(float)number == number);
    }
    x = under_views(x);
    if (x->op == OP_SELECT)
        return choices && is_exact(x->operands[1], choices - 1) &&
               is_exact(x->operands[2], choices - 1);
    return x->op == OP_CAST && fits_float32(x->operands[0]);
}

static bool passes_through(const Node *x) {
    switch (x->op) {
    case OP_NEG:
    case OP_ABS:
    case OP_SELECT:
        return true;
    case OP_SQRT:
        return is_exact(x->operands[0], DEEPEST_CHOICE);
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_DIV:
        return is_exact(x->operands[0], DEEPEST_CHOICE) && is_exact(x->operands[1], DEEPEST_CHOICE);
    case OP_CAST:
        return dtype_size(x->operands[0]->type.dtype) < 8 || fits_float32(x->operands[0]);
    default:
        return op_is(x->op, CLASS_VIEW) || op_is(x->op, CLASS_INDEXING);
    }
}

/* Whether the value is in memory anyway, or a view or gather of what is. The cast stops there, so
 * that for a batch of a float64 data set only the batch is cast. */
static bool is_stored(const Node *x) {
    x = under_views(x->op == OP_GATHER ? x->operands[0] : x);
    return !op_is(x->op, CLASS_ELEMENTWISE) && !op_is(x->op, CLASS_INDEXING) &&
           x->op != OP_CONSTANT && x->op != OP_IOTA;
}

static Node *cast(Simplifier *s, Node *x) {
    Node *plain = built(s, build_cast(x, FRIT_FLOAT32));
    if (plain == x)
        return x;
    return x->op == OP_CONSTANT ? as_constant(s, plain) : rewrite(s, plain, false);
}

static Node *narrow_from(Simplifier *s, Node *x, int depth);

static Node *push_through(Simplifier *s, const Node *x, int depth) {
    if (x->op == OP_CAST)
        return cast(s, x->operands[0]);
    Node **operands = NEW_ARRAY(s->arena, Node *, x->operand_count);
    for (int i = 0; i < x->operand_count; i++) {
        Node *operand = x->operands[i];
        operands[i] =
            operand->type.dtype == FRIT_FLOAT64 ? narrow_from(s, operand, depth + 1) : operand;
    }
    Node pattern = *x;
    pattern.type.dtype = FRIT_FLOAT32;
    pattern.operands = operands;
    return rewrite(s, &pattern, false);
}

/* The narrow form takes the place of `x`, so it is built where that is, which may be outside a
 * loop.
 */
static Node *narrow_from(Simplifier *s, Node *x, int depth) {
    if (is_stored(x))
        return cast(s, x);
    while (s->narrowed.count <= x->id)
        (void)VEC_PUSH(s->arena, s->narrowed, NULL);
    if (!s->narrowed.items[x->id]) {
        Scope *scope = s->simple->scope;
        s->simple->scope = (Scope *)x->scope;
        bool passes = depth < DEEPEST_PUSH && passes_through(x);
        Node *narrowed = passes ? push_through(s, x, depth) : cast(s, x);
        s->narrowed.items[x->id] = narrowed;
        s->simple->scope = scope;
    }
    return s->narrowed.items[x->id];
}

Node *narrow(Simplifier *s, Node *x) {
    return narrow_from(s, x, 0);
}
