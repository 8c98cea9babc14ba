/* BLAKE2b, against Python's hashlib. */
#include "base/digest.h"

#include <criterion/criterion.h>

/* Of the bytes 0, 1, 2, ..., given in pieces. */
static DigestText of_counting(size_t size, size_t piece) {
    uint8_t bytes[1000];
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)i;
    Digester digester = digest_begin();
    for (size_t at = 0; at < size; at += piece)
        digest_bytes(&digester, bytes + at, size - at < piece ? size - at : piece);
    Digest digest = digest_end(&digester);
    return digest_text(&digest);
}

Test(digest, matches_the_reference_at_the_edges_of_blocks) {
    const struct {
        size_t size;
        const char *text;
    } cases[] = {
        {0, "0e5751c026e543b2e8ab2eb06099daa1d1e5df47778f7787faab45cdf12fe3a8"},
        {3, "3d8c3d594928271f44aad7a04b177154806867bcf918e1549c0bc16f9da2b09b"},
        {128, "c3582f71ebb2be66fa5dd750f80baae97554f3b015663c8be377cfcb2488c1d1"},
        {129, "f7f3c46ba2564ff4c4c162da1f5b605f9f1c4aa6a20652a9f9a337c1a2f5b9c9"},
        {256, "39a7eb9fedc19aabc83425c6755dd90e6f9d0c804964a1f4aaeea3b9fb599835"},
        {1000, "c636324d47d89f2b2434dc2c994100663fbbaea880ff020fc5de89dd0f77a1ec"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        for (size_t piece = 1; piece < 1000; piece *= 8) {
            DigestText found = of_counting(cases[i].size, piece);
            cr_expect_str_eq(found.chars, cases[i].text);
        }
}

Test(digest, numbers_keep_all_their_bits_and_mark_their_ends) {
    Digester digester = digest_begin();
    digest_number(&digester, 127);
    digest_number(&digester, 128);
    digest_number(&digester, INT64_MIN);
    cr_expect_eq(digester.filled, 13);
    cr_expect_arr_eq(digester.block, "\x7f\x80\x01\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01", 13);
}
