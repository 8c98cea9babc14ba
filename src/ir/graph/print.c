/* The text of a tensor graph, which is also its file format: docs/files.md has the grammar. */
#include "base/digest.h"
#include "base/literal.h"
#include "base/quote.h"
#include "base/system/file.h"
#include "ir/graph/field.h"

#include <inttypes.h>

enum { MOST_WRITTEN_ELEMENTS = 64, WEIGHT_NAME_LENGTH = 32, INDENT = 2 };

/* One graph, the whole or a body. */
typedef struct GraphPrinter {
    Text *text;
    Weights *weights;
    int indent;
    int *numbers; /* by id: the live nodes are numbered in order */
} GraphPrinter;

static void print_name(Text *text, const char *name) {
    if (!name)
        return;
    text_append(text, " ");
    text_append_quoted(text, name);
}

static void print_choice(Text *text, const FieldChoice *choice, int64_t number) {
    while (choice->word && choice->number != number)
        choice++;
    text_append(text, "%s", choice->word ? choice->word : "unknown");
}

static void print_list(Text *text, const Field *field, const Node *node) {
    bool is_set = field->kind == FIELD_AXES;
    const char *separator = "";
    text_append(text, "[");
    for (int i = 0; i < (is_set ? FRIT_MAX_RANK : field_length(field, node)); i++) {
        if (is_set && !axis_in((AxisSet)field_get(field, node, 0), i))
            continue;
        text_append(text, "%s%" PRId64, separator, is_set ? i : field_get(field, node, i));
        separator = ", ";
    }
    text_append(text, "]");
}

static void print_field(Text *text, const Field *field, const Node *node) {
    text_append(text, " %s%s", field->name, field->kind == FIELD_FLAG ? "" : "=");
    switch (field->kind) {
    case FIELD_FLAG:
        break;
    case FIELD_NUMBER:
        text_append(text, "%" PRId64, field_get(field, node, 0));
        break;
    case FIELD_CHOICE:
        print_choice(text, field->choices, field_get(field, node, 0));
        break;
    case FIELD_AXES:
    case FIELD_PER_AXIS:
    case FIELD_PER_SPATIAL_AXIS:
        print_list(text, field, node);
        break;
    case FIELD_RULE:
        text_append(text, "%s", node->composite.rule->name);
        break;
    case FIELD_MESSAGE:
        text_append_quoted(text, *(const char **)field_in(field, node));
        break;
    case FIELD_CALLBACK:
        text_append(text, "host");
        break;
    }
}

/* A digest of its contents, so that text is never read with the weights of another save. */
static const char *weight_name(Arena *arena, const Node *constant) {
    Digester digester = digest_begin();
    digest_string(&digester, type_text(&constant->type).chars);
    digest_bytes(&digester, constant->constant.data, type_bytes(&constant->type));
    Digest digest = digest_end(&digester);
    DigestText name = digest_text(&digest);
    name.chars[WEIGHT_NAME_LENGTH] = '\0';
    return arena_string(arena, name.chars);
}

static void print_constant(const GraphPrinter *p, const Node *node) {
    if (node_elements(node) > MOST_WRITTEN_ELEMENTS) {
        Weight weight = {weight_name(p->text->arena, node), node};
        (void)VEC_PUSH(p->text->arena, p->weights->list, weight);
        print_name(p->text, weight.name);
        return;
    }
    frit_dtype dtype = dtype_real(node->type.dtype);
    const char *data = node->constant.data;
    bool is_list = node_rank(node) || node_is_complex(node);
    text_append(p->text, " %s", is_list ? "[" : "");
    for (int64_t i = 0; i < node_elements(node) << node_is_complex(node); i++)
        text_append(p->text, "%s%s", i ? ", " : "",
                    literal_text(dtype, scalar_load(dtype, data + i * dtype_size(dtype))).chars);
    text_append(p->text, "%s", is_list ? "]" : "");
}

static void print_input(Text *text, const GraphInput *input) {
    print_name(text, input->name);
    text_append(text, "%s", input->donated ? " donated" : "");
}

