/* A string that grows in an arena. */
#ifndef FRIT_BASE_TEXT_H
#define FRIT_BASE_TEXT_H

#include "base/arena.h"

/* Start with `Text text = {.arena = arena}`, inside an arena_run. */
typedef struct Text {
    Arena *arena;
    char *chars; /* terminated; NULL until the first append */
    size_t length;
    size_t capacity;
} Text;

void text_append(Text *text, const char *format, ...) PRINTF_LIKE(2);

/* A new string, inside an arena_run. */
char *arena_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2);

/* What `write` appends to an empty text, to be freed with free(); or NULL with an error. */
char *text_for_caller(void (*write)(Text *text, const void *subject), const void *subject);

#endif
