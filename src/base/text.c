#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(Text *text, const char *format, va_list given) {
    for (;;) {
        size_t room = text->capacity - text->length;
        va_list arguments;
        va_copy(arguments, given);
        int added = vsnprintf(room ? text->chars + text->length : NULL, room, format, arguments);
        va_end(arguments);
        if (added < 0)
            arena_fail(text->arena, FRIT_ERROR_LIMIT, "a piece of text is too long");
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

void text_append(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    append(text, format, arguments);
    va_end(arguments);
}

char *arena_format(Arena *arena, const char *format, ...) {
    Text text = {.arena = arena};
    va_list arguments;
    va_start(arguments, format);
    append(&text, format, arguments);
    va_end(arguments);
    return text.chars;
}

typedef struct TextRequest {
    Text text;
    void (*write)(Text *text, const void *subject);
    const void *subject;
} TextRequest;

static void write_text(void *context) {
    TextRequest *request = context;
    request->write(&request->text, request->subject);
}

char *text_for_caller(void (*write)(Text *text, const void *subject), const void *subject) {
    Arena arena = {0};
    TextRequest request = {{.arena = &arena}, write, subject};
    char *copy = NULL;
    if (!arena_run(&arena, write_text, &request) && !(copy = strdup(request.text.chars)))
        fail(FRIT_ERROR_MEMORY, "out of memory: wanted %zu bytes of text", request.text.length);
    arena_free(&arena);
    return copy;
}
