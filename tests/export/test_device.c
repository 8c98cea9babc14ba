/* An exported library, loaded and called on the device under test. An export for CUDA takes
 * seconds, so each test makes one library and tries much on it. */
#include "base/integer.h"
#include "export/samples.h"
#include "runtime/buffer.h"
#include "support/calls.h"

#include <dlfcn.h>
#include <frit/exported.h>
#include <pthread.h>

static void clean_up(void) {
    release_test_objects();
    remove_temporary_cache();
}

TestSuite(exported, .init = make_temporary_cache, .fini = clean_up);

enum { ROWS = 5, WIDTH = 8, CALLERS = 3, CALLS = 4 };

typedef int Nudge(float *table, const int32_t *row, double rate, float *old, frit_call *call);

/* Adds `rate` times a constant row to one row of the table, and gives what that row held. */
static void add_nudge(frit_library *library) {
    static const float direction[WIDTH] = {1, 2, 3, 4, 5, 6, 7, 8};
    frit_graph *graph = test_graph();
    frit_value *table = frit_input(graph, FRIT_FLOAT32, FRIT_SHAPE(ROWS, WIDTH));
    frit_value *row = frit_input(graph, FRIT_INT32, FRIT_SHAPE(1));
    frit_value *change =
        frit_multiply(frit_constant(graph, FRIT_FLOAT32, FRIT_SHAPE(1, WIDTH), direction),
                      frit_number_input(graph, FRIT_FLOAT64));
    frit_value *chosen = frit_astype(
        frit_equal(
            frit_constant(graph, FRIT_INT32, FRIT_SHAPE(ROWS, 1), (int32_t[]){0, 1, 2, 3, 4}), row),
        FRIT_FLOAT32);
    frit_output(graph, frit_take(table, row, 0));
    frit_update(table, frit_add(table, frit_multiply(chosen, change)));
    cr_assert_eq(frit_library_add(library, graph, "nudge"), FRIT_OK, "%s", frit_last_error());
}

static void find(void *library, const char *name, void *function) {
    void *address = dlsym(library, name);
    cr_assert(address, "no %s", name);
    memcpy(function, (void *)&address, sizeof address);
}

typedef struct Caller {
    Nudge *nudge;
    int device;
    int32_t row;
    pthread_t thread;
    frit_call call;
    int statuses[CALLS];
    float table[ROWS][WIDTH], old[WIDTH];
} Caller;

static void *nudge_often(void *context) {
    Caller *caller = context;
    caller->call.device = caller->device;
    for (int i = 0; i < CALLS; i++)
        caller->statuses[i] =
            caller->nudge(caller->table[0], &caller->row, 0.5, caller->old, &caller->call);
    return NULL;
}

/* The last caller's row is out of range, and its failures must be its own. */
static void call_from_threads(void *library, int device) {
    Caller callers[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        callers[i] = (Caller){.device = device, .row = i < CALLERS - 1 ? i : ROWS};
        find(library, "nudge", (void *)&callers[i].nudge);
        cr_assert_eq(pthread_create(&callers[i].thread, NULL, nudge_often, &callers[i]), 0);
    }
    for (Caller *caller = callers; caller < callers + CALLERS; caller++) {
        pthread_join(caller->thread, NULL);
        bool fails = caller->row == ROWS;
        for (int i = 0; i < CALLS; i++)
            cr_expect_eq(caller->statuses[i], fails ? FRIT_CALL_ERROR_INDEX : FRIT_CALL_OK, "%s",
                         caller->call.error);
        for (int column = 0; column < WIDTH; column++) {
            float step = 0.5F * (float)(column + 1);
            for (int row = 0; row < ROWS; row++)
                cr_expect_eq(caller->table[row][column], row == caller->row ? CALLS * step : 0);
            cr_expect(fails || caller->old[column] == (CALLS - 1) * step);
        }
    }
}

typedef enum Place { ON_HOST, ON_DEVICE, ON_DEVICE_UNALIGNED, PLACE_COUNT } Place;

