/* Between Erlang's terms and C's values. */
#include "nif.h"

#include <string.h>

enum { DTYPE_COUNT = FRIT_COMPLEX128 + 1 };

static Term dtypes[DTYPE_COUNT];

void terms_start(ErlNifEnv *env) {
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        dtypes[dtype] = enif_make_atom(env, frit_dtype_name((frit_dtype)dtype));
}

Term make_ok(ErlNifEnv *env, Term value) {
    return enif_make_tuple2(env, enif_make_atom(env, "ok"), value);
}

Term make_text(ErlNifEnv *env, const char *text) {
    Term term = 0;
    size_t length = strlen(text);
    memcpy(enif_make_new_binary(env, length, &term), text, length); /* NOLINT: it has a length */
    return term;
}

Term make_error(ErlNifEnv *env, frit_status status, const char *message) {
    return enif_make_tuple3(env, enif_make_atom(env, "error"), enif_make_int(env, (int)status),
                            make_text(env, message));
}

Term make_latest_error(ErlNifEnv *env) {
    return make_error(env, frit_last_status(), frit_last_error());
}

Term make_status(ErlNifEnv *env, frit_status status) {
    return status ? make_latest_error(env) : make_ok(env, enif_make_atom(env, "nil"));
}

Term make_no_memory(ErlNifEnv *env) {
    return make_error(env, FRIT_ERROR_MEMORY, "out of memory");
}

const char *get_text(ErlNifEnv *env, Term term) {
    ErlNifBinary binary;
    if (!enif_inspect_binary(env, term, &binary) || memchr(binary.data, 0, binary.size))
        return NULL;
    Term ended = enif_make_list2(env, term, enif_make_int(env, 0));
    return enif_inspect_iolist_as_binary(env, ended, &binary) ? (const char *)binary.data : NULL;
}

bool get_dtype(Term term, frit_dtype *dtype) {
    int code = 0;
    while (code < DTYPE_COUNT && dtypes[code] != term)
        code++;
    *dtype = code < DTYPE_COUNT ? (frit_dtype)code : FRIT_BOOL;
    return code < DTYPE_COUNT;
}

bool get_shape(ErlNifEnv *env, Term term, frit_shape *shape) {
    *shape = FRIT_SCALAR;
    for (Term head = 0; enif_get_list_cell(env, term, &head, &term); shape->rank++)
        if (shape->rank == FRIT_MAX_RANK || !enif_get_int64(env, head, &shape->dims[shape->rank]))
            return false;
    return enif_is_empty_list(env, term);
}

size_t array_bytes(frit_dtype dtype, frit_shape shape) {
    size_t bytes = frit_dtype_size(dtype);
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] < 0 || __builtin_mul_overflow(bytes, shape.dims[axis], &bytes))
            return SIZE_MAX;
    return bytes;
}

bool is_cpu(const char *device) {
    return !strcmp(device, "cpu");
}

bool is_on_normal_scheduler(void) {
    return enif_thread_type() == ERL_NIF_THR_NORMAL_SCHEDULER;
}

Term go_dirty(ErlNifEnv *env, Nif *function, int count, const Term *terms) {
    return enif_schedule_nif(env, "frit", ERL_NIF_DIRTY_JOB_CPU_BOUND, function, count, terms);
}
