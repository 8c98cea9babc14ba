/* Index arithmetic in the loop IR, and its one simplifier.
 *
 * An index is kept as a constant plus multiples of atoms (counters, parameters, lanes, quotients,
 * remainders and clamped loads), so equal sums are one instruction and strides can be read off. */
#ifndef FRIT_IR_LOOP_INDEX_H
#define FRIT_IR_LOOP_INDEX_H

#include "ir/loop/loop.h"

Inst *index_constant(Function *f, int64_t value);
/* 0, 1, ..., lanes - 1. Adding it to an index makes every access through that index a vector. */
Inst *index_lanes(Function *f, int lanes);

/* constant + the sum of coefficients[i] * terms[i] */
Inst *index_sum(Function *f, Inst *const *terms, const int64_t *coefficients, int count,
                int64_t constant);
Inst *index_add(Function *f, Inst *a, Inst *b);
Inst *index_plus(Function *f, Inst *a, int64_t constant);
Inst *index_times(Function *f, Inst *a, int64_t factor);
/* a * factor + b */
Inst *index_scale_add(Function *f, Inst *a, int64_t factor, Inst *b);
Inst *index_min(Function *f, Inst *a, Inst *b);

/* Floor division by a positive constant. */
Inst *index_quotient(Function *f, Inst *x, int64_t divisor);
Inst *index_remainder(Function *f, Inst *x, int64_t divisor);

/* Between a position on each of `rank` axes and a row-major offset. */
Inst *index_flatten(Function *f, Inst *const *position, const int64_t *extents, int rank);
void index_unflatten(Function *f, Inst *offset, const int64_t *extents, int rank, Inst **position);

/* The multiple of `atom` in the sum. The index may depend on the atom through other atoms too. */
int64_t index_coefficient(const Inst *index, const Inst *atom);

/* Whether the vector index is a scalar plus a known offset in each lane; if so, this stores them.
 * The scalar is the sum of the index's terms that have no lanes. */
bool index_lane_offsets(const Inst *index, int64_t offsets[MAX_LANES]);

static inline bool index_is_known(const Inst *index) {
    return index->range.low == index->range.high;
}

#endif
