/* Runs the operations of a module's functions and regions, each by its Translation. */
#include "stablehlo/import.h"

#include <string.h>

enum {
    DEEPEST_CALL = 256, /* of functions and regions together */
    /* With calls inlined. Many operations add no node, so the limit on those does not bound this.
     */
    MOST_WORK = 4 * MAX_NODES,
};

/* ---- What a translation has at hand ---- */

void site_fail(const OpSite *site, const char *reason) {
    graph_fail(site->graph, FRIT_ERROR_VALUE, "%s: %s", name_of(site->importer, site->op), reason);
    arena_escape(&site->importer->arena, frit_graph_status(site->graph));
}

Type site_result_type(const OpSite *site, int position) {
    Type type = {0};
    site_require(site,
                 position < site->result_count &&
                     !decode_type(site->importer->module, site->op->results.types[position], &type),
                 "a result is missing");
    return type;
}

int own_attribute(const Importer *importer, const Operation *op, const char *name) {
    Bytes bytes = op->properties;
    const char *names = importer->translations[op->name]->attributes;
    size_t length = strlen(name);
    for (; strncmp(names, name, length) != 0 || names[length] != ' ';
         names = strchr(names, ' ') + 1)
        take_varint(&bytes);
    return take_index(&bytes, importer->module->attributes.count);
}

int site_attribute(const OpSite *site, const char *name) {
    return own_attribute(site->importer, site->op, name);
}

int64_t site_integer(const OpSite *site, const char *name) {
    return attribute_integer(site->importer->module, site_attribute(site, name));
}

Integers site_integers(const OpSite *site, const char *name, int count, int64_t otherwise) {
    Integers list = attribute_integers(site->importer->module, site_attribute(site, name));
    site_require(site, count >= 0 && (!list.count || list.count == count),
                 "a list has the wrong length");
    while (list.count < count)
        list.items[list.count++] = otherwise;
    return list;
}

frit_axes site_axes(const OpSite *site, const char *name) {
    Integers list = attribute_integers(site->importer->module, site_attribute(site, name));
    site_require(site, list.count <= FRIT_MAX_RANK, "a list has too many axes");
    frit_axes axes = {.count = list.count};
    for (int i = 0; i < list.count; i++)
        axes.axes[i] = (int)clamp64(list.items[i], INT32_MIN, INT32_MAX);
    return axes;
}

/* ---- Running operations ---- */

static void add_work(Importer *importer, int64_t work) {
    if ((importer->work += work) > MOST_WORK)
        arena_fail(&importer->arena, FRIT_ERROR_LIMIT,
                   "with its calls inlined, the StableHLO is over the limit of %d ops and values",
                   MOST_WORK);
}

static Node **operands_of(Importer *importer, const Operation *op, Node *const *values) {
    add_work(importer, 1 + op->operand_count + op->results.count);
    Node **operands = NEW_ARRAY(&importer->arena, Node *, op->operand_count);
    for (int i = 0; i < op->operand_count; i++)
        if (!(operands[i] = values[op->operands[i]]))
            malformed_module(&importer->arena, "a value is used before it is made");
    return operands;
}

/* An op in one of JAX's own functions has no line, and keeps that of its call. */
static void move_to(Importer *importer, int location) {
    Location line = location_line(importer->module, location);
    Graph *graph = importer->graph;
    if (!line.file)
        return;
    if (!importer->files[location]) {
        frit_graph_set_location(graph, line.file, line.line);
        importer->files[location] = graph->location.file;
    }
    graph->location = (Location){importer->files[location], line.line, NULL};
}

static void run_operation(Importer *importer, const Operation *op, Node **values) {
    const Translation *t = importer->translations[op->name];
    int result_count = op->results.count;
    OpSite site = {importer,
                   importer->graph,
                   op,
                   values,
                   operands_of(importer, op, values),
                   op->operand_count,
                   NEW_ARRAY(&importer->arena, Node *, max64(result_count, MOST_FIXED_RESULTS)),
                   .result_count = result_count};
    /* Shardy's ops have MLIR's own types, and give what they take. */
    bool has_types = importer->module->names.items[op->name].dialect == DIALECT_VHLO &&
                     t->translate != translate_identity;
    site_require(&site,
                 t->translate &&
                     (t->operand_count < 0 ? site.count >= AT_LEAST(t->operand_count)
                                           : site.count == t->operand_count) &&
                     (t->region_count < 0 || op->region_count == t->region_count),
                 "it is out of place, or has the wrong number of operands or regions");
    if (has_types && result_count)
        site.type = site_result_type(&site, 0);
    site.results[0] = t->translate(&site);
    stop_if_failed(&importer->arena, site.graph);
    for (int i = 0; i < result_count; i++) {
        Node *result = values[op->results.first + i] = site.results[i];
        Type type = has_types && i ? site_result_type(&site, i) : site.type;
        site_require(&site, result && (!has_types || type_equal(&result->type, &type)),
                     "a result has not the type that its operands give it");
    }
}

