/* Reading numbers from bytes that are not trusted. */
#include "stablehlo/module.h"

#include <string.h>

void malformed_module(Arena *arena, const char *reason) {
    arena_fail(arena, FRIT_ERROR_VALUE, "the StableHLO is malformed: %s", reason);
}

Bytes take_bytes(Bytes *bytes, uint64_t count) {
    if (count > bytes_left(bytes))
        malformed_module(bytes->arena, "it ends too soon");
    bytes->at += count;
    return (Bytes){bytes->arena, bytes->at - count, bytes->at};
}

uint64_t take_fixed(Bytes *bytes, int size) {
    uint64_t number = 0;
    memcpy(&number, take_bytes(bytes, (uint64_t)size).at, (size_t)size);
    return number;
}

/* The zeros at the low end of the first byte count the bytes that follow. */
uint64_t take_varint(Bytes *bytes) {
    uint64_t first = take_fixed(bytes, 1);
    if (!first)
        return take_fixed(bytes, 8);
    int more = __builtin_ctzll(first);
    return (first | take_fixed(bytes, more) << 8) >> (more + 1);
}

int64_t take_signed_varint(Bytes *bytes) {
    bool is_negative = false;
    uint64_t size = take_flagged(bytes, &is_negative);
    return (int64_t)(is_negative ? ~size : size);
}

uint64_t take_flagged(Bytes *bytes, bool *flag) {
    uint64_t number = take_varint(bytes);
    *flag = number & 1;
    return number >> 1;
}

int as_count(const Bytes *bytes, uint64_t count) {
    if (count > bytes_left(bytes))
        malformed_module(bytes->arena, "a list is longer than what is left");
    return (int)count;
}

int take_count(Bytes *bytes) {
    return as_count(bytes, take_varint(bytes));
}

int as_index(const Bytes *bytes, uint64_t index, int count) {
    if (index >= (uint64_t)count)
        malformed_module(bytes->arena, "an index is out of range");
    return (int)index;
}

int take_index(Bytes *bytes, int count) {
    return as_index(bytes, take_varint(bytes), count);
}
