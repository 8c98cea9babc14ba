/* Buffers as resources. Any process may free one at any time, so a call works on handles of its
 * own, which it takes under the buffer's lock. */
#include "nif.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    /* A smaller binary may lie in a process's heap, and is quicker to copy than to hold. */
    LEAST_BORROWED_BYTES = 1024,
    /* A copy of this much takes tens of microseconds, so a normal scheduler may make it. */
    MOST_BRIEF_BYTES = 1 << 18,
};

typedef struct Buffer {
    pthread_mutex_t lock;
    frit_buffer *contents; /* NULL once it has been freed */
} Buffer;

static ErlNifResourceType *buffer_type;

static void destroy(ErlNifEnv *env, void *object) {
    (void)env;
    frit_buffer_free(((Buffer *)object)->contents);
}

bool buffers_start(ErlNifEnv *env) {
    buffer_type = enif_open_resource_type(env, NULL, "buffer", destroy,
                                          ERL_NIF_RT_CREATE | ERL_NIF_RT_TAKEOVER, NULL);
    return buffer_type != NULL;
}

bool handles_new(Handles *handles, int count) {
    handles->items = (frit_buffer **)calloc((size_t)count + 1, sizeof *handles->items);
    handles->count = handles->items ? count : 0;
    return handles->items != NULL;
}

void handles_free(Handles *handles) {
    for (int i = 0; i < handles->count; i++)
        frit_buffer_free(handles->items[i]);
    free((void *)handles->items);
    *handles = (Handles){0};
}

static void release_binary(void *holder) {
    enif_free_env(holder);
}

/* An environment of its own keeps the binary for as long as the library reads it. */
static frit_buffer *borrow(frit_dtype dtype, frit_shape shape, Term binary) {
    ErlNifEnv *holder = enif_alloc_env();
    ErlNifBinary held;
    enif_inspect_binary(holder, enif_make_copy(holder, binary), &held);
    frit_buffer *buffer = frit_buffer_borrow(dtype, shape, held.data, NULL, release_binary, holder);
    if (!buffer)
        enif_free_env(holder);
    return buffer;
}

/* A buffer, or {type, shape, binary}. */
static frit_buffer *get_array(ErlNifEnv *env, Term term, Term *error) {
    Buffer *buffer = NULL;
    frit_buffer *handle = NULL;
    const Term *parts = NULL;
    int count = 0;
    frit_dtype dtype = FRIT_BOOL;
    frit_shape shape;
    ErlNifBinary data;
    if (enif_get_resource(env, term, buffer_type, (void **)&buffer)) {
        pthread_mutex_lock(&buffer->lock);
        bool is_freed = !buffer->contents;
        handle = is_freed ? NULL : frit_buffer_share(buffer->contents);
        pthread_mutex_unlock(&buffer->lock);
        if (is_freed) {
            *error = make_error(env, FRIT_ERROR_VALUE, "the tensor has been deallocated");
            return NULL;
        }
    } else if (enif_get_tuple(env, term, &count, &parts) && count == 3 &&
               get_dtype(parts[0], &dtype) && get_shape(env, parts[1], &shape) &&
               enif_inspect_binary(env, parts[2], &data) &&
               data.size == array_bytes(dtype, shape)) {
        handle = data.size < LEAST_BORROWED_BYTES ? frit_buffer_new(dtype, shape, data.data)
                                                  : borrow(dtype, shape, parts[2]);
    } else {
        *error = enif_make_badarg(env);
        return NULL;
    }
    if (!handle)
        *error = make_latest_error(env);
    return handle;
}

bool get_arguments(ErlNifEnv *env, Term list, Handles *handles, Term *error) {
    unsigned length = 0;
    bool is_list = enif_get_list_length(env, list, &length);
    if (!is_list || !handles_new(handles, (int)length)) {
        *error = is_list ? make_no_memory(env) : enif_make_badarg(env);
        return false;
    }
    Term head = 0;
    for (int i = 0; enif_get_list_cell(env, list, &head, &list); i++) {
        if (!(handles->items[i] = get_array(env, head, error))) {
            handles_free(handles);
            return false;
        }
    }
    return true;
}

bool are_on_cpu(const Handles *handles) {
    for (int i = 0; i < handles->count; i++)
        if (!is_cpu(frit_buffer_device(handles->items[i])))
            return false;
    return true;
}

frit_status move_arguments(Handles *handles, const char *device) {
    if (is_cpu(device) && are_on_cpu(handles))
        return FRIT_OK;
    for (int i = 0; i < handles->count; i++) {
        frit_buffer *moved = frit_buffer_to_device(handles->items[i], device);
        if (!moved)
            return frit_last_status();
        frit_buffer_free(handles->items[i]);
        handles->items[i] = moved;
    }
    return FRIT_OK;
}

Term make_results(ErlNifEnv *env, Handles *results) {
    Term list = enif_make_list(env, 0);
    size_t bytes = 0;
    while (results->count) {
        Buffer *buffer = enif_alloc_resource(buffer_type, sizeof *buffer);
        *buffer = (Buffer){PTHREAD_MUTEX_INITIALIZER, results->items[--results->count]};
        bytes += frit_buffer_bytes(buffer->contents);
        list = enif_make_list_cell(env, enif_make_resource(env, buffer), list);
        enif_release_resource(buffer);
    }
    return make_ok(env, enif_make_tuple2(env, list, enif_make_uint64(env, bytes)));
}

Term nif_to_device(ErlNifEnv *env, int count, const Term *terms) {
    const char *device = get_text(env, terms[1]);
    Handles arrays = {0};
    Term result = 0;
    if (!device)
        return enif_make_badarg(env);
    if (!get_arguments(env, terms[0], &arrays, &result))
        return result;
    if (is_on_normal_scheduler() && !(is_cpu(device) && are_on_cpu(&arrays)))
        result = go_dirty(env, nif_to_device, count, terms);
    else
        result =
            move_arguments(&arrays, device) ? make_latest_error(env) : make_results(env, &arrays);
    handles_free(&arrays);
    return result;
}

static Term contents_of(ErlNifEnv *env, const frit_buffer *buffer) {
    ErlNifBinary binary;
    if (!enif_alloc_binary(frit_buffer_bytes(buffer), &binary))
        return make_no_memory(env);
    if (!frit_buffer_read(buffer, binary.data, binary.size))
        return make_ok(env, enif_make_binary(env, &binary));
    enif_release_binary(&binary);
    return make_latest_error(env);
}

Term nif_read(ErlNifEnv *env, int count, const Term *terms) {
    Term result = 0;
    frit_buffer *buffer = get_array(env, terms[0], &result);
    if (!buffer)
        return result;
    bool is_brief =
        is_cpu(frit_buffer_device(buffer)) && frit_buffer_bytes(buffer) <= MOST_BRIEF_BYTES;
    result = !is_brief && is_on_normal_scheduler() ? go_dirty(env, nif_read, count, terms)
                                                   : contents_of(env, buffer);
    frit_buffer_free(buffer);
    return result;
}

Term nif_free(ErlNifEnv *env, int count, const Term *terms) {
    (void)count;
    Buffer *buffer = NULL;
    if (!enif_get_resource(env, terms[0], buffer_type, (void **)&buffer))
        return enif_make_badarg(env);
    pthread_mutex_lock(&buffer->lock);
    frit_buffer *contents = buffer->contents;
    buffer->contents = NULL;
    pthread_mutex_unlock(&buffer->lock);
    Term answer = enif_make_atom(env, contents ? "ok" : "already_deallocated");
    frit_buffer_free(contents);
    return answer;
}
