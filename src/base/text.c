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

typedef struct Writing {
    Text text;
    void (*write)(Text *text, const void *subject);
    const void *subject;
} Writing;

static void write_text(void *context) {
    Writing *writing = context;
    writing->write(&writing->text, writing->subject);
}

char *text_for_caller(void (*write)(Text *text, const void *subject), const void *subject) {
    Arena arena = {0};
    Writing writing = {{.arena = &arena}, write, subject};
    char *copy = NULL;
    if (!arena_run(&arena, write_text, &writing) && !(copy = strdup(writing.text.chars)))
        fail(FRIT_ERROR_MEMORY, "out of memory: wanted %zu bytes of text", writing.text.length);
    arena_free(&arena);
    return copy;
}
