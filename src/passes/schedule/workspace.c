#include "passes/schedule/workspace.h"

#include "base/integer.h"
#include "passes/schedule/span.h"

int64_t lay_out_workspace(const KernelList *list, Slot *slots, SlotVec live, int alignment) {
    VEC_EACH (check, list->of_kind[BUFFER_CHECK])
        slots[(*check)->id].offset = (*check)->index;
    int64_t flag_bytes = round_up(list->of_kind[BUFFER_CHECK].count, alignment);
    int64_t bytes = assign_offsets(list->arena, live, flag_bytes);
    VEC_EACH (part, list->of_kind[BUFFER_TEMPORARY])
        if ((*part)->whole)
            slots[(*part)->id].offset = slots[(*part)->whole->id].offset + (*part)->offset;
    return bytes;
}

Inst *first_failed_check(Function *f, const KernelList *list, Inst *workspace) {
    int count = list->of_kind[BUFFER_CHECK].count;
    Inst *failed = loop_variable(f, index_constant(f, 0), 1);
    for (Strips i = strips_of(f, whole_span(f, count), 1); next_strip(&i);) {
        Inst *number = index_scale_add(f, i.at, -1, index_constant(f, count)); /* the last first */
        Inst *passed = loop_load(f, FRIT_BOOL, workspace, index_plus(f, number, -1), NULL);
        loop_set(f, failed, loop_select(f, passed, loop_get(f, failed), number));
    }
    return loop_get(f, failed);
}
