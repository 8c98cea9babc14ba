/* Stable sorting, by a quicksort of integer keys in the memory of the result.
 *
 * Quicksort is not stable, but equal keys are equal elements, apart from zeros and NaNs, which are
 * copied again in their order. To give positions, it sorts keys that have them in their low bits.
 *
 * The parts of a row need nothing from each other. Each draws the same sample, takes the elements
 * between two of its quantiles, and counts those below to find where its own belong. */
#include "base/integer.h"
#include "native/sort_keys.h"

enum {
    PIVOT_SAMPLE = 16,
    BLOCK_KEYS = 2048,     /* are in the first-level cache while a part picks among them */
    FEWEST_CANDIDATES = 32 /* are gathered before the worst are dropped */
};

typedef struct Sorter {
    const NativeJob *job;
    CallContext *context;
    const KeyLoops *loops;
    KeyCode code;
    const char *elements;
    bool is_lossy;  /* some element is -0 or NaN */
    int64_t answer; /* of the latest poll */
} Sorter;

/* Both ends are included. */
typedef struct KeyRange {
    int64_t low, high;
} KeyRange;

static const KeyLoops *key_loops(int size) {
    const KeyLoops *vector = vector_key_loops(size);
    return vector ? vector : scalar_key_loops(size);
}

static KeyRange all_keys(int size) {
    return (KeyRange){~greatest_key(size), greatest_key(size)};
}

static int bit_length(uint64_t x) {
    return x ? 64 - __builtin_clzll(x) : 0;
}

static bool is_stopped(Sorter *s) {
    s->answer = s->answer ? s->answer : native_poll(s->job, s->context);
    return s->answer;
}

SPECIALISED int64_t key_at(int size, const void *keys, int64_t i) {
    return size == 8 ? key_load(8, keys, i) : key_load(4, keys, i);
}

SPECIALISED int64_t element_key(int size, const Sorter *s, int64_t i) {
    return key_encode(size, s->code, key_at(size, s->elements, i));
}

/* ---- Keys ---- */

static int64_t median_of_sample(const KeyLoops *loops, const char *keys, int64_t count) {
    int64_t sample[PIVOT_SAMPLE];
    int64_t stride = count / PIVOT_SAMPLE;
    for (int64_t i = 0; i < PIVOT_SAMPLE; i++) {
        if (loops->size == 8)
            key_store(8, sample, i, key_load(8, keys, i * stride + stride / 2));
        else
            key_store(4, sample, i, key_load(4, keys, i * stride + stride / 2));
    }
    loops->sort_few((KeyCode){0}, sample, sample, PIVOT_SAMPLE);
    return key_at(loops->size, sample, PIVOT_SAMPLE / 2 - 1);
}

/* Every partition narrows the range, so a run of equal keys ends in two. Once the tries are spent,
 * a pivot halves the range, which bounds the depth by the bits of a key, whatever the input. */
static void quicksort(Sorter *s, const KeyLoops *loops, char *keys, int64_t count, KeyRange range,
                      int tries) {
    for (; count > loops->few; tries--) {
        if (range.low == range.high || (count > POLLED_ELEMENTS && is_stopped(s)))
            return;
        int64_t pivot =
            tries > 0 ? median_of_sample(loops, keys, count) : (range.low >> 1) + (range.high >> 1);
        pivot = clamp64(pivot, range.low, range.high - 1);
        int64_t left = loops->partition(keys, count, pivot);
        quicksort(s, loops, keys, left, (KeyRange){range.low, pivot}, tries - 1);
        keys += left * loops->size;
        count -= left;
        range.low = pivot + 1;
    }
    if (count > 1)
        loops->sort_few((KeyCode){0}, keys, keys, count);
}

static void sort_keys(Sorter *s, const KeyLoops *loops, void *keys, int64_t count) {
    quicksort(s, loops, keys, count, all_keys(loops->size), 2 * bit_length((uint64_t)count));
}

/* The keys that belong to a part. The range is empty if `low` is above `high`. */
static KeyRange range_of_part(Sorter *s, int64_t part) {
    int size = s->loops->size;
    int64_t parts = s->job->parts;
    int64_t sample[BLOCK_KEYS];
    for (int64_t i = 0; i < BLOCK_KEYS; i++)
        sample[i] =
            min64(element_key(size, s, i * s->job->length / BLOCK_KEYS), greatest_key(size) - 1);
    sort_keys(s, key_loops(8), sample, BLOCK_KEYS);
    return (KeyRange){part ? sample[part * BLOCK_KEYS / parts] + 1 : all_keys(size).low,
                      part < parts - 1 ? sample[(part + 1) * BLOCK_KEYS / parts]
                                       : all_keys(size).high};
}

