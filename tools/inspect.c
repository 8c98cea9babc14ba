/* frit explain, frit info and frit cache */
#include "request.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Takes the text, which is NULL if the library failed. */
static Exit print_text(char *text) {
    if (!require(text))
        return EXIT_FAILED;
    fputs(text, stdout);
    frit_text_free(text);
    return EXIT_DONE;
}

Exit explain_command(const Request *request) {
    frit_options *options = request_options(request);
    frit_graph *graph = options ? request_graph(request, request->operands[0]) : NULL;
    Exit status = graph ? print_text(frit_explain(graph, options, request->view)) : EXIT_FAILED;
    frit_graph_free(graph);
    frit_options_free(options);
    return status;
}

Exit info_command(const Request *request) {
    (void)request;
    return print_text(frit_system_report());
}

Exit cache_command(const Request *request) {
    const char *action = request->operand_count ? request->operands[0] : "stats";
    if (!strcmp(action, "clear"))
        return require(!frit_cache_clear()) ? EXIT_DONE : EXIT_FAILED;
    if (strcmp(action, "stats") != 0)
        return misuse(request, "cache takes stats or clear, not '%s'", action);
    frit_cache_usage usage;
    if (!require(!frit_cache_stats(&usage)))
        return EXIT_FAILED;
    printf("enabled:   %s\ndirectory: %s\nentries:   %" PRId64 "\nbytes:     %zu\nlimit:     %zu\n",
           usage.enabled ? "yes" : "no", *usage.directory ? usage.directory : "none", usage.entries,
           usage.bytes, usage.limit);
    return EXIT_DONE;
}
