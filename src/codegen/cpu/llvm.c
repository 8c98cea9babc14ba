/* Starts LLVM, and makes fork wait until no thread is inside it: a child would inherit that
 * thread's locks, with nobody to release them. */
#include "codegen/cpu/llvm.h"

#include <llvm-c/Target.h>
#include <pthread.h>

/* Users of LLVM are the readers. Fork is the writer, and a stream of compiles cannot starve it. */
#ifdef PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP
#define GATE_OPEN PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP
#else
#define GATE_OPEN PTHREAD_RWLOCK_INITIALIZER
#endif

static pthread_rwlock_t gate = GATE_OPEN;

static void close_gate(void) {
    pthread_rwlock_wrlock(&gate);
}

/* The lock records its writer's thread id, which is not the child's, so it cannot be unlocked. */
static void renew_gate(void) {
    gate = (pthread_rwlock_t)GATE_OPEN;
}

static void watch_forks(void) {
    pthread_atfork(close_gate, llvm_leave, renew_gate);
}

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
    static pthread_once_t watching = PTHREAD_ONCE_INIT;
    static pthread_once_t registered = PTHREAD_ONCE_INIT;
    pthread_once(&watching, watch_forks);
    pthread_rwlock_rdlock(&gate);
    pthread_once(&registered, register_targets);
}

void llvm_leave(void) {
    pthread_rwlock_unlock(&gate);
}

frit_status llvm_status(LLVMErrorRef error, const char *doing) {
    if (!error)
        return FRIT_OK;
    char *message = LLVMGetErrorMessage(error);
    frit_status status = fail(FRIT_ERROR_INTERNAL, "LLVM failed to %s: %s", doing, message);
    LLVMDisposeErrorMessage(message);
    return status;
}
