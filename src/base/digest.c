#include "base/digest.h"

#include <stdbool.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "words are copied as they lie in memory");

enum { ROUNDS = 12, SCHEDULES = 10 };

static const uint64_t initial_state[8] = {
    0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1,
    0x510e527fade682d1, 0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179};

/* The order in which a round takes the words of a block. */
static const uint8_t schedules[SCHEDULES][16] = {
    {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
    {14, 10, 4, 8, 9, 15, 13, 6, 1, 12, 0, 2, 11, 7, 5, 3},
    {11, 8, 12, 0, 5, 2, 15, 13, 10, 14, 3, 6, 7, 1, 9, 4},
    {7, 9, 3, 1, 13, 12, 11, 14, 2, 6, 5, 10, 4, 0, 15, 8},
    {9, 0, 5, 7, 2, 4, 10, 15, 14, 1, 11, 12, 6, 8, 3, 13},
    {2, 12, 6, 10, 0, 11, 8, 3, 4, 13, 7, 5, 15, 14, 1, 9},
    {12, 5, 1, 15, 14, 13, 4, 10, 0, 7, 6, 3, 9, 2, 8, 11},
    {13, 11, 7, 14, 12, 1, 3, 9, 5, 0, 15, 4, 8, 6, 2, 10},
    {6, 15, 14, 9, 11, 3, 0, 8, 12, 2, 13, 7, 1, 4, 10, 5},
    {10, 2, 8, 4, 7, 6, 1, 5, 15, 11, 9, 14, 3, 12, 13, 0}};

static inline uint64_t rotate_right(uint64_t word, int bits) {
    return word >> bits | word << (64 - bits);
}

static inline void mix(uint64_t *v, int a, int b, int c, int d, uint64_t first, uint64_t second) {
    v[a] += v[b] + first;
    v[d] = rotate_right(v[d] ^ v[a], 32);
    v[c] += v[d];
    v[b] = rotate_right(v[b] ^ v[c], 24);
    v[a] += v[b] + second;
    v[d] = rotate_right(v[d] ^ v[a], 16);
    v[c] += v[d];
    v[b] = rotate_right(v[b] ^ v[c], 63);
}

static void compress(Digester *digester, bool is_last) {
    uint64_t words[16];
    uint64_t v[16];
    memcpy(words, digester->block, sizeof words);
    memcpy(v, digester->state, sizeof digester->state);
    memcpy(v + 8, initial_state, sizeof initial_state);
    digester->total += digester->filled;
    digester->filled = 0;
    v[12] ^= digester->total;
    v[14] ^= is_last ? UINT64_MAX : 0;
    for (int round = 0; round < ROUNDS; round++) {
        const uint8_t *order = schedules[round % SCHEDULES];
        mix(v, 0, 4, 8, 12, words[order[0]], words[order[1]]);
        mix(v, 1, 5, 9, 13, words[order[2]], words[order[3]]);
        mix(v, 2, 6, 10, 14, words[order[4]], words[order[5]]);
        mix(v, 3, 7, 11, 15, words[order[6]], words[order[7]]);
        mix(v, 0, 5, 10, 15, words[order[8]], words[order[9]]);
        mix(v, 1, 6, 11, 12, words[order[10]], words[order[11]]);
        mix(v, 2, 7, 8, 13, words[order[12]], words[order[13]]);
        mix(v, 3, 4, 9, 14, words[order[14]], words[order[15]]);
    }
    for (int i = 0; i < 8; i++)
        digester->state[i] ^= v[i] ^ v[i + 8];
}

Digester digest_begin(void) {
    Digester digester = {0};
    memcpy(digester.state, initial_state, sizeof initial_state);
    digester.state[0] ^= 0x01010000 | DIGEST_BYTES; /* sequential, and with no key */
    return digester;
}

/* A full block waits for more input, since the last one is compressed differently. */
static void make_room(Digester *digester) {
    if (digester->filled == DIGEST_BLOCK)
        compress(digester, false);
}

void digest_bytes(Digester *digester, const void *data, size_t size) {
    for (size_t done = 0, part = 0; done < size; done += part) {
        make_room(digester);
        size_t room = DIGEST_BLOCK - digester->filled;
        part = size - done < room ? size - done : room;
        memcpy(digester->block + digester->filled, (const char *)data + done, part);
        digester->filled += part;
    }
}

/* Seven bits at a time, since most numbers are small. */
void digest_number(Digester *digester, int64_t number) {
    uint64_t bits = (uint64_t)number;
    do {
        make_room(digester);
        digester->block[digester->filled++] = (uint8_t)((bits & 0x7f) | (bits > 0x7f ? 0x80 : 0));
        bits >>= 7;
    } while (bits);
}

void digest_string(Digester *digester, const char *string) {
    digest_bytes(digester, string, strlen(string) + 1);
}

Digest digest_end(Digester *digester) {
    memset(digester->block + digester->filled, 0, DIGEST_BLOCK - digester->filled);
    compress(digester, true);
    Digest digest;
    memcpy(digest.bytes, digester->state, DIGEST_BYTES);
    return digest;
}

DigestText digest_text(const Digest *digest) {
    DigestText text = {0};
    for (size_t i = 0; i < DIGEST_BYTES; i++) {
        text.chars[2 * i] = "0123456789abcdef"[digest->bytes[i] >> 4];
        text.chars[2 * i + 1] = "0123456789abcdef"[digest->bytes[i] & 15];
    }
    return text;
}
