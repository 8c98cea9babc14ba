/* Index-set splitting. A pad, a concatenation or a causal mask compares the position with
 * constants. The loop is cut around each vector in which an answer changes. Between those, range
 * analysis settles the tests, and loads need no masks. It needs a loop that has its lanes. */
#include "base/integer.h"
#include "passes/schedule/cpu/nest/plan.h"

#include <stdlib.h>
#include <string.h>

/* Whether the index is `start` plus a multiple of the position, and nothing else. */
static bool is_line(const Inst *index, const Inst *position, int64_t *start) {
    *start = index == position ? 0 : index->number;
    return index == position ||
           (index->kind == INST_CONSTANT && llabs(*start / 2) <= MAX_ELEMENTS) ||
           (index->kind == INST_AFFINE && index->operand_count == 1 &&
            index->operands[0] == position);
}

/* The first position at which a comparison has changed its answer, or 0 if that is not known. */
static int64_t change_point(const Inst *test, const Inst *position) {
    int64_t starts[2] = {0};
    if (test->kind != INST_APPLY || (test->op != OP_LT && test->op != OP_LE) ||
        test->operands[0]->dtype != FRIT_INT64 ||
        !is_line(test->operands[0], position, &starts[0]) ||
        !is_line(test->operands[1], position, &starts[1]))
        return 0;
    /* The test is slope * position < limit. */
    int64_t slope = index_coefficient(test->operands[0], position) -
                    index_coefficient(test->operands[1], position);
    int64_t limit = starts[1] - starts[0] + (test->op == OP_LE);
    if (!slope)
        return 0;
    return 1 + (slope > 0 ? floor_div(limit - 1, slope) : floor_div(-limit, -slope));
}

/* Inserts a cut in order, unless it is there already or at an end. False if there is no room. */
static bool add_cut(Cuts *cuts, int64_t at, int64_t extent) {
    int place = 0;
    while (place < cuts->count && cuts->at[place] < at)
        place++;
    if (at <= 0 || at >= extent || (place < cuts->count && cuts->at[place] == at))
        return true;
    if (cuts->count == MOST_CUTS)
        return false;
    memmove(cuts->at + place + 1, cuts->at + place, (size_t)(cuts->count++ - place) * sizeof at);
    cuts->at[place] = at;
    return true;
}

/* Each stretch is a copy of the body, so there must be more vectors than stretches, which there are
 * not in a padded row of 14. */
Cuts find_cuts(const Lowering *l, const Loop *loop) {
    const Kernel *kernel = l->kernel;
    int64_t extent = loop->span.extent;
    Cuts cuts = {0};
    if (loop->lanes == 1 || loop->short_axis != NO_AXIS || extent != kernel->extents[loop->axis])
        return cuts;
    VEC_EACH (inst, kernel->body->body.insts) {
        int64_t point =
            kernel->parts[(*inst)->id] ? change_point(*inst, kernel->axes[loop->axis]) : 0;
        if (point > 0 && point < extent &&
            !(add_cut(&cuts, point - point % loop->lanes, extent) &&
              add_cut(&cuts, round_up(point, loop->lanes), extent)))
            return (Cuts){0};
    }
    bool pays = extent / loop->lanes > cuts.count + 1 &&
                kernel_cost(kernel, PART_BOTH) * cuts.count <= MOST_COPIED_COST;
    return pays ? cuts : (Cuts){0};
}
