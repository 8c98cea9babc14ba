/* A graph's arguments and results, as `frit run` reads and shows them. */
#ifndef FRIT_TOOLS_VALUES_H
#define FRIT_TOOLS_VALUES_H

#include "request.h"

typedef struct Label {
    char chars[256];
} Label;

/* The name that the graph gives it; or else one such as "argument.0", kept in `spare`. */
const char *argument_name(const frit_graph *graph, int index, Label *spare);
const char *result_name(const frit_graph *graph, int index, Label *spare);

/* Fills `arguments`, which starts empty, from the command line's inputs. The caller frees them. */
bool read_arguments(const frit_graph *graph, char *const *inputs, int count,
                    frit_buffer **arguments);

/* "float32[2, 3]" */
Label type_label(frit_dtype dtype, frit_shape shape);
/* A scalar of this type, or NULL, with nothing said, if the text is none. */
frit_buffer *parse_number(frit_dtype dtype, const char *text);
/* A heading, and then a line for each row. */
void print_array(const char *name, const frit_buffer *buffer);

#endif
