/* What a call's arguments may hold that a tree may not: flags, and ordinary objects. An object's
 * arrays are leaves, and the rest of what it holds is part of the signature.
 * frit/_tracing/arguments.py does the same when a call is traced, and must find the same leaves in
 * the same order. */
#include "tree/layout.h"

enum { OPENING_SLOTS, OPENING_ALWAYS, OPENING_INPUTS };

static PyObject *openings;     /* maps a class to a tuple of those, or to None */
static PyObject *constant_key; /* gives a hashable object that is equal only for the same bits */
static PyObject *dlpack_name;

static bool add_constant(Flattening *flat, PyObject *constant) {
    if (PyFloat_CheckExact(constant)) {
        union {
            double number;
            int64_t word;
        } bits = {PyFloat_AS_DOUBLE(constant)};
        return flattening_add_word(flat, WORD_FLOAT) && flattening_add_word(flat, bits.word);
    }
    bool is_own_key = PyLong_CheckExact(constant) || PyUnicode_CheckExact(constant) ||
                      Py_TYPE(constant)->tp_hash == PyBaseObject_Type.tp_hash;
    PyObject *key = is_own_key ? Py_NewRef(constant) : PyObject_CallOneArg(constant_key, constant);
    bool ok = key && flattening_add_word(flat, WORD_STATIC) && flattening_add_object(flat, key);
    Py_XDECREF(key);
    return ok;
}

static int is_taken(const Flattening *flat, PyObject *opening, PyObject *name) {
    PyObject *always = PyTuple_GET_ITEM(opening, OPENING_ALWAYS);
    if (flat->attributes == Py_None || always == Py_None)
        return true;
    int is_named = PySet_Contains(flat->attributes, name);
    return is_named ? is_named : PySet_Contains(always, name);
}

static bool add_attribute(Flattening *flat, PyObject *opening, PyObject *name, PyObject *value,
                          int depth) {
    int wanted = is_taken(flat, opening, name);
    if (wanted <= 0)
        return wanted == 0;
    PyObject *inputs = PyTuple_GET_ITEM(opening, OPENING_INPUTS);
    bool was_in_object = flat->in_object;
    flat->in_object |= !PySet_GET_SIZE(inputs) || PySet_Contains(inputs, name) <= 0;
    bool ok = flattening_add_object(flat, name) && flatten_part(flat, value, depth);
    flat->in_object = was_in_object;
    return ok;
}

static bool add_slots(Flattening *flat, PyObject *object, PyObject *opening, int depth) {
    PyObject *slots = PyTuple_GET_ITEM(opening, OPENING_SLOTS);
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < PyTuple_GET_SIZE(slots); i++) {
        PyObject *value = PyObject_GetAttr(object, PyTuple_GET_ITEM(slots, i));
        if (value)
            ok = add_attribute(flat, opening, PyTuple_GET_ITEM(slots, i), value, depth);
        else
            PyErr_Clear();
        Py_XDECREF(value);
    }
    return ok;
}

/* `dict` is NULL for an object that has only slots. */
static bool add_object(Flattening *flat, PyObject *object, PyObject *dict, PyObject *opening,
                       int depth) {
    for (Py_ssize_t i = 0; i < flat->opened.count; i++)
        if (flat->opened.items[i] == object)
            return flattening_add_word(flat, WORD_REPEAT) && flattening_add_word(flat, i);
    bool ok = objects_add(&flat->opened, object) && flattening_add_word(flat, WORD_OBJECT) &&
              flattening_add_object(flat, (PyObject *)Py_TYPE(object));
    PyObject *name = NULL;
    PyObject *value = NULL;
    for (Py_ssize_t position = 0; ok && dict && PyDict_Next(dict, &position, &name, &value);)
        ok = add_attribute(flat, opening, name, value, depth);
    return ok && add_slots(flat, object, opening, depth) && flattening_add_word(flat, WORD_END);
}

bool flatten_object(Flattening *flat, PyObject *node, int depth) {
    if (PyBool_Check(node))
        return flattening_add_word(flat, node == Py_True ? WORD_TRUE : WORD_FALSE);
    bool is_number =
        PyFloat_CheckExact(node) || PyLong_CheckExact(node) || PyComplex_CheckExact(node);
    if (is_number || PyObject_CheckBuffer(node)) {
        bool is_input = !flat->in_object ||
                        (!is_number && PyObject_HasAttr((PyObject *)Py_TYPE(node), dlpack_name));
        return is_input ? flatten_leaf(flat, node) : add_constant(flat, node);
    }
    PyObject *opening = class_entry(openings, node);
    if (!opening)
        return false;
    bool ok = false;
    if (opening == Py_None) {
        bool is_input =
            !flat->in_object || PyObject_HasAttr((PyObject *)Py_TYPE(node), dlpack_name);
        ok = is_input ? flatten_leaf(flat, node) : add_constant(flat, node);
    } else {
        PyObject *dict = own_attributes(node);
        bool is_token = flat->in_object && !(dict && PyDict_GET_SIZE(dict)) &&
                        !PyTuple_GET_SIZE(PyTuple_GET_ITEM(opening, OPENING_SLOTS));
        ok = is_token ? add_constant(flat, node) : add_object(flat, node, dict, opening, depth);
        Py_XDECREF(dict);
    }
    Py_DECREF(opening);
    return ok;
}

PyObject *own_attributes(PyObject *object) {
    PyObject *dict = Py_TYPE(object)->tp_dictoffset ? PyObject_GenericGetDict(object, NULL) : NULL;
    if (!dict)
        PyErr_Clear();
    return dict;
}

bool arguments_init(void) {
    openings = import_attribute("frit._introspection.objects", "OBJECTS");
    constant_key =
        openings ? import_attribute("frit._introspection.objects", "constant_key") : NULL;
    dlpack_name = constant_key ? PyUnicode_InternFromString("__dlpack__") : NULL;
    return dlpack_name != NULL;
}
