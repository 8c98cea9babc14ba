/* Parsing one instruction, and finding its row in the tables of opcodes. */
#include "ptx/parser.h"
#include "ptx/thread.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_BYTES = 96 };

static uint32_t modifier_named(Word word) {
    static const struct {
        const char *name;
        uint32_t modifier;
    } modifiers[] = {
        {"rn", NEAREST},
        {"rz", TO_ZERO},
        {"rm", DOWN},
        {"rp", UP},
        {"rni", TO_INTEGER | NEAREST},
        {"rzi", TO_INTEGER | TO_ZERO},
        {"rmi", TO_INTEGER | DOWN},
        {"rpi", TO_INTEGER | UP},
        {"ftz", FLUSH},
        {"sat", SATURATE},
        {"approx", APPROXIMATE},
        {"full", APPROXIMATE},
        {"cc", CARRY_OUT},
        {"NaN", KEEP_NAN},
        {"global", GLOBAL},
        {"const", GLOBAL},
        {"shared", SHARED},
        {"local", LOCAL},
        {"param", PARAMETER},
        {"v2", VECTOR},
        {"v4", VECTOR},
        {"v8", VECTOR},
        {"nc", READ_ONLY},
        {"volatile", COHERENT},
        {"relaxed", COHERENT},
        {"acquire", COHERENT},
        {"release", COHERENT | RELEASE},
        {"acq_rel", COHERENT | RELEASE},
    };
    static const char *const hints[] = {"uni", "aligned", "ca", "cg",  "cs",  "cv", "lu",
                                        "wb",  "wt",      "sc", "cta", "gpu", "gl", "sys"};
    for (int i = 0; i < LENGTH(modifiers); i++)
        if (word_is(word, modifiers[i].name))
            return modifiers[i].modifier;
    for (int i = 0; i < LENGTH(hints); i++)
        if (word_is(word, hints[i]))
            return HINT;
    return 0;
}

/* Moves types and modifiers into the instruction. The other words make up `name`: "mul.lo". */
static void split_mnemonic(Word mnemonic, Instruction *instruction, char *name) {
    const char *end = mnemonic.chars + mnemonic.length;
    for (const char *at = mnemonic.chars; at < end;) {
        const char *dot = memchr(at, '.', (size_t)(end - at));
        Word word = {at, (int)((dot ? dot : end) - at)};
        DataType type = type_named(word);
        uint32_t modifier = type.kind ? 0 : modifier_named(word);
        instruction->modifiers |= modifier;
        if (type.kind) {
            instruction->source_type = type;
            if (!instruction->type.kind)
                instruction->type = type;
        } else if (!modifier) {
            size_t used = strlen(name);
            (void)snprintf(name + used, NAME_BYTES - used, "%s%.*s", used ? "." : "", word.length,
                           word.chars);
        }
        at += word.length + 1;
    }
}

static const Opcode *find_opcode(const char *name, const Instruction *instruction) {
    const Opcode *const tables[] = {integer_opcodes, float_opcodes, memory_opcodes,
                                    control_opcodes};
    for (int i = 0; i < LENGTH(tables); i++)
        for (const Opcode *opcode = tables[i]; opcode->name; opcode++)
            if (opcode->name[0] == name[0] && strcmp(opcode->name, name) == 0 &&
                (opcode->kinds & instruction->type.kind || opcode->kinds == instruction->type.kind))
                return instruction->modifiers & ~opcode->modifiers ? NULL : opcode;
    return NULL;
}

static Operand take_symbol(Parser *parser) {
    Word word = take(parser);
    Word stem = word;
    while (stem.length && isdigit((unsigned char)stem.chars[stem.length - 1]))
        stem.length--;
    long number = stem.length < word.length ? strtol(stem.chars + stem.length, NULL, 10) : -1;
    for (int i = parser->symbols.count - 1; i >= 0; i--) {
        const Symbol *symbol = &parser->symbols.items[i];
        if (!symbol->count && words_equal(symbol->name, word))
            return symbol->value;
        if (number >= 0 && number < symbol->count && words_equal(symbol->name, stem))
            return (Operand){symbol->value.slot + number, 0};
    }
    refuse_text(parser, "unknown name", word);
}

