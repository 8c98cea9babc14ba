#include "codegen/cpu/llvm.h"

#include "base/system/fork.h"

#include <llvm-c/Target.h>
#include <pthread.h>

static void register_targets(void) {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
}

void llvm_enter(void) {
    static pthread_once_t registered = PTHREAD_ONCE_INIT;
    fork_defer();
    pthread_once(&registered, register_targets);
}

void llvm_leave(void) {
    fork_allow();
}

frit_status llvm_status(LLVMErrorRef error, const char *doing) {
    if (!error)
        return FRIT_OK;
    char *message = LLVMGetErrorMessage(error);
    frit_status status = fail(FRIT_ERROR_INTERNAL, "LLVM failed to %s: %s", doing, message);
    LLVMDisposeErrorMessage(message);
    return status;
}
