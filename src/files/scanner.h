/* The tokens of the text in files: safetensors' JSON, .npy's Python literal, and graphs.
 *
 * A scanner works inside an arena_run, which a failure ends. The text need not be terminated. */
#ifndef FRIT_FILES_SCANNER_H
#define FRIT_FILES_SCANNER_H

#include "base/shape.h"
#include "base/text.h"

typedef struct Scanner {
    Arena *arena;
    const char *path; /* for errors */
    const char *start, *at, *end;
    const char *token; /* the start of the latest, which errors cite */
    bool has_lines;    /* line ends are tokens, and "#" starts a comment */
} Scanner;

/* A run of letters, digits and any of "_.+-", so a name or a number. */
typedef struct Word {
    char chars[128];
} Word;

Scanner scanner_begin(Arena *arena, const char *path, const char *text, size_t length);

/* Fails with "model.frit:3:14: <reason>", or for text with no lines, with the byte. */
_Noreturn void scan_fail(Scanner *scanner, frit_status status, const char *format, ...)
    PRINTF_LIKE(3);
/* Fails with "expected <what>, but found ...". */
_Noreturn void scan_expected(Scanner *scanner, const char *what);

/* The first character of the next token: '\n' for any line end, and EOF at the end of the text. */
int scan_peek(Scanner *scanner);
bool scan_is_at_string(Scanner *scanner);

/* These take the next token only if it is the one wanted. */
bool scan_accept_word(Scanner *scanner, const char *word);
/* A line may break after it. */
bool scan_accept_comma(Scanner *scanner);
/* Any number of them. */
void scan_blank_lines(Scanner *scanner);

/* These take the next token, and fail if it is of another kind. `what` describes it. */
void scan_mark(Scanner *scanner, char mark);
Word scan_word(Scanner *scanner, const char *what);
int64_t scan_integer(Scanner *scanner, const char *what, int64_t least, int64_t most);
/* UTF-8 with JSON's escapes, between either kind of quote. */
char *scan_string(Scanner *scanner, const char *what);

/* Steps through a list that ends with `close`, taking commas, and last of all that mark:
 * for (int i = 0; scan_more(scanner, i, ']'); i++). A comma may follow the last item. */
bool scan_more(Scanner *scanner, int64_t index, char close);

/* Extents between two marks, as in "[]". The shape is valid. */
Shape scan_shape(Scanner *scanner, const char *marks);

#endif
