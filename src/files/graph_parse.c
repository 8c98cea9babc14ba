/* A recursive-descent parser of what ir/graph/print.c writes. Each node is verified as it is built,
 * as a traced one is. */
#include "files/files.h"
#include "ir/graph/build.h"
#include "ir/graph/region.h"
#include "ir/routine/routine.h"

#include <frit/stablehlo.h>
#include <stdio.h>
#include <string.h>

typedef struct Parser {
    Arena arena;
    Scanner scanner;
    bool is_file; /* the scanner has a real path, beside which are the weights */
    Graph *whole;
    frit_archive *loaded; /* the weights, if they came from the file that the text names */
    const frit_archive *weights;
    const char *latest_file; /* of a location, kept in the graph */
    int node_count;          /* in all bodies */
} Parser;

/* One graph, the whole or a body. It sees no value from outside itself. */
typedef struct Body {
    Parser *parser;
    Graph *graph;
    int depth;
    NameMap values;
} Body;

/* Fails at `token` with the library's latest failure, unless `ok`. */
static void require_at(Parser *p, const char *token, bool ok) {
    if (ok)
        return;
    p->scanner.token = token;
    scan_fail(&p->scanner, frit_last_status(), "%s", frit_last_error());
}

static void require_sound(const Body *body, const char *token) {
    require_at(body->parser, token, !frit_graph_status(body->graph));
}

static const char *next_token(Scanner *s) {
    scan_peek(s);
    return s->token;
}

static void scan_line_ends(Scanner *s) {
    if (scan_peek(s) != '\n' && scan_peek(s) != EOF)
        scan_expected(s, "the end of the line");
    scan_blank_lines(s);
}

/* A copy that lives as long as the graph. */
static const char *keep(Parser *p, const char *string) {
    const char *copy = arena_string(&p->whole->arena, string);
    require_at(p, p->scanner.token, copy);
    return copy;
}

/* NULL if there is none. */
static const char *accept_name(Body *body) {
    Scanner *s = &body->parser->scanner;
    if (!scan_is_at_string(s))
        return NULL;
    const char *name = scan_string(s, "a name");
    if (!*name || body->depth)
        scan_fail(s, FRIT_ERROR_VALUE, "%s",
                  *name ? "a body's inputs and results have no names" : "a name cannot be empty");
    return keep(body->parser, name);
}

/* ---- Values ---- */

static Word scan_value_name(Scanner *s) {
    scan_mark(s, '%');
    const char *start = s->token;
    Word name = scan_word(s, "the name of a value");
    s->token = start;
    return name;
}

static Node *scan_operand(const Body *body) {
    Scanner *s = &body->parser->scanner;
    Word name = scan_value_name(s);
    const NameEntry *named = name_map_find(&body->values, name.chars);
    if (!named)
        scan_fail(s, FRIT_ERROR_VALUE, "%%%s is not defined above%s", name.chars,
                  body->depth ? ", in this body" : "");
    return named->value;
}

static Node *scan_value(const Body *body) {
    Node *value = scan_operand(body);
    if (!node_has_value(value))
        scan_fail(&body->parser->scanner, FRIT_ERROR_VALUE, "a %s is not a value",
                  op_table[value->op].name);
    return value;
}

/* ---- Nodes ---- */

static Type scan_type(Scanner *s) {
    for (frit_dtype dtype = 0; dtype_is_valid(dtype); dtype++)
        if (scan_accept_word(s, dtype_table[dtype].name))
            return (Type){dtype, scan_shape(s, "[]")};
    scan_expected(s, "a type, such as float32[2, 3]");
}

static Op scan_op(Scanner *s) {
    Word name = scan_word(s, "an op");
    for (Op op = 0; op < OP_COUNT; op++)
        if (op != OP_PARAMETER && op != OP_LOOP && !strcmp(name.chars, op_table[op].name))
            return op;
    scan_expected(s, "an op that has a type");
}

static const void *scan_weight(Parser *p, const Type *type) {
    Scanner *s = &p->scanner;
    const char *name = scan_string(s, "a name");
    const frit_buffer *weight = p->weights ? archive_find(p->weights, name) : NULL;
    if (!weight)
        scan_fail(s, FRIT_ERROR_VALUE, "\"%s\" is not among the weights, %s", name,
                  p->weights ? "which may be those of another graph" : "for there are none");
    Type found = {frit_buffer_dtype(weight), frit_buffer_shape(weight)};
    if (!type_equal(&found, type))
        scan_fail(s, FRIT_ERROR_VALUE, "the weight \"%s\" is %s, not %s", name,
                  type_text(&found).chars, type_text(type).chars);
    const void *data = type_bytes(type) ? frit_buffer_data(weight) : "";
    require_at(p, s->token, data);
    return data;
}

