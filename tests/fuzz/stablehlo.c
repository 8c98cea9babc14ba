/* Whatever bytes the importer takes must give a sound graph, which survives the compiler. */
#include "running.h"

static const char *answer_nothing(const frit_host_array *arguments, int argument_count,
                                  const frit_host_array *results, int result_count, void *user) {
    (void)arguments, (void)argument_count, (void)results, (void)result_count, (void)user;
    return "there is no such callback";
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    frit_graph *graph = frit_stablehlo_parse(data, size, answer_nothing);
    if (!succeeded(graph))
        return 0;
    char *text = frit_graph_text(graph);
    if (text && is_worth_running(graph, text))
        compile_and_run(graph);
    frit_text_free(text);
    frit_graph_free(graph);
    return 0;
}
