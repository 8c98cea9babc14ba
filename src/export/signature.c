/* A graph as a C function: its name, and its parameters. */
#include "export/export.h"

#include <dlfcn.h>
#include <string.h>
#include <strings.h>

const char *const entry_suffixes[ENTRY_KINDS] = {"", "_generic", "_info"};

/* The keywords of C and C++, the usual macros in lower case, and the header's own names. */
static const char reserved_words[] =
    " alignas alignof and and_eq asm assert auto bitand bitor bool break call case catch char class"
    " co_await co_return co_yield compl complex concept const const_cast consteval constexpr"
    " constinit continue decltype default delete do double dynamic_cast else enum errno explicit"
    " export extern false float for friend frit_call frit_exported frit_parameter frit_role goto if"
    " imaginary inline int linux long main mutable namespace new noexcept noreturn not not_eq"
    " nullptr operator or or_eq private protected public register reinterpret_cast requires"
    " restrict return short signed sizeof static static_assert static_cast stderr stdin stdout"
    " struct switch template this thread_local throw true try typedef typeid typename typeof"
    " typeof_unqual union unix unsigned using virtual void volatile while xor xor_eq"
    " char8_t char16_t char32_t wchar_t size_t int8_t int16_t int32_t int64_t"
    " uint8_t uint16_t uint32_t uint64_t I EOF INFINITY NAN NULL ";

