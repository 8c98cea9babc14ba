/* Plans the workspace from live ranges, which are counted in launches. The steps of a launch run at
 * once, so a temporary is live from the first launch that uses it through the whole of the last. */
#include "base/integer.h"
#include "passes/schedule/gpu/schedule.h"
#include "passes/schedule/workspace.h"

void plan_gpu_memory(GpuSchedule *schedule) {
    const KernelList *list = schedule->list;
    int alignment = schedule->runner == RUNNER_BLOCK ? CUDA_ARRAY_ALIGNMENT : CUDA_BLOCK_ALIGNMENT;
    SlotVec live = {0};
    schedule->slots = NEW_ARRAY(schedule->arena, Slot, list->buffers.count);
    for (int launch = 0; launch < schedule->launches.count; launch++) {
        VEC_EACH (step, schedule->launches.items[launch].steps) {
            VEC_EACH (use, (*step)->uses) {
                const Buffer *buffer = buffer_whole(use->buffer);
                Slot *slot = &schedule->slots[buffer->id];
                if (buffer->kind == BUFFER_TEMPORARY && !slot->bytes) {
                    slot->bytes = round_up(max64(1, (int64_t)type_bytes(&buffer->type)), alignment);
                    slot->first = launch;
                    (void)VEC_PUSH(schedule->arena, live, slot);
                }
                slot->last = launch;
            }
        }
    }
    schedule->workspace_bytes =
        lay_out_workspace(list, schedule->slots, live, CUDA_BLOCK_ALIGNMENT);
}
