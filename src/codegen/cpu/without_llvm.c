/* The whole CPU back end of a build without LLVM. Options can still name the CPU, which is their
 * default, but nothing compiles for it. */
#include "codegen/cpu/cpu.h"

#include <string.h>

frit_status cpu_available(void) {
    return fail(FRIT_ERROR_UNSUPPORTED, "cannot compile for the CPU: frit was built without LLVM. "
                                        "Install LLVM and build it with -DFRIT_LLVM=ON.");
}

frit_status cpu_target(const char *name, Target *target) {
    if (!name)
        return fail(FRIT_ERROR_VALUE, "the target's name is NULL");
    if (strcmp(name, "cpu") != 0)
        return fail(FRIT_ERROR_UNSUPPORTED, "there is no target \"%s\" in a build without LLVM",
                    name);
    *target = (Target){0};
    return FRIT_OK;
}

const char *cpu_generator_version(void) {
    return NULL;
}

bool cpu_digest_generator(Digester *digester) {
    (void)digester;
    return false;
}

frit_status cpu_emit(Function *const *functions, int count, const char *prefix,
                     const Target *target, CpuFormat format, Blob *output) {
    (void)functions, (void)count, (void)prefix, (void)target, (void)format, (void)output;
    return cpu_available();
}

frit_status cpu_load(const Blob *objects, int count, const char *symbol, CpuCode **code,
                     void (**address)(void)) {
    (void)objects, (void)count, (void)symbol, (void)code, (void)address;
    return cpu_available();
}

void cpu_unload(CpuCode *code) {
    (void)code;
}
