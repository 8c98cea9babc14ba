#include "ir/graph/field.h"

#include "ir/graph/convolution.h"
#include "native/native.h"

#include <string.h>

static const FieldChoice reductions[] = {
    {"add", OP_ADD}, {"mul", OP_MUL}, {"max", OP_MAX}, {"min", OP_MIN}, {0}};
static const FieldChoice scatters[] = {{"add", OP_ADD}, {"mul", OP_MUL},    {"max", OP_MAX},
                                       {"min", OP_MIN}, {"set", OP_SELECT}, {0}};
static const FieldChoice scans[] = {{"add", SCAN_ADD}, {"mul", SCAN_MUL},       {"max", SCAN_MAX},
                                    {"min", SCAN_MIN}, {"linear", SCAN_LINEAR}, {0}};
static const FieldChoice sorts[] = {{"values", 0},
                                    {"positions", SORT_GIVES_POSITIONS},
                                    {"descending_values", SORT_DESCENDS},
                                    {"descending_positions", SORT_DESCENDS | SORT_GIVES_POSITIONS},
                                    {0}};
static const FieldChoice ffts[] = {{"forward", 0},
                                   {"backward", FFT_BACKWARD},
                                   {"from_reals", FFT_REAL},
                                   {"to_reals", FFT_REAL | FFT_BACKWARD},
                                   {"forward_over_n", FFT_DIVIDES},
                                   {"backward_over_n", FFT_DIVIDES | FFT_BACKWARD},
                                   {"from_reals_over_n", FFT_DIVIDES | FFT_REAL},
                                   {"to_reals_over_n", FFT_DIVIDES | FFT_REAL | FFT_BACKWARD},
                                   {0}};
static const FieldChoice triangles[] = {
    {"lower", 0},
    {"upper", TRIANGLE_UPPER},
    {"unit_lower", TRIANGLE_UNIT},
    {"unit_upper", TRIANGLE_UNIT | TRIANGLE_UPPER},
    {"transposed_lower", TRIANGLE_TRANSPOSED},
    {"transposed_upper", TRIANGLE_TRANSPOSED | TRIANGLE_UPPER},
    {"transposed_unit_lower", TRIANGLE_TRANSPOSED | TRIANGLE_UNIT},
    {"transposed_unit_upper", TRIANGLE_TRANSPOSED | TRIANGLE_UNIT | TRIANGLE_UPPER},
    {0}};
static const FieldChoice vectors[] = {{"no", NO_VECTORS}, {"yes", WITH_VECTORS}, {0}};
static const FieldChoice roles[] = {
    {"image", ROLE_IMAGE}, {"filter", ROLE_FILTER}, {"response", ROLE_RESPONSE}, {0}};
static const FieldChoice statuses[] = {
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
    {"callback", FRIT_ERROR_CALLBACK},
    {0},
};

#define AT(member) .offset = offsetof(Node, member), .size = sizeof((Node){0}.member)
#define FIELDS(...) ((const Field[]){__VA_ARGS__, {0}})

/* clang-format off */
#define BATCH_FIELDS                                                 \
    {FIELD_NUMBER, "axis", AT(routine.axis)},                        \
    {FIELD_NUMBER, "parts", AT(routine.parts), .is_optional = true}, \
    {FIELD_NUMBER, "interleaved", AT(routine.interleaved), .is_optional = true}
#define ROUTINE_FIELDS(mode_name, modes) \
    FIELDS({FIELD_CHOICE, mode_name, AT(routine.mode), .choices = modes}, BATCH_FIELDS)

static const Field spacing[] = {{FIELD_PER_AXIS, "start", AT(spacing.start[0])},
                                {FIELD_PER_AXIS, "step", AT(spacing.step[0])}, {0}};

