/* Putting a user's text between the double quotes of another language. */
#ifndef FRIT_BASE_QUOTE_H
#define FRIT_BASE_QUOTE_H

#include "base/text.h"

typedef enum Escape { ESCAPE_JSON, ESCAPE_DOT, ESCAPE_EXACT } Escape;

bool is_utf8(const char *string);

/* A byte that is not UTF-8 becomes a question mark. So does a control character, but for
 * ESCAPE_EXACT, which is JSON that reads back the same. */
void text_append_escaped(Text *text, const char *string, Escape escape);

/* With ESCAPE_EXACT, and the quotes. */
void text_append_quoted(Text *text, const char *string);

#endif
