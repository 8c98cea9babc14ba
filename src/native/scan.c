/* Prefix scans, in order down the columns of a matrix, with the totals of a strip of them in hand.
 *
 * A sum of floats starts afresh in each block of rows, and adds the total of the blocks before,
 * which is kept with more digits. So its error does not grow linearly with its length. */
#include "base/integer.h"
#include "native/native.h"

enum {
    BLOCK_ROWS = 256,
    STRIP_COLUMNS = 512, /* their totals stay in the first-level cache */
};

/* The columns in hand. */
typedef struct ScanStrip {
    const NativeJob *job;
    CallContext *context;
    void *result;
    const void *factors, *terms;
    int64_t first, count;
} ScanStrip;

/* As OP_MAX and OP_MIN have it: NaN if either is, and otherwise the second of two that are equal.
 */
#define COMBINED(T, Wrapping, mode, a, b)                      \
    ((mode) == SCAN_ADD   ? (T)((Wrapping)(a) + (Wrapping)(b)) \
     : (mode) == SCAN_MUL ? (T)((Wrapping)(a) * (Wrapping)(b)) \
     : (a) != (a)         ? (a)                                \
     : (mode) == SCAN_MAX ? ((a) > (b) ? (a) : (b))            \
                          : ((a) < (b) ? (a) : (b)))

/* T is the type of the elements, Wrapping one whose arithmetic cannot overflow, and Long one for
 * the totals of blocks. A linear scan runs in double. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DEFINE_SCAN(name, T, Wrapping, Long)                                                      \
    SPECIALISED int64_t name##_columns(const ScanStrip *s, ScanMode mode, int64_t count) {        \
        const T *restrict terms = (const T *)s->terms + s->first;                                 \
        const T *restrict factors = (const T *)s->factors + s->first;                             \
        T *restrict result = (T *)s->result + s->first;                                           \
        int64_t length = s->job->length, width = s->job->width;                                   \
        T own[STRIP_COLUMNS], before[STRIP_COLUMNS];                                              \
        Long blocks[STRIP_COLUMNS];                                                               \
        double linear[STRIP_COLUMNS];                                                             \
        for (int64_t j = 0; j < count; j++) {                                                     \
            own[j] = result[j] = terms[j];                                                        \
            linear[j] = (double)terms[j];                                                         \
            blocks[j] = (Long)(before[j] = (T) - 0.0);                                            \
        }                                                                                         \
        for (int64_t i = 1, answer = 0, work = 0; i < length;) {                                  \
            for (int64_t end = min64(length, i + BLOCK_ROWS); i < end; i++) {                     \
                for (int64_t j = 0, at = i * width; j < count; j++, at++) {                       \
                    if (mode == SCAN_LINEAR)                                                      \
                        own[j] =                                                                  \
                            (T)(linear[j] = (double)factors[at] * linear[j] + (double)terms[at]); \
                    else                                                                          \
                        own[j] = COMBINED(T, Wrapping, mode, own[j], terms[at]);                  \
                    result[at] =                                                                  \
                        mode == SCAN_ADD ? (T)((Wrapping)before[j] + (Wrapping)own[j]) : own[j];  \
                }                                                                                 \
            }                                                                                     \
            for (int64_t j = 0; mode == SCAN_ADD && i < length && j < count; j++) {               \
                before[j] = (T)(blocks[j] += (Long)own[j]);                                       \
                own[j] = (T) - 0.0;                                                               \
            }                                                                                     \
            work = work >= POLLED_ELEMENTS ? 0 : work + BLOCK_ROWS * count;                       \
            if (!work && (answer = native_poll(s->job, s->context)))                              \
                return answer;                                                                    \
        }                                                                                         \
        return 0;                                                                                 \
    }                                                                                             \
    SPECIALISED int64_t name##_in_mode(const ScanStrip *s, ScanMode mode) {                       \
        return s->count == 1 ? name##_columns(s, mode, 1) : name##_columns(s, mode, s->count);    \
    }                                                                                             \
    static int64_t name(const ScanStrip *s) {                                                     \
        int64_t mode = s->job->mode;                                                              \
        return mode == SCAN_ADD   ? name##_in_mode(s, SCAN_ADD)                                   \
               : mode == SCAN_MUL ? name##_in_mode(s, SCAN_MUL)                                   \
               : mode == SCAN_MAX ? name##_in_mode(s, SCAN_MAX)                                   \
               : mode == SCAN_MIN ? name##_in_mode(s, SCAN_MIN)                                   \
                                  : name##_in_mode(s, SCAN_LINEAR);                               \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_SCAN(scan_float32, float, float, double)
DEFINE_SCAN(scan_float64, double, double, long double)
DEFINE_SCAN(scan_int64, int64_t, uint64_t, uint64_t)

int64_t native_scan(const NativeJob *job, int64_t part, CallContext *context, void *result,
                    const void *first, const void *last, void *scratch) {
    (void)scratch;
    ScanStrip s = {job, context, result, first, last, .count = job->width};
    int64_t end = job->width;
    if (job->parts > 1) {
        s.first = job->width * part / job->parts;
        end = job->width * (part + 1) / job->parts;
    }
    int64_t answer = 0;
    for (; s.first < end && !answer; s.first += s.count) {
        s.count = min64(STRIP_COLUMNS, end - s.first);
        answer = job->dtype == FRIT_FLOAT32   ? scan_float32(&s)
                 : job->dtype == FRIT_FLOAT64 ? scan_float64(&s)
                                              : scan_int64(&s);
    }
    return answer;
}
