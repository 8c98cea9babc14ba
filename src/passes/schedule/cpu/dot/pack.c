/* Copies a block of a dot's operand into the order in which the register tiles read it. */
#include "base/integer.h"

#include "passes/schedule/cpu/dot/dot.h"
#include "passes/schedule/cpu/nest/nest.h"

typedef struct Packing {
    const Dot *dot;
    Lowering *l;
    const Operand *operand;
    Span own, depth;
} Packing;

static Span own_block(const Dot *dot, const Operand *operand) {
    return operand == &dot->plan.left ? dot->rows : dot->columns;
}

Inst *packed_index(const Dot *dot, const Operand *operand, Inst *at, Inst *within, Inst *k) {
    const DotPlan *plan = &dot->plan;
    int64_t deep = plan->depth_block;
    int64_t across = operand->lies_along_depth ? deep : 1;
    int64_t down = operand->lies_along_depth ? 1 : operand->panel;
    int64_t kept = operand->is_kept ? plan->held_rows : 0;
    Inst *first = operand->is_kept ? dot->held.begin : own_block(dot, operand).begin;
    Inst *top = depth_span(dot->l, plan).begin;
    return index_sum(dot->f, (Inst *[]){at, first, within, k, dot->depth.begin, top},
                     (int64_t[]){deep, -deep, across, down, kept - down, -kept}, 6,
                     operand->scratch_offset);
}

static void move_to(const Packing *p, Inst *at, Inst *k) {
    p->l->position[p->operand->axis] = at;
    p->l->position[depth_axis(p->l->kernel)] =
        p->dot->plan.is_paired ? index_times(p->l->f, k, 2) : k;
}

static Inst *bits_here(const Packing *p) {
    Point point = point_here(p->l);
    Inst *stored = point_value(&point, before_widening(p->operand->value));
    return loop_cast(p->l->f, loop_bitcast(p->l->f, stored, FRIT_UINT16), FRIT_UINT32);
}

static Inst *pair_here(const Packing *p) {
    Function *f = p->l->f;
    Inst *low = bits_here(p);
    Inst **k = &p->l->position[depth_axis(p->l->kernel)];
    *k = index_plus(f, *k, 1);
    Inst *high = loop_binary(f, OP_SHL, bits_here(p), loop_constant(f, FRIT_UINT32, 16));
    return loop_bitcast(f, loop_binary(f, OP_OR, low, high), FRIT_FLOAT32);
}

static Inst *fetch(const Packing *p, Inst *at, Inst *k) {
    move_to(p, at, k);
    if (p->dot->plan.is_paired)
        return pair_here(p);
    Point point = point_here(p->l);
    return point_value(&point, p->operand->value);
}

/* `within` is the position in the panel. Either it or `k` has the lanes of the value. */
static void put(const Packing *p, const Strips *panel, Inst *within, Inst *k, Inst *value) {
    Lowering *l = p->l;
    Inst *index = packed_index(p->dot, p->operand, panel->at, within, k);
    loop_store(l->f, step_argument(l, ARG_SCRATCH, NULL), index, value);
}

/* Reads along the operand's own axis, across all the panels at each depth. */
static void pack_by_rows(const Packing *p) {
    Function *f = p->l->f;
    int lanes = step_lanes(p->l->target, p->l->step);
    for (Strips k = strips_of(f, p->depth, 1); next_strip(&k);) {
        for (Strips panel = strips_of(f, p->own, p->operand->panel); next_strip(&panel);) {
            for (int first = 0; first < panel.width; first += lanes) {
                Inst *within =
                    index_plus(f, index_lanes(f, (int)min64(lanes, panel.width - first)), first);
                put(p, &panel, within, k.at, fetch(p, index_add(f, panel.at, within), k.at));
                move_to(p, index_plus(f, panel.at, first),
                        index_plus(f, k.at, PREFETCH_ROWS_AHEAD));
                prefetch_here(p->l, before_widening(p->operand->value));
            }
        }
    }
}

static void pack_by_columns(const Packing *p) {
    Function *f = p->l->f;
    for (Strips column = strips_of(f, p->own, 1); next_strip(&column);) {
        for (Strips run = strips_of(f, p->depth, p->dot->plan.lanes); next_strip(&run);) {
            Inst *k = index_add(f, run.at, index_lanes(f, run.width));
            put(p, &column, index_constant(f, 0), k, fetch(p, column.at, k));
        }
    }
}

static void pack_transposed(const Packing *p, const Strips *panel, Inst *within, Inst *k,
                            int side) {
    Function *f = p->l->f;
    Inst *rows[LARGEST_PACKING_SIDE];
    Inst *first = index_add(f, panel->at, within);
    for (int i = 0; i < side; i++)
        rows[i] = fetch(p, index_plus(f, first, i), index_add(f, k, index_lanes(f, side)));
    interleave_vectors(f, rows, side, side);
    for (int i = 0; i < side; i++)
        put(p, panel, index_add(f, within, index_lanes(f, side)), index_plus(f, k, i), rows[i]);
}

static void pack_elements(const Packing *p, const Strips *panel, const Strips *across, Inst *from,
                          Inst *to) {
    Function *f = p->l->f;
    Inst *k = loop_for(f, from, to, index_constant(f, 1));
    for (Strips i = strips_of(f, whole_span(f, across->width), 1); next_strip(&i);) {
        Inst *within = index_add(f, across->at, i.at);
        put(p, panel, within, k, fetch(p, index_add(f, panel->at, within), k));
    }
    loop_end(f);
}

/* Reads along the depth, through in-register transposes. Edges go an element at a time. */
static void pack_by_transposing(const Packing *p) {
    Function *f = p->l->f;
    int side = packing_side(&p->dot->plan);
    Inst *depth = index_scale_add(f, p->depth.begin, -1, p->depth.end);
    Inst *tiles_end = index_scale_add(f, index_quotient(f, depth, side), side, p->depth.begin);
    for (Strips panel = strips_of(f, p->own, p->operand->panel); next_strip(&panel);) {
        for (Strips across = strips_of(f, whole_span(f, panel.width), side); next_strip(&across);) {
            Inst *rest = p->depth.begin;
            if (across.width == side && side > 1 && tiles_end != rest) {
                Inst *k = loop_for(f, rest, tiles_end, index_constant(f, side));
                pack_transposed(p, &panel, across.at, k, side);
                loop_end(f);
                rest = tiles_end;
            }
            if (rest != p->depth.end)
                pack_elements(p, &panel, &across, rest, p->depth.end);
        }
    }
}

void pack_block(const Dot *dot, const Operand *operand) {
    Packing packing = {dot, dot->l, operand, own_block(dot, operand), dot->depth};
    if (operand->lies_along_depth)
        pack_by_columns(&packing);
    else if (packs_by_transposing(dot->l, &dot->plan, operand))
        pack_by_transposing(&packing);
    else
        pack_by_rows(&packing);
}
