/* A call in steady state asks the system for no memory. This program stands in for the C library's
 * allocator to count requests, which a sanitizer does not allow. */
#include <criterion/criterion.h>
#include <frit/frit.h>

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static _Thread_local bool is_watched; /* Criterion has threads of its own */
static atomic_int requests;

static void *counted(void *memory) {
    requests += is_watched;
    return memory;
}

void *malloc(size_t size) {
    return counted(__libc_malloc(size));
}

void *calloc(size_t count, size_t size) {
    return counted(__libc_calloc(count, size));
}

void *realloc(void *memory, size_t size) {
    return counted(__libc_realloc(memory, size));
}

void *memalign(size_t alignment, size_t size) {
    return counted(__libc_memalign(alignment, size));
}

void *aligned_alloc(size_t alignment, size_t size) {
    return memalign(alignment, size);
}

int posix_memalign(void **memory, size_t alignment, size_t size) {
    *memory = memalign(alignment, size);
    return *memory ? 0 : ENOMEM;
}

void *mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) {
    return counted((void *)syscall(SYS_mmap, address, size, protection, flags, file, offset));
}

enum { ROWS = 512, WIDTH = 160 };
enum { W1, W2, STATE, X = STATE + FRIT_ADAM_STATE_COUNT(STATE), RATE, COUNT };

static void train_step(const frit_trace *trace) {
    frit_value *const *in = trace->arguments;
    frit_value *output = frit_matmul(frit_tanh(frit_matmul(in[X], in[W1])), in[W2]);
    frit_value *loss = frit_mean_squared_error(output, in[X]);
    frit_minimize(frit_adam(in[RATE], NULL, NULL, NULL), loss, in, STATE, in + STATE, X - STATE);
    frit_output(trace->graph, loss);
    frit_output(trace->graph, output);
}

/* A step with all that a call can need: new handles, a gather, a copy, and results. */
static int requests_in_steps(frit_function *step, frit_buffer **in, int steps) {
    static float columns[WIDTH][ROWS];
    int before = requests;
    bool failed = false;
    for (int i = 0; i < steps; i++) {
        in[X] = frit_buffer_borrow(FRIT_FLOAT32, FRIT_SHAPE(ROWS, WIDTH), columns,
                                   (int64_t[]){sizeof(float), sizeof columns[0]}, NULL, NULL);
        in[RATE] = frit_buffer_from_float(1e-3 * i);
        frit_buffer *spent[] = {NULL, NULL, in[X], in[RATE], frit_buffer_share(in[W1])};
        failed |= frit_function_call(step, in, COUNT, spent, 2);
        for (int j = 0; j < 5; j++)
            frit_buffer_free(spent[j]);
    }
    int made = requests - before;
    cr_assert(!failed, "%s", frit_last_error());
    return made;
}

Test(steady_state, a_training_step_allocates_nothing) {
    frit_buffer *in[COUNT] = {frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(WIDTH, WIDTH), NULL),
                              frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(WIDTH, WIDTH), NULL)};
    cr_assert_eq(frit_adam_state(in, STATE, in + STATE), FRIT_OK);
    frit_function *step = frit_function_new(train_step, NULL, NULL);
    for (int threads = 1; threads <= 2; threads++) {
        frit_set_threads(threads);
        is_watched = true;
        cr_expect_gt(requests_in_steps(step, in, 3), 0, "the count misses a compile");
#pragma omp parallel num_threads(threads)
        is_watched = true;
        cr_expect_eq(requests_in_steps(step, in, 30), 0, "on %d threads", threads);
    }
    frit_function_free(step);
    for (int i = 0; i < X; i++)
        frit_buffer_free(in[i]);
}

#else

Test(steady_state, a_training_step_allocates_nothing) {
    cr_skip_test("the allocator cannot be replaced in this build");
}

#endif
