/* What the subcommands share. A function that returns false or NULL has said why. */
#ifndef FRIT_TOOLS_REQUEST_H
#define FRIT_TOOLS_REQUEST_H

#include "command.h"

#include <frit/frit.h>

typedef enum Exit { EXIT_DONE, EXIT_FAILED, EXIT_MISUSED } Exit;

/* A command line, taken apart. */
typedef struct Request {
    const char *subcommand;
    char **operands;
    int operand_count;
    const char *output; /* or NULL */
    const char *target;
    const char *view;
    int threads;
    bool flush_subnormals;
    const char **names;
    int name_count;
    Dimension *dimensions;
    int dimension_count;
    Importer *importer;
} Request;

Exit build_command(const Request *request);
Exit run_command(const Request *request);
Exit explain_command(const Request *request);
Exit info_command(const Request *request);
Exit cache_command(const Request *request);

/* These write to standard error. The first returns false, and the second points to the help. */
__attribute__((format(printf, 1, 2))) bool complain(const char *format, ...);
__attribute__((format(printf, 2, 3))) Exit misuse(const Request *request, const char *format, ...);
/* Reports the library's latest failure, unless `ok`. Returns `ok`. */
bool require(bool ok);

/* Zeroed, and never NULL for being empty. */
void *allocate(int count, size_t size);
bool has_suffix(const char *path, const char *suffix);

frit_options *request_options(const Request *request);
/* A graph file, or an ONNX model. */
frit_graph *request_graph(const Request *request, const char *path);

/* Between these two, a signal that would end the process waits, so that no draft is left behind. */
void begin_writing(void);
void end_writing(void);

#endif