/* Counts the keys below the range. Unless `keys` is NULL, it copies those within the range to
 * there, forward or backward, and returns their number instead. */
static int64_t pick_keys(Sorter *s, KeyRange range, char *keys, bool backward) {
    const KeyLoops *loops = s->loops;
    int size = loops->size;
    KeyRange all = all_keys(size);
    int64_t block[BLOCK_KEYS];
    int64_t total = 0;
    for (int64_t first = 0; first < s->job->length; first += BLOCK_KEYS) {
        if (first % POLLED_ELEMENTS == 0 && is_stopped(s))
            break;
        int64_t count = min64(BLOCK_KEYS, s->job->length - first);
        s->is_lossy |= loops->encode(s->code, s->elements + first * size, block, count);
        int64_t below = range.low > all.low ? loops->partition(block, count, range.low - 1) : 0;
        char *rest = (char *)block + below * size;
        count = keys ? count - below : below;
        if (keys && range.high < all.high)
            count = loops->partition(rest, count, range.high);
        if (keys)
            memcpy(keys + (backward ? -total - count : total) * size, rest, (size_t)(count * size));
        total += count;
    }
    return total;
}

/* ---- Values ---- */

/* The number of sorted elements whose keys are below this one. */
static int64_t count_below(const Sorter *s, const char *sorted, int64_t count, int64_t key) {
    int size = s->loops->size;
    int64_t low = 0;
    for (int64_t high = count; low < high;) {
        int64_t middle = low + (high - low) / 2;
        if (key_encode(size, s->code, key_at(size, sorted, middle)) < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Copies the elements that have this key to their places, in order. */
SPECIALISED void restore_equals(int size, const Sorter *s, char *sorted, int64_t count,
                                int64_t key) {
    int64_t end = count_below(s, sorted, count, key + 1);
    for (int64_t i = 0, at = count_below(s, sorted, count, key); at < end && i < s->job->length;
         i++) {
        key_store(size, sorted, at, key_load(size, s->elements, i));
        at += element_key(size, s, i) == key;
    }
}

/* The first part and the last know one end of their place without counting. */
static char *pick_part(Sorter *s, int64_t part, char *keys, int64_t *count) {
    int size = s->loops->size;
    KeyRange range = range_of_part(s, part);
    bool is_last = part == s->job->parts - 1;
    keys += size * (is_last ? s->job->length : part ? pick_keys(s, range, NULL, false) : 0);
    *count = pick_keys(s, range, keys, is_last);
    return is_last ? keys - *count * size : keys;
}

SPECIALISED void sort_values(int size, Sorter *s, int64_t part, char *sorted) {
    int64_t count = s->job->length;
    if (s->job->parts == 1 && count <= s->loops->few) {
        s->is_lossy = s->loops->sort_few(s->code, s->elements, sorted, count);
    } else {
        if (s->job->parts == 1)
            s->is_lossy = s->loops->encode(s->code, s->elements, sorted, count);
        else
            sorted = pick_part(s, part, sorted, &count);
        sort_keys(s, s->loops, sorted, count);
        s->loops->decode(s->code, sorted, count);
    }
    if (s->is_lossy && !s->answer) {
        restore_equals(size, s, sorted, count, s->code.flip);
        restore_equals(size, s, sorted, count, s->code.nan ^ s->code.flip);
    }
}

/* ---- Positions ---- */

/* Sorts positions by their elements. Each goes below as many of its key's leading bits as fit, and
 * those that still tie are sorted again by the bits that follow. */
static void sort_positions(Sorter *s, int64_t *positions, int64_t count);

SPECIALISED void sort_positions_of(int size, Sorter *s, int64_t *positions, int64_t count) {
    const Sorter own = *s; /* which no store can change */
    int low_bits = bit_length((uint64_t)s->job->length) & 63;
    KeyRange range = all_keys(size);
    if (8 * size + low_bits > 63) {
        range = (KeyRange){range.high, range.low};
        for (int64_t i = 0; i < count; i++) {
            int64_t key = element_key(size, &own, positions[i]);
            range = (KeyRange){min64(range.low, key), max64(range.high, key)};
        }
    }
    uint64_t least = (uint64_t)range.low;
    int dropped = (int)max64(bit_length((uint64_t)range.high - least) + low_bits - 63, 0);
    for (int64_t i = 0; i < count; i++) {
        uint64_t key = (uint64_t)element_key(size, &own, positions[i]) - least;
        positions[i] |= (int64_t)(key >> dropped << low_bits);
    }
    sort_keys(s, key_loops(8), positions, count);
    for (int64_t i = 0, first = 0; i < count; i++) {
        bool ties = dropped && i + 1 < count && !((positions[i] ^ positions[i + 1]) >> low_bits);
        positions[i] &= ((int64_t)1 << low_bits) - 1;
        if (!ties && first < i && !s->answer)
            sort_positions(s, positions + first, i + 1 - first);
        first = ties ? first : i + 1;
    }
}

static void sort_positions(Sorter *s, int64_t *positions, int64_t count) {
    if (s->loops->size == 8)
        sort_positions_of(8, s, positions, count);
    else
        sort_positions_of(4, s, positions, count);
}

SPECIALISED void sort_part_of_positions(int size, Sorter *s, int64_t part, int64_t *positions) {
    KeyRange range = range_of_part(s, part);
    int64_t count = 0;
    int64_t keys[BLOCK_KEYS];
    int64_t picked[BLOCK_KEYS];
    positions += part ? pick_keys(s, range, NULL, false) : 0;
    for (int64_t first = 0; first < s->job->length && !s->answer; first += BLOCK_KEYS) {
        int64_t length = min64(BLOCK_KEYS, s->job->length - first);
        int64_t taken = 0;
        s->loops->encode(s->code, s->elements + first * size, keys, length);
        for (int64_t i = 0; i < length; i++) {
            int64_t key = key_load(size, keys, i);
            picked[taken] = first + i;
            taken += (key >= range.low) & (key <= range.high);
        }
        memcpy(positions + count, picked, (size_t)taken * sizeof *picked);
        count += taken;
    }
    if (count)
        sort_positions(s, positions, count);
}

/* Keeps the candidates that beat the last of the best so far, and weeds them when they are many. */
SPECIALISED void select_positions(int size, Sorter *s, int64_t *result) {
    int64_t wanted = s->job->width;
    int64_t room = max64(2 * wanted, FEWEST_CANDIDATES);
    int64_t candidates[2 * MOST_SELECTED];
    int64_t keys[BLOCK_KEYS];
    int64_t count = 0;
    int64_t worst = INT64_MAX; /* key that is still of use */
    for (int64_t first = 0; first < s->job->length; first += BLOCK_KEYS) {
        if (first && first % POLLED_ELEMENTS == 0 && is_stopped(s))
            return;
        int64_t length = min64(BLOCK_KEYS, s->job->length - first);
        s->loops->encode(s->code, s->elements + first * size, keys, length);
        for (int64_t i = 0; i < length; i++) {
            if (__builtin_expect(key_load(size, keys, i) > worst, true))
                continue;
            candidates[count++] = first + i;
            if (count < room)
                continue;
            sort_positions(s, candidates, count);
            count = wanted;
            worst = max64(element_key(size, s, candidates[wanted - 1]), INT64_MIN + 1) - 1;
        }
    }
    sort_positions(s, candidates, count);
    memcpy(result, candidates, (size_t)wanted * sizeof *result);
}

SPECIALISED void sort_row(int size, Sorter *s, int64_t part, void *result) {
    int64_t *positions = result;
    int64_t length = s->job->length;
    if (!(s->job->mode & SORT_GIVES_POSITIONS)) {
        sort_values(size, s, part, result);
    } else if (s->job->width < length) {
        select_positions(size, s, positions);
    } else if (s->job->parts > 1) {
        sort_part_of_positions(size, s, part, positions);
    } else {
        for (int64_t i = 0; i < length; i++)
            positions[i] = i;
        sort_positions(s, positions, length);
    }
}

int64_t native_sort(const NativeJob *job, int64_t part, CallContext *context, void *result,
                    const void *first, const void *last, void *scratch) {
    (void)last;
    (void)scratch;
    frit_dtype dtype = (frit_dtype)job->dtype;
    int size = dtype_size(dtype);
    Sorter s = {job, context, key_loops(size), .elements = first};
    if (dtype_is(dtype, KIND_FLOAT))
        s.code.nan = size == 8 ? 0x7FF0000000000001 : 0x7F800001;
    s.code.flip = (dtype_is(dtype, KIND_UNSIGNED) ? all_keys(size).low : 0) ^
                  (job->mode & SORT_DESCENDS ? -1 : 0);
    if (size == 8)
        sort_row(8, &s, part, result);
    else
        sort_row(4, &s, part, result);
    return s.answer;
}