static Location accept_location(Parser *p) {
    Scanner *s = &p->scanner;
    if (!scan_accept_word(s, "at"))
        return (Location){0};
    const char *file = scan_string(s, "a file's name in quotes");
    if (!p->latest_file || strcmp(file, p->latest_file) != 0)
        p->latest_file = keep(p, file);
    scan_mark(s, ':');
    Location location = {p->latest_file, (int)scan_integer(s, "a line", INT_MIN, INT_MAX), NULL};
    if (scan_accept_word(s, "deriving"))
        location.derivative_of = keep(p, scan_word(s, "an op").chars);
    return location;
}

static void parse_body(Body *body);

static Graph *parse_inner_body(const Body *outer) {
    Parser *p = outer->parser;
    const char *start = next_token(&p->scanner);
    if (outer->depth == MAX_NESTING)
        scan_fail(&p->scanner, FRIT_ERROR_LIMIT, "bodies are nested over the limit of %d deep",
                  MAX_NESTING);
    Body body = {.parser = p, .graph = graph_new_body(p->whole), .depth = outer->depth + 1};
    require_at(p, start, body.graph);
    parse_body(&body);
    return body.graph;
}

/* What follows the equals sign. */
static Node *parse_node(Body *body) {
    Parser *p = body->parser;
    Scanner *s = &p->scanner;
    Node pattern = {.op = OP_LOOP};
    if (!scan_accept_word(s, "loop")) {
        pattern.type = scan_type(s);
        pattern.op = scan_op(s);
    }
    const char *start = s->token;

    NodeVec operands = {0};
    for (bool more = scan_peek(s) == '%'; more; more = scan_accept_comma(s))
        (void)VEC_PUSH(&p->arena, operands, scan_operand(body));
    pattern.operands = operands.items;
    pattern.operand_count = operands.count;
    GraphInput input = {0};
    if (pattern.op == OP_INPUT) {
        input.name = accept_name(body);
        input.donated = !body->depth && scan_accept_word(s, "donated");
    } else if (pattern.op == OP_CONSTANT) {
        pattern.constant.data =
            scan_is_at_string(s) ? scan_weight(p, &pattern.type) : scan_elements(s, &pattern.type);
    }
    scan_fields(s, &pattern);
    if (op_has(pattern.op, OP_ROUTINE) && pattern.routine.interleaved)
        scan_fail(s, FRIT_ERROR_VALUE, "only the compiler may interleave a routine's arrays");
    if (op_has(pattern.op, OP_ROUTINE) && routine_has_table_at(&pattern, pattern.operand_count - 1))
        scan_fail(s, FRIT_ERROR_VALUE, "only the compiler may give a routine its table");
    Location location = accept_location(p);
    if (pattern.op == OP_LOOP)
        pattern.loop.body = parse_inner_body(body);
    else if (pattern.op == OP_RULE && scan_peek(s) == '{')
        pattern.rule.body = parse_inner_body(body);

    require_at(p, start, !node_verify(&pattern));
    body->graph->location = location;
    Node *node = build_from(body->graph, &pattern);
    body->graph->location = (Location){0};
    require_sound(body, start);
    if (pattern.op == OP_INPUT) {
        input.node = node;
        body->graph->inputs.items[node->input.position] = input;
    }
    return node;
}

/* ---- Statements ---- */

static void parse_definition(Body *body) {
    Parser *p = body->parser;
    Scanner *s = &p->scanner;
    Word name = scan_value_name(s);
    if (name_map_find(&body->values, name.chars))
        scan_fail(s, FRIT_ERROR_VALUE, "%%%s is defined twice", name.chars);
    if (++p->node_count > MAX_NODES)
        scan_fail(s, FRIT_ERROR_LIMIT, "the graph is over the limit of %d nodes", MAX_NODES);
    scan_mark(s, '=');
    name_map_add(&p->arena, &body->values, name.chars, parse_node(body));
}

static void parse_update(Body *body) {
    Scanner *s = &body->parser->scanner;
    const char *start = next_token(s);
    Node *input = scan_value(body);
    scan_mark(s, '=');
    frit_update(input, scan_value(body));
    require_sound(body, start);
}

/* Unlike frit_output, this leaves a host number the type that its line states. */
static void parse_results(Body *body) {
    Parser *p = body->parser;
    Scanner *s = &p->scanner;
    Graph *graph = body->graph;
    for (bool more = scan_peek(s) == '%'; more; more = scan_accept_comma(s)) {
        Node *value = scan_value(body);
        require_at(p, s->token, VEC_PUSH(&graph->arena, graph->outputs, value));
        const char *name = accept_name(body);
        if (name)
            frit_graph_set_result_name(graph, graph->outputs.count - 1, name);
        require_sound(body, s->token);
    }
}

