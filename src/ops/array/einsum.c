/* Einstein summation: an equation of labelled axes, lowered to one `dot` for each pair of terms, in
 * a greedy order of contraction. */
#include "ops/array/array.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_TERMS = 64 };

/* A label is a position in this text. The axes under an ellipsis take the first ones, aligned on
 * the right, so that an implicit output is its labels in order. */
static const char label_names[] = "........ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
enum { LABEL_COUNT = sizeof label_names - 1 };

typedef uint64_t LabelSet;

/* An array with a label for each axis. */
typedef struct Term {
    Node *value;
    int rank;
    int labels[FRIT_MAX_RANK];
} Term;

typedef struct Equation {
    const OpCall *call;
    Term terms[MAX_TERMS];
    int count;
    Term output;
    int64_t extents[LABEL_COUNT];
} Equation;

static LabelSet only(int label) {
    return (LabelSet)1 << label;
}

static LabelSet labels_of(const Term *term) {
    LabelSet set = 0;
    for (int axis = 0; axis < term->rank; axis++)
        set |= only(term->labels[axis]);
    return set;
}

static bool append_label(const OpCall *call, Term *term, int label) {
    if (!call_check_rank(call, term->rank + 1))
        return false;
    term->labels[term->rank++] = label;
    return true;
}

/* ---- Reading the equation ---- */

/* Labels the axes of `term` by the text up to `end`, in which an ellipsis stands for `unnamed`. */
static bool read_term(const OpCall *call, const char *text, const char *end, int unnamed,
                      Term *term) {
    bool has_ellipsis = false;
    for (; text < end; text++) {
        const char *letter = strchr(label_names + FRIT_MAX_RANK, *text);
        if (!has_ellipsis && !strncmp(text, "...", 3)) {
            has_ellipsis = true;
            text += 2;
            for (int label = FRIT_MAX_RANK - unnamed; label < FRIT_MAX_RANK; label++)
                if (!append_label(call, term, label))
                    return false;
        } else if (letter) {
            if (!append_label(call, term, (int)(letter - label_names)))
                return false;
        } else if (*text != ' ') {
            bool printable = *text > ' ' && *text <= '~';
            return call_refuse(call, FRIT_ERROR_VALUE, "'%c' is out of place in the equation",
                               printable ? *text : '?');
        }
    }
    return true;
}

static bool read_operand(const OpCall *call, const char *text, const char *end, int i, Term *term) {
    Term named = {0};
    if (!read_term(call, text, end, 0, &named))
        return false;
    *term = (Term){.value = call->operands[i]};
    if (!read_term(call, text, end, node_rank(term->value) - named.rank, term))
        return false;
    if (term->rank != node_rank(term->value))
        return call_refuse(call, FRIT_ERROR_VALUE, "operand %d has %d axes, but %d labels", i,
                           node_rank(term->value), term->rank);
    return true;
}

static bool read_operands(Equation *equation, const char *text, const char *end) {
    const OpCall *call = equation->call;
    int64_t terms = 1;
    for (const char *at = text; at < end; at++)
        terms += *at == ',';
    if (terms != call->count)
        return call_refuse(call, FRIT_ERROR_VALUE, "the equation has %" PRId64 " operands, not %d",
                           terms, call->count);
    for (; equation->count < call->count; equation->count++) {
        const char *stop = equation->count + 1 < call->count ? strchr(text, ',') : end;
        if (!read_operand(call, text, stop, equation->count, &equation->terms[equation->count]))
            return false;
        text = stop + 1;
    }
    return true;
}

/* With no `text`, the output has the unnamed axes, then the letters that occur once. */
static bool read_output(Equation *equation, const char *text) {
    const OpCall *call = equation->call;
    Term *output = &equation->output;
    LabelSet seen = 0;
    LabelSet repeated = 0;
    for (const Term *term = equation->terms; term < equation->terms + equation->count; term++)
        for (int axis = 0; axis < term->rank; axis++) {
            repeated |= seen & only(term->labels[axis]);
            seen |= only(term->labels[axis]);
        }
    LabelSet unnamed = seen & all_axes(FRIT_MAX_RANK);
    if (!text) {
        for (int label = 0; label < LABEL_COUNT; label++)
            if (((unnamed | (seen & ~repeated)) & only(label)) &&
                !append_label(call, output, label))
                return false;
        return true;
    }
    if (!read_term(call, text, text + strlen(text), __builtin_popcountll(unnamed), output))
        return false;
    LabelSet kept = labels_of(output);
    return call_require(call, __builtin_popcountll(kept) == output->rank, FRIT_ERROR_VALUE,
                        "the output repeats a label") &&
           call_require(call, !(kept & ~seen), FRIT_ERROR_VALUE,
                        "the output has a label that no operand has") &&
           call_require(call, !(unnamed & ~kept), FRIT_ERROR_VALUE, "the output needs an ellipsis");
}

