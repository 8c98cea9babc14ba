#include "files/scanner.h"

#include "base/quote.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Scanner scanner_begin(Arena *arena, const char *path, const char *text, size_t length) {
    return (Scanner){arena, path, text, text, text + length, text, false};
}

static bool is_line_end(char c) {
    return c == '\n' || c == '\r';
}

void scan_fail(Scanner *scanner, frit_status status, const char *format, ...) {
    char reason[ERROR_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    if (!scanner->has_lines)
        arena_fail(scanner->arena, status, "%s: at byte %td of the header: %s", scanner->path,
                   scanner->token - scanner->start, reason);
    int line = 1;
    int column = 1;
    for (const char *at = scanner->start; at < scanner->token; at++) {
        bool ends_line = is_line_end(*at);
        line += ends_line && !(*at == '\n' && at > scanner->start && at[-1] == '\r');
        column = ends_line ? 1 : column + ((*at & 0xc0) != 0x80);
    }
    arena_fail(scanner->arena, status, "%s:%d:%d: %s", scanner->path, line, column, reason);
}

/* Text that is pasted from a web page has these in place of spaces. */
static bool is_at_no_break_space(const Scanner *scanner) {
    return scanner->end - scanner->at >= 2 && !memcmp(scanner->at, "\xc2\xa0", 2);
}

int scan_peek(Scanner *scanner) {
    for (bool in_comment = false; scanner->at < scanner->end; scanner->at++) {
        if (scanner->has_lines && is_at_no_break_space(scanner)) {
            scanner->at++;
            continue;
        }
        char c = *scanner->at;
        in_comment |= scanner->has_lines && c == '#';
        if (is_line_end(c) ? scanner->has_lines : !in_comment && c != ' ' && c != '\t')
            break;
    }
    scanner->token = scanner->at;
    if (scanner->at == scanner->end)
        return EOF;
    return is_line_end(*scanner->at) ? '\n' : (unsigned char)*scanner->at;
}

static bool is_in_word(char c) {
    return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') ||
           (c && strchr("_.+-", c));
}

static size_t peek_word(Scanner *scanner) {
    scan_peek(scanner);
    size_t length = 0;
    while (scanner->at + length < scanner->end && is_in_word(scanner->at[length]))
        length++;
    return length;
}

void scan_expected(Scanner *scanner, const char *what) {
    enum { SHOWN = 40 };
    scanner->at = scanner->token;
    int next = scan_peek(scanner);
    size_t length = peek_word(scanner);
    char found[SHOWN + 8];
    if (next == EOF || next == '\n')
        snprintf(found, sizeof found, "the end of the %s", next == EOF ? "text" : "line");
    else if (next < ' ' || next > '~')
        snprintf(found, sizeof found, "the byte 0x%02x", (unsigned)next);
    else
        snprintf(found, sizeof found, "'%.*s'", length > SHOWN ? SHOWN : (int)length + !length,
                 scanner->at);
    scan_fail(scanner, FRIT_ERROR_VALUE, "expected %s, but found %s", what, found);
}

static bool scan_accept(Scanner *scanner, char mark) {
    bool is_next = scan_peek(scanner) == mark;
    scanner->at += is_next;
    return is_next;
}

bool scan_accept_word(Scanner *scanner, const char *word) {
    size_t length = peek_word(scanner);
    bool is_next = length == strlen(word) && !memcmp(scanner->at, word, length);
    scanner->at += is_next ? length : 0;
    return is_next;
}

void scan_mark(Scanner *scanner, char mark) {
    if (!scan_accept(scanner, mark))
        scan_expected(scanner, (char[]){'\'', mark, '\'', 0});
}

Word scan_word(Scanner *scanner, const char *what) {
    Word word = {""};
    size_t length = peek_word(scanner);
    if (!length)
        scan_expected(scanner, what);
    if (length >= sizeof word.chars)
        scan_fail(scanner, FRIT_ERROR_LIMIT, "a name or number is over the limit of %zu characters",
                  sizeof word.chars - 1);
    memcpy(word.chars, scanner->at, length);
    scanner->at += length;
    return word;
}

int64_t scan_integer(Scanner *scanner, const char *what, int64_t least, int64_t most) {
    Word word = scan_word(scanner, what);
    char *end = NULL;
    errno = 0;
    int64_t number = strtoll(word.chars, &end, 10);
    if (*end)
        scan_expected(scanner, what);
    if (errno || number < least || number > most)
        scan_fail(scanner, FRIT_ERROR_VALUE, "%s must be from %" PRId64 " to %" PRId64 ", not %s",
                  what, least, most, word.chars);
    return number;
}

static _Noreturn void fail_escape(Scanner *scanner) {
    scan_fail(scanner, FRIT_ERROR_VALUE, "the string has a bad escape");
}

/* "\uXXXX". No escape reads past the string's closing quote, which matches nothing here. */
static unsigned scan_code_unit(Scanner *scanner) {
    if (*scanner->at++ != '\\' || *scanner->at++ != 'u')
        fail_escape(scanner);
    char digits[5] = "";
    for (int i = 0; i < 4; i++) {
        digits[i] = *scanner->at++;
        if (!digits[i] || !strchr("0123456789abcdefABCDEF", digits[i]))
            fail_escape(scanner);
    }
    return (unsigned)strtoul(digits, NULL, 16);
}

static unsigned scan_escape(Scanner *scanner) {
    static const char letters[] = "\"'\\/bfnrt";
    static const char meanings[] = "\"'\\/\b\f\n\r\t";
    const char *letter = memchr(letters, scanner->at[1], sizeof letters - 1);
    if (letter) {
        scanner->at += 2;
        return (unsigned)meanings[letter - letters];
    }
    unsigned code = scan_code_unit(scanner);
    if (code >> 10 != 0xd800 >> 10)
        return code;
    unsigned low = scan_code_unit(scanner);
    if (low >> 10 != 0xdc00 >> 10)
        fail_escape(scanner);
    return 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
}

static char *put_utf8(char *out, unsigned code) {
    static const unsigned leads[] = {0, 0xc0, 0xe0, 0xf0};
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(leads[following] | code >> 6 * following);
    while (following--)
        *out++ = (char)(0x80 | (code >> 6 * following & 0x3f));
    return out;
}

bool scan_is_at_string(Scanner *scanner) {
    return scan_peek(scanner) == '"' || scan_peek(scanner) == '\'';
}

char *scan_string(Scanner *scanner, const char *what) {
    if (!scan_is_at_string(scanner))
        scan_expected(scanner, what);
    char quote = *scanner->at++;
    const char *close = scanner->at;
    while (close < scanner->end && *close != quote && !is_line_end(*close))
        close += 1 + (*close == '\\' && close + 1 < scanner->end);
    if (close == scanner->end || *close != quote)
        scan_fail(scanner, FRIT_ERROR_VALUE, "the string has no closing quote");

    char *string = arena_alloc(scanner->arena, (size_t)(close - scanner->at) + 1, 1);
    char *out = string;
    while (scanner->at < close) {
        if (*scanner->at == '\\')
            out = put_utf8(out, scan_escape(scanner));
        else
            *out++ = *scanner->at++;
    }
    scanner->at++;
    if (string + strlen(string) != out || !is_utf8(string))
        scan_fail(scanner, FRIT_ERROR_VALUE, "the string is not UTF-8, or holds a zero");
    return string;
}

void scan_blank_lines(Scanner *scanner) {
    while (scan_accept(scanner, '\n'))
        continue;
}

bool scan_accept_comma(Scanner *scanner) {
    bool is_next = scan_accept(scanner, ',');
    if (is_next)
        scan_blank_lines(scanner);
    return is_next;
}

bool scan_more(Scanner *scanner, int64_t index, char close) {
    scan_blank_lines(scanner);
    if (index && !scan_accept(scanner, ',') && scan_peek(scanner) != close)
        scan_expected(scanner, arena_format(scanner->arena, "',' or '%c'", close));
    scan_blank_lines(scanner);
    return !scan_accept(scanner, close);
}

Shape scan_shape(Scanner *scanner, const char *marks) {
    scan_mark(scanner, marks[0]);
    const char *start = scanner->token;
    Shape shape = {0};
    for (; scan_more(scanner, shape.rank, marks[1]); shape.rank++) {
        if (shape.rank == FRIT_MAX_RANK)
            scan_fail(scanner, FRIT_ERROR_LIMIT, "the rank is over the limit of %d", FRIT_MAX_RANK);
        shape.dims[shape.rank] = scan_integer(scanner, "an extent", 0, MAX_ELEMENTS);
    }
    scanner->token = start;
    if (type_validate(&(Type){.shape = shape}, "too large"))
        scan_fail(scanner, frit_last_status(), "%s", frit_last_error());
    return shape;
}
