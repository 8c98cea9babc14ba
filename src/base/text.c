#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void text_append(Text *text, const char *format, ...) {
    for (;;) {
        size_t room = text->capacity - text->length;
        va_list arguments;
        va_start(arguments, format);
        int added = vsnprintf(room ? text->chars + text->length : NULL, room, format, arguments);
        va_end(arguments);
        if (added < 0)
            arena_escape(text->arena, fail(FRIT_ERROR_LIMIT, "a piece of text is too long"));
        if ((size_t)added < room) {
            text->length += (size_t)added;
            return;
        }
        text->capacity = 2 * (text->length + (size_t)added) + 64;
        char *grown = arena_alloc(text->arena, text->capacity, 1);
        if (text->length)
            memcpy(grown, text->chars, text->length);
        text->chars = grown;
    }
}