static void parse_body(Body *body) {
    Scanner *s = &body->parser->scanner;
    scan_mark(s, '{');
    for (scan_line_ends(s); !scan_accept_word(s, "return"); scan_line_ends(s)) {
        if (scan_accept_word(s, "update"))
            parse_update(body);
        else if (scan_peek(s) == '%')
            parse_definition(body);
        else
            scan_expected(s, "a definition, 'update' or 'return'");
    }
    parse_results(body);
    scan_line_ends(s);
    scan_mark(s, '}');
}

/* ---- The whole text ---- */

static void parse_weights(Parser *p) {
    Scanner *s = &p->scanner;
    const char *file = scan_string(s, "a file's name in quotes");
    if (strchr(file, '/'))
        scan_fail(s, FRIT_ERROR_VALUE, "the weights must be in the same folder as the graph");
    if (p->is_file) {
        p->weights = p->loaded = frit_archive_load(path_beside(&p->arena, s->path, file));
        require_at(p, s->token, p->loaded);
    }
    scan_line_ends(s);
}

static bool starts_with(const Scanner *s, const char *mark) {
    return (size_t)(s->end - s->at) >= strlen(mark) && !memcmp(s->at, mark, strlen(mark));
}

static void parse(void *context) {
    Parser *p = context;
    Scanner *s = &p->scanner;
    s->has_lines = true;
    if (starts_with(s, "\xff\xfe") || starts_with(s, "\xfe\xff"))
        scan_fail(s, FRIT_ERROR_VALUE, "the text is UTF-16; save it as UTF-8");
    if (starts_with(s, "\xef\xbb\xbf")) /* a byte order mark, which takes up no column */
        s->start = s->at += 3;

    scan_blank_lines(s);
    if (!scan_accept_word(s, "frit"))
        scan_expected(s, "'frit', with which a graph file starts");
    int64_t version = scan_integer(s, "the version", 1, INT_MAX);
    if (version > GRAPH_TEXT_VERSION)
        scan_fail(s, FRIT_ERROR_UNSUPPORTED,
                  "the format is version %d, but frit " FRIT_VERSION " reads only up to %d",
                  (int)version, GRAPH_TEXT_VERSION);
    scan_line_ends(s);
    if (scan_accept_word(s, "weights"))
        parse_weights(p);

    p->whole->flushes_subnormals = scan_accept_word(s, "flushing");
    if (!scan_accept_word(s, "graph"))
        scan_expected(s, "'graph'");
    Body whole = {.parser = p, .graph = p->whole};
    p->whole->name = accept_name(&whole);
    parse_body(&whole);
    scan_line_ends(s);
    if (scan_peek(s) != EOF)
        scan_expected(s, "nothing after the graph");
}

static frit_status check_text_length(const char *name, uint64_t length) {
    if (length <= 1U << 30)
        return FRIT_OK;
    return fail(FRIT_ERROR_LIMIT, "%s is over the limit of 1 GiB for the text of a graph", name);
}

static Graph *parse_text(const char *name, const char *text, size_t length,
                         const frit_archive *weights, bool is_file) {
    Parser p = {.is_file = is_file, .whole = frit_graph_new(), .weights = weights};
    p.scanner = scanner_begin(&p.arena, name, text, length);
    if (p.whole && arena_run(&p.arena, parse, &p)) {
        frit_graph_free(p.whole);
        p.whole = NULL;
    }
    frit_archive_free(p.loaded);
    arena_free(&p.arena);
    return p.whole;
}

Graph *graph_parse(const char *name, const char *text, size_t length, const frit_archive *weights) {
    return check_text_length(name, length) ? NULL : parse_text(name, text, length, weights, false);
}

static Graph *parse_stablehlo(const char *path, const char *bytes, size_t size) {
    Graph *graph = frit_stablehlo_parse(bytes, size, NULL);
    return graph ? graph : fail_null(frit_last_status(), "%s: %s", path, frit_last_error());
}

frit_graph *frit_graph_load(const char *path) {
    Arena arena = {0};
    Source source = {0};
    Graph *graph = NULL;
    if (!source_open(&source, path) && !check_text_length(path, source.size)) {
        char *text = arena_alloc(&arena, source.size + 1, 1);
        if (text && !source_read(&source, text, source.size))
            graph = is_stablehlo(text, source.size)
                        ? parse_stablehlo(path, text, source.size)
                        : parse_text(path, text, source.size, NULL, true);
    }
    if (!graph)
        name_foreign_format(&source, FORMAT_GRAPH);
    source_close(&source);
    arena_free(&arena);
    return graph;
}

frit_graph *frit_graph_parse(const char *text, size_t length, const frit_archive *weights) {
    if (text)
        return graph_parse("<text>", text, length, weights);
    return fail_null(FRIT_ERROR_VALUE, "the text is NULL");
}
