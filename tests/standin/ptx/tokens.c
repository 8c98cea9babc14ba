/* Splitting PTX into words, numbers and punctuation. A word keeps its dots: "ld.global.f32". */
#include "ptx/parser.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

_Noreturn void refuse_text(Parser *parser, const char *reason, Word word) {
    int line = 1;
    for (const char *at = parser->module->text; at < word.chars; at++)
        line += *at == '\n';
    report_fault("PTX line %d: %s: %.*s", line, reason, word.length, word.chars);
    longjmp(parser->failure, 1);
}

bool word_is(Word word, const char *text) {
    return word.chars[0] == text[0] && strncmp(word.chars, text, (size_t)word.length) == 0 &&
           !text[word.length];
}

bool words_equal(Word a, Word b) {
    return a.length == b.length && memcmp(a.chars, b.chars, (size_t)a.length) == 0;
}

static bool in_word(char letter) {
    return isalnum((unsigned char)letter) || (letter && strchr("_$%.", letter));
}

static const char *skip_blanks(const char *at) {
    for (;;) {
        while (isspace((unsigned char)*at))
            at++;
        if (at[0] != '/' || at[1] != '/')
            return at;
        at += strcspn(at, "\n");
    }
}

static const char *end_of_token(const char *at) {
    if (!in_word(*at))
        return *at ? at + 1 : at;
    while (in_word(*at) || (at[0] == ':' && at[1] == ':'))
        at += *at == ':' ? 2 : 1;
    return at;
}

Word take(Parser *parser) {
    Word taken = parser->token;
    if (!*taken.chars)
        refuse_text(parser, "the text ends too soon", taken);
    const char *start = skip_blanks(taken.chars + taken.length);
    parser->token = (Word){start, (int)(end_of_token(start) - start)};
    return taken;
}

bool accept(Parser *parser, const char *text) {
    if (!word_is(parser->token, text))
        return false;
    take(parser);
    return true;
}

void expect(Parser *parser, const char *text) {
    if (!accept(parser, text))
        refuse_text(parser, "unexpected text", parser->token);
}

bool at_number(const Parser *parser) {
    return isdigit((unsigned char)parser->token.chars[0]) || parser->token.chars[0] == '-';
}

uint64_t take_number(Parser *parser) {
    bool negative = accept(parser, "-");
    Word word = take(parser);
    bool is_float = word.length > 2 && word.chars[0] == '0' && strchr("fFdD", word.chars[1]);
    char *end = NULL;
    uint64_t number = is_float ? strtoull(word.chars + 2, &end, 16) : strtoull(word.chars, &end, 0);
    if (end + (*end == 'U') != word.chars + word.length || (negative && is_float))
        refuse_text(parser, "not a number", word);
    return negative ? -number : number;
}

DataType type_named(Word word) {
    static const struct {
        const char *name;
        DataType type;
    } types[] = {
        {"pred", {PREDICATE, 1}}, {"b8", {BITS, 8}},       {"b16", {BITS, 16}},
        {"b32", {BITS, 32}},      {"b64", {BITS, 64}},     {"u8", {UNSIGNED, 8}},
        {"u16", {UNSIGNED, 16}},  {"u32", {UNSIGNED, 32}}, {"u64", {UNSIGNED, 64}},
        {"s8", {SIGNED, 8}},      {"s16", {SIGNED, 16}},   {"s32", {SIGNED, 32}},
        {"s64", {SIGNED, 64}},    {"f32", {FLOAT, 32}},    {"f64", {FLOAT, 64}},
        {"f16", {HALF, 16}},
    };
    for (int i = 0; i < LENGTH(types); i++)
        if (word_is(word, types[i].name))
            return types[i].type;
    return (DataType){0};
}
