/* The layout of a workspace, on any target. It begins with the flags of the checks, a byte each and
 * in order. The temporaries follow. */
#ifndef FRIT_PASSES_SCHEDULE_WORKSPACE_H
#define FRIT_PASSES_SCHEDULE_WORKSPACE_H

#include "ir/kernel/kernel.h"
#include "passes/schedule/slots.h"

/* `slots` is by buffer id. This gives offsets to those of the checks, to the `live` ones, and to
 * those of buffers that lie in another. Returns the bytes that they take. */
int64_t lay_out_workspace(const KernelList *list, Slot *slots, SlotVec live, int alignment);

/* The number, from 1, of the first check whose flag is false; or else 0. */
Inst *first_failed_check(Function *f, const KernelList *list, Inst *workspace);

#endif
