/* Trees: taking nested containers apart into leaves, and putting them together again. */
#ifndef FRIT_PYTHON_TREE_TREE_H
#define FRIT_PYTHON_TREE_TREE_H

#include "array/array.h"

#pragma GCC visibility push(hidden)

/* A growable array that starts in its owner's memory, where most stay. It must not be moved. */
enum { INLINE_WORDS = 320, INLINE_OBJECTS = 96 };

typedef struct Words {
    int64_t *items;
    Py_ssize_t count;
    Py_ssize_t capacity;
    int64_t first[INLINE_WORDS];
} Words;

typedef struct Objects {
    PyObject **items; /* owned references */
    Py_ssize_t count;
    Py_ssize_t capacity;
    PyObject *first[INLINE_OBJECTS];
} Objects;

/* A tree that is being taken apart. Its containers are written in prefix order, as words and the
 * objects that they need (classes and keys). */
typedef struct Flattening {
    Words words;
    Objects objects;
    Objects leaves;

    /* For a call's arguments: the frozenset of attributes that ordinary objects are opened for, or
     * None for all. It is NULL for a tree, where they are leaves. */
    PyObject *attributes;
    Objects opened;
    bool in_object;
} Flattening;

/* The words and objects of a flattening, kept. */
typedef struct Layout Layout;
extern PyTypeObject LayoutType;

void flattening_begin(Flattening *flat);
void flattening_end(Flattening *flat);
bool flatten(Flattening *flat, PyObject *tree);
bool words_grow(Words *words, Py_ssize_t more);
bool flattening_add_object(Flattening *flat, PyObject *object);
bool flatten_init(void);

/* Room for `count` more words, which the caller fills. */
static inline int64_t *flattening_add_words(Flattening *flat, Py_ssize_t count) {
    Words *words = &flat->words;
    if (words->count + count > words->capacity && !words_grow(words, count))
        return NULL;
    words->count += count;
    return words->items + words->count - count;
}

static inline bool flattening_add_word(Flattening *flat, int64_t word) {
    int64_t *room = flattening_add_words(flat, 1);
    if (room)
        *room = word;
    return room != NULL;
}

Layout *layout_new(const Flattening *flat);
/* The tree with these leaves, of which there are as many as were flattened. It takes their
 * references, even if it fails. */
PyObject *layout_rebuild(const Layout *layout, PyObject *const *leaves);
bool layout_init(PyObject *module);

#pragma GCC visibility pop

#endif
