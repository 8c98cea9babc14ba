/* BLAKE2b with 256 bits of output (RFC 7693), for names that must never collide. */
#ifndef FRIT_BASE_DIGEST_H
#define FRIT_BASE_DIGEST_H

#include <stddef.h>
#include <stdint.h>

enum { DIGEST_BYTES = 32, DIGEST_BLOCK = 128 };

typedef struct Digest {
    uint8_t bytes[DIGEST_BYTES];
} Digest;

typedef struct Digester {
    uint64_t state[8];
    uint64_t total;
    size_t filled;
    uint8_t block[DIGEST_BLOCK];
} Digester;

Digester digest_begin(void);
void digest_bytes(Digester *digester, const void *data, size_t size);
/* These two mark where they end, so that different sequences of them give different bytes. */
void digest_number(Digester *digester, int64_t number);
void digest_string(Digester *digester, const char *string);
Digest digest_end(Digester *digester);

/* In hexadecimal. */
typedef struct DigestText {
    char chars[2 * DIGEST_BYTES + 1];
} DigestText;

DigestText digest_text(const Digest *digest);

#endif