/* A graph that is saved does not show its author's folders. */
static void print_location(Text *text, const Location *location, bool is_saved) {
    if (!location->file)
        return;
    text_append(text, "  at ");
    text_append_quoted(text, is_saved ? base_name(location->file) : location->file);
    text_append(text, ":%d", location->line);
    if (location->derivative_of)
        text_append(text, " deriving %s", location->derivative_of);
}

static void print_body(const GraphPrinter *outer, const Graph *graph);

static void print_node(const GraphPrinter *p, const Node *node) {
    Text *text = p->text;
    text_append(text, "%*s%%%d = ", p->indent, "", p->numbers[node->id]);
    if (node->op == OP_CALLBACK && p->weights->file)
        arena_fail(text->arena, FRIT_ERROR_UNSUPPORTED,
                   "a graph file cannot hold a callback, such as a debug print%s",
                   location_suffix(&node->location).chars);
    if (node->op != OP_LOOP && node->op != OP_CALLBACK)
        text_append(text, "%s ", type_text(&node->type).chars);
    text_append(text, "%s", op_table[node->op].name);
    for (int i = 0; i < node->operand_count; i++)
        text_append(text, "%s %%%d", i ? "," : "", p->numbers[node->operands[i]->id]);
    if (node->op == OP_INPUT)
        print_input(text, &node->graph->inputs.items[node->input.position]);
    if (node->op == OP_CONSTANT)
        print_constant(p, node);
    for (const Field *field = fields_of(node->op); field->name; field++)
        if (!field->is_optional || field_get(field, node, 0))
            print_field(text, field, node);
    print_location(text, &node->location, p->weights->file != NULL);
    if (node_body(node))
        print_body(p, node_body(node));
    text_append(text, "\n");
}

static void print_body(const GraphPrinter *outer, const Graph *graph) {
    Text *text = outer->text;
    GraphPrinter p = {text, outer->weights, outer->indent + INDENT,
                      NEW_ARRAY(text->arena, int, graph->nodes.count)};
    const int *uses = graph_count_uses(text->arena, graph);
    text_append(text, " {\n");
    for (int id = 0, number = 0; id < graph->nodes.count; id++) {
        if (!uses[id])
            continue;
        p.numbers[id] = number++;
        print_node(&p, graph->nodes.items[id]);
    }
    VEC_EACH (input, graph->inputs)
        if (input->update)
            text_append(text, "%*supdate %%%d = %%%d\n", p.indent, "", p.numbers[input->node->id],
                        p.numbers[input->update->id]);
    text_append(text, "%*sreturn", p.indent, "");
    for (int i = 0; i < graph->outputs.count; i++) {
        text_append(text, "%s %%%d", i ? "," : "", p.numbers[graph->outputs.items[i]->id]);
        print_name(text, frit_graph_result_name(graph, i));
    }
    text_append(text, "\n%*s}", outer->indent, "");
}

/* The file of weights is named first, but only once it is known that there are any. */
void graph_print_with_weights(Text *text, const Graph *graph, Weights *weights) {
    Text body = {.arena = text->arena};
    print_body(&(GraphPrinter){.text = &body, .weights = weights}, graph);
    text_append(text, "frit %d\n", GRAPH_TEXT_VERSION);
    if (weights->file && weights->list.count) {
        text_append(text, "weights");
        print_name(text, weights->file);
        text_append(text, "\n");
    }
    text_append(text, "%sgraph", graph->flushes_subnormals ? "flushing " : "");
    print_name(text, graph->name);
    text_append(text, "%s\n", body.chars);
}

void graph_print(Text *text, const Graph *graph) {
    graph_print_with_weights(text, graph, &(Weights){0});
}

const char *node_name(const Node *node) {
    static const char *const reductions[OP_COUNT] = {
        [OP_ADD] = "sum", [OP_MUL] = "product", [OP_MAX] = "maximum", [OP_MIN] = "minimum"};
    return node->op == OP_REDUCE ? reductions[node->reduce.combine] : op_table[node->op].name;
}
