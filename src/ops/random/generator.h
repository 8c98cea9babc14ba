/* Random numbers from the Threefry-2x32 block cipher with 20 rounds, of Salmon, Moraes, Dror and
 * Shaw. Each element enciphers its own row-major position, as in JAX, so a draw is elementwise. */
#ifndef FRIT_OPS_RANDOM_GENERATOR_H
#define FRIT_OPS_RANDOM_GENERATOR_H

#include "ops/call.h"

/* Two uint32 arrays of one shape: blocks of text, or keys. */
typedef struct CipherBlock {
    Node *high;
    Node *low;
} CipherBlock;

/* The key is a scalar, or there is one for each block. */
CipherBlock threefry(CipherBlock key, CipherBlock block);

/* Those of a uint32[2]. */
CipherBlock key_words(Node *key);
/* The bits of integers. Of a type under 64 bits, the high word is zero. */
CipherBlock halves(Node *x);
CipherBlock position_blocks(Graph *graph, Shape shape);
CipherBlock encipher_positions(Node *key, Shape shape);
/* One of the keys that each key splits into. The first is also the bits of a scalar draw. */
CipherBlock subkey(CipherBlock key, int index);

/* Replaces each key with the first that it splits into. */
static inline void advance_keys(CipherBlock *key) {
    *key = subkey(*key, 0);
}

/* Floats in [0, 1), from unsigned integers as long as their fractions or more, or from whole
 * blocks. */
Node *as_unit(Node *bits, frit_dtype dtype);
Node *unit_of(CipherBlock block, frit_dtype dtype);

Node *draw_bits(Node *key, Type type);
Node *draw_unit(Node *key, Type type);
Node *draw_gumbel(Node *key, Type type);

/* A draw of 16 bits, unless it is uniform, is one of float32 that is rounded. Made from a uniform
 * bfloat16, a normal draw would have 128 values, and none beyond 2.9. */
Type working_type(Type type);

/* Draws that only feed a choice are new floats: float32, unless the parameter has a wider type. */
frit_dtype choosing_dtype(const Node *parameter);

/* Checks the key, which is the call's first operand. The second also checks the type to be drawn.
 */
bool check_key(const OpCall *call);
bool check_draw(const OpCall *call, Type type, DtypeKind kinds);

#endif
