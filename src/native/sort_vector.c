/* The inner loops of a sort in AVX2: a partition in place that permutes each vector by a table, and
 * bitonic networks in registers. A vector is eight words, and a key is one word or two. */
#include "native/sort_keys.h"

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,popcnt")))
#define VECTORISED SPECIALISED AVX2
#define UNROLLED _Pragma("GCC unroll 16")

typedef __m256i KeyVector;

enum {
    VECTOR_BYTES = 32,
    WORDS = 8,
    NETWORK_VECTORS = 16, /* as many as there are registers */
    RUN_VECTORS = 8,      /* a partition takes so many for each branch, which it cannot foresee */
    RUN_BYTES = RUN_VECTORS * VECTOR_BYTES,
};

/* For each set of words, the permutation that puts them last. */
static uint8_t words_last[1 << WORDS][WORDS];
static bool has_avx2;

__attribute__((constructor)) static void prepare(void) {
    __builtin_cpu_init();
    has_avx2 = __builtin_cpu_supports("avx2");
    for (int set = 0; set < 1 << WORDS; set++)
        for (int i = 0, at = 0; i < 2 * WORDS; i++)
            if ((set >> i % WORDS & 1) == i / WORDS)
                words_last[set][at++] = (uint8_t)(i % WORDS);
}

VECTORISED KeyVector load(const void *at) {
    return _mm256_loadu_si256(at);
}

VECTORISED void store(void *at, KeyVector x) {
    _mm256_storeu_si256(at, x);
}

VECTORISED KeyVector splat(int size, int64_t key) {
    return size == 8 ? _mm256_set1_epi64x(key) : _mm256_set1_epi32((int32_t)key);
}

VECTORISED KeyVector above(int size, KeyVector a, KeyVector b) {
    return size == 8 ? _mm256_cmpgt_epi64(a, b) : _mm256_cmpgt_epi32(a, b);
}

VECTORISED KeyVector choose(KeyVector mask, KeyVector if_set, KeyVector if_clear) {
    return (KeyVector)_mm256_blendv_ps((__m256)if_clear, (__m256)if_set, (__m256)mask);
}

/* The magnitude of `x`, which is not negative, with the sign of `model`. */
VECTORISED KeyVector negated_like(int size, KeyVector x, KeyVector model) {
    KeyVector sign = above(size, splat(size, 0), model);
    return size == 8 ? _mm256_sub_epi64(x ^ sign, sign) : _mm256_sub_epi32(x ^ sign, sign);
}

VECTORISED KeyVector decoded(int size, KeyCode code, KeyVector x) {
    x ^= splat(size, code.flip);
    if (code.nan)
        x = negated_like(size, x, x) | (x & splat(size, ~greatest_key(size)));
    return x;
}

/* Sets bits of `losses` if a key does not give its element back. */
VECTORISED KeyVector encoded(int size, KeyCode code, KeyVector x, KeyVector *losses) {
    if (code.nan) {
        KeyVector magnitude = x & splat(size, greatest_key(size));
        KeyVector is_nan = above(size, magnitude, splat(size, code.nan - 1));
        *losses |= is_nan | above(size, splat(size, -greatest_key(size)), x);
        x = choose(is_nan, splat(size, code.nan), negated_like(size, magnitude, x));
    }
    return x ^ splat(size, code.flip);
}

/* Ends the use of wide registers, which GCC does only from -O2 up. Without that, the next SSE
 * instruction may take a hundred nanoseconds. */
VECTORISED void end_vectors(void) {
    _mm256_zeroupper();
}

VECTORISED bool encode(int size, KeyCode code, const void *elements, void *keys, int64_t count) {
    KeyVector losses = {0};
    int64_t i = 0;
    for (; i + VECTOR_BYTES / size <= count; i += VECTOR_BYTES / size)
        store((char *)keys + i * size,
              encoded(size, code, load((const char *)elements + i * size), &losses));
    bool is_lossy = !_mm256_testz_si256(losses, losses);
    for (; i < count; i++)
        is_lossy |= encode_one(size, code, elements, keys, i);
    end_vectors();
    return is_lossy;
}

VECTORISED void decode(int size, KeyCode code, void *keys, int64_t count) {
    int64_t i = 0;
    for (; i + VECTOR_BYTES / size <= count; i += VECTOR_BYTES / size)
        store((char *)keys + i * size, decoded(size, code, load((char *)keys + i * size)));
    for (; i < count; i++)
        key_store(size, keys, i, key_decode(size, code, key_load(size, keys, i)));
    end_vectors();
}

