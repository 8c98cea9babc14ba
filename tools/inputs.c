/* Giving each argument of a graph its value: first by NAME=, then from archives, then in order. */
#include "values.h"

#include <string.h>

typedef struct Filling {
    const frit_graph *graph;
    frit_buffer **arguments;
    int count;
} Filling;

static Label wanted_type(const Filling *f, int index) {
    const frit_value *argument = frit_graph_argument(f->graph, index);
    return type_label(frit_value_dtype(argument), frit_value_shape(argument));
}

/* Takes the buffer. */
static bool fill(const Filling *f, int index, frit_buffer *buffer, const char *source) {
    const char *name = argument_name(f->graph, index, &(Label){0});
    bool is_first = !f->arguments[index];
    frit_buffer_free(f->arguments[index]);
    f->arguments[index] = buffer;
    Label found = type_label(frit_buffer_dtype(buffer), frit_buffer_shape(buffer));
    Label wanted = wanted_type(f, index);
    if (strcmp(found.chars, wanted.chars) != 0)
        return complain("the argument '%s' is %s, but %s gives %s", name, wanted.chars, source,
                        found.chars);
    return is_first || complain("the argument '%s' is given twice", name);
}

static bool fill_with(const Filling *f, int index, const char *input) {
    if (has_suffix(input, ".npy")) {
        frit_buffer *buffer = frit_buffer_load(input);
        return require(buffer) && fill(f, index, buffer, input);
    }
    frit_dtype dtype = frit_value_dtype(frit_graph_argument(f->graph, index));
    frit_buffer *number = parse_number(dtype, input);
    return number
               ? fill(f, index, number, input)
               : complain("'%s', for the argument '%s', is neither a .npy file nor a value of %s",
                          input, argument_name(f->graph, index, &(Label){0}),
                          frit_dtype_name(dtype));
}

/* The argument that "NAME=..." names, or -1. A file's name may hold an equals sign too. */
static int named_argument(const Filling *f, const char *input, const char **value) {
    for (int index = 0; index < f->count; index++) {
        const char *name = argument_name(f->graph, index, &(Label){0});
        size_t length = strlen(name);
        if (!strncmp(input, name, length) && input[length] == '=') {
            *value = input + length + 1;
            return index;
        }
    }
    return -1;
}

/* An archive may hold more than the graph takes, and gives way to what came before it. */
static bool fill_from_archive(const Filling *f, const char *path) {
    frit_archive *archive = frit_archive_load(path);
    bool ok = require(archive);
    bool is_used = false;
    for (int index = 0; ok && index < f->count; index++) {
        const char *name = argument_name(f->graph, index, &(Label){0});
        frit_buffer *buffer = f->arguments[index] ? NULL : frit_archive_get(archive, name);
        ok = !buffer || fill(f, index, buffer, path);
        is_used |= buffer != NULL;
    }
    frit_archive_free(archive);
    return ok && (is_used ||
                  complain("%s has no array named after an argument that still needs one", path));
}

static int first_empty(const Filling *f) {
    int index = 0;
    while (index < f->count && f->arguments[index])
        index++;
    return index;
}

static bool fill_next(const Filling *f, const char *input) {
    int index = first_empty(f);
    return index < f->count ? fill_with(f, index, input)
                            : complain("no argument of the graph is left for '%s'", input);
}

typedef enum Round { ROUND_NAMED, ROUND_ARCHIVES, ROUND_IN_ORDER, ROUND_COUNT } Round;

static bool take_input(const Filling *f, Round round, const char *input) {
    const char *value = NULL;
    int index = named_argument(f, input, &value);
    if (index >= 0)
        return round != ROUND_NAMED || fill_with(f, index, value);
    if (has_suffix(input, ".safetensors"))
        return round != ROUND_ARCHIVES || fill_from_archive(f, input);
    return round != ROUND_IN_ORDER || fill_next(f, input);
}

bool read_arguments(const frit_graph *graph, char *const *inputs, int count,
                    frit_buffer **arguments) {
    Filling f = {graph, arguments, frit_graph_argument_count(graph)};
    for (Round round = 0; round < ROUND_COUNT; round++)
        for (int i = 0; i < count; i++)
            if (!take_input(&f, round, inputs[i]))
                return false;
    for (int index = 0; index < f.count; index++) {
        if (!arguments[index])
            complain("no input is given for the argument '%s', which is %s",
                     argument_name(graph, index, &(Label){0}), wanted_type(&f, index).chars);
    }
    return first_empty(&f) == f.count;
}
