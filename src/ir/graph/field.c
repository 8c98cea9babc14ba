#include "ir/graph/field.h"

#include "base/integer.h"
#include "ir/graph/convolution.h"

#include <string.h>

static const Choice reductions[] = {
    {"add", OP_ADD}, {"mul", OP_MUL}, {"max", OP_MAX}, {"min", OP_MIN}, {0}};
static const Choice scatters[] = {{"add", OP_ADD}, {"set", OP_SELECT}, {0}};
static const Choice roles[] = {
    {"image", ROLE_IMAGE}, {"filter", ROLE_FILTER}, {"response", ROLE_RESPONSE}, {0}};
static const Choice statuses[] = {
    {"value", FRIT_ERROR_VALUE},
    {"type", FRIT_ERROR_TYPE},
    {"index", FRIT_ERROR_INDEX},
    {"overflow", FRIT_ERROR_OVERFLOW},
    {"memory", FRIT_ERROR_MEMORY},
    {"limit", FRIT_ERROR_LIMIT},
    {"unsupported", FRIT_ERROR_UNSUPPORTED},
    {"cancelled", FRIT_ERROR_CANCELLED},
    {"internal", FRIT_ERROR_INTERNAL},
    {"device", FRIT_ERROR_DEVICE},
    {"nan", FRIT_ERROR_NAN},
    {"file", FRIT_ERROR_FILE},
    {"distributed", FRIT_ERROR_DISTRIBUTED},
    {0},
};

#define AT(member) .offset = offsetof(Attributes, member), .size = sizeof((Attributes){0}.member)

/* An op's rows are together. */
/* clang-format off */
static const Field fields[] = {
    {OP_IOTA,       FIELD_NUMBER,           "axis",       AT(index)},
    {OP_TRANSPOSE,  FIELD_PER_AXIS,         "axes",       AT(permutation[0])},
    {OP_SLICE,      FIELD_PER_AXIS,         "start",      AT(spacing.start[0])},
    {OP_SLICE,      FIELD_PER_AXIS,         "step",       AT(spacing.step[0])},
    {OP_WINDOW,     FIELD_NUMBER,           "axis",       AT(index)},
    {OP_WINDOW,     FIELD_NUMBER,           "stride",     AT(sliding[0].stride)},
    {OP_WINDOW,     FIELD_NUMBER,           "dilation",   AT(sliding[0].dilation)},
    {OP_PAD,        FIELD_PER_AXIS,         "start",      AT(spacing.start[0])},
    {OP_PAD,        FIELD_PER_AXIS,         "step",       AT(spacing.step[0])},
    {OP_CONCAT,     FIELD_NUMBER,           "axis",       AT(index)},
    {OP_SCATTER,    FIELD_CHOICE,           "combine",    AT(combine), .choices = scatters},
    {OP_REDUCE,     FIELD_CHOICE,           "combine",    AT(combine), .choices = reductions},
    {OP_REDUCE,     FIELD_AXES,             "axes",       AT(axes)},
    {OP_CONVOLVE,   FIELD_CHOICE,           "gives",      AT(index), .choices = roles},
    {OP_CONVOLVE,   FIELD_PER_SPATIAL_AXIS, "stride",     AT(sliding[0].stride)},
    {OP_CONVOLVE,   FIELD_PER_SPATIAL_AXIS, "dilation",   AT(sliding[0].dilation)},
    {OP_CONVOLVE,   FIELD_PER_SPATIAL_AXIS, "before",     AT(sliding[0].before)},
    {OP_ALL_REDUCE, FIELD_CHOICE,           "combine",    AT(combine), .choices = reductions},
    {OP_FROM_ROOT,  FIELD_NUMBER,           "root",       AT(index)},
    {OP_TO_ROOT,    FIELD_NUMBER,           "root",       AT(index)},
    {OP_LOOP,       FIELD_NUMBER,           "capacity",   AT(capacity)},
    {OP_LOOP,       FIELD_FLAG,             "recomputes", AT(recomputes), .is_optional = true},
    {OP_RESULT,     FIELD_NUMBER,           "index",      AT(index)},
    {OP_HISTORY,    FIELD_NUMBER,           "index",      AT(index)},
    {OP_COMPOSITE,  FIELD_RULE,             "rule",       .is_optional = false},
    {OP_COMPOSITE,  FIELD_AXES,             "axes",       AT(axes), .is_optional = true},
    {OP_RULE,       FIELD_NUMBER,           "results",    AT(index)},
    {OP_CUSTOM,     FIELD_NUMBER,           "index",      AT(index)},
    {OP_CHECK,      FIELD_CHOICE,           "status",     AT(status), .choices = statuses},
    {OP_CHECK,      FIELD_MESSAGE,          "message",    .is_optional = false},
};
/* clang-format on */

const Field *next_field(Op op, const Field *field) {
    for (field = field ? field + 1 : fields; field < fields + COUNT_OF(fields); field++)
        if (field->op == op)
            return field;
    return NULL;
}

int field_length(const Field *field, const Node *node) {
    if (field->kind == FIELD_PER_AXIS)
        return node_rank(node);
    return field->kind == FIELD_PER_SPATIAL_AXIS ? SPATIAL_AXES : 1;
}

static size_t offset_of(const Field *field, int i) {
    size_t step = field->kind == FIELD_PER_SPATIAL_AXIS ? sizeof(Sliding) : field->size;
    return field->offset + (size_t)i * step;
}

int64_t field_get(const Field *field, const Node *node, int i) {
    frit_dtype dtype = dtype_with(KIND_SIGNED, (int)field->size);
    const char *place = (const char *)&node->attributes + offset_of(field, i);
    return scalar_to_int(dtype, scalar_load(dtype, place));
}

void field_set(const Field *field, Node *node, int i, int64_t number) {
    memcpy((char *)&node->attributes + offset_of(field, i), &number, field->size);
}