/* ---- Partitioning ---- */

/* The room between the keys that have gone to the front and those that have gone to the back. */
typedef struct KeyGap {
    char *begin, *end;
} KeyGap;

/* Needs room for a whole vector at each end. */
VECTORISED void deal(int size, KeyGap *gap, KeyVector x, KeyVector pivot) {
    unsigned high = (unsigned)_mm256_movemask_ps((__m256)above(size, x, pivot));
    int64_t high_bytes = __builtin_popcount(high) * (int64_t)sizeof(int32_t);
    x = _mm256_permutevar8x32_epi32(x, _mm256_cvtepu8_epi32(_mm_loadu_si64(words_last[high])));
    store(gap->begin, x);
    store(gap->end - VECTOR_BYTES, x);
    gap->begin += VECTOR_BYTES - high_bytes;
    gap->end -= high_bytes;
}

/* A run from each end is set aside to make room. Reading then goes on at the end with less room. */
VECTORISED int64_t partition(int size, void *keys, int64_t count, int64_t pivot) {
    int64_t whole = count - count % (VECTOR_BYTES / size);
    if (whole * size < 2 * (int64_t)RUN_BYTES)
        return partition_singly(size, keys, 0, 0, count, pivot);
    KeyVector pivots = splat(size, pivot);
    KeyVector aside[3 * RUN_VECTORS];
    KeyGap gap = {keys, (char *)keys + whole * size};
    KeyGap unread = {gap.begin + RUN_BYTES, gap.end - RUN_BYTES};
    int set_aside = 0;
    UNROLLED for (int64_t i = 0; i < RUN_BYTES; i += VECTOR_BYTES) {
        aside[set_aside++] = load(gap.begin + i);
        aside[set_aside++] = load(unread.end + i);
    }
    while (unread.end - unread.begin >= RUN_BYTES) {
        bool from_front = unread.begin - gap.begin <= gap.end - unread.end;
        const char *from = from_front ? unread.begin : unread.end - RUN_BYTES;
        unread.begin += from_front ? RUN_BYTES : 0;
        unread.end -= from_front ? 0 : RUN_BYTES;
        KeyVector run[RUN_VECTORS];
        UNROLLED for (int64_t i = 0; i < RUN_VECTORS; i++) run[i] = load(from + i * VECTOR_BYTES);
        UNROLLED for (int i = 0; i < RUN_VECTORS; i++) deal(size, &gap, run[i], pivots);
    }
    for (; unread.begin < unread.end; unread.begin += VECTOR_BYTES)
        aside[set_aside++] = load(unread.begin);
    for (int i = 0; i < set_aside; i++)
        deal(size, &gap, aside[i], pivots);
    end_vectors();
    return partition_singly(size, keys, (gap.begin - (char *)keys) / size, whole, count, pivot);
}

/* ---- Networks ----
 *
 * Keys are numbered down the vectors first and then across the lanes, so that most comparisons are
 * between whole vectors. */

VECTORISED void order_pair(int size, KeyVector *low, KeyVector *high) {
    KeyVector a = *low;
    KeyVector b = *high;
    KeyVector change = above(size, a, b) & (a ^ b);
    *low = size == 8 ? _mm256_xor_si256(a, change) : _mm256_min_epi32(a, b);
    *high = size == 8 ? _mm256_xor_si256(b, change) : _mm256_max_epi32(a, b);
}

/* Word i goes to i ^ mask. */
VECTORISED KeyVector exchange_words(KeyVector x, int mask) {
    x = mask % 4 == 1   ? _mm256_shuffle_epi32(x, 0xB1)
        : mask % 4 == 2 ? _mm256_shuffle_epi32(x, 0x4E)
        : mask % 4 == 3 ? _mm256_shuffle_epi32(x, 0x1B)
                        : x;
    return mask & 4 ? _mm256_permute2x128_si256(x, x, 1) : x;
}

/* Of words i and i ^ mask, the earlier is from `a` and the later from `b`. */
VECTORISED KeyVector earlier_and_later(KeyVector a, KeyVector b, int mask) {
    return mask & 4   ? _mm256_blend_epi32(a, b, 0xF0)
           : mask & 2 ? _mm256_blend_epi32(a, b, 0xCC)
                      : _mm256_blend_epi32(a, b, 0xAA);
}

