/* The parts of a node's line that refer to nothing else in the graph. */
#include "base/integer.h"
#include "base/literal.h"
#include "files/files.h"
#include "ir/graph/complex.h"
#include "ir/graph/field.h"
#include "ops/composite.h"

#include <inttypes.h>
#include <string.h>

static Scalar scan_literal(Scanner *s, frit_dtype dtype) {
    Word word = scan_word(s, "an element");
    Scalar scalar = 0;
    if (!literal_parse(dtype, word.chars, &scalar))
        scan_fail(s, FRIT_ERROR_VALUE, "'%s' is not a value of %s", word.chars,
                  dtype_table[dtype].name);
    return scalar;
}

static void require_length(Scanner *s, const char *start, int64_t found, int64_t wanted) {
    s->token = start;
    if (found != wanted)
        scan_fail(s, FRIT_ERROR_VALUE, "the list needs a length of %" PRId64 ", not %" PRId64,
                  wanted, found);
}

/* The list grows as it is read, since the type may claim any size. */
const void *scan_elements(Scanner *s, const Type *type) {
    frit_dtype dtype = dtype_real(type->dtype);
    int parts = dtype == type->dtype ? 1 : 2;
    if (!type->shape.rank && parts == 1)
        return arena_copy(s->arena, &(Scalar){scan_literal(s, dtype)}, sizeof(Scalar));
    scan_mark(s, '[');
    const char *start = s->token;
    VEC(Scalar) elements = {0};
    while (scan_more(s, elements.count, ']'))
        (void)VEC_PUSH(s->arena, elements, scan_literal(s, dtype));
    require_length(s, start, elements.count, parts * shape_elements(&type->shape));
    size_t size = (size_t)dtype_size(dtype);
    for (int i = 0; i < elements.count; i++)
        memmove((char *)elements.items + (size_t)i * size, &elements.items[i], size);
    return elements.items;
}

static int64_t scan_number(Scanner *s, const Field *field) {
    int64_t most = field->size == sizeof(int) ? INT32_MAX : INT64_MAX;
    return scan_integer(s, "a whole number", -most - 1, most);
}

static void scan_numbers(Scanner *s, const Field *field, Node *node) {
    scan_mark(s, '[');
    const char *start = s->token;
    int length = field_length(field, node);
    int count = 0;
    for (; scan_more(s, count, ']'); count++) {
        int64_t number = scan_number(s, field);
        if (count < length)
            field_set(field, node, count, number);
    }
    require_length(s, start, count, length);
}

static AxisSet scan_axes(Scanner *s) {
    AxisSet axes = 0;
    scan_mark(s, '[');
    while (scan_more(s, axes, ']')) {
        int axis = (int)scan_integer(s, "an axis", 0, FRIT_MAX_RANK - 1);
        if (axis_in(axes, axis))
            scan_fail(s, FRIT_ERROR_VALUE, "axis %d is repeated", axis);
        axes |= 1U << axis;
    }
    return axes;
}

static int scan_choice(Scanner *s, const FieldChoice *choices) {
    for (const FieldChoice *choice = choices; choice->word; choice++)
        if (scan_accept_word(s, choice->word))
            return choice->number;
    Text words = {.arena = s->arena};
    for (const FieldChoice *choice = choices; choice->word; choice++)
        text_append(&words, "%s %s", choice == choices ? "one of" : ",", choice->word);
    scan_expected(s, words.chars);
}

static const CompositeRule *scan_rule(Scanner *s) {
#define RULE_ADDRESS(name) &name##_rule,
    static const CompositeRule *const rules[] = {COMPOSITE_RULES(RULE_ADDRESS)};
#undef RULE_ADDRESS
    for (int i = 0; i < COUNT_OF(rules); i++)
        if (scan_accept_word(s, rules[i]->name))
            return rules[i];
    for (Op op = 0; op < OP_COUNT; op++)
        if (complex_rules[op].name && scan_accept_word(s, complex_rules[op].name))
            return &complex_rules[op];
    scan_expected(s, "the name of a rule");
}

static void scan_field(Scanner *s, const Field *field, Node *node) {
    if (field->kind != FIELD_FLAG)
        scan_mark(s, '=');
    switch (field->kind) {
    case FIELD_FLAG:
        field_set(field, node, 0, true);
        break;
    case FIELD_NUMBER:
        field_set(field, node, 0, scan_number(s, field));
        break;
    case FIELD_CHOICE:
        field_set(field, node, 0, scan_choice(s, field->choices));
        break;
    case FIELD_AXES:
        field_set(field, node, 0, scan_axes(s));
        break;
    case FIELD_PER_AXIS:
    case FIELD_PER_SPATIAL_AXIS:
        scan_numbers(s, field, node);
        break;
    case FIELD_RULE:
        node->composite.rule = scan_rule(s);
        break;
    case FIELD_MESSAGE:
        *(const char **)field_in(field, node) = scan_string(s, "a message in quotes");
        break;
    case FIELD_CALLBACK:
        scan_fail(s, FRIT_ERROR_UNSUPPORTED, "a graph's text cannot hold a callback");
    }
}

/* Takes the name of one of the fields, if one is next, and gives its number; or else -1. */
static int accept_field(Scanner *s, const Field *fields) {
    for (int i = 0; fields[i].name; i++)
        if (scan_accept_word(s, fields[i].name))
            return i;
    return -1;
}

void scan_fields(Scanner *s, Node *node) {
    const Field *fields = fields_of(node->op);
    unsigned seen = 0;
    for (int i = 0; (i = accept_field(s, fields)) >= 0; seen |= 1U << i) {
        if (seen & 1U << i)
            scan_fail(s, FRIT_ERROR_VALUE, "'%s' is given twice", fields[i].name);
        scan_field(s, &fields[i], node);
    }
    for (int i = 0; fields[i].name; i++)
        if (!fields[i].is_optional && !(seen & 1U << i))
            scan_expected(s, arena_format(s->arena, "the %s's '%s'", op_table[node->op].name,
                                          fields[i].name));
}
