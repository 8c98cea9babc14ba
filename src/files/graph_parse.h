#ifndef FRIT_FILES_GRAPH_PARSE_H
#define FRIT_FILES_GRAPH_PARSE_H

#include "ir/graph/graph.h"

#include <frit/files.h>

typedef struct GraphText {
    const char *name; /* for errors */
    const char *chars;
    size_t length;
    const frit_archive *weights; /* or NULL */
    bool is_file;                /* `name` is a path, beside which are the weights that it names */
} GraphText;

/* Fails if text of this length is over the limit. */
frit_status check_text_length(const char *name, uint64_t length);

/* A graph whose every node has been verified, or NULL with an error. */
Graph *graph_parse(const GraphText *text);

#endif