static bool is_reserved(const char *word) {
    size_t length = strlen(word);
    for (const char *at = reserved_words; (at = strstr(at, word)); at++)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

static bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static bool is_letter_or_digit(char c) {
    return is_letter(c) || (c >= '0' && c <= '9');
}

/* Adds the words of `name`, with one underscore between each and the next. */
static void append_words(Text *text, const char *name) {
    for (const char *at = name; *at; at++) {
        bool starts_word = at == name || !is_letter_or_digit(at[-1]);
        if (is_letter_or_digit(*at))
            text_append(text, "%s%c", starts_word && text->length ? "_" : "", *at);
    }
}

static bool has_identifier(const Routine *routine, const char *identifier) {
    VEC_EACH (parameter, routine->parameters)
        if (strcmp(parameter->identifier, identifier) == 0)
            return true;
    return false;
}

static const char *new_identifier(Arena *arena, const Routine *routine, const char *name,
                                  const char *noun, int index) {
    Text text = {.arena = arena};
    append_words(&text, name ? name : "");
    if (!text.length || !is_letter(*text.chars)) {
        text.length = 0;
        text_append(&text, "%s_%d", noun, index);
    }
    if (is_reserved(text.chars))
        text_append(&text, "_");
    size_t length = text.length;
    for (int number = 2; has_identifier(routine, text.chars); number++) {
        text.length = length;
        text_append(&text, "_%d", number);
    }
    return text.chars;
}

static void add_parameter(Arena *arena, Routine *routine, Parameter parameter, int index) {
    const char *noun = parameter.role == FRIT_ROLE_RESULT ? "result" : "argument";
    parameter.identifier = new_identifier(arena, routine, parameter.name, noun, index);
    parameter.name = parameter.name ? arena_string(arena, parameter.name) : parameter.identifier;
    (void)VEC_PUSH(arena, routine->parameters, parameter);
}

void list_parameters(Arena *arena, const Graph *graph, Routine *routine) {
    const int *namesakes = graph_find_namesakes(arena, graph);
    frit_role *roles = NEW_ARRAY(arena, frit_role, graph->inputs.count);
    VEC_EACH (node, graph->nodes)
        if ((*node)->op == OP_WEAK && (*node)->operands[0]->op == OP_INPUT && !node_rank(*node))
            roles[(*node)->operands[0]->input.position] = FRIT_ROLE_NUMBER;
    for (int i = 0; i < graph->outputs.count; i++)
        if (namesakes[i] >= 0)
            roles[namesakes[i]] = FRIT_ROLE_UPDATED;

    for (int i = 0; i < graph->inputs.count; i++) {
        const GraphInput *input = &graph->inputs.items[i];
        frit_role role = input->update ? FRIT_ROLE_UPDATED : roles[i];
        add_parameter(arena, routine, (Parameter){input->name, NULL, role, input->node->type}, i);
    }
    for (int i = 0; i < graph->outputs.count; i++)
        if (namesakes[i] < 0)
            add_parameter(arena, routine,
                          (Parameter){frit_graph_result_name(graph, i), NULL, FRIT_ROLE_RESULT,
                                      graph->outputs.items[i]->type},
                          i);
}

const char *default_name(Arena *arena, const char *stem, const Routine *routine) {
    Text text = {.arena = arena};
    append_words(&text, stem);
    size_t length = text.length;
    append_words(&text, routine->graph_name ? routine->graph_name : "");
    if (text.length == length)
        append_words(&text, "run");
    return text.chars;
}

static bool is_identifier(const char *name) {
    for (const char *at = name; *at; at++)
        if (!is_letter_or_digit(*at) && *at != '_')
            return false;
    return is_letter(*name);
}

/* An exported `exp` would take the place of libm's, for the user's program and for generated code.
 */
static bool is_in_c_library(const char *name) {
    void *libm = dlopen("libm.so.6", RTLD_LAZY); /* through which libc is searched too */
    bool is_found = libm && dlsym(libm, name);
    if (libm)
        dlclose(libm);
    return is_found;
}

/* Case is ignored, since the header's macros have the name in capitals. */
static bool is_symbol_of(const char *symbol, const char *name) {
    for (int kind = 0; kind < ENTRY_KINDS; kind++)
        if (strncasecmp(symbol, name, strlen(name)) == 0 &&
            strcmp(symbol + strlen(name), entry_suffixes[kind]) == 0)
            return true;
    return false;
}

frit_status check_name(const char *name, const Routine *others, int count) {
    const char *fault = NULL;
    if (!is_identifier(name))
        fault = "a name starts with a letter, and has only letters, digits and underscores";
    else if (is_reserved(name))
        fault = "C or C++ has another use for that word";
    else if (is_in_c_library(name))
        fault = "the C library has that name";
    if (fault)
        return fail(FRIT_ERROR_VALUE, "export: a function cannot be called \"%s\": %s", name,
                    fault);
    for (const Routine *other = others; other && other < others + count; other++)
        if (other->name && (is_symbol_of(name, other->name) || is_symbol_of(other->name, name)))
            return fail(FRIT_ERROR_VALUE,
                        "export: \"%s\" clashes with the library's function \"%s\"; give each a "
                        "name of its own",
                        name, other->name);
    return FRIT_OK;
}

static void print_element_type(Text *text, frit_dtype dtype) {
    if (dtype_is_half(dtype))
        text_append(text, "uint16_t");
    else if (dtype_is(dtype, KIND_COMPLEX))
        text_append(text, "%s _Complex", dtype == FRIT_COMPLEX64 ? "float" : "double");
    else if (dtype_is(dtype, KIND_FLOAT))
        text_append(text, dtype == FRIT_FLOAT32 ? "float" : "double");
    else
        text_append(text, "%s%s", frit_dtype_name(dtype), dtype == FRIT_BOOL ? "" : "_t");
}

void print_parameters(Text *text, const Routine *routine, const char *separator, bool is_numbered) {
    VEC_EACH (parameter, routine->parameters) {
        text_append(text, "%s", parameter->role == FRIT_ROLE_ARGUMENT ? "const " : "");
        print_element_type(text, parameter->type.dtype);
        text_append(text, parameter->role == FRIT_ROLE_NUMBER ? " " : " *");
        if (is_numbered)
            text_append(text, "p%d", (int)(parameter - routine->parameters.items));
        else
            text_append(text, "%s", parameter->identifier);
        text_append(text, ",%s", separator);
    }
    text_append(text, "frit_call *call");
}

size_t routine_workspace_bytes(const Routine *routine) {
    const Program *program = routine->program;
    bool has_one = !program->executable.cuda && program->executable.workspace_bytes;
    return has_one ? program->executable.workspace_bytes + WORKSPACE_ALIGNMENT : 0;
}
