/* The CPU back end: loop IR to object files, and object files to code in this process. Nothing of
 * LLVM shows through. Everything here may be called from several threads at once. */
#ifndef FRIT_CODEGEN_CPU_CPU_H
#define FRIT_CODEGEN_CPU_CPU_H

#include "base/blob.h"
#include "ir/loop/loop.h"
#include "ir/target.h"

/* Fails, and says what is missing, in a build without LLVM. */
frit_status cpu_available(void);

/* As in "19.1.7"; NULL in a build without LLVM. */
const char *cpu_generator_version(void);

/* Describes the target of this name; frit_options_set_target lists them. */
frit_status cpu_target(const char *name, Target *target);

typedef enum CpuFormat { CPU_OBJECT, CPU_LLVM_IR, CPU_ASSEMBLY } CpuFormat;

/* Adds what tells this build of LLVM from others. False if nothing does. */
bool cpu_digest_generator(Digester *digester);

/* Translates some functions of a module. Each that is not inlined becomes a global symbol: `prefix`
 * and then its name. Other callees that are not among them are left undefined, as are libm's
 * functions. */
frit_status cpu_emit(Function *const *functions, int count, const char *prefix,
                     const Target *target, CpuFormat format, Blob *output);

/* Objects linked into this process. */
typedef struct CpuCode CpuCode;

/* Links the objects and finds `symbol` in them. If a live CpuCode was loaded for the same
 * `symbol`, it is shared instead; no other may define their symbols. Each load needs an unload. */
frit_status cpu_load(const Blob *objects, int count, const char *symbol, CpuCode **code,
                     void (**address)(void));
void cpu_unload(CpuCode *code);

#endif
