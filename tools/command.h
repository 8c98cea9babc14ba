/* The frit command, for whatever program starts it. */
#ifndef FRIT_TOOLS_COMMAND_H
#define FRIT_TOOLS_COMMAND_H

#include <frit/graph.h>

/* A dynamic dimension of a model, and the size to give it. */
typedef struct Dimension {
    const char *name;
    int64_t size;
} Dimension;

/* Reads an ONNX model; or says why not on standard error, and returns NULL. */
typedef frit_graph *Importer(const char *path, const Dimension *dimensions, int count);

/* Returns the exit status. It may change the words. `importer` may be NULL. */
int command_main(int count, char **words, Importer *importer);

#endif