/* Puts in order each pair of keys whose numbers differ by the bits of `mask`. */
VECTORISED void compare_all(int size, KeyVector *x, int vectors, int mask) {
    int words = mask / vectors * size / 4;
    UNROLLED for (int i = 0; i < vectors; i++) {
        int other = i ^ mask % vectors;
        if (other < i)
            continue;
        KeyVector low = x[i];
        KeyVector high = exchange_words(x[other], words);
        order_pair(size, &low, &high);
        x[other] = words ? exchange_words(earlier_and_later(high, low, words), words) : high;
        x[i] = words ? earlier_and_later(low, high, words) : low;
    }
}

/* A perfect shuffle of the first half of the keys with the second. */
VECTORISED void riffle(int size, KeyVector *x, int vectors) {
    KeyVector y[NETWORK_VECTORS];
    UNROLLED for (int i = 0; i < vectors; i += 2) {
        KeyVector a = x[i / 2];
        KeyVector b = x[(i + vectors) / 2];
        KeyVector low = size == 8 ? _mm256_unpacklo_epi64(a, b) : _mm256_unpacklo_epi32(a, b);
        KeyVector high = size == 8 ? _mm256_unpackhi_epi64(a, b) : _mm256_unpackhi_epi32(a, b);
        y[i] = _mm256_permute2x128_si256(low, high, 0x20);
        y[i + 1] = _mm256_permute2x128_si256(low, high, 0x31);
    }
    UNROLLED for (int i = 0; i < vectors; i++) x[i] = y[i];
}

/* Sorts 2^levels vectors. Riffles then number the keys as memory does. */
VECTORISED void sort_by_network(int size, KeyVector *keys, int levels) {
    int vectors = 1 << levels;
    int all_levels = levels + (size == 8 ? 2 : 3);
    KeyVector x[NETWORK_VECTORS];
    UNROLLED for (int i = 0; i < vectors; i++) x[i] = keys[i];
    UNROLLED for (int level = 1; level <= all_levels; level++) {
        compare_all(size, x, vectors, (1 << level) - 1);
        UNROLLED for (int bit = level - 2; bit >= 0; bit--) compare_all(size, x, vectors, 1 << bit);
    }
    UNROLLED for (int level = 0; level < levels; level++) riffle(size, x, vectors);
    UNROLLED for (int i = 0; i < vectors; i++) keys[i] = x[i];
}

/* Fills 2^levels vectors with the keys, and then with the greatest key. */
VECTORISED bool sort_padded(int size, KeyCode code, const void *elements, void *sorted, int words,
                            int levels) {
    KeyVector keys[NETWORK_VECTORS];
    KeyVector losses = {0};
    int vectors = 1 << levels;
    UNROLLED for (int i = 0; i < vectors; i++) {
        KeyVector exists =
            above(4, splat(4, words - i * WORDS), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
        const int *from = (const int *)elements + (i * WORDS < words ? i * WORDS : 0);
        KeyVector x = encoded(size, code, _mm256_maskload_epi32(from, exists), &losses);
        keys[i] = choose(exists, x, splat(size, greatest_key(size)));
    }
    bool is_lossy = !_mm256_testz_si256(losses, losses);
    sort_by_network(size, keys, levels);
    for (int i = 0; (code.nan || code.flip) && i < vectors; i++)
        keys[i] = decoded(size, code, keys[i]);
    end_vectors();
    memcpy(sorted, keys, (size_t)words * sizeof(int32_t));
    return is_lossy;
}

VECTORISED bool sort_few(int size, KeyCode code, const void *elements, void *sorted,
                         int64_t count) {
    int words = (int)count * size / 4;
    return words > 8 * WORDS   ? sort_padded(size, code, elements, sorted, words, 4)
           : words > 4 * WORDS ? sort_padded(size, code, elements, sorted, words, 3)
           : words > 2 * WORDS ? sort_padded(size, code, elements, sorted, words, 2)
                               : sort_padded(size, code, elements, sorted, words, 1);
}

DEFINE_KEY_LOOPS(static AVX2, 4, NETWORK_VECTORS *WORDS);
DEFINE_KEY_LOOPS(static AVX2, 8, NETWORK_VECTORS *WORDS / 2);

const KeyLoops *vector_key_loops(int size) {
    return !has_avx2 ? NULL : size == 8 ? &loops_8 : &loops_4;
}
#else
const KeyLoops *vector_key_loops(int size) {
    (void)size;
    return NULL;
}
#endif