/* NOLINTBEGIN(bugprone-sizeof-expression): some members are pointers */
static const Field *const fields[OP_COUNT] = {
    [OP_IOTA]       = FIELDS({FIELD_NUMBER, "axis", AT(iota.axis)}),
    [OP_TRANSPOSE]  = FIELDS({FIELD_PER_AXIS, "axes", AT(transpose.permutation[0])}),
    [OP_SLICE]      = spacing,
    [OP_WINDOW]     = FIELDS({FIELD_NUMBER, "axis", AT(window.axis)},
                             {FIELD_NUMBER, "stride", AT(window.sliding.stride)},
                             {FIELD_NUMBER, "dilation", AT(window.sliding.dilation)}),
    [OP_PAD]        = spacing,
    [OP_CONCAT]     = FIELDS({FIELD_NUMBER, "axis", AT(concat.axis)}),
    [OP_SCATTER]    = FIELDS({FIELD_CHOICE, "combine", AT(scatter.combine), .choices = scatters}),
    [OP_REDUCE]     = FIELDS({FIELD_CHOICE, "combine", AT(reduce.combine), .choices = reductions},
                             {FIELD_AXES, "axes", AT(reduce.axes)},
                             {FIELD_FLAG, "bounds_lanes", AT(reduce.bounds_lanes), .is_optional = true}),
    [OP_CONVOLVE]   = FIELDS({FIELD_CHOICE, "gives", AT(convolve.role), .choices = roles},
                             {FIELD_PER_SPATIAL_AXIS, "stride", AT(convolve.sliding[0].stride)},
                             {FIELD_PER_SPATIAL_AXIS, "dilation", AT(convolve.sliding[0].dilation)},
                             {FIELD_PER_SPATIAL_AXIS, "before", AT(convolve.sliding[0].before)}),
    [OP_SORT]       = ROUTINE_FIELDS("gives", sorts),
    [OP_SCAN]       = ROUTINE_FIELDS("combine", scans),
    [OP_FFT]        = ROUTINE_FIELDS("kind", ffts),
    [OP_CHOLESKY]   = FIELDS(BATCH_FIELDS),
    [OP_LU]         = FIELDS(BATCH_FIELDS),
    [OP_SUBSTITUTE] = ROUTINE_FIELDS("triangle", triangles),
    [OP_QR]         = ROUTINE_FIELDS("vectors", vectors),
    [OP_EIGH]       = ROUTINE_FIELDS("vectors", vectors),
    [OP_EIG]        = FIELDS(BATCH_FIELDS),
    [OP_SVD]        = ROUTINE_FIELDS("vectors", vectors),
    [OP_ALL_REDUCE] = FIELDS({FIELD_CHOICE, "combine", AT(collective.combine), .choices = reductions}),
    [OP_FROM_ROOT]  = FIELDS({FIELD_NUMBER, "root", AT(collective.root)}),
    [OP_TO_ROOT]    = FIELDS({FIELD_NUMBER, "root", AT(collective.root)}),
    [OP_CALLBACK]   = FIELDS({FIELD_CALLBACK, "function", AT(callback)}),
    [OP_REPLY]      = FIELDS({FIELD_NUMBER, "index", AT(reply.position)}),
    [OP_LOOP]       = FIELDS({FIELD_NUMBER, "capacity", AT(loop.capacity)},
                             {FIELD_FLAG, "recomputes", AT(loop.recomputes), .is_optional = true}),
    [OP_RESULT]     = FIELDS({FIELD_NUMBER, "index", AT(result.position)}),
    [OP_HISTORY]    = FIELDS({FIELD_NUMBER, "index", AT(history.output)}),
    [OP_COMPOSITE]  = FIELDS({FIELD_RULE, "rule", AT(composite.rule)},
                             {FIELD_AXES, "axes", AT(composite.axes), .is_optional = true}),
    [OP_RULE]       = FIELDS({FIELD_NUMBER, "results", AT(rule.result_count)},
                             {FIELD_NUMBER, "tangents", AT(rule.tangent_count), .is_optional = true}),
    [OP_CUSTOM]     = FIELDS({FIELD_NUMBER, "index", AT(custom.result)}),
    [OP_CHECK]      = FIELDS({FIELD_CHOICE, "status", AT(check.status), .choices = statuses},
                             {FIELD_MESSAGE, "message", AT(check.message)}),
};
/* NOLINTEND(bugprone-sizeof-expression) */
/* clang-format on */

const Field *fields_of(Op op) {
    static const Field none = {0};
    return fields[op] ? fields[op] : &none;
}

int field_length(const Field *field, const Node *node) {
    if (field->kind == FIELD_PER_AXIS)
        return node_rank(node);
    return field->kind == FIELD_PER_SPATIAL_AXIS ? SPATIAL_AXES : 1;
}

static char *number_in(const Field *field, const Node *node, int i) {
    size_t step = field->kind == FIELD_PER_SPATIAL_AXIS ? sizeof(Sliding) : field->size;
    return (char *)field_in(field, node) + (size_t)i * step;
}

int64_t field_get(const Field *field, const Node *node, int i) {
    frit_dtype dtype = dtype_with(KIND_SIGNED, (int)field->size);
    return scalar_to_int(dtype, scalar_load(dtype, number_in(field, node, i)));
}

void field_set(const Field *field, Node *node, int i, int64_t number) {
    memcpy(number_in(field, node, i), &number, field->size);
}

uint64_t attributes_hash(uint64_t hash, const Node *node) {
    if (node->op == OP_CONSTANT)
        return hash_mix(hash, node->constant.block
                                  ? node->constant.hash
                                  : hash_bytes(0, node->constant.data, type_bytes(&node->type)));
    for (const Field *field = fields_of(node->op); field->name; field++)
        for (int i = 0; i < field_length(field, node); i++)
            hash = hash_bytes(hash, number_in(field, node, i), field->size);
    return hash;
}

bool attributes_equal(const Node *a, const Node *b) {
    if (a->op == OP_CONSTANT && node_elements(a))
        return a->constant.data == b->constant.data ||
               !memcmp(a->constant.data, b->constant.data, type_bytes(&a->type));
    for (const Field *field = fields_of(a->op); field->name; field++)
        for (int i = 0; i < field_length(field, a); i++)
            if (memcmp(number_in(field, a, i), number_in(field, b, i), field->size) != 0)
                return false;
    return true;
}

static bool keep_elements(Arena *arena, Elements *elements, size_t bytes) {
    if (elements->block)
        return arena_share(arena, elements->block);
    void *copy = bytes < LEAST_SHARED_BYTES ? arena_alloc(arena, 1, bytes)
                                            : arena_alloc_to_share(arena, bytes, &elements->block);
    elements->data = copy && bytes ? memcpy(copy, elements->data, bytes) : copy;
    if (elements->block)
        elements->hash = hash_bytes(0, copy, bytes);
    return copy != NULL;
}

bool attributes_keep(Arena *arena, Node *node) {
    if (node->op == OP_CONSTANT)
        return keep_elements(arena, &node->constant, type_bytes(&node->type));
    if (node->op == OP_CALLBACK)
        return arena_share(arena, node->callback->block);
    for (const Field *field = fields_of(node->op); field->name; field++) {
        const char **message =
            field->kind == FIELD_MESSAGE ? (const char **)field_in(field, node) : NULL;
        if (message && !(*message = arena_string(arena, *message)))
            return false;
    }
    return true;
}