static Operand take_operand(Parser *parser) {
    bool brackets = accept(parser, "[");
    bool negated = accept(parser, "!");
    Operand operand = at_number(parser) ? (Operand){0, take_number(parser)} : take_symbol(parser);
    operand.constant += negated;
    if (accept(parser, "+"))
        operand.constant += take_number(parser);
    if (brackets)
        expect(parser, "]");
    return operand;
}

static void add_operand(Parser *parser, Instruction *instruction, Operand operand) {
    if (instruction->operand_count == MAX_OPERANDS)
        refuse_text(parser, "too many operands", instruction->text);
    instruction->operands[instruction->operand_count++] = operand;
}

/* Adds the operands up to `closer`, and returns their number. */
static int add_operands(Parser *parser, Instruction *instruction, const char *closer) {
    int count = 0;
    for (; !accept(parser, closer); count++) {
        add_operand(parser, instruction, take_operand(parser));
        accept(parser, ",");
    }
    return count;
}

static void add_passed(Parser *parser) {
    while (!accept(parser, ")")) {
        uint64_t variable = take_operand(parser).constant;
        APPEND(parser->module->passed, variable);
        accept(parser, ",");
    }
}

/* The operands become: the function's number, then where its variables start in Module.passed. */
static void parse_call(Parser *parser, Instruction *instruction) {
    int first = parser->module->passed.count;
    add_operand(parser, instruction, (Operand){0});
    add_operand(parser, instruction, (Operand){0, (uint64_t)first});
    if (accept(parser, "(")) {
        add_passed(parser);
        expect(parser, ",");
    }
    Word name = take(parser);
    if (accept(parser, ",")) {
        expect(parser, "(");
        add_passed(parser);
    }
    for (int i = 0; i < parser->module->functions.count; i++) {
        const Function *function = &parser->module->functions.items[i];
        instruction->operands[0].constant = (uint64_t)i;
        if (words_equal(function->name, name) &&
            function->parameter_count == parser->module->passed.count - first)
            return;
    }
    refuse_text(parser, "unknown function", name);
}

/* A shuffle always gets its second result, and a move with braces gets a name of its own. */
static void parse_operands(Parser *parser, Instruction *instruction, char *name) {
    while (!word_is(parser->token, ";")) {
        bool first = instruction->operand_count == 0;
        if (accept(parser, "{")) {
            instruction->lanes = (uint8_t)add_operands(parser, instruction, "}");
            if (strcmp(name, "mov") == 0)
                (void)snprintf(name, NAME_BYTES, "mov.%s", first ? "unpack" : "pack");
        } else {
            add_operand(parser, instruction, take_operand(parser));
        }
        if (first && strncmp(name, "shfl", 4) == 0)
            add_operand(parser, instruction,
                        accept(parser, "|") ? take_symbol(parser) : (Operand){SINK_REGISTER, 0});
        accept(parser, ",");
    }
}

void parse_instruction(Parser *parser) {
    Instruction instruction = {.lanes = 1, .guard = {ZERO_REGISTER, 1}};
    if (accept(parser, "@"))
        instruction.guard = take_operand(parser);
    Word mnemonic = take(parser);
    instruction.text = (Word){mnemonic.chars, (int)strcspn(mnemonic.chars, ";")};
    char name[NAME_BYTES] = "";
    split_mnemonic(mnemonic, &instruction, name);
    if (!find_opcode(name, &instruction))
        refuse_text(parser, "unknown instruction", instruction.text);

    if (strcmp(name, "call") == 0)
        parse_call(parser, &instruction);
    else if (strcmp(name, "bra") == 0)
        APPEND(parser->branches, (Label){take(parser), parser->module->code.count});
    else
        parse_operands(parser, &instruction, name);
    expect(parser, ";");

    const Opcode *opcode = find_opcode(name, &instruction);
    if (!opcode || (opcode->operands >= 0 &&
                    instruction.operand_count != opcode->operands + instruction.lanes - 1))
        refuse_text(parser, "unknown form of instruction", instruction.text);
    instruction.execute = opcode->execute;
    instruction.variant = opcode->variant;
    APPEND(parser->module->code, instruction);
}
