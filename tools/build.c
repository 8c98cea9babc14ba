/* frit build */
#include "request.h"

static Exit convert(const Request *request) {
    if (request->operand_count > 1)
        return misuse(request, "a .frit file holds only one graph");
    frit_graph *graph = request_graph(request, request->operands[0]);
    if (!graph)
        return EXIT_FAILED;
    if (request->name_count)
        frit_graph_set_name(graph, request->names[0]);
    begin_writing();
    bool ok = require(!frit_graph_save(graph, request->output));
    end_writing();
    frit_graph_free(graph);
    return ok ? EXIT_DONE : EXIT_FAILED;
}

static bool add_graph(frit_library *library, const Request *request, int index) {
    const char *path = request->operands[index];
    frit_graph *graph = request_graph(request, path);
    bool ok = graph && (!frit_library_add(library, graph, request->names[index]) ||
                        complain("%s: %s", path, frit_last_error()));
    frit_graph_free(graph);
    return ok;
}

Exit build_command(const Request *request) {
    const char *output = request->output;
    if (!output)
        return misuse(request, "build needs a file to write, as in -o model.so");
    if (request->name_count && request->name_count != request->operand_count)
        return misuse(request, "give --name once for each graph, or not at all");
    if (has_suffix(output, ".frit"))
        return convert(request);
    if (!has_suffix(output, ".so") && !has_suffix(output, ".a") && !has_suffix(output, ".o"))
        return misuse(request, "%s must end in .so, .a, .o or .frit", output);

    frit_options *options = request_options(request);
    frit_library *library = options ? frit_library_new(options) : NULL;
    bool ok = options && require(library);
    for (int i = 0; ok && i < request->operand_count; i++)
        ok = add_graph(library, request, i);
    begin_writing();
    ok = ok && require(!frit_library_save(library, output));
    end_writing();
    frit_library_free(library);
    frit_options_free(options);
    return ok ? EXIT_DONE : EXIT_FAILED;
}