/* Returns what the region does, once the values of its arguments are set. */
static Node **run_region(Importer *importer, const OperationList *region, Node **values,
                         int result_count) {
    const Operation *last = &region->operations[region->count - 1];
    if (strcmp(importer->stems[last->name], "return") != 0 || last->operand_count != result_count)
        malformed_module(&importer->arena, "a region does not return what its op needs");
    if (++importer->depth > DEEPEST_CALL)
        arena_fail(&importer->arena, FRIT_ERROR_LIMIT,
                   "the StableHLO's calls are nested over the limit of %d deep", DEEPEST_CALL);
    Location outer = importer->graph->location;
    for (const Operation *op = region->operations; op < last; op++) {
        move_to(importer, op->location);
        run_operation(importer, op, values);
        importer->graph->location = outer;
    }
    importer->depth--;
    return operands_of(importer, last, values);
}

typedef struct RegionBody {
    OpSite *site;
    const OperationList *region;
    Node *const *fixed;
    int result_count;
    bool drops_results;
} RegionBody;

static void trace_region(frit_value *const *arguments, frit_value **results, void *user) {
    const RegionBody *b = user;
    const Definitions *parameters = &b->region->arguments;
    add_work(b->site->importer, parameters->count);
    for (int i = 0; i < parameters->count; i++)
        b->site->values[parameters->first + i] =
            b->fixed && b->fixed[i] ? b->fixed[i] : *arguments++;
    Node **returned = run_region(b->site->importer, b->region, b->site->values, b->result_count);
    for (int i = 0; i < b->result_count; i++)
        if (!b->drops_results || !b->fixed || !b->fixed[i])
            *results++ = returned[i];
}

frit_xla_body site_partial_body(OpSite *site, int region, Node *const *fixed, int result_count,
                                bool drops_results) {
    RegionBody *b = NEW(&site->importer->arena, RegionBody);
    *b = (RegionBody){site, &site->op->regions[region], fixed, result_count, drops_results};
    site_require(site, !fixed || b->region->arguments.count == site->count,
                 "a region has the wrong number of arguments");
    return (frit_xla_body){trace_region, b};
}

frit_xla_body site_body(OpSite *site, int region, int argument_count, int result_count) {
    site_require(site, site->op->regions[region].arguments.count == argument_count,
                 "a region has the wrong number of arguments");
    return site_partial_body(site, region, NULL, result_count, false);
}

/* ---- Functions ---- */

typedef struct NamedFunction {
    const char *name;
    const Operation *op;
} NamedFunction;

static bool has_name(const void *function, const void *name) {
    return !strcmp(((const NamedFunction *)function)->name, name);
}

void list_functions(Importer *importer) {
    const OperationList *body = importer->module->body;
    for (const Operation *op = body->operations; op < body->operations + body->count; op++) {
        if (strcmp(name_of(importer, op), "vhlo.func_v1") != 0 || op->region_count != 1)
            continue;
        NamedFunction *f = NEW(&importer->arena, NamedFunction);
        *f = (NamedFunction){
            attribute_string(importer->module, own_attribute(importer, op, "sym_name")), op};
        hash_set_add(&importer->arena, &importer->functions, hash_string(f->name), f);
    }
}

const Operation *find_function(Importer *importer, const char *name) {
    const NamedFunction *f = hash_set_find(&importer->functions, hash_string(name), has_name, name);
    if (!f)
        arena_fail(&importer->arena, FRIT_ERROR_VALUE, "the StableHLO has no function '%.64s'",
                   name);
    return f->op;
}

Node **run_function(Importer *importer, const Operation *function, Node *const *arguments,
                    int result_count) {
    const Definitions *parameters = &function->regions->arguments;
    add_work(importer, function->value_count);
    Node **values = NEW_ARRAY(&importer->arena, Node *, function->value_count);
    for (int i = 0; i < parameters->count; i++)
        values[parameters->first + i] = arguments[i];
    return run_region(importer, function->regions, values, result_count);
}

void site_call(OpSite *site, const char *attribute) {
    Importer *importer = site->importer;
    const Operation *function = find_function(
        importer, attribute_string(importer->module, site_attribute(site, attribute)));
    site_require(site, function->regions->arguments.count == site->count,
                 "the function takes another number of arguments");
    Node **results = run_function(importer, function, site->x, site->result_count);
    for (int i = 0; i < site->result_count; i++)
        site->results[i] = results[i];
}
