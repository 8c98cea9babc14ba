/* Parsing the declarations of a module: functions, registers, variables and labels. */
#include "ptx/parser.h"

#include <stdlib.h>
#include <string.h>

static void declare(Parser *parser, Word name, int count, Operand value) {
    APPEND(parser->symbols, (Symbol){name, count, value});
}

static void declare_fixed_registers(Parser *parser) {
    static const char *const names[FIXED_REGISTERS] = {
        [SINK_REGISTER] = "_",
        "%laneid",
        "%tid.x",
        "%tid.y",
        "%tid.z",
        "%ntid.x",
        "%ntid.y",
        "%ntid.z",
        "%ctaid.x",
        "%ctaid.y",
        "%ctaid.z",
        "%nctaid.x",
        "%nctaid.y",
        "%nctaid.z",
    };
    for (int slot = SINK_REGISTER; slot < FIXED_REGISTERS; slot++)
        declare(parser, (Word){names[slot], (int)strlen(names[slot])}, 0, (Operand){slot, 0});
    declare(parser, (Word){"WARP_SZ", 7}, 0, (Operand){ZERO_REGISTER, WARP});
}

static DataType take_type(Parser *parser) {
    Word word = take(parser);
    DataType type = type_named((Word){word.chars + 1, word.length - 1});
    if (!type.kind)
        refuse_text(parser, "unknown type", word);
    return type;
}

/* Finds room in a kernel's own extent, or in the common one if `own` is NULL. */
static int64_t place(int64_t *own, int64_t *common, uint64_t size) {
    if (!own)
        return -(*common += (int64_t)size);
    *own += (int64_t)size;
    return *own - (int64_t)size;
}

static Extent *own_extent(Function *function) {
    return function && function->is_kernel ? &function->extent : NULL;
}

static void parse_registers(Parser *parser, Function *function) {
    Extent *own = own_extent(function);
    take_type(parser);
    do {
        Word name = take(parser);
        int count = 0;
        if (accept(parser, "<")) {
            count = (int)take_number(parser);
            expect(parser, ">");
        }
        int64_t slot = place(own ? &own->registers : NULL, &parser->module->common.registers,
                             count ? (uint64_t)count : 1);
        declare(parser, name, count, (Operand){slot, 0});
    } while (accept(parser, ","));
    expect(parser, ";");
}

/* What follows the space in a declaration: ".align 4 .b8 name[16]". */
static Variable parse_shape(Parser *parser, uint64_t *element_bytes) {
    Variable variable = {.alignment = accept(parser, ".align") ? take_number(parser) : 0};
    variable.bytes = *element_bytes = take_type(parser).bits / 8;
    if (!variable.alignment)
        variable.alignment = variable.bytes;
    if (accept(parser, ".ptr")) {
        accept(parser, ".global");
        if (accept(parser, ".align"))
            take_number(parser);
    }
    variable.name = take(parser);
    if (accept(parser, "[")) {
        variable.dynamic = !at_number(parser);
        variable.bytes *= variable.dynamic ? 0 : take_number(parser);
        expect(parser, "]");
    }
    return variable;
}

static void parse_variable(Parser *parser, Function *function, Modifier space) {
    Module *module = parser->module;
    Extent *own = own_extent(function);
    uint64_t element_bytes = 0;
    Variable variable = parse_shape(parser, &element_bytes);
    variable.space = space;
    if (variable.bytes >= 1 << WINDOW_BITS)
        refuse_text(parser, "too large a variable", variable.name);
    if (space == PARAMETER) {
        variable.offset = (int64_t)round_up(function->parameter_bytes, variable.alignment);
        function->parameter_bytes = (uint64_t)variable.offset + variable.bytes;
    } else if (space == SHARED) {
        variable.offset =
            place(own ? &own->shared_bytes : NULL, &module->common.shared_bytes, variable.bytes);
    } else {
        variable.offset =
            place(own ? &own->local_bytes : NULL, &module->common.local_bytes, variable.bytes);
    }
    VariableList *list = space == SHARED ? &module->shareds : &module->privates;
    APPEND(*list, variable);
    declare(parser, variable.name, 0, (Operand){0, (uint64_t)list->count << WINDOW_BITS});
}

static void parse_global(Parser *parser) {
    Module *module = parser->module;
    uint64_t element_bytes = 0;
    Variable variable = parse_shape(parser, &element_bytes);
    uint64_t at = round_up((uint64_t)module->data.count, variable.alignment);
    uint64_t end = at + variable.bytes;
    declare(parser, variable.name, 0, (Operand){0, parser->data_address + at});
    while ((uint64_t)module->data.count < end)
        APPEND(module->data, 0);
    if (!accept(parser, "="))
        return;
    bool braces = accept(parser, "{");
    do {
        uint64_t element = take_number(parser);
        if (at == end)
            refuse_text(parser, "too many elements", variable.name);
        memcpy(module->data.items + at, &element, element_bytes);
        at += element_bytes;
    } while (accept(parser, ","));
    if (braces)
        expect(parser, "}");
}

static void skip_line(Parser *parser) {
    const char *end = parser->token.chars + strcspn(parser->token.chars, "\n");
    while (parser->token.chars < end)
        take(parser);
}

