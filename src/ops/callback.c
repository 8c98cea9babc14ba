/* Callbacks, as users trace them. */
#include "base/callback.h"
#include "ir/graph/build.h"
#include "ir/graph/region.h"
#include "ops/call.h"

#include <stdio.h>
#include <string.h>

/* With the types of its arguments, and `spare` bytes after those of its results. */
static Callback *new_callback(const OpCall *call, const Callback *model, Node *const *arguments,
                              size_t spare) {
    if (!call_require(call, model->function, FRIT_ERROR_VALUE, "the function is NULL") ||
        !call_check_list(call, "arguments", arguments, model->argument_count))
        return NULL;
    size_t types = (size_t)model->argument_count + (size_t)model->result_count;
    SharedBlock *block = NULL;
    Callback *callback = arena_alloc_to_share(&call->graph->arena,
                                              sizeof *model + types * sizeof(Type) + spare, &block);
    if (!callback)
        return graph_adopt_failure(call->graph);
    *callback = *model;
    callback->block = block;
    for (int i = 0; i < model->argument_count; i++)
        callback->types[i] = arguments[i]->type;
    return callback;
}

static Node *build_call(const OpCall *call, const Callback *callback, Node *const *arguments) {
    Node **operands = callback ? call_new_list(call, 1 + callback->argument_count) : NULL;
    if (!operands)
        return NULL;
    operands[0] = checks_passed(call->graph);
    for (int i = 0; i < callback->argument_count; i++)
        operands[1 + i] = arguments[i];
    return build_node(&(Node){.op = OP_CALLBACK, .callback = callback}, (Type){0}, operands,
                      1 + callback->argument_count);
}

void frit_debug_callback(frit_graph *graph, frit_callback function, void *user,
                         frit_value *const *values, int count) {
    OpCall call = call_on_graph("debug_callback", graph);
    Callback model = {.function = function, .user = user, .argument_count = count};
    Node *node = build_call(&call, new_callback(&call, &model, values, 0), values);
    build_effect(&node, 1);
}

void frit_pure_callback(frit_graph *graph, frit_callback function, void *user,
                        frit_value *const *arguments, int argument_count,
                        const frit_host_array *like, frit_value **results, int result_count) {
    OpCall call = call_on_graph("pure_callback", graph);
    if (!call_require(&call, !result_count || (result_count > 0 && like && results),
                      FRIT_ERROR_VALUE, "a list of results is NULL, or its count is negative"))
        call.graph = NULL;
    Callback model = {NULL, function, user, argument_count, result_count};
    Callback *callback = new_callback(&call, &model, arguments, 0);
    for (int i = 0; callback && i < result_count; i++) {
        callback->types[argument_count + i] = (Type){like[i].dtype, like[i].shape};
        if (!call_check_type(&call, callback->types[argument_count + i]))
            callback = NULL;
    }
    Node *node = build_call(&call, callback, arguments);
    for (int i = 0; results && i < result_count; i++)
        results[i] = build_reply(node, i);
    clear_on_failure(&call, results, result_count);
}

void frit_graph_retire_callbacks(frit_graph *graph) {
    if (graph)
        graph->retired_nodes = graph->nodes.count;
}

/* ---- Printing ---- */

#define PLACEHOLDER "{}"

static void print_element(frit_dtype dtype, const char *data) {
    frit_dtype real = dtype_real(dtype);
    (void)fputs(scalar_text(real, scalar_load(real, data)).chars, stdout);
    if (dtype == real)
        return;
    ScalarText imaginary = scalar_text(real, scalar_load(real, data + dtype_size(real)));
    printf("%s%si", *imaginary.chars == '-' ? "" : "+", imaginary.chars);
}

/* Prints the array's axes from `axis` on, and returns the data that follows. */
static const char *print_elements(const frit_host_array *array, int axis, const char *data) {
    if (axis == array->shape.rank) {
        print_element(array->dtype, data);
        return data + dtype_size(array->dtype);
    }
    (void)putchar('[');
    for (int64_t i = 0; i < array->shape.dims[axis]; i++) {
        (void)fputs(i ? ", " : "", stdout);
        data = print_elements(array, axis + 1, data);
    }
    (void)putchar(']');
    return data;
}

static const char *print_line(const frit_host_array *values, int count,
                              const frit_host_array *results, int result_count, void *user) {
    (void)results;
    (void)result_count;
    const char *format = user;
    flockfile(stdout);
    for (int i = 0; i < count; i++) {
        const char *place = strstr(format, PLACEHOLDER);
        (void)fwrite(format, 1, (size_t)(place - format), stdout);
        print_elements(&values[i], 0, values[i].data);
        format = place + strlen(PLACEHOLDER);
    }
    bool failed = puts(format) == EOF || fflush(stdout);
    funlockfile(stdout);
    return failed ? "standard output cannot be written" : NULL;
}

void frit_debug_print(frit_graph *graph, const char *format, frit_value *const *values, int count) {
    OpCall call = call_on_graph("debug_print", graph);
    if (!call_require(&call, format, FRIT_ERROR_VALUE, "the format is NULL"))
        return;
    int places = 0;
    for (const char *at = format; (at = strstr(at, PLACEHOLDER)); at++)
        places++;
    if (places != count) {
        call_fail(&call, FRIT_ERROR_VALUE, "the format has %d places for %d values", places, count);
        return;
    }
    size_t bytes = strlen(format) + 1;
    Callback *callback = new_callback(
        &call, &(Callback){.function = print_line, .argument_count = count}, values, bytes);
    if (callback)
        callback->user = memcpy(&callback->types[count], format, bytes);
    Node *node = build_call(&call, callback, values);
    build_effect(&node, 1);
}
