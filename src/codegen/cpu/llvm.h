/* The process's use of LLVM: its start-up, keeping it whole across fork, and its targets. */
#ifndef FRIT_CODEGEN_CPU_LLVM_H
#define FRIT_CODEGEN_CPU_LLVM_H

#include "base/error.h"
#include "ir/target.h"

#include <llvm-c/Error.h>

/* Every call into LLVM comes between these two. Any number of threads may be there at once, but
 * none may enter twice. */
void llvm_enter(void);
void llvm_leave(void);

/* Consumes `error`, which may be NULL. `doing` completes "LLVM failed to ...". */
frit_status llvm_status(LLVMErrorRef error, const char *doing);

bool target_is_x86(const Target *target);
/* Whether it has every one of `features`, a list such as "+avx2,+fma". */
bool target_has(const Target *target, const char *features);

#endif