/* An extent of 1 is broadcast between operands, but not within one. */
static bool find_extents(Equation *equation) {
    for (int label = 0; label < LABEL_COUNT; label++)
        equation->extents[label] = 1;
    for (const Term *term = equation->terms; term < equation->terms + equation->count; term++) {
        int64_t own[LABEL_COUNT];
        LabelSet seen = 0;
        for (int axis = 0; axis < term->rank; axis++) {
            int label = term->labels[axis];
            int64_t extent = term->value->type.shape.dims[axis];
            bool repeats = (seen & only(label)) != 0;
            int64_t known = repeats ? own[label] : equation->extents[label];
            if (extent != known && (repeats || (extent != 1 && known != 1)))
                return call_refuse(equation->call, FRIT_ERROR_VALUE,
                                   "label '%c' has extents %" PRId64 " and %" PRId64,
                                   label_names[label], known, extent);
            seen |= only(label);
            own[label] = extent;
            if (extent != 1)
                equation->extents[label] = extent;
        }
    }
    return true;
}

static bool read_equation(Equation *equation, const char *text) {
    const char *arrow = strstr(text, "->");
    return read_operands(equation, text, arrow ? arrow : text + strlen(text)) &&
           read_output(equation, arrow ? arrow + 2 : NULL) && find_extents(equation);
}

/* ---- One term ---- */

/* The term's labels that are among `wanted`, added to those of `list`, which has room. */
static Term with_labels(Term list, const Term *term, LabelSet wanted) {
    for (int axis = 0; axis < term->rank; axis++)
        if (wanted & only(term->labels[axis]))
            list.labels[list.rank++] = term->labels[axis];
    return list;
}

static int axis_of(const Term *term, int label) {
    for (int axis = 0; axis < term->rank; axis++)
        if (term->labels[axis] == label)
            return axis;
    return -1;
}

static Shape shape_of(const Equation *equation, const Term *term) {
    Shape shape = {.rank = term->rank};
    for (int axis = 0; axis < term->rank; axis++)
        shape.dims[axis] = equation->extents[term->labels[axis]];
    return shape;
}

/* The term's array with an axis for each label of `order`, of extent 1 where it lacks the label. */
static Node *arranged(const Equation *equation, const Term *term, const Term *order) {
    int permutation[FRIT_MAX_RANK] = {0};
    Shape shape = shape_of(equation, order);
    for (int axis = 0, placed = 0; axis < order->rank; axis++) {
        int source = axis_of(term, order->labels[axis]);
        if (source < 0)
            shape.dims[axis] = 1;
        else
            permutation[placed++] = source;
    }
    return build_reshape(build_transpose(term->value, permutation), shape);
}

/* Replaces two axes of one label by their diagonal, as the last axis. */
static Term take_diagonal(const Term *term, int first, int second) {
    Term diagonal = {0};
    for (int axis = 0; axis < term->rank; axis++)
        if (axis != first && axis != second)
            diagonal.labels[diagonal.rank++] = term->labels[axis];
    int last = diagonal.rank++;
    diagonal.labels[last] = term->labels[first];
    Node *squares = frit_moveaxis(term->value, FRIT_AXES(first, second), FRIT_AXES(-2, -1));
    if (!squares)
        return diagonal;
    Shape shape = squares->type.shape;
    shape.rank--;
    Shape flat = shape;
    flat.dims[last] *= shape.dims[last];
    Spacing spacing = spacing_dense();
    spacing.step[last] += shape.dims[last];
    diagonal.value = build_slice(build_reshape(squares, flat), &spacing, shape);
    return diagonal;
}

/* The term in this type, with no axis of extent 1 and no label twice. */
static Term normalize(const Equation *equation, const Term *given, frit_dtype dtype) {
    Term term = {0};
    for (int axis = 0; axis < given->rank; axis++)
        if (given->value->type.shape.dims[axis] != 1)
            term.labels[term.rank++] = given->labels[axis];
    term.value =
        build_reshape(convert(equation->call, given->value, dtype), shape_of(equation, &term));
    for (int axis = 1; axis < term.rank; axis++) {
        int first = axis_of(&term, term.labels[axis]);
        if (first < axis) {
            term = take_diagonal(&term, first, axis);
            axis = 0;
        }
    }
    return term;
}

static Term sum_all_but(const Term *term, LabelSet kept) {
    AxisSet summed = 0;
    for (int axis = 0; axis < term->rank; axis++)
        summed |= (AxisSet) !(kept & only(term->labels[axis])) << axis;
    return with_labels((Term){.value = build_reduce(OP_ADD, term->value, summed)}, term, kept);
}

/* ---- Pairs of terms ---- */

