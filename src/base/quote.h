/* Putting a user's text between the double quotes of another language. */
#ifndef FRIT_BASE_QUOTE_H
#define FRIT_BASE_QUOTE_H

#include "base/text.h"

typedef enum Escape { ESCAPE_JSON, ESCAPE_DOT } Escape;

/* A control character, or a byte that is not UTF-8, becomes a question mark. */
void text_append_escaped(Text *text, const char *string, Escape escape);

#endif
