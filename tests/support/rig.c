/* Compiles and runs functions that a test builds directly in the loop IR. */
#include "support/rig.h"

#include "base/integer.h"

#include <criterion/criterion.h>
#include <stdlib.h>

Rig *rig_new(void) {
    Rig *rig = calloc(1, sizeof *rig);
    cr_assert_not_null(rig);
    rig->f = function_new(&rig->arena);
    rig->a = loop_pointer_parameter(rig->f, true);
    rig->b = loop_pointer_parameter(rig->f, true);
    rig->out = loop_pointer_parameter(rig->f, false);
    rig->n = loop_index_parameter(rig->f, (Range){0, INT32_MAX / 1024});
    return rig;
}

static Blob emit(Rig *rig, const Target *target, CpuFormat format) {
    Module *module = &rig->module;
    if (!rig->f->name)
        rig->f = module_add(module, rig->f);
    cr_assert_eq(module_verify(module), FRIT_OK, "%s", frit_last_error());
    Blob blob;
    frit_status status =
        cpu_emit(module->functions.items, module->functions.count, "", target, format, &blob);
    cr_assert_eq(status, FRIT_OK, "%s", frit_last_error());
    return blob;
}

RigCode rig_load(Rig *rig, const Target *target) {
    Blob object = emit(rig, target, CPU_OBJECT);
    void (*address)(void) = NULL;
    frit_status status = cpu_load(&object, 1, rig->f->name, &rig->code, &address);
    free(object.bytes);
    cr_assert_eq(status, FRIT_OK, "%s", frit_last_error());
    return (RigCode)address;
}

const char *rig_text(Rig *rig, const Target *target, CpuFormat format) {
    Blob blob = emit(rig, target, format);
    const char *text = arena_string(&rig->arena, blob.bytes);
    free(blob.bytes);
    return text;
}

void rig_free(Rig *rig) {
    cpu_unload(rig->code);
    arena_free(&rig->arena);
    free(rig);
}

Inst *rig_span(Rig *rig, int64_t first, int lanes) {
    return index_plus(rig->f, index_lanes(rig->f, lanes), first);
}

Target named_target(const char *name) {
    Target target;
    cr_assert_eq(cpu_target(name, &target), FRIT_OK, "%s", frit_last_error());
    return target;
}

int runnable_targets(Target targets[MAX_RIG_TARGETS]) {
    static const char *const names[MAX_RIG_TARGETS] = {"cpu", "cpu:x86-64-v2", "cpu:x86-64-v3",
                                                       "cpu:x86-64-v4", "cpu:aarch64"};
    int count = 0;
    for (int i = 0; i < COUNT_OF(names); i++) {
        targets[count] = named_target(names[i]);
        count += targets[count].runs_here;
    }
    return count;
}
