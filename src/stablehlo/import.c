/* Makes a graph of a module's function `main`, with its names and donations. */
#include "stablehlo/import.h"

#include <frit/stablehlo.h>

enum { MOST_BYTES = INT32_MAX };

/* Of an export, the graph has every argument that the function had, and none of those before. */
static Node **make_arguments(Importer *importer, const Definitions *parameters,
                             const JaxExport *export) {
    Node **arguments = NEW_ARRAY(&importer->arena, Node *, parameters->count);
    Graph *graph = importer->graph;
    int before = export ? parameters->count - export->kept.count : 0;
    if (before < 0)
        malformed_module(&importer->arena, "the export does not fit its module");
    for (int i = 0; i < parameters->count; i++) {
        Type type;
        if (decode_type(importer->module, parameters->types[i], &type))
            malformed_module(&importer->arena, "an argument is not an array");
        while (export && i >= before && graph->inputs.count < export->kept.items[i - before])
            require_node(&importer->arena, graph,
                         build_input(graph, export->arguments.items[graph->inputs.count]));
        Scalar platform =
            export && !i ? scalar_from_int(type.dtype, max64(export->platform, 0)) : 0;
        arguments[i] = require_node(&importer->arena, graph,
                                    i < before ? build_filled(graph, type, platform)
                                               : build_input(graph, type));
    }
    while (export && graph->inputs.count < export->arguments.count)
        require_node(&importer->arena, graph,
                     build_input(graph, export->arguments.items[graph->inputs.count]));
    return arguments;
}

static void name_and_donate(Importer *importer, const Operation *main, Node *const *arguments) {
    const Portable *module = importer->module;
    Graph *graph = importer->graph;
    int described = own_attribute(importer, main, "res_attrs");
    int *descriptions = attribute_items(module, described, graph->outputs.count);
    for (int i = 0; i < graph->outputs.count; i++) {
        int info = attribute_entry(module, descriptions[i], "jax.result_info");
        if (info >= 0 && *attribute_string(module, info))
            frit_graph_set_result_name(graph, i, attribute_string(module, info));
    }
    int count = main->regions->arguments.count;
    descriptions = attribute_items(module, own_attribute(importer, main, "arg_attrs"), count);
    for (int i = 0; i < count; i++) {
        if (arguments[i]->op != OP_INPUT)
            continue;
        const char *name = location_name(module, main->regions->argument_locations[i]);
        int alias = attribute_entry(module, descriptions[i], "tf.aliasing_output");
        int donor = attribute_entry(module, descriptions[i], "jax.buffer_donor");
        int64_t result = alias < 0 ? -1 : attribute_integer(module, alias);
        if (alias >= 0 || (donor >= 0 && attribute_integer(module, donor)))
            frit_donate(arguments[i]);
        if (name && *name)
            frit_graph_set_argument_name(graph, arguments[i]->input.position, name);
        if (name && *name && result >= 0 && result < graph->outputs.count)
            frit_graph_set_result_name(graph, (int)result, name);
    }
}

typedef struct Import {
    Importer importer;
    Bytes bytes;
} Import;

static void import_module(void *context) {
    Importer *importer = &((Import *)context)->importer;
    Bytes bytes = ((Import *)context)->bytes;
    bool is_export = !is_bytecode(bytes.at, bytes_left(&bytes));
    JaxExport export = is_export ? read_jax_export(bytes) : (JaxExport){.bytecode = bytes};
    importer->module = read_bytecode(export.bytecode);
    importer->files = NEW_ARRAY(&importer->arena, const char *, importer->module->attributes.count);
    find_translations(importer);
    list_functions(importer);

    Graph *graph = importer->graph;
    const Operation *main = find_function(importer, "main");
    const OperationList *body = main->regions;
    int count = body->operations[body->count - 1].operand_count;
    Node **arguments = make_arguments(importer, &body->arguments, is_export ? &export : NULL);
    Node **results = run_function(importer, main, arguments, count);
    for (int i = 0; i < count; i++)
        frit_output(graph, results[i]);
    name_and_donate(importer, main, arguments);
    const char *name =
        is_export ? export.name : location_name(importer->module, importer->module->location);
    if (name && *name)
        frit_graph_set_name(graph, name);
    frit_graph_set_keep_subnormals(graph, false);
    stop_if_failed(&importer->arena, graph);
}

frit_graph *frit_stablehlo_parse(const void *bytes, size_t size, frit_callback host) {
    if (!bytes)
        return fail_null(FRIT_ERROR_VALUE, "the bytes of the StableHLO are NULL");
    if (size > MOST_BYTES)
        return fail_null(FRIT_ERROR_LIMIT, "the StableHLO is over the limit of 2 GiB");
    Import import = {{.graph = frit_graph_new(), .host = host}, {0}};
    Importer *importer = &import.importer;
    import.bytes = (Bytes){&importer->arena, bytes, (const uint8_t *)bytes + size};
    if (importer->graph && arena_run(&importer->arena, import_module, &import)) {
        frit_graph_free(importer->graph);
        importer->graph = NULL;
    }
    arena_free(&importer->arena);
    return importer->graph;
}