/* Each array is in the place after that of the one before. */
static void call_sample(void *library, Sample *sample, int device, int first_place) {
    const frit_exported *(*info)(void) = NULL;
    find(library, test_format("%s_info", sample->name), (void *)&info);
    const char *name = test_device_is_gpu() ? test_format("cuda:%d", device) : "cpu";
    Arrays arrays = new_arrays(sample);
    cr_assert_eq(info()->parameter_count, arrays.count);
    void **pointers = NEW_ARRAY(test_arena(), void *, arrays.count);
    frit_buffer **buffers = NEW_ARRAY(test_arena(), frit_buffer *, arrays.count);
    size_t *offsets = NEW_ARRAY(test_arena(), size_t, arrays.count);
    for (int i = 0; i < arrays.count; i++) {
        const Array *array = &arrays.items[i];
        Place place = (Place)((first_place + i) % PLACE_COUNT);
        size_t bytes = type_bytes(&array->type);
        pointers[i] = array->data;
        if (place == ON_HOST || !bytes)
            continue;
        offsets[i] = place == ON_DEVICE_UNALIGNED ? frit_dtype_size(array->type.dtype) : 0;
        char *padded = NEW_ARRAY(test_arena(), char, offsets[i] + bytes);
        memcpy(padded + offsets[i], array->data, bytes);
        buffers[i] =
            frit_buffer_new_on(name, FRIT_UINT8, FRIT_SHAPE((int64_t)(offsets[i] + bytes)), padded);
        cr_assert(buffers[i], "%s", frit_last_error());
        pointers[i] = (char *)buffers[i]->storage->data + offsets[i];
    }

    /* The uploads are still in frit's own stream. */
    intptr_t stream = 0;
    cr_assert_eq(frit_device_stream(name, &stream), FRIT_OK);
    frit_call call = {.device = device};
    memcpy((void *)&call.stream, &stream, sizeof stream);
    int status = info()->generic(pointers, &call);

    for (int i = 0; i < arrays.count; i++) {
        if (buffers[i])
            arrays.items[i].data = buffer_contents(buffers[i]).data + offsets[i];
        frit_buffer_free(buffers[i]);
    }
    expect_outcome(sample, &arrays, status, call.error);
}

static void export_and_call(const char *target, int devices) {
    Options options = {.threads = 2};
    Configuration configuration = {
        .target = target, .eager_library = true, .grid_loops = true, .loop_kernels = 4};
    frit_status status = test_device_is_gpu() ? set_gpu_options(&configuration, &options)
                                              : frit_options_set_target(&options, target);
    cr_assert_eq(status, FRIT_OK, "%s", frit_last_error());
    Samples samples = new_samples(&options);
    add_random_samples(&samples, 2);
    add_nudge(samples.library);
    void *library = dlopen(write_samples(&samples, "samples.so"), RTLD_NOW);
    cr_assert(library, "%s", dlerror());

    int calls = 0;
    for (int device = 0; device < devices; device++) {
        call_from_threads(library, device);
        VEC_EACH (sample, samples.list)
            call_sample(library, sample, device, calls++ + device);
    }
    if (test_device_is_gpu()) {
        Caller lost = {.device = 99};
        find(library, "nudge", (void *)&lost.nudge);
        nudge_often(&lost);
        cr_expect_eq(lost.statuses[0], FRIT_CALL_ERROR_VALUE);
        cr_expect(strstr(lost.call.error, "there is no device \"cuda:99\""), "%s", lost.call.error);
    }
    if (test_standin())
        cr_expect_eq(test_standin()->count("matmuls"), 0, "cuBLASLt was called");
    free_samples(&samples);
    dlclose(library);
}

Test(exported, runs_on_its_own_target) {
    export_and_call(test_device(), 1);
}

/* The stand-in has one device that takes the CUBIN, and two later ones that need the PTX. */
Test(exported, runs_on_later_gpus) {
    if (!test_device_is_gpu())
        cr_skip_test("it is for GPUs");
    export_and_call("cuda:sm_75", test_standin() ? frit_cuda_device_count() : 1);
}