/* The labels that outlive terms `i` and `j`. */
static LabelSet needed_after(const Equation *equation, int i, int j) {
    LabelSet needed = labels_of(&equation->output);
    for (int other = 0; other < equation->count; other++)
        if (other != i && other != j)
            needed |= labels_of(&equation->terms[other]);
    return needed;
}

static double elements_of(const Equation *equation, LabelSet labels) {
    double elements = 1;
    for (; labels; labels &= labels - 1)
        elements *= (double)equation->extents[__builtin_ctzll(labels)];
    return elements;
}

/* The pair whose product frees the most memory, of those whose product is within the limit on
 * rank. An outer product comes last: it costs little now, but makes every later step larger. */
static void choose_pair(const Equation *equation, int *first, int *second) {
    int best_class = 3;
    double least_growth = 0;
    for (int i = 0; i < equation->count; i++)
        for (int j = i + 1; j < equation->count; j++) {
            LabelSet a = labels_of(&equation->terms[i]);
            LabelSet b = labels_of(&equation->terms[j]);
            LabelSet kept = (a | b) & needed_after(equation, i, j);
            int class = __builtin_popcountll(kept) > FRIT_MAX_RANK ? 2 : !(a & b);
            double growth =
                elements_of(equation, kept) - elements_of(equation, a) - elements_of(equation, b);
            if (class < best_class || (class == best_class && growth < least_growth)) {
                best_class = class;
                least_growth = growth;
                *first = i;
                *second = j;
            }
        }
}

/* A matrix for each position along the labels of `batch`, with rows and columns in the order that
 * their labels have in `rows` and `columns`. */
static Node *as_matrices(const Equation *equation, const Term *term, const Term *batch,
                         const Term *rows, const Term *columns) {
    Term order = with_labels(with_labels(*batch, rows, ~0ULL), columns, ~0ULL);
    Shape shape = shape_of(equation, batch);
    if (shape.rank > FRIT_MAX_RANK - 2)
        shape = FRIT_SHAPE(shape_elements(&shape));
    shape.dims[shape.rank++] = (int64_t)elements_of(equation, labels_of(rows));
    shape.dims[shape.rank++] = (int64_t)elements_of(equation, labels_of(columns));
    return build_reshape(arranged(equation, term, &order), shape);
}

/* The product of two terms, summed over the labels that are not `kept`, which both have. */
static Term contract(const Equation *equation, const Term *a, const Term *b, LabelSet kept) {
    LabelSet shared = labels_of(a) & labels_of(b);
    Term batch = with_labels((Term){0}, a, shared & kept);
    Term inner = with_labels((Term){0}, a, ~kept);
    Term rows = with_labels((Term){0}, a, ~shared);
    Term columns = with_labels((Term){0}, b, ~shared);
    Term product = with_labels(batch, &rows, ~0ULL);
    for (int axis = 0; axis < columns.rank; axis++)
        if (!append_label(equation->call, &product, columns.labels[axis]))
            return (Term){0};
    if (inner.rank && (rows.rank || columns.rank)) {
        Node *matrices = build_dot(as_matrices(equation, a, &batch, &rows, &inner),
                                   as_matrices(equation, b, &batch, &inner, &columns));
        product.value = build_reshape(matrices, shape_of(equation, &product));
        return product;
    }
    product = with_labels(product, &inner, ~0ULL);
    product.value = frit_multiply(arranged(equation, a, &product), arranged(equation, b, &product));
    return sum_all_but(&product, kept);
}

frit_value *frit_einsum(const char *equation, frit_value *const *operands, int count) {
    OpCall call = call_begin("einsum", operands, count);
    Equation parsed = {.call = &call};
    if (!call_require(&call, equation != NULL, FRIT_ERROR_VALUE, "the equation is NULL") ||
        !call_require(&call, count <= MAX_TERMS, FRIT_ERROR_LIMIT,
                      "the operands are over the limit of 64") ||
        !read_equation(&parsed, equation))
        return NULL;

    /* Bools are counted as floats, which cannot wrap to zero, and the count cast back. */
    frit_dtype dtype = common_dtype(operands, count);
    Term *terms = parsed.terms;
    for (int i = 0; i < count; i++)
        terms[i] =
            normalize(&parsed, &terms[i], dtype == FRIT_BOOL ? FRIT_FLOAT64 : working_dtype(dtype));
    for (int i = 0; i < count; i++)
        terms[i] = sum_all_but(&terms[i], needed_after(&parsed, i, i));
    while (parsed.count > 1 && !call.graph->status) {
        int i = 0;
        int j = 1;
        choose_pair(&parsed, &i, &j);
        terms[i] = contract(&parsed, &terms[i], &terms[j], needed_after(&parsed, i, j));
        terms[j] = terms[--parsed.count];
    }
    if (call.graph->status)
        return NULL;
    return as_result(&call, build_cast(arranged(&parsed, terms, &parsed.output), dtype));
}
