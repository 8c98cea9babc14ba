/* Measures this machine's ceilings: float32 multiply-adds, and reading memory. Each is the best of
 * several tries, since interference only ever lowers it. */
#include "bench.h"

#include <math.h>

/* Enough independent sums to hide the latency of a multiply-add, and few enough for registers. */
#if defined(__AVX512F__)
enum { LANES = 16, SUMS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, SUMS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, SUMS = 24 };
#else
enum { LANES = 4, SUMS = 12 };
#endif

enum { TRIES = 15, ROUNDS = 1 << 22, STREAMS = 4, STREAM_BYTES = 128 << 20 };

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));

/* The compiler can neither know these nor drop what is stored to them. */
static volatile float factor = 0.5F;
static volatile float sink;

static float add_lanes(const Vector *vectors, int count) {
    float total = 0;
    for (int i = 0; i < count; i++)
        for (int lane = 0; lane < LANES; lane++)
            total += vectors[i][lane];
    return total;
}

static float multiply_and_add(void) {
    Vector scale = (Vector){0} + factor;
    Vector sums[SUMS];
    for (int i = 0; i < SUMS; i++)
        sums[i] = scale + (float)i;
    for (int round = 0; round < ROUNDS; round++)
#pragma GCC unroll 24
        for (int i = 0; i < SUMS; i++)
            sums[i] = sums[i] * scale + scale;
    return add_lanes(sums, SUMS);
}

double measure_peak_flops(int threads) {
    double best = INFINITY;
    for (int try = 0; try < TRIES; try++) {
        float total = 0;
        double start = seconds_now();
#pragma omp parallel for num_threads(threads) reduction(+ : total)
        for (int thread = 0; thread < threads; thread++)
            total += multiply_and_add();
        best = fmin(best, seconds_now() - start);
        sink = total;
    }
    return 2.0 * LANES * SUMS * ROUNDS * threads / best;
}

static float read_streams(const Vector *const *streams, size_t begin, size_t end) {
    Vector sums[STREAMS] = {0};
    for (size_t i = begin; i < end; i++)
        for (int stream = 0; stream < STREAMS; stream++)
            sums[stream] += streams[stream][i];
    return add_lanes(sums, STREAMS);
}

/* The memory comes from frit, so that it has the same kind of pages as a workload's. */
double measure_bandwidth(int threads) {
    frit_buffer *buffers[STREAMS];
    const Vector *streams[STREAMS];
    for (int stream = 0; stream < STREAMS; stream++) {
        buffers[stream] = frit_buffer_new(FRIT_UINT8, FRIT_SHAPE(STREAM_BYTES), NULL);
        check(buffers[stream]);
        streams[stream] = frit_buffer_data(buffers[stream]);
    }
    size_t share = STREAM_BYTES / sizeof(Vector) / (size_t)threads;
    double best = INFINITY;
    for (int try = 0; try < TRIES; try++) {
        float total = 0;
        double start = seconds_now();
#pragma omp parallel for num_threads(threads) reduction(+ : total)
        for (int thread = 0; thread < threads; thread++)
            total += read_streams(streams, (size_t)thread * share, (size_t)(thread + 1) * share);
        best = fmin(best, seconds_now() - start);
        sink = total;
    }
    for (int stream = 0; stream < STREAMS; stream++)
        frit_buffer_free(buffers[stream]);
    return (double)(STREAMS * share * sizeof(Vector)) * threads / best;
}