static bool skip_annotation(Parser *parser) {
    static const char *const names[] = {".version", ".target", ".address_size", ".pragma",
                                        ".file",    ".loc",    ".minnctapersm", ".maxnreg"};
    for (int i = 0; i < LENGTH(names); i++) {
        if (word_is(parser->token, names[i])) {
            skip_line(parser);
            return true;
        }
    }
    return false;
}

static bool parse_label(Parser *parser) {
    if (parser->token.chars[parser->token.length] != ':')
        return false;
    APPEND(parser->labels, (Label){take(parser), parser->module->code.count});
    expect(parser, ":");
    return true;
}

static void parse_scope(Parser *parser, Function *function) {
    int outer_symbols = parser->symbols.count;
    while (!accept(parser, "}")) {
        if (accept(parser, "{")) {
            parse_scope(parser, function);
        } else if (accept(parser, ".reg")) {
            parse_registers(parser, function);
        } else if (accept(parser, ".local") || accept(parser, ".param")) {
            parse_variable(parser, function, LOCAL);
            expect(parser, ";");
        } else if (accept(parser, ".shared")) {
            parse_variable(parser, function, SHARED);
            expect(parser, ";");
        } else if (!skip_annotation(parser) && !parse_label(parser)) {
            parse_instruction(parser);
        }
    }
    parser->symbols.count = outer_symbols;
}

static void resolve_branches(Parser *parser) {
    for (int i = 0; i < parser->branches.count; i++) {
        const Label *branch = &parser->branches.items[i];
        int at = 0;
        while (at < parser->labels.count &&
               !words_equal(parser->labels.items[at].name, branch->name))
            at++;
        if (at == parser->labels.count)
            refuse_text(parser, "unknown label", branch->name);
        parser->module->code.items[branch->instruction].operands[0].constant =
            (uint64_t)parser->labels.items[at].instruction;
    }
    parser->labels.count = parser->branches.count = 0;
}

static bool parse_parameters(Parser *parser, Function *function) {
    if (!accept(parser, "("))
        return false;
    while (accept(parser, ".param")) {
        parse_variable(parser, function, function->is_kernel ? PARAMETER : LOCAL);
        function->parameter_count++;
        accept(parser, ",");
    }
    expect(parser, ")");
    return true;
}

static void parse_launch_bounds(Parser *parser, Function *function) {
    for (;;) {
        if (accept(parser, ".maxntid")) {
            function->max_threads = (int64_t)take_number(parser);
            while (accept(parser, ","))
                function->max_threads *= (int64_t)take_number(parser);
        } else if (!skip_annotation(parser)) {
            return;
        }
    }
}

/* A definition takes the place of an earlier declaration, so that calls can name it by number. */
static void record_function(Module *module, const Function *function) {
    for (int i = 0; i < module->functions.count; i++) {
        if (words_equal(module->functions.items[i].name, function->name)) {
            module->functions.items[i] = *function;
            return;
        }
    }
    APPEND(module->functions, *function);
}

static void parse_function(Parser *parser, bool is_kernel) {
    int outer_symbols = parser->symbols.count;
    Function function = {
        .is_kernel = is_kernel,
        .start = -1,
        .first_parameter = parser->module->privates.count,
        .extent.registers = FIXED_REGISTERS,
    };
    function.has_result = parse_parameters(parser, &function);
    function.name = take(parser);
    parse_parameters(parser, &function);
    parse_launch_bounds(parser, &function);
    if (!accept(parser, ";")) {
        expect(parser, "{");
        function.start = parser->module->code.count;
        parse_scope(parser, &function);
        resolve_branches(parser);
    }
    record_function(parser->module, &function);
    parser->symbols.count = outer_symbols;
}

static void parse_declaration(Parser *parser) {
    while (accept(parser, ".visible") || accept(parser, ".extern") || accept(parser, ".weak"))
        continue;
    if (accept(parser, ".entry")) {
        parse_function(parser, true);
    } else if (accept(parser, ".func")) {
        parse_function(parser, false);
    } else if (accept(parser, ".global") || accept(parser, ".const")) {
        parse_global(parser);
        expect(parser, ";");
    } else if (accept(parser, ".shared")) {
        parse_variable(parser, NULL, SHARED);
        expect(parser, ";");
    } else if (!skip_annotation(parser)) {
        refuse_text(parser, "unknown directive", parser->token);
    }
}

static bool parse_module(Parser *parser) {
    if (setjmp(parser->failure))
        return false;
    declare_fixed_registers(parser);
    take(parser);
    while (parser->token.length)
        parse_declaration(parser);
    for (int i = 0; i < parser->module->functions.count; i++)
        if (parser->module->functions.items[i].start < 0)
            refuse_text(parser, "undefined function", parser->module->functions.items[i].name);
    return true;
}

Module *module_parse(const char *text, uint64_t data_address) {
    Module *module = allocate(sizeof *module);
    module->text = duplicate(text, strlen(text) + 1);
    Parser parser = {.module = module, .data_address = data_address, .token = {module->text, 0}};
    bool parsed = parse_module(&parser);
    free(parser.symbols.items);
    free(parser.labels.items);
    free(parser.branches.items);
    if (parsed)
        return module;
    module_free(module);
    return NULL;
}

void module_free(Module *module) {
    free(module->text);
    free(module->code.items);
    free(module->functions.items);
    free(module->shareds.items);
    free(module->privates.items);
    free(module->passed.items);
    free(module->data.items);
    free(module);
}
