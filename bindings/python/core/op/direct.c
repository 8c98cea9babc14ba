/* An op outside a trace, on the CPU, goes straight to frit_apply. Its operands are set aside as its
 * arguments are parsed, and the rest of them become its statics. */
#include "op/op.h"

enum { MOST_STATIC_WORDS = 96 };

typedef struct DirectCall {
    OpCall call;
    const OpRow *row;
    Argument arguments[MAX_PARAMETERS];
    int word_count;
    int64_t words[MOST_STATIC_WORDS];
    LongCall long_call;
} DirectCall;

static bool is_among(const char *name, const char *const *names) {
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names != NULL;
}

#define IS_AMONG(name, ...) is_among(name, (const char *const[]){__VA_ARGS__, NULL})

void choose_direct_use(OpRow *row) {
    const char *letters = row->parameters;
    row->may_view = IS_AMONG(row->name, "index", "reshape", "expand_dims", "squeeze", "flip",
                             "permute_dims", "moveaxis", "matrix_transpose");
    row->is_elementwise =
        !row->build || IS_AMONG(row->name, "astype", "copy", "clip", "relu", "sigmoid", "softplus",
                                "log_sigmoid", "silu", "gelu", "leaky_relu", "elu", "polygamma");
    /* Other ops that take sequences also give them, as do those that are named last. */
    row->is_direct = IS_AMONG(row->name, "index", "index_change", "concat", "stack", "einsum") ||
                     (!letters[strspn(letters, "xotTsainfb")] &&
                      !IS_AMONG(row->name, "batch_norm_train", "eig", "eigh", "lstsq", "lu_factor",
                                "qr", "slogdet", "svd", "top_k"));
}

static void add_word(DirectCall *direct, int64_t word) {
    if (direct->word_count < MOST_STATIC_WORDS)
        direct->words[direct->word_count++] = word;
    else
        direct->call.needs_trace = true;
}

static void add_statics(DirectCall *direct, char letter, PyObject *object, const Argument *a) {
    if (letter == 'o') {
        add_word(direct, object == Py_None);
    } else if (letter == 's') {
        add_word(direct, a->shape.rank);
        for (int axis = 0; axis < a->shape.rank; axis++)
            add_word(direct, a->shape.dims[axis]);
    } else if (letter == 'a') {
        add_word(direct, a->axes.count);
        for (int i = 0; i < a->axes.count; i++)
            add_word(direct, a->axes.axes[i]);
    } else if (letter == 'u') {
        for (size_t i = 0; !i || a->text[i - 1]; i++)
            add_word(direct, a->text[i]);
    } else if (letter == 'X') {
        add_word(direct, a->count);
        direct->call.needs_trace |= !a->count || a->count != direct->call.operand_count;
    } else if (letter == 'K') {
        add_word(direct, a->count);
        for (const frit_subscript *s = a->subscripts; s < a->subscripts + a->count; s++) {
            int64_t words[] = {s->kind, s->position, s->range.start, s->range.stop, s->range.step};
            for (size_t i = 0; i < sizeof words / sizeof *words; i++)
                add_word(direct, words[i]);
        }
    } else if (letter != 'x') {
        add_word(direct, a->integer);
        add_word(direct, direct->call.gives_weak);
    }
}

static bool parse_arguments(DirectCall *direct, PyObject *const *args) {
    add_word(direct, (intptr_t)direct->row);
    for (int i = 0; direct->row->parameters[i] && !direct->call.needs_trace; i++) {
        char letter = direct->row->parameters[i];
        Argument *argument = &direct->arguments[i];
        argument->integer = 0;
        /* Only these can be read a second time, if a trace turns out to be needed. */
        if ((letter == 'X' || letter == 'K') && !PyList_Check(args[i]) && !PyTuple_Check(args[i]))
            direct->call.needs_trace = true;
        else if (op_parse(&direct->call, letter, args[i], argument))
            add_statics(direct, letter, args[i], argument);
        else
            return false;
    }
    return !direct->call.needs_trace;
}

static frit_value *build(frit_graph *graph, frit_value *const *operands, void *user) {
    DirectCall *direct = user;
    for (int i = 0; i < direct->call.operand_count; i++)
        *direct->call.slots[i] = operands[i];
    return op_build(direct->row, &direct->call, graph, direct->arguments);
}

static void release_gil(void *user) {
    ((DirectCall *)user)->long_call = long_call_begin();
}

static PyObject *apply(DirectCall *direct) {
    OpCall *call = &direct->call;
    DirectOperands operands;
    call->needs_trace = !direct_operands(call->operands, call->operand_count, &operands);
    if (call->needs_trace)
        return NULL;
    frit_operation operation = {.build = build,
                                .statics = direct->words,
                                .statics_size = (size_t)direct->word_count * sizeof(int64_t),
                                .is_elementwise = direct->row->is_elementwise,
                                .may_view = direct->row->may_view,
                                .before_long_work = release_gil,
                                .user = direct};
    frit_buffer *buffer = frit_apply(&operation, operands.list, call->operand_count);
    long_call_end(direct->long_call);
    Array *result = buffer ? array_of_buffer(buffer) : raise_failure();
    /* What is made of host arrays alone goes where it is needed, as they do. */
    if (result && operands.has_arrays && !operands.device)
        result->device = NULL;
    direct_operands_end(&operands);
    return (PyObject *)result;
}

PyObject *call_directly(const OpRow *row, PyObject *const *args) {
    DirectCall direct;
    direct.call = (OpCall){.name = row->name};
    direct.row = row;
    direct.word_count = 0;
    direct.long_call.thread = NULL;
    PyObject *result = parse_arguments(&direct, args) ? apply(&direct) : NULL;
    op_call_end(&direct.call);
    return result;
}
