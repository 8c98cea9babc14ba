/* Sends a message that the ranks have agreed on.
 *
 * MPI is trusted only to add floats. Its maximum of a NaN, or of two zeros, depends on the order,
 * so ranks could end with different bits, and some versions saturate sums of short integers. */
#include "base/dtype.h"
#include "base/integer.h"
#include "runtime/mpi/job.h"

#include <math.h>
#include <string.h>

enum { MOST_BYTES = 1 << 30 }; /* in one call, since MPI counts in ints */

static const Exchange *current; /* MPI passes an op nothing of the caller's */

/* The bits break ties, so the order of the operands never matters. */
static bool is_greater(frit_dtype dtype, Scalar a, Scalar b) {
    if (dtype_is(dtype, KIND_SIGNED))
        return scalar_to_int(dtype, a) > scalar_to_int(dtype, b);
    if (!dtype_is(dtype, KIND_FLOAT))
        return a > b;
    double x = scalar_to_double(dtype, a);
    double y = scalar_to_double(dtype, b);
    if (!isnan(x) != !isnan(y))
        return isnan(x);
    return x > y || (!(x < y) && a < b);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the type is MPI's
void message_combine(void *terms, void *totals, int *count, MpiHandle *type) {
    (void)type;
    frit_dtype dtype = current->dtype;
    size_t size = (size_t)dtype_size(dtype);
    for (size_t at = 0; at < (size_t)*count * size; at += size) {
        Scalar term = scalar_load(dtype, (char *)terms + at);
        Scalar total = scalar_load(dtype, (char *)totals + at);
        if (current->kind == EXCHANGE_SUM)
            total += term;
        else if (is_greater(dtype, term, total))
            total = term;
        memcpy((char *)totals + at, &total, size);
    }
}

static bool adds_floats(const Exchange *exchange) {
    return (exchange->kind == EXCHANGE_SUM || exchange->kind == EXCHANGE_TO_ROOT) &&
           dtype_is(exchange->dtype, KIND_FLOAT);
}

/* Only sums of floats, which is what gradients are, need nothing from the host. */
bool exchange_takes_device_memory(const Exchange *exchange) {
    return exchange->kind == EXCHANGE_SUM && adds_floats(exchange) && mpi_takes_cuda();
}

static MpiHandle element_type(const Exchange *exchange) {
    if (adds_floats(exchange))
        return exchange->dtype == FRIT_FLOAT32 ? mpi.float32 : mpi.float64;
    MpiHandle by_size[] = {[1] = mpi.int8, [2] = mpi.int16, [4] = mpi.int32, [8] = mpi.int64};
    return by_size[dtype_size(exchange->dtype)];
}

static frit_status send_piece(const Exchange *exchange, void *piece, int count) {
    MpiHandle type = element_type(exchange);
    if (exchange->kind == EXCHANGE_FROM_ROOT)
        return mpi_check(mpi.broadcast(piece, count, type, exchange->root, job.group),
                         "broadcast arrays");
    current = exchange;
    return mpi_combine(job.group, piece, count, type, adds_floats(exchange) ? mpi.sum : job.op);
}

frit_status message_send(const Exchange *exchange, void *message) {
    int size = dtype_size(exchange->dtype);
    int64_t bytes = exchange->elements * size;
    for (int64_t done = 0; done < bytes; done += MOST_BYTES)
        if (send_piece(exchange, (char *)message + done,
                       (int)(min64(bytes - done, MOST_BYTES) / size)))
            return frit_last_status();
    if (exchange->kind == EXCHANGE_TO_ROOT && job.rank != exchange->root)
        memset(message, 0, (size_t)bytes);
    return FRIT_OK;
}
