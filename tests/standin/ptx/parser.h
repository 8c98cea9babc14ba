/* The state and helpers that the three parts of the parser share. An error leaves by longjmp. */
#ifndef FRIT_TESTS_STANDIN_PARSER_H
#define FRIT_TESTS_STANDIN_PARSER_H

#include "ptx/ptx.h"

#include <setjmp.h>

typedef struct Symbol {
    Word name;
    int count; /* of numbered registers, as in %r<9>, or 0 for a single name */
    Operand value;
} Symbol;

/* The place of a label, or a branch to it. */
typedef struct Label {
    Word name;
    int instruction;
} Label;

typedef struct Parser {
    Module *module;
    uint64_t data_address;
    Word token; /* empty at the end */
    LIST(Symbol) symbols;
    LIST(Label) labels, branches;
    jmp_buf failure;
} Parser;

/* tokens.c */
_Noreturn void refuse_text(Parser *parser, const char *reason, Word word);
bool word_is(Word word, const char *text);
bool words_equal(Word a, Word b);
Word take(Parser *parser);
bool accept(Parser *parser, const char *text);
void expect(Parser *parser, const char *text);
bool at_number(const Parser *parser);
/* An integer, or the bits of a float. */
uint64_t take_number(Parser *parser);
/* The kind is 0 if the word, which has no dot, names no type. */
DataType type_named(Word word);

/* decode.c */
void parse_instruction(Parser *parser);

#endif
